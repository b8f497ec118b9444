//! The Jacobians of one step, in the tangent space of the state.

use nalgebra::Vector3;
use ndarray::{Array2, s};
use num_traits::Zero;

use super::fast::{Covector, FastStep, Pull, ordinary_kicks};
use super::forward::{self, Differentiable};
use crate::error::{Result, input_error};
use crate::math::batch::Batch;
use crate::math::rotation::Quat;
use crate::math::wide::widely;
use crate::sim::{World, search};
use crate::{Model, Params, Quantity, Real, Scene, State, StepReport, Workspace, perturb, step};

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
    pub fn step_jacobians(&self, wrt: &[Quantity]) -> Result<StepJacobians> {
        Linearizer::new(&self.model).jacobians(&self.model, &self.params, &self.state, wrt).cloned()
    }
}

impl Linearizer {
    /// Scratch of the sizes that `model` needs.
    pub fn new(model: &Model) -> Self {
        let zeros = |columns: usize| Array2::zeros((2 * model.nv() + model.na(), columns));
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
        if !self.result.next.fits(model) || self.fast.turns.len() != model.joints.len() {
            return Err(input_error!("the linearizer was made for another model; use Linearizer::new(model)"));
        }
        wrt.iter().try_for_each(|quantity| quantity.check_variable(model))?;
        let world = World { model, params, start: state };
        self.result.report = search(&mut self.work.stepper, world, true)?;
        self.result.next.copy_from(state);
        self.work.stepper.commit(model, params.timestep, &mut self.result.next);
        let (states, controls, is_done) = (self.result.by_state.nrows(), model.nu(), self.by_hand(world));
        let skipped = if is_done { states + controls } else { 0 };
        if is_done && wrt.is_empty() && self.result.by_quantity.ncols() == 0 {
            return Ok(&self.result);
        }
        let all = forward::jacobian(&OneStep { world, wrt, skipped }, states, states + controls + wrt.len() - skipped)?;
        if !is_done {
            self.result.by_state.assign(&all.slice(s![.., ..states]));
            self.result.by_control.assign(&all.slice(s![.., states..states + controls]));
        }
        self.result.by_quantity = all.slice(s![.., states + controls - skipped..]).to_owned();
        Ok(&self.result)
    }

    /// Writes the Jacobians by state and control, and returns true, if the step that was just taken is ordinary.
    fn by_hand(&mut self, world: World<f64>) -> bool {
        let Self { work, fast, pull, covector, result, .. } = self;
        let (model, trace) = (world.model, work.stepper.trace());
        let Some(kicks) = ordinary_kicks(world, trace, 0..trace.operations.len()) else { return false };
        let (nv, nu, half) = (model.nv(), model.nu(), 0.5 * world.params.timestep);
        let (Some(by_state), Some(by_control)) = (result.by_state.as_slice_mut(), result.by_control.as_slice_mut())
        else {
            return false;
        };
        by_state.fill(0.0);
        by_control.fill(0.0);
        fast.begin(world);
        for solved in kicks {
            if !fast.linearize(world, trace, solved) {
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
                widely(
                    #[inline(always)]
                    || {
                        fast.pull_kick(world, trees, pull, covector);
                        fast.pull_drift(world, trees, 0, covector);
                    },
                );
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
            for (matrix, width) in [(&mut *by_state, 2 * nv), (&mut *by_control, nu)] {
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

/// A step, as a function from changes in the state, the controls and `wrt` to the change in the next state.
struct OneStep<'a> {
    world: World<'a, f64>,
    wrt: &'a [Quantity],
    /// The leading inputs that are left out.
    skipped: usize,
}

impl Differentiable for OneStep<'_> {
    fn evaluate<T: Real>(&self, amounts: &[T]) -> Result<Vec<T>> {
        let (World { model, params, start }, amounts) =
            (self.world, [&vec![T::zero(); self.skipped], amounts].concat());
        let (positions, rest) = amounts.split_at(model.nv());
        let (rates, quantities) = rest.split_at(model.nv() + model.na() + model.nu());
        let (mut params, mut state) = (params.cast(), start.cast());
        perturb(
            model,
            &mut params,
            &mut state,
            &Vec::from_iter(self.wrt.iter().cloned().zip(quantities.iter().copied())),
        )?;
        seed_positions(model, &mut state.qpos, positions);
        for (slot, &amount) in state.qvel.iter_mut().chain(&mut state.act).chain(&mut state.ctrl).zip(rates) {
            *slot = (*slot + amount).with_value(slot.value());
        }
        step(model, &params, &mut state, &mut Workspace::new(model))?;
        let mut change = position_tangents(model, &state.qpos);
        change.extend(state.qvel.into_iter().chain(state.act));
        Ok(change)
    }
}

/// Gives positions the tangents of `amounts`, one for each velocity, and leaves the bits of their values alone.
fn seed_positions<T: Real>(model: &Model, qpos: &mut [T], amounts: &[T]) {
    for joint in &model.joints {
        let (plain, quaternion) =
            qpos[joint.qpos.clone()].split_at_mut(joint.turning_dofs().unwrap_or(joint.dofs.end) - joint.dofs.start);
        let (shifts, turn) = amounts[joint.dofs.clone()].split_at(plain.len());
        for (slot, &shift) in plain.iter_mut().zip(shifts) {
            *slot = (*slot + shift).with_value(slot.value());
        }
        if !quaternion.is_empty() {
            let turned = Quat::read(quaternion).times(&Quat::exp(&Vector3::from_column_slice(turn)));
            for (slot, turned) in quaternion.iter_mut().zip(turned.to_array()) {
                *slot = turned.with_value(slot.value());
            }
        }
    }
}

/// Numbers, one for each velocity, whose tangents are those of the positions.
fn position_tangents<T: Real>(model: &Model, qpos: &[T]) -> Vec<T> {
    let mut tangents = Vec::with_capacity(2 * model.nv());
    for joint in &model.joints {
        let (plain, quaternion) =
            qpos[joint.qpos.clone()].split_at(joint.turning_dofs().unwrap_or(joint.dofs.end) - joint.dofs.start);
        tangents.extend(plain);
        if !quaternion.is_empty() {
            // The reference is the orientation itself, held constant.
            let orientation = Quat::read(quaternion);
            let reference = Quat::read(&orientation.to_array().map(|x| T::constant(x.value())));
            tangents.extend(reference.inverse().times(&orientation).log().iter());
        }
    }
    tangents
}
