//! Reverse mode: the derivatives of one cost by everything, from one sweep back through a run.
//!
//! The forward pass keeps each step's trace. Going back, an ordinary group takes the fast path, and any other
//! is replayed on a tape, as forward mode replays it in dual numbers.

mod adjoint;
mod cost;
mod record;
mod sweep;

use ndarray::{Array1, Array2};

pub(crate) use self::cost::Seeds;
pub use self::cost::Term;
pub(super) use self::cost::Terms;
pub(crate) use self::record::History;
pub(crate) use self::sweep::Sweeper;
pub(super) use self::sweep::sweep;
use super::gradient::doubts;
use crate::diagnostic::{Diagnostic, messages};
use crate::error::{Error, Result};
use crate::{Quantity, Run, Scene};

/// A cost over a run, with its derivatives.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Sensitivity {
    /// The cost.
    pub value: f64,
    /// By the start state: `2 nv + na` components, in the tangent space of [`StepJacobians`](crate::StepJacobians).
    pub by_state: Array1<f64>,
    /// By each control during one step alone: a row for each step, and a column for each actuator.
    pub by_control: Array2<f64>,
    /// By the chosen quantities, as in [`Scene::grad`].
    pub by_quantity: Array1<f64>,
    /// The number of steps whose solve missed its tolerance.
    pub unconverged_steps: usize,
    /// The number of steps in which every group of bodies took the fast path.
    pub fast_steps: usize,
    /// What makes the derivatives doubtful, as sentences.
    pub warnings: Vec<String>,
    /// The same warnings, each with its code.
    pub diagnostics: Vec<Diagnostic>,
}

impl Scene {
    /// Differentiates the sum of the terms of `cost` by the start state, every step's controls and `wrt`.
    ///
    /// The time does not grow with the number of derivatives. A long run is checkpointed, so its memory grows as the
    /// square root of its length. A result that is not finite is an [`Error::Run`].
    ///
    /// ```
    /// use stiction::{Blueprint, Body, BodyId, Geom, Joint, Quantity, Run, Term};
    ///
    /// let mut blueprint = Blueprint::new();
    /// blueprint.add(BodyId::WORLD, Body::new("ball").joint(Joint::free()).geom(Geom::sphere("ball", 0.1)));
    /// let scene = blueprint.build()?;
    /// let run = Run::seconds(&scene, 0.5)?;
    /// let cost = [Term::new(run.steps, Quantity::parse(&scene.model, "ball.x")?, 2.0)];
    /// let sensitivity = scene.reverse(&run, &cost, &scene.quantities("ball.vx")?)?;
    /// assert!((sensitivity.by_quantity[0] - 1.0).abs() < 1e-9);
    /// # Ok::<(), stiction::Error>(())
    /// ```
    pub fn reverse(&self, run: &Run, cost: &[Term], wrt: &[Quantity]) -> Result<Sensitivity> {
        let question = Question { cost, wrt, inputs: None, seeds: Seeds::default() };
        Sweeper::new(&self.model).reverse(self, run, None, question)
    }

    /// As [`reverse`](Self::reverse), with a column of `by_control` for each of these controls and applied forces.
    pub(crate) fn reverse_by_inputs(
        &self,
        run: &Run,
        cost: &[Term],
        wrt: &[Quantity],
        inputs: &[Quantity],
    ) -> Result<Sensitivity> {
        let question = Question { cost, wrt, inputs: Some(inputs), seeds: Seeds::default() };
        Sweeper::new(&self.model).reverse(self, run, None, question)
    }
}

/// What a sweep is to find.
pub(crate) struct Question<'a> {
    pub cost: &'a [Term],
    pub wrt: &'a [Quantity],
    /// The columns of `by_control`, in place of the actuators.
    pub inputs: Option<&'a [Quantity]>,
    pub seeds: Seeds<'a>,
}

impl Sweeper {
    /// Sweeps back through a run, which is taken first unless its `history` is given.
    pub fn reverse(
        &mut self,
        scene: &Scene,
        run: &Run,
        history: Option<History>,
        Question { cost, wrt, inputs, seeds }: Question,
    ) -> Result<Sensitivity> {
        run.check_differentiable()?;
        let mut cost = Terms::new(&scene.model, run.steps, cost)?;
        cost.seeds = seeds;
        let nu = inputs.map_or(scene.model.nu(), <[_]>::len);
        let mut rows = Vec::new();
        let length = run.steps.checked_mul(nu).filter(|&length| rows.try_reserve_exact(length).is_ok());
        let too_many = || Error::Run(format!("there is no memory for the controls of {} steps; take fewer", run.steps));
        rows.resize(length.ok_or_else(too_many)?, 0.0);
        let history = history.map_or_else(|| self.record(scene, run, &mut |_, _| Ok(())), Ok)?;
        let swept = self.sweep((scene, run, history), &cost, wrt, &mut |step, covector| {
            for (column, sum) in rows[step * nu..][..nu].iter_mut().enumerate() {
                *sum += match inputs {
                    Some(inputs) => *covector.input_mut(&scene.model, &inputs[column].target),
                    None => covector.ctrl[column],
                };
            }
        })?;
        if !swept.value.is_finite() {
            return Err(Error::Run(format!("the cost is {}; check its quantities and weights", swept.value)));
        }
        if let Some(bad) = swept.by_state.iter().chain(&swept.by_quantity).chain(&rows).find(|x| !x.is_finite()) {
            return Err(Error::Run(format!("a derivative of the cost is {bad}; try a shorter run")));
        }
        let end = scene.state.time + run.steps as f64 * scene.params.timestep;
        let mut diagnostics = if run.steps > 0 { run.controls.diagnostics(end) } else { Vec::new() };
        diagnostics.extend(swept.tally.diagnostics().into_iter().chain(doubts(swept.tally.unconverged, &swept.growth)));
        Ok(Sensitivity {
            value: swept.value,
            by_state: swept.by_state,
            by_control: Array2::from_shape_vec((run.steps, nu), rows).map_err(|_| too_many())?,
            by_quantity: swept.by_quantity,
            unconverged_steps: swept.tally.unconverged,
            fast_steps: swept.fast_steps,
            warnings: messages(&diagnostics),
            diagnostics,
        })
    }
}
