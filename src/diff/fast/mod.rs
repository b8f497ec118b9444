//! The derivative of an ordinary step, without replaying it.
//!
//! A group of trees has an ordinary step if that is one drift, kick and drift, with no impact or projection. Its derivative
//! by everything is one transposed solve with the kick's factorisation, and one pass over each tree. Only those two are
//! written out by hand: every [`local`] law gives its slopes through dual numbers. The same code pulls back one
//! covector for a reverse sweep, or several at once for the rows of a Jacobian.
//!
//! The step in dual numbers remains the definition. It serves the other groups, and tests hold this to it.

mod algebra;
mod covector;
mod coverage;
mod drift;
mod kick;
mod local;
mod pull;
mod rows;
mod tangents;
mod terms;

pub(crate) use self::covector::Covector;
pub(super) use self::covector::Slot;
pub(super) use self::coverage::Coverage;
use self::drift::{Swing, Turn};
use self::kick::Kick;
use self::local::{MocapSlopes, Solution, mocap_slopes};
pub(super) use self::local::{activation_slopes, pull_inputs};
pub(super) use self::pull::Pull;
pub(super) use self::rows::{Matrices, Output, Rows};
pub(super) use self::tangents::ParamTangents;
use crate::model::Model;
use crate::sim::{Drift, Shadow, Solved, Stepper, Trace, World};

/// An ordinary step, linearised one island at a time.
#[derive(Clone, Debug)]
pub(crate) struct FastStep {
    /// The directions in the parameters that slopes are wanted by, and whether they are by the mocap bodies too.
    pub tangents: ParamTangents,
    pub follows_mocaps: bool,
    shadow: Shadow,
    kick: Kick,
    /// For each mocap body, if they are followed.
    mocaps: Vec<MocapSlopes>,
    /// For each joint that turns about several axes, its first drift and its second.
    turns: Vec<[Turn; 2]>,
    /// The same for each tree that has a pivot.
    swings: Vec<[Option<Swing>; 2]>,
}

impl FastStep {
    pub fn new(model: &Model) -> Self {
        Self {
            tangents: ParamTangents::default(),
            follows_mocaps: false,
            shadow: Shadow::new(model),
            kick: Kick::new(model),
            mocaps: Vec::new(),
            turns: vec![[Turn::default(); 2]; model.joints.len()],
            swings: vec![[None, None]; model.trees.len()],
        }
    }

    /// Whether this has the sizes that `model` needs.
    pub fn fits(&self, model: &Model) -> bool {
        self.turns.len() == model.joints.len() && self.swings.len() == model.trees.len()
    }

    /// Starts on the step from `world`'s state.
    pub fn begin(&mut self, world: World<f64>) {
        self.shadow.stage.begin(world);
        self.linearize_mocaps(world);
    }

    /// Starts on the step that `stepper` has just committed. Returns whether it had a single solve, whose equations
    /// then need not be built again.
    pub fn take_over(&mut self, world: World<f64>, stepper: &mut Stepper) -> bool {
        let is_single = self.shadow.borrow(stepper);
        if is_single {
            self.shadow.stage.qpos.copy_from_slice(&world.start.qpos);
            self.shadow.stage.qvel.copy_from_slice(&world.start.qvel);
            self.linearize_mocaps(world);
        } else {
            self.begin(world);
        }
        is_single
    }

    fn linearize_mocaps(&mut self, World { params, start, .. }: World<f64>) {
        let followed = if self.follows_mocaps { &start.mocaps[..] } else { &[] };
        self.mocaps.clear();
        self.mocaps.extend(followed.iter().map(|mocap| mocap_slopes(mocap, 0.5 * params.timestep)));
    }

    /// Linearises one island of that step.
    pub fn linearize(&mut self, world: World<f64>, trace: &Trace, solved: &Solved) {
        let (model, island, h) = (world.model, trace.island(solved), world.params.timestep);
        self.shadow.stage.remaining = h;
        self.shadow.stage.lead(world, island.trees, h, Drift::Straight);
        self.shadow.linearize(world, trace, solved);
        let Shadow { stage, solver, .. } = &mut self.shadow;
        for (index, tree) in island.trees.iter().map(|&index| (index, &model.trees[index])) {
            let after = solver.velocity[stage.first_nodes[index]..].as_flattened();
            tree.dofs.clone().for_each(|dof| stage.qvel[dof] = after[model.dofs[dof].padded]);
            stage.kinematics.update_twists(model, tree, &stage.qvel);
            let ends = [[&world.start.qpos[..], &world.start.qvel], [&stage.qpos, &stage.qvel]];
            self.swings[index] = ends.map(|motion| Swing::new(world, &self.tangents, tree, motion, 0.5 * h));
            for joint in tree.joints.clone() {
                let Some(first) = model.joints[joint].turning_dofs() else { continue };
                let turn = |qvel: &Vec<f64>| Turn::new([qvel[first], qvel[first + 1], qvel[first + 2]].into(), 0.5 * h);
                self.turns[joint] = [&world.start.qvel, &stage.qvel].map(turn);
            }
        }
        let solution = Solution { world, stage, solver, tangents: &self.tangents, follows_mocaps: self.follows_mocaps };
        self.kick.prepare(&solution, island);
    }

    /// The pairs of geoms that carry load in the linearised island. The points of a pair are next to each other.
    pub fn loaded_pairs(&self) -> impl Iterator<Item = [usize; 2]> {
        self.kick.contacts.chunk_by(|a, b| a.geoms == b.geoms).map(|points| points[0].geoms)
    }

    /// Pulls a covector on the ends of some kicks' islands back to their start, and adds to that on all else.
    pub fn pull_back(
        &mut self,
        world: World<f64>,
        trace: &Trace,
        kicks: &[Solved],
        pull: &mut Pull<f64>,
        covector: &mut Covector,
    ) {
        self.begin(world);
        for solved in kicks {
            let trees = trace.island(solved).trees;
            self.linearize(world, trace, solved);
            self.pull_drift(world, trees, 1, covector);
            pull.through_kick(world, self, trees, covector);
            self.pull_drift(world, trees, 0, covector);
        }
    }
}
