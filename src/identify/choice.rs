//! Which candidates the data supports: forward selection, by cross-validation on two halves of the data.

use super::objective::Objective;
use super::scatter::student_reach;
use super::segment::chains;
use super::stages::{Course, MANY_RECORDINGS};
use super::study::Study;
use super::{Candidate, FitOptions, Recording, Unknown};
use crate::Scene;
use crate::error::{Result, input_error};

/// Among few recordings, the share by which a candidate must lower the error on each half.
const CLEAR_GAIN: f64 = 0.1;
/// Among many, the least share by which it must lower it on all. Chance must not explain that either, at the 5% level.
const LEAST_GAIN: f64 = 0.02;
/// The rows that one recording needs to be halved.
const LEAST_ROWS: usize = 20;

/// The outcome of fitting each half, and predicting the other.
struct Trial {
    /// The logarithm of each recording's error, as a mean over its units. The even ones are one half.
    errors: Vec<f64>,
    /// The values that were fitted while each half was kept back.
    values: [Vec<f64>; 2],
}

impl Trial {
    /// Starts from the values of `earlier`, where it has them.
    fn new(
        scene: &Scene,
        recordings: &[Recording],
        unknowns: &[Unknown],
        options: &FitOptions,
        earlier: Option<&Self>,
    ) -> Result<Self> {
        let mut trial = Self { errors: vec![0.0; recordings.len()], values: Default::default() };
        for half in 0..2 {
            let mut unknowns = unknowns.to_vec();
            let known = earlier.iter().flat_map(|own| &own.values[half]);
            unknowns.iter_mut().zip(known).for_each(|(own, &value)| *own = own.clone().start(value));
            let study =
                Study::unchecked(scene, recordings, &unknowns, options)?.keeping_back(|index| index % 2 == half);
            let (setup, fitted, spare) = (study.setup(), study.wholes(false), study.wholes(true));
            let reached = Course::new(setup, &fitted).run()?;
            let (course, values) = (Course::new(setup, &spare), reached.point.shared.clone());
            let spare = if reached.is_cut() { course.segments_for(&values) } else { spare.clone() };
            let mut runs =
                &Objective::new(setup, &spare).predict(&course.with_starts_fitted(&spare, values.clone()))?[..];
            for chain in chains(&spare) {
                let misfits = setup.misfits(chain, runs.split_off(..chain.len()).unwrap_or_default());
                let logarithms = misfits.iter().map(|own| own.rms.max(own.noise).ln());
                trial.errors[chain[0].log.index] = logarithms.sum::<f64>() / misfits.len() as f64;
            }
            trial.values[half] = values.data.into();
        }
        Ok(trial)
    }

    /// The share by which its error is below that of `base`, and whether that is clear.
    fn gain_over(&self, base: &Self) -> (f64, bool) {
        let falls = Vec::from_iter(base.errors.iter().zip(&self.errors).map(|(old, new)| old - new));
        let mean = |first: usize, step: usize| {
            let some = falls[first..].iter().step_by(step);
            some.clone().sum::<f64>() / some.count() as f64
        };
        let (share, count, all) = (|fall: f64| -(-fall).exp_m1(), falls.len() as f64, mean(0, 1));
        if falls.len() < MANY_RECORDINGS {
            return (share(all), share(mean(0, 2).min(mean(1, 2))) >= CLEAR_GAIN);
        }
        let error = (falls.iter().map(|own| (own - all).powi(2)).sum::<f64>() / (count * (count - 1.0))).sqrt();
        (share(all), share(all) >= LEAST_GAIN && all > student_reach(count - 1.0) * error)
    }
}

/// Tries each candidate alone, and then adds them one by one from the best, while each is a clear gain on those before.
pub(super) fn choose(
    scene: &Scene,
    recordings: &[Recording],
    unknowns: &[Unknown],
    options: &FitOptions,
) -> Result<Vec<Candidate>> {
    let candidates = &options.candidates;
    if candidates.is_empty() {
        return Ok(Vec::new());
    }
    let study = Study::new(scene, recordings, &[unknowns, candidates].concat(), options)?;
    let usable = match Vec::from_iter(study.logs.iter().filter(|log| !study.is_held_out[log.index]))[..] {
        [only] if only.rows.len() < LEAST_ROWS => {
            return Err(input_error!(
                "{}: a candidate needs data to keep back; add rows or recordings",
                only.recording.name
            ));
        }
        [only] => {
            let middle = only.rows.start + only.rows.len() / 2;
            Vec::from(
                [only.rows.start..middle, middle..only.rows.end].map(|rows| only.recording.part(&scene.model, rows)),
            )
        }
        ref all => all.iter().map(|log| log.recording.clone()).collect(),
    };
    let (options, mut chosen) = (options.clone().holdout(0.0), unknowns.to_vec());
    let mut base = Trial::new(scene, &usable, &chosen, &options, None)?;
    let attempt = |chosen: &[Unknown], base: &Trial, index: usize| {
        let trial =
            Trial::new(scene, &usable, &[chosen, &candidates[index..=index]].concat(), &options, Some(base)).ok();
        let (gain, supported) = trial.as_ref().map_or((f64::NEG_INFINITY, false), |own| own.gain_over(base));
        (Candidate { name: candidates[index].name.clone(), supported, gain }, trial)
    };
    let mut tried = Vec::from_iter((0..candidates.len()).map(|index| attempt(&chosen, &base, index)));
    let mut order = Vec::from_iter(0..candidates.len());
    order.sort_by(|&a, &b| tried[b].0.gain.total_cmp(&tried[a].0.gain));
    for index in order {
        if chosen.len() > unknowns.len() {
            tried[index] = attempt(&chosen, &base, index);
        }
        if let (true, Some(trial)) = (tried[index].0.supported, tried[index].1.take()) {
            base = trial;
            chosen.push(candidates[index].clone());
        }
    }
    options.stop.check().map(|()| tried.into_iter().map(|(candidate, _)| candidate).collect())
}
