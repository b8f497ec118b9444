//! `stiction simulate`.

use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use super::options::{RunOptions, SceneOptions, quantities, refuse_input};
use super::outcome::Outcome;
use super::text::{counted, number, table};
use super::{interrupt, page, progress};
use crate::error::Result;
use crate::io::table::TableWriter;
use crate::report::RunRecorder;
use crate::{Energy, Gains, Quantity, Run, Summary};

#[derive(clap::Args)]
pub(super) struct Args {
    /// The quantities to report, separated by commas [default: the whole state]
    #[arg(long, value_name = "A,B")]
    of: Vec<String>,

    /// Write them as CSV, with a row for the start and for each step
    #[arg(long, value_name = "FILE.csv")]
    out: Option<PathBuf>,

    /// Write a page that works offline, with a 3D replay and plots of them and the energy
    #[arg(long, value_name = "FILE")]
    html: Option<PathBuf>,

    /// Follow a plan with feedback, as `optimize --gains` wrote it; the duration is then the plan's unless given
    #[arg(long, value_name = "FILE.json", help_heading = "Run")]
    gains: Option<PathBuf>,

    #[command(flatten)]
    scene: SceneOptions,
    #[command(flatten)]
    run: RunOptions,
}

impl Args {
    /// Refuses an output that is one of the inputs.
    fn protect_from(&self, option: &str, path: &Path) -> Result<()> {
        self.scene.protect_from(option, path)?;
        self.run.protect_from(option, path)?;
        self.gains.iter().try_for_each(|input| refuse_input(option, path, input, "holds the gains"))
    }
}

pub(super) fn run(args: &Args) -> Result<Outcome> {
    let mut scene = args.scene.load()?;
    let gains = args.gains.as_ref().map(|path| Gains::load(&scene.model, path).map_err(|error| error.at("--gains")));
    let run = args.run.resolve_under(gains.transpose()?, &args.scene, &mut scene)?;
    let of =
        if args.of.is_empty() { Quantity::whole_state(&scene.model) } else { quantities("--of", &args.of, &scene)? };
    let mut file = None;
    if let Some(path) = &args.out {
        args.protect_from("--out", path)?;
        file = Some(TableWriter::create(path, &of).map_err(|error| error.at("--out"))?);
    }

    let mut html = None;
    if let Some(path) = &args.html {
        args.protect_from("--html", path)?;
        html = Some((page::create(path, args.out.as_deref())?, RunRecorder::new(&scene, &run, &of)?));
    }

    // Ending by an error takes the temporary files away too.
    let run = if file.is_some() || html.is_some() { run.stop_on(interrupt::catch()) } else { run };
    let bar = progress::bar(run.steps);
    let summary = scene.simulate_with(&run, |sample| {
        bar.inc(u64::from(sample.report().is_some()));
        html.as_mut().map_or(Ok(()), |(_, recorder)| recorder.observe(sample))?;
        file.as_mut().map_or(Ok(()), |file| file.write_row(sample.state().time(), &sample.read(&of)?))
    })?;
    let values = summary.end.values(&of)?;
    file.map_or(Ok(()), TableWriter::finish)?;
    if let Some((file, recorder)) = html {
        page::write(file, &recorder.into_html(&page::title(&args.scene.path), &summary))?;
    }

    let Energy { initial, last, max_rise } = summary.energy;
    let json = json!({
        "time": summary.end.state.time(),
        "steps": run.steps,
        "final": Value::from_iter(of.iter().map(Quantity::name).zip(values.iter().copied())),
        "energy": {"initial": initial, "final": last, "max_rise": max_rise},
        "max_penetration": summary.max_penetration,
        "impacts": summary.impacts,
        "unconverged_steps": summary.unconverged_steps,
        "untimed_steps": summary.untimed_steps,
    });
    let mut text = describe(&run, &summary, &of, &values);
    text.extend(args.out.iter().chain(&args.html).map(|path| format!("\nWrote {}\n", path.display())));
    Ok(Outcome { json, text, diagnostics: [scene.diagnostics(), summary.diagnostics].concat(), failure: None })
}

fn describe(run: &Run, summary: &Summary, of: &[Quantity], values: &[f64]) -> String {
    let [initial, last, rise] = [summary.energy.initial, summary.energy.last, summary.energy.max_rise].map(number);
    let health = [
        ("energy", format!("{initial} J to {last} J; largest rise in a step {rise} J")),
        ("deepest overlap", format!("{} m", number(summary.max_penetration))),
        ("impacts", summary.impacts.to_string()),
        ("unconverged steps", summary.unconverged_steps.to_string()),
    ];
    format!(
        "At {} s, after {}\n{}\n{}",
        number(summary.end.state.time()),
        counted(run.steps, "step"),
        table(of.iter().zip(values).map(|(quantity, &value)| [quantity.to_string(), number(value)])),
        table(health.map(|(label, value)| [label.to_owned(), value])),
    )
}
