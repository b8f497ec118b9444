//! Solves a task again from a new state.

use std::sync::Arc;

use super::attempt::first_penalties;
use super::problem::{Problem, Setting, Trajectory};
use super::{Method, Plan, PlanOptions, Task};
use crate::error::Result;
use crate::model::quantity::Role;
use crate::optim::{Descent, Staged, policy_around};
use crate::{Run, State};

impl Task {
    /// Solves again from a new state, starting from what is left of `previous`: one turn of a receding horizon.
    ///
    /// The task keeps its duration and counts its times from the new state, while references stay on the scene's
    /// clock. The earlier plan's last controls fill the end. A few iterations without smoothing are usually enough.
    pub fn replan(&self, state: &State, previous: &Plan, options: &PlanOptions) -> Result<Plan> {
        let mut task = self.clone();
        task.move_to(state)?;
        // The start is no longer a matter of choice.
        task.variables.retain(|own| own.quantity.role(&self.scene.model) != Role::State);
        task.start_from(&previous.run.controls, &previous.variables);
        task.solve_from(options, |setting, open_loop| steered(setting, &open_loop, previous).unwrap_or(open_loop))
    }
}

/// A better guess than the old controls alone, under which an unstable system soon leaves the old plan: the run that
/// feedback holds near that plan.
fn steered(setting: &Setting, open_loop: &Arc<Trajectory>, previous: &Plan) -> Option<Arc<Trajectory>> {
    let passed = (setting.task.time(0) - previous.scene.state.time) / previous.scene.params.timestep;
    if setting.method != Method::Ilqr || !(0.0..previous.run.steps as f64).contains(&passed) {
        return None;
    }
    let so_far = Run::steps(passed.round() as usize).controls(previous.run.controls.clone());
    let mut expected = setting.task.clone();
    expected.move_to(&previous.scene.simulate(&so_far).ok()?.end.state).ok()?;
    let expected = Setting::new(&expected, setting.options, setting.method);
    let nominal = expected.run(&open_loop.x, 0.0).ok()?;

    let penalties = first_penalties(setting, &nominal);
    let policy = policy_around(&Problem { setting: &expected, smoothing: 0.0, penalties: &penalties }, &nominal)?;
    let problem = Problem { setting, smoothing: 0.0, penalties: &penalties };
    let runs = [0.0, 1.0].into_iter().filter_map(|length| problem.follow(&nominal, &policy, length));
    runs.chain([open_loop.clone()]).min_by(|a, b| problem.merit(a).total_cmp(&problem.merit(b)))
}
