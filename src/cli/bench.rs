//! `stiction bench`.

use std::hint::black_box;
use std::time::{Duration, Instant};

use serde_json::json;

use super::options::{RunOptions, SceneOptions};
use super::outcome::Outcome;
use super::progress;
use super::text::{counted, number, table};
use crate::error::{Result, input_error};
use crate::{Linearizer, Quantity, Run, Scene, State, StepReport, Term, Workspace, step};

/// The time for which each call is repeated. A scene has three calls, and should take under two seconds.
const BUDGET: Duration = Duration::from_millis(500);

/// The most states at which Jacobians are timed, which bounds the memory that they take.
const MOST_STATES: usize = 500;

#[derive(clap::Args)]
pub(super) struct Args {
    /// Time only this, and skip the derivatives
    #[arg(long, value_name = "PART")]
    only: Option<Part>,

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
    let _spinner = progress::spinner("timing");
    let (step_us, Totals { contacts, unconverged_steps }) = time_step(&scene, &run)?;
    let mut times = vec![("step_us", "step", step_us)];
    if args.only.is_none() {
        times.push(("jacobian_us", "step Jacobian", time_jacobian(&scene, &run)?));
        times.push(("reverse_us", "rollout and reverse sweep", time_reverse(&scene, &run)?));
    }

    let mean_contacts = contacts as f64 / run.steps as f64;
    let mut json = json!({"steps": run.steps, "mean_contacts": mean_contacts, "unconverged_steps": unconverged_steps});
    times.iter().for_each(|&(field, _, time)| json[field] = time.into());
    let rows = times.iter().map(|&(_, label, time)| (label, format!("{time:.2} µs")));
    let health = [("mean contacts", number(mean_contacts)), ("unconverged steps", unconverged_steps.to_string())];
    let rows = table(rows.chain(health).map(|(label, value)| [label.to_owned(), value]));
    let text = format!("For each step, over a rollout of {}\n{rows}", counted(run.steps, "step"));
    let mut warnings = scene.warnings;
    if unconverged_steps > 0 {
        let steps = run.steps;
        warnings.push(format!(
            "The solve did not converge in {unconverged_steps} of {steps} steps; try a shorter timestep."
        ));
    }
    Ok(Outcome { json, text, warnings, failure: None })
}

/// The time (µs) for each of the `count` calls in a pass, in the best of as many passes as fit the budget.
fn best_time(count: usize, mut pass: impl FnMut() -> Result<()>) -> Result<f64> {
    let (start, mut best) = (Instant::now(), Duration::MAX);
    loop {
        let began = Instant::now();
        pass()?;
        best = best.min(began.elapsed());
        if start.elapsed() + best > BUDGET {
            return Ok(1e6 * best.as_secs_f64() / count as f64);
        }
    }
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

fn time_step(scene: &Scene, run: &Run) -> Result<(f64, Totals)> {
    let (mut work, mut totals) = (Workspace::new(&scene.model), Totals::default());
    let time = best_time(run.steps, || {
        totals = Totals::default();
        let count = |report: StepReport| {
            totals.contacts += report.contacts;
            totals.unconverged_steps += usize::from(!report.converged);
        };
        roll_out(scene, run, &mut work, |_, _| {}, count)
    })?;
    Ok((time, totals))
}

fn time_jacobian(scene: &Scene, run: &Run) -> Result<f64> {
    let (Scene { model, params, .. }, stride, mut states) = (scene, run.steps.div_ceil(MOST_STATES), Vec::new());
    let keep = |index: usize, state: &State| states.extend((index % stride == stride / 2).then(|| state.clone()));
    roll_out(scene, run, &mut Workspace::new(model), keep, |_| {})?;
    let mut linearizer = Linearizer::new(model);
    best_time(states.len(), || {
        for state in &states {
            black_box(linearizer.jacobians(model, params, state, &[])?);
        }
        Ok(())
    })
}

fn time_reverse(scene: &Scene, run: &Run) -> Result<f64> {
    // The cost is on the whole state, so that no part of the sweep carries only zeros.
    let cost = Vec::from_iter(Quantity::whole_state(&scene.model).into_iter().map(|of| Term::new(run.steps, of, 1.0)));
    best_time(run.steps, || scene.reverse(run, &cost, &[]).map(|sensitivity| drop(black_box(sensitivity))))
}
