//! How much the errors of one recording scatter the gradient of its cost, and so the fitted values.
//!
//! Each column's errors are taken as white noise plus a part whose correlation decays exponentially. Both are
//! estimated from the residuals, which understate them: the fit has absorbed the slowest errors.

use nalgebra::{DMatrix, DVector};

/// The slow motions that a fit absorbs from one column: a place, a speed and an acceleration.
const ABSORBED: f64 = 3.0;
/// The observed correlation time is raised by the exponential of this times the share of the independent samples that
/// was absorbed, up to [`MOST_RAISE`]. Both were chosen for a coverage near 95% on synthetic autoregressive noise.
const RAISE: f64 = 5.0;
const MOST_RAISE: f64 = 2.5;
/// The 97.5th percentile of the normal distribution.
pub(super) const NORMAL_REACH: f64 = 1.959_964;

/// The 97.5th percentile of Student's distribution, by Fisher's expansion; within 1% from two degrees of freedom on.
pub(super) fn student_reach(freedom: f64) -> f64 {
    let terms = [NORMAL_REACH, 2.372_272, 2.822_499, 2.555_850, 1.589_534];
    if freedom < 2.0 { 12.706 } else { terms.iter().rev().fold(0.0, |sum, term| sum / freedom + term) }
}

/// The errors of one column, in the order of time.
pub(super) struct Series {
    /// In units of their scale, with glitches tamed as the loss tames them.
    pub errors: Vec<f64>,
    /// A column for each: how one unit of it moves the gradient.
    pub effects: DMatrix<f64>,
    /// The variance of one, where its noise is stated; else zero.
    pub least_variance: f64,
}

impl Series {
    /// Its part of the gradient's covariance. That is widened for how poorly it is known, which matters less the more
    /// `peers`, recordings, there are.
    pub fn scatter(&self, peers: usize) -> DMatrix<f64> {
        let count = self.errors.len() as f64;
        let (neighbours, memory) = self.correlation();
        let run = 1.0 + 2.0 * memory;
        let mut sum = &self.effects * self.effects.transpose();
        if memory > 0.0 {
            let decay = 1.0 - neighbours / (memory * (RAISE * ABSORBED * (run - 1.0) / count).min(MOST_RAISE).exp());
            let (mut earlier, mut before) = (DVector::zeros(sum.nrows()), self.effects.clone());
            for (effect, mut slot) in self.effects.column_iter().zip(before.column_iter_mut()) {
                slot.copy_from(&earlier);
                earlier *= decay;
                earlier += effect;
            }
            let cross = &self.effects * before.transpose() * neighbours;
            sum += &cross + cross.transpose();
        }
        let variance = self.lagged(0) / (count - ABSORBED * run).max(0.25 * count);
        let freedom = (count / if memory > 0.0 { 2.0 * run } else { 1.0 } - ABSORBED).max(ABSORBED);
        let widening = (student_reach(freedom * peers as f64) / NORMAL_REACH).powi(2);
        sum * (variance * widening).max(self.least_variance)
    }

    fn lagged(&self, lag: usize) -> f64 {
        self.errors.iter().zip(&self.errors[lag..]).map(|(a, b)| a * b).sum()
    }

    /// The correlation of neighbours, and the sum of the correlations up to the first that is not positive. Zeros
    /// where chance explains the former.
    fn correlation(&self) -> (f64, f64) {
        let (count, total) = (self.errors.len(), self.lagged(0));
        if count < 4 || self.lagged(1) <= total / (count as f64).sqrt() {
            return (0.0, 0.0);
        }
        // Lags grow geometrically, so that the time stays nearly linear in the length.
        let lags = std::iter::successors(Some(1_usize), |lag| Some(lag + (lag / 2).max(1)));
        let parts =
            lags.take_while(|lag| 2 * lag < count).map(|lag| self.lagged(lag) / total * (lag / 2).max(1) as f64);
        (self.lagged(1) / total, parts.take_while(|&part| part > 0.0).sum())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn students_percentiles_match_the_table() {
        for (freedom, table) in [(2.0, 4.303), (3.0, 3.182), (9.0, 2.262), (120.0, 1.980)] {
            assert!((student_reach(freedom) / table - 1.0).abs() < 0.01);
        }
    }
}
