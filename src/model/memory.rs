//! What a step remembers of the one before.

use std::ops::Range;

use serde::{Deserialize, Serialize};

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
    /// Whether a contact slid, or an equality yielded.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub slipping: bool,
}

impl Remembered {
    /// What a memory is sorted by.
    #[inline]
    pub fn key(&self) -> (Origin, u64) {
        (self.origin, self.feature)
    }
}

/// The warm start of the next step. It carries no derivatives.
///
/// It is advice: a step from any memory obeys the same laws. It says which contacts count as touching, and it picks among
/// answers where the laws allow several.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Memory {
    /// Whether the state came from a step. One that was set may overlap, or be about to hit something.
    pub settled: bool,
    /// The loaded constraints, sorted by origin.
    pub constraints: Vec<Remembered>,
    /// The change of velocity over the last solve, scaled to a whole step.
    pub kick: Vec<f64>,
    /// The same for the step before, and for the one before that.
    #[serde(default)]
    pub earlier: Vec<[f64; 2]>,
}

impl Memory {
    /// Visits a guess at the next kick of each of some velocities: on the parabola through the last three, if those
    /// are smooth.
    #[inline]
    pub fn guess_kicks(&self, dofs: Range<usize>, mut visit: impl FnMut(usize, f64)) {
        let (kicks, earlier) = (&self.kick[dofs.clone()], self.earlier.get(dofs.clone()).unwrap_or_default());
        let (mut slope, mut bend) = (0.0, 0.0);
        for (kick, [last, first]) in kicks.iter().zip(earlier) {
            slope += (last - first).abs();
            bend += (kick - 2.0 * last + first).abs();
        }
        if bend < 0.5 * slope {
            let parabola = kicks.iter().zip(earlier).map(|(kick, [last, first])| 3.0 * (kick - last) + first);
            dofs.zip(parabola).for_each(|(dof, kick)| visit(dof, kick));
        } else {
            dofs.zip(kicks).for_each(|(dof, &kick)| visit(dof, kick));
        }
    }

    /// Notes the kicks of the step that has just been taken.
    pub fn add_kicks(&mut self, kicks: &[f64]) {
        self.earlier.resize(kicks.len(), [0.0; 2]);
        self.earlier.iter_mut().zip(&self.kick).for_each(|(earlier, &last)| *earlier = [last, earlier[0]]);
        self.kick.copy_from_slice(kicks);
    }
}
