//! The Jacobians of one step, in the tangent space of the state.

use nalgebra::Vector3;
use ndarray::{Array2, s};

use super::forward::{self, Differentiable};
use crate::error::Result;
use crate::math::rotation::Quat;
use crate::model::layout::JointLayout;
use crate::{JointKind, Model, Quantity, Real, Scene, State, StepReport, Workspace, step};

/// How the state after one step follows what came before it.
///
/// A change of state has `2 nv` components: the positions' change, laid out like the velocities, then the
/// velocities' change. A rotation changes by a vector in the body's frame, `q exp(δ)`, as in MuJoCo's
/// `mjd_transitionFD`.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct StepJacobians {
    /// By the state: `2 nv` by `2 nv`.
    pub by_state: Array2<f64>,
    /// By the controls: `2 nv` by `nu`.
    pub by_control: Array2<f64>,
    /// By the chosen quantities: `2 nv` rows, and a column for each.
    pub by_quantity: Array2<f64>,
    /// The state after the step.
    pub next: State,
    /// How the step went. Its derivatives are rough if it did not converge or had untimed impacts.
    pub report: StepReport,
}

impl Scene {
    /// Differentiates one step from the scene's state by that state, the controls and the quantities `wrt`.
    pub fn step_jacobians(&self, wrt: &[Quantity]) -> Result<StepJacobians> {
        wrt.iter().try_for_each(|quantity| quantity.check_variable(&self.model))?;
        let mut next = self.state.clone();
        let report = step(&self.model, &self.params, &mut next, &mut Workspace::new(&self.model))?;
        let (states, controls) = (2 * self.model.nv() + self.model.na(), self.model.nu());
        let all = forward::jacobian(&OneStep { scene: self, wrt }, states, states + controls + wrt.len())?;
        Ok(StepJacobians {
            by_state: all.slice(s![.., ..states]).to_owned(),
            by_control: all.slice(s![.., states..states + controls]).to_owned(),
            by_quantity: all.slice(s![.., states + controls..]).to_owned(),
            next,
            report,
        })
    }
}

/// A step, as a function from changes in the state, the controls and `wrt` to the change in the next state.
struct OneStep<'a> {
    scene: &'a Scene,
    wrt: &'a [Quantity],
}

impl Differentiable for OneStep<'_> {
    fn evaluate<T: Real>(&self, amounts: &[T]) -> Result<Vec<T>> {
        let model = &self.scene.model;
        let (positions, rest) = amounts.split_at(model.nv());
        let (rates, quantities) = rest.split_at(model.nv() + model.na() + model.nu());
        let (params, mut state) = forward::moved(self.scene, self.wrt, quantities)?;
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

/// How many of a joint's positions are plain numbers. A quaternion follows them, if any are left.
fn plain_count(joint: &JointLayout) -> usize {
    match joint.kind {
        JointKind::Free => 3,
        JointKind::Ball => 0,
        JointKind::Hinge | JointKind::Slide => 1,
    }
}

/// Gives positions the tangents of `amounts`, one for each velocity, and leaves the bits of their values alone.
fn seed_positions<T: Real>(model: &Model, qpos: &mut [T], amounts: &[T]) {
    for joint in &model.joints {
        let (plain, quaternion) = qpos[joint.qpos.clone()].split_at_mut(plain_count(joint));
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
        let (plain, quaternion) = qpos[joint.qpos.clone()].split_at(plain_count(joint));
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
