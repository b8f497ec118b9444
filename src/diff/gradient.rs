//! Derivatives of quantities at the end of a run by quantities at its start.

use ndarray::{Array1, Array2};
use rayon::prelude::*;

use super::forward;
use super::growth::Growth;
use super::reverse::{self, Term, Terms};
use super::sensitivity::{Pass, Sensitivities};
use super::zeros::{self, Activity};
use crate::diagnostic::{Code, Diagnostic, messages};
use crate::error::{Error, Result};
use crate::math::{PACK, Pack};
use crate::model::quantity::{Domain, Target};
use crate::model::surface::Property;
use crate::{Quantity, Real, Run, Scene, Workspace, read, step};

/// About how many plain runs one with its reverse sweep is worth. One in forward mode is worth as many, and one more
/// for each pass of further inputs.
const SWEEP: usize = 3;

/// Which way derivatives are carried through a run. The results agree up to rounding.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Mode {
    /// Along with the motion. The time grows with the number of inputs.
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
    /// The number of steps in which every group of bodies took the fast path.
    pub fast_steps: usize,
    /// The run's warnings, what makes a derivative doubtful, and the reason for each one that is zero.
    pub warnings: Vec<String>,
    /// The same warnings, each with its code.
    pub diagnostics: Vec<Diagnostic>,
}

/// A run, as a function from changes in `wrt` to the final values of `of`.
pub(super) struct Rollout<'a> {
    pub scene: &'a Scene,
    pub run: &'a Run,
    pub of: &'a [Quantity],
    pub wrt: &'a [Quantity],
}

/// The derivatives of a run, with how they grew along it and the steps that took the fast path.
struct Carried {
    derivatives: Array2<f64>,
    growth: Growth,
    fast_steps: usize,
}

impl Rollout<'_> {
    /// The final values, with each of `wrt` moved by its amount.
    pub fn evaluate<T: Real>(&self, amounts: &[T]) -> Result<Vec<T>> {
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
        }
        read(model, &params, &state, &mut work, self.of)
    }

    /// The derivatives in forward mode.
    fn forward(&self) -> Result<Carried> {
        let (Self { scene, run, of, wrt }, model) = (self, &self.scene.model);
        let (mut passes, mut shifts) = (Vec::new(), Vec::new());
        for first in (0..wrt.len().max(1)).step_by(PACK) {
            let amounts = Vec::from_iter((0..wrt.len()).map(|index| Pack::variable(0.0, index.wrapping_sub(first))));
            let (params, state) = forward::moved(scene, wrt, &amounts)?;
            passes.push(Pass { params, state });
            shifts.push(Vec::from_iter(wrt.iter().cloned().zip(amounts)));
        }
        let (mut carried, mut growth) =
            (Sensitivities::new(model, passes, wrt.len(), wrt, of), Growth::forwards(run.steps));
        let controls = run.controls.starting_at(scene.state.time);
        for index in 0..run.steps {
            run.stop.check()?;
            for (Pass { params, state }, shifts) in carried.passes.iter_mut().zip(&shifts) {
                controls.apply_shifted(model, params, state, index, shifts)?;
            }
            carried.step(scene.params.timestep)?;
            for Pass { state, .. } in &carried.passes {
                let numbers = state.qpos.iter().chain(&state.qvel).chain(&state.act);
                growth.note(index, numbers.flat_map(|x| x.tangent).map(f64::abs).sum());
            }
        }
        let work = &mut Workspace::new(model);
        let ends = carried.passes.iter().map(|pass| read(model, &pass.params, &pass.state, work, of));
        let ends = ends.collect::<Result<Vec<_>>>()?;
        let derivatives =
            Array2::from_shape_fn((of.len(), wrt.len()), |(row, at)| ends[at / PACK][row].tangent[at % PACK]);
        Ok(Carried { derivatives, growth, fast_steps: carried.fast_steps })
    }

    /// The derivatives in reverse mode. The sweeps run in parallel.
    fn reverse(&self) -> Result<Carried> {
        let Self { scene, run, of, wrt } = *self;
        let sweep = |of: &Quantity| {
            let term = [Term::new(run.steps, of.clone(), 1.0)];
            let cost = Terms::new(&scene.model, run.steps, &term)?;
            reverse::sweep(scene, run, &cost, wrt, &mut |_, _| ())
        };
        let (mut derivatives, mut growth) = (Array2::zeros((of.len(), wrt.len())), Growth::backwards(run.steps));
        let mut fast_steps = 0;
        for (mut row, swept) in derivatives.outer_iter_mut().zip(of.par_iter().map(sweep).collect::<Vec<_>>()) {
            let swept = swept?;
            row.assign(&swept.by_quantity);
            growth.absorb(&swept.growth);
            fast_steps = swept.fast_steps;
        }
        Ok(Carried { derivatives, growth, fast_steps })
    }
}

impl Scene {
    /// Differentiates the quantities `of`, read at the end of a run, by the quantities `wrt`, taken at its start.
    ///
    /// It takes the cheaper [`Mode`]. An input that the run's controls drive is shifted at every step. A derivative
    /// that is not finite is an [`Error::Run`].
    pub fn grad(&self, run: &Run, of: &[Quantity], wrt: &[Quantity]) -> Result<Gradient> {
        let (sweeps, passes) = (of.len() * SWEEP, SWEEP + wrt.len().saturating_sub(1).div_ceil(PACK));
        self.grad_in(if sweeps < passes { Mode::Reverse } else { Mode::Forward }, run, of, wrt)
    }

    /// As [`grad`](Self::grad), in a given mode.
    pub fn grad_in(&self, mode: Mode, run: &Run, of: &[Quantity], wrt: &[Quantity]) -> Result<Gradient> {
        run.check_differentiable()?;
        for quantity in wrt {
            quantity.check_model(&self.model)?;
            quantity.check_variable(&self.model)?;
        }
        let mut activity = Activity::new(wrt);
        let summary = self.simulate_with(run, |sample| activity.note(sample))?;
        let values = Array1::from(summary.end.values(of)?);
        let rollout = Rollout { scene: self, run, of, wrt };
        let Carried { derivatives, growth, fast_steps } = match mode {
            Mode::Forward => rollout.forward()?,
            Mode::Reverse => rollout.reverse()?,
        };
        if let Some(((row, column), bad)) = derivatives.indexed_iter().find(|(_, x)| !x.is_finite()) {
            let (of, wrt) = (&of[row], &wrt[column]);
            return Err(Error::Run(format!("the derivative of `{of}` by `{wrt}` is {bad}; try a shorter run")));
        }

        let mut diagnostics = summary.diagnostics;
        diagnostics.extend(doubts(summary.unconverged_steps, &growth));
        let mut gradient = Gradient { values, derivatives, fast_steps, warnings: Vec::new(), diagnostics };
        gradient.diagnostics.extend(Code::ZeroGradient.each(zeros::explain(&rollout, &activity, &gradient)?));
        gradient.warnings = messages(&gradient.diagnostics);
        Ok(gradient)
    }
}

/// What makes the derivatives of a run doubtful.
pub(super) fn doubts(unconverged_steps: usize, growth: &Growth) -> impl Iterator<Item = Diagnostic> {
    let unconverged = (unconverged_steps > 0)
        .then(|| Code::UnconvergedStep.says("Derivatives through steps that did not converge may be wrong."));
    unconverged.into_iter().chain(Code::ExplodingGradient.each(growth.warning()))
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
