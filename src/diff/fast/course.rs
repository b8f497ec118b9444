//! Goes back through the operations of an eventful group, and linearises each where it happened.

use std::ops::Range;

use nalgebra::Vector3;
use num_dual::Dual64;

use super::covectors::{Action, Carried};
use super::local::Reading;
use super::terms::Sink;
use super::{FastStep, Slot};
use crate::contact::impact;
use crate::dynamics::{centripetal, displace, pivot};
use crate::math::block::WIDTH;
use crate::math::rotation::Quat;
use crate::math::sparse::refill;
use crate::math::spatial::Spatial;
use crate::model::Model;
use crate::sim::{Island, Operation, Purpose, Solved, Span, Stage, Trace, World};

/// Where a group stood before each of its operations, and after the last.
#[derive(Clone, Debug, Default)]
pub(super) struct Waypoints {
    /// For each: the time that remained, the substep's length, the clock, and the positions and velocities of each tree.
    numbers: Vec<f64>,
    width: usize,
    /// Scratch, for the rates of a move and for balances of momentum.
    rates: Vec<[f64; 2]>,
    velocities: Vec<f64>,
    balances: [Vec<[f64; WIDTH]>; 3],
}

impl Waypoints {
    fn push(&mut self, model: &Model, trees: &[usize], stage: &Stage<f64>) {
        let first = self.numbers.len();
        self.numbers.extend([stage.remaining, stage.duration, stage.clock]);
        for tree in trees.iter().map(|&tree| &model.trees[tree]) {
            self.numbers.extend(stage.qpos[tree.qpos.clone()].iter().chain(&stage.qvel[tree.dofs.clone()]));
        }
        self.width = self.numbers.len() - first;
    }

    fn restore(&self, world: World<f64>, trees: &[usize], index: usize, stage: &mut Stage<f64>) {
        let (times, mut numbers) = self.numbers[index * self.width..].split_at(3);
        (stage.remaining, stage.duration) = (times[0], times[1]);
        stage.set_clock(world, times[2]);
        for tree in trees.iter().map(|&tree| &world.model.trees[tree]) {
            for part in [&mut stage.qpos[tree.qpos.clone()], &mut stage.qvel[tree.dofs.clone()]] {
                part.copy_from_slice(&numbers[..part.len()]);
                numbers = &numbers[part.len()..];
            }
        }
    }
}

/// Writes a recorded solution to the entries of its trees' velocities.
fn spread(model: &Model, trace: &Trace, solved: &Solved, out: &mut [f64]) {
    let mut nodes = &trace.velocities[solved.velocity.clone()];
    for tree in trace.island(solved).trees.iter().map(|&tree| &model.trees[tree]) {
        tree.dofs.clone().for_each(|dof| out[dof] = nodes.as_flattened()[model.dofs[dof].padded]);
        nodes = &nodes[tree.nodes.len()..];
    }
}

/// An eventful group that is being gone through.
struct Course<'a> {
    world: World<'a, f64>,
    trace: &'a Trace,
    trees: &'a [usize],
    operations: &'a [Operation],
    fast: &'a mut FastStep,
    covectors: &'a mut dyn Carried,
}

impl FastStep {
    /// Pulls covectors from the end of a group's step to its start.
    pub(super) fn pull_course(
        &mut self,
        world: World<f64>,
        trace: &Trace,
        operations: &Range<usize>,
        covectors: &mut dyn Carried,
    ) {
        let (trees, operations) = (trace.trees_of(operations), &trace.operations[operations.start + 1..operations.end]);
        self.shadow.begin(world);
        let mut course = Course { world, trace, trees, operations, fast: self, covectors };
        course.retrace();
        course.apply(trees, Action::Finish);
        // Before the first event, no time depends on anything.
        let first_event = operations.iter().position(|own| matches!(own, Operation::Lead(Span::Located(..), _)));
        for (index, operation) in operations.iter().enumerate().rev() {
            match operation {
                Operation::Trail(_) => course.pull_trail(index),
                Operation::Solve(solved) => {
                    course.pull_solve(index, solved, first_event.is_some_and(|first| first < index))
                }
                Operation::Lead(span, _) => course.pull_lead(index, span),
                Operation::Group(_) => unreachable!("it has one group"),
            }
        }
    }
}

impl Course<'_> {
    fn apply(&mut self, trees: &[usize], action: Action) {
        self.covectors.apply(self.world, self.fast, trees, action);
    }

    fn restore(&mut self, index: usize) {
        self.fast.waypoints.restore(self.world, self.trees, index, &mut self.fast.shadow.stage);
    }

    /// Goes through the recorded solutions once forwards, for the waypoints.
    fn retrace(&mut self) {
        let (world @ World { model, params, .. }, trace, trees) = (self.world, self.trace, self.trees);
        let (stage, waypoints) = (&mut self.fast.shadow.stage, &mut self.fast.waypoints);
        stage.remaining = params.timestep;
        waypoints.numbers.clear();
        waypoints.velocities.resize(model.nv(), 0.0);
        for operation in self.operations {
            waypoints.push(model, trees, stage);
            match operation {
                Operation::Lead(Span::Rest, drift) => stage.lead(world, trees, stage.remaining, *drift),
                Operation::Lead(Span::Share(time) | Span::Located(time, _), drift) => {
                    stage.lead(world, trees, *time, *drift)
                }
                Operation::Trail(drift) => stage.trail(world, trees, *drift),
                Operation::Solve(solved @ Solved { purpose: Purpose::Project, .. }) => {
                    spread(model, trace, solved, &mut waypoints.velocities);
                    for tree in trace.island(solved).trees.iter().map(|&tree| &model.trees[tree]) {
                        let motion = [&mut stage.qpos[..], &mut stage.qvel];
                        displace(model, params, tree, motion, |dof, _| waypoints.velocities[dof] * params.timestep);
                    }
                }
                Operation::Solve(Solved { purpose: Purpose::Rehearse, .. }) | Operation::Group(_) => {}
                Operation::Solve(solved) => spread(model, trace, solved, &mut stage.qvel),
            }
        }
        waypoints.push(model, trees, stage);
    }

    fn pull_trail(&mut self, index: usize) {
        let lead = self.operations[..index].iter().rev().find(|own| matches!(own, Operation::Lead(..)));
        let hits = if let Some(Operation::Lead(Span::Located(_, hits), _)) = lead {
            &self.trace.rows[hits.clone()]
        } else {
            &[]
        };
        self.apply(self.trees, Action::End(hits.len()));
        if !hits.is_empty() {
            self.restore(index + 1);
            self.read(Island { purpose: Purpose::Rehearse, trees: self.trees, rows: hits }, Reading::Gaps, true);
        }
        self.apply(self.trees, Action::Elapse);
        self.pull_drift(index);
    }

    fn pull_lead(&mut self, index: usize, span: &Span) {
        self.pull_drift(index);
        let share = match span {
            Span::Rest => Some(1.0),
            Span::Share(time) => Some(time / self.fast.shadow.stage.remaining),
            Span::Located(..) => None,
        };
        self.apply(self.trees, Action::Start(share));
    }

    fn pull_drift(&mut self, index: usize) {
        let (World { model, params, .. }, mut rates) = (self.world, std::mem::take(&mut self.fast.waypoints.rates));
        self.restore(index + 1);
        let (stage, time) = (&self.fast.shadow.stage, 0.5 * self.fast.shadow.stage.duration);
        rates.clear();
        for tree in self.trees.iter().map(|&tree| &model.trees[tree]) {
            let first = rates.len();
            rates.extend(stage.qvel[tree.dofs.clone()].iter().map(|&velocity| [velocity, 0.0]));
            if let Some(pivot) = pivot(model, params, tree) {
                let spin = Vector3::from_column_slice(&stage.qvel[tree.dofs.start + 3..][..3]);
                let acceleration =
                    Quat::read(&stage.qpos[tree.qpos.start + 3..]).matrix() * centripetal(&spin, &-pivot);
                (0..3).for_each(|k| rates[first + k][1] = acceleration[k]);
            }
        }
        self.restore(index);
        let FastStep { moves, tangents, shadow, .. } = &mut *self.fast;
        let Stage { qpos, qvel, .. } = &shadow.stage;
        self.trees.iter().for_each(|&tree| moves[0].set(self.world, tangents, tree, [qpos, qvel, qvel], time));
        self.apply(self.trees, Action::Drift(&rates));
        self.fast.waypoints.rates = rates;
    }

    fn pull_solve(&mut self, index: usize, solved: &Solved, is_timed: bool) {
        let (world, trace, island) = (self.world, self.trace, self.trace.island(solved));
        if solved.purpose == Purpose::Expand {
            let has_rebound = trace.impulses[solved.impulses.clone()].iter().any(|&impulse| impulse != 0.0);
            if !has_rebound && !self.fast.tangents.has_restitution {
                return;
            }
            // Its fade goes by the speeds before the compression.
            self.restore(index - 1);
            self.recall_impulses(index - 2);
            self.fast.shadow.stage.prepare(world, Island { purpose: Purpose::Compress, ..island });
        }
        self.restore(index);
        if solved.purpose.follows_another() {
            self.recall_impulses(index - 1);
        }
        let FastStep { moves, tangents, shadow, waypoints, .. } = &mut *self.fast;
        shadow.linearize(world, trace, solved);
        if solved.purpose == Purpose::Project {
            spread(world.model, trace, solved, &mut waypoints.velocities);
            let motion = [&shadow.stage.qpos[..], &shadow.stage.qvel, &waypoints.velocities];
            island.trees.iter().for_each(|&tree| moves[0].set(world, tangents, tree, motion, world.params.timestep));
            // It is solved for as if the mocap bodies stood still.
            shadow.stage.kinematics.carriers.fill(Spatial::zero());
        }
        let is_kick = solved.purpose == Purpose::Kick;
        let fastest = (solved.purpose == Purpose::Rehearse).then(|| {
            shadow.stage.problem.velocities(&shadow.stage.before, &mut shadow.stage.speeds[0]);
            shadow.stage.fastest_approach()
        });
        if is_timed && is_kick {
            self.vary_duration(island);
        }
        self.fast.take_solution(world, island, Reading::Laws, is_timed);
        if is_timed && is_kick {
            let FastStep { kick, waypoints: Waypoints { balances: [longer, shorter, _], .. }, .. } = &mut *self.fast;
            for (place, (a, b)) in longer.as_flattened().iter().zip(shorter.as_flattened()).enumerate() {
                kick.terms.add_dof(place, Sink::Slot(Slot::Duration), 0.5 * (a - b) / world.params.timestep);
            }
        }
        self.apply(island.trees, Action::Solve);
        if solved.purpose == Purpose::Project {
            self.restore(index);
            self.read(island, Reading::Speeds, is_timed);
        }
        if let Some((row, approach)) = fastest.flatten() {
            self.pull_fade(index, Island { rows: &island.rows[row..=row], ..island }, approach, is_timed);
        }
    }

    /// After the rehearsal of an impact, whose fastest row is the one of `island`.
    fn pull_fade(&mut self, index: usize, island: Island, approach: f64, is_timed: bool) {
        let slope = impact::fade(Dual64::new(approach, -1.0)).eps;
        self.apply(island.trees, Action::Fade(slope));
        if slope != 0.0 {
            self.restore(index);
            self.read(island, Reading::Speeds, is_timed);
        }
    }

    fn recall_impulses(&mut self, index: usize) {
        let Operation::Solve(before) = &self.operations[index] else { unreachable!("an impact is solved in one go") };
        self.trace.impulses[before.impulses.clone()].clone_into(&mut self.fast.shadow.stage.compression);
    }

    /// Finds the balance of a kick at a timestep more and less than its length. It is quadratic in that, so their
    /// difference gives its slope exactly.
    fn vary_duration(&mut self, island: Island) {
        let FastStep { shadow, waypoints, .. } = &mut *self.fast;
        let (duration, h) = (shadow.stage.duration, self.world.params.timestep);
        // The last only leaves the stage as it was.
        for (change, scratch) in [h, -h, 0.0].into_iter().zip(&mut waypoints.balances) {
            refill(scratch, shadow.solver.velocity.len(), [0.0; WIDTH]);
            shadow.stage.duration = duration + change;
            shadow.stage.equations(self.world, island).1.evaluate(&shadow.solver.velocity, scratch);
        }
    }

    /// Pulls back the covector on the gaps or the speeds of some rows, where the stage stands.
    fn read(&mut self, island: Island, reading: Reading, is_timed: bool) {
        let (FastStep { shadow, waypoints, .. }, at_rest) =
            (&mut *self.fast, Island { purpose: Purpose::Rehearse, ..island });
        shadow.stage.prepare(self.world, at_rest);
        let [velocity, scratch, _] = &mut waypoints.balances;
        velocity.clone_from(&shadow.stage.before);
        scratch.clone_from(velocity);
        shadow.stage.equations(self.world, at_rest).1.evaluate(velocity, scratch);
        self.fast.take_solution(self.world, island, reading, is_timed);
        self.apply(island.trees, Action::Solve);
    }
}
