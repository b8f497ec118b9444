//! Counts the steps that L-BFGS simulates on reverse-mode gradients and on finite differences, with a control at every
//! step. A reverse sweep counts as the rollouts that take as long.

use std::fs;
use std::path::Path;
use std::time::Instant;

use stiction::{Method, Plan, Task, Term};

/// Finite differences take a minute even for this many.
const ITERATIONS: usize = 30;

/// An example's task without its knots.
fn at_every_step(name: &str) -> stiction::Result<(Task, stiction::PlanOptions)> {
    let (examples, folder) =
        (Path::new(env!("CARGO_MANIFEST_DIR")).join("examples/tasks"), tempfile::tempdir().unwrap());
    let (scene, task) = (format!("{name}.xml"), format!("{name}.toml"));
    fs::copy(examples.join(&scene), folder.path().join(&scene)).unwrap();
    let text = fs::read_to_string(examples.join(&task)).unwrap().replace(", knots = 20", "");
    fs::write(folder.path().join(&task), text).unwrap();
    Task::load(folder.path().join(&task))
}

fn best_time(mut job: impl FnMut()) -> f64 {
    let times = (0..20).map(|_| {
        let began = Instant::now();
        job();
        began.elapsed().as_secs_f64()
    });
    times.fold(f64::INFINITY, f64::min)
}

/// The time of a reverse sweep along a plan, with the rollout that it needs, in plain rollouts.
fn sweep_cost(plan: &Plan, of: &str) -> stiction::Result<f64> {
    let Plan { scene, run, controls, .. } = plan;
    let cost = [Term::new(run.steps, scene.quantities(of)?.remove(0), 1.0)];
    let inputs = Vec::from_iter(controls.iter().map(|control| control.quantity.clone()));
    Ok(best_time(|| drop(scene.reverse(run, &cost, &inputs))) / best_time(|| drop(scene.simulate(run))))
}

fn main() -> stiction::Result<()> {
    println!(
        "| Task | Gradient | Cost | Rollouts | Sweeps | Rollouts for a sweep | Steps | Saving |\n{}|",
        "|---".repeat(8)
    );
    for (name, of) in [("two_balls", "b.x"), ("finger", "box.x")] {
        let ((task, options), mut by_differences) = (at_every_step(name)?, None);
        for method in [Method::LbfgsDifferences, Method::Lbfgs] {
            let plan = task.optimize(&options.clone().method(method).max_iterations(ITERATIONS))?;
            let (Plan { cost, rollouts, derivatives, .. }, sweep) = (&plan, sweep_cost(&plan, of)?);
            let steps = (*rollouts as f64 + sweep * *derivatives as f64) * plan.run.steps as f64;
            let saving = *by_differences.get_or_insert(steps) / steps;
            println!(
                "| {name} | {method} | {cost:.5} | {rollouts} | {derivatives} | {sweep:.1} | {steps:.2e} | {saving:.0} |"
            );
        }
    }
    Ok(())
}
