//! What joins and drives the trees: actuators, tendons and equalities, as described and as compiled.

mod description;
mod resolve;

use nalgebra::Vector3;

pub use self::description::{Activation, Actuator, Equality, Strand, Tendon, Tie, Transmission};
pub(super) use self::resolve::resolve;
use crate::math::rotation::Quat;

/// A scalar function of the positions, whose gradient can be one row of a solve.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Line {
    /// The direction of one velocity, with no value.
    Dof(usize),
    /// The coordinate of a hinge or slide.
    Joint(usize),
    /// The angle that a ball joint has turned through.
    Swing(usize),
    Tendon(usize),
    /// An actuator's length, its gear included.
    Actuator(usize),
    /// One component of an equality's error.
    Equality(usize, usize),
}

/// What an actuator pushes on.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Mount {
    Joint(usize),
    Tendon(usize),
    Site(usize),
}

/// Where the constant of an actuator's gain comes from. A servo's moves with its feedback.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum GainSource {
    Written,
    Kp,
    Kv,
}

/// The rest is in its [`Actuator`], and in the parameters.
#[derive(Clone, Debug)]
pub(crate) struct ActuatorLayout {
    pub mount: Mount,
    /// The gear over its first number that is not zero, which is the parameter `gear`.
    pub direction: [f64; 6],
    pub gain_source: GainSource,
    /// The force range over the parameter `force_limit`.
    pub limit_shares: [f64; 2],
    /// Its place among the activations.
    pub act: Option<usize>,
    /// Its joint's velocity, if it acts on that alone.
    pub dof: Option<usize>,
    pub trees: Vec<usize>,
}

/// The rest is in its [`Tendon`].
#[derive(Clone, Debug)]
pub(crate) struct TendonLayout {
    pub joints: Vec<(usize, f64)>,
    pub spans: Vec<([usize; 2], f64)>,
    pub spring_lengths: [f64; 2],
    pub trees: Vec<usize>,
}

#[derive(Clone, Debug)]
pub(crate) enum TieLayout {
    /// A point of each body, and for a weld an orientation in each, that coincide.
    Frames { bodies: [usize; 2], points: [Vector3<f64>; 2], turns: Option<[Quat<f64>; 2]> },
    /// Each line with its value in the scene as written.
    Lines { first: (Line, f64), second: Option<(Line, f64)>, polynomial: [f64; 5] },
}

#[derive(Clone, Debug)]
pub(crate) struct EqualityLayout {
    pub tie: TieLayout,
    pub trees: Vec<usize>,
}

impl TieLayout {
    pub fn rows(&self) -> usize {
        match self {
            Self::Frames { turns, .. } => 3 + 3 * usize::from(turns.is_some()),
            Self::Lines { .. } => 1,
        }
    }
}

impl Actuator {
    /// The first number of the gear that is not zero, if there is one.
    pub(crate) fn ratio(&self) -> Option<f64> {
        self.gear.into_iter().find(|&x| x != 0.0)
    }

    /// The larger magnitude of the force range.
    pub(crate) fn force_limit(&self) -> Option<f64> {
        self.force_range.map(|[low, high]| low.abs().max(high.abs()))
    }
}
