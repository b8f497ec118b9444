//! Solves a task again from a new state.

use super::attempt::{Path, first_penalties};
use super::problem::{Problem, Setting};
use super::{Method, Plan, PlanOptions, Task};
use crate::error::Result;
use crate::model::quantity::Role;
use crate::optim::{Descent, Staged, policy_around};
use crate::{Quantity, Run, Scene, State};

impl Task {
    /// Solves again from a new state, starting from what is left of `previous`: one turn of a receding horizon.
    ///
    /// The task keeps its duration and counts its times from the new state, while references stay on the scene's
    /// clock. The earlier plan's last controls fill the end. A few iterations without smoothing are usually enough.
    /// It samples only if that is its method.
    pub fn replan(&self, state: &State, previous: &Plan, options: &PlanOptions) -> Result<Plan> {
        self.replan_after(state, (&previous.scene, &previous.run), &previous.variables, options)
    }

    /// The same, from the parts of the earlier plan.
    pub(crate) fn replan_after(
        &self,
        state: &State,
        previous: (&Scene, &Run),
        variables: &[(Quantity, f64)],
        options: &PlanOptions,
    ) -> Result<Plan> {
        let mut task = self.clone();
        task.move_to(state)?;
        // The start is no longer a matter of choice.
        task.variables.retain(|own| own.quantity.role(&self.scene.model) != Role::State);
        task.waypoints.clear();
        task.start_from(&previous.1.controls, variables);
        let options = options.clone().samples(if options.method == Method::Sampling { options.samples } else { 0 });
        task.solve_from(&options, |setting, open_loop| steered(setting, &open_loop, previous).unwrap_or(open_loop))
    }
}

/// A better guess than the old controls alone, under which an unstable system soon leaves the old plan: the run that
/// feedback holds near that plan.
fn steered(setting: &Setting, open_loop: &Path, (scene, run): (&Scene, &Run)) -> Option<Path> {
    let passed = (setting.task.time(0) - scene.state.time) / scene.params.timestep;
    if setting.method != Method::Ilqr || !(0.0..run.steps as f64).contains(&passed) {
        return None;
    }
    let so_far = Run::steps(passed.round() as usize).controls(run.controls.clone());
    let mut expected = setting.task.clone();
    expected.move_to(&scene.simulate(&so_far).ok()?.end.state).ok()?;
    let expected = Setting::new(&expected, setting.options, setting.method);
    let nominal = expected.run(&open_loop.x, 0.0).ok()?;

    let penalties = first_penalties(setting, &nominal);
    let policy = policy_around(&Problem::exact(&expected, &penalties), &nominal)?;
    let problem = Problem::exact(setting, &penalties);
    let runs = [0.0, 1.0].into_iter().filter_map(|length| problem.follow(&nominal, &policy, length));
    runs.chain([open_loop.clone()]).min_by(|a, b| problem.merit(a).total_cmp(&problem.merit(b)))
}
