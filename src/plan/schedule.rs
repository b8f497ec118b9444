//! Lays the decisions of a task out in one vector: the variables, and then the knots of each control.

use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;

use super::Task;
use super::decision::Choice;
use super::waypoint::through_waypoints;
use crate::diagnostic::Diagnostic;
use crate::error::Result;
use crate::optim::Space;
use crate::{Controls, Scene, assign};

/// The random values that a restart interpolates along each control, so that it changes slowly enough to matter.
const RESTART_KNOTS: usize = 8;

/// The most by which a restart changes a decision, as a share of its scale.
const RESTART_SIZE: f64 = 0.6;

/// The knot at or before one of `count` evenly spaced points, and the share of the next knot in the value there.
pub(super) fn locate(knots: usize, point: usize, count: usize) -> (usize, f64) {
    let (along, span) = (point * (knots - 1), count.max(2) - 1);
    (along / span, (along % span) as f64 / span as f64)
}

pub(super) struct Schedule<'a> {
    task: &'a Task,
    /// Where each control's knots begin.
    firsts: Vec<usize>,
    pub space: Space,
}

impl<'a> Schedule<'a> {
    pub fn new(task: &'a Task) -> Self {
        let (mut firsts, mut space) = (Vec::new(), Space::default());
        for choice in task.variables.iter().chain(&task.controls) {
            firsts.push(space.bounds.len());
            for _ in 0..choice.knots {
                space.bounds.push((choice.min, choice.max));
                // A move is measured by its mean square over the run, however many knots carry it.
                space.metric.push(1.0 / (choice.knots as f64 * choice.scale().powi(2)));
            }
        }
        Self { task, firsts: firsts.split_off(task.variables.len()), space }
    }

    /// The entries that make up a control during a step, each with its share.
    pub fn shares(&self, control: usize, step: usize) -> impl Iterator<Item = (usize, f64)> + use<> {
        let (knot, share) = locate(self.task.controls[control].knots, step, self.task.steps);
        let first = self.firsts[control] + knot;
        [(first, 1.0 - share), (first + 1, share)].into_iter().filter(|(_, share)| *share > 0.0)
    }

    /// A control's value during a step.
    pub fn value(&self, x: &[f64], control: usize, step: usize) -> f64 {
        let Choice { min, max, .. } = self.task.controls[control];
        self.shares(control, step).map(|(entry, share)| share * x[entry]).sum::<f64>().clamp(min, max)
    }

    pub fn column(&self, x: &[f64], control: usize) -> Vec<f64> {
        (0..self.task.steps).map(|step| self.value(x, control, step)).collect()
    }

    /// The controls, in the form that a run takes.
    pub fn controls(&self, x: &[f64]) -> Result<Controls> {
        let times = Vec::from_iter((0..self.task.steps).map(|step| self.task.time(step)));
        let own = self.task.controls.iter().enumerate();
        let columns = Vec::from_iter(own.map(|(control, choice)| (choice.quantity.clone(), self.column(x, control))));
        Controls::from_columns(&self.task.scene.model, "", &times, &columns, |row| format!("step {row}"))
    }

    /// The scene at the start, with the variables set: as a scenario has it, or as the task does.
    pub fn scene(&self, x: &[f64], scenario: Option<usize>) -> Result<Scene> {
        let Scene { model, params, state, .. } = &self.task.scene;
        let (mut params, mut state) = (params.clone(), state.clone());
        let mut values = scenario.and_then(|index| self.task.scenarios.get(index)).cloned().unwrap_or_default();
        values.extend(self.task.variables.iter().zip(x).map(|(choice, &x)| (choice.quantity.clone(), x)));
        assign(model, &mut params, &mut state, &values)?;
        Ok(Scene { model: model.clone(), params, state, warnings: Vec::new() })
    }

    /// The entry of each control that is free at every step, in the first step.
    pub fn free_controls(&self) -> impl Iterator<Item = usize> {
        let all = self.task.controls.iter().zip(&self.firsts);
        all.filter(|(choice, _)| choice.knots == self.task.steps).map(|(_, &first)| first)
    }

    /// The first guess, with what is to be said of its waypoints. The knots of an earlier plan are found again by least
    /// squares, so a resumed plan is the same.
    pub fn guess(&self) -> Result<(Vec<f64>, Vec<Diagnostic>)> {
        let Task { scene: Scene { model, params, state, .. }, steps, controls, variables, guess, .. } = self.task;
        let (guess, mut state) = (guess.starting_at(state.time), state.clone());
        let mut x = Vec::from_iter(variables.iter().map(|choice| choice.start));
        let (mut columns, diagnostics) = through_waypoints(self.task, &self.scene(&x, None)?)?;
        for step in 0..*steps {
            for (column, choice) in columns.iter().zip(controls) {
                *state.input_mut(model, &choice.quantity.target) = column[step];
            }
            guess.apply(model, params, &mut state, step)?;
            for (column, choice) in columns.iter_mut().zip(controls) {
                column[step] = *state.input_mut(model, &choice.quantity.target);
            }
        }
        x.extend(controls.iter().zip(&columns).flat_map(|(choice, column)| fit_knots(choice.knots, column)));
        self.space.clamp(&mut x);
        Ok((x, diagnostics))
    }

    /// A random change of a guess, which depends on the seed and the index alone.
    pub fn shaken(&self, guess: &[f64], seed: u64, index: usize) -> Vec<f64> {
        let (mut random, mut x) = (ChaCha8Rng::seed_from_u64(seed), Vec::with_capacity(guess.len()));
        random.set_stream(index as u64);
        for choice in self.task.variables.iter().chain(&self.task.controls) {
            let noise: [f64; RESTART_KNOTS + 1] = std::array::from_fn(|_| random.random_range(-1.0..1.0));
            for point in 0..choice.knots {
                let (knot, share) = locate(RESTART_KNOTS, point, choice.knots);
                let change = noise[knot] + share * (noise[knot + 1] - noise[knot]);
                x.push(guess[x.len()] + RESTART_SIZE * choice.scale() * change);
            }
        }
        self.space.clamp(&mut x);
        x
    }
}

/// The knots whose interpolation is nearest to `values`, from the tridiagonal normal equations.
fn fit_knots(count: usize, values: &[f64]) -> Vec<f64> {
    let (mut diagonal, mut beside, mut knots) = (vec![0.0; count + 1], vec![0.0; count], vec![0.0; count + 1]);
    // About the first value, so that a constant keeps its bits.
    let base = if count == values.len() { 0.0 } else { values[0] };
    for (step, value) in values.iter().enumerate() {
        let (knot, share) = locate(count, step, values.len());
        beside[knot] += share * (1.0 - share);
        for (knot, share) in [(knot, 1.0 - share), (knot + 1, share)] {
            diagonal[knot] += share * share;
            knots[knot] += share * (value - base);
        }
    }
    for knot in 1..count {
        let factor = beside[knot - 1] / diagonal[knot - 1];
        diagonal[knot] -= factor * beside[knot - 1];
        knots[knot] -= factor * knots[knot - 1];
    }
    for knot in (0..count).rev() {
        knots[knot] = (knots[knot] - beside[knot] * knots[knot + 1]) / diagonal[knot];
    }
    knots[..count].iter().map(|knot| knot + base).collect()
}
