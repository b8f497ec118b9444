//! Least squares whose terms fall into blocks: all blocks share a few variables, and each has some of its own.

use std::ops::Range;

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

    /// The cost at a point with the weights that hold now and, if that is below `rival`, the models there.
    fn linearize_below(&mut self, point: &Point, rival: f64) -> Option<(f64, Vec<Quadratic>)> {
        let cost = self.total_cost(point) + self.pull_cost(&point.shared);
        (cost < rival).then(|| self.linearize(point).ok().map(|models| (cost, models)))?
    }

    /// The covariance of the gradient by the shared variables, if the errors are not independent ones of unit size.
    fn scatter(&self) -> Option<&DMatrix<f64>> {
        None
    }

    /// The sum of the blocks' costs.
    fn total_cost(&self, point: &Point) -> f64 {
        self.costs(&point.shared, &Vec::from_iter(point.local.iter().enumerate())).iter().sum()
    }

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

/// A block's cost near a point, as `cost + gradientᵀ d + dᵀ hessian d / 2`.
///
/// Its own variables fall into a chain of groups, and each term joins only a group and the next. So the normal equations
/// are banded, and take a time in proportion to the length of the chain.
#[derive(Clone, Debug)]
pub(crate) struct Quadratic {
    pub cost: f64,
    /// One for each group.
    pub links: Vec<Link>,
    /// For each of the block's own variables, one over the square of a small change in it. Damping acts in this
    /// metric, so it holds what the data barely sees and leaves free what it pins down.
    pub metric: DVector<f64>,
}

/// The terms of one group. Their variables are the shared ones, then its own, and then those of the next group.
#[derive(Clone, Debug)]
pub(crate) struct Link {
    /// Where its own are among the block's.
    pub own: Range<usize>,
    pub gradient: DVector<f64>,
    pub hessian: DMatrix<f64>,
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
        self.metric *= factor;
        for link in &mut self.links {
            link.gradient *= factor;
            link.hessian *= factor;
        }
    }

    fn shared_count(&self) -> usize {
        self.links.last().map_or(0, |last| last.gradient.len() - last.own.len())
    }

    /// The curvature along one shared variable, with all others held.
    pub fn curvature_by(&self, shared: usize) -> f64 {
        self.links.iter().map(|link| link.hessian[(shared, shared)]).sum()
    }

    /// Eliminates the block's own variables, one group after another, with this damping on them.
    pub fn reduce(&self, damping: f64) -> Reduced {
        let shared = self.shared_count();
        // What the groups so far leave on the shared variables and on the next group.
        let (mut gradient, mut hessian, mut solutions) = (DVector::zeros(0), DMatrix::zeros(0, 0), Vec::new());
        for Link { own, gradient: own_gradient, hessian: own_hessian } in &self.links {
            let size = own_gradient.len();
            (gradient, hessian) =
                (own_gradient + gradient.resize_vertically(size, 0.0), own_hessian + hessian.resize(size, size, 0.0));
            let (count, rest) = (own.len(), size - own.len());
            let damped = hessian.view((shared, shared), (count, count))
                + DMatrix::from_diagonal(&self.metric.rows_range(own.clone())) * damping;
            let mut sides = hessian.rows(shared, count).remove_columns(shared, count).insert_column(rest, 0.0);
            sides.set_column(rest, &gradient.rows(shared, count));
            let solved = -solve(&damped, &sides);
            let change = sides.columns(0, rest).tr_mul(&solved);
            gradient = gradient.remove_rows(shared, count) + change.column(rest);
            hessian = hessian.remove_rows(shared, count).remove_columns(shared, count) + change.columns(0, rest);
            solutions.push(solved);
        }
        // A column for each shared variable, and one for the step.
        let mut moves = DMatrix::zeros(self.metric.len(), shared + 1);
        for (Link { own, .. }, solved) in self.links.iter().zip(solutions).rev() {
            let next = solved.ncols() - shared - 1;
            let by_next = solved.columns(shared, next) * moves.rows(own.end, next);
            moves.rows_range_mut(own.clone()).copy_from(&(solved.remove_columns(shared, next) + by_next));
        }
        Reduced { gradient, hessian, step: moves.column(shared).into_owned(), following: moves.remove_column(shared) }
    }

    /// The terms of first and of second order in the change of the cost, after steps of the two kinds of variables.
    pub fn change(&self, shared: &DVector<f64>, local: &DVector<f64>) -> [f64; 2] {
        self.links.iter().fold([0.0; 2], |[first, second], Link { own, gradient, hessian }| {
            let step = shared.iter().chain(&local.as_slice()[own.start..]).take(gradient.len());
            let step = DVector::from_iterator(gradient.len(), step.copied());
            [first + gradient.dot(&step), second + 0.5 * step.dot(&(hessian * &step))]
        })
    }

    /// `stepᵀ hessian step` for a step of the block's own variables.
    pub(super) fn curvature(&self, step: &DVector<f64>) -> f64 {
        2.0 * self.change(&DVector::zeros(self.shared_count()), step)[1]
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

#[cfg(test)]
mod tests {
    use rand::{Rng, SeedableRng};
    use rand_chacha::ChaCha8Rng;

    use super::*;

    #[test]
    fn a_chain_reduces_as_its_dense_equations_do() {
        let (mut random, shared, ends) = (ChaCha8Rng::seed_from_u64(1), 2, [0, 3, 4, 8, 10, 10]);
        let (mut gradient, mut hessian, mut links) = (DVector::zeros(12), DMatrix::zeros(12, 12), Vec::new());
        for bounds in ends.windows(3) {
            let places = Vec::from_iter((0..shared).chain(shared + bounds[0]..shared + bounds[2]));
            let slopes = DMatrix::from_fn(places.len(), 9, |_, _| random.random_range(-1.0..1.0));
            let link = Link {
                own: bounds[0]..bounds[1],
                gradient: slopes.column_sum(),
                hessian: &slopes * slopes.transpose(),
            };
            let spread = DMatrix::from_fn(12, places.len(), |row, column| f64::from(row == places[column]));
            gradient += &spread * &link.gradient;
            hessian += &spread * &link.hessian * spread.transpose();
            links.push(link);
        }
        let reduced = Quadratic { cost: 0.0, links, metric: DVector::zeros(10) }.reduce(0.0);
        let (dense, step) = (-hessian.cholesky().unwrap().solve(&gradient), reduced.best_step());
        assert!((dense.rows(0, shared) - &step).amax() < 1e-9);
        assert!((dense.rows(shared, 10) - reduced.step - reduced.following * step).amax() < 1e-9);
    }
}
