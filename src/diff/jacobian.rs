//! The Jacobians of one step, in the tangent space of the state.

use ndarray::{Array2, s};

use super::fast::{FastStep, Matrices, Rows, ordinary_kicks};
use super::tangent::Local;
use crate::error::{Result, input_error};
use crate::sim::{Taken, World, search};
use crate::{Model, Params, Quantity, Scene, State, StepReport, Workspace};

/// How the state after one step follows what came before it.
///
/// A change of state has `2 nv + na` components: the positions' change, laid out like the velocities, then the
/// velocities' and the activations' change. A rotation changes by a vector in the body's frame, `q exp(δ)`, as in MuJoCo's
/// `mjd_transitionFD`.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct StepJacobians {
    /// By the state, a column for each of its components.
    pub by_state: Array2<f64>,
    /// By the controls.
    pub by_control: Array2<f64>,
    /// By the chosen quantities.
    pub by_quantity: Array2<f64>,
    /// The state after the step.
    pub next: State,
    /// How the step went. Its derivatives are rough if it did not converge or had untimed impacts.
    pub report: StepReport,
}

/// Differentiates one step after another, reusing its memory.
#[derive(Clone, Debug)]
pub struct Linearizer {
    work: Workspace,
    fast: FastStep,
    rows: Rows,
    result: StepJacobians,
}

impl Scene {
    /// Differentiates one step from the scene's state by that state, the controls and the quantities `wrt`.
    ///
    /// For many steps a [`Linearizer`] is faster.
    pub fn jacobians(&self, wrt: &[Quantity]) -> Result<StepJacobians> {
        Linearizer::new(&self.model).jacobians(&self.model, &self.params, &self.state, wrt).cloned()
    }
}

impl Linearizer {
    /// Scratch of the sizes that `model` needs.
    pub fn new(model: &Model) -> Self {
        let rows = if model.nv() > Model::MOST_DENSE { 0 } else { 2 * model.nv() + model.na() };
        let zeros = |columns: usize| Array2::zeros((rows, columns));
        let (by_state, by_control, by_quantity) = (zeros(2 * model.nv() + model.na()), zeros(model.nu()), zeros(0));
        Self {
            work: Workspace::new(model),
            fast: FastStep::new(model),
            rows: Rows::new(model),
            result: StepJacobians {
                by_state,
                by_control,
                by_quantity,
                next: State::new(model),
                report: StepReport::default(),
            },
        }
    }

    /// For tests: the same, as on a processor without wide vector instructions.
    #[doc(hidden)]
    pub fn portable(model: &Model) -> Self {
        Self { rows: Rows::portable(model), ..Self::new(model) }
    }

    /// Takes one step from `state`, and differentiates it by that state, the controls and the quantities `wrt`.
    pub fn jacobians(
        &mut self,
        model: &Model,
        params: &Params,
        state: &State,
        wrt: &[Quantity],
    ) -> Result<&StepJacobians> {
        self.work.check(model, params, state)?;
        if model.nv() > Model::MOST_DENSE {
            let (nv, most) = (model.nv(), Model::MOST_DENSE);
            return Err(input_error!("the scene has {nv} velocities, and a Jacobian at most {most}; use reverse mode"));
        }
        if !self.result.next.fits(model) || self.fast.turns.len() != model.joints.len() {
            return Err(input_error!("the linearizer was made for another model; use Linearizer::new(model)"));
        }
        wrt.iter().try_for_each(|quantity| quantity.check_variable(model))?;
        let world = World { model, params, start: state };
        self.result.report = search(&mut self.work.stepper, world, true)?;
        self.result.next.clone_from(state);
        self.work.stepper.commit(model, params.timestep, &mut self.result.next);
        let (states, controls) = (self.result.by_state.nrows(), model.nu());
        let held = if wrt.iter().all(Quantity::is_held_input) { wrt } else { &[] };
        if self.result.by_quantity.ncols() != held.len() || !self.result.by_quantity.is_standard_layout() {
            self.result.by_quantity = Array2::zeros((states, held.len()));
        }
        let is_done = self.by_hand(world, held);
        if is_done && held.len() == wrt.len() {
            return Ok(&self.result);
        }
        let skipped = if is_done { states + controls } else { 0 };
        let step = Some(Taken { trace: self.work.stepper.trace(), end: &self.result.next });
        let all = Local { world, skipped, controls, wrt, step, of: None }.jacobian()?;
        if !is_done {
            self.result.by_state.assign(&all.slice(s![.., ..states]));
            self.result.by_control.assign(&all.slice(s![.., states..states + controls]));
        }
        self.result.by_quantity = all.slice(s![.., states + controls - skipped..]).to_owned();
        Ok(&self.result)
    }

    /// Writes the Jacobians by state, control and the inputs `held`, and returns true, if the step that was just taken is ordinary.
    fn by_hand(&mut self, world: World<f64>, held: &[Quantity]) -> bool {
        let Self { work, fast, rows, result } = self;
        let is_single = fast.take_over(world, &mut work.stepper);
        let (nv, trace) = (world.model.nv(), work.stepper.trace());
        let Some(kicks) = ordinary_kicks(world, trace, 0..trace.operations.len()) else { return false };
        let [Some(by_state), Some(by_control), Some(by_held)] =
            [&mut result.by_state, &mut result.by_control, &mut result.by_quantity].map(Array2::as_slice_mut)
        else {
            return false;
        };
        // A single solve writes every entry, and otherwise those between islands are zero.
        if !is_single {
            by_state.fill(0.0);
        }
        let mut out = Matrices { by_state, by_control, by_held, held };
        for solved in kicks {
            if !fast.linearize(world, trace, solved) {
                return false;
            }
            rows.write_velocities(world, fast, trace.island(solved).trees, &mut out);
        }
        out.write_positions(world, fast);
        // A NaN or an infinity anywhere in a solve reaches these entries.
        (0..nv).all(|dof| (by_state[(nv + dof) * 2 * nv + dof] + by_state[(nv + dof) * 2 * nv + nv + dof]).is_finite())
    }
}
