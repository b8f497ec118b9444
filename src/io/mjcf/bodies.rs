//! The tree of bodies, with their inertials, joints, geoms and sites.

use super::compiler::{FromGeoms, ORIENTATIONS};
use super::defaults::MAIN;
use super::{Layered, Reader};
use crate::error::Result;
use crate::io::xml::{Attribute, Element};
use crate::math::rotation::Quat;
use crate::model::mass::{inertia_entries, inertia_matrix, of_geoms};
use crate::{Body, BodyId, Geom, Inertial, Joint, JointKind, Shape, Site};

/// Makes a shape from its `size`, and from the half length that `fromto` gave.
type MakeShape = fn([f64; 3], Option<f64>) -> Shape;

/// Every `type` of geom, with how to make the primitives.
const SHAPES: [(&str, Option<MakeShape>); 9] = [
    ("plane", Some(|_, _| Shape::Plane)),
    ("sphere", Some(|[radius, ..], _| Shape::Sphere { radius })),
    ("box", Some(|size, half| Shape::Box { half_sizes: half.map_or(size, |half| [size[0], size[0], half]) })),
    ("capsule", Some(|[radius, length, _], half| Shape::Capsule { radius, half_length: half.unwrap_or(length) })),
    ("cylinder", Some(|[radius, length, _], half| Shape::Cylinder { radius, half_length: half.unwrap_or(length) })),
    (
        "ellipsoid",
        Some(|size, half| Shape::Ellipsoid { half_sizes: half.map_or(size, |half| [size[0], size[0], half]) }),
    ),
    ("mesh", None),
    ("hfield", None),
    ("sdf", None),
];

const JOINT_KINDS: [(&str, JointKind); 4] =
    [("free", JointKind::Free), ("ball", JointKind::Ball), ("slide", JointKind::Slide), ("hinge", JointKind::Hinge)];

impl<'a> Reader<'a> {
    /// Reads the world and then the bodies depth first, which is the order that the model keeps.
    pub(super) fn read_bodies(&mut self, root: Element<'a>) -> Result<()> {
        let mut world = Body::new("world");
        for section in root.children("worldbody") {
            self.read_fixtures(section, MAIN, &mut world)?;
        }
        *self.blueprint.world() = world;
        self.origins.bodies.push(None);
        self.origins.inertials.push(None);

        let outermost = root.children("worldbody").flat_map(|section| section.children("body"));
        let mut pending = Vec::from_iter(outermost.rev().map(|element| (element, BodyId::WORLD, MAIN)));
        while let Some((element, parent, inherited)) = pending.pop() {
            let class = self.classes.choose(element.attribute("childclass"), inherited)?;
            let body = self.body(element, class)?;
            let id = self.blueprint.add(parent, body);
            pending.extend(element.children("body").rev().map(|child| (child, id, class)));
        }
        Ok(())
    }

    fn body(&mut self, element: Element<'a>, class: &'a str) -> Result<Body> {
        let pose = self.compiler.pose(&Layered::bare(element))?;
        let mut body = Body::new(element.text("name")).pos(pose.pos).quat(pose.quat);
        body.place = Some(element.place());
        for child in element.all_children() {
            let (source, kind) = match child.name() {
                "joint" => (self.classes.apply(child, class)?, JointKind::Hinge),
                "freejoint" => (Layered::bare(child), JointKind::Free),
                _ => continue,
            };
            child.mark_read();
            body.joints.push(self.joint(&source, kind)?);
            self.origins.joints.push(source);
        }
        self.read_fixtures(element, class, &mut body)?;

        let inertial = element.only_child("inertial")?;
        let written = inertial.map(|inertial| self.inertial(inertial)).transpose()?;
        body.inertial = match self.compiler.inertia_from_geoms {
            FromGeoms::Never => Some(written.unwrap_or_default()),
            FromGeoms::Always if of_geoms(&body.geoms).mass > 0.0 => None,
            FromGeoms::Always | FromGeoms::Auto => written,
        };
        self.origins.bodies.push(Some(element));
        self.origins.inertials.push(inertial);
        Ok(body)
    }

    /// Adds the geoms and sites of `element` to `body`.
    fn read_fixtures(&mut self, element: Element<'a>, class: &'a str, body: &mut Body) -> Result<()> {
        let has_inertial = element.all_children().any(|child| child.name() == "inertial");
        let needs_mass = element.name() == "body"
            && match self.compiler.inertia_from_geoms {
                FromGeoms::Never => false,
                FromGeoms::Auto => !has_inertial,
                FromGeoms::Always => true,
            };
        for child in element.children("geom") {
            let source = self.classes.apply(child, class)?;
            if let Some(geom) = self.geom(&source, needs_mass)? {
                body.geoms.push(geom);
                self.origins.geoms.push(source);
            }
        }
        for child in element.children("site") {
            let pose = self.compiler.pose(&self.classes.apply(child, class)?)?;
            body.sites
                .push(Site { place: Some(child.place()), ..Site::new(child.text("name"), pose.pos).quat(pose.quat) });
        }
        Ok(())
    }

    fn inertial(&self, element: Element) -> Result<Inertial> {
        let (mass, center) = (element.required("mass")?.number()?, element.required("pos")?.array()?);
        if let Some(full) = element.attribute("fullinertia") {
            return match ORIENTATIONS.iter().chain(&["diaginertia"]).find_map(|name| element.attribute(name)) {
                Some(other) => Err(other.error("cannot go with `fullinertia`; keep one")),
                None => Ok(Inertial { mass, center, inertia: full.array()?, axes: None }),
            };
        }
        let source = Layered::bare(element);
        let mut moments = [0.0; 3];
        source.set("diaginertia", &mut moments, Attribute::array)?;
        if moments.iter().any(|&moment| moment < 0.0) {
            return Err(element.error("has a negative `diaginertia`; give moments of zero or more"));
        }
        let axes = Quat::read(&self.compiler.orientation(&source)?).normalized().matrix();
        let principal = inertia_matrix(Inertial::new(mass, moments).inertia);
        Ok(Inertial { mass, center, inertia: inertia_entries(&(axes * principal * axes.transpose())), axes: None })
    }

    fn joint(&mut self, source: &Layered, kind: JointKind) -> Result<Joint> {
        let element = source.element;
        let mut joint = Joint { kind, place: Some(element.place()), ..Joint::default().name(element.text("name")) };
        source.set("type", &mut joint.kind, |kind| kind.keyword(&JOINT_KINDS))?;
        source.set("pos", &mut joint.pos, Attribute::array)?;
        source.set("axis", &mut joint.axis, Attribute::array)?;
        source.set("ref", &mut joint.reference, Attribute::number)?;
        source.set("springref", &mut joint.spring_reference, Attribute::number)?;
        source.set("armature", &mut joint.armature, Attribute::number)?;
        for (name, slot) in [("damping", &mut joint.damping), ("stiffness", &mut joint.stiffness)] {
            let [linear, higher @ ..] = source.partial(name, [0.0; 3])?;
            *slot = linear;
            if higher != [0.0; 2] {
                let place = element.place();
                self.warnings.push(format!("{place}: only the first, linear term of `{name}` of <joint> is used."));
            }
        }
        match joint.kind {
            JointKind::Hinge => {
                joint.reference = self.compiler.radians(joint.reference);
                joint.spring_reference = self.compiler.radians(joint.spring_reference);
            }
            JointKind::Slide => {}
            JointKind::Ball => (joint.reference, joint.spring_reference) = (0.0, 0.0),
            JointKind::Free => (joint.reference, joint.spring_reference, joint.pos) = (0.0, 0.0, [0.0; 3]),
        }
        Ok(joint)
    }

    /// A geom, unless it is only for show and its asset cannot be read.
    fn geom(&mut self, source: &Layered<'a>, needs_mass: bool) -> Result<Option<Geom>> {
        let pose = self.compiler.pose(source)?;
        let mut geom = Geom::plane(source.element.text("name"));
        (geom.pos, geom.quat, geom.place) = (pose.pos, pose.quat, Some(source.element.place()));
        [geom.friction, geom.torsional_friction, geom.rolling_friction] =
            source.partial("friction", [geom.friction, geom.torsional_friction, geom.rolling_friction])?;
        source.set("mass", &mut geom.mass, |mass| mass.number().map(Some))?;
        source.set("density", &mut geom.density, Attribute::number)?;
        source.set("condim", &mut geom.condim, Attribute::integer)?;
        source.set("priority", &mut geom.priority, Attribute::integer)?;
        source.set("contype", &mut geom.contype, bit_mask)?;
        source.set("conaffinity", &mut geom.conaffinity, bit_mask)?;
        source.set("rgba", &mut geom.rgba, Attribute::array)?;
        let mut group = 0;
        source.set::<i32>("group", &mut group, Attribute::integer)?;
        if !self.compiler.inertia_groups.contains(&group.into()) {
            geom.mass = Some(0.0);
        }
        let is_for_show = geom.contype | geom.conaffinity == 0 && !(needs_mass && geom.has_mass());
        match self.shape(source, pose.half_length)? {
            Ok(shape) => Ok(Some(Geom { shape, ..geom })),
            Err(reason) if is_for_show => {
                let warning = format!("{reason}. Its geoms that neither collide nor have mass are left out.");
                if !self.warnings.contains(&warning) {
                    self.warnings.push(warning);
                }
                Ok(None)
            }
            Err(reason) => Err(reason),
        }
    }

    /// A geom's shape, or within the result why its asset cannot be read.
    fn shape(&mut self, source: &Layered<'a>, half_length: Option<f64>) -> Result<Result<Shape>> {
        let element = source.element;
        let (word, make) = match source.attribute("type") {
            Some(kind) => (kind.text().trim(), kind.keyword(&SHAPES)?),
            None => SHAPES[1],
        };
        if half_length.is_some() && !["box", "capsule", "cylinder", "ellipsoid"].contains(&word) {
            return Err(element.error(format_args!("of type `{word}` cannot take `fromto`; give it a `pos`")));
        }
        let size = source.partial("size", [0.0; 3])?;
        match (make, word, source.attribute("mesh")) {
            (Some(make), _, None) => Ok(Ok(make(size, half_length))),
            (Some(_), _, Some(mesh)) => Ok(Err(mesh.error(format_args!(
                "would fit a {word} to the mesh, which is not supported; give a `size`, or type=\"mesh\""
            )))),
            (None, "mesh" | "hfield", _) => {
                self.assets.shape(source.attribute(word).map_or_else(|| element.required(word), Ok)?)
            }
            (None, ..) => Err(element.error(format_args!("of type `{word}` is not supported; use a mesh"))),
        }
    }
}

/// 32 bits, which may be written with a sign: -1 sets them all.
fn bit_mask(attribute: Attribute) -> Result<u32> {
    attribute.integer().or_else(|_| attribute.integer().map(i32::cast_unsigned))
}
