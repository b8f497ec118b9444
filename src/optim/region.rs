//! Where the shared variables of a least-squares problem may go: within bounds, and inside a convex set.

use nalgebra::{DMatrix, DVector};

use super::blocks::{BlockProblem, solve};

/// The projections that bring a point back inside curved walls.
const PROJECTIONS: usize = 100;

/// The stiffness of a wall, as a multiple of the cost's curvature across it.
const STIFFNESS: f64 = 1e8;

/// A condition on a step from a point: `room + normalᵀ step >= 0`.
pub(crate) struct Wall {
    pub normal: DVector<f64>,
    pub room: f64,
}

/// Moves a point within the bounds and the problem's walls. Returns whether it got there.
pub(crate) fn admit(problem: &impl BlockProblem, bounds: &[(f64, f64)], shared: &mut DVector<f64>) -> bool {
    for _ in 0..PROJECTIONS {
        shared.iter_mut().zip(bounds).for_each(|(x, &(min, max))| *x = x.clamp(min, max));
        let walls = problem.walls(shared);
        let Some(Wall { normal, room }) = walls.into_iter().min_by(|a, b| a.room.total_cmp(&b.room)) else {
            return true;
        };
        if room >= -1e-9 * normal.abs().dot(&shared.abs()) {
            return true;
        }
        // A little too far, so that a corner is left in a few turns.
        *shared -= &normal * (1.01 * room / normal.norm_squared());
    }
    false
}

/// The step that minimises a quadratic over the `free` variables. One that would leave its `room` is held at the end of
/// that, and a wall that the step would cross is slid along.
pub(super) fn constrained_step(
    hessian: &DMatrix<f64>,
    gradient: &DVector<f64>,
    mut free: Vec<usize>,
    room: &[(f64, f64)],
    walls: &[Wall],
) -> DVector<f64> {
    let (mut hessian, mut gradient, mut open) = (hessian.clone(), gradient.clone(), Vec::from_iter(walls));
    let (curvatures, mut held) = (hessian.diagonal(), DVector::zeros(gradient.len()));
    loop {
        let slopes = &gradient + &hessian * &held;
        let side = DMatrix::from_fn(free.len(), 1, |row, _| -slopes[free[row]]);
        let (solved, mut step) = (solve(&hessian.select_rows(&free).select_columns(&free), &side), held.clone());
        free.iter().zip(&solved).for_each(|(&i, &amount)| step[i] = amount);
        let allowed = |i: usize| step[i].clamp(room[i].0, room[i].1);
        let blocked = (0..free.len()).filter(|&at| allowed(free[at]) != step[free[at]]);
        let share = |&at: &usize| allowed(free[at]) / step[free[at]];
        if let Some(first) = blocked.min_by(|a, b| share(a).total_cmp(&share(b))) {
            held[free[first]] = allowed(free[first]);
            free.remove(first);
        } else if let Some(crossed) = open.iter().position(|wall| wall.room + wall.normal.dot(&step) < 0.0) {
            let Wall { normal, room } = open.remove(crossed);
            let give: f64 = free.iter().map(|&i| normal[i].powi(2) / curvatures[i]).sum();
            if give > 0.0 {
                hessian += normal * normal.transpose() * (STIFFNESS / give);
                gradient += normal * (room * STIFFNESS / give);
            }
        } else {
            return step;
        }
    }
}
