//! Derivatives of quantities at the end of a run by quantities at its start.

use std::sync::{Mutex, PoisonError};

use ndarray::{Array1, Array2};
use rayon::prelude::*;

use super::forward::{self, Differentiable, Directions};
use super::growth::Growth;
use super::reverse::{self, Term, Terms};
use super::zeros::{self, Activity};
use crate::error::{Error, Result};
use crate::model::quantity::{Domain, Role, Target};
use crate::model::surface::Property;
use crate::{Quantity, Real, Run, Scene, State, Workspace, read, step};

/// About how many plain runs one with its reverse sweep is worth, when its steps are pulled back by hand, and when
/// they are replayed on the tape.
const FAST_SWEEP: usize = 3;
const TAPED_SWEEP: usize = 8;

/// Which way derivatives are carried through a run. The results agree up to rounding.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Mode {
    /// Along with the motion, in dual numbers. The time grows with the number of inputs.
    Forward,
    /// Back from the end, in one sweep for each output, whatever the number of inputs.
    Reverse,
}

/// Values at the end of a run, with their derivatives.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Gradient {
    /// One for each `of`, with the bits that [`Scene::simulate`] gives.
    pub values: Array1<f64>,
    /// A row for each `of` and a column for each `wrt`.
    pub derivatives: Array2<f64>,
    /// The run's warnings, what makes a derivative doubtful, and the reason for each one that is zero.
    pub warnings: Vec<String>,
}

/// A run, as a function from changes in `wrt` to the final values of `of`.
pub(super) struct Rollout<'a> {
    pub scene: &'a Scene,
    pub run: &'a Run,
    pub of: &'a [Quantity],
    pub wrt: &'a [Quantity],
}

impl Rollout<'_> {
    /// Runs with each of `wrt` moved by its amount, and shows `observe` each step with the state at its end.
    fn observed<T: Real>(&self, amounts: &[T], observe: &mut dyn FnMut(usize, &State<T>)) -> Result<Vec<T>> {
        Run::check_length(self.run.steps as f64)?;
        let model = &self.scene.model;
        let (params, mut state) = forward::moved(self.scene, self.wrt, amounts)?;
        let mut work = Workspace::new(model);
        let controls = self.run.controls.starting_at(state.time);
        let shifts = Vec::from_iter(self.wrt.iter().cloned().zip(amounts.iter().copied()));
        for index in 0..self.run.steps {
            self.run.stop.check()?;
            controls.apply_shifted(model, &params, &mut state, index, &shifts)?;
            step(model, &params, &mut state, &mut work)?;
            observe(index, &state);
        }
        read(model, &params, &state, &mut work, self.of)
    }

    /// The derivatives in forward mode, with the growth of the tangents.
    fn forward(&self) -> Result<(Array2<f64>, Growth)> {
        let watched = Watched { rollout: self, growth: Mutex::new(Growth::forwards(self.run.steps)) };
        let derivatives = forward::jacobian(&watched, self.of.len(), self.wrt.len())?;
        Ok((derivatives, watched.growth.into_inner().unwrap_or_else(PoisonError::into_inner)))
    }

    /// The derivatives in reverse mode, with the growth of the covectors. The sweeps run in parallel.
    fn reverse(&self) -> Result<(Array2<f64>, Growth)> {
        let Self { scene, run, of, wrt } = *self;
        let sweep = |of: &Quantity| {
            let term = [Term::new(run.steps, of.clone(), 1.0)];
            let cost = Terms::new(&scene.model, run.steps, &term)?;
            reverse::sweep(scene, run, &cost, wrt, &mut |_, _| ())
        };
        let (mut derivatives, mut growth) = (Array2::zeros((of.len(), wrt.len())), Growth::backwards(run.steps));
        for (mut row, swept) in derivatives.outer_iter_mut().zip(of.par_iter().map(sweep).collect::<Vec<_>>()) {
            let swept = swept?;
            row.assign(&swept.by_quantity);
            growth.absorb(&swept.growth);
        }
        Ok((derivatives, growth))
    }
}

impl Differentiable for Rollout<'_> {
    fn evaluate<T: Real>(&self, amounts: &[T]) -> Result<Vec<T>> {
        self.observed(amounts, &mut |_, _| ())
    }
}

/// A rollout whose passes note how their tangents grow.
struct Watched<'a> {
    rollout: &'a Rollout<'a>,
    growth: Mutex<Growth>,
}

impl Differentiable for Watched<'_> {
    fn evaluate<T: Real>(&self, amounts: &[T]) -> Result<Vec<T>> {
        self.rollout.evaluate(amounts)
    }

    fn evaluate_dual<T: Directions>(&self, amounts: &[T]) -> Result<Vec<T>> {
        let mut growth = Growth::forwards(self.rollout.run.steps);
        let size = |x: &T| (0..T::LANES).map(|lane| x.tangent(lane).abs()).sum::<f64>();
        let outputs = self.rollout.observed(amounts, &mut |step, state| {
            growth.note(step, state.qpos.iter().chain(&state.qvel).chain(&state.act).map(size).sum());
        })?;
        self.growth.lock().unwrap_or_else(PoisonError::into_inner).absorb(&growth);
        Ok(outputs)
    }
}

impl Scene {
    /// Differentiates the quantities `of`, read at the end of a run, by the quantities `wrt`, taken at its start.
    ///
    /// It takes the cheaper [`Mode`]. An input that the run's controls drive is shifted at every step. A derivative
    /// that is not finite is an [`Error::Run`].
    pub fn grad(&self, run: &Run, of: &[Quantity], wrt: &[Quantity]) -> Result<Gradient> {
        let model = &self.model;
        wrt.iter().try_for_each(|quantity| quantity.check_model(model))?;
        let needs_tape =
            model.na() + model.mocaps.len() > 0 || wrt.iter().any(|quantity| quantity.role(model) == Role::Parameter);
        let sweeps = of.len() * if needs_tape { TAPED_SWEEP } else { FAST_SWEEP };
        self.grad_in(if sweeps < forward::effort(wrt.len()) { Mode::Reverse } else { Mode::Forward }, run, of, wrt)
    }

    /// As [`grad`](Self::grad), in a given mode.
    pub fn grad_in(&self, mode: Mode, run: &Run, of: &[Quantity], wrt: &[Quantity]) -> Result<Gradient> {
        for quantity in wrt {
            quantity.check_model(&self.model)?;
            quantity.check_variable(&self.model)?;
        }
        let mut activity = Activity::new(wrt);
        let summary = self.simulate_with(run, |sample| activity.note(sample))?;
        let values = Array1::from(summary.end.values(of)?);
        let rollout = Rollout { scene: self, run, of, wrt };
        let (derivatives, growth) = match mode {
            Mode::Forward => rollout.forward()?,
            Mode::Reverse => rollout.reverse()?,
        };
        if let Some(((row, column), bad)) = derivatives.indexed_iter().find(|(_, x)| !x.is_finite()) {
            let (of, wrt) = (&of[row], &wrt[column]);
            return Err(Error::Run(format!("the derivative of `{of}` by `{wrt}` is {bad}; try a shorter run")));
        }

        let mut gradient = Gradient { values, derivatives, warnings: summary.warnings };
        gradient.warnings.extend(doubts(run, summary.unconverged_steps, summary.untimed_steps, &growth));
        let reasons = zeros::explain(&rollout, &activity, &gradient)?;
        gradient.warnings.extend(reasons);
        Ok(gradient)
    }
}

/// What makes the derivatives of a run doubtful, as sentences.
pub(super) fn doubts(run: &Run, unconverged_steps: usize, untimed_steps: usize, growth: &Growth) -> Vec<String> {
    let mut sentences = Vec::new();
    if unconverged_steps > 0 {
        sentences.push("Derivatives through steps that did not converge may be wrong.".to_owned());
    }
    if untimed_steps > 0 {
        sentences.push(format!(
            "In {untimed_steps} of {} steps an impact was taken without locating its time, so derivatives through it \
             are rough; try a shorter timestep.",
            run.steps
        ));
    }
    sentences.extend(growth.warning());
    sentences
}

/// The size of a large change in a quantity that has this value: the value itself where only its ratio to
/// others matters, as for a mass, and otherwise at least one SI unit.
pub(super) fn natural_scale(quantity: &Quantity, value: f64) -> f64 {
    let is_ratio = quantity.domain() == Domain::Positive
        || matches!(quantity.target, Target::Surface(_, Property::ContactStiffness));
    if !value.is_finite() {
        1.0
    } else if is_ratio && value > 0.0 {
        value
    } else {
        value.abs().max(1.0)
    }
}
