//! The derivative of an ordinary step, written out by hand.
//!
//! An ordinary step is one drift, kick and drift, with no impact or shift. Its derivative by the state and the
//! inputs is one transposed solve with the kick's factorisation, and one pass over each tree. The same code pulls
//! back one covector for a reverse sweep, or several at once for the rows of a Jacobian.
//!
//! The step in dual numbers remains the definition. It serves whatever this does not, and tests hold this to it.

mod algebra;
mod drift;
mod geometry;
mod kick;
mod pull;
mod rows;

use std::ops::Range;

pub(super) use self::drift::Turn;
use self::kick::Kick;
pub(super) use self::pull::Pull;
pub(super) use self::rows::{Matrices, Rows};
use crate::contact::Multipliers;
use crate::math::Linear;
use crate::model::Model;
use crate::model::quantity::Target;
use crate::sim::{Gait, Operation, Purpose, Shadow, Solved, Span, Stepper, Trace, World};

/// A covector on a state and its inputs. That on positions is in their tangent space, laid out like the velocities.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Covector<L = f64> {
    pub position: Vec<L>,
    pub velocity: Vec<L>,
    pub ctrl: Vec<L>,
    pub tau: Vec<L>,
    /// For each body, on the applied force and on the torque. A pull leaves them out if it is empty.
    pub applied: Vec<[[L; 3]; 2]>,
}

impl<L: Linear> Covector<L> {
    pub fn zeros(model: &Model) -> Self {
        let zeros = |length: usize| vec![L::zero(); length];
        Self {
            position: zeros(model.nv()),
            velocity: zeros(model.nv()),
            ctrl: zeros(model.nu()),
            tau: zeros(model.nv()),
            applied: vec![[[L::zero(); 3]; 2]; model.bodies.len()],
        }
    }

    /// The entry on a control or an applied force.
    pub fn input_mut(&mut self, model: &Model, target: &Target) -> &mut L {
        match *target {
            Target::Applied(body, part, axis) => &mut self.applied[body][part][axis],
            Target::Joint(joint, _) => &mut self.tau[model.joints[joint].dofs.start],
            Target::Actuator(actuator, _) => &mut self.ctrl[actuator],
            _ => unreachable!("it was checked to be a held input"),
        }
    }
}

/// An ordinary step, linearised one island at a time.
#[derive(Clone, Debug)]
pub(crate) struct FastStep {
    shadow: Shadow,
    kick: Kick,
    /// For each joint that turns about several axes, its first drift and its second.
    pub turns: Vec<[Turn; 2]>,
}

/// The kicks of a step, if it is an ordinary one whose forces and constraints are all covered here.
pub(super) fn ordinary_kicks<'a>(
    world: World<f64>,
    trace: &'a Trace,
    operations: Range<usize>,
) -> Option<impl Iterator<Item = &'a Solved> + use<'a>> {
    let operations = &trace.operations[operations];
    let is_ordinary = |operation: &Operation| match operation {
        Operation::Group(_) | Operation::Trail(_) => true,
        Operation::Lead(span, gait) => matches!(span, Span::Rest) && *gait == Gait::USUAL,
        Operation::Solve(solved) => {
            solved.purpose == Purpose::Kick && trace.island(solved).rows.iter().all(|row| kick::covers_row(world, row))
        }
    };
    let kicks = operations
        .iter()
        .filter_map(|operation| if let Operation::Solve(solved) = operation { Some(solved) } else { None });
    (kick::covers_scene(world) && operations.iter().all(is_ordinary)).then_some(kicks)
}

impl FastStep {
    pub fn new(model: &Model) -> Self {
        Self {
            shadow: Shadow::new(model),
            kick: Kick::new(model),
            turns: vec![[Turn::default(); 2]; model.joints.len()],
        }
    }

    /// Starts on the step from `world`'s state.
    pub fn begin(&mut self, world: World<f64>) {
        self.shadow.stage.begin(world);
    }

    /// Starts on the step that `stepper` has just committed. Returns whether it had a single solve, whose equations
    /// then need not be built again.
    pub fn take_over(&mut self, world: World<f64>, stepper: &mut Stepper) -> bool {
        let is_single = self.shadow.borrow(stepper);
        if is_single {
            self.shadow.stage.qpos.copy_from_slice(&world.start.qpos);
            self.shadow.stage.qvel.copy_from_slice(&world.start.qvel);
        } else {
            self.begin(world);
        }
        is_single
    }

    /// Linearises one island of that step. Returns false if it turns out not to be covered.
    pub fn linearize(&mut self, world: World<f64>, trace: &Trace, solved: &Solved) -> bool {
        let (model, island, h) = (world.model, trace.island(solved), world.params.timestep);
        self.shadow.stage.remaining = h;
        self.shadow.stage.lead(world, island.trees, h, Gait::USUAL);
        self.shadow.linearize(world, trace, solved);
        for &index in island.trees {
            let after = self.shadow.solver.velocity[self.shadow.stage.first_nodes[index]..].as_flattened();
            for joint in model.trees[index].joints.clone() {
                let Some(first) = model.joints[joint].turning_dofs() else { continue };
                let turn =
                    |velocity: &dyn Fn(usize) -> f64| Turn::new([0, 1, 2].map(|k| velocity(first + k)).into(), 0.5 * h);
                self.turns[joint] = [turn(&|dof| world.start.qvel[dof]), turn(&|dof| after[model.dofs[dof].padded])];
            }
        }
        self.kick.prepare(world, island, &mut self.shadow)
    }

    /// Pulls a covector on the end of the step back to its start, and adds that on the inputs.
    ///
    /// Returns false, with the covector spoilt, if the step is not covered.
    pub fn pull_back(
        &mut self,
        world: World<f64>,
        trace: &Trace,
        operations: Range<usize>,
        pull: &mut Pull<f64>,
        covector: &mut Covector,
    ) -> bool {
        let Some(mut kicks) = ordinary_kicks(world, trace, operations) else { return false };
        self.begin(world);
        kicks.all(|solved| {
            let is_covered = self.linearize(world, trace, solved);
            if is_covered {
                let trees = trace.island(solved).trees;
                self.pull_drift(world, trees, 1, covector);
                self.pull_kick(world, trees, pull, covector);
                self.pull_drift(world, trees, 0, covector);
            }
            is_covered
        })
    }

    /// Pulls a covector on the velocity after the linearised kick back to before it.
    #[inline(always)]
    pub fn pull_kick<L: Linear>(
        &self,
        world: World<f64>,
        trees: &[usize],
        pull: &mut Pull<L>,
        covector: &mut Covector<L>,
    ) {
        let (model, stage) = (world.model, &self.shadow.stage);
        let Multipliers { nodes, .. } = &mut pull.multipliers;
        crate::math::sparse::refill(nodes, stage.before.len(), [L::zero(); 6]);
        for &tree in trees {
            let own = nodes[stage.first_nodes[tree]..].as_flattened_mut();
            model.trees[tree].dofs.clone().for_each(|dof| own[model.dofs[dof].padded] = covector.velocity[dof]);
        }
        self.shadow.solver.pull_back(&stage.problem, &mut pull.multipliers);
        pull.through_kick(world, trees, stage, &self.kick, covector);
    }
}
