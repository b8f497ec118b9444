//! A fit, as JSON and for a person.

use serde_json::{Value, json};

use super::text::{counted, number, table, titled_table};
use crate::{Estimate, Fit, Holdout, Misfit};

/// How many recordings are listed as the worst.
const LISTED: usize = 5;

fn misfits_json(misfits: &[Misfit]) -> Value {
    let each = misfits
        .iter()
        .map(|Misfit { unit, median, rms, noise }| (*unit, json!({"median": median, "rms": rms, "noise": noise})));
    Value::from_iter(each)
}

pub(crate) fn to_json(fit: &Fit) -> Value {
    let names = || fit.parameters.iter().map(|own| own.name.as_str());
    let parameters = fit.parameters.iter().map(|Estimate { unit, start, value, identifiable, interval, .. }| {
        json!({"value": value, "unit": unit, "start": start, "identifiable": identifiable, "interval": interval})
    });
    let correlations = fit.correlations.iter().map(|row| Value::from_iter(names().zip(row.iter().copied())));
    let recordings = fit.worst().into_iter().map(|own| {
        json!({"name": own.name, "held_out": own.held_out, "relative_error": own.relative_error, "segments": own.segments, "misfit": misfits_json(&own.misfits)})
    });
    let holdout = fit.holdout.as_ref().map(|Holdout { before, after, open_loop }| {
        json!({"before": misfits_json(before), "after": misfits_json(after), "open_loop": misfits_json(open_loop)})
    });
    let candidates =
        fit.candidates.iter().map(|own| (&own.name, json!({"supported": own.supported, "gain": own.gain})));
    json!({
        "converged": fit.converged,
        "parameters": Value::from_iter(names().zip(parameters)),
        "candidates": Value::from_iter(candidates),
        "correlations": Value::from_iter(names().zip(correlations)),
        "resampled": fit.resampled,
        "iterations": fit.iterations,
        "misfit": misfits_json(&fit.misfits),
        "holdout": holdout,
        "recordings": Value::from_iter(recordings),
        "unconverged_steps": fit.unconverged_steps,
        "fast_share": fit.fast_share,
    })
}

pub(crate) fn describe(fit: &Fit) -> String {
    let (short, kept_back) =
        (|error: f64| format!("{error:.2e}"), fit.recordings.iter().filter(|own| own.held_out).count());
    let parameters = fit.parameters.iter().map(|Estimate { name, unit, start, value, interval, .. }| {
        let interval = interval.map_or("not determined".to_owned(), |ends| ends.map(number).join(" to "));
        [name.clone(), number(*value), interval, number(*start), (*unit).to_owned()]
    });
    let misfits =
        fit.misfits.iter().map(|own| [own.unit.to_owned(), short(own.median), short(own.rms), short(own.noise)]);
    let mut parts = vec![format!(
        "{} after {} on {}\n{}",
        if fit.converged { "Converged" } else { "Not converged" },
        counted(fit.iterations, "iteration"),
        counted(fit.recordings.len() - kept_back, "recording"),
        titled_table(["parameter", "fitted", "95% interval", "guess", "unit"], parameters),
    )];
    parts.extend((!fit.candidates.is_empty()).then(|| fit.candidates.iter().map(|own| own.verdict() + "\n").collect()));
    parts.extend(correlations(fit));
    parts.push(titled_table(["error in", "median", "rms", "sensor noise"], misfits));
    if let Some(Holdout { before, after, open_loop }) = &fit.holdout {
        let rows = after.iter().map(|own| {
            let rms = |all: &[Misfit]| {
                all.iter().find(|other| other.unit == own.unit).map_or("failed".to_owned(), |own| short(own.rms))
            };
            [own.unit.to_owned(), rms(before), rms(after), rms(open_loop)]
        });
        let errors = titled_table(["rms error in", "before", "after", "after, from the first rows alone"], rows);
        parts.push(format!("On {} kept back\n{errors}", counted(kept_back, "recording")));
    }
    if fit.recordings.len() > 1 {
        let worst = fit.worst().into_iter().take(LISTED).map(|own| {
            [
                own.name.clone(),
                format!("{:.1}", own.relative_error),
                if own.held_out { "kept back" } else { "" }.to_owned(),
            ]
        });
        parts.push(titled_table(["worst recordings", "times the usual error", ""], worst));
    }
    parts.join("\n")
}

/// The lower triangle, with the parameters numbered so that it stays narrow.
fn correlations(fit: &Fit) -> Option<String> {
    let known = Vec::from_iter(fit.independent().filter(|&index| fit.parameters[index].identifiable));
    let heading = ["correlation".to_owned()].into_iter().chain((1..known.len()).map(|place| format!("{place:>5}")));
    let rows = known.iter().enumerate().map(|(place, &i)| {
        let cells =
            known[..place].iter().map(|&j| fit.correlations[i][j].map_or(String::new(), |own| format!("{own:5.2}")));
        Vec::from_iter([format!("{} {}", place + 1, fit.parameters[i].name)].into_iter().chain(cells))
    });
    (known.len() > 1).then(|| table([heading.collect()].into_iter().chain(rows)))
}
