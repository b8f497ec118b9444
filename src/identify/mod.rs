//! Fits the parameters of a scene to recordings, by bounded and robust least squares.

mod doubts;
pub(crate) mod farm;
mod inertia;
mod interval;
mod locate;
mod objective;
mod options;
mod outcome;
mod recording;
pub(crate) mod review;
mod scatter;
mod segment;
mod signal;
mod stages;
mod start;
mod study;
mod survey;
mod track;
mod unknown;
mod verdict;

use nalgebra::{DMatrix, DVector};
pub use options::{FitOptions, FitProgress, FitStage};
pub use outcome::{Estimate, Fit, Holdout, Misfit, RecordingFit};
pub use recording::Recording;
pub(crate) use review::Comparison;
pub use unknown::Unknown;

use crate::optim::BlockProblem;
use crate::{Result, Scene};
use interval::{Uncertainty, assess};
use objective::Objective;
use outcome::Kept;
use stages::{Course, Reached, uncorrected};
use study::Study;
use verdict::{Verdict, judge};

/// Finds the values of `unknowns` with which `scene` best predicts the recordings.
///
/// Each recording's start state is estimated along with them, where it is measured, and is otherwise the scene's.
/// The recordings run in parallel on rayon's current pool, and the result has the same bits for any number of threads.
///
/// ```
/// use stiction::{Blueprint, Body, BodyId, FitOptions, Geom, Joint, Quantity, Recording, Unknown, identify};
///
/// let mut blueprint = Blueprint::new();
/// blueprint.add(BodyId::WORLD, Body::new("stone").joint(Joint::free()).geom(Geom::sphere("stone", 0.1)));
/// let scene = blueprint.build()?;
///
/// let times = || (0..30).map(|row| f64::from(row) / 30.0);
/// let heights = times().map(|t| 2.0 + 0.5 * t - 1.62 * t * t / 2.0);
/// let drop = Recording::new("on the moon", times())?.column(Quantity::parse(&scene.model, "stone.z")?, heights)?;
///
/// let fit = identify(&scene, &[drop], &[Unknown::parse(&scene.model, "gravity.z")?], &FitOptions::default())?;
/// assert!((fit.parameters[0].value + 1.62).abs() < 1e-6);
/// # Ok::<(), stiction::Error>(())
/// ```
pub fn identify(scene: &Scene, recordings: &[Recording], unknowns: &[Unknown], options: &FitOptions) -> Result<Fit> {
    let study = Study::new(scene, recordings, unknowns, options)?;
    let (setup, wholes, spare) = (study.setup(), study.wholes(false), study.wholes(true));
    let reached = Course { setup, wholes: &wholes }.run()?;
    let Reached { objective, point, models, .. } = &reached;

    let judgement = judge(models, objective.pulls(), &objective.step_limits(&point.shared));
    let is_determined = Vec::from_iter(judgement.verdicts.iter().map(|&verdict| verdict == Verdict::Identifiable));
    let predictions = objective.predict(point)?;
    let Uncertainty { intervals, covariance, is_resampled } =
        assess(&reached, &objective.costs_of(&predictions), &is_determined);
    let intervals =
        Vec::from_iter(intervals.into_iter().map(|own| own.filter(|ends| ends.iter().all(|x| x.is_finite()))));
    let estimates =
        setup.parameters.iter().zip(&point.shared).zip(&intervals).map(|((own, &value), &interval)| Estimate {
            name: own.name.clone(),
            quantity: own.quantity().cloned(),
            unit: own.unit(&scene.model),
            start: own.guess,
            value,
            identifiable: interval.is_some(),
            interval,
        });

    let mut each = objective.recording_fits(&wholes, &predictions, &point.local, false);
    each.iter_mut().zip(models).for_each(|(own, model)| own.3 = model.reduce(1.0).following);
    let mut holdout = None;
    if !spare.is_empty() {
        let (course, spare_objective) = (Course { setup, wholes: &spare }, Objective::new(setup, &spare));
        let [before, after] = [setup.guesses(), point.shared.clone()].map(|values| course.with_starts_fitted(values));
        let open_loop = uncorrected(point.shared.clone(), &spare);
        let predicted = spare_objective.predict(&after)?;
        each.extend(objective.recording_fits(&spare, &predicted, &after.local, true));
        // A guess may be too poor to run.
        let [before, open_loop] = [before, open_loop].map(|own| spare_objective.predict(&own));
        let [before, open_loop] =
            [before, open_loop].map(|own| own.map_or(Vec::new(), |own| setup.misfits(&spare, &own)));
        holdout = Some(Holdout { before, after: setup.misfits(&spare, &predicted), open_loop });
    }
    each.sort_by_key(|own| own.0);
    let (recordings, starts) = each.into_iter().map(|(_, fit, start, following)| (fit, (start, following))).unzip();

    let FitOptions { use_velocities, holdout: share, .. } = *options;
    let mut fit = Fit {
        converged: reached.converged,
        parameters: estimates.collect(),
        correlations: correlations(&covariance, &intervals),
        resampled: is_resampled,
        iterations: reached.iterations,
        misfits: setup.misfits(&wholes, &predictions),
        recordings,
        holdout,
        unconverged_steps: predictions.iter().map(|prediction| prediction.unconverged_steps).sum(),
        warnings: Vec::new(),
        kept: Kept {
            unknowns: unknowns.to_vec(),
            use_velocities,
            holdout: share,
            noise: options.noise.clone(),
            starts,
        },
    };
    fit.warnings = doubts::warnings(&fit, &study, &judgement)?;
    options.stop.check().map(|()| fit)
}

/// A recording's place among all, how it fared, the corrections to its start, and how those follow the parameters.
type Entry = (usize, RecordingFit, DVector<f64>, DMatrix<f64>);

fn correlations(covariance: &DMatrix<f64>, intervals: &[Option<[f64; 2]>]) -> Vec<Vec<Option<f64>>> {
    let between = |i: usize, j: usize| {
        let ratio = if i == j { 1.0 } else { covariance[(i, j)] / (covariance[(i, i)] * covariance[(j, j)]).sqrt() };
        intervals[i].and(intervals[j]).and(ratio.is_finite().then(|| ratio.clamp(-1.0, 1.0)))
    };
    (0..intervals.len()).map(|i| (0..intervals.len()).map(|j| between(i, j)).collect()).collect()
}
