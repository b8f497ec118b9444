//! The tangent space of a state: changes of position, laid out like the velocities, then of velocity and activation.

use nalgebra::Vector3;
use ndarray::Array2;

use super::forward::{self, Differentiable};
use crate::error::Result;
use crate::math::rotation::Quat;
use crate::model::layout::JointLayout;
use crate::model::state::state_change;
use crate::sim::{Stepper, Taken, World, search};
use crate::{Model, Params, Quantity, Real, Scene, State, Workspace, perturb, read};

/// A function of changes in the state, perhaps the controls, and `wrt`.
pub(super) struct Local<'a> {
    pub world: World<'a, f64>,
    /// The components of the state that are among the inputs.
    pub components: &'a [usize],
    /// How many controls are among the inputs: all or none.
    pub controls: usize,
    pub wrt: &'a [Quantity],
    /// The step that is taken before the outputs are read, if any.
    pub step: Option<Taken<'a>>,
    /// The outputs; the change of the state if there are none.
    pub of: Option<&'a [Quantity]>,
}

impl Local<'_> {
    pub fn jacobian(&self) -> Result<Array2<f64>> {
        let size = 2 * self.world.model.nv() + self.world.model.na();
        forward::jacobian(
            self,
            self.of.map_or(size, <[_]>::len),
            self.components.len() + self.controls + self.wrt.len(),
        )
    }
}

impl Differentiable for Local<'_> {
    fn evaluate<T: Real>(&self, amounts: &[T]) -> Result<Vec<T>> {
        let (World { model, params, start }, (chosen, rest)) = (self.world, amounts.split_at(self.components.len()));
        let mut amounts = vec![T::zero(); 2 * model.nv() + model.na()];
        self.components.iter().zip(chosen).for_each(|(&component, &amount)| amounts[component] = amount);
        amounts.extend(rest);
        let (positions, rest) = amounts.split_at(model.nv());
        let (rates, quantities) = rest.split_at(model.nv() + model.na() + self.controls);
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
        if let Some(step) = self.step {
            step.repeat(self.world, &params, &mut state)?;
        }
        if let Some(of) = self.of {
            return read(model, &params, &state, &mut Workspace::new(model), of);
        }
        let mut change = Vec::new();
        state_change(model, &state.cast(), &state, &mut change);
        Ok(change)
    }
}

/// The Jacobian of quantities by the state and then `wrt`. They are read after a step if `steps`, and else at once.
pub(crate) fn reading_jacobian(
    model: &Model,
    params: &Params,
    start: &State,
    of: &[Quantity],
    wrt: &[Quantity],
    steps: bool,
) -> Result<Array2<f64>> {
    let world = World { model, params, start };
    let components = &Vec::from_iter(0..2 * model.nv() + model.na());
    let local = Local { world, components, controls: 0, wrt, step: None, of: Some(of) };
    if !steps {
        return local.jacobian();
    }
    let (mut stepper, mut end) = (Stepper::new(model), start.clone());
    search(&mut stepper, world, true)?;
    stepper.commit(model, params, &mut end);
    Local { step: Some(Taken { trace: stepper.trace(), groups: &[stepper.trace().whole()], end: &end }), ..local }
        .jacobian()
}

/// The Jacobian of the scene's state by `wrt`.
pub(crate) fn start_jacobian(Scene { model, params, state, .. }: &Scene, wrt: &[Quantity]) -> Result<Array2<f64>> {
    Local { world: World { model, params, start: state }, components: &[], controls: 0, wrt, step: None, of: None }
        .jacobian()
}

/// Appends the derivatives of the positions of some joints in their tangent space. Their values mean nothing.
#[inline(always)]
pub(super) fn position_tangents<T: Real>(joints: &[JointLayout], qpos: &[T], out: &mut Vec<T>) {
    for joint in joints {
        let (plain, turning) =
            qpos[joint.qpos.clone()].split_at(joint.turning_dofs().unwrap_or(joint.dofs.end) - joint.dofs.start);
        out.extend(plain);
        if !turning.is_empty() {
            // A change of the quaternion by `dq` is the turn `δ = 2 q⁻¹ dq`.
            let (Quat { w, v }, at) =
                (Quat::read(turning), Quat::read(&[0, 1, 2, 3].map(|k| 2.0 * turning[k].value())));
            let across = |i: usize, j: usize| v[j] * at.v[i] - v[i] * at.v[j];
            out.extend([0, 1, 2].map(|k| v[k] * at.w - w * at.v[k] - across((k + 1) % 3, (k + 2) % 3)));
        }
    }
}

/// A derivative by the change of position, as one by the numbers `qpos`, whose quaternions need not be of unit length.
#[cfg(feature = "python")]
pub(crate) fn onto_positions(model: &Model, qpos: &[f64], by_change: &[f64]) -> Vec<f64> {
    let mut out = Vec::new();
    for joint in &model.joints {
        let turn = joint.turning_dofs().unwrap_or(joint.dofs.end);
        out.extend(&by_change[joint.dofs.start..turn]);
        if turn < joint.dofs.end {
            let quat = Quat::read(&qpos[joint.qpos.end - 4..]);
            let doubled = Vector3::from_column_slice(&by_change[turn..joint.dofs.end]) * (2.0 / quat.norm_squared());
            out.extend(quat.times(&Quat { w: 0.0, v: doubled }).to_array());
        }
    }
    out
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
