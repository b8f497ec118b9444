//! `stiction optimize`.

use std::path::{Path, PathBuf};
use std::time::Instant;

use super::options::{self, ColumnOptions, SceneChanges, refuse_input};
use super::outcome::Outcome;
use super::plan_output::{describe, to_json};
use super::text::number;
use super::{interrupt, page, progress};
use crate::error::{Result, input_error};
use crate::io::{OutputFile, TaskFile};
use crate::plan::placed_weights;
use crate::report::plan_page;
use crate::{Method, Plan, PlanOptions, PlanProgress, Quantity};

#[derive(clap::Args)]
#[command(mut_arg("smoothing", |arg| arg.help("The smoothing to start from; 0 keeps to the exact physics [default: by the scene, up to 1e-3]")))]
pub(super) struct Args {
    /// The task: a scene, a duration, what may be chosen, and the costs and constraints
    #[arg(value_name = "TASK.toml")]
    task: PathBuf,

    /// Write the best plan, as controls that `simulate --controls` replays
    #[arg(long, value_name = "FILE.csv")]
    out: Option<PathBuf>,

    /// Write the plan with feedback, which `simulate --gains` follows
    #[arg(long, value_name = "FILE.json")]
    gains: Option<PathBuf>,

    /// Weigh the error of a part of the state, or the change of a control, in the gains; may be repeated
    #[arg(long, value_name = "NAME=WEIGHT", requires = "gains")]
    gain_weight: Vec<String>,

    /// Write a page that works offline, with a 3D replay of the best plan, its controls and its cost by iteration
    #[arg(long, value_name = "FILE")]
    html: Option<PathBuf>,

    /// Resume from a plan that --out wrote, or from any file of controls
    #[arg(long, value_name = "FILE.csv", visible_alias = "controls")]
    start_from: Option<PathBuf>,

    #[command(flatten)]
    columns: ColumnOptions,

    /// The duration, in place of the task's
    #[arg(long, value_name = "SECONDS", allow_hyphen_values = true)]
    time: Option<f64>,

    /// The number of steps, in place of the task's duration
    #[arg(long, value_name = "N", conflicts_with = "time")]
    steps: Option<usize>,

    /// auto, ilqr, lbfgs or sampling [default: the task's, or auto]
    #[arg(long, help_heading = "Solver")]
    method: Option<Method>,

    /// The most iterations of an attempt on the exact physics [default: 1000]
    #[arg(long, value_name = "N", help_heading = "Solver")]
    max_iterations: Option<usize>,

    /// By how much a constraint may be missed [default: 1e-4]
    #[arg(long, allow_hyphen_values = true, help_heading = "Solver")]
    tolerance: Option<f64>,

    /// Further attempts from random changes of the guess, in parallel [default: 0]
    #[arg(long, value_name = "N", help_heading = "Solver")]
    restarts: Option<usize>,

    /// The most choices that sampling tries; 0 turns it off [default: 2000]
    #[arg(long, value_name = "N", help_heading = "Solver")]
    samples: Option<usize>,

    /// The seed of the restarts and the samples [default: 0]
    #[arg(long, value_name = "N", help_heading = "Solver")]
    seed: Option<u64>,

    #[command(flatten)]
    scene: SceneChanges,
}

impl Args {
    fn load(&self) -> Result<TaskFile> {
        let guess = ("--start-from", self.start_from.as_deref());
        let mut file = self.scene.task(&self.task, (self.time, self.steps), guess, &self.columns)?;
        for text in &self.gain_weight {
            let (name, weight) = Quantity::split_assignment(text);
            let weight = options::number(weight.unwrap_or(""))
                .map_err(|error| error.at(format_args!("--gain-weight: `{name}`")))?;
            file.task.gain_weights.push((name.to_owned(), weight));
        }
        file.options = self.scene.smoothing.into_iter().fold(file.options, PlanOptions::smoothing);
        let PlanOptions { method, max_iterations, tolerance, gradient_smoothing, samples, restarts, seed, .. } =
            &mut file.options;
        (*method, *max_iterations) = (self.method.unwrap_or(*method), self.max_iterations.unwrap_or(*max_iterations));
        (*tolerance, *samples) = (self.tolerance.unwrap_or(*tolerance), self.samples.unwrap_or(*samples));
        (*restarts, *seed) = (self.restarts.unwrap_or(*restarts), self.seed.unwrap_or(*seed));
        *gradient_smoothing = self.scene.gradient_smoothing.unwrap_or(*gradient_smoothing);
        Ok(file)
    }

    /// Refuses an output that is one of the task's own files.
    fn protect_from(&self, file: &TaskFile, option: &str, path: &Path) -> Result<()> {
        refuse_input(option, path, &self.task, "is the task itself")?;
        refuse_input(option, path, &file.scene_path, "is the scene itself")?;
        file.references.iter().try_for_each(|input| refuse_input(option, path, input, "is read by the task"))
    }

    /// Opens `--out` before the solve, so that a bad path costs no time.
    fn create_out(&self, file: &TaskFile, path: &Path) -> Result<OutputFile> {
        self.protect_from(file, "--out", path)?;
        OutputFile::create(path).map_err(|error| error.at("--out"))
    }

    /// Opens `--html` likewise. Unlike `--out`, it may not replace the plan that is resumed.
    fn create_html(&self, file: &TaskFile, path: &Path) -> Result<OutputFile> {
        self.protect_from(file, "--html", path)?;
        self.start_from.iter().try_for_each(|input| refuse_input("--html", path, input, "holds the first guess"))?;
        page::create(path, self.out.as_deref())
    }

    /// Opens `--gains` likewise, and checks its weights.
    fn create_gains(&self, file: &TaskFile, path: &Path) -> Result<OutputFile> {
        self.protect_from(file, "--gains", path)?;
        self.start_from.iter().try_for_each(|input| refuse_input("--gains", path, input, "holds the first guess"))?;
        let whole = |path: &Path| std::path::absolute(path).ok();
        if self.out.iter().chain(&self.html).any(|other| whole(other) == whole(path)) {
            return Err(input_error!("--gains: {} is another output too; choose another file", path.display()));
        }
        let weights = Vec::from_iter(file.task.gain_weights.iter().map(|(name, weight)| (name.as_str(), *weight)));
        let checked = placed_weights(&file.task.scene().model, &file.task.controlled(), &weights);
        checked.and_then(|_| OutputFile::create(path)).map_err(|error| error.at("--gains"))
    }

    /// What to say of a file that was written, with the command that replays it through an option.
    fn replay(&self, file: &TaskFile, plan: &Plan, option: &str, path: &Path) -> String {
        let mut words = vec![format!("stiction simulate {}", file.scene_path.display())];
        words.extend(file.load_options.floating.then(|| "--floating".to_owned()));
        words.extend(file.load_options.floor.then(|| "--floor".to_owned()));
        words.extend(file.load_options.package_paths.iter().map(|own| format!("--package-path {}", own.display())));
        words.extend(self.scene.key.as_ref().or(file.key.as_ref()).map(|key| format!("--key {key}")));
        words.extend(self.scene.lists().map(|(option, list)| format!("{option}={list}")));
        let (command, path) = (words.join(" "), path.display());
        format!("\nWrote {path}. To replay it:\n  {command} --steps {} {option} {path}\n", plan.run.steps)
    }
}

pub(super) fn run(args: &Args) -> Result<Outcome> {
    let (file, stop) = (args.load()?, interrupt::catch());
    let out = args.out.as_ref().map(|path| args.create_out(&file, path)).transpose()?;
    let html = args.html.as_ref().map(|path| args.create_html(&file, path)).transpose()?;
    let gains = args.gains.as_ref().map(|path| args.create_gains(&file, path)).transpose()?;
    let (began, spinner) = (Instant::now(), progress::spinner("optimising"));
    let plan = file
        .task
        .optimize(&file.options.clone().stop_on(stop).on_progress(move |now| spinner.set_message(status(now))))?;
    let seconds = began.elapsed().as_secs_f64();

    let (mut text, mut failure) = (describe(&plan, seconds), (!plan.converged()).then(|| plan.reason()));
    if let (Some(out), Some(path)) = (out, &args.out) {
        // The result is worth showing even if it cannot be saved.
        match plan.write(out) {
            Ok(()) => text += &args.replay(&file, &plan, "--controls", path),
            Err(error) => failure = Some(format!("--out: {error}")),
        }
    }
    if let (Some(out), Some(path)) = (gains, &args.gains) {
        match plan.gains(&[]).and_then(|gains| gains.write(out)) {
            Ok(()) => text += &args.replay(&file, &plan, "--gains", path),
            Err(error) => failure = Some(format!("--gains: {error}")),
        }
    }
    if let (Some(html), Some(path)) = (html, &args.html) {
        match plan_page(&page::title(&args.task), &plan).and_then(|contents| page::write(html, &contents)) {
            Ok(()) => text += &format!("\nWrote {}\n", path.display()),
            Err(error) => failure = Some(error.to_string()),
        }
    }
    Ok(Outcome {
        json: to_json(&plan),
        text,
        diagnostics: [file.task.scene().diagnostics(), plan.diagnostics.clone()].concat(),
        failure,
    })
}

fn status(now: &PlanProgress) -> String {
    let physics = if now.smoothing > 0.0 { format!("smoothing {:.0e}", now.smoothing) } else { "exact".to_owned() };
    let [cost, violation] = [now.cost, now.max_violation].map(number);
    format!("attempt {}, {physics}, iteration {}: cost {cost}, violation {violation}", now.attempt + 1, now.iterations)
}
