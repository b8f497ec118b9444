//! The model of a [`BlockProblem`] in its shared variables alone, and the steps that it asks for.

use nalgebra::{DMatrix, DVector};

use super::blocks::{BlockProblem, Reduced, solve};
use super::region::{Wall, constrained_step};

/// A variable has no influence if a move by its step limit changes the residuals by less than the root of this, in
/// units of their noise. What is left of its derivative is rounding, and following that would only make it wander.
pub(crate) const NO_INFLUENCE: f64 = 1e-8;

/// A move below this share of a variable's step limit is no move, however clean the data.
const LEAST_MOVE: f64 = 1e-7;
/// From this many blocks on, the scatter of their gradients says how well a variable is known.
const MANY_BLOCKS: usize = 10;
/// A variable that cannot be zero keeps at least this share of its value in one step.
const LEAST_KEPT: f64 = 0.25;
/// A step is shortened while it keeps this share of its gain, but not below this share of the step limits.
const ENOUGH_GAIN: f64 = 0.9;
const SHORT_REACH: f64 = 0.1;

pub(super) struct SharedModel {
    gradient: DVector<f64>,
    hessian: DMatrix<f64>,
    /// The covariance of the gradient, from how the blocks disagree. Zero where they are few.
    disagreement: DMatrix<f64>,
    pub limits: DVector<f64>,
    /// The least and the greatest step of each variable.
    room: Vec<(f64, f64)>,
    walls: Vec<Wall>,
    /// The variables that have an influence.
    pub felt: Vec<usize>,
}

impl SharedModel {
    pub fn new<'a>(
        problem: &impl BlockProblem,
        bounds: &[(f64, f64)],
        shared: &DVector<f64>,
        blocks: impl ExactSizeIterator<Item = &'a Reduced> + Clone,
    ) -> Self {
        let (limits, walls, size) = (problem.step_limits(shared), problem.walls(shared), shared.len());
        let mut gradient = blocks.clone().fold(DVector::zeros(size), |sum, block| sum + &block.gradient);
        let mut hessian = blocks.clone().fold(DMatrix::zeros(size, size), |sum, block| sum + &block.hessian);
        for (i, pull) in problem.pulls().iter().enumerate() {
            gradient[i] += pull.slope(shared[i]);
            hessian[(i, i)] += pull.weight;
        }
        let (mut disagreement, count) = (DMatrix::zeros(size, size), blocks.len());
        for own in blocks.filter(|_| count >= MANY_BLOCKS).map(|block| &block.gradient - &gradient / count as f64) {
            disagreement.ger(1.0, &own, &own, 1.0);
        }
        let room = bounds.iter().zip(shared).map(|(&(min, max), x)| {
            ((if min > 0.0 { min.max(LEAST_KEPT * x) } else { min } - x).min(0.0), (max - x).max(0.0))
        });
        let felt = (0..size).filter(|&i| hessian[(i, i)] * limits[i].powi(2) > NO_INFLUENCE).collect();
        Self { gradient, hessian, disagreement, limits, room: room.collect(), walls, felt }
    }

    /// The damped Gauss-Newton step. A variable that the gradient presses against its bound is held.
    fn damped_step(&self, damping: f64) -> DVector<f64> {
        let is_pressed = |i: usize| 0.0 == if self.gradient[i] > 0.0 { self.room[i].0 } else { self.room[i].1 };
        let free = self.felt.iter().copied().filter(|&i| !is_pressed(i)).collect();
        let damped = &self.hessian + DMatrix::from_diagonal(&self.limits.map(|limit| damping / (limit * limit)));
        constrained_step(&damped, &self.gradient, free, &self.room, &self.walls)
    }

    /// The least damped step in which no variable moves by more than `reach` times its limit.
    pub fn limited_step(&self, reach: f64) -> DVector<f64> {
        let dampings = std::iter::successors(Some(NO_INFLUENCE), |damping| Some(damping * 1.5));
        let dampings = std::iter::once(0.0).chain(dampings.take_while(|damping| damping.is_finite()));
        let mut steps = dampings.map(|damping| self.damped_step(damping));
        steps.find(|step| self.reach(step) <= reach).unwrap_or_else(|| DVector::zeros(self.limits.len()))
    }

    /// A step within `reach` that is not much longer than its gain calls for. A valley that is nearly flat is seldom
    /// straight, so a long move along it loses more than it gains.
    pub fn frugal_step(&self, reach: f64) -> DVector<f64> {
        let gain = |step: &DVector<f64>| -step.dot(&(&self.gradient + &self.hessian * step * 0.5));
        let mut step = self.limited_step(reach);
        let enough = ENOUGH_GAIN * gain(&step);
        while self.reach(&step) > SHORT_REACH {
            let shorter = self.limited_step(0.5 * self.reach(&step));
            if gain(&shorter) < enough {
                break;
            }
            step = shorter;
        }
        step
    }

    /// The largest move of a variable, as a share of its limit.
    pub fn reach(&self, step: &DVector<f64>) -> f64 {
        step.component_div(&self.limits).amax()
    }

    /// Whether no variable moves by more than `tolerance` of its standard error. That is taken with the other variables
    /// held, so that it stays finite when two are confounded.
    pub fn is_still(&self, step: &DVector<f64>, tolerance: f64) -> bool {
        self.felt.iter().all(|&i| {
            let error = self.disagreement[(i, i)].max(self.hessian[(i, i)]).sqrt() / self.hessian[(i, i)];
            step[i].abs() <= (tolerance * error.min(self.limits[i])).max(LEAST_MOVE * self.limits[i])
        })
    }

    /// How much more the noise moves the variables than independent errors of unit size would, in variance. `scatter` is
    /// the covariance of the gradient from within the blocks.
    pub fn inflation(&self, scatter: Option<&DMatrix<f64>>) -> f64 {
        let felt = |matrix: &DMatrix<f64>| matrix.select_rows(&self.felt).select_columns(&self.felt);
        let mean = |scatter| solve(&felt(&self.hessian), &felt(scatter)).trace() / self.felt.len().max(1) as f64;
        scatter.into_iter().chain([&self.disagreement]).map(mean).fold(1.0, f64::max)
    }
}
