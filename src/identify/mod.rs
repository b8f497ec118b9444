//! Fits the parameters of a scene to recordings, by bounded and robust least squares.

mod calibration;
mod choice;
mod clock;
mod cut;
mod doubts;
pub(crate) mod draw;
pub(crate) mod farm;
mod hidden;
mod interval;
mod locate;
mod loss;
mod misses;
mod normal;
mod objective;
mod options;
mod outcome;
mod problem;
mod recording;
pub(crate) mod review;
mod run;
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
mod walls;

use std::ops::Range;

use nalgebra::{DMatrix, DVector};
pub use options::{FitOptions, FitProgress, FitStage};
pub use outcome::{Candidate, Estimate, Fit, Holdout, Misfit, RecordingFit};
pub use problem::FitProblem;
pub use recording::Recording;
pub(crate) use review::Comparison;
pub use unknown::Unknown;

use crate::diagnostic::messages;
use crate::optim::{BlockProblem, Point};
use crate::sim::Tally;
use crate::{Result, Scene};
use interval::{Uncertainty, assess};
use loss::Loss;
use objective::Objective;
use outcome::{Kept, Starts};
use run::Prediction;
use stages::{Course, Reached, uncorrected};
use study::Study;
use verdict::{Verdict, judge};

/// Finds the values of `unknowns` with which `scene` best predicts the recordings.
///
/// Each recording's start state is estimated along with them, where it is measured or the motion gives it
/// away, and is otherwise the scene's.
/// One that no run can follow to its end, as that of an unstable robot, is cut into segments with starts of their own.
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
    scene.params.require_true_gradients("a fit")?;
    let candidates = choice::choose(scene, recordings, unknowns, options)?;
    let supported =
        options.candidates.iter().zip(&candidates).filter(|(_, own)| own.supported).map(|(unknown, _)| unknown);
    let unknowns = Vec::from_iter(unknowns.iter().chain(supported).cloned());
    let study = Study::new(scene, recordings, &unknowns, options)?;
    let (setup, wholes, spare) = (study.setup(), study.wholes(false), study.wholes(true));
    let first = Course::new(setup, &wholes).run()?;
    let revealed = first.may_hide_starts().then(|| hidden::revealed(setup, &wholes, &setup.guesses())).flatten();
    let second =
        revealed.as_ref().and_then(|own| Course::new(setup, own).run().ok()).filter(|own| own.explains(&first));
    let spare = second.as_ref().and_then(|own| hidden::revealed(setup, &spare, &own.point.shared)).unwrap_or(spare);
    let reached = second.unwrap_or(first);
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
            quantity: own.quantities().next().cloned(),
            unit: own.subjects[0].unit(&scene.model),
            start: own.guess,
            value,
            identifiable: interval.is_some(),
            interval,
        });

    let mut each = entries(&objective.loss, objective, &predictions, point, false);
    each.iter_mut().zip(models).for_each(|(own, model)| own.2.following = model.reduce(1.0).following);
    let mut holdout = None;
    if !spare.is_empty() {
        let course = Course::new(setup, &spare);
        let spare = if reached.is_cut() { course.segments_for(&point.shared) } else { spare.clone() };
        let spare_objective = Objective::new(setup, &spare);
        let [before, after] =
            [setup.guesses(), point.shared.clone()].map(|values| course.with_starts_fitted(&spare, values));
        let open_loop = uncorrected(point.shared.clone(), &spare);
        let predicted = spare_objective.predict(&after)?;
        each.extend(entries(&objective.loss, &spare_objective, &predicted, &after, true));
        // A guess may be too poor to run.
        let [before, open_loop] = [before, open_loop].map(|own| spare_objective.predict(&own));
        let [before, open_loop] =
            [before, open_loop].map(|own| own.map_or(Vec::new(), |own| setup.misfits(&spare, &own)));
        holdout = Some(Holdout { before, after: setup.misfits(&spare, &predicted), open_loop });
    }
    each.sort_by_key(|own| own.0);
    let (recordings, starts) = each.into_iter().map(|(_, fit, starts)| (fit, starts)).unzip();
    let (fast_steps, steps) =
        objective.counts().fold((0, 0), |sums, own| (sums.0 + own.fast_steps, sums.1 + own.tally.steps));
    let tally = predictions.iter().fold(Tally::default(), |sum, own| sum.plus(own.counts.tally));

    let FitOptions { use_velocities, read_before_command, holdout: share, .. } = *options;
    let mut fit = Fit {
        converged: reached.converged,
        parameters: estimates.collect(),
        candidates,
        correlations: correlations(&covariance, &intervals),
        resampled: is_resampled,
        iterations: reached.iterations,
        misfits: setup.misfits(&objective.segments, &predictions),
        recordings,
        holdout,
        unconverged_steps: tally.unconverged,
        fast_share: fast_steps as f64 / steps.max(1) as f64,
        warnings: Vec::new(),
        diagnostics: Vec::from_iter(misses::diagnose(setup, &objective.segments, &predictions)),
        kept: Kept {
            unknowns,
            values: point.shared.clone(),
            owners: Vec::new(),
            use_velocities,
            read_before_command,
            holdout: share,
            noise: options.noise.clone(),
            starts,
        },
    };
    fit.diagnostics.extend(doubts::warnings(&fit, &study, &judgement)?.into_iter().chain(tally.diagnostics()));
    fit.warnings = messages(&fit.diagnostics);
    fit.part_ties(setup.parameters);
    options.stop.check().map(|()| fit)
}

/// For each recording of an objective: its place among all, how it fared on the scales of `loss`, and its starts.
fn entries(
    loss: &Loss,
    objective: &Objective,
    runs: &[Prediction],
    point: &Point,
    held_out: bool,
) -> Vec<(usize, RecordingFit, Starts)> {
    let entry = |(block, corrections): (&Range<usize>, &DVector<f64>)| {
        let (chain, runs) = (&objective.segments[block.clone()], &runs[block.clone()]);
        let terms = chain.iter().zip(runs).flat_map(|(segment, run)| segment.terms.iter().map(move |term| (term, run)));
        let relative = terms.clone().map(|(term, run)| {
            let (scale, noise) = loss.typical(term);
            term.size(&run.residuals) / scale.max(noise)
        });
        let fit = RecordingFit {
            name: chain[0].name().to_owned(),
            held_out,
            relative_error: relative.sum::<f64>() / terms.count().max(1) as f64,
            segments: chain.len(),
            misfits: objective.setup.misfits(chain, runs),
        };
        let starts = Starts {
            estimates: chain.iter().map(|own| (own.rows.start, own.start.clone())).collect(),
            corrections: corrections.clone(),
            following: DMatrix::zeros(corrections.len(), point.shared.len()),
            rows: chain[0].log.rows.clone(),
        };
        (chain[0].log.index, fit, starts)
    };
    objective.blocks.iter().zip(&point.local).map(entry).collect()
}

fn correlations(covariance: &DMatrix<f64>, intervals: &[Option<[f64; 2]>]) -> Vec<Vec<Option<f64>>> {
    let between = |i: usize, j: usize| {
        let ratio = if i == j { 1.0 } else { covariance[(i, j)] / (covariance[(i, i)] * covariance[(j, j)]).sqrt() };
        intervals[i].and(intervals[j]).and(ratio.is_finite().then(|| ratio.clamp(-1.0, 1.0)))
    };
    (0..intervals.len()).map(|i| (0..intervals.len()).map(|j| between(i, j)).collect()).collect()
}
