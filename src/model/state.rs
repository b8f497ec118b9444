//! Everything that changes during a run.

use nalgebra::Vector3;
use serde::{Deserialize, Serialize};

use super::memory::Memory;
use super::outputs::{Impulse, Recent};
use super::quantity::Target;
use super::stored::FormatVersion;
use super::{JointKind, Model};
use crate::error::{Result, input_error, suggest};
use crate::math::Real;
use crate::math::rotation::Quat;

/// Positions, velocities, inputs and the contact memory: all that a replay needs.
///
/// The vectors are laid out as MuJoCo's `qpos` and `qvel`. A run resumed from a saved state gives the same bits
/// as one that was never stopped.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct State<T: Real = f64> {
    format_version: FormatVersion,
    /// Seconds.
    pub(crate) time: f64,
    pub(crate) qpos: Vec<T>,
    pub(crate) qvel: Vec<T>,
    pub(crate) act: Vec<T>,
    pub(crate) ctrl: Vec<T>,
    pub(crate) mocaps: Vec<Mocap<T>>,
    /// The applied force or torque on each velocity.
    pub(crate) tau: Vec<T>,
    /// For each body, the applied force at its centre of mass and the applied torque, in the world frame.
    pub(crate) applied: Vec<[Vector3<T>; 2]>,
    /// The outputs of the last step: its impulses, sorted by their sources, and the numbers that [`Recent`] lays out.
    #[serde(rename = "pair_impulses")]
    pub(crate) impulses: Vec<Impulse<T>>,
    #[serde(default = "Vec::new", skip_serializing_if = "Vec::is_empty")]
    pub(crate) recent: Vec<T>,
    pub(crate) memory: Memory,
}

/// A mocap body, laid out as a free joint. A step moves it by its velocity.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Mocap<T> {
    pub pose: [T; 7],
    pub velocity: [T; 6],
}

impl<T: Real> Clone for State<T> {
    fn clone(&self) -> Self {
        Self {
            format_version: FormatVersion,
            time: self.time,
            qpos: self.qpos.clone(),
            qvel: self.qvel.clone(),
            act: self.act.clone(),
            ctrl: self.ctrl.clone(),
            mocaps: self.mocaps.clone(),
            tau: self.tau.clone(),
            applied: self.applied.clone(),
            impulses: self.impulses.clone(),
            recent: self.recent.clone(),
            memory: self.memory.clone(),
        }
    }

    /// Becomes a copy of `other`, in the memory that it already has.
    fn clone_from(&mut self, other: &Self) {
        let Self { format_version: _, time, qpos, qvel, act, ctrl, mocaps, tau, applied, impulses, recent, memory } =
            other;
        (self.time, self.memory.settled) = (*time, memory.settled);
        let lists = [&mut self.qpos, &mut self.qvel, &mut self.act, &mut self.ctrl, &mut self.tau];
        lists.into_iter().zip([qpos, qvel, act, ctrl, tau]).for_each(|(list, from)| list.clone_from(from));
        self.memory.kick.clone_from(&memory.kick);
        self.memory.earlier.clone_from(&memory.earlier);
        self.mocaps.clone_from(mocaps);
        self.applied.clone_from(applied);
        self.impulses.clone_from(impulses);
        self.recent.clone_from(recent);
        self.memory.constraints.clone_from(&memory.constraints);
    }
}

impl<T: Real> Mocap<T> {
    /// Its position and orientation after `time`.
    pub fn after(&self, time: T) -> (Vector3<T>, Quat<T>) {
        let part = |values: &[T]| Vector3::from_column_slice(&values[..3]);
        let turn = Quat::exp(&(part(&self.velocity[3..]) * time));
        (part(&self.pose) + part(&self.velocity) * time, Quat::read(&self.pose[3..]).times(&turn).normalized())
    }

    pub fn advance(&mut self, time: f64) {
        let (pos, quat) = self.after(T::constant(time));
        self.pose[..3].copy_from_slice(pos.as_slice());
        quat.write(&mut self.pose[3..]);
    }
}

impl State<f64> {
    /// Every body at rest, where it was written.
    pub fn new(model: &Model) -> Self {
        Self {
            format_version: FormatVersion,
            time: 0.0,
            qpos: model.rest_qpos.clone(),
            qvel: vec![0.0; model.nv()],
            act: vec![0.0; model.na()],
            ctrl: vec![0.0; model.nu()],
            mocaps: Vec::from_iter(model.mocaps.iter().map(|&body| {
                let body = &model.blueprint.bodies[body];
                let ([x, y, z], [w, i, j, k]) = (body.pos, Quat::read(&body.quat).normalized().to_array());
                Mocap { pose: [x, y, z, w, i, j, k], velocity: [0.0; 6] }
            })),
            tau: vec![0.0; model.nv()],
            applied: vec![[Vector3::zeros(); 2]; model.bodies.len()],
            impulses: Vec::new(),
            recent: vec![0.0; Recent::count(model)],
            memory: Memory { kick: vec![0.0; model.nv()], earlier: vec![[0.0; 2]; model.nv()], ..Memory::default() },
        }
    }

    /// Takes the values of the inputs of another state, and whether they have made it a new start.
    pub(crate) fn take_inputs<T: Real>(&mut self, other: &State<T>) {
        let take = |own: &mut [f64], from: &[T]| own.iter_mut().zip(from).for_each(|(own, x)| *own = x.value());
        take(&mut self.ctrl, &other.ctrl);
        take(&mut self.tau, &other.tau);
        for (own, from) in self.applied.as_flattened_mut().iter_mut().zip(other.applied.as_flattened()) {
            take(own.as_mut_slice(), from.as_slice());
        }
        for (own, from) in self.mocaps.iter_mut().zip(&other.mocaps) {
            take(&mut own.pose, &from.pose);
            take(&mut own.velocity, &from.velocity);
        }
        self.memory.settled = other.memory.settled;
    }

    /// Moves to the keyframe of this name or index. What the keyframe leaves out stays as it is.
    pub fn set_keyframe(&mut self, model: &Model, name: &str) -> Result<()> {
        let keys = &model.blueprint.keyframes;
        let by_index = || keys.get(name.parse::<usize>().ok()?);
        let Some(key) = keys.iter().find(|key| key.name == name).or_else(by_index) else {
            let hint = suggest(name, keys.iter().map(|key| key.name.as_str()));
            return Err(input_error!("there is no keyframe `{name}`; {hint}"));
        };
        self.time = key.time;
        key.qpos.as_ref().map_or(Ok(()), |qpos| self.set_qpos(model, qpos))?;
        key.qvel.as_ref().map_or(Ok(()), |qvel| self.set_qvel(qvel))?;
        key.act.as_ref().map_or(Ok(()), |act| self.set_act(act))?;
        for (name, values, part) in [("mpos", &key.mocap_pos, 0..3), ("mquat", &key.mocap_quat, 3..7)] {
            let Some(values) = values else { continue };
            check_list(name, values, part.len() * self.mocaps.len())?;
            for (mocap, values) in self.mocaps.iter_mut().zip(values.chunks(part.len())) {
                mocap.pose[part.clone()].copy_from_slice(values);
                normalize_quaternion(&mut mocap.pose[3..], || "a mocap body".to_owned())?;
            }
        }
        key.ctrl.as_ref().map_or(Ok(()), |ctrl| self.set_ctrl(ctrl))
    }
}

/// Appends the change that leads from one state to another, in the tangent space.
pub(crate) fn state_change<T: Real>(model: &Model, from: &State<T>, to: &State<T>, out: &mut Vec<T>) {
    position_change(model, &from.qpos, &to.qpos, out);
    out.extend(to.qvel.iter().chain(&to.act).zip(from.qvel.iter().chain(&from.act)).map(|(&new, &old)| new - old));
}

/// The same for positions alone.
pub(crate) fn position_change<T: Real>(model: &Model, from: &[T], to: &[T], out: &mut Vec<T>) {
    for joint in &model.joints {
        let turn = joint.qpos.start + joint.turning_dofs().unwrap_or(joint.dofs.end) - joint.dofs.start;
        out.extend((joint.qpos.start..turn).map(|at| to[at] - from[at]));
        if turn < joint.qpos.end {
            out.extend(Quat::read(&from[turn..]).inverse().times(&Quat::read(&to[turn..])).log().iter());
        }
    }
}

/// Refuses a list of the wrong length, or one that is not finite.
fn check_list<T: Real>(name: &str, values: &[T], length: usize) -> Result<()> {
    if values.len() != length {
        return Err(input_error!("{name} has {} values, and this scene needs {length}", values.len()));
    }
    match values.iter().position(|x| !x.is_all_finite()) {
        Some(at) => Err(input_error!("value {} of {name} is not finite; give a finite number", at + 1)),
        None => Ok(()),
    }
}

impl<T: Real> State<T> {
    /// The time (s).
    pub fn time(&self) -> f64 {
        self.time
    }

    /// The positions.
    pub fn qpos(&self) -> &[T] {
        &self.qpos
    }

    /// The velocities.
    pub fn qvel(&self) -> &[T] {
        &self.qvel
    }

    /// The activations.
    pub fn act(&self) -> &[T] {
        &self.act
    }

    /// The controls.
    pub fn ctrl(&self) -> &[T] {
        &self.ctrl
    }

    /// Sets the positions, and normalises their quaternions.
    pub fn set_qpos(&mut self, model: &Model, qpos: &[T]) -> Result<()> {
        check_list("qpos", qpos, self.qpos.len())?;
        let mut qpos = qpos.to_vec();
        model.normalize_quaternions(&mut qpos)?;
        self.qpos = qpos;
        self.memory.settled = false;
        Ok(())
    }

    /// Sets the velocities.
    pub fn set_qvel(&mut self, qvel: &[T]) -> Result<()> {
        check_list("qvel", qvel, self.qvel.len())?;
        self.qvel.copy_from_slice(qvel);
        self.memory.settled = false;
        Ok(())
    }

    /// Sets the activations.
    pub fn set_act(&mut self, act: &[T]) -> Result<()> {
        check_list("act", act, self.act.len())?;
        self.act.copy_from_slice(act);
        Ok(())
    }

    /// Sets the controls, which hold until they are set again.
    pub fn set_ctrl(&mut self, ctrl: &[T]) -> Result<()> {
        check_list("ctrl", ctrl, self.ctrl.len())?;
        self.ctrl.copy_from_slice(ctrl);
        Ok(())
    }

    /// Where a control or an applied force is kept.
    pub(crate) fn input_mut(&mut self, model: &Model, target: &Target) -> &mut T {
        match *target {
            Target::Applied(body, part, axis) => &mut self.applied[body][part][axis],
            Target::Joint(joint, _) => &mut self.tau[model.joints[joint].dofs.start],
            Target::Actuator(actuator, _) => &mut self.ctrl[actuator],
            _ => unreachable!("it was checked to be a held input"),
        }
    }

    /// The same state as constants of another scalar.
    pub fn cast<U: Real>(&self) -> State<U> {
        self.map(|x| U::constant(x.value()))
    }

    /// Applies `f` to every differentiable number, always in the same order.
    pub(crate) fn map<U: Real>(&self, mut f: impl FnMut(T) -> U) -> State<U> {
        let mut list = |values: &[T]| values.iter().map(|&x| f(x)).collect();
        State {
            format_version: FormatVersion,
            time: self.time,
            qpos: list(&self.qpos),
            qvel: list(&self.qvel),
            act: list(&self.act),
            ctrl: list(&self.ctrl),
            tau: list(&self.tau),
            recent: list(&self.recent),
            mocaps: Vec::from_iter(
                self.mocaps
                    .iter()
                    .map(|mocap| Mocap { pose: mocap.pose.map(&mut f), velocity: mocap.velocity.map(&mut f) }),
            ),
            applied: self.applied.iter().map(|wrench| wrench.map(|part| part.map(&mut f))).collect(),
            impulses: self.impulses.iter().map(|own| own.map(&mut f)).collect(),
            memory: self.memory.clone(),
        }
    }

    /// Gives its time, motion, activations and mocap poses the values of `plain`, and keeps their derivatives.
    pub(crate) fn take_values(&mut self, plain: &State) {
        let poses = self.mocaps.iter_mut().zip(&plain.mocaps).map(|(own, plain)| (&mut own.pose[..], &plain.pose[..]));
        let lists = [(&mut self.qpos, &plain.qpos), (&mut self.qvel, &plain.qvel), (&mut self.act, &plain.act)];
        for (numbers, values) in lists.map(|(own, plain)| (&mut own[..], &plain[..])).into_iter().chain(poses) {
            numbers.iter_mut().zip(values).for_each(|(x, &value)| *x = x.with_value(value));
        }
        (self.time, self.memory.settled) = (plain.time, plain.memory.settled);
    }

    /// Whether this has the sizes that `model` needs.
    pub(crate) fn fits(&self, model: &Model) -> bool {
        self.qpos.len() == model.nq()
            && [self.qvel.len(), self.tau.len(), self.memory.kick.len()] == [model.nv(); 3]
            && [self.ctrl.len(), self.act.len(), self.mocaps.len()] == [model.nu(), model.na(), model.mocaps.len()]
            && self.applied.len() == model.bodies.len()
            && [0, Recent::count(model)].contains(&self.recent.len())
    }
}

impl Model {
    /// Scales every quaternion in `qpos` to unit length.
    pub(crate) fn normalize_quaternions<T: Real>(&self, qpos: &mut [T]) -> Result<()> {
        let mut turning = self.joints.iter().filter(|joint| matches!(joint.kind, JointKind::Free | JointKind::Ball));
        turning.try_for_each(|joint| {
            let owner = || format!("`{}`", self.plain_name(super::layout::Kind::Body, joint.body));
            normalize_quaternion(&mut qpos[joint.qpos.end - 4..], owner)
        })
    }
}

/// Scales the quaternion at the start of `slots` to unit length.
pub(crate) fn normalize_quaternion<T: Real>(slots: &mut [T], owner: impl FnOnce() -> String) -> Result<()> {
    /// The squared length below which a quaternion names no direction.
    const LEAST_SQUARED: f64 = 1e-20;

    let quat = Quat::read(slots);
    if !(LEAST_SQUARED..f64::MAX).contains(&quat.norm_squared().value()) {
        return Err(input_error!("the quaternion of {} has no usable length; 1 0 0 0 is no rotation", owner()));
    }
    // One that is already of unit length keeps its bits, so that setting what was read changes nothing.
    let is_unit = (quat.norm_squared().value() - 1.0).abs() < 4.0 * f64::EPSILON;
    for (slot, unit) in slots.iter_mut().zip(quat.normalized().to_array()) {
        *slot = if is_unit { unit.with_value(slot.value()) } else { unit };
    }
    Ok(())
}
