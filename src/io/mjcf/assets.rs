//! The meshes and height fields of `<asset>`. Each is read when a geom first uses it.

use std::collections::BTreeMap;
use std::path::PathBuf;

use nalgebra::Vector3;

use super::Layered;
use super::defaults::{Classes, MAIN};
use crate::error::{Result, suggest};
use crate::io::elevation::Elevation;
use crate::io::mesh::{UpAxis, load_as};
use crate::io::xml::{Attribute, Element};
use crate::math::rotation::Quat;
use crate::{HeightField, Mesh, MeshInertia, Shape};

const INERTIAS: [(&str, MeshInertia); 4] = [
    ("legacy", MeshInertia::Legacy),
    ("exact", MeshInertia::Exact),
    ("convex", MeshInertia::Convex),
    ("shell", MeshInertia::Shell),
];

const CONTENT_TYPES: [(&str, &str); 4] =
    [("model/obj", "obj"), ("model/stl", "stl"), ("model/vnd.collada+xml", "dae"), ("model/vnd.mujoco.msh", "msh")];

/// An asset's element, and the outcome of reading it once a geom has asked.
type Asset<'a> = (Layered<'a>, Option<Result<Shape>>);

pub(super) struct Assets<'a> {
    /// What paths are relative to.
    folder: PathBuf,
    strips_paths: bool,
    /// By the element's name and the asset's.
    known: BTreeMap<(&'a str, &'a str), Asset<'a>>,
    /// Those of the materials that have one.
    colours: BTreeMap<&'a str, [f64; 4]>,
}

impl<'a> Assets<'a> {
    pub fn read(root: Element<'a>, classes: &Classes<'a>) -> Result<Self> {
        let setting =
            |name: &str| root.children("compiler").fold(None, |last, section| section.attribute(name).or(last));
        let folder = setting("meshdir").or(setting("assetdir")).map_or("", Attribute::text);
        let strips = setting("strippath").map(Attribute::boolean);
        let mut known = BTreeMap::new();
        for section in root.children("asset") {
            for element in section.children("mesh").chain(section.children("hfield")) {
                let name = match element.attribute("name") {
                    Some(name) => name.text(),
                    None => {
                        let file =
                            last_part(element.attribute("file").map_or_else(|| element.required("name"), Ok)?.text());
                        file.rsplit_once('.').map_or(file, |(stem, _)| stem)
                    }
                };
                if known.insert((element.name(), name), (classes.apply(element, MAIN)?, None)).is_some() {
                    return Err(element.error(format_args!("uses the name `{name}` a second time; rename one")));
                }
            }
        }
        let folder = root.folder().join(folder.replace('\\', "/"));
        let materials = root.children("asset").flat_map(|section| section.children("material"));
        let colours = materials.filter_map(|own| {
            Some((own.text("name"), classes.apply(own, MAIN).ok()?.attribute("rgba")?.array().ok()?))
        });
        Ok(Self { folder, strips_paths: strips.transpose()?.unwrap_or(false), known, colours: colours.collect() })
    }

    /// The colour of a geom's material, or else of its mesh's.
    pub fn colour(&self, geom: &Layered<'a>) -> Option<[f64; 4]> {
        let of_mesh = || self.known.get(&("mesh", geom.peek("mesh")?.text()))?.0.peek("material");
        self.colours.get(geom.peek("material").or_else(of_mesh)?.text()).copied()
    }

    /// The shape that a geom's `mesh` or `hfield` names, or within the result why it cannot be read.
    pub fn shape(&mut self, reference: Attribute<'a>) -> Result<Result<Shape>> {
        let key @ (kind, name) = (reference.name(), reference.text());
        let Some((source, outcome)) = self.known.get_mut(&key) else {
            let hint = suggest(name, self.known.keys().filter(|key| key.0 == kind).map(|key| key.1));
            return Err(reference.error(format_args!("names `{name}`, which is no <{kind}> of <asset>; {hint}")));
        };
        let file = source.element.attribute("file").map(|file| {
            let written = if self.strips_paths { last_part(file.text()) } else { file.text() }.replace('\\', "/");
            // As in MuJoCo, an included file may keep its assets beside it.
            let (usual, beside) = (self.folder.join(&written), file.element.folder().join(&written));
            if file.element.is_included() && !usual.exists() && beside.exists() { beside } else { usual }
        });
        let read = || match kind {
            "mesh" => mesh(source, name, file).map(Shape::Mesh),
            _ => height_field(source.element, name, file).map(Shape::HeightField),
        };
        Ok(outcome.get_or_insert_with(read).clone())
    }

    /// Keeps assets that no geom has taken out of the warnings, since they have no effect.
    pub fn pass_over_unused(&self) {
        let unused = self.known.values().filter(|(_, outcome)| !matches!(outcome, Some(Ok(_))));
        unused.for_each(|(source, _)| source.pass_over());
    }
}

fn last_part(path: &str) -> &str {
    path.rsplit(['/', '\\']).next().unwrap_or(path)
}

fn triples(attribute: Attribute) -> Result<Vec<[f64; 3]>> {
    match attribute.numbers()?.as_chunks() {
        (triples, []) => Ok(triples.to_vec()),
        _ => Err(attribute.error("does not come out in threes; give three numbers for each")),
    }
}

fn mesh(source: &Layered, name: &str, file: Option<PathBuf>) -> Result<Mesh> {
    let element = source.element;
    let here = |error: crate::Error| error.at(format_args!("{}: mesh `{name}`", element.place()));
    let mesh = match (file, element.attribute("vertex")) {
        (Some(_), Some(vertex)) => return Err(vertex.error("cannot go with `file`; keep one")),
        (Some(file), None) => {
            let extension = element.attribute("content_type").map(|kind| kind.keyword(&CONTENT_TYPES)).transpose()?;
            load_as(&file, extension, UpAxis::Applied).map_err(here)?
        }
        (None, Some(vertex)) => {
            let faces = element.attribute("face").map_or(Ok(Vec::new()), |face| {
                let faces = triples(face)?;
                match faces.as_flattened().iter().find(|&&index| f64::from(index as u32) != index) {
                    Some(bad) => Err(face.error(format_args!("holds {bad}; give indices of vertices, from 0"))),
                    None => Ok(faces.iter().map(|corners| corners.map(|index| index as u32)).collect()),
                }
            })?;
            Mesh::new(&triples(vertex)?, &faces).map_err(here)?.named(name)
        }
        (None, None) => {
            return Err(element.error(format_args!("`{name}` is empty; give it a `file` or a `vertex` list")));
        }
    };
    let (mut scale, mut origin, mut quat, mut inertia) =
        ([1.0; 3], [0.0; 3], [1.0, 0.0, 0.0, 0.0], MeshInertia::Legacy);
    source.set("scale", &mut scale, Attribute::array)?;
    source.set("refpos", &mut origin, Attribute::array)?;
    source.set("refquat", &mut quat, Attribute::array)?;
    source.set("inertia", &mut inertia, |inertia| inertia.keyword(&INERTIAS))?;
    if quat == [0.0; 4] {
        return Err(element.error("has a `refquat` of zero; 1 0 0 0 is no rotation"));
    }
    let back = Quat::read(&quat).normalized().matrix().transpose();
    let placed = match origin == [0.0; 3] && quat[1..] == [0.0; 3] {
        true => Ok(mesh),
        false => mesh.mapped(|vertex| back * (vertex - Vector3::from(origin)), false),
    };
    Ok(placed.and_then(|mesh| mesh.scaled(scale)).map_err(here)?.inertia(inertia))
}

fn height_field(element: Element, name: &str, file: Option<PathBuf>) -> Result<HeightField> {
    let here = |error: crate::Error| error.at(format_args!("{}: height field `{name}`", element.place()));
    let size = element.required("size")?;
    if size.array::<4>()?.iter().any(|&length| length <= 0.0) {
        return Err(size.error("must be above zero; give half the lengths along x and y, the height and the base"));
    }
    let elevation = match (file, element.attribute("elevation")) {
        (Some(_), Some(inline)) => return Err(inline.error("cannot go with `file`; keep one")),
        (Some(file), None) => Elevation::load(&file).map_err(here)?,
        (None, inline) => {
            let (rows, columns) = (element.required("nrow")?.integer()?, element.required("ncol")?.integer()?);
            HeightField::check_counts(rows, columns).map_err(here)?;
            let values = inline.map_or_else(|| Ok(vec![0.0; rows * columns]), Attribute::numbers)?;
            if values.len() != rows * columns {
                return Err(element.error(format_args!("has {} heights; give {rows} rows of {columns}", values.len())));
            }
            Elevation::from_picture(columns, &values)
        }
    };
    elevation.into_field(size.array()?).map_err(here)
}
