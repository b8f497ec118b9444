//! A task as a function of one vector: its runs, and their gradient.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use ndarray::Array2;
use rayon::prelude::*;

use super::goal::Demand;
use super::merit::{Charge, Readings, charge, standing};
use super::schedule::Schedule;
use super::stages::{Stretch, stretches};
use super::{Method, PlanOptions, Task};
use crate::error::{Error, Result};
use crate::optim::{Descent, Penalty, Space};
use crate::sim::Tally;
use crate::{Run, Scene, State, Term, Workspace, read, step};

/// The step of a finite difference, as a share of the decision's scale.
const DIFFERENCE: f64 = 1e-7;

/// What all the attempts at a task share.
pub(super) struct Setting<'a> {
    pub task: &'a Task,
    pub options: &'a PlanOptions,
    /// Never [`Method::Auto`].
    pub method: Method,
    pub schedule: Schedule<'a>,
    pub readings: Readings,
    /// Empty unless the method is iLQR.
    pub stretches: Vec<Stretch>,
    pub rollouts: AtomicUsize,
    pub derivatives: AtomicUsize,
}

/// One run of a task.
pub(super) struct Trajectory {
    pub x: Vec<f64>,
    /// At its start, with the smoothing that it ran under.
    pub scene: Scene,
    /// At the start of each stretch.
    pub states: Vec<State>,
    /// A row for each instant. Only what the instant needs is filled in.
    pub readings: Array2<f64>,
    /// For each goal, at each of its instants.
    pub measures: Vec<Vec<f64>>,
    pub cost: f64,
    pub max_violation: f64,
    pub tally: Tally,
}

/// Is shown the index of a stretch and the state at its start, and may change the decisions that begin there.
pub(super) type Steering<'a> = &'a mut dyn FnMut(usize, &State, &mut [f64]);

impl<'a> Setting<'a> {
    pub fn new(task: &'a Task, options: &'a PlanOptions, method: Method) -> Self {
        let (schedule, readings) = (Schedule::new(task), Readings::new(&task.goals));
        let stretches = if method == Method::Ilqr { stretches(task, &schedule) } else { Vec::new() };
        Self { task, options, method, schedule, readings, stretches, rollouts: 0.into(), derivatives: 0.into() }
    }

    /// Gives `state` the controls of a step.
    pub fn drive(&self, x: &[f64], step: usize, state: &mut State) {
        for (control, choice) in self.task.controls.iter().enumerate() {
            *state.input_mut(&self.task.scene.model, &choice.quantity.target) = self.schedule.value(x, control, step);
        }
    }

    /// Runs the task open loop.
    pub fn run(&self, x: &[f64], smoothing: f64) -> Result<Arc<Trajectory>> {
        self.run_steered(x.to_vec(), smoothing, &mut |_, _, _| ())
    }

    pub fn run_steered(&self, mut x: Vec<f64>, smoothing: f64, steer: Steering) -> Result<Arc<Trajectory>> {
        self.rollouts.fetch_add(1, Ordering::Relaxed);
        let (task, model) = (self.task, &self.task.scene.model);
        // The variables are among the first stretch's decisions, and make the start.
        steer(0, &task.scene.state, &mut x);
        let scene = self.schedule.scene(&x, smoothing)?;
        let (mut state, mut work, mut states) = (scene.state.clone(), Workspace::new(model), Vec::new());
        let mut readings = Array2::zeros((task.steps + 1, self.readings.quantities.len()));
        let mut tally = Tally::default();
        for (instant, mut row) in readings.outer_iter_mut().enumerate() {
            if self.stretches.get(states.len()).is_some_and(|stretch| stretch.steps.start == instant) {
                if instant > 0 {
                    steer(states.len(), &state, &mut x);
                }
                states.push(state.clone());
            }
            self.drive(&x, instant.min(task.steps - 1), &mut state);
            let values = read(model, &scene.params, &state, &mut work, self.readings.at(instant))?;
            row.iter_mut().zip(values).for_each(|(slot, value)| *slot = value);
            if instant < task.steps {
                tally.add(&step(model, &scene.params, &mut state, &mut work)?);
            }
        }
        let (measures, cost, max_violation) = (Vec::new(), 0.0, 0.0);
        self.measured(Trajectory { x, scene, states, readings, measures, cost, max_violation, tally })
    }

    fn measured(&self, mut path: Trajectory) -> Result<Arc<Trajectory>> {
        let mut arguments = Vec::new();
        for (index, goal) in self.task.goals.iter().enumerate() {
            let values = Vec::from_iter(goal.instants.clone().map(|instant| {
                self.arguments(&path, index, instant, &mut arguments);
                goal.value(self.task.time(instant), &arguments)
            }));
            let (amount, _) = standing(self.task, goal, &values);
            if !amount.is_finite() || values.iter().any(|value| !value.is_finite()) {
                return Err(Error::Run(format!(
                    "`{}` or its cost is not finite; check it and its weight",
                    goal.name()
                )));
            }
            match goal.demand {
                Demand::Cost { .. } => path.cost += amount,
                Demand::Within { .. } => path.max_violation = path.max_violation.max(amount),
            }
            path.measures.push(values);
        }
        Ok(Arc::new(path))
    }

    /// Writes the values of a goal's quantities at an instant.
    pub fn arguments(&self, path: &Trajectory, goal: usize, instant: usize, out: &mut Vec<f64>) {
        out.clear();
        out.extend(self.readings.places[goal].iter().map(|&place| path.readings[(instant, place)]));
    }

    /// The gradient of a sum over the goals, whose slope by a goal's measure at an instant is `slope`.
    pub fn pull_back(&self, path: &Trajectory, slope: impl Fn(usize, usize) -> f64) -> Result<Vec<f64>> {
        self.derivatives.fetch_add(1, Ordering::Relaxed);
        let (task, mut terms, mut arguments) = (self.task, Vec::new(), Vec::new());
        for (index, goal) in task.goals.iter().enumerate() {
            for (instant, slope) in goal.instants.clone().map(|instant| (instant, slope(index, instant))) {
                if slope != 0.0 {
                    self.arguments(path, index, instant, &mut arguments);
                    let parts = goal.quantities.iter().zip(goal.slopes(task.time(instant), &arguments));
                    terms.extend(parts.map(|(quantity, part)| Term::new(instant, quantity.clone(), slope * part)));
                }
            }
        }
        let [inputs, variables] =
            [&task.controls, &task.variables].map(|list| Vec::from_iter(list.iter().map(|own| own.quantity.clone())));
        let run = Run::steps(task.steps).controls(self.schedule.controls(&path.x)?);
        let swept = path.scene.reverse_by_inputs(&run, &terms, &variables, &inputs, Default::default())?;
        let mut gradient = swept.by_quantity.to_vec();
        gradient.resize(path.x.len(), 0.0);
        for ((step, control), slope) in swept.by_control.indexed_iter() {
            self.schedule.shares(control, step).for_each(|(entry, share)| gradient[entry] += share * slope);
        }
        Ok(gradient)
    }
}

/// What one call of a solver minimises: the augmented Lagrangian, at one level of smoothing.
#[derive(Clone, Copy)]
pub(super) struct Problem<'a> {
    pub setting: &'a Setting<'a>,
    pub smoothing: f64,
    /// For each goal; only a constraint has one.
    pub penalties: &'a [Option<Penalty>],
}

impl Problem<'_> {
    pub fn charge(&self, path: &Trajectory, index: usize, instant: usize) -> Charge {
        let (task, goal) = (self.setting.task, &self.setting.task.goals[index]);
        charge(task, goal, self.penalties[index].as_ref(), instant, path.measures[index][instant - goal.instants.start])
    }

    fn differences(&self, path: &Arc<Trajectory>) -> Result<Vec<f64>> {
        let (task, base) = (self.setting.task, self.merit(path));
        let choices = Vec::from_iter(task.variables.iter().chain(&task.controls).flat_map(|own| vec![own; own.knots]));
        let slopes = choices.into_par_iter().enumerate().map(|(entry, choice)| {
            let (mut x, size) = (path.x.clone(), DIFFERENCE * choice.scale());
            let nudge = if x[entry] + size <= choice.max { size } else { -size };
            x[entry] += nudge;
            Ok((self.merit(&self.setting.run(&x, self.smoothing)?) - base) / nudge)
        });
        slopes.collect()
    }
}

impl Descent for Problem<'_> {
    type Point = Arc<Trajectory>;

    fn space(&self) -> &Space {
        &self.setting.schedule.space
    }

    fn place<'p>(&self, path: &'p Self::Point) -> &'p [f64] {
        &path.x
    }

    fn evaluate(&self, x: &[f64]) -> Option<Self::Point> {
        self.setting.run(x, self.smoothing).ok()
    }

    fn merit(&self, path: &Self::Point) -> f64 {
        let constraints = self.penalties.iter().zip(&path.measures).filter_map(|(own, all)| Some((own.as_ref()?, all)));
        path.cost + constraints.map(|(penalty, values)| penalty.total(values)).sum::<f64>()
    }

    fn gradient(&self, path: &Self::Point) -> Result<Vec<f64>> {
        match self.setting.method {
            Method::LbfgsDifferences => self.differences(path),
            _ => self.setting.pull_back(path, |goal, instant| self.charge(path, goal, instant).slope),
        }
    }

    fn is_stopped(&self) -> bool {
        self.setting.options.is_stopped()
    }
}
