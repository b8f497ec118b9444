//! The pseudo-Huber loss of the residuals, whose scales follow the fit.

use super::segment::{Segment, Term};
use super::signal::{MEDIAN_OF_NORMAL, Sensors, quantile};
use super::track::{PerUnit, Unit};

/// The residual, in medians, at which the loss turns from a square to a line. For normal noise two medians are 1.35
/// standard deviations, Huber's choice.
const KNEE: f64 = 2.0;
/// The first rows weigh at most this many times more than the rest: enough to pin a start, and no more, so that the
/// normal equations keep their digits.
const MOST_HEAD_WEIGHT: f64 = 1e3;
/// The scale is at least this share of the 90th percentile. Where most rows match exactly, as those of a body at
/// rest do, the median says nothing.
const LEAST_SHARE_OF_TAIL: f64 = 0.05;
/// The floor pins a height, so its errors are smaller than those of a place on the floor, and it says more of a size.
/// Its scale is at least this share of theirs, or the small misfit of a shape would outweigh the whole motion.
const LEAST_HEIGHT_SHARE: f64 = 0.5;
/// A start that is held has a velocity that is off by about the noise over one row, so its run drifts by about this
/// times the noise in each row. No scale is then less, or the parameters would be bent to cancel that drift.
const HELD_DRIFT: f64 = 1.0 / 3.0;
/// Where every residual is far out, the loss is a line, whose curvature says nothing.
pub(super) const LEAST_FIRMNESS: f64 = 0.25;
/// A fit whose error is this many times the noise has something left to explain.
pub(super) const UNEXPLAINED: f64 = 3.0;

#[derive(Clone)]
pub(super) struct Loss<'a> {
    sensors: &'a Sensors,
    /// The median residual of each unit.
    pub scales: PerUnit,
    /// That of heights.
    height_scale: f64,
    /// That of the columns whose noise is stated, in their standard deviations.
    pub stated_scale: f64,
}

/// The curvature of a term's loss, as a share of that of the square with the same slope.
pub(super) fn firmness(term: &Term, root: f64) -> f64 {
    1.0 - (1.0 - root.powi(-2)) / term.residuals.len() as f64
}

impl<'a> Loss<'a> {
    /// On the scale of the sensors' noise.
    pub fn new(sensors: &'a Sensors) -> Self {
        let height_scale = sensors.noise[Unit::Length as usize];
        Self { sensors, scales: sensors.noise, height_scale, stated_scale: MEDIAN_OF_NORMAL }
    }

    /// Takes the scales from the residuals of some segments.
    pub fn rescale(&mut self, segments: &[Segment], runs: &[&[f64]]) {
        let typical = |sizes: &mut [f64]| quantile(sizes, 0.5).max(LEAST_SHARE_OF_TAIL * quantile(sizes, 0.9));
        let (mut sizes, mut stated, mut heights) = (self.scales.map(|_| Vec::new()), Vec::new(), Vec::new());
        for (segment, residuals) in segments.iter().zip(runs) {
            for term in &segment.terms {
                match term.deviation {
                    Some(deviation) => stated.push(term.size(residuals) / deviation),
                    None if term.is_height => heights.push(term.size(residuals)),
                    None => sizes[term.unit as usize].push(term.size(residuals)),
                }
            }
        }
        self.stated_scale = typical(&mut stated).max(MEDIAN_OF_NORMAL);
        for (unit, sizes) in sizes.iter_mut().enumerate().filter(|(_, sizes)| !sizes.is_empty()) {
            self.scales[unit] = typical(sizes).max(self.sensors.resolution[unit]);
        }
        if segments.iter().all(|segment| segment.is_held) {
            let rows = segments.iter().map(|segment| segment.rows.len()).sum::<usize>() / segments.len().max(1);
            for (scale, noise) in self.scales.iter_mut().zip(&self.sensors.noise) {
                *scale = scale.max(HELD_DRIFT * rows as f64 * noise);
            }
        }
        let length = &mut self.scales[Unit::Length as usize];
        let own = typical(&mut heights).max(self.sensors.resolution[Unit::Length as usize]);
        if !heights.is_empty() {
            *length = if sizes[Unit::Length as usize].is_empty() { own } else { length.max(own) };
        }
        self.height_scale = own.max(LEAST_HEIGHT_SHARE * *length);
        // What is not measured may still be tied. It takes the least exact of the scales, as if all units were alike.
        let loosest = self.measured().map(|unit| self.scales[unit]).fold(0.0, f64::max);
        for (scale, _) in self.scales.iter_mut().zip(self.sensors.is_measured).filter(|(_, is_measured)| !is_measured) {
            *scale = scale.max(loosest);
        }
    }

    /// The median error of terms like this one, and that of their sensor.
    pub fn typical(&self, term: &Term) -> (f64, f64) {
        match term.deviation {
            Some(deviation) => (deviation * self.stated_scale, deviation * MEDIAN_OF_NORMAL),
            None if term.is_height => (self.height_scale, self.sensors.noise[term.unit as usize]),
            None => (self.scales[term.unit as usize], self.sensors.noise[term.unit as usize]),
        }
    }

    /// The scale of a term's residuals, and the factor by which the loss tames them.
    pub fn taming(&self, term: &Term, residuals: &[f64]) -> (f64, f64) {
        let (scale, noise) = self.typical(term);
        let scale = if term.is_head { noise.clamp(scale / MOST_HEAD_WEIGHT, scale) } else { scale };
        (scale, (1.0 + (term.size(residuals) / (KNEE * scale)).powi(2)).sqrt())
    }

    /// The factor that makes least squares on a term's residuals have the gradient of its loss.
    pub fn weighing(&self, term: &Term, residuals: &[f64]) -> f64 {
        let (scale, root) = self.taming(term, residuals);
        (term.weight / (scale * scale * root)).sqrt()
    }

    pub fn of_term(&self, term: &Term, residuals: &[f64]) -> f64 {
        let (scale, root) = self.taming(term, residuals);
        // This is knee² (root - 1), without the cancellation.
        term.weight * term.residuals.len() as f64 * (term.size(residuals) / scale).powi(2) / (1.0 + root)
    }

    pub fn of_segment(&self, segment: &Segment, residuals: &[f64]) -> f64 {
        segment.terms_and_ties().map(|term| self.of_term(term, residuals)).sum()
    }

    /// How many times its sensor's noise the median error is, at most.
    pub fn excess(&self) -> f64 {
        let ratios = self.measured().map(|unit| self.scales[unit] / self.sensors.noise[unit]);
        ratios.fold(self.stated_scale / MEDIAN_OF_NORMAL, f64::max)
    }

    /// The median error as a share of the motion, at most.
    pub fn share_of_motion(&self) -> f64 {
        self.measured().map(|unit| self.scales[unit] / self.sensors.range[unit]).fold(0.0, f64::max)
    }

    fn measured(&self) -> impl Iterator<Item = usize> {
        (0..self.scales.len()).filter(|&unit| self.sensors.is_measured[unit])
    }
}
