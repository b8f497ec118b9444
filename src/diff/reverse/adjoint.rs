//! How the covector on a whole state gets on and off the tape.

use std::mem::take;

use nalgebra::Vector3;
use ndarray::ArrayView1;

use crate::diff::fast::Covector;
use crate::math::rotation::Quat;
use crate::math::tape::Taped;
use crate::math::{Real, block};
use crate::model::outputs::Recent;
use crate::{Model, State};

fn mocap_numbers(state: &State<Taped>) -> impl Iterator<Item = &Taped> {
    state.mocaps.iter().flat_map(|mocap| mocap.pose.iter().chain(&mocap.velocity))
}

/// The inputs of a state, in the order of [`input_slots`].
pub(super) fn inputs(state: &State<Taped>) -> impl Iterator<Item = &Taped> {
    state.ctrl.iter().chain(&state.tau).chain(state.applied.iter().flatten().flatten())
}

/// The parts of a covector that are on inputs.
pub(super) fn input_slots(covector: &mut Covector) -> [&mut [f64]; 3] {
    [&mut covector.ctrl, &mut covector.tau, covector.applied.as_flattened_mut().as_flattened_mut()]
}

fn quaternion(numbers: &[Taped], part: fn(Taped) -> f64) -> Quat<f64> {
    Quat::read(&[0, 1, 2, 3].map(|index| part(numbers[index])))
}

impl Covector {
    /// Adds weights on the numbers of a state, as [`Seeds`](super::Seeds) has them, and returns the weighted sum.
    pub fn add_weights(&mut self, model: &Model, state: &State, weights: ArrayView1<f64>) -> f64 {
        for joint in &model.joints {
            let straight = joint.turning_dofs().unwrap_or(joint.dofs.end) - joint.dofs.start;
            let (on_plain, on_turn) = self.position[joint.dofs.clone()].split_at_mut(straight);
            on_plain.iter_mut().zip(joint.qpos.clone()).for_each(|(slot, at)| *slot += weights[at]);
            if !on_turn.is_empty() {
                let first = joint.qpos.start + straight;
                let local = Quat::read(&state.qpos[first..])
                    .inverse()
                    .times(&Quat::read(&[0, 1, 2, 3].map(|k| weights[first + k])));
                on_turn.iter_mut().zip(&local.v).for_each(|(slot, weight)| *slot += 0.5 * weight);
            }
        }
        let rates = self.velocity.iter_mut().chain(&mut self.act);
        rates.zip(weights.iter().skip(model.nq())).for_each(|(slot, weight)| *slot += weight);
        state.qpos.iter().chain(&state.qvel).chain(&state.act).zip(weights).map(|(x, weight)| x * weight).sum()
    }

    /// The sum of the magnitudes on the positions, velocities and activations.
    pub fn size(&self) -> f64 {
        let sum = |list: &[f64]| list.iter().map(|x| x.abs()).sum::<f64>();
        sum(&self.position) + sum(&self.velocity) + sum(&self.act)
    }

    /// At the end of a step: takes off the entries on what it kept, if there are any. Those on its change of velocity go to the
    /// velocities.
    #[inline]
    pub fn take_recent(&mut self, model: &Model) -> Option<Vec<f64>> {
        let is_felt = self.recent.iter().any(|weight| *weight != 0.0);
        let recent = is_felt.then(|| Vec::from_iter(self.recent.iter_mut().map(take)))?;
        self.velocity.iter_mut().zip(&recent[Recent::of(model).change]).for_each(|(own, weight)| *own += weight);
        Some(recent)
    }

    /// At the start of that step: adds them to what it began with.
    pub fn add_recent(&mut self, model: &Model, recent: &[f64]) {
        let Recent { change, act, applied, .. } = Recent::of(model);
        self.velocity.iter_mut().zip(&recent[change]).for_each(|(own, weight)| *own -= weight);
        let inputs =
            self.act.iter_mut().chain(&mut self.ctrl).chain(self.applied.as_flattened_mut().as_flattened_mut());
        inputs.zip(&recent[act.start..applied.end]).for_each(|(own, weight)| *own += weight);
    }

    /// Whether it has anything to pull back through a solve.
    pub fn is_felt(&self) -> bool {
        !self.impulses.is_empty() || self.position.iter().chain(&self.velocity).any(|&x| x != 0.0)
    }

    /// Moves all but the parts on inputs and parameters onto the numbers of `state`, and leaves zeros.
    pub fn seed(&mut self, model: &Model, state: &State<Taped>) {
        for joint in &model.joints {
            let straight = joint.turning_dofs().unwrap_or(joint.dofs.end) - joint.dofs.start;
            let (plain, turning) = state.qpos[joint.qpos.clone()].split_at(straight);
            let (on_plain, on_turn) = self.position[joint.dofs.clone()].split_at(straight);
            plain.iter().zip(on_plain).for_each(|(x, &weight)| x.seed(weight));
            if !turning.is_empty() {
                // A change of the quaternion by `dq` is the turn `δ = 2 q⁻¹ dq`.
                let doubled = Quat { w: 0.0, v: Vector3::from_column_slice(on_turn) * 2.0 };
                let weights = quaternion(turning, Taped::value).times(&doubled).to_array();
                turning.iter().zip(weights).for_each(|(x, weight)| x.seed(weight));
            }
        }
        self.position.fill(0.0);
        self.for_each_plain(state, |slot, x| x.seed(take(slot)));
        for pair in &state.impulses {
            let weights = self.impulse(pair.source).into_iter().flatten();
            pair.numbers().into_iter().zip(weights).for_each(|(x, &weight)| x.seed(weight));
        }
        self.impulses.clear();
    }

    /// Adds the adjoints of `state`, whose numbers are variables of a tape that has been swept.
    pub fn gather(&mut self, model: &Model, state: &State<Taped>) {
        for joint in &model.joints {
            let straight = joint.turning_dofs().unwrap_or(joint.dofs.end) - joint.dofs.start;
            let (plain, turning) = state.qpos[joint.qpos.clone()].split_at(straight);
            let (on_plain, on_turn) = self.position[joint.dofs.clone()].split_at_mut(straight);
            on_plain.iter_mut().zip(plain).for_each(|(slot, x)| *slot += x.adjoint());
            if !turning.is_empty() {
                let local = quaternion(turning, Taped::value).inverse().times(&quaternion(turning, Taped::adjoint));
                on_turn.iter_mut().zip(&local.v).for_each(|(slot, weight)| *slot += 0.5 * weight);
            }
        }
        for pair in &state.impulses {
            let weights = pair.numbers().map(Taped::adjoint);
            if weights.iter().any(|weight| *weight != 0.0) {
                block::add(self.impulse_mut(pair.source), &weights);
            }
        }
        self.for_each_plain(state, |slot, x| *slot += x.adjoint());
        let slots = input_slots(self).into_iter().flatten();
        slots.zip(inputs(state)).for_each(|(slot, x)| *slot += x.adjoint());
    }

    /// Pairs each entry that needs no change of coordinates with its number in `state`.
    fn for_each_plain(&mut self, state: &State<Taped>, visit: impl Fn(&mut f64, Taped)) {
        let slots =
            self.velocity.iter_mut().chain(&mut self.act).chain(self.mocaps.as_flattened_mut()).chain(&mut self.recent);
        let numbers = state.qvel.iter().chain(&state.act).chain(mocap_numbers(state)).chain(&state.recent);
        slots.zip(numbers).for_each(|(slot, &x)| visit(slot, x));
    }
}
