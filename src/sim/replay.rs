//! Runs a recorded step again in a scalar that carries derivatives.

use std::ops::Range;

use super::island::Dynamics;
use super::search::Stepper;
use super::stage::{Stage, World};
use super::trace::{Operation, Solved, Span, Trace};
use crate::contact::Solver;
use crate::dynamics::Composites;
use crate::math::block::{Part, WIDTH};
use crate::math::wide::widely;
use crate::math::{Pack, Real};
use crate::model::Model;

/// The step in plain numbers, which runs beside the derivatives and supplies each solve's factorisation.
#[derive(Clone, Debug)]
pub(crate) struct Shadow {
    pub stage: Stage<f64>,
    pub solver: Solver,
    pub composites: Composites,
    /// Whether the stage and the solver are the search's own, as the step's one solve left them.
    is_borrowed: bool,
}

impl Shadow {
    pub fn new(model: &Model) -> Self {
        Self {
            stage: Stage::new(model),
            solver: Solver::default(),
            composites: Composites::new(model),
            is_borrowed: false,
        }
    }

    /// Takes over the equations of the step that was just recorded, if it had a single solve, and returns whether it did.
    pub fn borrow(&mut self, stepper: &mut Stepper) -> bool {
        let Trace { operations, is_smoothed, .. } = stepper.trace();
        self.is_borrowed = !is_smoothed && matches!(operations[..], [Operation::Group(_), _, Operation::Solve(_), _]);
        if self.is_borrowed {
            stepper.swap_scratch(&mut self.stage, &mut self.solver);
        }
        self.is_borrowed
    }

    /// Starts a step with equations of its own.
    pub fn begin(&mut self, world: World<f64>) {
        self.is_borrowed = false;
        self.stage.begin(world);
    }

    /// Returns what was borrowed. After a replay the stage is at the end of the step again.
    pub fn give_back(&mut self, stepper: &mut Stepper) {
        if std::mem::take(&mut self.is_borrowed) {
            stepper.swap_scratch(&mut self.stage, &mut self.solver);
        }
    }

    /// Factorises the slope of a recorded solve at its solution. Unless they were borrowed, it builds the equations again.
    pub fn linearize(&mut self, world: World<f64>, trace: &Trace, solved: &Solved) {
        let island = trace.island(solved);
        if self.is_borrowed {
            island.trees.iter().for_each(|&tree| self.stage.place(world, tree));
            let (problem, balance) = self.stage.equations(world, island);
            return self.solver.linearize_solution(problem, &mut Dynamics(balance, &mut self.composites));
        }
        self.stage.prepare(world, island);
        trace.velocities[solved.velocity.clone()].clone_into(&mut self.solver.velocity);
        trace.impulses[solved.impulses.clone()].clone_into(&mut self.solver.impulses);
        let (problem, balance) = self.stage.equations(world, island);
        let mut momentum = Dynamics(balance, &mut self.composites);
        self.solver.resume(problem, &mut momentum);
        self.solver.linearize_solution(problem, &mut momentum);
    }
}

/// A replay that is under way.
pub(crate) struct Replay<'a, T: Real> {
    pub trace: &'a Trace,
    pub plain: World<'a, f64>,
    pub shadow: &'a mut Shadow,
    pub world: World<'a, T>,
    pub stage: &'a mut Stage<T>,
}

/// What a trial run must put back.
struct Saved<T>(Vec<T>, Vec<T>, T, usize);

impl<T: Real> Stage<T> {
    fn save(&self) -> Saved<T> {
        Saved(self.qpos.clone(), self.qvel.clone(), self.remaining, self.impulses.len())
    }

    fn restore(&mut self, Saved(qpos, qvel, remaining, pairs): Saved<T>) {
        (self.qpos, self.qvel, self.remaining) = (qpos, qvel, remaining);
        self.impulses.truncate(pairs);
    }
}

impl<T: Real> Replay<'_, T> {
    /// Runs some groups of one step from its start state. The other trees stay as they start.
    pub fn run(&mut self, groups: &[Range<usize>]) {
        self.shadow.stage.begin(self.plain);
        self.stage.begin(self.world);
        groups.iter().for_each(|operations| self.run_groups(operations));
    }

    fn run_groups(&mut self, operations: &Range<usize>) {
        let (trace, mut trees, mut next) = (self.trace, &[][..], operations.start);
        while next < operations.end {
            match &trace.operations[next] {
                Operation::Group(range) => {
                    trees = &trace.trees[range.clone()];
                    self.shadow.stage.remaining = self.plain.params.timestep;
                    self.stage.remaining = T::constant(self.plain.params.timestep);
                }
                Operation::Lead(span, _) => {
                    let duration = match span {
                        Span::Rest => self.stage.remaining.with_value(self.shadow.stage.remaining),
                        Span::Share(time) => self.stage.remaining.chain(*time, time / self.shadow.stage.remaining),
                        Span::Located(time, hits) => self.impact_time(next, trees, *time, hits),
                    };
                    next = self.run_substep(next, trees, duration);
                }
                Operation::Solve(solved) => self.solve(solved),
                Operation::Trail(_) => {}
            }
            next += 1;
        }
    }

    /// Runs from the lead at `first` to its trail and any transport after that, and returns the last index.
    fn run_substep(&mut self, first: usize, trees: &[usize], duration: T) -> usize {
        let trace = self.trace;
        for (index, operation) in trace.operations.iter().enumerate().skip(first) {
            match operation {
                Operation::Lead(_, drift) => {
                    self.shadow.stage.lead(self.plain, trees, duration.value(), *drift);
                    self.stage.lead(self.world, trees, duration, *drift);
                }
                Operation::Solve(solved) => self.solve(solved),
                Operation::Trail(drift) => {
                    self.shadow.stage.trail(self.plain, trees, *drift);
                    self.stage.trail(self.world, trees, *drift);
                    let after = trace.operations[index + 1..].iter().map_while(|own| match own {
                        Operation::Solve(solved) if solved.purpose.is_transport() => Some(solved),
                        _ => None,
                    });
                    return index + after.map(|solved| self.solve(solved)).count();
                }
                Operation::Group(_) => break,
            }
        }
        unreachable!("every lead has a trail")
    }

    fn solve(&mut self, solved: &Solved) {
        let island = self.trace.island(solved);
        self.shadow.linearize(self.plain, self.trace, solved);
        let Shadow { stage: plain, solver, .. } = &mut *self.shadow;
        self.stage.prepare(self.world, island);
        let (problem, mut balance) = self.stage.equations(self.world, island);
        let velocity: Vec<Part<T>> = solver.velocity.iter().map(|part| part.map(T::constant)).collect();
        let (mut nodes, mut impulses) = (vec![[T::zero(); WIDTH]; velocity.len()], Vec::new());
        widely!(for T => balance.evaluate(&velocity, &mut nodes));
        solver.differentiate(&plain.problem, problem, &velocity, &mut nodes, &mut impulses);
        self.stage.finish(self.world, island, &nodes, &impulses);
        plain.finish(self.plain, island, &solver.velocity, &solver.impulses);
    }

    /// The mean gap of `hits` after the substep at `first` has lasted `duration`. Nothing is changed.
    fn gap_after(&mut self, first: usize, trees: &[usize], duration: T, hits: &Range<usize>) -> T {
        let saved = (self.shadow.stage.save(), self.stage.save());
        self.run_substep(first, trees, duration);
        trees.iter().for_each(|&tree| self.stage.place(self.world, tree));
        let sum =
            self.trace.rows[hits.clone()].iter().fold(T::zero(), |sum, row| sum + self.stage.gap(self.world, row));
        self.shadow.stage.restore(saved.0);
        self.stage.restore(saved.1);
        sum / hits.len() as f64
    }

    /// The time of an impact with its derivative, from `gap(time) = 0`.
    ///
    /// Points that hit together count equally, which is what a central difference sees at that kink.
    fn impact_time(&mut self, first: usize, trees: &[usize], time: f64, hits: &Range<usize>) -> T {
        let rate = closing_rate(self.trace, self.plain, self.shadow, (first, trees), time, hits);
        self.gap_after(first, trees, T::constant(time), hits).chain(time, if rate < 0.0 { -1.0 / rate } else { 0.0 })
    }
}

/// How fast the mean gap of `hits` changes with the length of the substep at `first`.
#[inline(never)]
fn closing_rate(
    trace: &Trace,
    plain: World<f64>,
    shadow: &mut Shadow,
    (first, trees): (usize, &[usize]),
    time: f64,
    hits: &Range<usize>,
) -> f64 {
    let (model, params, start) = (plain.model, plain.params.cast::<Pack>(), plain.start.cast());
    let (world, mut stage) = (World { model, params: &params, start: &start }, Stage::new(model));
    stage.begin(world);
    stage.qpos = shadow.stage.qpos.iter().map(|&x| Pack::constant(x)).collect();
    stage.qvel = shadow.stage.qvel.iter().map(|&x| Pack::constant(x)).collect();
    stage.remaining = Pack::constant(shadow.stage.remaining);
    Replay { trace, plain, shadow, world, stage: &mut stage }
        .gap_after(first, trees, Pack::variable(time, 0), hits)
        .tangent[0]
}
