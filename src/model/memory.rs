//! What a step remembers of the one before.

use nalgebra::Vector3;
use serde::{Deserialize, Serialize};

use crate::math::Real;

/// What a constraint is between. The order is that of the rows in a solve.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Origin {
    /// Two geoms, the lower first.
    Contact(u32, u32),
    /// The limits of a tree's joints.
    Limits(u32),
    /// The dry friction of a tree's joints.
    Friction(u32),
    Tendon(u32),
    Actuator(u32),
    Equality(u32),
}

/// One constraint of the last solve.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Remembered {
    pub origin: Origin,
    /// Tells apart the constraints of one origin, such as the points of a manifold.
    pub feature: u64,
    /// Where a contact was, in the frame of its smaller geom (m), to find it again when its feature changes.
    pub point: [f32; 3],
    /// The impulse over a whole step, in the constraint's rows (N s or N m s). For a contact, the force and the
    /// torque are in the world frame, since the contact frame may jump.
    pub impulse: [f64; 6],
    /// How far the solve's own compliance let it sink (m).
    pub sag: f64,
    /// Whether it counts as touching, as a contact that only smoothing loads does not.
    pub held: bool,
    /// Whether a contact slid. No solve reads it: it is there to be shown.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub slipping: bool,
}

/// The warm start of the next step. It carries no derivatives: a converged solve does not depend on it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Memory {
    /// Whether the state came from a step. One that was set may overlap, or be about to hit something.
    pub settled: bool,
    /// The loaded constraints, sorted by origin.
    pub constraints: Vec<Remembered>,
    /// The change of velocity over the last solve, scaled to a whole step.
    pub kick: Vec<f64>,
}

/// What passed between two geoms in the last step, impacts included.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct PairImpulse<T: Real> {
    /// The lower geom first.
    pub geoms: [usize; 2],
    /// Summed along the normals (N s).
    pub normal: T,
    /// On the second geom, in the world frame (N s).
    pub total: Vector3<T>,
}
