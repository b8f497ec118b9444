//! Levenberg-Marquardt with bounds on the shared variables of a [`BlockProblem`].
//!
//! An iteration first moves each block's own variables, with a damping for each block, so that one rough block
//! cannot hold back the others. It then moves the shared variables by the Schur complement, and the blocks follow.
//! On a quadratic cost the two moves add up to the Gauss-Newton step.

use argmin::core::{Error, IterState, KV, Problem, Solver, TerminationReason, TerminationStatus};
use nalgebra::{DMatrix, DVector};

use super::blocks::{BlockProblem, Point, Quadratic, Reduced};
use super::race::Costed;
use super::region::{Wall, admit, constrained_step};

/// A variable has no influence if a move by its step limit changes the residuals by less than the root of this, in
/// units of their noise. What is left of its derivative is rounding, and following that would only make it wander.
pub(crate) const NO_INFLUENCE: f64 = 1e-8;

/// A move below this share of a variable's step limit is no move, however clean the data.
const LEAST_MOVE: f64 = 1e-7;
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
/// From this many blocks on, the scatter of their gradients says how well a variable is known.
const MANY_BLOCKS: usize = 10;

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
    /// The blocks' models at the start of the last iteration.
    models: Vec<Quadratic>,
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

/// The model of the cost in the shared variables alone.
struct SharedModel {
    gradient: DVector<f64>,
    hessian: DMatrix<f64>,
    limits: DVector<f64>,
    walls: Vec<Wall>,
    has_influence: Vec<bool>,
    /// The move of each variable that counts as none.
    stillness: DVector<f64>,
}

impl LevenbergMarquardt {
    pub fn new(bounds: Vec<(f64, f64)>, tolerance: f64) -> Self {
        Self {
            bounds,
            tolerance,
            dampings: Vec::new(),
            models: Vec::new(),
            probes: false,
            was_still: false,
            has_stopped: false,
        }
    }

    /// For a rough cost. Its slopes describe the bumps and not the trend, so Gauss-Newton steps are far too short and
    /// the first bump stops them. Longer probes along each variable see the trend. The solver stops when they fail.
    pub fn probing(self) -> Self {
        Self { probes: true, ..self }
    }

    /// For a start at which a solver of nearly the same problem stopped, so that one still iteration confirms it.
    pub fn confirming(self) -> Self {
        Self { was_still: true, ..self }
    }

    /// The blocks' models at the start of the last iteration.
    pub fn into_models(self) -> Vec<Quadratic> {
        self.models
    }

    fn shared_model(&self, problem: &impl BlockProblem, shared: &DVector<f64>, blocks: &[Settled]) -> SharedModel {
        let (limits, walls, size) = (problem.step_limits(shared), problem.walls(shared), shared.len());
        let mut gradient = blocks.iter().fold(DVector::zeros(size), |sum, block| sum + &block.reduced.gradient);
        let mut hessian = blocks.iter().fold(DMatrix::zeros(size, size), |sum, block| sum + &block.reduced.hessian);
        for (i, pull) in problem.pulls().iter().enumerate() {
            gradient[i] += pull.slope(shared[i]);
            hessian[(i, i)] += pull.weight;
        }
        let has_influence: Vec<bool> = (0..size).map(|i| hessian[(i, i)] * limits[i].powi(2) > NO_INFLUENCE).collect();
        // The standard error with the other variables held, which stays finite when two are confounded. Errors
        // within a block are correlated, and the scatter between blocks allows for that.
        let stillness = DVector::from_fn(size, |i, _| {
            let mean = gradient[i] / blocks.len() as f64;
            let scatter: f64 = blocks.iter().map(|block| (block.reduced.gradient[i] - mean).powi(2)).sum();
            let variance = if blocks.len() >= MANY_BLOCKS { scatter.max(hessian[(i, i)]) } else { hessian[(i, i)] };
            let error = if has_influence[i] { variance.sqrt() / hessian[(i, i)] } else { 0.0 };
            (self.tolerance * error.min(limits[i])).max(LEAST_MOVE * limits[i])
        });
        SharedModel { gradient, hessian, limits, walls, has_influence, stillness }
    }

    /// The damped Gauss-Newton step. A variable that it would push through the bound it is on is held.
    fn damped_step(&self, model: &SharedModel, shared: &DVector<f64>, damping: f64) -> DVector<f64> {
        let is_blocked = |i: usize, way: f64| {
            way < 0.0 && shared[i] <= self.bounds[i].0 || way > 0.0 && shared[i] >= self.bounds[i].1
        };
        let free: Vec<usize> =
            (0..shared.len()).filter(|&i| model.has_influence[i] && !is_blocked(i, -model.gradient[i])).collect();
        let damped = &model.hessian + DMatrix::from_diagonal(&model.limits.map(|limit| damping / (limit * limit)));
        constrained_step(&damped, &model.gradient, free, is_blocked, &model.walls)
    }

    /// The least damped step in which no variable moves by more than `reach` times its limit.
    fn limited_step(&self, model: &SharedModel, shared: &DVector<f64>, reach: f64) -> DVector<f64> {
        let dampings = std::iter::successors(Some(NO_INFLUENCE), |damping| Some(damping * 1.5));
        let mut steps = std::iter::once(0.0)
            .chain(dampings.take_while(|damping| damping.is_finite()))
            .map(|damping| self.damped_step(model, shared, damping));
        steps.find(|step| model.reach(step) <= reach).unwrap_or_else(|| DVector::zeros(shared.len()))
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
        for index in (0..model.limits.len()).filter(|&index| model.has_influence[index]) {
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
        let mut step = self.limited_step(model, &from.shared, 1.0);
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
        while !model.is_still(&step) {
            step = self.limited_step(model, &from.shared, model.reach(&step) / SHORTENING);
            if let Some(better) = self.trial(problem, from, blocks, &step, start) {
                return Some(better);
            }
        }
        None
    }
}

impl SharedModel {
    /// The largest move of a variable, as a share of its limit.
    fn reach(&self, step: &DVector<f64>) -> f64 {
        step.component_div(&self.limits).amax()
    }

    fn is_still(&self, step: &DVector<f64>) -> bool {
        step.iter().zip(&self.stillness).all(|(amount, least)| amount.abs() <= *least)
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
        let (Some(problem), Some(mut point)) = (problem.problem.as_mut(), state.take_param()) else {
            return Err(Error::msg("it was given no problem or no start"));
        };
        self.models = problem.linearize(&point)?;
        self.dampings.resize(self.models.len(), FIRST_DAMPING);

        let blocks = settle(problem, &self.models, &mut point, &mut self.dampings);
        let (problem, shared) = (&*problem, &point.shared);
        let before: f64 = self.models.iter().map(|model| model.cost).sum();
        let cost: f64 = blocks.iter().map(|block| block.cost).sum();
        let settled_gain = if self.was_still { CREEPING_GAIN } else { SETTLED_GAIN };
        let has_settled = before - cost <= settled_gain * before.max(1.0);

        let model = self.shared_model(problem, shared, &blocks);
        let start = Costed::new(problem, point.clone(), blocks.iter().map(|block| block.cost).collect());
        let mut best = self.search(problem, &model, &start, &blocks).unwrap_or(start);
        let mut is_still = model.is_still(&(&best.point.shared - shared));
        if self.probes && model.reach(&(&best.point.shared - shared)) < PROBES[PROBES.len() - 1] {
            let unprobed = best.cost;
            best = self.probe(problem, &model, &blocks, best);
            is_still = best.cost >= unprobed;
        }
        self.has_stopped = is_still && has_settled;
        self.was_still = is_still;
        Ok((state.param(best.point).cost(best.cost), None))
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
    use nalgebra::dvector;

    use super::*;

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
                Quadratic {
                    cost: r.norm_squared() / 2.0,
                    gradient: j.tr_mul(&r),
                    hessian: j.tr_mul(&j),
                    metric: dvector![1.0],
                }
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
