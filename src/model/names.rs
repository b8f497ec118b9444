//! Reads the names of quantities.

use std::ops::Range;

use super::layout::Kind;
use super::quantity::{ActuatorField, BodyField, Frame, GeomField, JointField, Motion, PairField, Target, TendonField};
use super::surface::{Property, Scope};
use super::{Activation, JointKind, Model, Quantity, Shape};
use crate::error::{Result, input_error, suggest};

/// What a property selects, before the thing that has it is known.
#[derive(Clone, Copy)]
enum Field {
    Motion(Motion),
    Applied(usize, usize),
    Body(BodyField),
    Centroid(usize),
    Joint(JointField),
    Actuator(ActuatorField),
    TendonLength,
    TendonRest,
    Geom(GeomField),
    Surface(Property),
}

/// Every property of a single thing, with its word.
fn fields() -> Vec<(String, Field)> {
    let mut fields: Vec<(String, Field)> = [
        ("qw", Field::Motion(Motion::Quaternion(0))),
        ("mass", Field::Body(BodyField::Mass)),
        ("mass_scale", Field::Body(BodyField::MassScale)),
        ("q", Field::Joint(JointField::Position)),
        ("qd", Field::Joint(JointField::Velocity(0))),
        ("tau", Field::Joint(JointField::Tau)),
        ("damping", Field::Joint(JointField::Damping)),
        ("stiffness", Field::Joint(JointField::Stiffness)),
        ("armature", Field::Joint(JointField::Armature)),
        ("frictionloss", Field::Joint(JointField::FrictionLoss)),
        ("static_frictionloss", Field::Joint(JointField::StaticFrictionLoss)),
        ("frictionloss_speed", Field::Joint(JointField::FrictionLossSpeed)),
        ("load_friction", Field::Joint(JointField::LoadFriction)),
        ("reverse_frictionloss", Field::Joint(JointField::ReverseFrictionLoss)),
        ("reverse_damping", Field::Joint(JointField::ReverseDamping)),
        ("drag", Field::Joint(JointField::HigherDamping(0))),
        ("cubic_damping", Field::Joint(JointField::HigherDamping(1))),
        ("quadratic_stiffness", Field::Joint(JointField::HigherStiffness(0))),
        ("cubic_stiffness", Field::Joint(JointField::HigherStiffness(1))),
        ("ref", Field::Joint(JointField::Reference)),
        ("lower", Field::Joint(JointField::Lower)),
        ("upper", Field::Joint(JointField::Upper)),
        ("rest_length", Field::TendonRest),
        ("time_constant", Field::Actuator(ActuatorField::TimeConstant)),
        ("rounding", Field::Geom(GeomField::Rounding)),
        ("u", Field::Actuator(ActuatorField::Control)),
        ("act", Field::Actuator(ActuatorField::Activation)),
        ("gear", Field::Actuator(ActuatorField::Gear)),
        ("kp", Field::Actuator(ActuatorField::Kp)),
        ("kv", Field::Actuator(ActuatorField::Kv)),
        ("force_limit", Field::Actuator(ActuatorField::ForceLimit)),
        ("force", Field::Actuator(ActuatorField::Force)),
        ("length", Field::TendonLength),
        ("radius", Field::Geom(GeomField::Radius)),
        ("half_length", Field::Geom(GeomField::HalfLength)),
        ("concave", Field::Geom(GeomField::Concave)),
        ("scale", Field::Geom(GeomField::Scale)),
    ]
    .map(|(word, field)| (word.to_owned(), field))
    .into();
    fields.extend(Property::ALL.map(|property| (property.word().to_owned(), Field::Surface(property))));
    for (i, axis) in AXES.iter().enumerate() {
        let along = [
            ("", Field::Motion(Motion::Position(i))),
            ("q", Field::Motion(Motion::Quaternion(i + 1))),
            ("r", Field::Motion(Motion::Rotation(i))),
            ("v", Field::Motion(Motion::Velocity(i))),
            ("w", Field::Motion(Motion::Spin(i))),
            ("f", Field::Applied(0, i)),
            ("t", Field::Applied(1, i)),
            ("c", Field::Body(BodyField::Center(i))),
            ("com", Field::Centroid(i)),
            ("p", Field::Body(BodyField::Place(i))),
            ("pr", Field::Body(BodyField::Turn(i))),
            ("h", Field::Geom(GeomField::HalfSize(i))),
            ("d", Field::Geom(GeomField::Shift(i))),
        ];
        fields.extend(along.map(|(prefix, field)| (format!("{prefix}{axis}"), field)));
        fields.extend((i..3).map(|j| (format!("i{axis}{}", AXES[j]), Field::Body(BodyField::Inertia(i, j)))));
    }
    fields
}

const AXES: [&str; 3] = ["x", "y", "z"];

const PAIR_FIELDS: [(&str, PairField); 5] = [
    ("distance", PairField::Distance),
    ("force", PairField::NormalForce),
    ("fx", PairField::Force(0)),
    ("fy", PairField::Force(1)),
    ("fz", PairField::Force(2)),
];

/// Splits at every `separator` that is outside double quotes.
pub(super) fn split_unquoted(text: &str, separator: char) -> impl Iterator<Item = &str> {
    let mut quoted = false;
    text.split(move |letter| {
        quoted ^= letter == '"';
        letter == separator && !quoted
    })
}

/// A reference to a thing: a name or an index, perhaps with its kind in front.
pub(super) struct Reference<'a> {
    pub kind: Option<Kind>,
    pub name: &'a str,
}

impl<'a> Reference<'a> {
    pub fn new(text: &'a str) -> Self {
        let text = text.trim();
        let prefixed =
            Kind::ALL.iter().find_map(|&kind| Some((kind, text.strip_prefix(kind.word())?.strip_prefix(':')?)));
        let name = prefixed.map_or(text, |(_, rest)| rest);
        let unquoted = name.strip_prefix('"').and_then(|rest| rest.strip_suffix('"'));
        Self { kind: prefixed.map(|(kind, _)| kind), name: unquoted.unwrap_or(name) }
    }

    /// The thing of the first of `kinds` that has this name.
    fn find(&self, model: &Model, kinds: &[Kind]) -> Result<(Kind, usize)> {
        let allowed = || kinds.iter().copied().filter(|&kind| self.kind.is_none_or(|given| given == kind));
        let by_index = |kind: Kind| self.kind.and(self.name.parse().ok()).filter(|&i| model.name(kind, i).is_some());
        let by_name = |kind: Kind| model.names(kind).position(|name| !name.is_empty() && name == self.name);
        if let Some(found) = allowed().find_map(|kind| Some((kind, by_name(kind).or_else(|| by_index(kind))?))) {
            return Ok(found);
        }
        let words = |kinds: &[Kind]| kinds.iter().map(|kind| kind.word()).collect::<Vec<_>>().join(" or ");
        let allowed: Vec<Kind> = allowed().collect();
        if allowed.is_empty() {
            return Err(input_error!("this property belongs to a {}", words(kinds)));
        }
        let known = allowed.iter().flat_map(|&kind| model.names(kind)).filter(|name| !name.is_empty());
        Err(input_error!("there is no {} `{}`; {}", words(&allowed), self.name, suggest(self.name, known)))
    }

    fn index(&self, model: &Model, kind: Kind) -> Result<usize> {
        Ok(self.find(model, &[kind])?.1)
    }

    /// One geom, or all those of a body.
    fn geoms(&self, model: &Model) -> Result<Range<usize>> {
        match self.find(model, &[Kind::Geom, Kind::Body])? {
            (Kind::Geom, geom) => Ok(geom..geom + 1),
            (_, body) if model.bodies[body].geoms.is_empty() => Err(input_error!("body `{}` has no geom", self.name)),
            (_, body) => Ok(model.bodies[body].geoms.clone()),
        }
    }
}

impl Quantity {
    /// Finds the quantity that `name` stands for in `model`.
    pub fn parse(model: &Model, name: &str) -> Result<Self> {
        let name = name.trim();
        let target = target(model, name).map_err(|error| error.at(format_args!("`{name}`")))?;
        Ok(Self { name: name.to_owned(), target, model: model.fingerprint })
    }

    /// Every word that may follow the last dot of a name.
    pub(crate) fn properties() -> Vec<String> {
        fields().into_iter().map(|(word, _)| word).chain(PAIR_FIELDS.map(|(word, _)| word.to_owned())).collect()
    }

    /// Parses names separated by commas, each as [`parse_all`](Self::parse_all) does.
    pub fn parse_list(model: &Model, names: &str) -> Result<Vec<Self>> {
        Ok(Self::split_list(names).map(|name| Self::parse_all(model, name)).collect::<Result<Vec<_>>>()?.concat())
    }

    /// Splits at the commas outside quotes.
    pub(crate) fn split_list(names: &str) -> impl Iterator<Item = &str> {
        split_unquoted(names, ',')
    }

    /// Splits `NAME=VALUE` at the first equals sign outside quotes.
    pub(crate) fn split_assignment(text: &str) -> (&str, Option<&str>) {
        let name = split_unquoted(text, '=').next().unwrap_or(text);
        (name, text.get(name.len() + 1..))
    }

    /// The quantities that make up the state: all the positions, then all the velocities, then the activations.
    pub fn whole_state(model: &Model) -> Vec<Self> {
        let (mut positions, mut velocities) = (Vec::new(), Vec::new());
        for (index, joint) in model.joints.iter().enumerate() {
            let mut add = |owner: &str, words: &[&str], target: &dyn Fn(usize) -> Target, is_velocity: bool| {
                let list = if is_velocity { &mut velocities } else { &mut positions };
                list.extend(words.iter().enumerate().map(|(i, word)| Self {
                    name: format!("{owner}.{word}"),
                    target: target(i),
                    model: model.fingerprint,
                }));
            };
            let (body, own) = (model.label(Kind::Body, joint.body), model.label(Kind::Joint, index));
            let frame = |motion: Motion| Target::Frame(Frame::Body(joint.body), motion);
            let field = |field: JointField| Target::Joint(index, field);
            match joint.kind {
                JointKind::Free => {
                    add(&body, &AXES, &|i| frame(Motion::Position(i)), false);
                    add(&body, &["qw", "qx", "qy", "qz"], &|i| frame(Motion::Quaternion(i)), false);
                    add(&body, &["vx", "vy", "vz"], &|i| frame(Motion::Velocity(i)), true);
                    add(&body, &["wx", "wy", "wz"], &|i| frame(Motion::Spin(i)), true);
                }
                JointKind::Ball => {
                    // A body or site of the same name would win.
                    let is_shadowed = Reference::new(&own).find(model, &[Kind::Body, Kind::Site]).is_ok();
                    let own = if is_shadowed { format!("joint:{own}") } else { own };
                    add(&own, &["rx", "ry", "rz"], &|i| field(JointField::Rotation(i)), false);
                    add(&own, &["wx", "wy", "wz"], &|i| field(JointField::Velocity(i)), true);
                }
                JointKind::Hinge | JointKind::Slide => {
                    add(&own, &["q"], &|_| field(JointField::Position), false);
                    add(&own, &["qd"], &|_| field(JointField::Velocity(0)), true);
                }
            }
        }
        positions.extend(velocities);
        let activated = (0..model.nu()).filter(|&actuator| model.actuators[actuator].act.is_some());
        positions.extend(activated.map(|actuator| Self {
            name: format!("{}.act", model.label(Kind::Actuator, actuator)),
            target: Target::Actuator(actuator, ActuatorField::Activation),
            model: model.fingerprint,
        }));
        positions
    }
}

impl Model {
    /// The geom of this name, or else all those of the body.
    pub(crate) fn geoms_named(&self, name: &str) -> Result<Range<usize>> {
        Reference::new(name).geoms(self)
    }

    /// How a thing is written in a quantity's name: quoted where it must be, or as `kind:INDEX`.
    pub(crate) fn label(&self, kind: Kind, index: usize) -> String {
        match self.name(kind, index) {
            Some("gravity") => format!("{}:gravity", kind.word()),
            Some(name) if name.contains(['+', ',', '=', ':']) || name != name.trim() => format!("\"{name}\""),
            _ => self.plain_name(kind, index),
        }
    }
}

fn target(model: &Model, name: &str) -> Result<Target> {
    let Some((owner, word)) = name.rsplit_once('.') else { return bare_target(name) };
    if let ("gravity", Some(axis)) = (owner, AXES.iter().position(|axis| *axis == word)) {
        return Ok(Target::Gravity(axis));
    }
    match split_unquoted(owner, '+').map(Reference::new).collect::<Vec<_>>()[..] {
        [ref only] if word.parse::<usize>().is_ok() => sensor_target(model, only, word),
        [ref only] => single_target(model, only, word),
        [ref first, ref second] => pair_target(first.geoms(model)?, second.geoms(model)?, word),
        _ => Err(input_error!("a pair has two geoms; put double quotes around a name that holds `+`")),
    }
}

fn bare_target(word: &str) -> Result<Target> {
    let surfaces = Property::ALL.map(|property| (property.word(), Target::Surface(Scope::Everything, property)));
    let others = [
        ("timestep", Target::Timestep),
        ("solver_tolerance", Target::SolverTolerance),
        ("solver_iterations", Target::SolverIterations),
        ("energy", Target::Energy),
        ("kinetic_energy", Target::KineticEnergy),
    ];
    let known = [&surfaces[..], &others[..]].concat();
    known.iter().find(|(name, _)| *name == word).map(|(_, target)| target.clone()).ok_or_else(|| {
        let hint = suggest(word, known.iter().map(|(name, _)| *name).chain(["gravity.z"]));
        input_error!("there is no such quantity (most are written THING.PROPERTY, like `block.x`); {hint}")
    })
}

fn sensor_target(model: &Model, owner: &Reference, word: &str) -> Result<Target> {
    let index = owner.index(model, Kind::Sensor)?;
    let sense = model.blueprint.sensors[index].sense;
    let component = word.parse().ok().filter(|component| *component < sense.width());
    let missing = || input_error!("this sensor has no component {word}; give one from 0 to {}", sense.width() - 1);
    Ok(Target::Sensor(index, sense, component.ok_or_else(missing)?))
}

fn pair_target(first: Range<usize>, second: Range<usize>, word: &str) -> Result<Target> {
    if first == second {
        return Err(input_error!("a pair needs two different geoms"));
    }
    if let Some(&(_, field)) = PAIR_FIELDS.iter().find(|(name, _)| *name == word) {
        return Ok(Target::Between(first, second, field));
    }
    let property = Property::ALL.into_iter().find(|property| property.word() == word).ok_or_else(|| {
        let known = PAIR_FIELDS.iter().map(|(name, _)| *name).chain(Property::ALL.map(Property::word));
        input_error!("a pair has no property `{word}`; {}", suggest(word, known))
    })?;
    Ok(Target::Surface(Scope::Pairs(first, second), property))
}

fn single_target(model: &Model, owner: &Reference, word: &str) -> Result<Target> {
    let fields = fields();
    let Some(&(_, field)) = fields.iter().find(|(name, _)| name == word) else {
        let hint = suggest(word, fields.iter().map(|(name, _)| name.as_str()));
        return Err(input_error!("nothing has a property `{word}`; {hint}"));
    };
    Ok(match field {
        Field::Motion(motion) => motion_target(model, owner, motion)?,
        Field::Applied(part, axis) => Target::Applied(owner.index(model, Kind::Body)?, part, axis),
        Field::Body(field) => Target::Body(owner.index(model, Kind::Body)?, field),
        Field::Centroid(axis) => Target::Centroid(owner.index(model, Kind::Body)?, axis),
        Field::Surface(property) => Target::Surface(Scope::Geoms(owner.geoms(model)?), property),
        Field::TendonLength => Target::TendonLength(owner.index(model, Kind::Tendon)?),
        Field::TendonRest => Target::Tendon(owner.index(model, Kind::Tendon)?, TendonField::RestLength),
        Field::Actuator(field) => {
            let actuator = owner.index(model, Kind::Actuator)?;
            if field == ActuatorField::Activation && model.actuators[actuator].act.is_none() {
                return Err(input_error!("this actuator has no activation; its control is `.u`"));
            }
            let is_filter = matches!(model.blueprint.actuators[actuator].activation, Some(Activation::Filter(_)));
            if field == ActuatorField::TimeConstant && !is_filter {
                return Err(input_error!("this actuator has no filter; give it a `timeconst`, or dyntype=\"filter\""));
            }
            Target::Actuator(actuator, field)
        }
        Field::Joint(field) => joint_target(model, owner, field, word)?,
        Field::Geom(field) => {
            let geoms = owner.geoms(model)?;
            if !model.geoms[geoms.clone()].iter().all(|geom| has_field(&geom.shape, field)) {
                return Err(input_error!(
                    "that shape has no `{word}`; round ones have `radius` and `half_length`, boxes and ellipsoids \
                     `hx`, `hy` and `hz`, meshes `concave`, those with edges `rounding`, and all have `scale`"
                ));
            }
            Target::Geoms(geoms, field)
        }
    })
}

fn joint_target(model: &Model, owner: &Reference, field: JointField, word: &str) -> Result<Target> {
    let of_tendon = match field {
        JointField::Stiffness => Some(TendonField::Stiffness),
        JointField::Damping => Some(TendonField::Damping),
        _ => None,
    };
    let kinds = &[Kind::Joint, Kind::Tendon][..1 + usize::from(of_tendon.is_some() && !model.tendons.is_empty())];
    let joint = match (owner.find(model, kinds)?, of_tendon) {
        ((Kind::Tendon, tendon), Some(field)) => return Ok(Target::Tendon(tendon, field)),
        ((_, joint), _) => joint,
    };
    match (field, model.joints[joint].kind) {
        (_, JointKind::Hinge | JointKind::Slide) | (JointField::Upper, JointKind::Ball) => {
            Ok(Target::Joint(joint, field))
        }
        (JointField::Position | JointField::Velocity(_) | JointField::Tau, _) => Err(input_error!(
            "only a hinge or slide has `{word}`; use `.rx` and `.wx` of a ball joint, or a free joint's body"
        )),
        (JointField::Reference | JointField::Lower | JointField::Upper, _) => {
            Err(input_error!("only a hinge or slide has `{word}`; the largest angle of a ball joint is its `upper`"))
        }
        _ => Ok(Target::Joint(joint, field)),
    }
}

fn motion_target(model: &Model, owner: &Reference, motion: Motion) -> Result<Target> {
    let of_ball = match motion {
        Motion::Rotation(axis) => Some(JointField::Rotation(axis)),
        Motion::Spin(axis) => Some(JointField::Velocity(axis)),
        _ => None,
    };
    let kinds = &[Kind::Body, Kind::Site, Kind::Joint][..2 + usize::from(of_ball.is_some())];
    match (owner.find(model, kinds)?, of_ball) {
        ((Kind::Body, body), _) => Ok(Target::Frame(Frame::Body(body), motion)),
        ((Kind::Site, site), _) => Ok(Target::Frame(Frame::Site(site), motion)),
        ((_, joint), Some(field)) if model.joints[joint].kind == JointKind::Ball => Ok(Target::Joint(joint, field)),
        _ => Err(input_error!("`{}` is not a ball joint; use `.q` and `.qd`", owner.name)),
    }
}

fn has_field(shape: &Shape, field: GeomField) -> bool {
    match field {
        GeomField::Radius => matches!(shape, Shape::Sphere { .. } | Shape::Capsule { .. } | Shape::Cylinder { .. }),
        GeomField::HalfLength => matches!(shape, Shape::Capsule { .. } | Shape::Cylinder { .. }),
        GeomField::HalfSize(_) => matches!(shape, Shape::Box { .. } | Shape::Ellipsoid { .. }),
        GeomField::Concave => matches!(shape, Shape::Mesh(_)),
        GeomField::Rounding => matches!(shape, Shape::Box { .. } | Shape::Cylinder { .. } | Shape::Mesh(_)),
        GeomField::Scale | GeomField::Shift(_) => true,
    }
}
