//! Small convex quadratic programs within a box, by projected Newton steps.

use nalgebra::{Cholesky, DMatrix, DVector, Dyn};

/// Newton steps; each settles many bounds at once.
const MOST_STEPS: usize = 30;

pub(super) struct BoxSolution {
    pub x: DVector<f64>,
    /// The entries that no bound holds, and the factor of their part of the Hessian.
    pub free: Vec<usize>,
    pub factor: Cholesky<f64, Dyn>,
}

/// Minimises `g x + x H x / 2` within bounds that hold zero. None if the Hessian is not positive definite.
pub(super) fn minimize_in_box(
    hessian: &DMatrix<f64>,
    gradient: &DVector<f64>,
    bounds: &[(f64, f64)],
) -> Option<BoxSolution> {
    let value = |x: &DVector<f64>| x.dot(&(gradient + hessian * x * 0.5));
    let mut x = DVector::zeros(gradient.len());
    for count in 1.. {
        let slope = gradient + hessian * &x;
        let is_held = |i: usize| x[i] <= bounds[i].0 && slope[i] > 0.0 || x[i] >= bounds[i].1 && slope[i] < 0.0;
        let free = Vec::from_iter((0..x.len()).filter(|&i| !is_held(i) && bounds[i].0 < bounds[i].1));
        let factor = hessian.select_rows(&free).select_columns(&free).cholesky()?;
        let step = factor.solve(&-slope.select_rows(&free));
        let moved = |length: f64| {
            let mut new = x.clone();
            free.iter()
                .zip(&step)
                .for_each(|(&i, step)| new[i] = (x[i] + length * step).clamp(bounds[i].0, bounds[i].1));
            new
        };
        let is_inside = free.iter().zip(&step).all(|(&i, step)| (bounds[i].0..=bounds[i].1).contains(&(x[i] + step)));
        if is_inside && free.len() == x.len() {
            return Some(BoxSolution { x: moved(1.0), free, factor });
        }
        let now = value(&x);
        match (0..20).map(|halvings| moved(0.5_f64.powi(halvings))).find(|new| value(new) < now - 1e-12 * now.abs()) {
            Some(new) if count < MOST_STEPS => x = new,
            _ => return Some(BoxSolution { x, free, factor }),
        }
    }
    None
}
