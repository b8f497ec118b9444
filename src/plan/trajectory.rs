//! Runs a task in all its scenarios, side by side, and measures its goals.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use ndarray::Array2;
use rayon::prelude::*;

use super::goal::Demand;
use super::merit::standing;
use super::problem::Setting;
use crate::error::{Error, Result};
use crate::sim::Tally;
use crate::stop::Stop;
use crate::{Scene, State, Workspace, read, step};

/// The runs of a task for one choice of its decisions.
pub(super) struct Trajectory {
    pub x: Vec<f64>,
    /// The smoothing that it ran under (m).
    pub smoothing: f64,
    /// One for each scenario.
    pub runs: Vec<Course>,
    /// For each goal, at each of its instants in one scenario after another.
    pub measures: Vec<Vec<f64>>,
    pub cost: f64,
    pub max_violation: f64,
}

/// The run of one scenario.
pub(super) struct Course {
    /// At its start.
    pub scene: Scene,
    /// At the start of each stretch.
    pub states: Vec<State>,
    /// A row for each instant. Only what the instant needs is filled in.
    pub readings: Array2<f64>,
    /// The steps that had an impact.
    pub impacts: Vec<usize>,
    pub tally: Tally,
}

/// Is shown the index of a stretch and the runs up to its start, and may change the decisions that begin there. There are
/// no runs before the first.
pub(super) type Steering<'a> = &'a mut dyn FnMut(usize, &[(Course, State, Workspace)], &mut [f64]);

impl Setting<'_> {
    /// Gives `state` the controls of a step.
    pub fn drive(&self, x: &[f64], step: usize, state: &mut State) {
        for (control, choice) in self.task.controls.iter().enumerate() {
            *state.input_mut(&self.task.scene.model, &choice.quantity.target) = self.schedule.value(x, control, step);
        }
    }

    /// Runs the task open loop, to its end even if the solve is told to stop.
    pub fn run(&self, x: &[f64], smoothing: f64) -> Result<Arc<Trajectory>> {
        self.measured(self.roll_out(x.to_vec(), smoothing, &Stop::default(), &mut |_, _, _| ())?)
    }

    /// Runs the task as a trial, which has no value if it fails or is stopped.
    pub fn try_run(&self, x: Vec<f64>, smoothing: f64, steer: Steering) -> Option<Arc<Trajectory>> {
        self.roll_out(x, smoothing, &self.options.stop, steer).and_then(|path| self.measured(path)).ok()
    }

    /// The runs, whose goals have yet to be measured.
    pub fn roll_out(&self, mut x: Vec<f64>, smoothing: f64, stop: &Stop, steer: Steering) -> Result<Trajectory> {
        let (task, count) = (self.task, self.task.scenario_count());
        self.rollouts.fetch_add(count, Ordering::Relaxed);
        // The variables are among the first stretch's decisions, and make the start.
        steer(0, &[], &mut x);
        let begin = |scenario: usize| {
            let mut scene = self.schedule.scene(&x, Some(scenario))?;
            self.blur.apply(&mut scene.params, smoothing);
            let (state, work) = (scene.state.clone(), Workspace::new(&scene.model));
            let readings = Array2::zeros((task.steps + 1, self.readings.quantities.len()));
            Ok((
                Course { scene, states: Vec::new(), readings, impacts: Vec::new(), tally: Tally::default() },
                state,
                work,
            ))
        };
        let mut runs = (0..count).map(begin).collect::<Result<Vec<_>>>()?;
        for index in 0..self.stretches.len().max(1) {
            if index > 0 {
                steer(index, &runs, &mut x);
            }
            let steps = self.stretches.get(index).map_or(0..task.steps, |stretch| stretch.steps.clone());
            let advance = |run: &mut _| self.advance(&x, steps.clone(), run, stop);
            match &mut runs[..] {
                [only] => advance(only)?,
                all => Vec::from_par_iter(all.par_iter_mut().map(advance)).into_iter().collect::<Result<()>>()?,
            }
        }
        let runs = runs.into_iter().map(|run| run.0).collect();
        Ok(Trajectory { x, smoothing, runs, measures: Vec::new(), cost: 0.0, max_violation: 0.0 })
    }

    /// Takes one scenario through some steps, and reads the end too if they are the last.
    fn advance(
        &self,
        x: &[f64],
        steps: Range<usize>,
        (course, state, work): &mut (Course, State, Workspace),
        stop: &Stop,
    ) -> Result<()> {
        let (Scene { model, params, .. }, last) = (&course.scene, self.task.steps);
        course.states.push(state.clone());
        for instant in steps.start..steps.end + usize::from(steps.end == last) {
            stop.check()?;
            self.drive(x, instant.min(last - 1), state);
            let values = read(model, params, state, work, self.readings.at(instant))?;
            course.readings.row_mut(instant).iter_mut().zip(values).for_each(|(slot, value)| *slot = value);
            if instant < last {
                let report = step(model, params, state, work)?;
                course.impacts.extend((report.impacts > 0).then_some(instant));
                course.tally.add(&report);
            }
        }
        Ok(())
    }

    fn measured(&self, mut path: Trajectory) -> Result<Arc<Trajectory>> {
        for (index, goal) in self.task.goals.iter().enumerate() {
            let each = path.runs.iter().flat_map(|run| self.measures(run, index, goal.instants.clone()));
            let values = Vec::from_iter(each);
            let (amount, _) = standing(self.task, goal, &values);
            if !amount.is_finite() || values.iter().any(|value| !value.is_finite()) {
                let name = goal.name();
                return Err(Error::Run(format!("`{name}` or its cost is not finite; check it and its weight")));
            }
            match goal.demand {
                Demand::Cost { .. } => path.cost += amount,
                Demand::Within { .. } => path.max_violation = path.max_violation.max(amount),
            }
            path.measures.push(values);
        }
        Ok(Arc::new(path))
    }

    /// A goal's measure at some instants of a run.
    pub fn measures(&self, run: &Course, goal: usize, instants: Range<usize>) -> impl Iterator<Item = f64> {
        let mut arguments = Vec::new();
        instants.map(move |instant| {
            self.arguments(run, goal, instant, &mut arguments);
            self.task.goals[goal].value(self.task.time(instant), &arguments)
        })
    }

    /// Writes the values of a goal's quantities at an instant.
    pub fn arguments(&self, run: &Course, goal: usize, instant: usize, out: &mut Vec<f64>) {
        let each = self.task.goals[goal].arguments().iter().zip(&self.readings.places[goal]);
        out.clear();
        out.extend(each.map(|(argument, &place)| run.readings[(argument.lag.from(instant), place)]));
    }
}
