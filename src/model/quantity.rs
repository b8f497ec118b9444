//! The quantities that users name: what each one is, and which values it may take.

use std::fmt;
use std::ops::Range;

use super::outputs::{FORCE_NUMBERS, IMPULSE_NUMBERS};
use super::sensor::Sense;
use super::surface::{Property, Scope};
use super::{Model, validate};
use crate::error::{Result, input_error};

/// A named number of a scene, such as `block.x`, `friction` or `block+floor.force`.
///
/// One vocabulary serves setting, reading, differentiating and fitting. A quantity belongs to the model that
/// [parsed](Quantity::parse) it, and to any with the same things under the same names. With another it is an error.
#[derive(Clone, Debug, PartialEq)]
pub struct Quantity {
    /// As the user wrote it.
    pub(crate) name: String,
    pub(crate) target: Target,
    /// The fingerprint of its model.
    pub(crate) model: u64,
}

/// What a quantity refers to. Every `usize` after the first is an axis or a component.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Target {
    /// The pose or velocity of a body or site.
    Frame(Frame, Motion),
    /// On a body: the force (0) or the torque (1), and the axis.
    Applied(usize, usize, usize),
    Body(usize, BodyField),
    /// The centre of mass of a body with all that it carries, in the world.
    Centroid(usize, usize),
    Joint(usize, JointField),
    Actuator(usize, ActuatorField),
    TendonLength(usize),
    Tendon(usize, TendonField),
    /// One geom, or all those of a body.
    Geoms(Range<usize>, GeomField),
    Surface(Scope, Property),
    Between(Range<usize>, Range<usize>, PairField),
    /// A sensor, what it measures, and a component.
    Sensor(usize, Sense, usize),
    Gravity(usize),
    Timestep,
    SolverTolerance,
    SolverIterations,
    Energy,
    KineticEnergy,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Frame {
    Body(usize),
    Site(usize),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Motion {
    Position(usize),
    /// `w x y z`.
    Quaternion(usize),
    /// The rotation vector.
    Rotation(usize),
    /// Of the origin, in the world frame.
    Velocity(usize),
    /// In the frame itself.
    Spin(usize),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum BodyField {
    Mass,
    Center(usize),
    Inertia(usize, usize),
    MassScale,
    Place(usize),
    Turn(usize),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum JointField {
    Position,
    /// Of a ball joint.
    Rotation(usize),
    /// Counted from the joint's first velocity.
    Velocity(usize),
    Tau,
    Damping,
    Stiffness,
    Armature,
    FrictionLoss,
    StaticFrictionLoss,
    FrictionLossSpeed,
    LoadFriction,
    ReverseFrictionLoss,
    ReverseDamping,
    /// The quadratic term (0) or the cubic.
    HigherDamping(usize),
    HigherStiffness(usize),
    Reference,
    Lower,
    Upper,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum TendonField {
    Stiffness,
    Damping,
    RestLength,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum ActuatorField {
    Control,
    Activation,
    Gear,
    Kp,
    Kv,
    ForceLimit,
    TimeConstant,
    Force,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum GeomField {
    Radius,
    HalfLength,
    HalfSize(usize),
    Scale,
    Shift(usize),
    Concave,
    Rounding,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum PairField {
    Distance,
    NormalForce,
    Force(usize),
}

/// The part that a quantity plays in a run.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Role {
    /// A position or velocity that can be set.
    State,
    /// A control or applied force, which holds until it is set again.
    Input,
    /// Fixed during a run, and differentiable.
    Parameter,
    /// Fixed during a run, and not differentiable.
    Setting,
    /// Follows from the others.
    Output,
}

/// The most of its load that a joint's friction may be. At 1 it would lock itself, and have no bound.
const MOST_SHARE: f64 = 0.99;

/// The values that a quantity may take.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Domain {
    Any,
    NotNegative,
    Positive,
    /// From 0 to 1.
    Fraction,
    /// From 0 to [`MOST_SHARE`].
    Share,
}

impl Domain {
    /// The lowest and highest value. The lowest is excluded for [`Domain::Positive`].
    pub fn bounds(self) -> (f64, f64) {
        match self {
            Self::Any => (f64::NEG_INFINITY, f64::INFINITY),
            Self::NotNegative | Self::Positive => (0.0, f64::INFINITY),
            Self::Fraction => (0.0, 1.0),
            Self::Share => (0.0, MOST_SHARE),
        }
    }
}

impl Target {
    /// The first geom of each side, if it is of a pair.
    pub fn pair(&self) -> Option<[usize; 2]> {
        let (Self::Surface(Scope::Pairs(a, b), _) | Self::Between(a, b, _)) = self else { return None };
        Some([a.start, b.start])
    }

    /// Whether it follows another of its joint's parameters until it is set.
    pub fn is_follower(&self) -> bool {
        matches!(
            self,
            Self::Joint(
                _,
                JointField::StaticFrictionLoss | JointField::ReverseFrictionLoss | JointField::ReverseDamping
            )
        )
    }
}

impl JointField {
    /// Whether it is a part of the damping.
    pub fn is_damping(self) -> bool {
        matches!(self, Self::Damping | Self::ReverseDamping | Self::HigherDamping(_))
    }

    /// Whether it is a part of the dry friction.
    pub fn is_dry(self) -> bool {
        let is_level = matches!(self, Self::FrictionLoss | Self::StaticFrictionLoss | Self::ReverseFrictionLoss);
        is_level || matches!(self, Self::FrictionLossSpeed | Self::LoadFriction)
    }
}

impl Quantity {
    /// The name, as it was written.
    pub fn name(&self) -> &str {
        &self.name
    }

    pub(crate) fn role(&self, model: &Model) -> Role {
        match &self.target {
            Target::Frame(Frame::Body(body), _) if model.free_joint(*body).is_some() => Role::State,
            Target::Frame(Frame::Body(body), _) if model.is_mocap(*body) => Role::Input,
            Target::Actuator(_, ActuatorField::Control) => Role::Input,
            Target::Actuator(_, ActuatorField::Activation) => Role::State,
            Target::Actuator(_, ActuatorField::Force) | Target::TendonLength(_) | Target::Sensor(..) => Role::Output,
            Target::Actuator(..) | Target::Tendon(..) => Role::Parameter,
            Target::Frame(..) | Target::Centroid(..) | Target::Between(..) => Role::Output,
            Target::Energy | Target::KineticEnergy => Role::Output,
            Target::Joint(_, JointField::Position | JointField::Rotation(_) | JointField::Velocity(_)) => Role::State,
            Target::Applied(..) | Target::Joint(_, JointField::Tau) => Role::Input,
            Target::Timestep | Target::SolverTolerance | Target::SolverIterations => Role::Setting,
            Target::Geoms(_, GeomField::Concave) => Role::Setting,
            Target::Body(..) | Target::Joint(..) | Target::Geoms(..) | Target::Surface(..) | Target::Gravity(_) => {
                Role::Parameter
            }
        }
    }

    /// Whether it is a control or an applied force, which holds through a step.
    pub(crate) fn is_held_input(&self) -> bool {
        matches!(
            self.target,
            Target::Applied(..) | Target::Joint(_, JointField::Tau) | Target::Actuator(_, ActuatorField::Control)
        )
    }

    /// Whether it is part of a mocap body's pose or velocity.
    pub(crate) fn is_mocap_input(&self, model: &Model) -> bool {
        matches!(self.target, Target::Frame(Frame::Body(body), _) if model.is_mocap(body))
    }

    /// Whether it is a mean over the step before, as a contact force is.
    pub(crate) fn is_mean(&self) -> bool {
        matches!(self.target, Target::Between(.., PairField::NormalForce | PairField::Force(_)))
            || matches!(self.target, Target::Sensor(_, sense, _) if sense.is_mean())
    }

    /// How many of the numbers of each pair's impulse it may read, and whether those of other sources.
    pub(crate) fn impulses_read(&self) -> (usize, bool) {
        match self.target {
            Target::Between(.., PairField::NormalForce | PairField::Force(_)) => (FORCE_NUMBERS, false),
            Target::Sensor(_, Sense::Force, _) => (FORCE_NUMBERS, true),
            Target::Sensor(_, Sense::Torque, _) => (IMPULSE_NUMBERS, true),
            Target::Sensor(_, Sense::Touch | Sense::LimitForce, _) => (0, true),
            _ => (0, false),
        }
    }

    /// Its place in a change of state, if it is one of the state's own numbers and no part of a rotation.
    pub(crate) fn component(&self, model: &Model) -> Option<usize> {
        let nv = model.nv();
        match self.target {
            Target::Frame(Frame::Body(body), motion) => {
                let first = model.free_joint(body)?.dofs.start;
                match motion {
                    Motion::Position(axis) => Some(first + axis),
                    Motion::Velocity(axis) => Some(nv + first + axis),
                    Motion::Spin(axis) => Some(nv + first + 3 + axis),
                    Motion::Quaternion(_) | Motion::Rotation(_) => None,
                }
            }
            Target::Joint(joint, JointField::Position) => Some(model.joints[joint].dofs.start),
            Target::Joint(joint, JointField::Velocity(axis)) => Some(nv + model.joints[joint].dofs.start + axis),
            Target::Actuator(actuator, ActuatorField::Activation) => Some(2 * nv + model.actuators[actuator].act?),
            _ => None,
        }
    }

    pub(crate) fn domain(&self) -> Domain {
        match &self.target {
            Target::Surface(_, Property::Restitution) => Domain::Fraction,
            Target::Joint(_, JointField::LoadFriction) => Domain::Share,
            Target::Surface(_, Property::StribeckSpeed)
            | Target::Joint(_, JointField::FrictionLossSpeed)
            | Target::Actuator(_, ActuatorField::TimeConstant) => Domain::Positive,
            Target::Surface(..)
            | Target::Joint(_, JointField::Damping | JointField::ReverseDamping | JointField::HigherDamping(_))
            | Target::Joint(_, JointField::Stiffness | JointField::Armature | JointField::FrictionLoss)
            | Target::Joint(_, JointField::StaticFrictionLoss | JointField::ReverseFrictionLoss)
            | Target::Tendon(_, TendonField::Stiffness | TendonField::Damping)
            | Target::Geoms(_, GeomField::Rounding)
            | Target::Actuator(_, ActuatorField::Kp | ActuatorField::Kv | ActuatorField::ForceLimit) => {
                Domain::NotNegative
            }
            Target::Body(_, BodyField::Inertia(row, column)) if row == column => Domain::Positive,
            Target::Body(_, BodyField::Mass | BodyField::MassScale) | Target::Timestep => Domain::Positive,
            Target::SolverTolerance | Target::SolverIterations => Domain::Positive,
            Target::Geoms(_, GeomField::Radius | GeomField::HalfLength | GeomField::HalfSize(_) | GeomField::Scale) => {
                Domain::Positive
            }
            _ => Domain::Any,
        }
    }

    /// Refuses a quantity that was parsed for another model.
    pub(crate) fn check_model(&self, model: &Model) -> Result<()> {
        let fits = match self.target {
            Target::Surface(Scope::Everything, _) | Target::Gravity(_) | Target::Timestep => true,
            Target::SolverTolerance | Target::SolverIterations | Target::Energy | Target::KineticEnergy => true,
            Target::Actuator(actuator, ActuatorField::Activation) => {
                self.model == model.fingerprint && model.actuators[actuator].act.is_some()
            }
            _ => self.model == model.fingerprint,
        };
        if fits { Ok(()) } else { Err(input_error!("`{}` was parsed for another model; parse it again", self.name)) }
    }

    /// Refuses to set what cannot be set, or a value outside the domain.
    pub(crate) fn check_value(&self, model: &Model, value: f64) -> Result<()> {
        let name = format!("`{}`", self.name);
        if self.role(model) == Role::Output {
            let remedy = match self.target {
                Target::Frame(..) => "only a free or mocap body's pose and velocity can be set; set its joints instead",
                _ => "it follows from the state",
            };
            return Err(input_error!("{name} can only be read: {remedy}"));
        }
        if matches!(self.target, Target::Geoms(_, GeomField::Concave)) && value != 0.0 && value != 1.0 {
            return Err(input_error!("{name} is {value}; give 0 or 1"));
        }
        if self.target == Target::SolverIterations && !(value.fract() == 0.0 && (1.0..=1e6).contains(&value)) {
            return Err(input_error!("{name} is {value}; give a whole number from 1 to 1000000"));
        }
        match self.domain() {
            Domain::Any => validate::finite(&name, &[value]),
            Domain::NotNegative => validate::not_negative(&name, &[value]),
            Domain::Positive => validate::positive(&name, &[value]),
            domain @ (Domain::Fraction | Domain::Share) => validate::share(&name, &[value], domain.bounds().1),
        }
    }

    /// Refuses a quantity that nothing can be differentiated by.
    pub(crate) fn check_variable(&self, model: &Model) -> Result<()> {
        match self.role(model) {
            Role::Setting => Err(input_error!("`{}` can only be set; there is no derivative by it", self.name)),
            Role::Output => self.check_value(model, 0.0),
            Role::State | Role::Input | Role::Parameter => Ok(()),
        }
    }
}

impl fmt::Display for Quantity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.name)
    }
}
