//! Derivatives of quantities at the end of a run by quantities at its start.

use ndarray::{Array1, Array2};

use super::forward::{self, Differentiable};
use super::zeros::{self, Activity};
use crate::error::{Error, Result};
use crate::model::quantity::{Domain, Target};
use crate::model::surface::Property;
use crate::{Quantity, Real, Run, Scene, Workspace, read, step};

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

impl Differentiable for Rollout<'_> {
    fn evaluate<T: Real>(&self, amounts: &[T]) -> Result<Vec<T>> {
        let model = &self.scene.model;
        let (params, mut state) = forward::moved(self.scene, self.wrt, amounts)?;
        let mut work = Workspace::new(model);
        let controls = self.run.controls.starting_at(state.time);
        let shifts = Vec::from_iter(self.wrt.iter().cloned().zip(amounts.iter().copied()));
        for index in 0..self.run.steps {
            controls.apply_shifted(model, &params, &mut state, index, &shifts)?;
            step(model, &params, &mut state, &mut work)?;
        }
        read(model, &params, &state, &mut work, self.of)
    }
}

impl Scene {
    /// Differentiates the quantities `of`, read at the end of a run, by the quantities `wrt`, taken at its start.
    ///
    /// An input that the run's controls drive is shifted at every step. A derivative that is not finite is an [`Error::Run`].
    pub fn gradient(&self, run: &Run, of: &[Quantity], wrt: &[Quantity]) -> Result<Gradient> {
        wrt.iter().try_for_each(|quantity| quantity.check_variable(&self.model))?;
        let mut activity = Activity::new(wrt);
        let summary = self.simulate_with(run, |sample| activity.note(sample))?;
        let values = Array1::from(summary.end.values(of)?);
        let rollout = Rollout { scene: self, run, of, wrt };
        let derivatives = forward::jacobian(&rollout, of.len(), wrt.len())?;
        if let Some(((row, column), bad)) = derivatives.indexed_iter().find(|(_, x)| !x.is_finite()) {
            let (of, wrt) = (&of[row], &wrt[column]);
            return Err(Error::Run(format!("the derivative of `{of}` by `{wrt}` is {bad}; try a shorter run")));
        }

        let mut gradient = Gradient { values, derivatives, warnings: summary.warnings };
        if summary.unconverged_steps > 0 {
            gradient.warnings.push("Derivatives through steps that did not converge may be wrong.".to_owned());
        }
        if summary.untimed_steps > 0 {
            gradient.warnings.push(format!(
                "In {} of {} steps an impact was taken without locating its time, so derivatives through it are \
                 rough; try a shorter timestep.",
                summary.untimed_steps, run.steps
            ));
        }
        let reasons = zeros::explain(&rollout, &activity, &gradient)?;
        gradient.warnings.extend(reasons);
        Ok(gradient)
    }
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
