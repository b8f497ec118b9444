//! `stiction identify`.

use std::path::{Path, PathBuf};

use super::fit_output::{describe, to_json};
use super::options::{ColumnOptions, SceneOptions, refuse_input};
use super::outcome::Outcome;
use super::text::number;
use super::{page, progress};
use crate::error::{Result, input_error};
use crate::io::{OutputFile, write_fitted};
use crate::report::fit_page;
use crate::{FitOptions, FitProgress, FitStage, Model, Quantity, Recording, Unknown, identify};

#[derive(clap::Args)]
pub(super) struct Args {
    #[command(flatten)]
    scene: SceneOptions,

    /// The recordings: CSV files, or folders of them
    #[arg(value_name = "DATA", required = true)]
    data: Vec<PathBuf>,

    #[command(flatten)]
    columns: ColumnOptions,

    /// A parameter to fit, with its first guess and its bounds; also COLUMN.offset, COLUMN.gain, COLUMN.delay,
    /// delay, a list with commas, or a pattern such as '*.damping'; may be repeated
    #[arg(long, value_name = "NAME[=START[:MIN:MAX]]", required_unless_present = "tie", help_heading = "Fit")]
    fit: Vec<String>,

    /// Fit these, or the matches of a pattern, as one value; may be repeated
    #[arg(long, value_name = "A,B[=START[:MIN:MAX]]", help_heading = "Fit")]
    tie: Vec<String>,

    /// Fit this only if that predicts data kept back clearly better; may be repeated
    #[arg(long, value_name = "NAME[=START[:MIN:MAX]]", help_heading = "Fit")]
    candidate: Vec<String>,

    /// What is known of a fitted parameter beforehand, as a mean and a standard deviation; may be repeated
    #[arg(long, value_name = "NAME=MEAN:SD", help_heading = "Fit")]
    prior: Vec<String>,

    /// The standard deviation of a column's noise, in SI units; may be repeated [default: estimated for each unit]
    #[arg(long, value_name = "COLUMN=SD", help_heading = "Fit")]
    noise: Vec<String>,

    /// Keep this share of the recordings back, such as 0.2 or 20%, and report the error on them
    #[arg(long, value_name = "SHARE", value_parser = share, help_heading = "Fit")]
    holdout: Option<f64>,

    /// Write the scene with the fitted values, and nothing else changed
    #[arg(long, value_name = "FILE.xml", help_heading = "Fit")]
    out: Option<PathBuf>,

    /// Write a page that works offline, with the results, plots and 3D replays beside the recordings
    #[arg(long, value_name = "FILE", help_heading = "Fit")]
    html: Option<PathBuf>,

    /// Fit velocity columns even where the position or orientation is recorded
    #[arg(long, help_heading = "Fit")]
    use_velocities: bool,

    /// Each row was measured before its command was sent, not after
    #[arg(long, help_heading = "Fit")]
    read_before_command: bool,

    /// Give up after this many iterations
    #[arg(long, value_name = "N", default_value_t = FitOptions::default().max_iterations, help_heading = "Fit")]
    max_iterations: usize,
}

fn share(text: &str) -> Result<f64, &'static str> {
    let (number, whole) = text.strip_suffix('%').map_or((text, 1.0), |percent| (percent, 100.0));
    let share = number.trim().parse().ok().map(|value: f64| value / whole);
    share.filter(|share| (0.0..1.0).contains(share)).ok_or("give a share under 1, such as 0.2 or 20%")
}

/// The name before the equals sign, and the `N` numbers after it.
fn named_numbers<'a, const N: usize>(text: &'a str, form: &str) -> Result<(&'a str, [f64; N])> {
    let (name, numbers) = Quantity::split_assignment(text);
    let numbers: Option<Vec<f64>> =
        numbers.and_then(|own| own.split(':').map(|word| word.trim().parse().ok()).collect());
    let numbers = numbers.and_then(|own| own.try_into().ok());
    Ok((name, numbers.ok_or_else(|| input_error!("`{text}` is not of the form {form}"))?))
}

impl Args {
    /// What is to be fitted, and the options with the candidates.
    fn request(&self, model: &Model) -> Result<(Vec<Unknown>, FitOptions)> {
        let each = |option: &str, texts: &[String]| -> Result<Vec<Unknown>> {
            let lists = texts.iter().map(|text| Unknown::parse_all(model, text).map_err(|error| error.at(option)));
            Ok(lists.collect::<Result<Vec<_>>>()?.concat())
        };
        let (mut unknowns, mut candidates) = (each("--fit", &self.fit)?, each("--candidate", &self.candidate)?);
        for text in &self.tie {
            unknowns.push(Unknown::parse_tie(model, text).map_err(|error| error.at("--tie"))?);
        }
        let mut add_prior = |text: &String| {
            let (name, [mean, deviation]) = named_numbers(text, "NAME=MEAN:SD")?;
            match Unknown::give_prior(unknowns.iter_mut().chain(&mut candidates), model, name, (mean, deviation))? {
                true => Ok(()),
                false => Err(input_error!("`{name}` is not fitted; add --fit {name}")),
            }
        };
        self.prior.iter().try_for_each(&mut add_prior).map_err(|error: crate::Error| error.at("--prior"))?;

        let options = FitOptions::default()
            .use_velocities(self.use_velocities)
            .read_before_command(self.read_before_command)
            .max_iterations(self.max_iterations);
        let add_noise = |options: FitOptions, text: &String| -> Result<FitOptions> {
            let (name, [deviation]) = named_numbers(text, "COLUMN=SD")?;
            Ok(Quantity::parse_all(model, name)?.into_iter().fold(options, |all, column| all.noise(column, deviation)))
        };
        let options = self.noise.iter().try_fold(options, add_noise).map_err(|error| error.at("--noise"))?;
        Ok((unknowns, candidates.into_iter().fold(options, FitOptions::candidate).holdout(self.holdout.unwrap_or(0.0))))
    }
}

pub(super) fn run(args: &Args) -> Result<Outcome> {
    let scene = args.scene.load()?;
    let (unknowns, options) = args.request(&scene.model)?;
    let recordings = Recording::load_all_with(&scene.model, &args.data, &args.columns.resolve()?)?;
    for (option, path) in [("--out", &args.out), ("--html", &args.html)] {
        path.iter().try_for_each(|path| protect_from(args, &recordings, option, path))?;
    }
    // Opened before the fit, so that a bad path costs no time.
    let out = args.out.as_ref().map(OutputFile::create).transpose().map_err(|error| error.at("--out"))?;
    let html = args.html.as_ref().map(|path| page::create(path, args.out.as_deref())).transpose()?;

    // Ending by an error takes the temporary files away too.
    let options = if out.is_some() || html.is_some() { options.stop_on(super::interrupt::catch()) } else { options };
    let fit = {
        let bar = progress::percent();
        let show = move |progress: &FitProgress| {
            let (share, words) = describe_progress(progress);
            bar.set_position((100.0 * share) as u64);
            bar.set_message(words);
        };
        identify(&scene, &recordings, &unknowns, &options.on_progress(show))?
    };

    let mut text = describe(&fit);
    let mut failure = (!fit.converged).then(|| "the fit did not converge".to_owned());
    if let (Some(file), Some(path)) = (out, &args.out) {
        // The values are worth showing even if they cannot be saved.
        match write_fitted(&args.scene.path, &args.scene.load_options(), &fit.values(), file) {
            Ok(()) if fit.values().len() < fit.parameters.len() => {
                text += &format!(
                    "\nWrote {}, without the offsets, gains and delays, which belong to the recordings\n",
                    path.display()
                )
            }
            Ok(()) => text += &format!("\nWrote {}\n", path.display()),
            Err(error) => failure = Some(format!("--out: {error}")),
        }
    }
    if let (Some(file), Some(path)) = (html, &args.html) {
        let contents = fit_page(&page::title(&args.scene.path), &fit, &scene, &recordings);
        match contents.map_err(|error| error.at("--html")).and_then(|contents| page::write(file, &contents)) {
            Ok(()) => text += &format!("\nWrote {}\n", path.display()),
            Err(error) => failure = Some(error.to_string()),
        }
    }
    let diagnostics = [scene.diagnostics(), fit.diagnostics_with(&recordings)].concat();
    Ok(Outcome { json: to_json(&fit), text, diagnostics, failure })
}

/// Refuses an output that is the scene or a recording.
fn protect_from(args: &Args, recordings: &[Recording], option: &str, path: &Path) -> Result<()> {
    args.scene.protect_from(option, path)?;
    recordings.iter().try_for_each(|own| refuse_input(option, path, Path::new(own.name()), "is one of the recordings"))
}

/// A guess at the share of the work that is done, and the words beside the bar.
fn describe_progress(progress: &FitProgress) -> (f64, String) {
    /// How many iterations a stage needs is not known, so each fills this much of what is left of its part.
    const SHARE_OF_REST: f64 = 0.25;

    let (words, from, to) = match progress.stage {
        FitStage::WarmUp => ("warming up", 0.0, 0.05),
        FitStage::StartsHeld => ("starts held", 0.05, 0.4),
        FitStage::Segments => ("segments", 0.05, 0.4),
        FitStage::Coarse => ("coarse steps", 0.4, 0.7),
        FitStage::Final => ("fitting", 0.7, 0.95),
        FitStage::Holdout => ("testing", 0.95, 1.0),
    };
    let share = to - (to - from) * (1.0 - SHARE_OF_REST).powf(progress.iterations as f64);
    let values = progress
        .values
        .iter()
        .filter(|_| progress.stage != FitStage::WarmUp)
        .map(|&value| format!(" {}", number(value)));
    (share, format!("{words}, iteration {} {}", progress.iterations + 1, values.collect::<String>()))
}
