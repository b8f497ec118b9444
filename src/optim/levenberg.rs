//! Levenberg-Marquardt with bounds on the shared variables of a [`BlockProblem`].
//!
//! An iteration first tries the Gauss-Newton step of all the variables at once, and finds the derivatives at the trial
//! itself. Where the models predict well, it so takes one evaluation.
//!
//! Where they do not, it moves each block's own variables, with a damping for each block, so that one rough block
//! cannot hold back the others. It then moves the shared variables by the Schur complement, and the blocks follow.
//! On a quadratic cost the two moves add up to the same step.

use argmin::core::{Error, IterState, KV, Problem, Solver, TerminationReason, TerminationStatus};
use nalgebra::DVector;

use super::blocks::{BlockProblem, Point, Quadratic, Reduced};
use super::race::Costed;
use super::region::admit;
use super::shared::SharedModel;

/// A joint step is taken if it gains this share of what the models predict.
const FAIR_PREDICTION: f64 = 0.2;
/// One that does not is looked at again, if it raised the cost by less than this factor.
const MENDABLE: f64 = 30.0;
/// The share from which the next may reach further, and the factor by which it then may.
const GOOD_PREDICTION: f64 = 0.6;
const WIDENING: f64 = 3.0;
/// The joint steps in a row that may fail before no more are tried.
const MOST_FAILURES: usize = 3;
/// The longest joint step, as a multiple of Gauss-Newton's. A robust loss is flatter than its models.
const MOST_STRETCH: f64 = 2.0;
/// A gain up to this many times a negligible one is tried for once. If the step fails, that is the roughness of the cost.
const SLIGHT: f64 = 4.0;
/// A step is stretched only if it would gain less than this share of the cost.
const NEAR: f64 = 0.3;
/// However noisy the data, a step that would gain this share of the cost, times the tolerance, is still taken.
const NOTABLE_GAIN: f64 = 0.03;
/// The blocks' own variables have settled once moving them gains less than this share of the cost.
const SETTLED_GAIN: f64 = 0.01;
/// The same, once the shared variables have stood still before. Rough blocks keep gaining up to about a tenth.
const CREEPING_GAIN: f64 = 0.2;
/// A gain below this, in squared units of the noise, is not worth an evaluation.
const LEAST_GAIN: f64 = 1e-6;
/// The damping of a block's own variables at the start, in its metric: a hundredth of one more measurement.
const FIRST_DAMPING: f64 = 1e-2;
/// The factor by which a block's damping changes after a success or a failure.
const DAMPING_FACTOR: f64 = 10.0;
/// How often a block tries to move its own variables in one iteration.
const LOCAL_TRIALS: usize = 4;
/// How often a step is doubled: enough to grow from its limit by a factor of a million.
const MOST_DOUBLINGS: usize = 20;
/// The factor by which a step that raised the cost is shortened.
const SHORTENING: f64 = 4.0;
/// The lengths of the probes on a rough cost, as shares of the step limit.
const PROBES: [f64; 2] = [1.0 / 4.0, 1.0 / 16.0];

/// argmin's state for this solver. Costs of different iterations may have different weights, so the answer is the
/// last point and not the best one.
pub(crate) type Iterate = IterState<Point, (), (), (), (), f64>;

/// The solver. It stops when the shared variables stop moving, since a rough cost creeps down for ever.
pub(crate) struct LevenbergMarquardt {
    /// The lowest and highest value of each shared variable.
    bounds: Vec<(f64, f64)>,
    /// The share of its standard error below which a variable counts as not having moved.
    tolerance: f64,
    /// For each block's own variables.
    dampings: Vec<f64>,
    /// The blocks' models at the start of the last iteration, or at its end if they are current.
    models: Vec<Quadratic>,
    are_current: bool,
    /// Of the next joint step: how many limits it may move a variable by, and its length over Gauss-Newton's.
    reach: f64,
    stretch: f64,
    /// The joint steps that have failed since one was taken.
    failures: usize,
    /// Whether to probe along each variable when the Gauss-Newton step leads nowhere.
    probes: bool,
    /// Whether the shared variables stood still in the last iteration.
    was_still: bool,
    has_stopped: bool,
}

/// A block after its own variables have moved.
struct Settled {
    cost: f64,
    reduced: Reduced,
}

impl LevenbergMarquardt {
    pub fn new(bounds: Vec<(f64, f64)>, tolerance: f64) -> Self {
        Self {
            bounds,
            tolerance,
            dampings: Vec::new(),
            models: Vec::new(),
            are_current: false,
            reach: 1.0,
            stretch: 1.0,
            failures: 0,
            probes: false,
            was_still: false,
            has_stopped: false,
        }
    }

    /// For a cost whose models seldom predict it, so that no joint step is tried.
    pub fn wary(self) -> Self {
        Self { failures: MOST_FAILURES, ..self }
    }

    /// For a rough cost. Its slopes describe the bumps and not the trend, so Gauss-Newton steps are far too short and
    /// the first bump stops them. Longer probes along each variable see the trend. The solver stops when they fail.
    pub fn probing(self) -> Self {
        Self { probes: true, ..self.wary() }
    }

    /// For a start at which a solver of nearly the same problem stopped, so that one still iteration confirms it.
    pub fn confirming(self) -> Self {
        Self { was_still: true, ..self }
    }

    /// The blocks' models at the last point, or at the one before.
    pub fn into_models(self) -> Vec<Quadratic> {
        self.models
    }

    /// Tries a step of all the variables. Returns the point and its cost, unless the models failed to predict that.
    fn move_jointly(&mut self, problem: &mut impl BlockProblem, point: &Point) -> Option<(Point, f64)> {
        let blocks = Vec::from_iter(self.models.iter().zip(&self.dampings).map(|(own, &damping)| own.reduce(damping)));
        let model = SharedModel::new(problem, &self.bounds, &point.shared, blocks.iter());
        let cost = self.models.iter().map(|own| own.cost).sum::<f64>() + problem.pull_cost(&point.shared);
        let direction = model.frugal_step(self.reach);
        // The point after a multiple of the step, with the terms of first and second order in the change of the cost.
        let after = |length: f64| {
            let mut shared = &point.shared + &direction * length;
            admit(problem, &self.bounds, &mut shared).then_some(())?;
            let (step, mut local) = (&shared - &point.shared, Vec::new());
            let mut change = [problem.pull_cost(&shared) - problem.pull_cost(&point.shared), 0.0];
            for ((model, block), own) in self.models.iter().zip(&blocks).zip(&point.local) {
                let own_step = &block.step * length + &block.following * &step;
                let [first, second] = model.change(&step, &own_step);
                change = [change[0] + first, change[1] + second];
                local.push(own + own_step);
            }
            Some((Point { shared, local }, change))
        };
        let gain = -after(1.0)?.1.iter().sum::<f64>();
        // Noise costs a half for each variable, times its inflation. A gain far below that is no gain.
        let variables = model.felt.len() + point.local.iter().map(DVector::len).sum::<usize>();
        let by_noise = 0.5 * self.tolerance.powi(2) * variables as f64 * model.inflation(problem.scatter());
        let negligible = by_noise.min(NOTABLE_GAIN * self.tolerance * cost).max(LEAST_GAIN);
        if gain.abs() <= negligible {
            return Some(self.stop_at(point, cost));
        }
        let is_limited = model.reach(&direction) > 0.5 * self.reach;
        // Far from the minimum the loss is a line, and a longer step would overshoot its corner.
        let length = if gain > NEAR * cost { 1.0 } else { self.stretch };
        let (trial, [first, second]) = after(length)?;
        let fair = cost - FAIR_PREDICTION * gain.max(0.0);
        let is_slight = gain.abs() <= SLIGHT * negligible;
        let is_mendable = !is_slight && point.local.iter().any(|own| !own.is_empty());
        let Some((new_cost, models)) =
            problem.linearize_below(&trial, if is_mendable { MENDABLE * cost } else { fair })
        else {
            return is_slight.then(|| self.stop_at(point, cost));
        };
        if new_cost >= fair {
            return self.mend(problem, point, trial, &models);
        }
        if is_limited && cost - new_cost > GOOD_PREDICTION * gain {
            self.reach *= WIDENING;
        }
        // The minimum of the parabola through what was found, over that of the models.
        self.stretch = (second / (new_cost - cost - first).max(0.0)).clamp(1.0, MOST_STRETCH).max(1.0);
        self.dampings.iter_mut().for_each(|damping| *damping /= DAMPING_FACTOR);
        (self.models, self.are_current, self.failures, self.was_still) = (models, true, 0, false);
        Some((trial, new_cost))
    }

    fn stop_at(&mut self, point: &Point, cost: f64) -> (Point, f64) {
        self.has_stopped = true;
        (point.clone(), cost)
    }

    /// Gives a trial that fell short a second chance. The blocks' own variables followed the shared ones along a line, and
    /// so may have left a curved valley: they are settled there before the two points are compared.
    fn mend(
        &mut self,
        problem: &mut impl BlockProblem,
        old: &Point,
        mut trial: Point,
        models: &[Quadratic],
    ) -> Option<(Point, f64)> {
        let blocks = settle(problem, models, &mut trial, &mut self.dampings.clone());
        let cost = blocks.iter().map(|block| block.cost).sum::<f64>() + problem.pull_cost(&trial.shared);
        if cost < problem.total_cost(old) + problem.pull_cost(&old.shared) {
            (self.reach, self.stretch, self.was_still) = (1.0, 1.0, false);
            return Some((trial, cost));
        }
        // The weights are now those of the trial.
        self.models = problem.linearize(old).ok()?;
        None
    }

    /// Moves the blocks' own variables, and then the shared ones.
    fn move_in_turn(&mut self, problem: &impl BlockProblem, mut point: Point) -> (Point, f64) {
        let blocks = settle(problem, &self.models, &mut point, &mut self.dampings);
        let before: f64 = self.models.iter().map(|model| model.cost).sum();
        let cost: f64 = blocks.iter().map(|block| block.cost).sum();
        let settled_gain = if self.was_still { CREEPING_GAIN } else { SETTLED_GAIN };
        let has_settled = before - cost <= settled_gain * before.max(1.0);

        let shared = &point.shared;
        let model = SharedModel::new(problem, &self.bounds, shared, blocks.iter().map(|block| &block.reduced));
        let start = Costed::new(problem, point.clone(), blocks.iter().map(|block| block.cost).collect());
        let mut best = self.search(problem, &model, &start, &blocks).unwrap_or(start);
        let mut is_still = model.is_still(&(&best.point.shared - shared), self.tolerance);
        if self.probes && model.reach(&(&best.point.shared - shared)) < PROBES[PROBES.len() - 1] {
            let unprobed = best.cost;
            best = self.probe(problem, &model, &blocks, best);
            is_still = best.cost >= unprobed;
        }
        (self.has_stopped, self.was_still) = (is_still && has_settled, is_still);
        (best.point, best.cost)
    }

    /// The point after a step of the shared variables, cut off at their bounds, if it costs less than `rival`.
    fn trial(
        &self,
        problem: &impl BlockProblem,
        from: &Point,
        blocks: &[Settled],
        step: &DVector<f64>,
        rival: &Costed,
    ) -> Option<Costed> {
        let mut shared = &from.shared + step;
        if !admit(problem, &self.bounds, &mut shared) {
            return None;
        }
        let step = &shared - &from.shared;
        let local = from.local.iter().zip(blocks).map(|(own, block)| own + &block.reduced.following * &step).collect();
        rival.beaten_by(problem, Point { shared, local })
    }

    /// Probes to both sides along each variable in turn, and moves wherever the cost is lower.
    fn probe(&self, problem: &impl BlockProblem, model: &SharedModel, blocks: &[Settled], mut best: Costed) -> Costed {
        for &index in &model.felt {
            let better = PROBES.iter().flat_map(|&share| [share, -share]).find_map(|share| {
                let mut step = DVector::zeros(model.limits.len());
                step[index] = share * model.limits[index];
                self.trial(problem, &best.point, blocks, &step, &best)
            });
            best = better.unwrap_or(best);
        }
        best
    }

    /// Shortens the step until the cost falls, or doubles it while the cost falls. None if it never does.
    fn search(
        &self,
        problem: &impl BlockProblem,
        model: &SharedModel,
        start: &Costed,
        blocks: &[Settled],
    ) -> Option<Costed> {
        let from = &start.point;
        let mut step = model.limited_step(1.0);
        if model.reach(&step) == 0.0 {
            return None;
        }
        if let Some(mut best) = self.trial(problem, from, blocks, &step, start) {
            for _ in 0..MOST_DOUBLINGS {
                step *= 2.0;
                let Some(longer) = self.trial(problem, from, blocks, &step, &best) else { break };
                best = longer;
            }
            return Some(best);
        }
        while !model.is_still(&step, self.tolerance) {
            step = model.limited_step(model.reach(&step) / SHORTENING);
            if let Some(better) = self.trial(problem, from, blocks, &step, start) {
                return Some(better);
            }
        }
        None
    }
}

/// Moves each block's own variables if that lowers its cost, and adapts its damping.
fn settle(problem: &impl BlockProblem, models: &[Quadratic], point: &mut Point, dampings: &mut [f64]) -> Vec<Settled> {
    let unmoved =
        |block: usize, damping: f64| Settled { cost: models[block].cost, reduced: models[block].reduce(damping) };
    let mut blocks = Vec::from_iter(dampings.iter().enumerate().map(|(block, &damping)| unmoved(block, damping)));
    let mut open = Vec::from_iter(0..models.len());
    for _ in 0..LOCAL_TRIALS {
        open.retain(|&block| {
            let is_worth_it = models[block].curvature(&blocks[block].reduced.step) >= LEAST_GAIN;
            dampings[block] /= if is_worth_it { 1.0 } else { DAMPING_FACTOR };
            is_worth_it
        });
        let moved = Vec::from_iter(open.iter().map(|&block| &point.local[block] + &blocks[block].reduced.step));
        let costs = problem.costs(&point.shared, &Vec::from_iter(open.iter().copied().zip(&moved)));
        for ((block, moved), cost) in std::mem::take(&mut open).into_iter().zip(moved).zip(costs) {
            let (model, step, damping) = (&models[block], &blocks[block].reduced.step, &mut dampings[block]);
            if cost < model.cost {
                (point.local[block], blocks[block].cost, *damping) = (moved, cost, *damping / DAMPING_FACTOR);
            } else {
                // A damping equal to the curvature along the step halves it; any less would change little.
                let halving = model.curvature(step) / step.dot(&step.component_mul(&model.metric));
                *damping = (*damping * DAMPING_FACTOR).max(halving);
                blocks[block] = unmoved(block, *damping);
                open.push(block);
            }
        }
    }
    blocks
}

impl<P: BlockProblem> Solver<P, Iterate> for LevenbergMarquardt {
    fn name(&self) -> &str {
        "bounded Levenberg-Marquardt"
    }

    fn next_iter(&mut self, problem: &mut Problem<P>, mut state: Iterate) -> Result<(Iterate, Option<KV>), Error> {
        let (Some(problem), Some(point)) = (problem.problem.as_mut(), state.take_param()) else {
            return Err(Error::msg("it was given no problem or no start"));
        };
        if !std::mem::take(&mut self.are_current) {
            self.models = problem.linearize(&point)?;
        }
        self.dampings.resize(self.models.len(), FIRST_DAMPING);
        let joint = if self.failures < MOST_FAILURES { self.move_jointly(problem, &point) } else { None };
        let (point, cost) = joint.unwrap_or_else(|| {
            (self.failures, self.reach, self.stretch) = (self.failures + 1, 1.0, 1.0);
            self.move_in_turn(problem, point)
        });
        Ok((state.param(point).cost(cost), None))
    }

    fn terminate(&mut self, _state: &Iterate) -> TerminationStatus {
        match self.has_stopped {
            true => TerminationStatus::Terminated(TerminationReason::SolverConverged),
            false => TerminationStatus::NotTerminated,
        }
    }
}

#[cfg(test)]
mod tests {
    use argmin::core::{Executor, State};
    use nalgebra::{DMatrix, dvector};

    use super::*;
    use crate::optim::Link;

    /// Samples of `amplitude exp(-rate t) + floor`, with an amplitude for each block.
    struct Decays;
    const AMPLITUDES: [f64; 3] = [1.0, -2.0, 5.0];
    const NOISE: f64 = 1e-6;

    fn decay(block: usize, shared: &DVector<f64>, amplitude: f64) -> (DVector<f64>, DMatrix<f64>) {
        let fall = |row: usize, rate: f64| (-rate * row as f64 / 10.0).exp();
        let residuals = DVector::from_fn(20, |row, _| {
            amplitude * fall(row, shared[0]) + shared[1] - (AMPLITUDES[block] * fall(row, 1.5) + 0.25)
        });
        let jacobian = DMatrix::from_fn(20, 3, |row, column| {
            [-amplitude * fall(row, shared[0]) * row as f64 / 10.0, 1.0, fall(row, shared[0])][column]
        });
        (residuals / NOISE, jacobian / NOISE)
    }

    impl BlockProblem for Decays {
        fn linearize(&mut self, point: &Point) -> crate::Result<Vec<Quadratic>> {
            Ok(Vec::from_iter(point.local.iter().enumerate().map(|(block, own)| {
                let (r, j) = decay(block, &point.shared, own[0]);
                let links = vec![Link { own: 0..1, gradient: j.tr_mul(&r), hessian: j.tr_mul(&j) }];
                Quadratic { cost: r.norm_squared() / 2.0, links, metric: dvector![1.0] }
            })))
        }
        fn costs(&self, shared: &DVector<f64>, locals: &[(usize, &DVector<f64>)]) -> Vec<f64> {
            locals.iter().map(|(block, own)| decay(*block, shared, own[0]).0.norm_squared() / 2.0).collect()
        }
        fn step_limits(&self, _shared: &DVector<f64>) -> DVector<f64> {
            dvector![0.5, 0.1]
        }
    }

    fn minimum(most_rate: f64) -> Point {
        // With the floor above the data there is another minimum, at a rate of zero.
        let start = Point { shared: dvector![0.4, -0.5], local: vec![dvector![0.5]; 3] };
        let solver = LevenbergMarquardt::new(vec![(0.0, most_rate), (-10.0, 10.0)], 0.01);
        let result = Executor::new(Decays, solver).configure(|state| state.param(start).max_iters(50)).run().unwrap();
        assert_eq!(result.state.get_termination_reason(), Some(&TerminationReason::SolverConverged));
        result.state.param.unwrap()
    }

    #[test]
    fn shared_and_local_variables_are_recovered() {
        let found = minimum(10.0);
        assert!((found.shared - dvector![1.5, 0.25]).amax() < 1e-8);
        assert!(found.local.iter().zip(AMPLITUDES).all(|(own, truth)| (own[0] - truth).abs() < 1e-8));
    }

    #[test]
    fn on_a_bound_the_other_variables_solve_the_linear_problem_that_is_left() {
        let found = minimum(1.0);
        assert_eq!(found.shared[0], 1.0);
        let (mut design, mut data) = (DMatrix::zeros(60, 4), DVector::zeros(60));
        for block in 0..3 {
            let (r, j) = decay(block, &dvector![1.0, 0.0], 0.0);
            data.rows_mut(20 * block, 20).copy_from(&-r);
            design.view_mut((20 * block, 3), (20, 1)).copy_from(&j.column(1));
            design.view_mut((20 * block, block), (20, 1)).copy_from(&j.column(2));
        }
        let expected = design.tr_mul(&design).cholesky().unwrap().solve(&design.tr_mul(&data));
        assert!((found.shared[1] - expected[3]).abs() < 1e-8 && (found.local[2][0] - expected[2]).abs() < 1e-8);
    }
}
