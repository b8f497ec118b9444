//! The part of a step that runs in `f64` alone: finding contacts, locating impacts and solving.
//!
//! It moves a stage by the same operations that a replay uses, and writes them to a trace. Start with [`substep`].
//! `docs/step.md` has the pseudo-code and a glossary.

mod bounds;
mod conflict;
mod control;
mod course;
mod detect;
mod events;
mod focus;
mod impact;
mod islands;
mod lines;
mod probe;
mod projection;
mod stepper;
mod substep;
mod warm;

pub(super) use self::lines::for_each_duty;
pub(crate) use self::stepper::Stepper;
use super::rows::{Firmness, Row, tolerated_overlap};
use crate::model::Model;
use crate::model::memory::{Origin, Remembered};

/// The gap (m) within which two things touch.
pub(super) const TOUCHING: f64 = 1e-9;

/// The bound on every loop of a step: on its restarts and impacts, the tries at a substep, the rebounds of an impact and
/// the rounds that clear a start. None needs a quarter of it in ordinary motion.
const MOST_TRIES: usize = 40;

/// The groups, or the pairs, that make it worth waking a thread.
const WORK_FOR_A_THREAD: usize = 64;

/// Trees that may meet within a step, and the constraints that may arise among them. Groups do not affect each
/// other, so each has its own substeps.
#[derive(Clone, Copy, Debug)]
struct Group<'a> {
    trees: &'a [usize],
    /// Sorted.
    origins: &'a [Origin],
}

/// A constraint that is within reach.
#[derive(Clone, Copy, Debug)]
struct Found {
    row: Row,
    /// What to remember it by, with the impulse that it had in the last solve.
    memory: Remembered,
    gap: f64,
    /// How fast the gap opens.
    speed: f64,
    /// Whether it is not yet touching, and closes fast enough for its start to be an event.
    is_fast: bool,
    has_restitution: bool,
}

impl Found {
    /// How far it overlaps beyond what a kick may close (m).
    fn excess_overlap(&self, timestep: f64) -> f64 {
        match self.row.firmness {
            Firmness::Compliant | Firmness::Yielding(_) => f64::NEG_INFINITY,
            Firmness::Bilateral => {
                self.gap.abs() - tolerated_overlap(&self.row, self.speed * -self.gap.signum(), timestep)
            }
            Firmness::Rigid | Firmness::Smoothed | Firmness::Elastic => {
                -self.gap - tolerated_overlap(&self.row, self.speed, timestep)
            }
        }
    }

    fn is_contact(&self) -> bool {
        matches!(self.memory.origin, Origin::Contact(..))
    }
}

/// The trees that a constraint acts on, perhaps with repeats.
#[inline(always)]
fn trees_of(model: &Model, origin: Origin) -> impl Iterator<Item = usize> {
    let (ends, listed): (_, &[usize]) = match origin {
        Origin::Contact(a, b) => ([a, b].map(|geom| model.geom_tree(geom as usize)), &[]),
        Origin::Limits(tree) | Origin::Friction(tree) => ([Some(tree as usize), None], &[]),
        Origin::Tendon(index) => ([None; 2], &model.tendons[index as usize].trees),
        Origin::Actuator(index) => ([None; 2], &model.actuators[index as usize].trees),
        Origin::Equality(index) => ([None; 2], &model.equalities[index as usize].trees),
    };
    ends.into_iter().flatten().chain(listed.iter().copied())
}
