//! A task as a function of one vector, with its gradient.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use rayon::prelude::*;

use super::blur::Blur;
use super::merit::{Charge, Readings, charge};
use super::schedule::Schedule;
use super::stages::{Stretch, stretches};
use super::trajectory::Trajectory;
use super::{Method, PlanOptions, Task};
use crate::error::Result;
use crate::optim::{Descent, Penalty, Space};
use crate::{Run, Term};

/// The step of a finite difference, as a share of the decision's scale.
const DIFFERENCE: f64 = 1e-7;

/// What all the attempts at a task share.
pub(super) struct Setting<'a> {
    pub task: &'a Task,
    pub options: &'a PlanOptions,
    /// One that follows gradients.
    pub method: Method,
    pub blur: Blur,
    pub schedule: Schedule<'a>,
    pub readings: Readings,
    /// Empty unless the method is iLQR.
    pub stretches: Vec<Stretch>,
    pub rollouts: AtomicUsize,
    pub derivatives: AtomicUsize,
}

impl<'a> Setting<'a> {
    pub fn new(task: &'a Task, options: &'a PlanOptions, method: Method) -> Self {
        let (schedule, readings, blur) = (Schedule::new(task), Readings::new(&task.goals), Blur::default());
        let stretches = if method == Method::Ilqr { stretches(task, &schedule) } else { Vec::new() };
        Self { task, options, method, blur, schedule, readings, stretches, rollouts: 0.into(), derivatives: 0.into() }
    }

    /// The gradient of a sum over the goals. `slope` is its slope by a goal's measure in a scenario at an instant.
    pub fn pull_back(&self, path: &Trajectory, slope: impl Fn(usize, usize, usize) -> f64 + Sync) -> Result<Vec<f64>> {
        let task = self.task;
        self.derivatives.fetch_add(path.runs.len(), Ordering::Relaxed);
        let [inputs, variables] =
            [&task.controls, &task.variables].map(|list| Vec::from_iter(list.iter().map(|own| own.quantity.clone())));
        let run = Run::steps(task.steps).controls(self.schedule.controls(&path.x)?);
        let run = Run { stop: self.options.stop.clone(), ..run };
        let sweeps = path.runs.par_iter().enumerate().map(|(scenario, course)| {
            let (mut terms, mut arguments) = (Vec::new(), Vec::new());
            for (index, goal) in task.goals.iter().enumerate() {
                let slopes = goal.instants.clone().map(|instant| (instant, slope(index, scenario, instant)));
                for (instant, slope) in slopes.filter(|(_, slope)| *slope != 0.0) {
                    self.arguments(course, index, instant, &mut arguments);
                    let parts = goal.arguments().iter().zip(goal.slopes(task.time(instant), &arguments));
                    terms.extend(
                        parts.map(|(own, part)| Term::new(own.lag.from(instant), own.quantity.clone(), slope * part)),
                    );
                }
            }
            course.scene.reverse_by_inputs(&run, &terms, &variables, &inputs)
        });
        let mut gradient = vec![0.0; path.x.len()];
        for swept in Vec::from_par_iter(sweeps) {
            let swept = swept?;
            gradient.iter_mut().zip(&swept.by_quantity).for_each(|(sum, slope)| *sum += slope);
            for ((step, control), slope) in swept.by_control.indexed_iter() {
                self.schedule.shares(control, step).for_each(|(entry, share)| gradient[entry] += share * slope);
            }
        }
        Ok(gradient)
    }
}

/// What one call of a solver minimises: the augmented Lagrangian, at one level of smoothing.
#[derive(Clone, Copy)]
pub(super) struct Problem<'a> {
    pub setting: &'a Setting<'a>,
    /// The schedule's, unless some decisions are held.
    pub space: &'a Space,
    pub smoothing: f64,
    /// For each goal; only a constraint has one.
    pub penalties: &'a [Option<Penalty>],
}

impl<'a> Problem<'a> {
    /// On the exact physics, with every decision free.
    pub fn exact(setting: &'a Setting<'a>, penalties: &'a [Option<Penalty>]) -> Self {
        Self { setting, space: &setting.schedule.space, smoothing: 0.0, penalties }
    }

    pub fn charge(&self, path: &Trajectory, index: usize, scenario: usize, instant: usize) -> Charge {
        let (task, goal) = (self.setting.task, &self.setting.task.goals[index]);
        let slot = goal.slot(scenario, instant);
        charge(task, goal, self.penalties[index].as_ref().map(|own| (own, slot)), instant, path.measures[index][slot])
    }

    fn differences(&self, path: &Arc<Trajectory>) -> Result<Vec<f64>> {
        let (task, base) = (self.setting.task, self.merit(path));
        let choices = Vec::from_iter(task.variables.iter().chain(&task.controls).flat_map(|own| vec![own; own.knots]));
        let slopes = choices.into_par_iter().enumerate().map(|(entry, choice)| {
            self.setting.options.stop.check()?;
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
        self.space
    }

    fn place<'p>(&self, path: &'p Self::Point) -> &'p [f64] {
        &path.x
    }

    fn evaluate(&self, x: &[f64]) -> Option<Self::Point> {
        self.setting.try_run(x.to_vec(), self.smoothing, &mut |_, _, _| ())
    }

    fn merit(&self, path: &Self::Point) -> f64 {
        let constraints = self.penalties.iter().zip(&path.measures).filter_map(|(own, all)| Some((own.as_ref()?, all)));
        path.cost + constraints.map(|(penalty, values)| penalty.total(values)).sum::<f64>()
    }

    fn gradient(&self, path: &Self::Point) -> Result<Vec<f64>> {
        match self.setting.method {
            Method::LbfgsDifferences => self.differences(path),
            _ => {
                self.setting.pull_back(path, |goal, scenario, instant| self.charge(path, goal, scenario, instant).slope)
            }
        }
    }

    fn is_stopped(&self) -> bool {
        self.setting.options.is_stopped()
    }
}
