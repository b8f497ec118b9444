//! A link's mass and its collision shapes.

use nalgebra::Matrix3;

use super::skeleton::Link;
use super::{Reader, child, origin, required_child};
use crate::error::Result;
use crate::io::xml::{Attribute, Element};
use crate::math::rotation::Quat;
use crate::model::mass::{inertia_entries, inertia_matrix};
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
        #[derive(Clone, Copy)]
        enum Kind {
            Box,
            Sphere,
            Cylinder,
            Capsule,
            Mesh,
        }
        const KINDS: [(&str, Kind); 5] = [
            ("box", Kind::Box),
            ("sphere", Kind::Sphere),
            ("cylinder", Kind::Cylinder),
            ("capsule", Kind::Capsule),
            ("mesh", Kind::Mesh),
        ];

        let Some((element, kind)) = KINDS.iter().find_map(|&(name, kind)| Some((child(geometry, name)?, kind))) else {
            return Err(geometry.error("needs a <box>, <sphere>, <cylinder>, <capsule> or <mesh>; give one of these"));
        };
        let size = |name| Ok::<_, crate::Error>(not_negative::<1>(element.required(name)?)?[0]);
        let (shape, least) = match kind {
            Kind::Mesh => return Ok(self.meshes.get(element, &mut self.warnings)?.map(Shape::Mesh)),
            Kind::Box => {
                let half_sizes = not_negative(element.required("size")?)?.map(|size| size / 2.0);
                (Shape::Box { half_sizes }, half_sizes.into_iter().fold(f64::MAX, f64::min))
            }
            Kind::Sphere => size("radius").map(|radius| (Shape::Sphere { radius }, radius))?,
            Kind::Cylinder => {
                let (radius, half_length) = (size("radius")?, size("length")? / 2.0);
                (Shape::Cylinder { radius, half_length }, radius.min(half_length))
            }
            Kind::Capsule => match (size("radius")?, size("length")? / 2.0) {
                (radius, 0.0) => (Shape::Sphere { radius }, radius),
                (radius, half_length) => (Shape::Capsule { radius, half_length }, radius),
            },
        };
        if least == 0.0 {
            self.warnings.push(format!(
                "{}: this <{}> has no volume, and is left out.",
                element.place(),
                element.name()
            ));
        }
        Ok((least > 0.0).then_some(shape))
    }
}
