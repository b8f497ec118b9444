//! How much the errors of one recording scatter the gradient of its cost, and so the fitted values.
//!
//! Each column's errors are taken as white noise plus a drift whose correlation decays exponentially. A short recording says
//! little of the drift's size and time, and the fit has absorbed its slowest part. So the scatter is a mean over many drifts, each
//! weighed by Whittle's likelihood of the frequencies that are left.

use std::f64::consts::PI;

use nalgebra::{DMatrix, DVector};

/// The slow motions that a fit absorbs from one column: a place, a speed and an acceleration.
const ABSORBED: usize = 3;
/// Every frequency up to twice this is consulted, and then this many for each factor of e.
const FREQUENCIES: usize = 24;
/// The variances of the drifts that are tried, over that of the white noise. Their times halve from twice the recording's length.
const DRIFTS: [f64; 6] = [0.15, 0.6, 2.5, 10.0, 40.0, 1e3];
/// The odds of a drift before the data is seen. They are shared among the recordings, whose disagreement shows one too.
const ODDS: f64 = 3.0;
/// The odds of a drift over those of one that is twice as fast. With even odds, a drift too slow to be seen widens every interval.
const SLOWER: f64 = 0.87;
/// A drift that adds less than this share to the variance of a mean is left out.
const NEGLIGIBLE: f64 = 1e-3;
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

/// The variance of the white noise, and that of each drift with its correlation from one row to the next.
struct Noise {
    white: f64,
    drifts: Vec<(f64, f64)>,
}

impl Series {
    /// Its part of the gradient's covariance, in a fit of `peers` recordings.
    pub fn scatter(&self, peers: usize) -> DMatrix<f64> {
        let Noise { white, drifts } = self.noise(ODDS / peers as f64);
        let variance = white + drifts.iter().map(|own| own.0).sum::<f64>();
        // For each row, half its own effect and those of the rows before, by their covariance with it.
        let mut before = &self.effects * (0.5 * variance.max(self.least_variance));
        let count = self.errors.len() as f64;
        for (own, decay) in
            drifts.into_iter().filter(|(own, decay)| own * count.min(2.0 / (1.0 - decay)) > NEGLIGIBLE * variance)
        {
            let (size, mut earlier) = (self.effects.nrows(), DVector::<f64>::zeros(self.effects.nrows()));
            for (effect, slot) in self.effects.as_slice().chunks(size).zip(before.as_mut_slice().chunks_mut(size)) {
                for ((effect, slot), earlier) in effect.iter().zip(slot).zip(earlier.as_mut_slice()) {
                    *slot += own * *earlier;
                    *earlier = decay * (*earlier + effect);
                }
            }
        }
        let half = &self.effects * before.transpose();
        &half + half.transpose()
    }

    /// The cosine of some frequencies, each with the square of the errors' cosine transform there, by Clenshaw's recurrence.
    fn powers(&self) -> Vec<(f64, f64)> {
        let count = self.errors.len();
        let waves = std::iter::successors(Some(ABSORBED), |wave| Some(wave + (wave / FREQUENCIES).max(1)));
        let cosines =
            Vec::from_iter(waves.take_while(|&wave| wave < count).map(|wave| (PI * wave as f64 / count as f64).cos()));
        let (mut last, mut older) = (vec![0.0; cosines.len()], vec![0.0; cosines.len()]);
        for error in self.errors.iter().rev() {
            older
                .iter_mut()
                .zip(&last)
                .zip(&cosines)
                .for_each(|((own, last), cosine)| *own = error + 2.0 * cosine * last - *own);
            std::mem::swap(&mut last, &mut older);
        }
        let each = cosines.into_iter().zip(last.into_iter().zip(older));
        each.map(|(cosine, (last, older))| (cosine, (1.0 + cosine) * (last - older).powi(2) / count as f64)).collect()
    }

    /// The mean of the posterior, with these odds of a drift.
    fn noise(&self, odds: f64) -> Noise {
        let (powers, count) = (self.powers(), self.errors.len() as f64);
        let freedom = powers.len() as f64;
        if freedom <= ABSORBED as f64 || powers.iter().all(|own| own.1 == 0.0) {
            let variance =
                self.errors.iter().map(|own| own * own).sum::<f64>() / (count - ABSORBED as f64).max(0.25 * count);
            return Noise {
                white: variance * (student_reach(ABSORBED as f64) / NORMAL_REACH).powi(2),
                drifts: Vec::new(),
            };
        }
        let times = std::iter::successors(Some(2.0 * count), |time| Some(0.5 * time)).take_while(|&time| time > 0.5);
        let decays = Vec::from_iter(times.map(|time| (-1.0 / time).exp()));
        // The logarithm of a drift's likelihood, with the scale integrated out, and the white noise's variance beside it.
        let judge = |size: f64, decay: f64| {
            let (mut sum, mut logarithm) = (0.0, 0.0);
            for some in powers.chunks(16) {
                let mut product = 1.0;
                for (cosine, power) in some {
                    let below = 1.0 - 2.0 * decay * cosine + decay * decay;
                    let share = below / (below + size * (1.0 - decay * decay));
                    (sum, product) = (sum + power * share, product * share);
                }
                logarithm += f64::ln(product);
            }
            (0.5 * (logarithm - freedom * f64::ln(sum)), sum / (freedom - 2.0))
        };
        let chances = Vec::from_iter((0..decays.len()).map(|index| SLOWER.powi(-(index as i32))));
        let (plain, share) = (judge(0.0, 0.0), odds / (chances.iter().sum::<f64>() * DRIFTS.len() as f64));
        let judged = Vec::from_iter(decays.iter().zip(chances).map(|(&decay, chance)| {
            DRIFTS
                .map(|size| judge(size, decay))
                .map(|(likelihood, variance)| (likelihood + (share * chance).ln(), variance))
        }));
        let best = judged.iter().flatten().map(|own| own.0).fold(plain.0, f64::max);
        let (mut total, mut drifts) = ((plain.0 - best).exp(), Vec::new());
        let mut white = total * plain.1;
        for (each, decay) in judged.iter().zip(decays) {
            let mut drift = 0.0;
            for (&(posterior, variance), size) in each.iter().zip(DRIFTS) {
                let weight = (posterior - best).exp();
                (total, white, drift) = (total + weight, white + weight * variance, drift + weight * variance * size);
            }
            drifts.push((drift, decay));
        }
        Noise { white: white / total, drifts: drifts.into_iter().map(|(own, decay)| (own / total, decay)).collect() }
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
