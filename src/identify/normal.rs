//! The normal equations of one recording, and what its errors do to the parameters.

use nalgebra::{DMatrix, DVector};

use super::loss::{LEAST_FIRMNESS, Loss, UNEXPLAINED, firmness};
use super::run::Sloped;
use super::scatter::{NORMAL_REACH, Series, student_reach};
use super::segment::{Segment, with_places};
use crate::optim::{Link, Quadratic};
use crate::{Error, Result};

/// From this many segments on, how they disagree tells of a recording's errors. Their residuals alone say too little,
/// since each start absorbs the slow errors.
const MANY_SEGMENTS: usize = 8;

/// What a recording's errors do to the parameters.
pub(super) struct Spread {
    /// The covariance of its gradient: as it is, and had it been fitted alone.
    pub scatters: [DMatrix<f64>; 2],
    /// The diagonal of the loss's true curvature.
    pub curvatures: DVector<f64>,
}

/// What the recordings of one linearisation share.
pub(super) struct Normal<'a> {
    pub loss: &'a Loss<'a>,
    pub parameters: usize,
    pub has_priors: bool,
    /// The segments of all the recordings.
    pub peers: usize,
}

/// Weighs the residuals and their slopes so that least squares has the gradient of the loss, and returns the former.
fn weigh(loss: &Loss, segment: &Segment, Sloped { prediction, slopes }: &mut Sloped) -> DVector<f64> {
    let mut weighted = DVector::from_column_slice(&prediction.residuals);
    for term in segment.terms_and_ties() {
        let (factor, rows) = (loss.weighing(term, &prediction.residuals), slopes.nrows());
        slopes.as_mut_slice()[term.residuals.start * rows..term.residuals.end * rows]
            .iter_mut()
            .for_each(|x| *x *= factor);
        weighted.as_mut_slice()[term.residuals.clone()].iter_mut().for_each(|x| *x *= factor);
    }
    weighted
}

impl Normal<'_> {
    /// The model of the recording that has these segments. The slopes of their runs are left weighed.
    pub fn equations(&self, chain: &[Segment], runs: &mut [Sloped]) -> Result<(Quadratic, Spread)> {
        let (loss, count) = (self.loss, self.parameters);
        let (mut cost, mut links, mut metric, mut weighted) = (0.0, Vec::new(), Vec::new(), Vec::new());
        for ((segment, places), run) in with_places(chain).zip(&mut *runs) {
            let (residuals, own) =
                (weigh(loss, segment, run), places.start..places.start + segment.start.freedom_count());
            cost += loss.of_segment(segment, &run.prediction.residuals);
            links.push(Link { own, gradient: &run.slopes * &residuals, hessian: &run.slopes * run.slopes.transpose() });
            metric.extend(segment.start.metric(&loss.scales).iter());
            weighted.push(residuals);
        }
        if !(cost.is_finite() && links.iter().flat_map(|link| &link.hessian).all(|entry| entry.is_finite())) {
            let remedy = "check the units of its values, and cut a chaotic recording into shorter ones";
            return Err(Error::Run(format!("{}: the errors or their derivatives overflow; {remedy}", chain[0].name())));
        }
        let model = Quadratic { cost, links, metric: DVector::from_vec(metric) };

        let reduced = model.reduce(0.0);
        // A prior that pulls against the data must not make the data look worse, and so pull harder.
        let own_step = self.has_priors.then(|| reduced.best_step());
        let zeros = DMatrix::zeros(count, count);
        let (mut scatters, mut curvatures, mut shares) =
            ([zeros.clone(), zeros], DVector::zeros(count), [Vec::new(), Vec::new()]);
        let mut squared = DVector::zeros(count);
        for (((segment, places), run), weighted) in with_places(chain).zip(&*runs).zip(weighted) {
            let (residuals, own) = (&run.prediction.residuals, run.slopes.rows(count, places.len()));
            let effects = run.slopes.rows(0, count) + reduced.following.rows_range(places.clone()).transpose() * own;
            let left = weighted + own.tr_mul(&reduced.step.rows_range(places));
            let alone = own_step.as_ref().map(|step| &left + effects.tr_mul(step));
            for (kind, left) in [Some(left), alone].into_iter().flatten().enumerate() {
                scatters[kind] += self.scatter_of(segment, residuals, &effects, &left);
                shares[kind].push(&effects * left);
            }
            squared += effects.component_mul(&effects).column_sum();
            for term in segment.terms_and_ties() {
                let share = firmness(term, loss.taming(term, residuals).1);
                for effect in term.residuals.clone().map(|residual| effects.column(residual)) {
                    curvatures.cmpy(share, &effect, &effect, 1.0);
                }
            }
        }
        for (scatter, shares) in scatters.iter_mut().zip(&shares).filter(|(_, shares)| shares.len() >= MANY_SEGMENTS) {
            // The models take the loss for a square, and so overstate how firmly it holds the parameters.
            let firm = curvatures.iter().zip(&squared).map(|(own, squared)| own / squared).fold(1.0, f64::min);
            *scatter = disagreement(shares) / firm.max(LEAST_FIRMNESS).powi(2);
        }
        if !self.has_priors {
            scatters[1] = scatters[0].clone();
        }
        Ok((model, Spread { scatters, curvatures }))
    }

    /// The covariance of a segment's gradient, from the weighted `effects` of the parameters and residuals that are `left`.
    fn scatter_of(
        &self,
        segment: &Segment,
        residuals: &[f64],
        effects: &DMatrix<f64>,
        left: &DVector<f64>,
    ) -> DMatrix<f64> {
        let mut sum = DMatrix::zeros(effects.nrows(), effects.nrows());
        for places in segment.columns().iter().filter(|places| !places.is_empty()) {
            let terms = || places.iter().map(|&(term, _)| &segment.terms[term]);
            let roots = Vec::from_iter(terms().map(|term| self.loss.taming(term, residuals).1));
            // The mean curvature of the loss, over that of a square.
            let curvatures = terms().zip(&roots).map(|(term, root)| firmness(term, *root) / root);
            let curvature = curvatures.sum::<f64>() / roots.len() as f64;
            // The first rows weigh more, which a drifting sensor does not earn. An error of the model does: it starts from nothing.
            let heads =
                terms().map(|term| (self.loss.typical(term).0 / self.loss.taming(term, residuals).0).min(UNEXPLAINED));
            let heads = Vec::from_iter(heads);
            let series = Series {
                errors: (0..places.len())
                    .map(|j| left[places[j].1] / (roots[j].sqrt() * curvature * heads[j]))
                    .collect(),
                effects: DMatrix::from_fn(effects.nrows(), places.len(), |i, j| {
                    effects[(i, places[j].1)] * heads[j] / roots[j].sqrt()
                }),
                least_variance: segment.terms[places[0].0].deviation.map_or(0.0, |_| self.loss.stated_scale.powi(-2)),
            };
            sum += series.scatter(self.peers);
        }
        sum
    }
}

/// The covariance of a sum of consecutive shares of a gradient. Neighbours are tied, so their covariance counts too, by
/// half, which keeps the result positive (Newey and West, 1987).
fn disagreement(shares: &[DVector<f64>]) -> DMatrix<f64> {
    let (count, mut shares) = (shares.len(), DMatrix::from_columns(shares));
    let mean = shares.column_mean();
    shares.column_iter_mut().for_each(|mut own| own -= &mean);
    let neighbours = shares.columns(0, count - 1) * shares.columns(1, count - 1).transpose();
    // A few segments may hold most of what is known. They count by Satterthwaite's rule, and the fit has absorbed two.
    let effective = shares.row_iter().map(|own| own.norm_squared().powi(2) / own.map(|x| x.powi(4)).sum());
    let effective = effective.fold(count as f64, f64::min).max(3.0);
    let widening = (student_reach(effective) / NORMAL_REACH).powi(2) * effective / (effective - 2.0);
    (&shares * shares.transpose() + (&neighbours + neighbours.transpose()) * 0.5) * widening
}
