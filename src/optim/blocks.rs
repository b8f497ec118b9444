//! Least squares whose terms fall into blocks: all blocks share a few variables, and each has some of its own.

use nalgebra::{DMatrix, DVector};

use super::region::Wall;
use crate::Result;

/// Added to a unit diagonal before factoring, so that a singular matrix gives a short solution and not a failure.
/// It is some hundreds of times the rounding error of a sum of squares.
const RIDGE: f64 = 1e-13;

/// The variables of a [`BlockProblem`].
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Point {
    pub shared: DVector<f64>,
    /// Each block's own variables.
    pub local: Vec<DVector<f64>>,
}

/// A sum of costs, one for each block, whose residuals are in units of their noise.
pub(crate) trait BlockProblem: Sync {
    /// The Gauss-Newton model of each block. It may change the weights, which then hold until the next call.
    fn linearize(&mut self, point: &Point) -> Result<Vec<Quadratic>>;

    /// The cost of each of some blocks with these variables of its own, or infinity where it has none.
    fn costs(&self, shared: &DVector<f64>, locals: &[(usize, &DVector<f64>)]) -> Vec<f64>;

    /// A further cost on each shared variable, or on none.
    fn pulls(&self) -> &[Pull] {
        &[]
    }

    fn pull_cost(&self, shared: &DVector<f64>) -> f64 {
        self.pulls().iter().zip(shared).map(|(pull, &x)| 0.5 * pull.slope(x) * (x - pull.mean)).sum()
    }

    /// The tangents near a point to a convex set that the shared variables must keep to.
    fn walls(&self, _shared: &DVector<f64>) -> Vec<Wall> {
        Vec::new()
    }

    /// How far each shared variable may move in the first trial of an iteration.
    fn step_limits(&self, shared: &DVector<f64>) -> DVector<f64>;
}

/// The cost `weight (x - mean)² / 2`.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Pull {
    pub mean: f64,
    pub weight: f64,
}

impl Pull {
    pub fn slope(&self, x: f64) -> f64 {
        self.weight * (x - self.mean)
    }
}

/// A block's cost near a point, as `cost + gradientᵀ d + dᵀ hessian d / 2`. The shared variables come first.
#[derive(Clone, Debug)]
pub(crate) struct Quadratic {
    pub cost: f64,
    pub gradient: DVector<f64>,
    pub hessian: DMatrix<f64>,
    /// For each of the block's own variables, one over the square of a small change in it. Damping acts in this
    /// metric, so it holds what the data barely sees and leaves free what it pins down.
    pub metric: DVector<f64>,
}

/// A block once its own variables follow the shared ones: the Schur complement.
pub(crate) struct Reduced {
    pub gradient: DVector<f64>,
    pub hessian: DMatrix<f64>,
    /// The step of the block's own variables if the shared ones stay.
    pub step: DVector<f64>,
    /// How that step changes with a step of the shared variables.
    pub following: DMatrix<f64>,
}

impl Reduced {
    /// The step of the shared variables that this block alone would take.
    pub fn best_step(&self) -> DVector<f64> {
        -solve(&self.hessian, &DMatrix::from_column_slice(self.gradient.len(), 1, self.gradient.as_slice())).column(0)
    }
}

impl Quadratic {
    /// Multiplies the cost by `factor`.
    pub fn scale(&mut self, factor: f64) {
        self.cost *= factor;
        self.gradient *= factor;
        self.hessian *= factor;
        self.metric *= factor;
    }

    /// Eliminates the block's own variables, with this damping on them.
    pub fn reduce(&self, damping: f64) -> Reduced {
        let own = self.metric.len();
        let shared = self.gradient.len() - own;
        let damped = self.hessian.view((shared, shared), (own, own)) + DMatrix::from_diagonal(&self.metric) * damping;
        let mut sides = self.hessian.view((shared, 0), (own, shared)).insert_column(shared, 0.0);
        sides.set_column(shared, &self.gradient.rows(shared, own));
        let solved = -solve(&damped, &sides);
        let (following, step) = (solved.columns(0, shared).into_owned(), solved.column(shared).into_owned());
        let coupling = self.hessian.view((0, shared), (shared, own));
        Reduced {
            gradient: self.gradient.rows(0, shared) + coupling * &step,
            hessian: self.hessian.view((0, 0), (shared, shared)) + coupling * &following,
            step,
            following,
        }
    }

    /// `stepᵀ hessian step` for a step of the block's own variables.
    pub(super) fn curvature(&self, step: &DVector<f64>) -> f64 {
        let shared = self.gradient.len() - step.len();
        step.dot(&(self.hessian.view((shared, shared), (step.len(), step.len())) * step))
    }
}

/// Solves `matrix x = sides` for a positive semidefinite matrix, whatever the units of its variables.
pub(super) fn solve(matrix: &DMatrix<f64>, sides: &DMatrix<f64>) -> DMatrix<f64> {
    let size = matrix.nrows();
    let scale = matrix.diagonal().map(|entry| if entry > 0.0 { entry.sqrt().recip() } else { 0.0 });
    let scale_rows = |m: &DMatrix<f64>| DMatrix::from_fn(size, m.ncols(), |i, j| m[(i, j)] * scale[i]);
    let unit = DMatrix::from_fn(size, size, |i, j| matrix[(i, j)] * scale[i] * scale[j]);
    // Cancellation in a Schur complement can leave it slightly indefinite.
    let ridges = std::iter::successors(Some(RIDGE), |ridge| Some(ridge * 100.0)).take_while(|&ridge| ridge < 1e3);
    let factor = ridges.filter_map(|ridge| (&unit + DMatrix::identity(size, size) * ridge).cholesky()).next();
    factor.map_or_else(|| DMatrix::zeros(size, sides.ncols()), |factor| scale_rows(&factor.solve(&scale_rows(sides))))
}
