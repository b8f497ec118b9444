//! `stiction bench`.

use std::hint::black_box;
use std::time::{Duration, Instant};

use serde_json::json;

use super::options::{RunOptions, SceneOptions};
use super::outcome::Outcome;
use super::progress;
use super::text::{counted, number, table};
use crate::diagnostic::Code;
use crate::error::{Result, input_error};
use crate::{Linearizer, Quantity, Run, Scene, State, StepReport, Term, Workspace, step};

/// The time for which each call is repeated. A scene has three calls, and should take under two seconds.
const BUDGET: Duration = Duration::from_millis(500);

/// A pass that is shorter than this is always made twice, since the first also works out what meshes keep for good, such
/// as their hulls, as the motion comes to need it.
const LONG: Duration = Duration::from_secs(10);

/// The most states at which Jacobians are timed, which bounds the memory that they take.
const MOST_STATES: usize = 500;

#[derive(clap::Args)]
pub(super) struct Args {
    /// Time only this, and skip the derivatives
    #[arg(long, value_name = "PART")]
    only: Option<Part>,

    /// Have the reverse sweep differentiate by these too, besides every control
    #[arg(long, value_name = "NAMES", conflicts_with = "only")]
    wrt: Vec<String>,

    #[command(flatten)]
    scene: SceneOptions,
    #[command(flatten)]
    run: RunOptions,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Part {
    Step,
}

/// What happened in a rollout, summed over its steps.
#[derive(Default)]
struct Totals {
    contacts: usize,
    unconverged_steps: usize,
}

pub(super) fn run(args: &Args) -> Result<Outcome> {
    let mut scene = args.scene.load()?;
    let run = args.run.resolve(&args.scene, &mut scene)?;
    if run.steps == 0 {
        return Err(input_error!("the run has no steps to time; give --steps 1 or more, or a longer --time"));
    }
    let wrt = args.wrt.iter().map(|names| scene.quantities(names)).collect::<Result<Vec<_>>>()?.concat();
    let _spinner = progress::spinner("timing");
    let (step, Totals { contacts, unconverged_steps }) = time_step(&scene, &run)?;
    let (mut times, mut fast_share) = (vec![("step", "step", step)], None);
    if args.only.is_none() {
        let (reverse, fast_steps) = time_reverse(&scene, &run, &wrt)?;
        times.push(("jacobian", "step Jacobian", time_jacobian(&scene, &run)?));
        times.push(("reverse", "rollout and reverse sweep", reverse));
        fast_share = Some(fast_steps as f64 / run.steps as f64);
    }

    let mean_contacts = contacts as f64 / run.steps as f64;
    let mut json = json!({"steps": run.steps, "mean_contacts": mean_contacts, "unconverged_steps": unconverged_steps});
    for (field, _, timing) in &times {
        json[format!("{field}_us")] = timing.each.into();
        json["setup_us"][field] = timing.setup.into();
    }
    fast_share.into_iter().for_each(|share| json["fast_share"] = share.into());
    let rows = times.iter().map(|(_, label, Timing { each, setup })| {
        (*label, format!("{each:.2} µs"), format!("after {setup:.0} µs of set-up"))
    });
    let fast = fast_share.map(|share| ("on the fast path", format!("{:.1}%", 100.0 * share)));
    let health = [("mean contacts", number(mean_contacts)), ("unconverged steps", unconverged_steps.to_string())];
    let health = fast.into_iter().chain(health).map(|(label, value)| (label, value, String::new()));
    let rows = table(rows.chain(health).map(|(label, value, setup)| [label.to_owned(), value, setup]));
    let text = format!("For each step, over a rollout of {}\n{rows}", counted(run.steps, "step"));
    let mut diagnostics = scene.diagnostics();
    if unconverged_steps > 0 {
        let steps = run.steps;
        diagnostics.push(Code::UnconvergedStep.says(format!(
            "The solve did not converge in {unconverged_steps} of {steps} steps; try a shorter timestep."
        )));
    }
    Ok(Outcome { json, text, diagnostics, failure: None })
}

/// The time for each step, and that which a run spends once (µs).
struct Timing {
    each: f64,
    setup: f64,
}

/// The time (µs) of the best of as many passes as fit `budget`.
fn best_time(budget: Duration, mut pass: impl FnMut() -> Result<()>) -> Result<f64> {
    let (start, mut best) = (Instant::now(), Duration::MAX);
    loop {
        let (began, is_first) = (Instant::now(), best == Duration::MAX);
        pass()?;
        best = best.min(began.elapsed());
        if start.elapsed() + best > if is_first { 2 * LONG } else { budget } {
            return Ok(1e6 * best.as_secs_f64());
        }
    }
}

/// Makes some scratch, and takes a first step with it. Returns the time of both (µs).
fn set_up<S>(make: impl FnOnce() -> S, first_use: impl FnOnce(&mut S) -> Result<()>) -> Result<(S, f64)> {
    let began = Instant::now();
    let mut scratch = make();
    first_use(&mut scratch)?;
    Ok((scratch, 1e6 * began.elapsed().as_secs_f64()))
}

/// Takes the steps of a run. `before` sees the index of each and the state that it starts from, `after` its report.
fn roll_out(
    Scene { model, params, state, .. }: &Scene,
    run: &Run,
    work: &mut Workspace,
    mut before: impl FnMut(usize, &State),
    mut after: impl FnMut(StepReport),
) -> Result<()> {
    let (controls, mut state) = (run.controls.starting_at(state.time()), state.clone());
    for index in 0..run.steps {
        controls.apply(model, params, &mut state, index)?;
        before(index, &state);
        after(step(model, params, &mut state, work)?);
    }
    black_box(&state);
    Ok(())
}

fn time_step(scene: &Scene, run: &Run) -> Result<(Timing, Totals)> {
    let first_step = |work: &mut Workspace| roll_out(scene, &Run::steps(1), work, |_, _| {}, |_| {});
    let ((mut work, setup), mut totals) = (set_up(|| Workspace::new(&scene.model), first_step)?, Totals::default());
    let time = best_time(BUDGET, || {
        totals = Totals::default();
        let count = |report: StepReport| {
            totals.contacts += report.contacts;
            totals.unconverged_steps += usize::from(!report.converged);
        };
        roll_out(scene, run, &mut work, |_, _| {}, count)
    })?;
    Ok((Timing { each: time / run.steps as f64, setup }, totals))
}

fn time_jacobian(scene: &Scene, run: &Run) -> Result<Timing> {
    let (Scene { model, params, .. }, stride, mut states) = (scene, run.steps.div_ceil(MOST_STATES), Vec::new());
    let keep = |index: usize, state: &State| states.extend((index % stride == stride / 2).then(|| state.clone()));
    roll_out(scene, run, &mut Workspace::new(model), keep, |_| {})?;
    let at = |linearizer: &mut Linearizer, state| {
        linearizer.jacobians(model, params, state, &[]).map(|own| _ = black_box(own))
    };
    let (mut linearizer, setup) = set_up(|| Linearizer::new(model), |linearizer| at(linearizer, &scene.state))?;
    let each =
        best_time(BUDGET, || states.iter().try_for_each(|state| at(&mut linearizer, state)))? / states.len() as f64;
    Ok(Timing { each, setup })
}

/// Also returns the steps that took the fast path. The set-up is the time of a sweep through no steps.
fn time_reverse(scene: &Scene, run: &Run, wrt: &[Quantity]) -> Result<(Timing, usize)> {
    let mut fast_steps = 0;
    let mut time = |run: &Run, budget: Duration| {
        // The cost is on the whole state, so that no part of the sweep carries only zeros.
        let cost =
            Vec::from_iter(Quantity::whole_state(&scene.model).into_iter().map(|of| Term::new(run.steps, of, 1.0)));
        best_time(budget, || scene.reverse(run, &cost, wrt).map(|found| fast_steps = black_box(found).fast_steps))
    };
    let setup = time(&Run::steps(0), BUDGET / 20)?;
    let each = (time(run, BUDGET)? - setup).max(0.0) / run.steps as f64;
    Ok((Timing { each, setup }, fast_steps))
}
