//! Which parameters the data determines.

use nalgebra::DMatrix;

use crate::optim::{NO_INFLUENCE, Quadratic};

/// The singular value of the normalised Jacobian below which a combination of parameters is not determined.
/// Confounded ones come out at the root of the rounding error, under 1e-6, and sound ones above 1e-3.
const LEAST_SINGULAR_VALUE: f64 = 1e-4;
/// The share of a parameter's squared effect that must be left once the starts have absorbed what they can. It is
/// well above the rounding error of that subtraction.
const LEAST_UNABSORBED: f64 = 1e-10;
/// The component of an undetermined unit direction from which a parameter counts as part of it.
const LEAST_COMPONENT: f64 = 1e-2;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Verdict {
    Identifiable,
    /// It changes no prediction.
    NoInfluence,
    /// Other start states would predict the same.
    Absorbed,
    /// Other values of other parameters would predict the same.
    Confounded,
}

/// Judges each parameter from the segments' models, with the starts eliminated. `limits` are typical changes.
pub(super) fn judge(models: &[Quadratic], limits: &[f64]) -> Vec<Verdict> {
    let count = limits.len();
    let reduced = models.iter().fold(DMatrix::zeros(count, count), |sum, model| sum + model.reduce(0.0).hessian);
    let mut verdicts = Vec::from_iter((0..count).map(|i| {
        let effect: f64 = models.iter().map(|model| model.hessian[(i, i)]).sum();
        if effect * limits[i].powi(2) <= NO_INFLUENCE {
            Verdict::NoInfluence
        } else if reduced[(i, i)] <= LEAST_UNABSORBED * effect {
            Verdict::Absorbed
        } else {
            Verdict::Identifiable
        }
    }));

    let left: Vec<usize> = (0..count).filter(|&i| verdicts[i] == Verdict::Identifiable).collect();
    if left.len() > 1 {
        let correlation = |i: usize, j: usize| reduced[(i, j)] / (reduced[(i, i)].sqrt() * reduced[(j, j)].sqrt());
        // Its eigenvalues are the squared singular values of the Jacobian with columns of unit length.
        let eigen = DMatrix::from_fn(left.len(), left.len(), |i, j| correlation(left[i], left[j])).symmetric_eigen();
        for (value, direction) in eigen.eigenvalues.iter().zip(eigen.eigenvectors.column_iter()) {
            for (&index, component) in left.iter().zip(&direction) {
                if *value < LEAST_SINGULAR_VALUE.powi(2) && component.abs() > LEAST_COMPONENT {
                    verdicts[index] = Verdict::Confounded;
                }
            }
        }
    }
    verdicts
}
