//! `stiction check`.

use serde_json::json;

use super::options::{self, DerivativeOptions, RunOptions, SceneOptions};
use super::outcome::Outcome;
use super::progress;
use super::text::{number, titled_table};
use crate::error::{Result, input_error};
use crate::{CheckEntry, CheckReport, Diagnostic, GradientCheck};

#[derive(clap::Args)]
#[command(mut_arg("of", |arg| arg.required(false)), mut_arg("wrt", |arg| arg.required(false)))]
#[command(mut_arg("path", |arg| arg.help("The scene; or a task in TOML, whose cost is checked by its variables and controls")))]
pub(super) struct Args {
    #[command(flatten)]
    derivatives: DerivativeOptions,

    /// The relative error below which a derivative passes
    #[arg(long, value_name = "ERROR", allow_hyphen_values = true, value_parser = positive)]
    #[arg(default_value_t = GradientCheck::DEFAULT_TOLERANCE)]
    tolerance: f64,

    #[command(flatten)]
    scene: SceneOptions,
    #[command(flatten)]
    run: RunOptions,
}

fn positive(text: &str) -> Result<f64, &'static str> {
    options::number(text).ok().filter(|&value| value > 0.0).ok_or("give a number above zero, such as 1e-5")
}

/// The report, and the warnings from before the check.
fn report(args: &Args) -> Result<(CheckReport, Vec<Diagnostic>)> {
    let check = GradientCheck::new().tolerance(args.tolerance);
    let is_task = args.scene.path.extension().is_some_and(|own| own.eq_ignore_ascii_case("toml"));
    match (is_task, args.derivatives.are_given()) {
        (false, [true, true]) => {
            let mut scene = args.scene.load()?;
            let run = args.run.resolve(&args.scene, &mut scene)?;
            let (of, wrt) = args.derivatives.resolve(&scene)?;
            Ok((check.scene(&scene, &run, &of, &wrt)?, scene.diagnostics()))
        }
        (true, [false, false]) if !args.scene.is_smoothed() => {
            let task = args.run.task(&args.scene)?.task;
            Ok((task.check(&check)?, [task.scene().diagnostics(), task.diagnostics].concat()))
        }
        (false, _) => Err(input_error!("a scene needs --of and --wrt, as in `--of block.x --wrt friction`")),
        (true, _) => Err(input_error!(
            "a task's own cost is checked, on the exact physics; leave out --of, --wrt and any smoothing"
        )),
    }
}

pub(super) fn run(args: &Args) -> Result<Outcome> {
    let _spinner = progress::spinner("taking differences");
    let (report, diagnostics) = report(args)?;

    let entry = |entry: &CheckEntry| {
        json!({
            "of": entry.of,
            "wrt": entry.wrt,
            "derivative": entry.derivative,
            "difference": entry.difference,
            "error": entry.error,
            "verdict": entry.verdict.word(),
        })
    };
    let json = json!({
        "passed": report.passed,
        "max_error": report.max_error,
        "tolerance": args.tolerance,
        "entries": Vec::from_iter(report.entries.iter().map(entry)),
    });

    let rows = report.entries.iter().map(|entry| {
        let (derivative, difference) = (number(entry.derivative), number(entry.difference));
        let error = format!("{:.1e}", entry.error);
        [entry.of.clone(), entry.wrt.clone(), derivative, difference, error, entry.verdict.word().to_owned()]
    });
    let errors = format!("the largest error is {:.1e}, and the tolerance {:e}", report.max_error, args.tolerance);
    let mut text = titled_table(["of", "by", "derivative", "difference", "error", "verdict"], rows);
    text.extend(report.passed.then(|| format!("\nPassed: {errors}\n")));
    let failure = (!report.passed).then(|| format!("the check failed: {errors}"));
    Ok(Outcome { json, text, diagnostics: [diagnostics, report.diagnostics].concat(), failure })
}
