//! Sensors: what each one measures, and what the step must put out for it.

use nalgebra::{Rotation3, UnitQuaternion, Vector3};
use parry3d_f64::math::Vector;
use parry3d_f64::query::{Ray, RayCast};
use parry3d_f64::shape::{Ball, Capsule, Cuboid, Cylinder};
use serde::{Deserialize, Serialize};

use super::index::Index;
use super::layout::Kind;
use super::mechanism::{Line, TieLayout};
use super::outputs::Source;
use super::validate::describe;
use super::{JointKind, Model, Shape};
use crate::error::{Result, input_error};
use crate::math::rotation::Quat;

/// What a sensor measures. MJCF's sensors of joints, tendons and actuators share the kinds of a line.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Sense {
    Touch,
    Accelerometer,
    Velocimeter,
    Gyro,
    Force,
    Torque,
    Magnetometer,
    Rangefinder,
    Length,
    Speed,
    /// An actuator's force, or the sum of those on a joint or tendon.
    Effort,
    LimitGap,
    LimitSpeed,
    LimitForce,
    BallTurn,
    BallSpin,
    Position,
    Orientation,
    Axis(u8),
    Velocity,
    Spin,
    Acceleration,
    SpinRate,
    SubtreeCenter,
    SubtreeVelocity,
    SubtreeMomentum,
}

impl Sense {
    /// How many numbers it reads.
    pub fn width(self) -> usize {
        match self {
            Self::Touch | Self::Rangefinder | Self::Length | Self::Speed | Self::Effort => 1,
            Self::LimitGap | Self::LimitSpeed | Self::LimitForce => 1,
            Self::BallTurn | Self::Orientation => 4,
            _ => 3,
        }
    }

    /// Whether it depends on force or acceleration, and so reads its mean over the last step.
    pub fn is_mean(self) -> bool {
        matches!(self, Self::Touch | Self::Force | Self::Torque | Self::Effort | Self::LimitForce)
            || matches!(self, Self::Accelerometer | Self::Acceleration | Self::SpinRate)
    }
}

/// What a sensor is attached to.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Attached {
    Named(Kind, String),
    /// A body's centre of mass and principal axes.
    Center(String),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Sensor {
    pub name: String,
    pub sense: Sense,
    pub object: Attached,
    /// The frame that it reads in, if not the world's.
    pub reference: Option<Attached>,
    /// The largest size of a reading.
    pub cutoff: Option<f64>,
    /// Where a touch sensor feels, in its site's frame.
    pub zone: Option<Shape>,
    /// What a magnetometer is in, along the world's axes.
    pub field: Option<[f64; 3]>,
    #[serde(skip)]
    pub place: Option<String>,
}

/// An [`Attached`] by its index. A frame has its body, and its orientation in that.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Object {
    pub kind: Kind,
    pub index: usize,
    pub is_center: bool,
    pub body: usize,
    pub turn: Quat<f64>,
}

#[derive(Clone, Debug)]
pub(crate) struct SensorLayout {
    pub object: Object,
    pub reference: Option<Object>,
}

/// What a model's sensors need of each step, beyond the impulses between geoms.
#[derive(Clone, Debug, Default)]
pub(crate) struct Taps {
    /// The limits and equalities whose impulses are put out.
    pub lines: Vec<(Line, Source)>,
    /// The touch sensors.
    pub zones: Vec<usize>,
    pub has_moments: bool,
    /// Whether the change of velocity and the inputs are kept.
    pub has_means: bool,
}

impl Taps {
    #[inline(always)]
    pub fn is_empty(&self) -> bool {
        self.lines.is_empty() && self.zones.is_empty()
    }
}

impl Object {
    /// The line of a joint, tendon or actuator.
    pub fn line(&self, model: &Model) -> Line {
        match self.kind {
            Kind::Joint if model.joints[self.index].kind == JointKind::Ball => Line::Swing(self.index),
            Kind::Joint => Line::Joint(self.index),
            Kind::Tendon => Line::Tendon(self.index),
            _ => Line::Actuator(self.index),
        }
    }
}

impl Sensor {
    /// Whether a ray, in its site's frame, starts in its zone or meets it.
    pub fn feels(&self, origin: &Vector3<f64>, direction: &Vector3<f64>) -> bool {
        // Parry's round shapes lie along y.
        let vector = |own: &Vector3<f64>| Vector::new(own.x, own.z, own.y);
        let meets = |shape: &dyn RayCast, scale: Vector3<f64>| {
            let ray = Ray::new(vector(&origin.component_div(&scale)), vector(&direction.component_div(&scale)));
            shape.intersects_local_ray(&ray, f64::MAX)
        };
        let one = Vector3::repeat(1.0);
        match self.zone {
            Some(Shape::Sphere { radius }) => meets(&Ball::new(radius), one),
            Some(Shape::Ellipsoid { half_sizes }) => meets(&Ball::new(1.0), half_sizes.into()),
            Some(Shape::Box { half_sizes }) => meets(&Cuboid::new(vector(&half_sizes.into())), one),
            Some(Shape::Capsule { radius, half_length }) => meets(&Capsule::new_y(half_length, radius), one),
            Some(Shape::Cylinder { radius, half_length }) => meets(&Cylinder::new(half_length, radius), one),
            _ => false,
        }
    }

    /// Whether it can be attached to this.
    fn suits(&self, model: &Model, object: &Object) -> bool {
        let joint = (object.kind == Kind::Joint).then(|| model.joints[object.index].kind);
        let is_scalar = object.kind == Kind::Tendon || matches!(joint, Some(JointKind::Hinge | JointKind::Slide));
        match self.sense {
            Sense::Touch => object.kind == Kind::Site,
            Sense::Length | Sense::Speed | Sense::Effort => is_scalar || object.kind == Kind::Actuator,
            Sense::LimitGap | Sense::LimitSpeed | Sense::LimitForce => is_scalar || joint == Some(JointKind::Ball),
            Sense::BallTurn | Sense::BallSpin => joint == Some(JointKind::Ball),
            _ => matches!(object.kind, Kind::Body | Kind::Site | Kind::Geom),
        }
    }
}

/// A body's principal axes as MJCF has them, unless they would have to be solved for.
pub(crate) fn written_axes(model: &Model, body: usize) -> Option<Quat<f64>> {
    let body = &model.blueprint.bodies[body];
    match (body.inertial, &Vec::from_iter(body.geoms.iter().filter(|geom| geom.has_mass()))[..]) {
        (Some(inertial), _) if inertial.axes.is_some() => inertial.axes.map(|axes| Quat::read(&axes).normalized()),
        (Some(inertial), _) => (inertial.inertia[3..] == [0.0; 3]).then(Quat::identity),
        (None, []) => Some(Quat::identity()),
        (None, [only]) if !matches!(only.shape, Shape::Mesh(_)) => Some(Quat::read(&only.quat).normalized()),
        (None, _) => None,
    }
}

/// Checks the blueprint's sensors, and enters them in the model.
pub(super) fn resolve(model: &mut Model) -> Result<()> {
    if model.blueprint.sensors.is_empty() {
        return Ok(());
    }
    let indices = Kind::ALL.map(|kind| Index::new(model, kind));
    let find = |attached: &Attached| {
        let (kind, name, is_center) = match attached {
            Attached::Named(kind, name) => (*kind, name, false),
            Attached::Center(name) => (Kind::Body, name, true),
        };
        let index = indices[kind as usize].find(name)?;
        let (body, turn) = match kind {
            Kind::Body => (index, written_axes(model, index).filter(|_| is_center)),
            Kind::Site => (model.sites[index].body, Some(model.sites[index].turn)),
            Kind::Geom => {
                let turn =
                    model.geoms[index].turn.map(|own| UnitQuaternion::from(Rotation3::from_matrix_unchecked(own)));
                (model.geoms[index].body, turn.map(|own| Quat::read(&[own.w, own.i, own.j, own.k])))
            }
            _ => (0, None),
        };
        Ok(Object { kind, index, is_center, body, turn: turn.unwrap_or_else(Quat::identity) })
    };
    let (mut layouts, mut taps) = (Vec::new(), Taps::default());
    for (index, sensor) in model.blueprint.sensors.iter().enumerate() {
        let lay_out = || {
            let (object, reference) = (find(&sensor.object)?, sensor.reference.as_ref().map(find).transpose()?);
            if !sensor.name.is_empty() && indices[Kind::Sensor as usize].find(&sensor.name)? != index {
                return Err(input_error!("another sensor has the same name; rename one"));
            }
            match sensor.suits(model, &object) {
                true => Ok(SensorLayout { object, reference }),
                false => Err(input_error!("it cannot read that kind of {}; choose another", object.kind.word())),
            }
        };
        let layout = lay_out().map_err(|error| error.at(describe(&sensor.place, "sensor", &sensor.name)))?;
        taps.has_means |= sensor.sense.is_mean();
        taps.has_moments |= sensor.sense == Sense::Torque;
        taps.zones.extend((sensor.sense == Sense::Touch).then_some(index));
        taps.lines.extend(
            (sensor.sense == Sense::LimitForce).then(|| (layout.object.line(model), Source::Sensor { sensor: index })),
        );
        layouts.push(layout);
    }
    if model.blueprint.sensors.iter().any(|own| matches!(own.sense, Sense::Force | Sense::Torque)) {
        let ties = model.equalities.iter().enumerate().filter(|(_, own)| matches!(own.tie, TieLayout::Frames { .. }));
        let rows = ties.flat_map(|(equality, own)| (0..own.tie.rows()).map(move |row| (equality, row)));
        taps.lines
            .extend(rows.map(|(equality, row)| (Line::Equality(equality, row), Source::Equality { equality, row })));
    }
    (model.sensors, model.taps) = (layouts, taps);
    Ok(())
}
