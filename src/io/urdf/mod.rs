//! Reads URDF, the robot description of ROS.

mod fitted;
mod joints;
mod links;
mod meshes;
mod skeleton;
mod start;
mod unread;
mod xacro;

use std::collections::{HashMap, HashSet};

use nalgebra::{Quaternion, UnitQuaternion};

pub(super) use self::fitted::write_own_attributes;
use self::joints::Mimic;
use self::meshes::Meshes;
use self::skeleton::{Link, Motion};
pub(super) use self::xacro::refuse_macros;
use super::LoadOptions;
use super::mjcf::{Origins, numerics};
use super::warnings::grouped;
use super::xml::{Attribute, Element, Tree};
use crate::error::Result;
use crate::{Blueprint, Body, BodyId, Geom, Joint, Scene};

/// The name of a URDF's root element.
pub(super) const ROOT: &str = "robot";

/// The name of the link that stands for the world.
const WORLD: &str = "world";

/// The name of the plane that [`LoadOptions::floor`] adds.
const FLOOR: &str = "floor";

/// What is known while a file is read.
struct Reader<'a> {
    blueprint: Blueprint,
    meshes: Meshes,
    /// Of the materials, by name. One that a link defines holds for the others too.
    colours: HashMap<&'a str, [f64; 4]>,
    geom_names: Names,
    joint_names: Names,
    mimics: Vec<Mimic<'a>>,
    warnings: Vec<String>,
}

/// The scene that a tree describes. Of the origins, only the numerics are given.
pub(super) fn read<'a>(tree: &'a Tree, options: &LoadOptions) -> Result<(Scene, Origins<'a>)> {
    let root = tree.root();
    xacro::refuse_expressions(root)?;
    let links = skeleton::read(root)?;
    let joint_names = root.children("joint").map(|joint| joint.text("name").to_owned());
    let materials = root.descendants().filter(|own| own.name() == "material");
    let mut reader = Reader {
        blueprint: Blueprint { name: root.text("name").to_owned(), ..Blueprint::new() },
        meshes: Meshes::new(root.file(), &options.package_paths)?,
        colours: materials.filter_map(|own| Some((own.text("name"), links::colour(own)?))).collect(),
        geom_names: Names::default(),
        joint_names: Names(joint_names.collect()),
        mimics: Vec::new(),
        warnings: Vec::new(),
    };
    if options.floor {
        reader.blueprint.world().geoms.push(Geom::plane(&reader.geom_names.claim(FLOOR)));
    }
    reader.add_links(&links, options.floating)?;
    let positions = reader.tie_mimics(&links)?;

    let Reader { blueprint, mut warnings, .. } = reader;
    let mut scene = start::build(blueprint, &positions, options.floor, &mut warnings)?;
    let origins = Origins { numerics: numerics::apply(root, &mut scene)?, ..Origins::default() };
    scene.warnings = [unread::report(root), grouped([warnings, scene.warnings].concat())].concat();
    Ok((scene, origins))
}

impl<'a> Reader<'a> {
    fn add_links(&mut self, links: &[Link<'a>], floating: bool) -> Result<()> {
        let inertials = links.iter().map(|link| links::inertial(link.element)).collect::<Result<Vec<_>>>()?;
        let mut carries_mass = Vec::from_iter(inertials.iter().map(|inertial| inertial.mass != 0.0));
        let freed = if floating { link_to_free(links, carries_mass[0]) } else { None };
        for (index, link) in links.iter().enumerate().skip(1).rev() {
            carries_mass[link.parent] |= carries_mass[index];
        }

        let mut ids = Vec::new();
        for (index, link) in links.iter().enumerate() {
            let place = link.element.place();
            let mut body = Body { place: Some(place.clone()), ..Body::new(link.name).inertial(inertials[index]) };
            (body.geoms, body.visuals) = (self.collisions(link)?, self.visuals(link));
            body.geoms.iter_mut().for_each(|geom| geom.is_hidden = !body.visuals.is_empty());
            if link.name == WORLD {
                if index == 0 && freed != Some(0) {
                    self.blueprint.world().geoms.append(&mut body.geoms);
                    self.blueprint.world().visuals = body.visuals;
                    ids.push(BodyId::WORLD);
                    continue;
                }
                body.name = Names(links.iter().map(|link| link.name.to_owned()).collect()).claim(WORLD);
                self.warnings.push(format!("{place}: link `{WORLD}` is not the world here; it is `{}`.", body.name));
            }
            let mut parent = ids.get(link.parent).copied().unwrap_or(BodyId::WORLD);
            if let Some((joint, motion)) = link.joint {
                // A fixed root has the world's frame, so what floats on it can be a free body.
                let is_free = motion == Motion::Floating && link.parent == 0 && freed != Some(0);
                (body.pos, body.quat) = origin(joint)?;
                body.joints = self.joints(joint, motion, is_free, carries_mass[index])?;
                parent = if is_free { BodyId::WORLD } else { parent };
            }
            if freed == Some(index) && carries_mass[index] {
                body.joints = vec![Joint { place: Some(place), ..Joint::free() }.name(&self.joint_names.claim("root"))];
            } else if freed == Some(index) {
                self.warnings.push(format!("{place}: link `{}` carries no mass, so it cannot float.", link.name));
            }
            ids.push(self.blueprint.add(parent, body));
        }
        Ok(())
    }
}

/// The link that needs a free joint for the robot to float, unless the file lets it float already.
fn link_to_free(links: &[Link], root_has_mass: bool) -> Option<usize> {
    let on_root = links.iter().enumerate().filter(|(_, link)| link.parent == 0);
    let on_root = Vec::from_iter(on_root.filter_map(|(index, link)| Some((index, link.joint?.1))));
    let is_world = links[0].name == WORLD;
    match on_root[..] {
        [(only, Motion::Fixed)] if is_world => Some(only),
        _ if (is_world || !root_has_mass) && on_root.iter().any(|(_, motion)| *motion == Motion::Floating) => None,
        _ => Some(0),
    }
}

/// The names of one kind of thing that are in use.
#[derive(Default)]
struct Names(HashSet<String>);

impl Names {
    /// `wish`, with a number after it if it is taken.
    fn claim(&mut self, wish: &str) -> String {
        let (mut name, mut count) = (wish.to_owned(), 1);
        while !self.0.insert(name.clone()) {
            count += 1;
            name = format!("{wish}_{count}");
        }
        name
    }
}

/// The first child of this name. As in ROS, any other does not count; it is left unread, and so reported.
fn child<'a>(element: Element<'a>, name: &'a str) -> Option<Element<'a>> {
    element.children(name).next()
}

fn required_child<'a>(element: Element<'a>, name: &'a str) -> Result<Element<'a>> {
    child(element, name).ok_or_else(|| element.error(format_args!("needs the element <{name}>; add it")))
}

/// A number of an element, either of which may be missing.
fn number(element: Option<Element>, name: &str) -> Result<Option<f64>> {
    element.and_then(|element| element.attribute(name)).map(Attribute::number).transpose()
}

/// The position and quaternion of an element's `<origin>`. Roll, pitch and yaw turn about fixed axes, in that order.
fn origin(element: Element) -> Result<([f64; 3], [f64; 4])> {
    let origin = child(element, "origin");
    let triple = |name| origin.and_then(|origin| origin.attribute(name)).map_or(Ok([0.0; 3]), Attribute::array);
    let [roll, pitch, yaw] = triple("rpy")?;
    // Only version 1.1 and later have a quaternion.
    let has_quaternions = !["", "1.0"].contains(&element.root().text("version").trim());
    let turn = match origin.filter(|_| has_quaternions).and_then(|origin| origin.attribute("quat_xyzw")) {
        None => UnitQuaternion::from_euler_angles(roll, pitch, yaw),
        Some(quat) if quat.element.attribute("rpy").is_some() => {
            return Err(quat.error("cannot go with `rpy`; keep one"));
        }
        Some(quat) => UnitQuaternion::try_new(Quaternion::from(quat.array::<4>()?), 0.0)
            .ok_or_else(|| quat.error("has no length; 0 0 0 1 is no rotation"))?,
    };
    Ok((triple("xyz")?, [turn.w, turn.i, turn.j, turn.k]))
}
