//! The cost of a fit: a pseudo-Huber loss of the residuals, whose weights follow the fit.

use nalgebra::{DMatrix, DVector};
use rayon::prelude::*;

use super::scatter::Series;
use super::segment::{Prediction, Segment, Setup, Sloped, Term};
use super::signal::{MEDIAN_OF_NORMAL, quantile};
use super::track::{PerUnit, Unit};
use super::{Entry, RecordingFit, farm, inertia};
use crate::optim::{BlockProblem, NO_INFLUENCE, Point, Pull, Quadratic, Wall};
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
/// The floor pins a height, so its errors are smaller than those of a place on the floor, and it says more of a size.
/// Its scale is at least this share of theirs, or the small misfit of a shape would outweigh the whole motion.
const LEAST_HEIGHT_SHARE: f64 = 0.5;
/// A start that is held has a velocity that is off by about the noise over one row, so its run drifts by about this
/// times the noise in each row. No scale is then less, or the parameters would be bent to cancel that drift.
const HELD_DRIFT: f64 = 1.0 / 3.0;
/// A segment that is more sensitive than this share of them is scaled down to match. Chaotic ones would swamp the rest.
const TAME_SHARE: f64 = 0.9;
/// The least curvature of a prior, as a share of the data's. Under clean data it would otherwise drown in rounding.
const LEAST_PULL: f64 = 1e-6;
/// Where every residual is far out, the loss is a line, whose curvature says nothing.
const LEAST_FIRMNESS: f64 = 0.25;
/// About the most derivatives that are held at one time: 128 MB of them.
const MOST_HELD: usize = 1 << 24;

pub(super) struct Objective<'a> {
    pub setup: Setup<'a>,
    pub segments: &'a [Segment<'a>],
    /// The median residual of each unit.
    scales: PerUnit,
    /// That of heights.
    height_scale: f64,
    /// That of the columns whose noise is stated, in their standard deviations.
    stated_scale: f64,
    /// The factor on each segment's cost.
    weights: Vec<f64>,
    /// For each parameter; of no weight where it has no prior.
    pulls: Vec<Pull>,
    /// The covariance of the gradient by the parameters, from the errors within each segment.
    pub scatter: DMatrix<f64>,
    /// The true curvature of the loss, as a share of that of the models, which take it for a square.
    pub firmness: f64,
}

/// What a segment's errors do to the parameters.
struct Spread {
    /// The covariance of its gradient: as it is, and had it been fitted alone.
    scatters: [DMatrix<f64>; 2],
    /// The diagonal of the loss's true curvature.
    curvatures: DVector<f64>,
}

fn residuals_of(runs: &[Prediction<f64>]) -> Vec<&[f64]> {
    runs.iter().map(|run| run.residuals.as_slice()).collect()
}

/// The curvature of a term's loss, as a share of that of the square with the same slope.
fn firmness(term: &Term, root: f64) -> f64 {
    1.0 - (1.0 - root.powi(-2)) / term.residuals.len() as f64
}

impl<'a> Objective<'a> {
    pub fn new(setup: Setup<'a>, segments: &'a [Segment<'a>]) -> Self {
        let (count, weights) = (setup.parameters.len(), vec![1.0; segments.len()]);
        let (pulls, scatter) = (vec![Pull::default(); count], DMatrix::zeros(count, count));
        Self {
            setup,
            segments,
            scales: setup.sensors.noise,
            height_scale: setup.sensors.noise[Unit::Length as usize],
            stated_scale: MEDIAN_OF_NORMAL,
            weights,
            pulls,
            scatter,
            firmness: 1.0,
        }
    }

    fn runs(&self, shared: &DVector<f64>, locals: &[(usize, &DVector<f64>)]) -> Vec<Result<Prediction<f64>>> {
        let cases = Vec::from_iter(locals.iter().map(|&(block, own)| (&self.segments[block], own)));
        match &self.setup.options.farm {
            Some(farm) => farm::predict(&**farm, self.setup, shared, &cases),
            None => cases
                .par_iter()
                .map(|(segment, own)| segment.predict(self.setup, shared.as_slice(), own.as_slice()))
                .collect(),
        }
    }

    fn sloped_runs(&self, shared: &DVector<f64>, cases: &farm::Cases) -> Vec<Result<Sloped>> {
        match &self.setup.options.farm {
            Some(farm) => farm::slopes(&**farm, self.setup, shared, cases),
            None => cases.par_iter().map(|(segment, own)| segment.sensitivities(self.setup, shared, own)).collect(),
        }
    }

    /// Runs every segment. An error is that of the first one that fails, whatever the threads did.
    pub fn predict(&self, point: &Point) -> Result<Vec<Prediction<f64>>> {
        self.runs(&point.shared, &Vec::from_iter(point.local.iter().enumerate())).into_iter().collect()
    }

    fn rescale(&mut self, runs: &[&[f64]]) {
        let typical = |sizes: &mut [f64]| quantile(sizes, 0.5).max(LEAST_SHARE_OF_TAIL * quantile(sizes, 0.9));
        let (mut sizes, mut stated, mut heights) = (self.scales.map(|_| Vec::new()), Vec::new(), Vec::new());
        for (segment, residuals) in self.segments.iter().zip(runs) {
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
            self.scales[unit] = typical(sizes).max(self.setup.sensors.resolution[unit]);
        }
        if self.segments.iter().all(|segment| segment.is_held) {
            let rows =
                self.segments.iter().map(|segment| segment.rows.len()).sum::<usize>() / self.segments.len().max(1);
            for (scale, noise) in self.scales.iter_mut().zip(&self.setup.sensors.noise) {
                *scale = scale.max(HELD_DRIFT * rows as f64 * noise);
            }
        }
        let length = &mut self.scales[Unit::Length as usize];
        let own = typical(&mut heights).max(self.setup.sensors.resolution[Unit::Length as usize]);
        if !heights.is_empty() {
            *length = if sizes[Unit::Length as usize].is_empty() { own } else { length.max(own) };
        }
        self.height_scale = own.max(LEAST_HEIGHT_SHARE * *length);
    }

    /// The median error of terms like this one, and that of their sensor.
    fn typical(&self, term: &Term) -> (f64, f64) {
        match term.deviation {
            Some(deviation) => (deviation * self.stated_scale, deviation * MEDIAN_OF_NORMAL),
            None if term.is_height => (self.height_scale, self.setup.sensors.noise[term.unit as usize]),
            None => (self.scales[term.unit as usize], self.setup.sensors.noise[term.unit as usize]),
        }
    }

    /// The scale of a term's residuals, and the factor by which the loss tames them.
    fn taming(&self, term: &Term, residuals: &[f64]) -> (f64, f64) {
        let (scale, noise) = self.typical(term);
        let scale = if term.is_head { noise.clamp(scale / MOST_HEAD_WEIGHT, scale) } else { scale };
        (scale, (1.0 + (term.size(residuals) / (KNEE * scale)).powi(2)).sqrt())
    }

    /// The cost of each segment, from its run.
    pub fn costs_of(&self, runs: &[Prediction<f64>]) -> Vec<f64> {
        let each = self.segments.iter().zip(runs).zip(&self.weights);
        each.map(|((segment, run), weight)| weight * self.total_loss(segment, &run.residuals)).collect()
    }

    fn total_loss(&self, segment: &Segment, residuals: &[f64]) -> f64 {
        let loss = |term: &Term| {
            let (scale, root) = self.taming(term, residuals);
            // This is knee² (root - 1), without the cancellation.
            term.residuals.len() as f64 * (term.size(residuals) / scale).powi(2) / (1.0 + root)
        };
        segment.terms.iter().map(loss).sum()
    }

    /// Takes the scales from a point, and returns each segment's cost there.
    pub fn scaled_costs(&mut self, point: &Point) -> Result<Vec<f64>> {
        let runs = self.predict(point)?;
        self.rescale(&residuals_of(&runs));
        Ok(self.segments.iter().zip(&runs).map(|(segment, run)| self.total_loss(segment, &run.residuals)).collect())
    }

    pub fn total_cost(&self, point: &Point) -> f64 {
        self.costs(&point.shared, &Vec::from_iter(point.local.iter().enumerate())).iter().sum()
    }

    /// Whether `challenger` predicts the segments better than `holder` does.
    pub fn prefers(&mut self, challenger: &Point, holder: &Point) -> bool {
        let held = self.scaled_costs(holder).map_or(f64::INFINITY, |costs| costs.iter().sum());
        self.total_cost(challenger) < held
    }

    /// How many times its sensor's noise the median error is, at most.
    pub fn excess(&self) -> f64 {
        let ratios = self.scales.iter().zip(&self.setup.sensors.noise).map(|(scale, noise)| scale / noise);
        ratios.fold(self.stated_scale / MEDIAN_OF_NORMAL, f64::max)
    }

    /// How some segments fared, on the scales of this objective.
    pub fn recording_fits(
        &self,
        segments: &[Segment],
        runs: &[Prediction<f64>],
        starts: &[DVector<f64>],
        held_out: bool,
    ) -> Vec<Entry> {
        let entry = |((segment, run), start): ((&Segment, &Prediction<f64>), &DVector<f64>)| {
            let relative = segment.terms.iter().map(|term| {
                let (scale, noise) = self.typical(term);
                term.size(&run.residuals) / scale.max(noise)
            });
            let fit = RecordingFit {
                name: segment.name().to_owned(),
                held_out,
                relative_error: relative.sum::<f64>() / segment.terms.len().max(1) as f64,
                misfits: self.setup.misfits(std::slice::from_ref(segment), std::slice::from_ref(run)),
            };
            (segment.log.index, fit, start.clone(), DMatrix::zeros(start.len(), self.pulls.len()))
        };
        segments.iter().zip(runs).zip(starts).map(entry).collect()
    }

    fn linearized(&self, segment: &Segment, run: Sloped) -> Result<(Quadratic, Spread)> {
        let (residuals, mut slopes) = (&run.residuals[..], run.slopes);
        // Weighted so that least squares has the gradient of the loss.
        let mut weighted = DVector::from_column_slice(residuals);
        for term in &segment.terms {
            let (scale, root) = self.taming(term, residuals);
            let factor = (scale * scale * root).recip().sqrt();
            slopes.columns_range_mut(term.residuals.clone()).scale_mut(factor);
            weighted.rows_range_mut(term.residuals.clone()).scale_mut(factor);
        }
        let model = Quadratic {
            cost: self.total_loss(segment, residuals),
            gradient: &slopes * &weighted,
            hessian: &slopes * slopes.transpose(),
            metric: segment.start.metric(&self.scales),
        };
        if !(model.cost.is_finite() && model.hessian.iter().all(|entry| entry.is_finite())) {
            let remedy = "check the units of its values, and cut a chaotic recording into shorter ones";
            return Err(Error::Run(format!("{}: the errors or their derivatives overflow; {remedy}", segment.name())));
        }
        let (reduced, count) = (model.reduce(0.0), self.pulls.len());
        let own = slopes.rows(count, slopes.nrows() - count);
        let (effects, left) =
            (slopes.rows(0, count) + reduced.following.tr_mul(&own), weighted + own.tr_mul(&reduced.step));
        let as_it_is = self.scatter_of(segment, residuals, &effects, &left);
        // A prior that pulls against the data must not make the data look worse, and so pull harder.
        let alone = match self.setup.parameters.iter().any(|own| own.prior.is_some()) {
            true => self.scatter_of(segment, residuals, &effects, &(left + effects.tr_mul(&reduced.best_step()))),
            false => as_it_is.clone(),
        };
        let mut curvatures = DVector::zeros(count);
        for term in &segment.terms {
            let share = firmness(term, self.taming(term, residuals).1);
            for residual in term.residuals.clone() {
                curvatures.cmpy(share, &effects.column(residual), &effects.column(residual), 1.0);
            }
        }
        Ok((model, Spread { scatters: [as_it_is, alone], curvatures }))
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
            let roots = Vec::from_iter(terms().map(|term| self.taming(term, residuals).1));
            // The mean curvature of the loss, over that of a square.
            let curvatures = terms().zip(&roots).map(|(term, root)| firmness(term, *root) / root);
            let curvature = curvatures.sum::<f64>() / roots.len() as f64;
            let series = Series {
                errors: places
                    .iter()
                    .zip(&roots)
                    .map(|(place, root)| left[place.1] / (root.sqrt() * curvature))
                    .collect(),
                effects: DMatrix::from_fn(effects.nrows(), places.len(), |i, j| {
                    effects[(i, places[j].1)] / roots[j].sqrt()
                }),
                least_variance: segment.terms[places[0].0].deviation.map_or(0.0, |_| self.stated_scale.powi(-2)),
            };
            sum += series.scatter(self.segments.len());
        }
        sum
    }

    /// Weighs each prior as its deviation says, against data whose gradient has this covariance.
    fn weigh_priors(&mut self, curvatures: &DVector<f64>, scatter: &DMatrix<f64>, limits: &DVector<f64>) {
        for (index, parameter) in self.setup.parameters.iter().enumerate() {
            let Some((mean, deviation)) = parameter.prior else { continue };
            let is_felt = curvatures[index] * limits[index].powi(2) > NO_INFLUENCE;
            // The cost overstates what the data knows by this factor.
            let excess = if is_felt { scatter[(index, index)] / curvatures[index] } else { 1.0 };
            let least = (LEAST_PULL * curvatures[index]).max(1e2 * NO_INFLUENCE / limits[index].powi(2));
            self.pulls[index] = Pull { mean, weight: (excess / (deviation * deviation)).max(least) };
        }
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
        let cases = Vec::from_iter(self.segments.iter().zip(&point.local));
        let numbers = cases.iter().map(|(segment, own)| segment.residual_count() * (point.shared.len() + own.len()));
        let rounds = numbers.sum::<usize>().div_ceil(MOST_HELD).max(1);
        // The scales come from all the residuals, so more than one round needs a run without derivatives first.
        if rounds > 1 {
            self.rescale(&residuals_of(&self.predict(point)?));
        }
        let (mut models, mut spreads) = (Vec::new(), Vec::new());
        for cases in cases.chunks(cases.len().div_ceil(rounds).max(1)) {
            let runs = self.sloped_runs(&point.shared, cases).into_iter().collect::<Result<Vec<_>>>()?;
            if rounds == 1 {
                self.rescale(&Vec::from_iter(runs.iter().map(|run| run.residuals.as_slice())));
            }
            let each = runs.into_par_iter().zip(cases).map(|(run, (segment, _))| self.linearized(segment, run));
            for own in each.collect::<Vec<_>>() {
                let (model, spread) = own?;
                models.push(model);
                spreads.push(spread);
            }
        }
        let limits = self.step_limits(&point.shared);
        self.tame(&models, &limits);
        models.iter_mut().zip(&self.weights).for_each(|(model, &weight)| model.scale(weight));
        let [scatter, alone] = [0, 1].map(|kind| {
            let parts = spreads.iter().zip(&self.weights).map(|(own, weight)| &own.scatters[kind] * (weight * weight));
            parts.fold(DMatrix::zeros(limits.len(), limits.len()), |sum, part| sum + part)
        });
        let squared = models.iter().fold(&limits * 0.0, |sum, model| sum + model.reduce(0.0).hessian.diagonal());
        let firm =
            spreads.iter().zip(&self.weights).fold(&limits * 0.0, |sum, (own, weight)| sum + &own.curvatures * *weight);
        let felt = (0..limits.len()).filter(|&i| squared[i] * limits[i].powi(2) > NO_INFLUENCE);
        (self.scatter, self.firmness) =
            (scatter, felt.map(|i| firm[i] / squared[i]).fold(1.0, f64::min).max(LEAST_FIRMNESS));
        self.weigh_priors(&squared, &alone, &limits);
        Ok(models)
    }

    fn costs(&self, shared: &DVector<f64>, locals: &[(usize, &DVector<f64>)]) -> Vec<f64> {
        let costs = locals.par_iter().zip(self.runs(shared, locals)).map(|(&(block, _), run)| {
            let cost = run.map(|run| self.weights[block] * self.total_loss(&self.segments[block], &run.residuals));
            // A trial that cannot be simulated is a step too far, not a failed fit.
            cost.ok().filter(|cost| cost.is_finite()).unwrap_or(f64::INFINITY)
        });
        costs.collect()
    }

    fn pulls(&self) -> &[Pull] {
        &self.pulls
    }

    fn walls(&self, shared: &DVector<f64>) -> Vec<Wall> {
        inertia::walls(self.setup, shared).into_iter().map(|(_, wall)| wall).collect()
    }

    fn step_limits(&self, shared: &DVector<f64>) -> DVector<f64> {
        DVector::from_fn(shared.len(), |index, _| self.setup.parameters[index].step_limit(shared[index]))
    }
}
