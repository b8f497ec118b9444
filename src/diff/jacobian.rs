//! The Jacobians of one step, in the tangent space of the state.

use ndarray::{Array2, s};
use num_traits::Zero;

use super::fast::{Covector, FastStep, Pull, ordinary_kicks};
use super::tangent::Local;
use crate::error::{Result, input_error};
use crate::math::batch::Batch;
use crate::math::wide::widely;
use crate::sim::{World, search};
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
    pull: Pull<Rows>,
    covector: Covector<Rows>,
    /// The velocities of an island.
    rows: Vec<usize>,
    result: StepJacobians,
}

/// The rows that are found together: as many as the widest vector register holds.
const LANES: usize = 8;
type Rows = Batch<LANES>;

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
            pull: Pull::new(model),
            covector: Covector::zeros(model),
            rows: Vec::new(),
            result: StepJacobians {
                by_state,
                by_control,
                by_quantity,
                next: State::new(model),
                report: StepReport::default(),
            },
        }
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
        let all = Local { world, skipped, controls, wrt, steps: true, of: None }.jacobian()?;
        if !is_done {
            self.result.by_state.assign(&all.slice(s![.., ..states]));
            self.result.by_control.assign(&all.slice(s![.., states..states + controls]));
        }
        self.result.by_quantity = all.slice(s![.., states + controls - skipped..]).to_owned();
        Ok(&self.result)
    }

    /// Writes the Jacobians by state, control and the inputs `held`, and returns true, if the step that was just taken is ordinary.
    fn by_hand(&mut self, world: World<f64>, held: &[Quantity]) -> bool {
        let Self { work, fast, pull, covector, result, .. } = self;
        let is_borrowed = fast.borrow_kick(&mut work.stepper);
        let (model, trace) = (world.model, work.stepper.trace());
        let Some(kicks) = ordinary_kicks(world, trace, 0..trace.operations.len()) else { return false };
        let (nv, nu, half) = (model.nv(), model.nu(), 0.5 * world.params.timestep);
        let [Some(by_state), Some(by_control), Some(by_held)] =
            [&mut result.by_state, &mut result.by_control, &mut result.by_quantity].map(Array2::as_slice_mut)
        else {
            return false;
        };
        by_state.fill(0.0);
        by_control.fill(0.0);
        by_held.fill(0.0);
        if !is_borrowed {
            fast.begin(world);
        }
        for solved in kicks {
            if !fast.linearize(world, trace, solved, is_borrowed) {
                return false;
            }
            let trees = trace.island(solved).trees;
            let dofs = || trees.iter().map(|&tree| model.trees[tree].dofs.clone());
            self.rows.clear();
            self.rows.extend(dofs().flatten());
            for rows in self.rows.chunks(LANES) {
                for range in dofs() {
                    covector.position[range.clone()].fill(Rows::zero());
                    covector.velocity[range].fill(Rows::zero());
                }
                rows.iter().copied().enumerate().for_each(|(lane, dof)| covector.velocity[dof].0[lane] = 1.0);
                held.iter().for_each(|input| *covector.input_mut(model, &input.target) = Rows::zero());
                widely!(widest {
                    fast.pull_kick(world, trees, pull, covector);
                    fast.pull_drift(world, trees, 0, covector);
                });
                for (lane, dof) in rows.iter().copied().enumerate() {
                    let (by_position, by_velocity) = by_state[(nv + dof) * 2 * nv..][..2 * nv].split_at_mut(nv);
                    for range in dofs() {
                        by_position[range.clone()]
                            .iter_mut()
                            .zip(&covector.position[range.clone()])
                            .for_each(|(x, rows)| *x = rows.0[lane]);
                        by_velocity[range.clone()]
                            .iter_mut()
                            .zip(&covector.velocity[range])
                            .for_each(|(x, rows)| *x = rows.0[lane]);
                    }
                    for (x, input) in by_held[(nv + dof) * held.len()..].iter_mut().zip(held) {
                        *x = covector.input_mut(model, &input.target).0[lane];
                    }
                    by_control[(nv + dof) * nu..][..nu]
                        .iter_mut()
                        .zip(&covector.ctrl)
                        .for_each(|(x, rows)| *x = rows.0[lane]);
                }
                covector.ctrl.fill(Rows::zero());
            }
        }
        for (joint, [first, second]) in model.joints.iter().zip(&fast.turns) {
            let straight = joint.dofs.start..joint.turning_dofs().unwrap_or(joint.dofs.end);
            for (matrix, width) in [(&mut *by_state, 2 * nv), (&mut *by_control, nu), (&mut *by_held, held.len())] {
                let (positions, velocities) = matrix.split_at_mut(nv * width);
                let mut add = |row: usize, share: f64, source: usize| {
                    let from = &velocities[source * width..][..width];
                    positions[row * width..][..width].iter_mut().zip(from).for_each(|(x, v)| *x += share * v);
                };
                straight.clone().for_each(|dof| add(dof, half, dof));
                for (i, j) in
                    (straight.end..joint.dofs.end).flat_map(|i| (straight.end..joint.dofs.end).map(move |j| (i, j)))
                {
                    add(i, second.by_spin[(j - straight.end, i - straight.end)], j);
                }
            }
            for dof in straight.clone() {
                by_state[dof * 2 * nv + dof] += 1.0;
                by_state[dof * 2 * nv + nv + dof] += half;
            }
            if let Some(start) = joint.turning_dofs() {
                let (by_turn, by_spin) = (first.rotation * second.rotation, first.by_spin * second.rotation);
                for (i, j) in (0..3).flat_map(|i| (0..3).map(move |j| (i, j))) {
                    by_state[(start + i) * 2 * nv + start + j] += by_turn[(j, i)];
                    by_state[(start + i) * 2 * nv + nv + start + j] += by_spin[(j, i)];
                }
            }
        }
        // A NaN or an infinity anywhere in a solve reaches these entries.
        (0..nv).all(|dof| (by_state[(nv + dof) * 2 * nv + dof] + by_state[(nv + dof) * 2 * nv + nv + dof]).is_finite())
    }
}
