//! The cost of a fit, as a problem for the solver. Each recording is one block.

use std::ops::Range;
use std::sync::Arc;

use nalgebra::{DMatrix, DVector};
use rayon::prelude::*;

use super::loss::{LEAST_FIRMNESS, Loss};
use super::normal::Normal;
use super::run::{Counts, Prediction, Sloped};
use super::segment::{Segment, Setup, chains, with_places};
use super::signal::quantile;
use super::{farm, walls};
use crate::Result;
use crate::optim::{BlockProblem, NO_INFLUENCE, Point, Pull, Quadratic, Wall};

/// A recording that is more sensitive than this share of them is scaled down to match. Chaotic ones would swamp the rest.
const TAME_SHARE: f64 = 0.9;
/// The least curvature of a prior, as a share of the data's. Under clean data it would otherwise drown in rounding.
const LEAST_PULL: f64 = 1e-6;
/// About the most derivatives that are held at one time: 128 MB of them.
const MOST_HELD: usize = 1 << 24;

pub(super) struct Objective<'a> {
    pub setup: Setup<'a>,
    pub segments: Arc<[Segment<'a>]>,
    /// The segments of each recording.
    pub blocks: Vec<Range<usize>>,
    pub loss: Loss<'a>,
    /// The factor on each recording's cost.
    weights: Vec<f64>,
    /// For each parameter; of no weight where it has no prior.
    pulls: Vec<Pull>,
    /// The covariance of the gradient by the parameters, from the errors within each recording.
    pub scatter: DMatrix<f64>,
    /// The true curvature of the loss, as a share of that of the models, which take it for a square.
    pub firmness: f64,
    /// The last point that was linearised, with its runs.
    latest: Option<(Point, Vec<Prediction>)>,
}

fn residuals_of(runs: &[Prediction]) -> Vec<&[f64]> {
    runs.iter().map(|run| run.residuals.as_slice()).collect()
}

fn each_block(point: &Point) -> Vec<(usize, &DVector<f64>)> {
    point.local.iter().enumerate().collect()
}

impl<'a> Objective<'a> {
    pub fn new(setup: Setup<'a>, segments: &[Segment<'a>]) -> Self {
        let blocks = chains(segments).scan(0, |end, chain| Some(std::mem::replace(end, *end + chain.len())..*end));
        let (blocks, count) = (Vec::from_iter(blocks), setup.parameters.len());
        Self {
            setup,
            segments: segments.into(),
            weights: vec![1.0; blocks.len()],
            blocks,
            loss: Loss::new(setup.sensors),
            pulls: vec![Pull::default(); count],
            scatter: DMatrix::zeros(count, count),
            firmness: 1.0,
            latest: None,
        }
    }

    /// The segments of some recordings, each with its corrections.
    fn cases<'s>(&'s self, locals: &[(usize, &'s DVector<f64>)]) -> Vec<(&'s Segment<'s>, &'s [f64])> {
        let of_block = |&(block, own): &(usize, &'s DVector<f64>)| {
            with_places(&self.segments[self.blocks[block].clone()])
                .map(|(segment, places)| (segment, &own.as_slice()[places]))
        };
        locals.iter().flat_map(of_block).collect()
    }

    fn runs(&self, shared: &DVector<f64>, locals: &[(usize, &DVector<f64>)]) -> Vec<Result<Prediction>> {
        let cases = self.cases(locals);
        match &self.setup.options.farm {
            Some(farm) => farm::predict(&**farm, self.setup, shared, &cases),
            None => {
                cases.par_iter().map(|(segment, own)| segment.predict(self.setup, shared.as_slice(), own)).collect()
            }
        }
    }

    /// Runs the segments of some recordings with derivatives.
    pub fn sloped_runs(&self, shared: &DVector<f64>, locals: &[(usize, &DVector<f64>)]) -> Result<Vec<Sloped>> {
        let cases = self.cases(locals);
        let runs = match &self.setup.options.farm {
            Some(farm) => farm::slopes(&**farm, self.setup, shared, &cases),
            None => cases
                .par_iter()
                .map(|(segment, own)| segment.sensitivities(self.setup, shared.as_slice(), own))
                .collect(),
        };
        runs.into_iter().collect()
    }

    /// The run of every segment. An error is that of the first one that fails, whatever the threads did.
    pub fn predict(&self, point: &Point) -> Result<Vec<Prediction>> {
        match &self.latest {
            Some((known, runs)) if known == point => Ok(runs.clone()),
            _ => self.runs(&point.shared, &each_block(point)).into_iter().collect(),
        }
    }

    /// What happened in each run of the last linearisation.
    pub fn counts(&self) -> impl Iterator<Item = Counts> {
        self.latest.iter().flat_map(|(_, runs)| runs).map(|run| run.counts)
    }

    fn cost_of(&self, block: usize, residuals: &[&[f64]]) -> f64 {
        let each = self.segments[self.blocks[block].clone()].iter().zip(residuals);
        self.weights[block] * each.map(|(segment, own)| self.loss.of_segment(segment, own)).sum::<f64>()
    }

    /// The cost of each recording, from the runs of all.
    pub fn costs_of(&self, runs: &[Prediction]) -> Vec<f64> {
        let residuals = residuals_of(runs);
        self.blocks.iter().enumerate().map(|(block, own)| self.cost_of(block, &residuals[own.clone()])).collect()
    }

    /// Takes the scales from some runs, and returns each recording's cost.
    pub fn rescale(&mut self, runs: &[Prediction]) -> Vec<f64> {
        self.loss.rescale(&self.segments, &residuals_of(runs));
        self.costs_of(runs)
    }

    /// The same from a point.
    pub fn scaled_costs(&mut self, point: &Point) -> Result<Vec<f64>> {
        self.predict(point).map(|runs| self.rescale(&runs))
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

    /// Sets the weights so that no recording is far more sensitive to a parameter, for its length, than the others.
    fn tame(&mut self, models: &[Quadratic], limits: &DVector<f64>) {
        self.weights.fill(1.0);
        for (index, limit) in limits.iter().enumerate() {
            let each = models.iter().zip(chains(&self.segments)).map(|(model, chain)| {
                model.curvature_by(index) * limit * limit
                    / chain.iter().map(|own| own.terms.len()).sum::<usize>().max(1) as f64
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

    /// The cost at a point and, if it is below any `rival`, the models there. Only then do the weights change.
    fn models_below(&mut self, point: &Point, rival: Option<f64>) -> Result<Option<(f64, Vec<Quadratic>)>> {
        let (locals, count) = (each_block(point), point.shared.len());
        let numbers =
            self.cases(&locals).into_iter().map(|(segment, own)| segment.residual_count() * (count + own.len()));
        let share = locals.len().div_ceil(numbers.sum::<usize>().div_ceil(MOST_HELD).max(1)).max(1);
        // The scales come from all the residuals, so more than one round needs a run without derivatives first.
        let mut only_round = (share >= locals.len()).then(|| self.sloped_runs(&point.shared, &locals)).transpose()?;
        let mut runs = match &only_round {
            Some(runs) => runs.iter().map(|run| run.prediction.clone()).collect(),
            None => self.predict(point)?,
        };
        let cost = self.costs_of(&runs).iter().sum::<f64>() + self.pull_cost(&point.shared);
        if rival.is_some_and(|rival| cost.is_nan() || cost >= rival) {
            return Ok(None);
        }
        let mut loss = self.loss.clone();
        loss.rescale(&self.segments, &residuals_of(&runs));
        let has_priors = self.setup.parameters.iter().any(|own| own.prior.is_some());
        let normal = Normal { loss: &loss, parameters: count, has_priors, peers: self.segments.len() };
        let (mut models, mut spreads) = (Vec::new(), Vec::new());
        for round in locals.chunks(share) {
            let sloped = only_round.take().map_or_else(|| self.sloped_runs(&point.shared, round), Ok)?;
            let (mut sloped, first) = (sloped.into_iter(), self.blocks[round[0].0].start);
            runs[first..].iter_mut().zip(sloped.as_slice()).for_each(|(run, own)| run.counts = own.prediction.counts);
            let chains = round.iter().map(|(block, _)| &self.segments[self.blocks[*block].clone()]);
            let chains = Vec::from_iter(chains.map(|chain| (chain, Vec::from_iter(sloped.by_ref().take(chain.len())))));
            for own in
                chains.into_par_iter().map(|(chain, mut runs)| normal.equations(chain, &mut runs)).collect::<Vec<_>>()
            {
                let (model, spread) = own?;
                models.push(model);
                spreads.push(spread);
            }
        }
        (self.loss, self.latest) = (loss, Some((point.clone(), runs)));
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
        Ok(Some((cost, models)))
    }
}

impl BlockProblem for Objective<'_> {
    fn linearize(&mut self, point: &Point) -> Result<Vec<Quadratic>> {
        Ok(self.models_below(point, None)?.map_or(Vec::new(), |(_, models)| models))
    }

    fn linearize_below(&mut self, point: &Point, rival: f64) -> Option<(f64, Vec<Quadratic>)> {
        // A trial that cannot be simulated is a step too far, not a failed fit.
        self.models_below(point, Some(rival)).ok()?
    }

    fn costs(&self, shared: &DVector<f64>, locals: &[(usize, &DVector<f64>)]) -> Vec<f64> {
        let mut runs = self.runs(shared, locals).into_iter();
        let each =
            locals.iter().map(|&(block, _)| (block, Vec::from_iter(runs.by_ref().take(self.blocks[block].len()))));
        let costs = Vec::from_iter(each).into_par_iter().map(|(block, runs)| {
            let cost =
                runs.into_iter().collect::<Result<Vec<_>>>().map(|runs| self.cost_of(block, &residuals_of(&runs)));
            cost.ok().filter(|cost| cost.is_finite()).unwrap_or(f64::INFINITY)
        });
        costs.collect()
    }

    fn scatter(&self) -> Option<&DMatrix<f64>> {
        Some(&self.scatter)
    }

    fn pulls(&self) -> &[Pull] {
        &self.pulls
    }

    fn walls(&self, shared: &DVector<f64>) -> Vec<Wall> {
        walls::walls(self.setup, shared).into_iter().map(|(_, wall)| wall).collect()
    }

    fn step_limits(&self, shared: &DVector<f64>) -> DVector<f64> {
        DVector::from_fn(shared.len(), |index, _| self.setup.parameters[index].step_limit(shared[index]))
    }
}
