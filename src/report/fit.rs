//! The page of a fit.

use std::path::Path;

use serde_json::json;

use super::film::Film;
use super::page::{Page, Section, Table, Tone, View, shown};
use super::plot::{Plot, Style, TIME, Thinner, grouped, points_for_each};
use super::shapes::Shapes;
use super::{FILM_BYTES, MOST_QUANTITIES, MOST_ROWS, friction};
use crate::diagnostic::messages;
use crate::identify::Comparison;
use crate::{Code, Diagnostic, Estimate, Fit, Holdout, Misfit, Recording, RecordingFit, Result, Scene};

/// The parameters in the table of correlations.
const MOST_CORRELATED: usize = 60;

/// The warnings that make a fit's values unusable, and those that make them less sure than their intervals say.
const FAULTS: [(Code, &str); 3] = [
    (Code::PoorFit, "it misses much of the recorded motion"),
    (Code::Unidentifiable, "the data does not determine every parameter"),
    (Code::HoldoutWorse, "it does not carry over to the recordings that were kept back"),
];
const DOUBTS: [(Code, &str); 8] = [
    (Code::ModelError, "its error is well above the noise"),
    (Code::TimeScale, "the times may not be in seconds"),
    (Code::OnBound, "a parameter is on a bound"),
    (Code::PriorDecides, "a prior decides a parameter"),
    (Code::Correlated, "the errors of some parameters go together"),
    (Code::Outlier, "some recordings fit far worse than the rest"),
    (Code::UnconvergedStep, "some steps did not converge"),
    (Code::DeepOverlap, "shapes overlapped deeply"),
];

impl Fit {
    /// An HTML page with the parameters, the errors, the loss along each parameter, and replays beside the recordings.
    ///
    /// It runs the predictions again, so it needs the scene and the recordings that were given to
    /// [`identify`](crate::identify). The page works offline, and is under 20 MB.
    pub fn to_html(&self, scene: &Scene, recordings: &[Recording]) -> Result<String> {
        fit_page("", self, scene, recordings)
    }
}

pub(crate) fn fit_page(file: &str, fit: &Fit, scene: &Scene, recordings: &[Recording]) -> Result<String> {
    let review = fit.review(scene, recordings)?;
    let compared = &review.comparisons;
    let columns: usize = compared.iter().map(|own| own.columns.len().min(MOST_QUANTITIES)).sum();
    let (points, bytes) = (points_for_each(3 * columns), FILM_BYTES / compared.len().max(1));
    let drawn = compared.first().map_or(scene, |first| &first.scene);

    let mut notes = Vec::new();
    if compared.len() < fit.recordings.len() {
        let (count, all) = (compared.len(), fit.recordings.len());
        notes.push(format!("{count} of the {all} recordings are replayed: the worst, then some from bad to good."));
    }
    if compared.iter().any(|own| own.columns.len() > MOST_QUANTITIES) {
        notes.push(format!("The first {MOST_QUANTITIES} columns of each recording are plotted."));
    }
    if compared.iter().any(|own| own.scene.params.geoms != drawn.params.geoms) {
        notes.push("The recordings set different sizes; all are drawn with those of the first in the list.".to_owned());
    }
    let diagnostics = fit.diagnostics_with(recordings);
    let ((verdict, tone), warnings) =
        (verdict(fit, &diagnostics), [messages(&diagnostics), scene.warnings.clone()].concat());

    let kept_back = fit.recordings.iter().filter(|own| own.held_out).count();
    let page = Page {
        kind: "Identification",
        title: scene.model.blueprint.name.clone(),
        file: file.to_owned(),
        verdict,
        tone,
        facts: vec![
            ("Parameters", json!(fit.parameters.len()), ""),
            ("Recordings fitted", json!(fit.recordings.len() - kept_back), ""),
            ("Kept back", json!(kept_back), ""),
            ("Iterations", json!(fit.iterations), ""),
        ],
        warnings,
        notes,
        shapes: Shapes::new(drawn),
        summary: vec![parameters(fit), candidates(fit)],
        views: compared.iter().map(|own| view(fit, own, points, bytes)).collect(),
        details: vec![
            profiles(fit, &review.profiles),
            friction::section(fit, compared),
            correlations(fit),
            errors(fit),
            ranking(fit, compared),
        ],
    };
    Ok(page.into_html())
}

/// Whether the fit can be trusted, with the reasons why not.
fn verdict(fit: &Fit, diagnostics: &[Diagnostic]) -> (String, Tone) {
    let found = |doubts: &[(Code, &'static str)]| {
        let raised = doubts.iter().filter(|(code, _)| diagnostics.iter().any(|own| own.code == *code));
        Vec::from_iter(raised.map(|(_, reason)| *reason))
    };
    let unsettled = Vec::from_iter((!fit.converged).then_some("it did not converge"));
    match ([unsettled, found(&FAULTS)].concat(), found(&DOUBTS)) {
        (faults, _) if !faults.is_empty() => (format!("Do not trust this fit: {}", faults.join("; ")), Tone::Bad),
        (_, doubts) if !doubts.is_empty() => (format!("Use this fit with care: {}", doubts.join("; ")), Tone::Doubtful),
        _ => ("This fit can be trusted: it converged, and every parameter is determined".to_owned(), Tone::Good),
    }
}

/// A recording's name without the folders that all the recordings share.
fn short_name(fit: &Fit, name: &str) -> String {
    let holds_all = |folder: &&Path| fit.recordings.iter().all(|own| Path::new(&own.name).starts_with(folder));
    let shared = Path::new(name).ancestors().skip(1).find(holds_all);
    let rest = shared.and_then(|folder| Path::new(name).strip_prefix(folder).ok()?.to_str());
    shown(rest.unwrap_or(name))
}

fn view(fit: &Fit, comparison: &Comparison, most_points: usize, most_bytes: usize) -> View {
    let Comparison { index, scene, states, columns } = comparison;
    let mut film = Film::new(scene, states.len(), most_bytes);
    states.iter().for_each(|(time, predicted, ghost)| film.push(*time, predicted, Some(ghost)));

    let mut plots = Vec::new();
    let filled = Vec::from_iter(columns.iter().filter(|(_, rows)| !rows.is_empty()).take(MOST_QUANTITIES));
    for group in grouped(&scene.model, filled.iter().map(|(quantity, _)| quantity)) {
        let (mut pairs, mut residuals) = (Vec::new(), Vec::new());
        for (colour, (quantity, rows)) in group.members.iter().map(|&member| filled[member]).enumerate() {
            let line = |suffix: &str, style, value: fn(f64, f64) -> f64| {
                let points = rows.iter().map(|&[time, measured, fitted]| [time, value(measured, fitted)]);
                Thinner::of(points, most_points).into_line(&format!("{quantity}{suffix}"), style, colour)
            };
            pairs.extend([line("", Style::Dots, |measured, _| measured), line(" fitted", Style::Solid, |_, own| own)]);
            residuals.push(line("", Style::Dots, |measured, fitted| measured - fitted));
        }
        plots.push(Plot::new(&format!("Measured and fitted: {}", group.title), TIME, group.unit, pairs));
        plots.push(Plot::new(&format!("Residuals: {}", group.title), TIME, group.unit, residuals));
    }

    let own = &fit.recordings[*index];
    let mut name = short_name(fit, &own.name);
    name.extend((fit.recordings.len() > 1).then(|| format!(", {:.1} times the usual error", own.relative_error)));
    name.extend(own.held_out.then_some(", kept back"));
    View { name, film: film.finish(), plots }
}

fn parameters(fit: &Fit) -> Section {
    let rows = fit.parameters.iter().map(|Estimate { name, unit, start, value, interval, .. }| {
        let interval = interval.map_or(json!("not determined"), |ends| json!(ends));
        [json!(shown(name)), json!(value), interval, json!(start), json!(unit)]
    });
    Section {
        title: "Parameters",
        caption: if fit.resampled { "The intervals come from resampling whole recordings." } else { "" },
        tables: vec![Table::new(&["Parameter", "Fitted", "95% interval", "Guess", "Unit"], rows)],
        ..Section::default()
    }
}

fn candidates(fit: &Fit) -> Section {
    let rows = fit.candidates.iter().map(|own| {
        [json!(shown(&own.name)), json!(if own.supported { "kept" } else { "not kept" }), json!(100.0 * own.gain)]
    });
    Section {
        title: "Candidates",
        caption: "Each is kept only if it predicts data kept back clearly better.",
        tables: vec![Table::new(&["Candidate", "Verdict", "Fall of the error (%)"], rows)],
        ..Section::default()
    }
}

fn profiles(fit: &Fit, profiles: &[Vec<(f64, f64)>]) -> Section {
    let plots =
        fit.independent().map(|index| &fit.parameters[index]).zip(profiles).take(MOST_ROWS).map(|(own, profile)| {
            let points = profile.iter().map(|&(value, loss)| [value, 100.0 * (loss - 1.0)]);
            let line = Thinner::of(points, profile.len()).into_line("rise in loss", Style::Solid, 0);
            let across = if own.unit.is_empty() { own.name.clone() } else { format!("{} ({})", own.name, own.unit) };
            let plot = Plot::new(&own.name, &across, "%", vec![line]);
            Plot { bands: own.interval.into_iter().collect(), mark: Some(own.value), ..plot }
        });
    Section {
        title: "Loss along each parameter",
        caption: "The other parameters are held. The upright line is the fitted value, and the band its 95% interval.",
        plots: plots.collect(),
        ..Section::default()
    }
}

fn correlations(fit: &Fit) -> Section {
    let known = fit.independent().filter(|&index| fit.parameters[index].identifiable);
    let known = Vec::from_iter(known);
    let columns = &known[..known.len().min(MOST_CORRELATED)];
    let name = |index: &usize| fit.parameters[*index].name.as_str();
    let rows = known.iter().filter(|_| known.len() > 1).map(|row| {
        let cells = columns.iter().map(|&column| json!(fit.correlations[*row][column]));
        Vec::from_iter([json!(shown(name(row)))].into_iter().chain(cells))
    });
    Section {
        title: "Correlations",
        caption: "Near 1 or -1, the data fixes a combination of two parameters better than either.",
        tables: vec![Table::new(&Vec::from_iter([""].into_iter().chain(columns.iter().map(name))), rows).shaded()],
        ..Section::default()
    }
}

fn rms_in(unit: &str, misfits: &[Misfit]) -> serde_json::Value {
    json!(misfits.iter().find(|own| own.unit == unit).map(|own| own.rms))
}

fn errors(fit: &Fit) -> Section {
    let rows = fit.misfits.iter().map(|own| [json!(own.unit), json!(own.median), json!(own.rms), json!(own.noise)]);
    let mut tables = vec![Table::new(&["Fitted recordings, in", "Median", "RMS", "Median from sensor noise"], rows)];
    if let Some(Holdout { before, after, open_loop }) = &fit.holdout {
        let rows = after
            .iter()
            .map(|Misfit { unit, rms, .. }| [json!(unit), rms_in(unit, before), json!(rms), rms_in(unit, open_loop)]);
        tables.push(Table::new(&["Kept back, in", "RMS before", "RMS after", "From the first rows alone"], rows));
    }
    Section { title: "Errors", tables, ..Section::default() }
}

fn ranking(fit: &Fit, compared: &[Comparison]) -> Section {
    let units = Vec::from_iter(fit.misfits.iter().map(|own| format!("RMS ({})", own.unit)));
    let headings = ["Recording", "Use", "Times the usual error"].into_iter().chain(units.iter().map(String::as_str));
    let rows = fit.worst().into_iter().filter(|_| fit.recordings.len() > 1).map(|own| {
        let role = if own.held_out { "kept back" } else { "fitted" };
        let first = [json!(short_name(fit, &own.name)), json!(role), json!(own.relative_error)];
        Vec::from_iter(first.into_iter().chain(fit.misfits.iter().map(|all| rms_in(all.unit, &own.misfits))))
    });
    let view = |own: &RecordingFit| compared.iter().position(|shown| std::ptr::eq(&fit.recordings[shown.index], own));
    Section {
        title: "Recordings, worst first",
        caption: "An underlined recording has a replay. Click its row to open that.",
        tables: vec![Table::new(&Vec::from_iter(headings), rows).opening(fit.worst().into_iter().map(view))],
        ..Section::default()
    }
}
