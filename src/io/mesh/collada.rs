//! COLLADA: the geometries that its scene places, through every node above them.

use std::collections::HashMap;
use std::str::FromStr;

use nalgebra::{Matrix3, Matrix4, Rotation3, Vector3};

use super::UpAxis;
use super::part::Part;
use crate::Mesh;
use crate::error::Result;
use crate::io::xml::{Element, Tree};

/// The most elements of a scene that are visited. Nodes that place each other could go on for ever.
const MOST_VISITS: usize = 1_000_000;

/// What in a node can lead to a geometry.
const HOLDERS: [&str; 4] = ["node", "instance_node", "instance_geometry", "instance_controller"];

const PRIMITIVES: [&str; 5] = ["triangles", "polylist", "polygons", "trifans", "tristrips"];

/// The parts of a geometry, each with the symbol of its material.
type Geometry<'a> = Vec<(Part, &'a str)>;

/// Every element that has an `id`.
struct Document<'a>(HashMap<&'a str, Element<'a>>);

pub(super) fn read(text: &str, up: UpAxis) -> Result<Vec<Part>> {
    let tree = Tree::parse_alone(text, "COLLADA")?;
    let root = tree.root();
    let document = Document(root.descendants().map(|element| (element.text("id"), element)).collect());
    let mut instances = match find(root, &["scene", "instance_visual_scene"]) {
        Some(scene) => document.instances(document.target(scene, "url")?)?,
        None => Vec::new(),
    };
    if instances.is_empty() {
        let all = root.children("library_geometries").flat_map(|library| library.children("geometry"));
        instances.extend(all.map(|geometry| (geometry, geometry, Matrix4::identity())));
    }

    let (frame, mut parts, mut known, mut size) = (frame(root, up)?, Vec::new(), HashMap::new(), 0);
    for (instance, geometry, placement) in instances {
        let own = known.entry(geometry.range()).or_insert_with(|| document.geometry(geometry));
        for (part, symbol) in own.as_ref().map_err(Clone::clone)? {
            size += 1 + part.triangles.len();
            if size > Mesh::MAX_TRIANGLES {
                return Err(instance.error(format_args!("makes over {} triangles; simplify it", Mesh::MAX_TRIANGLES)));
            }
            let colour = document.colour(instance, symbol);
            parts.push(Part { mesh_from_part: frame * placement, colour, ..part.clone() });
        }
    }
    Ok(parts)
}

/// The first element down a path of names.
fn find<'a>(from: Element<'a>, path: &[&'a str]) -> Option<Element<'a>> {
    path.iter().try_fold(from, |element, name| element.children(name).next())
}

/// Some exporters write a decimal comma.
fn numbers<N: FromStr>(element: Element, text: &str) -> Result<Vec<N>> {
    let all = text.replace(',', ".").split_whitespace().map(|word| word.parse().ok()).collect::<Option<_>>();
    all.ok_or_else(|| element.error("holds something other than its numbers; export the mesh again"))
}

fn array<const N: usize>(element: Element) -> Result<[f64; N]> {
    let found = numbers(element, element.content())?.try_into();
    found.map_err(|_| element.error(format_args!("needs {N} numbers; export the mesh again")))
}

/// What takes the file's coordinates to metres, with the axes that are asked for.
fn frame(root: Element, up: UpAxis) -> Result<Matrix4<f64>> {
    let unit = match find(root, &["asset", "unit"]).and_then(|unit| unit.attribute("meter")) {
        None => 1.0,
        Some(meter) => match numbers::<f64>(meter.element, meter.text()).as_deref() {
            Ok(&[unit]) if unit > 0.0 && unit.is_finite() => unit,
            _ => return Err(meter.error("is no length; give a number above zero")),
        },
    };
    let turn = match find(root, &["asset", "up_axis"]).filter(|_| up == UpAxis::Applied) {
        None => Matrix3::identity(),
        Some(axis) => match axis.content().trim() {
            "X_UP" => Matrix3::from_columns(&[Vector3::z(), -Vector3::x(), -Vector3::y()]),
            "Y_UP" => Matrix3::from_columns(&[Vector3::x(), Vector3::z(), -Vector3::y()]),
            "Z_UP" | "" => Matrix3::identity(),
            _ => return Err(axis.error("names no axis; give X_UP, Y_UP or Z_UP")),
        },
    };
    Ok((turn * unit).to_homogeneous())
}

/// What a child of a node does to its frame.
fn transform(element: Element) -> Result<Matrix4<f64>> {
    Ok(match element.name() {
        "matrix" => Matrix4::from_row_slice(&array::<16>(element)?),
        "translate" => Matrix4::new_translation(&array::<3>(element)?.into()),
        "scale" => Matrix4::new_nonuniform_scaling(&array::<3>(element)?.into()),
        "rotate" => {
            let [x, y, z, degrees] = array(element)?;
            let axis = Vector3::new(x, y, z).try_normalize(0.0).unwrap_or_default();
            Rotation3::new(axis * degrees.to_radians()).to_homogeneous()
        }
        "lookat" | "skew" => return Err(element.error("is not supported; export the mesh with matrices")),
        _ => Matrix4::identity(),
    })
}

impl<'a> Document<'a> {
    /// The element that an attribute points to.
    fn target(&self, element: Element<'a>, attribute: &str) -> Result<Element<'a>> {
        let link = element.required(attribute)?;
        let found = self.0.get(link.text().trim_start_matches('#')).copied();
        found.ok_or_else(|| link.error("points to nothing in this file; export the mesh as one file"))
    }

    /// Each placing of a geometry in a scene: its instance, the geometry, and where it lies.
    fn instances(&self, scene: Element<'a>) -> Result<Vec<(Element<'a>, Element<'a>, Matrix4<f64>)>> {
        let (mut found, mut pending, mut visited) = (Vec::new(), vec![(scene, Matrix4::identity())], 0);
        while let Some((element, above)) = pending.pop() {
            visited += 1 + element.all_children().count();
            if visited > MOST_VISITS {
                return Err(element.error("is placed without end; export the mesh with its instances made real"));
            }
            match element.name() {
                "instance_geometry" => found.push((element, self.target(element, "url")?, above)),
                "instance_node" => pending.push((self.target(element, "url")?, above)),
                // A skin is taken in the pose in which it was bound.
                "instance_controller" => {
                    let Some(skin) = find(self.target(element, "url")?, &["skin"]) else { continue };
                    let bound = find(skin, &["bind_shape_matrix"]).map(array::<16>).transpose()?;
                    let placement = bound.map_or(above, |bound| above * Matrix4::from_row_slice(&bound));
                    found.push((element, self.target(skin, "source")?, placement));
                }
                "node" | "visual_scene" => {
                    let held = Vec::from_iter(element.all_children().filter(|child| HOLDERS.contains(&child.name())));
                    // A node that holds only a camera or a light may be placed in any way.
                    let steps = element.all_children().filter(|_| !held.is_empty());
                    let placement = above * steps.map(transform).product::<Result<Matrix4<f64>>>()?;
                    pending.extend(held.into_iter().rev().map(|child| (child, placement)));
                }
                _ => {}
            }
        }
        Ok(found)
    }

    fn geometry(&self, geometry: Element<'a>) -> Result<Geometry<'a>> {
        let Some(mesh) = find(geometry, &["mesh"]) else { return Ok(Vec::new()) };
        let primitives = Vec::from_iter(mesh.all_children().filter(|child| PRIMITIVES.contains(&child.name())));
        let points = if primitives.is_empty() { Vec::new() } else { self.points(mesh)? };
        primitives.into_iter().map(|own| Ok((primitive(own, &points)?, own.text("material")))).collect()
    }

    /// The positions of a mesh's vertices.
    fn points(&self, mesh: Element<'a>) -> Result<Vec<[f32; 3]>> {
        let lacks = |what: &str| mesh.error(format_args!("has no {what}; export the mesh again"));
        let mut inputs = mesh.children("vertices").flat_map(|vertices| vertices.children("input"));
        let input = inputs.find(|own| own.text("semantic") == "POSITION").ok_or_else(|| lacks("positions"))?;
        let source = self.target(input, "source")?;
        let list = find(source, &["float_array"]).ok_or_else(|| lacks("list of positions"))?;
        let accessor = find(source, &["technique_common", "accessor"]);
        let setting = |name| accessor.and_then(|own| own.attribute(name)).map(|own| own.integer::<usize>()).transpose();
        let (values, stride) = (numbers::<f32>(list, list.content())?, setting("stride")?.unwrap_or(3).max(3));
        let values = values.get(setting("offset")?.unwrap_or(0)..).unwrap_or_default();
        Ok(values.chunks(stride).filter_map(|point| point.first_chunk().copied()).collect())
    }

    /// The diffuse colour of the material that an instance binds to a symbol, unless that is a texture.
    fn colour(&self, instance: Element<'a>, symbol: &str) -> Option<[f64; 4]> {
        let mut bound = find(instance, &["bind_material", "technique_common"])?.children("instance_material");
        let material = self.target(bound.find(|own| own.text("symbol") == symbol)?, "target").ok()?;
        let effect = self.target(find(material, &["instance_effect"])?, "url").ok()?;
        let diffuse = effect.descendants().find(|own| own.name() == "diffuse")?;
        array(find(diffuse, &["color"])?).ok().map(|[red, green, blue, _]| [red, green, blue, 1.0])
    }
}

/// The triangles of one of the [`PRIMITIVES`], with vertices of their own.
fn primitive(element: Element, points: &[[f32; 3]]) -> Result<Part> {
    let (mut stride, mut offset) = (1, 0);
    for input in element.children("input") {
        let own = usize::from(input.attribute("offset").map_or(Ok(0), |own| own.integer::<u16>())?);
        (stride, offset) = (stride.max(own + 1), if input.text("semantic") == "VERTEX" { own } else { offset });
    }
    if let Some(holed) = find(element, &["ph"]) {
        return Err(holed.error("is not supported; export the mesh as triangles"));
    }
    let sizes = find(element, &["vcount"]).map_or(Ok(Vec::new()), |own| numbers::<usize>(own, own.content()))?;
    let mut part = Part::new(Vec::new(), Vec::new());
    for list in element.children("p") {
        let first = part.vertices.len() as u32;
        for index in numbers::<usize>(list, list.content())?.into_iter().skip(offset).step_by(stride) {
            let beyond =
                || list.error(format_args!("has the index {index}, of {}; export the mesh again", points.len()));
            part.vertices.push(*points.get(index).ok_or_else(beyond)?);
        }
        let corners = Vec::from_iter(first..part.vertices.len() as u32);
        match element.name() {
            "triangles" => part.triangles.extend(corners.as_chunks::<3>().0),
            "trifans" => part.triangles.extend(corners.windows(2).skip(1).map(|edge| [first, edge[0], edge[1]])),
            // Every other triangle of a strip runs the other way round.
            "tristrips" => part
                .triangles
                .extend(corners.windows(3).enumerate().map(|(k, own)| [own[k % 2], own[1 - k % 2], own[2]])),
            "polygons" => part.add_polygon(&corners),
            _ => {
                let mut rest = &corners[..];
                for &size in &sizes {
                    let short = || list.error("is shorter than its <vcount> says; export the mesh again");
                    part.add_polygon(rest.split_off(..size).ok_or_else(short)?);
                }
            }
        }
    }
    Ok(part)
}
