//! The tree of bodies, with their inertials, joints, geoms and sites.

use super::actuators::Driven;
use super::compiler::FromGeoms;
use super::defaults::MAIN;
use super::frames::{Frame, Member, named};
use super::{Layered, Reader, polynomial};
use crate::error::Result;
use crate::io::xml::{Attribute, Element};
use crate::model::mass::of_geoms;
use crate::{Body, BodyId, Geom, Joint, JointKind, Shape, Site};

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

/// MuJoCo's viewer shows the groups up to this one. Robots keep their collision shapes above it.
const LAST_SHOWN_GROUP: i32 = 2;

impl<'a> Reader<'a> {
    /// Reads the world and then the bodies depth first, which is the order that the model keeps.
    pub(super) fn read_bodies(&mut self, root: Element<'a>) -> Result<()> {
        let (mut world, mut members) = (Body::new("world"), Vec::new());
        for section in root.children("worldbody") {
            members.extend(self.members(section, MAIN)?);
        }
        if let Some(stray) = named(&members, &["joint", "freejoint", "inertial"]).first() {
            return Err(stray.element.error("cannot belong to the world; move it into a <body>"));
        }
        self.read_fixtures(&members, false, &mut world)?;
        *self.blueprint.world() = world;
        self.origins.bodies.push(None);
        self.origins.inertials.push(None);

        let children = |members: &[Member<'a>], id| named(members, &["body"]).into_iter().rev().map(move |m| (m, id));
        let mut pending = Vec::from_iter(children(&members, BodyId::WORLD));
        while let Some((Member { element, class, frame }, parent)) = pending.pop() {
            let members = self.members(element, self.classes.choose(element.attribute("childclass"), class)?)?;
            let body = self.body(element, frame, &members)?;
            pending.extend(children(&members, self.blueprint.add(parent, body)));
        }
        Ok(())
    }

    fn body(&mut self, element: Element<'a>, frame: Frame, members: &[Member<'a>]) -> Result<Body> {
        let source = Layered::bare(element);
        let pose = self.compiler.pose(&source, frame)?;
        let mut body = Body::new(element.text("name")).pos(pose.pos).quat(pose.quat);
        body.place = Some(element.place());
        source.set("mocap", &mut body.mocap, Attribute::boolean)?;
        source.set("gravcomp", &mut body.gravcomp, Attribute::number)?;
        for Member { element, class, frame } in named(members, &["joint", "freejoint"]) {
            let (source, kind) = match element.name() {
                "joint" => (self.classes.apply(element, class)?, JointKind::Hinge),
                _ => (Layered::bare(element), JointKind::Free),
            };
            body.joints.push(self.joint(&source, kind, frame)?);
            self.origins.joints.push(source);
        }

        let inertial = match named(members, &["inertial"])[..] {
            [_, second, ..] => return Err(second.element.error("stands twice in one <body>; remove one")),
            ref one => one.first().copied(),
        };
        let needs_mass = match self.compiler.inertia_from_geoms {
            FromGeoms::Never => false,
            FromGeoms::Auto => inertial.is_none(),
            FromGeoms::Always => true,
        };
        self.read_fixtures(members, needs_mass, &mut body)?;
        let written = inertial.map(|inertial| self.inertial(inertial)).transpose()?;
        body.inertial = match self.compiler.inertia_from_geoms {
            FromGeoms::Never => Some(written.unwrap_or_default()),
            FromGeoms::Always if of_geoms(&body.geoms).mass > 0.0 => None,
            FromGeoms::Always | FromGeoms::Auto => written,
        };
        self.mend_inertial(&mut body, written.is_some());
        self.origins.bodies.push(Some(element));
        self.origins.inertials.push(inertial.map(|inertial| inertial.element));
        Ok(body)
    }

    /// Adds the geoms and sites among `members` to `body`.
    fn read_fixtures(&mut self, members: &[Member<'a>], needs_mass: bool, body: &mut Body) -> Result<()> {
        for Member { element, class, frame } in named(members, &["geom"]) {
            let source = self.classes.apply(element, class)?;
            if let Some(geom) = self.geom(&source, frame, needs_mass)? {
                body.geoms.push(geom);
                self.origins.geoms.push(source);
            }
        }
        for Member { element, class, frame } in named(members, &["site"]) {
            let source = self.classes.apply(element, class)?;
            let pose = self.compiler.pose(&source, frame)?;
            self.zones.insert(element.text("name"), site_shape(&source, pose.half_length));
            let site = Site::new(element.text("name"), pose.pos).quat(pose.quat);
            body.sites.push(Site { place: Some(element.place()), ..site });
        }
        Ok(())
    }

    fn joint(&mut self, source: &Layered<'a>, kind: JointKind, frame: Frame) -> Result<Joint> {
        let element = source.element;
        let mut joint = Joint { kind, place: Some(element.place()), ..Joint::default().name(element.text("name")) };
        source.set("type", &mut joint.kind, |kind| kind.keyword(&JOINT_KINDS))?;
        source.set("pos", &mut joint.pos, Attribute::array)?;
        source.set("axis", &mut joint.axis, Attribute::array)?;
        source.set("ref", &mut joint.reference, Attribute::number)?;
        source.set("springref", &mut joint.spring_reference, Attribute::number)?;
        source.set("armature", &mut joint.armature, Attribute::number)?;
        source.set("frictionloss", &mut joint.frictionloss, Attribute::number)?;
        (joint.damping, joint.higher_damping) = polynomial(source, "damping")?;
        (joint.stiffness, joint.higher_stiffness) = polynomial(source, "stiffness")?;
        (joint.pos, joint.axis) = (frame.point(joint.pos), frame.vector(joint.axis));
        match source.partial("springdamper", [0.0; 2])? {
            [0.0, 0.0] => {}
            both @ [time, ratio] if time > 0.0 && ratio > 0.0 => {
                self.spring_dampers.push((self.origins.joints.len(), both));
            }
            _ => return Err(element.error("has a bad `springdamper`; give a time and a ratio, both above zero")),
        }

        let in_units = |x: f64| if joint.kind == JointKind::Slide { x } else { self.compiler.radians(x) };
        let range = source.range("range")?.map(in_units);
        let is_limited = match joint.kind {
            // It may inherit the limits that are meant for the other joints of its class.
            JointKind::Free => {
                source.attribute("limited");
                false
            }
            _ => self.compiler.limits(source, "limited", "range")?.is_some(),
        };
        if is_limited && joint.kind == JointKind::Ball && range[0] != 0.0 {
            return Err(element.error("of type `ball` needs a `range` from 0; give 0 and the largest angle"));
        }
        joint.range = is_limited.then_some(range);
        let force_range = self.compiler.limits(source, "actuatorfrclimited", "actuatorfrcrange")?;
        let is_scalar = matches!(joint.kind, JointKind::Hinge | JointKind::Slide);
        self.driven.insert(("joint", element.text("name")), Driven { element, is_scalar, range, force_range });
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
    fn geom(&mut self, source: &Layered<'a>, frame: Frame, needs_mass: bool) -> Result<Option<Geom>> {
        let pose = self.compiler.pose(source, frame)?;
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
        // As in MuJoCo, a geom's own colour wins over its material's.
        if geom.rgba == Geom::default().rgba {
            geom.rgba = self.assets.colour(source).unwrap_or(geom.rgba);
        }
        let mut group = 0;
        source.set::<i32>("group", &mut group, Attribute::integer)?;
        geom.is_hidden = group > LAST_SHOWN_GROUP;
        if !self.compiler.inertia_groups.contains(&group.into()) {
            geom.mass = Some(0.0);
        }
        let is_for_show = geom.contype | geom.conaffinity == 0 && !(needs_mass && geom.has_mass());
        match self.shape(source, pose.half_length)? {
            Ok(shape) if geom.contype | geom.conaffinity != 0 && only_senses(source, &shape) => {
                let place = source.element.place();
                self.warnings
                    .push(format!("{place}: the `margin` of this geom shrinks it to nothing, so it does not collide."));
                Ok(Some(Geom { shape, contype: 0, conaffinity: 0, is_hidden: true, ..geom }))
            }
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

/// Whether a negative margin takes away all of a shape, which is how MJCF writes a zone that detects and never pushes.
fn only_senses(source: &Layered, shape: &Shape) -> bool {
    let depth = match shape {
        Shape::Sphere { radius } | Shape::Capsule { radius, .. } => *radius,
        Shape::Cylinder { radius, half_length } => radius.min(*half_length),
        Shape::Box { half_sizes } | Shape::Ellipsoid { half_sizes } => {
            half_sizes.iter().copied().fold(f64::MAX, f64::min)
        }
        Shape::Mesh(mesh) => mesh.extent().half.min(),
        Shape::Plane | Shape::HeightField(_) => return false,
    };
    source.peek("margin").and_then(|margin| margin.number().ok()).is_some_and(|margin| margin < -2.0 * depth)
}

fn site_shape(source: &Layered, half_length: Option<f64>) -> Result<Shape> {
    let make = source.attribute("type").map_or(Ok(SHAPES[1].1), |kind| kind.keyword(&SHAPES[1..6]))?;
    let size = source.partial("size", [0.005; 3])?;
    let shape = make.filter(|_| size.iter().all(|own| *own >= 0.0)).map(|make| make(size, half_length));
    shape.ok_or_else(|| source.element.error("has a negative `size`; give zero or more"))
}

/// 32 bits, which may be written with a sign: -1 sets them all.
fn bit_mask(attribute: Attribute) -> Result<u32> {
    attribute.integer().or_else(|_| attribute.integer().map(i32::cast_unsigned))
}
