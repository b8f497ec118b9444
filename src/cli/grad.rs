//! `stiction grad`.

use serde_json::{Value, json};

use super::options::{DerivativeOptions, RunOptions, SceneOptions};
use super::outcome::Outcome;
use super::progress;
use super::text::{counted, number, table};
use crate::error::Result;
use crate::{Mode, Quantity};

#[derive(clap::Args)]
pub(super) struct Args {
    #[command(flatten)]
    derivatives: DerivativeOptions,
    /// Which way to differentiate; the results agree [default: the cheaper]
    #[arg(long, value_enum)]
    mode: Option<Way>,
    #[command(flatten)]
    scene: SceneOptions,
    #[command(flatten)]
    run: RunOptions,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Way {
    /// Its time grows with the number of --wrt
    Forward,
    /// Its time grows with the number of --of
    Reverse,
}

pub(super) fn run(args: &Args) -> Result<Outcome> {
    let mut scene = args.scene.load()?;
    let run = args.run.resolve(&args.scene, &mut scene)?;
    let (of, wrt) = args.derivatives.resolve(&scene)?;
    let _spinner = progress::spinner("differentiating");
    let gradient = match args.mode {
        None => scene.grad(&run, &of, &wrt),
        Some(Way::Forward) => scene.grad_in(Mode::Forward, &run, &of, &wrt),
        Some(Way::Reverse) => scene.grad_in(Mode::Reverse, &run, &of, &wrt),
    }?;

    let by_name =
        |names: &[Quantity], values: Vec<Value>| Value::from_iter(names.iter().map(Quantity::name).zip(values));
    let rows = gradient.derivatives.outer_iter().map(|row| by_name(&wrt, row.iter().map(|&x| x.into()).collect()));
    let json = json!({
        "steps": run.steps,
        "fast_share": gradient.fast_steps as f64 / run.steps.max(1) as f64,
        "value": by_name(&of, gradient.values.iter().map(|&x| x.into()).collect()),
        "gradient": by_name(&of, rows.collect()),
    });

    // A column for each output, since there are usually fewer of them.
    let mut lines = vec![
        Vec::from_iter([String::new()].into_iter().chain(of.iter().map(Quantity::to_string))),
        Vec::from_iter(["value".to_owned()].into_iter().chain(gradient.values.iter().map(|&x| number(x)))),
    ];
    for (input, column) in wrt.iter().zip(gradient.derivatives.columns()) {
        lines.push([format!("d/d {input}")].into_iter().chain(column.iter().map(|&x| number(x))).collect());
    }
    let seconds = number(run.steps as f64 * scene.params.timestep());
    let text = format!("After {seconds} s, in {}\n{}", counted(run.steps, "step"), table(lines));
    Ok(Outcome { json, text, diagnostics: [scene.diagnostics(), gradient.diagnostics].concat(), failure: None })
}
