//! The derivative of a step, without replaying it.
//!
//! The derivative of a solve by everything is one transposed solve with its factorisation, and one pass over each tree.
//! Only those two and the drifts are written out by hand: every [`local`] law gives its slopes through dual numbers. The
//! same code pulls back one covector for a reverse sweep, or several at once for the rows of a Jacobian.
//!
//! An *ordinary* group drifts, kicks and drifts once, and is taken island by island. An *eventful* one has impacts,
//! projections or several substeps, and is taken operation by operation, in [`course`].
//!
//! The step in dual numbers remains the definition. It serves the groups that [`coverage`] leaves, and tests hold this to it.

mod algebra;
mod course;
mod covector;
mod covectors;
mod coverage;
mod drift;
mod kick;
mod local;
mod pull;
mod rows;
mod tangents;
mod terms;

use self::course::Waypoints;
pub(crate) use self::covector::Covector;
pub(super) use self::covector::Slot;
pub(super) use self::covectors::Covectors;
use self::covectors::{Action, Carried};
pub(super) use self::coverage::Coverage;
use self::drift::Move;
use self::kick::Kick;
use self::local::{MocapSlopes, Reading, Solution, mocap_slopes};
pub(super) use self::local::{activation_slopes, pull_inputs};
pub(super) use self::rows::{Matrices, Output, Request, Rows};
pub(super) use self::tangents::ParamTangents;
use crate::model::Model;
use crate::model::outputs::Source;
use crate::sim::{Drift, Island, Shadow, Solved, Stepper, Trace, World};

/// A step, linearised one operation at a time.
#[derive(Clone, Debug)]
pub(crate) struct FastStep {
    /// The directions in the parameters that slopes are wanted by, and whether they are by the mocap bodies too.
    pub tangents: ParamTangents,
    pub follows_mocaps: bool,
    shadow: Shadow,
    /// The solve that was linearised last, with the slopes of each mocap body at its time if they count.
    kick: Kick,
    mocaps: Vec<MocapSlopes>,
    /// The two drifts of an ordinary island. The first also serves any move of an eventful group.
    moves: [Move; 2],
    waypoints: Waypoints,
}

impl FastStep {
    pub fn new(model: &Model) -> Self {
        Self {
            tangents: ParamTangents::default(),
            follows_mocaps: false,
            shadow: Shadow::new(model),
            kick: Kick::new(model),
            mocaps: Vec::new(),
            moves: [Move::new(model), Move::new(model)],
            waypoints: Waypoints::default(),
        }
    }

    /// Whether this has the sizes that `model` needs.
    pub fn fits(&self, model: &Model) -> bool {
        self.moves[0].turns.len() == model.joints.len() && self.moves[0].swings.len() == model.trees.len()
    }

    /// Starts on the step that `stepper` has just committed. Returns whether it had a single solve, whose equations
    /// then need not be built again.
    pub fn take_over(&mut self, world: World<f64>, stepper: &mut Stepper) -> bool {
        let is_single = self.shadow.borrow(stepper);
        if is_single {
            self.shadow.stage.qpos.copy_from_slice(&world.start.qpos);
            self.shadow.stage.qvel.copy_from_slice(&world.start.qvel);
        } else {
            self.shadow.stage.begin(world);
        }
        is_single
    }

    /// Linearises one ordinary island of that step.
    pub fn linearize(&mut self, world: World<f64>, trace: &Trace, solved: &Solved) {
        let (island, h) = (trace.island(solved), world.params.timestep);
        self.shadow.stage.remaining = h;
        self.shadow.stage.lead(world, island.trees, h, Drift::Straight);
        self.shadow.linearize(world, trace, solved);
        self.take_solution(world, island, Reading::Laws, false);
        let (start, stage) = (world.start, &self.shadow.stage);
        for &tree in island.trees {
            self.moves[0].set(world, &self.tangents, tree, [&start.qpos, &start.qvel, &start.qvel], 0.5 * h);
            self.moves[1].set(world, &self.tangents, tree, [&stage.qpos, &stage.qvel, &stage.qvel], 0.5 * h);
        }
    }

    /// Takes the slopes of the solve that the shadow has linearised, or of a reading of its rows. If it `is_timed`, they
    /// are by its time and its length too. The stage is left with the solution as its velocities.
    fn take_solution(&mut self, world: World<f64>, island: Island, reading: Reading, is_timed: bool) {
        let (model, Shadow { stage, solver, .. }) = (world.model, &mut self.shadow);
        for (index, tree) in island.trees.iter().map(|&index| (index, &model.trees[index])) {
            let after = if reading == Reading::Laws { &solver.velocity } else { &stage.before };
            let [before, after] = [&stage.before, after].map(|all| all[stage.first_nodes[index]..].as_flattened());
            for (dof, at) in tree.dofs.clone().map(|dof| (dof, model.dofs[dof].padded)) {
                (stage.unkicked[dof], stage.qvel[dof]) = (before[at], after[at]);
            }
            stage.kinematics.update_twists(model, tree, &stage.qvel);
        }
        let (follows_mocaps, tangents) = (self.follows_mocaps || is_timed, &self.tangents);
        self.mocaps.clear();
        self.mocaps
            .extend(world.start.mocaps.iter().filter(|_| follows_mocaps).map(|own| mocap_slopes(own, stage.clock)));
        let purpose = island.purpose;
        self.kick
            .prepare(&Solution { world, stage, solver, tangents, purpose, reading, follows_mocaps, is_timed }, island);
    }

    /// The sources of the impulses in the linearised island, some of them more than once.
    pub fn sources(&self) -> impl Iterator<Item = Source> {
        self.kick.contacts.iter().map(|own| Source::Pair(own.geoms)).chain(self.kick.taps.iter().map(|own| own.0))
    }

    /// Pulls a covector on the ends of the covered groups back to their start, and adds to that on all else.
    pub fn pull_back(
        &mut self,
        world: World<f64>,
        trace: &Trace,
        coverage: &Coverage,
        scratch: &mut Covectors<f64>,
        covector: &mut Covector,
    ) {
        self.shadow.stage.begin(world);
        std::mem::swap(&mut scratch.all[0], covector);
        for solved in &coverage.kicks {
            self.linearize(world, trace, solved);
            scratch.apply(world, self, trace.island(solved).trees, Action::Ordinary { has_trail: true });
        }
        coverage.eventful.iter().for_each(|operations| self.pull_course(world, trace, operations, scratch));
        std::mem::swap(&mut scratch.all[0], covector);
    }
}
