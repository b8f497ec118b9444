//! `stiction check`.

use serde_json::json;

use super::options::{self, DerivativeOptions, RunOptions, SceneOptions};
use super::outcome::Outcome;
use super::progress;
use super::text::{number, titled_table};
use crate::error::Result;
use crate::{CheckEntry, GradientCheck};

#[derive(clap::Args)]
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

pub(super) fn run(args: &Args) -> Result<Outcome> {
    let mut scene = args.scene.load()?;
    let run = args.run.resolve(&args.scene, &mut scene)?;
    let (of, wrt) = args.derivatives.resolve(&scene)?;
    let _spinner = progress::spinner("taking differences");
    let report = GradientCheck::new().tolerance(args.tolerance).scene(&scene, &run, &of, &wrt)?;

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
    Ok(Outcome { json, text, diagnostics: [scene.diagnostics(), report.diagnostics].concat(), failure })
}
