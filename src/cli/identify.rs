//! `stiction identify`.

use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use super::options::{ColumnOptions, SceneOptions};
use super::outcome::Outcome;
use super::progress;
use super::text::{counted, number, titled_table};
use crate::error::{Result, input_error};
use crate::io::{OutputFile, write_fitted};
use crate::{Estimate, Fit, FitOptions, Misfit, Progress, Recording, Stage, Unknown, identify};

#[derive(clap::Args)]
pub(super) struct Args {
    #[command(flatten)]
    scene: SceneOptions,

    /// The recordings: CSV files, or folders of them
    #[arg(value_name = "DATA", required = true)]
    data: Vec<PathBuf>,

    #[command(flatten)]
    columns: ColumnOptions,

    /// A parameter to fit, with its first guess and its bounds; may be repeated
    #[arg(long, value_name = "NAME[=START[:MIN:MAX]]", required = true, help_heading = "Fit")]
    fit: Vec<String>,

    /// Write the scene with the fitted values, and nothing else changed
    #[arg(long, value_name = "FILE.xml", help_heading = "Fit")]
    out: Option<PathBuf>,

    /// Fit velocity columns even where the position or orientation is recorded
    #[arg(long, help_heading = "Fit")]
    use_velocities: bool,

    /// Give up after this many iterations
    #[arg(long, value_name = "N", default_value_t = FitOptions::default().max_iterations, help_heading = "Fit")]
    max_iterations: usize,
}

pub(super) fn run(args: &Args) -> Result<Outcome> {
    let scene = args.scene.load()?;
    let unknowns = args.fit.iter().map(|text| Unknown::parse(&scene.model, text));
    let unknowns = unknowns.collect::<Result<Vec<_>>>().map_err(|error| error.at("--fit"))?;
    let recordings = Recording::load_all_with(&scene.model, &args.data, &args.columns.resolve()?)?;
    let out = args.out.as_deref().map(|path| create_output(args, &recordings, path)).transpose()?;

    let fit = {
        let bar = progress::percent();
        let show = move |progress: &Progress| {
            let (share, words) = describe_progress(progress);
            bar.set_position((100.0 * share) as u64);
            bar.set_message(words);
        };
        let options = FitOptions::default().use_velocities(args.use_velocities).max_iterations(args.max_iterations);
        identify(&scene, &recordings, &unknowns, &options.on_progress(show))?
    };

    let mut text = describe(&fit, recordings.len());
    let mut failure = (!fit.converged).then(|| "the fit did not converge".to_owned());
    if let (Some(file), Some(path)) = (out, &args.out) {
        // The values are worth showing even if they cannot be saved.
        match write_fitted(&args.scene.path, &args.scene.load_options(), &fit.values(), file) {
            Ok(()) => text += &format!("\nWrote {}\n", path.display()),
            Err(error) => failure = Some(format!("--out: {error}")),
        }
    }
    let mut warnings = [scene.warnings, Recording::all_warnings(&recordings)].concat();
    warnings.extend(fit.warnings.iter().filter(|warning| !warnings.contains(warning)).cloned().collect::<Vec<_>>());
    Ok(Outcome { json: to_json(&fit, recordings.len()), text, warnings, failure })
}

/// Opens the output before the fit, so that a bad path costs no time.
fn create_output(args: &Args, recordings: &[Recording], path: &Path) -> Result<OutputFile> {
    args.scene.protect_from("--out", path)?;
    if let Ok(output) = path.canonicalize()
        && recordings
            .iter()
            .any(|recording| Path::new(recording.name()).canonicalize().is_ok_and(|file| file == output))
    {
        return Err(input_error!("--out: {} is one of the recordings; choose another file", path.display()));
    }
    OutputFile::create(path).map_err(|error| error.at("--out"))
}

/// A guess at the share of the work that is done, and the words beside the bar.
fn describe_progress(progress: &Progress) -> (f64, String) {
    /// How many iterations a stage needs is not known, so each fills this much of what is left of its part.
    const SHARE_OF_REST: f64 = 0.25;

    let (words, from, to) = match progress.stage {
        Stage::WarmUp => ("warming up", 0.0, 0.05),
        Stage::StartsHeld => ("starts held", 0.05, 0.4),
        Stage::Coarse => ("coarse steps", 0.4, 0.7),
        Stage::Final => ("fitting", 0.7, 1.0),
    };
    let share = to - (to - from) * (1.0 - SHARE_OF_REST).powf(progress.iterations as f64);
    let values =
        progress.values.iter().filter(|_| progress.stage != Stage::WarmUp).map(|&value| format!(" {}", number(value)));
    (share, format!("{words}, iteration {} {}", progress.iterations + 1, values.collect::<String>()))
}

fn to_json(fit: &Fit, recordings: usize) -> Value {
    let parameters = fit.parameters.iter().map(|Estimate { quantity, start, value, identifiable }| {
        (quantity.name(), json!({"value": value, "start": start, "identifiable": identifiable, "interval": null}))
    });
    let misfits = fit
        .misfits
        .iter()
        .map(|Misfit { unit, median, rms, noise }| (*unit, json!({"median": median, "rms": rms, "noise": noise})));
    json!({
        "converged": fit.converged,
        "parameters": Value::from_iter(parameters),
        "recordings": recordings,
        "iterations": fit.iterations,
        "misfit": Value::from_iter(misfits),
        "unconverged_steps": fit.unconverged_steps,
    })
}

fn describe(fit: &Fit, recordings: usize) -> String {
    let parameters = fit.parameters.iter().map(|Estimate { quantity, start, value, identifiable }| {
        let remark = if *identifiable { "" } else { "not determined by the data" };
        [quantity.to_string(), number(*value), number(*start), remark.to_owned()]
    });
    let misfits = fit.misfits.iter().map(|misfit| {
        let [median, rms, noise] = [misfit.median, misfit.rms, misfit.noise].map(|error| format!("{error:.2e}"));
        [misfit.unit.to_owned(), median, rms, noise]
    });
    format!(
        "{} after {} on {}\n{}\n{}",
        if fit.converged { "Converged" } else { "Not converged" },
        counted(fit.iterations, "iteration"),
        counted(recordings, "recording"),
        titled_table(["parameter", "fitted", "guess", ""], parameters),
        titled_table(["error in", "median", "rms", "sensor noise"], misfits),
    )
}
