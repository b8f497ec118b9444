//! What a fit warns of.

use super::scatter::NORMAL_REACH;
use super::study::Study;
use super::track::Log;
use super::unknown::assignments;
use super::verdict::{Judgement, Verdict, in_words, listed};
use super::walls::{Limit, cornered};
use super::{Estimate, Fit, Holdout, Misfit, clock};
use crate::diagnostic::{Code, Diagnostic};
use crate::model::layout::Kind;
use crate::model::quantity::Motion;
use crate::sim::masked_warning;
use crate::{Result, Scene, assign};

/// The correlation from which two parameters are said to be hard to tell apart.
const CLOSE_CORRELATION: f64 = 0.99;
/// A parameter whose interval is this share of its prior's has learnt little from the data.
const PRIOR_SHARE: f64 = 0.9;
/// The relative error from which a recording stands out.
const OUTLIER: f64 = 10.0;
/// The factor by which the error on recordings that were kept back may exceed that of the fitted ones.
const OVERFIT: f64 = 3.0;
/// The factor on their error with the guess beyond which the fit has made them worse, and not chance.
const WORSE: f64 = 1.05;

/// `fit` still has one estimate for each tie.
pub(super) fn warnings(fit: &Fit, study: &Study, judgement: &Judgement) -> Result<Vec<Diagnostic>> {
    let (setup, mut all) = (study.setup(), Vec::new());
    let mut fitted = setup.scene.clone();
    let values = &fit.kept.values;
    assign(&fitted.model, &mut fitted.params, &mut fitted.state, &assignments(setup.parameters, values.as_slice()))?;
    if !fit.converged {
        all.push(
            Code::NotConverged.says(format!(
                "The fit had not settled by iteration {}; start again from these values.",
                fit.iterations
            )),
        );
    }
    for ((estimate, parameter), &verdict) in fit.parameters.iter().zip(setup.parameters).zip(&judgement.verdicts) {
        let Estimate { name, value, interval, .. } = estimate;
        all.extend(Code::Unidentifiable.each(undetermined(estimate, verdict, &fitted)));
        if parameter.is_on_bound(*value) && verdict != Verdict::NoInfluence {
            all.push(Code::OnBound.says(format!(
                "`{name}` ended on its bound, {value}; unless that is its true value, widen the bounds or check the scene."
            )));
        }
        if let (Some((_, deviation)), Some([low, high])) = (parameter.prior, interval)
            && high - low >= 2.0 * PRIOR_SHARE * NORMAL_REACH * deviation
        {
            all.push(Code::PriorDecides.says(format!("`{name}` is decided by its prior; the data adds little to it.")));
        }
    }
    let quoted = |index: usize| format!("`{}`", fit.parameters[index].name);
    for blind in &judgement.blind_moves {
        let parts = Vec::from_iter(blind.iter().map(|&(i, amount)| (quoted(i), fit.parameters[i].value, amount)));
        all.push(Code::Unidentifiable.says(format!(
            "The data cannot tell {} apart: {}. Fit fewer of them, give a prior, or add recordings made under other \
             conditions.",
            listed(&Vec::from_iter(blind.iter().map(|&(index, _)| quoted(index)))),
            in_words(&parts)
        )));
    }
    for (i, row) in fit.correlations.iter().enumerate() {
        let close = row.iter().enumerate().skip(i + 1).filter_map(|(j, own)| Some((j, (*own)?)));
        all.extend(close.filter(|(_, own)| own.abs() > CLOSE_CORRELATION).map(|(j, own)| {
            let (a, b) = (quoted(i), quoted(j));
            Code::Correlated
                .says(format!("The errors of {a} and {b} have a correlation of {own:.3}; use the two values together."))
        }));
    }
    all.extend(cornered(setup, values).map(|limit| match limit {
        Limit::Inertia(body) => Code::OnBound.says(format!(
            "The inertia of `{}` ended at the limit of what a body can have; the data asks for more, so check its mass \
             and the rest of the scene.",
            fitted.model.plain_name(Kind::Body, body)
        )),
        Limit::Relation(relation) => {
            let [lesser, greater] = relation.sides(&fitted.model);
            Code::OnBound.says(format!("The fit ended with {lesser} as large as {greater}, which it cannot pass; unless they are equal, check the scene."))
        }
    }));
    all.dedup();
    all.extend(poor_predictions(fit));
    all.extend(
        Code::Recording
            .each([partial_quaternion, wrapped].iter().filter_map(|doubt| study.logs.iter().find_map(doubt))),
    );
    all.extend(study.logs.iter().find_map(|log| clock::check(log).ok()?));
    Ok(all)
}

fn undetermined(estimate: &Estimate, verdict: Verdict, fitted: &Scene) -> Option<String> {
    let Estimate { name, value, quantity, identifiable, .. } = estimate;
    quantity.as_ref().and_then(|own| masked_warning(&fitted.model, &fitted.params, own)).or(match verdict {
        Verdict::NoInfluence => Some(format!(
            "`{name}` has no influence on what was measured, near {value}; record a motion that depends on it."
        )),
        Verdict::Absorbed => {
            Some(format!("`{name}` cannot be told apart from the start states; record more rows, or a longer motion."))
        }
        Verdict::Identifiable if !identifiable => Some(format!(
            "The data limits `{name}` on one side at most; record a motion that depends on it more, or give it bounds."
        )),
        Verdict::Identifiable | Verdict::Confounded => None,
    })
}

fn poor_predictions(fit: &Fit) -> Vec<Diagnostic> {
    let mut all = Vec::new();
    let cut = Vec::from_iter(fit.recordings.iter().filter(|own| own.segments > 1));
    if let Some(most) = cut.iter().max_by_key(|own| own.segments) {
        let others = if cut.len() > 1 {
            format!(", and {} more of the recordings likewise", cut.len() - 1)
        } else {
            String::new()
        };
        all.push(Code::Segmented.says(format!(
            "No run follows {} to its end, so it was fitted in {} segments{others}; the errors are those within a segment. \
             Unless the motion is unstable or drifts, check the scene.",
            most.name, most.segments
        )));
    }
    let outliers = Vec::from_iter(fit.worst().into_iter().take_while(|own| own.relative_error > OUTLIER));
    if let (Some(worst), true) = (outliers.first(), fit.recordings.len() > 2) {
        all.push(Code::Outlier.says(format!(
            "{} of the recordings {} over {OUTLIER} times the usual error, the worst being {}; check for a disturbance or \
             a chaotic motion.",
            outliers.len(),
            if outliers.len() == 1 { "has" } else { "have" },
            worst.name
        )));
    }
    let Some(Holdout { before, after, .. }) = &fit.holdout else { return all };
    for spare @ Misfit { unit, .. } in after {
        let any =
            |others: &[Misfit], test: &dyn Fn(&Misfit) -> bool| others.iter().any(|own| own.unit == *unit && test(own));
        let how = if any(before, &|own| spare.rms > WORSE * own.rms) {
            format!(
                "On the recordings that were kept back, the error in {unit} is larger with the fitted values than with the guess"
            )
        } else if any(&fit.misfits, &|own| spare.median > OVERFIT * own.median.max(own.noise)) {
            format!("The error in {unit} is over {OVERFIT} times as large on the recordings that were kept back")
        } else {
            continue;
        };
        all.push(Code::HoldoutWorse.says(format!("{how}; the values may not carry over to other motions.")));
    }
    all
}

fn wrapped(log: &Log) -> Option<String> {
    let column = &log.reads[log.tracks.iter().find(|track| track.was_wrapped)?.reads.start];
    Some(format!("{}: `{column}` jumps by whole turns, so it was unwrapped.", log.recording.name))
}

fn partial_quaternion(log: &Log) -> Option<String> {
    let is_part = |motion| matches!(motion, Some((_, Motion::Quaternion(_))));
    let track = log.tracks.iter().find(|track| track.width() == 1 && is_part(track.motion))?;
    Some(format!(
        "{}: `{}` is compared as a plain number, and the start orientation is the scene's; give all four components.",
        log.recording.name, log.reads[track.reads.start]
    ))
}
