//! The cost of a fit: a pseudo-Huber loss of the residuals, whose weights follow the fit.

use nalgebra::DVector;
use rayon::prelude::*;

use super::segment::{Prediction, Segment, Setup, Term};
use super::signal::{Sensors, quantile};
use super::track::{PerUnit, Unit};
use crate::optim::{BlockProblem, NO_INFLUENCE, Point, Quadratic};
use crate::{Error, Result};

/// The residual, in medians, at which the loss turns from a square to a line. For normal noise two medians are 1.35
/// standard deviations, Huber's choice.
const KNEE: f64 = 2.0;
/// The first rows weigh at most this many times more than the rest: enough to pin a start, and no more, so that the
/// normal equations keep their digits.
const MOST_HEAD_WEIGHT: f64 = 1e3;
/// The scale is at least this share of the 90th percentile. Where most rows match exactly, as those of a body at
/// rest do, the median says nothing.
const LEAST_SHARE_OF_TAIL: f64 = 0.05;
/// A segment that is more sensitive than this share of them is scaled down to match. Chaotic ones would swamp the rest.
const TAME_SHARE: f64 = 0.9;

pub(super) struct Objective<'a> {
    setup: Setup<'a>,
    segments: &'a [Segment<'a>],
    sensors: &'a Sensors,
    /// The median residual.
    scales: PerUnit,
    /// The factor on each segment's cost.
    weights: Vec<f64>,
}

/// The size of a term's residuals, as that of one component.
fn size(term: &Term, residuals: &[f64]) -> f64 {
    (residuals[term.residuals.clone()].iter().map(|r| r * r).sum::<f64>() / term.residuals.len() as f64).sqrt()
}

impl<'a> Objective<'a> {
    pub fn new(setup: Setup<'a>, segments: &'a [Segment<'a>], sensors: &'a Sensors) -> Self {
        Self { setup, segments, sensors, scales: sensors.noise, weights: vec![1.0; segments.len()] }
    }

    /// Runs every segment. An error is that of the first one that fails, whatever the threads did.
    pub fn predict(&self, point: &Point) -> Result<Vec<Prediction<f64>>> {
        let runs = self.segments.par_iter().zip(&point.local);
        let runs = runs.map(|(segment, own)| segment.predict(self.setup, point.shared.as_slice(), own.as_slice()));
        runs.collect::<Vec<_>>().into_iter().collect()
    }

    /// The size of every term's residuals, by unit.
    pub fn sizes(&self, predictions: &[Prediction<f64>]) -> [Vec<f64>; Unit::ALL.len()] {
        let mut sizes = Unit::ALL.map(|_| Vec::new());
        for (segment, prediction) in self.segments.iter().zip(predictions) {
            segment.terms.iter().for_each(|term| sizes[term.unit as usize].push(size(term, &prediction.residuals)));
        }
        sizes
    }

    fn rescale(&mut self, predictions: &[Prediction<f64>]) {
        for (unit, mut sizes) in self.sizes(predictions).into_iter().enumerate() {
            let least = (LEAST_SHARE_OF_TAIL * quantile(&mut sizes, 0.9)).max(self.sensors.resolution[unit]);
            self.scales[unit] = quantile(&mut sizes, 0.5).max(least);
        }
    }

    /// A term's loss, and the weight of its squared residuals in the least squares that has the same gradient.
    fn loss(&self, term: &Term, residuals: &[f64]) -> (f64, f64) {
        let (scale, noise) = (self.scales[term.unit as usize], self.sensors.noise[term.unit as usize]);
        let scale = if term.is_head { noise.clamp(scale / MOST_HEAD_WEIGHT, scale) } else { scale };
        let squared = (size(term, residuals) / scale).powi(2);
        let root = (1.0 + squared / (KNEE * KNEE)).sqrt();
        // This is knee² (root - 1), without the cancellation.
        (term.residuals.len() as f64 * squared / (1.0 + root), (scale * scale * root).recip())
    }

    fn total_loss(&self, segment: &Segment, residuals: &[f64]) -> f64 {
        segment.terms.iter().map(|term| self.loss(term, residuals).0).sum()
    }

    /// Whether `challenger` predicts the segments better than `holder` does.
    pub fn prefers(&mut self, challenger: &Point, holder: &Point) -> bool {
        let Ok(challenger) = self.predict(challenger) else { return false };
        let Ok(holder) = self.predict(holder) else { return true };
        self.rescale(&holder);
        let cost = |runs: &[Prediction<f64>]| -> f64 {
            self.segments.iter().zip(runs).map(|(segment, run)| self.total_loss(segment, &run.residuals)).sum()
        };
        cost(&challenger) < cost(&holder)
    }

    fn quadratic(&self, index: usize, point: &Point, residuals: &[f64]) -> Result<Quadratic> {
        let segment = &self.segments[index];
        let mut slopes = segment.sensitivities(self.setup, &point.shared, &point.local[index])?;
        let mut weighted = DVector::from_column_slice(residuals);
        for term in &segment.terms {
            let factor = self.loss(term, residuals).1.sqrt();
            slopes.columns_range_mut(term.residuals.clone()).scale_mut(factor);
            weighted.rows_range_mut(term.residuals.clone()).scale_mut(factor);
        }
        let model = Quadratic {
            cost: self.total_loss(segment, residuals),
            gradient: &slopes * weighted,
            hessian: &slopes * slopes.transpose(),
            metric: segment.start.metric(&self.scales),
        };
        if !(model.cost.is_finite() && model.hessian.iter().all(|entry| entry.is_finite())) {
            let remedy = "check the units of its values, and cut a chaotic recording into shorter ones";
            return Err(Error::Run(format!("{}: the errors or their derivatives overflow; {remedy}", segment.name())));
        }
        Ok(model)
    }

    /// Sets the weights so that no segment is far more sensitive to a parameter, for its length, than the others.
    fn tame(&mut self, models: &[Quadratic], limits: &DVector<f64>) {
        self.weights.fill(1.0);
        for (index, limit) in limits.iter().enumerate() {
            let each = models.iter().zip(self.segments).map(|(model, segment)| {
                model.hessian[(index, index)] * limit * limit / segment.terms.len().max(1) as f64
            });
            let sensitivities: Vec<f64> = each.collect();
            // Only those that the parameter acts on are compared, or the few that show it would lose their say.
            let mut felt: Vec<f64> = sensitivities.iter().copied().filter(|&each| each > NO_INFLUENCE).collect();
            let most = quantile(&mut felt, TAME_SHARE).max(NO_INFLUENCE);
            for (weight, sensitivity) in self.weights.iter_mut().zip(sensitivities).filter(|(_, each)| *each > most) {
                *weight = weight.min(most / sensitivity);
            }
        }
    }
}

impl BlockProblem for Objective<'_> {
    fn linearize(&mut self, point: &Point) -> Result<Vec<Quadratic>> {
        let predictions = self.predict(point)?;
        self.rescale(&predictions);
        let models =
            predictions.par_iter().enumerate().map(|(index, run)| self.quadratic(index, point, &run.residuals));
        let mut models = models.collect::<Vec<_>>().into_iter().collect::<Result<Vec<_>>>()?;
        self.tame(&models, &self.step_limits(&point.shared));
        models.iter_mut().zip(&self.weights).for_each(|(model, &weight)| model.scale(weight));
        Ok(models)
    }

    fn cost(&self, block: usize, shared: &DVector<f64>, local: &DVector<f64>) -> f64 {
        let segment = &self.segments[block];
        let run = segment.predict(self.setup, shared.as_slice(), local.as_slice());
        let cost = run.map(|run| self.weights[block] * self.total_loss(segment, &run.residuals));
        // A trial that cannot be simulated is a step too far, not a failed fit.
        cost.ok().filter(|cost| cost.is_finite()).unwrap_or(f64::INFINITY)
    }

    fn step_limits(&self, shared: &DVector<f64>) -> DVector<f64> {
        DVector::from_fn(shared.len(), |index, _| self.setup.parameters[index].step_limit(shared[index]))
    }
}
