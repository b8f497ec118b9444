//! A link's mass, its collision shapes and its look.

use nalgebra::Matrix3;

use super::skeleton::Link;
use super::{Reader, child, origin, required_child};
use crate::error::Result;
use crate::io::mjcf::Layered;
use crate::io::xml::{Attribute, Element};
use crate::math::rotation::Quat;
use crate::model::mass::{inertia_entries, inertia_matrix};
use crate::model::visual::{Form, Visual};
use crate::{Geom, Inertial, Shape};

/// The attributes of `<inertia>`, in the order of [`Inertial::inertia`].
pub(super) const MOMENTS: [&str; 6] = ["ixx", "iyy", "izz", "ixy", "ixz", "iyz"];

/// A link's mass, with its inertia along the link's axes. Without an `<inertial>` it has none.
pub(super) fn inertial(link: Element) -> Result<Inertial> {
    let Some(inertial) = child(link, "inertial") else { return Ok(Inertial::default()) };
    let [mass] = not_negative(required_child(inertial, "mass")?.required("value")?)?;
    let mut moments = [0.0; 6];
    if let Some(inertia) = child(inertial, "inertia") {
        for (index, name) in MOMENTS.into_iter().enumerate() {
            let attribute = if index < 3 { Some(inertia.required(name)?) } else { inertia.attribute(name) };
            moments[index] = attribute.map_or(Ok(0.0), Attribute::number)?;
        }
    }
    let link_from_inertial = inertial_axes(inertial)?;
    let inertia = inertia_entries(&(link_from_inertial * inertia_matrix(moments) * link_from_inertial.transpose()));
    Ok(Inertial::new(mass, [0.0; 3]).center(origin(inertial)?.0).inertia(inertia))
}

/// The axes along which an `<inertial>` gives its inertia, in the link's frame.
pub(super) fn inertial_axes(inertial: Element) -> Result<Matrix3<f64>> {
    Ok(Quat::read(&origin(inertial)?.1).matrix())
}

pub(super) fn not_negative<const N: usize>(attribute: Attribute) -> Result<[f64; N]> {
    let values = attribute.array()?;
    match values.iter().find(|&&value| value < 0.0) {
        Some(bad) => Err(attribute.error(format_args!("holds {bad}; give zero or more"))),
        None => Ok(values),
    }
}

impl Reader<'_> {
    /// A link's geoms. One without a name is named after the link.
    pub(super) fn collisions(&mut self, link: &Link) -> Result<Vec<Geom>> {
        let (collisions, mut geoms) = (Vec::from_iter(link.element.children("collision")), Vec::new());
        for (index, &collision) in collisions.iter().enumerate() {
            let (pos, quat) = origin(collision)?;
            let Some(shape) = self.shape(required_child(collision, "geometry")?)? else { continue };
            // With several geoms, the link's own name must be left to mean them all.
            let name = match (collision.text("name"), collisions.len()) {
                ("", 1) => link.name.to_owned(),
                (own, count) if own.is_empty() || own == link.name && count > 1 => format!("{}_{index}", link.name),
                (own, _) => own.to_owned(),
            };
            let geom = Geom::new(&self.geom_names.claim(&name), shape).pos(pos).quat(quat);
            geoms.push(Geom { place: Some(collision.place()), ..geom });
        }
        Ok(geoms)
    }

    /// The shape in a `<geometry>`, or else none and a warning.
    fn shape(&mut self, geometry: Element) -> Result<Option<Shape>> {
        let Some(element) = known_shape(geometry) else {
            let needs =
                || geometry.error("needs a <box>, <sphere>, <cylinder>, <capsule> or <mesh>; give one of these");
            let other = geometry.all_children().next().ok_or_else(needs)?;
            other.mark_read();
            Layered::bare(other).pass_over();
            self.warnings.push(format!("{}: <{}> is no shape of URDF, and is left out.", other.place(), other.name()));
            return Ok(None);
        };
        if element.name() == "mesh" {
            return Ok(self.meshes.get(element, &mut self.warnings)?.map(Shape::Mesh));
        }
        let shape = primitive(element)?;
        if shape.is_none() {
            self.warnings.push(format!(
                "{}: this <{}> has no volume, and is left out.",
                element.place(),
                element.name()
            ));
        }
        Ok(shape)
    }

    /// How a link looks. That has no bearing on the motion, so what cannot be read is passed over.
    pub(super) fn visuals(&self, link: &Link) -> Vec<Visual> {
        let visual = |visual: Element| {
            let (element, (pos, quat)) = (known_shape(child(visual, "geometry")?)?, origin(visual).ok()?);
            let form = match element.name() {
                "mesh" => self.meshes.locate(element).ok()?,
                _ => Form::Primitive(primitive(element).ok()??),
            };
            let rgba =
                child(visual, "material").and_then(|own| colour(own).or(self.colours.get(own.text("name")).copied()));
            Some(Visual { form, pos, quat, rgba })
        };
        link.element.children("visual").filter_map(visual).collect()
    }
}

/// The colour that a `<material>` gives itself.
pub(super) fn colour(material: Element) -> Option<[f64; 4]> {
    child(material, "color")?.attribute("rgba")?.array().ok()
}

fn known_shape(geometry: Element) -> Option<Element> {
    ["box", "sphere", "cylinder", "capsule", "mesh"].into_iter().find_map(|name| child(geometry, name))
}

/// A shape that is no mesh, unless it has no volume.
fn primitive(element: Element) -> Result<Option<Shape>> {
    let size = |name| Ok::<_, crate::Error>(not_negative::<1>(element.required(name)?)?[0]);
    let (shape, least) = match element.name() {
        "box" => {
            let half_sizes = not_negative(element.required("size")?)?.map(|size| size / 2.0);
            (Shape::Box { half_sizes }, half_sizes.into_iter().fold(f64::MAX, f64::min))
        }
        "sphere" => size("radius").map(|radius| (Shape::Sphere { radius }, radius))?,
        "cylinder" => {
            let (radius, half_length) = (size("radius")?, size("length")? / 2.0);
            (Shape::Cylinder { radius, half_length }, radius.min(half_length))
        }
        _ => match (size("radius")?, size("length")? / 2.0) {
            (radius, 0.0) => (Shape::Sphere { radius }, radius),
            (radius, half_length) => (Shape::Capsule { radius, half_length }, radius),
        },
    };
    Ok((least > 0.0).then_some(shape))
}
