//! The part of a step that runs in `f64` alone: finding contacts, locating impacts and solving.
//!
//! It moves a [`Stage`] by the same operations that a replay uses, and writes them to a [`Trace`].

mod bends;
mod detect;
mod group;
mod lines;
mod scene;
mod shift;
mod solve;
mod sweep;

use std::ops::Range;

use nalgebra::Vector3;

use self::detect::{Approach, Probe};
pub(super) use self::lines::for_each_duty;
pub(crate) use self::scene::Stepper;
use super::StepReport;
use super::rows::Row;
use super::stage::{Gait, Stage};
use super::trace::{Mark, Trace};
use crate::contact::Solver;
use crate::dynamics::{Bends, Composites};
use crate::math::union_find::Components;
use crate::model::Model;
use crate::model::memory::{Origin, Remembered};

/// The gap (m) within which two things touch.
const TOUCHING: f64 = 1e-9;

/// Trees that may meet within a step, and the constraints that may arise among them. Groups do not affect each
/// other, so each is cut at its own impacts.
#[derive(Clone, Copy, Debug)]
struct Group<'a> {
    trees: &'a [usize],
    /// Sorted.
    origins: &'a [Origin],
}

/// A constraint that a search found.
#[derive(Clone, Copy, Debug)]
struct Found {
    row: Row,
    /// What to remember it by, with the impulse that it had in the last solve.
    memory: Remembered,
    gap: f64,
    /// How fast the gap opens.
    speed: f64,
    /// Whether it is rigid, not yet touching and closing fast enough to be an impact.
    is_fast: bool,
    has_restitution: bool,
}

/// A bound on how a geom moves within a step.
#[derive(Clone, Copy, Debug, Default)]
struct Travel {
    /// Of its origin (m/s).
    velocity: Vector3<f64>,
    /// How fast a unit of spin can move its surface (m).
    radius: f64,
    /// How far the velocity of any point of it may be from that (m/s).
    spread: f64,
    /// The largest bound on the speed of its points that this step has needed (m/s).
    needed: f64,
}

/// Where a part of a step began, so that it can be tried again with another length.
#[derive(Clone, Debug, Default)]
struct Checkpoint {
    qpos: Vec<f64>,
    qvel: Vec<f64>,
    remaining: f64,
    mark: Mark,
    pair_impulses: usize,
    report: StepReport,
}

/// Steps one group after another. Each thread has its own.
#[derive(Clone, Debug)]
struct Runner {
    stage: Stage<f64>,
    solver: Solver,
    composites: Composites,
    /// Kept only if `records`.
    trace: Trace,
    records: bool,
    report: StepReport,
    travels: Vec<Travel>,
    /// For each tree, the change of speed (m/s) to allow for beyond the usual.
    surprises: Vec<f64>,
    /// For each tree, whether its twists and travels are still those at mid-step from the search for pairs.
    surveyed: Vec<bool>,
    checkpoint: Checkpoint,
    /// How the present part drifts.
    gait: Gait,
    bends: Bends,
    /// The positions at the last kick and the velocities after it, while a sweep has moved the stage.
    kicked: (Vec<f64>, Vec<f64>),
    /// The group's loaded constraints before the present part, and after it. Sorted by origin.
    loads: Vec<Remembered>,
    next_loads: Vec<Remembered>,
    /// The memory that the groups so far leave for the next step.
    remembered: Vec<Remembered>,
    kick: Vec<f64>,
    /// The loads of a large group's last try at the present kick, whose change of velocity is still in `kick`. They
    /// are a far better guess than the last step's. Sorted.
    tried: Vec<Remembered>,
    /// The constraints of the next solves.
    found: Vec<Found>,
    /// For one origin, and for a whole group.
    probe: Probe,
    probes: Vec<Probe>,
    /// For each origin of the group, what was assumed when it was last searched.
    approaches: Vec<Approach>,
    /// The origins that may have an impact in the present part, each with its least gap.
    watched: Vec<(Origin, f64)>,
    suspects: Vec<Origin>,
    /// For how long (s) a fast point has been inside, if the last lead carried one too deep; otherwise zero.
    intrusion: f64,
    samples_left: usize,
    islands: Components,
    /// Each tree's place in its group, and the island that is being solved.
    places: Vec<usize>,
    island_trees: Vec<usize>,
    island_rows: Vec<Row>,
}

impl Runner {
    fn new(model: &Model) -> Self {
        let state = || (vec![0.0; model.nq()], vec![0.0; model.nv()]);
        let (qpos, qvel) = state();
        Self {
            stage: Stage::new(model),
            solver: Solver::default(),
            composites: Composites::new(model),
            trace: Trace::default(),
            records: false,
            report: StepReport::default(),
            travels: vec![Travel::default(); model.geoms.len()],
            surprises: vec![0.0; model.trees.len()],
            surveyed: vec![false; model.trees.len()],
            checkpoint: Checkpoint { qpos, qvel, ..Checkpoint::default() },
            gait: Gait::USUAL,
            bends: Bends::default(),
            kicked: state(),
            loads: Vec::new(),
            next_loads: Vec::new(),
            remembered: Vec::new(),
            kick: vec![0.0; model.nv()],
            tried: Vec::new(),
            found: Vec::new(),
            probe: Probe::default(),
            probes: Vec::new(),
            approaches: Vec::new(),
            watched: Vec::new(),
            suspects: Vec::new(),
            intrusion: 0.0,
            samples_left: 0,
            islands: Components::default(),
            places: vec![0; model.trees.len()],
            island_trees: Vec::new(),
            island_rows: Vec::new(),
        }
    }
}

/// Copies the positions and velocities of some trees.
fn copy_trees(model: &Model, trees: &[usize], from: (&[f64], &[f64]), to: (&mut [f64], &mut [f64])) {
    for run in trees.chunk_by(|a, b| a + 1 == *b) {
        let (first, last) = (&model.trees[run[0]], &model.trees[run[run.len() - 1]]);
        let (qpos, dofs) = (first.qpos.start..last.qpos.end, first.dofs.start..last.dofs.end);
        to.0[qpos.clone()].copy_from_slice(&from.0[qpos]);
        to.1[dofs.clone()].copy_from_slice(&from.1[dofs]);
    }
}

/// Where the entries of one origin are in a sorted memory.
#[inline]
fn entries_of(memory: &[Remembered], origin: Origin) -> Range<usize> {
    let start = memory.partition_point(|entry| entry.origin < origin);
    start..start + memory[start..].iter().take_while(|entry| entry.origin == origin).count()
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
