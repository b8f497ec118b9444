//! The forces of actuators, and their activations.

use super::spring_slopes;
use crate::math::Real;
use crate::model::mechanism::GainSource;
use crate::model::params::{ActuatorParams, TendonParams};
use crate::model::{Actuator, Model, Params, State};

/// A force along a line: `constant + by_length length + by_speed speed`, within bounds.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Drive<T> {
    pub constant: T,
    pub by_length: T,
    pub by_speed: T,
    pub bounds: Option<[T; 2]>,
}

/// At a bound, the value keeps its own derivative.
#[inline]
fn clamp<T: Real>(value: T, bounds: Option<[T; 2]>) -> T {
    bounds.map_or(value, |[low, high]| value.within(low, high))
}

#[inline]
fn control<T: Real>(actuator: &Actuator, ctrl: T) -> T {
    clamp(ctrl, actuator.ctrl_range.map(|range| range.map(T::constant)))
}

/// An activation after `time` under a steady control, and its mean on the way.
fn activation<T: Real>(actuator: &Actuator, lag: Option<T>, act: T, u: T, time: f64) -> [T; 2] {
    let limited = |value: T| clamp(value, actuator.act_range.map(|range| range.map(T::constant)));
    match lag {
        _ if time == 0.0 => [act; 2],
        Some(lag) => {
            let share = -(lag.recip() * -time).exp_m1();
            [act + (u - act) * share, u + (act - u) * (share * lag / time)].map(limited)
        }
        _ => {
            let end = limited(act + u * time);
            [end, (act + end) * 0.5]
        }
    }
}

/// All that an actuator's force depends on, besides its length and its speed.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Command<T> {
    pub index: usize,
    pub own: ActuatorParams<T>,
    pub ctrl: T,
    /// Zero if it has no activation.
    pub act: T,
}

impl<T: Real> Command<T> {
    #[inline]
    pub fn new(model: &Model, params: &Params<T>, state: &State<T>, index: usize) -> Self {
        let act = model.actuators[index].act.map_or(T::zero(), |act| state.act[act]);
        Self { index, own: params.actuators[index], ctrl: state.ctrl[index], act }
    }

    #[inline]
    pub fn map<U>(&self, mut f: impl FnMut(T) -> U) -> Command<U> {
        Command { index: self.index, own: self.own.map(&mut f), ctrl: f(self.ctrl), act: f(self.act) }
    }

    /// Its activation after a step.
    pub fn next_activation(&self, model: &Model, timestep: f64) -> T {
        let written = &model.blueprint.actuators[self.index];
        activation(written, self.own.lag(written), self.act, control(written, self.ctrl), timestep)[0]
    }

    /// Its force, with its activation averaged over the next `horizon` seconds.
    #[inline]
    pub fn drive(&self, model: &Model, horizon: f64) -> Drive<T> {
        let (written, layout, own) = (&model.blueprint.actuators[self.index], &model.actuators[self.index], &self.own);
        let u = control(written, self.ctrl);
        let input = layout.act.map_or(u, |_| activation(written, own.lag(written), self.act, u, horizon)[1]);
        let gain = match layout.gain_source {
            GainSource::Written => T::constant(written.gain[0]),
            GainSource::Kp => own.kp,
            GainSource::Kv => own.kv,
        };
        Drive {
            constant: input * gain + written.bias[0],
            by_length: input * written.gain[1] - own.kp,
            by_speed: input * written.gain[2] - own.kv,
            bounds: own.force_limit.map(|limit| layout.limit_shares.map(|share| limit * share)),
        }
    }
}

impl<T: Real> Drive<T> {
    /// The force of a tendon's damper, and of its spring if that is never slack. Higher terms are made linear at this length
    /// and speed: the spring by its tangent, and the damper by its secant, which cannot push.
    pub fn of_tendon(model: &Model, index: usize, own: &TendonParams<T>, [length, speed]: [T; 2]) -> Self {
        let (written, [short, long]) = (&model.blueprint.tendons[index], model.tendons[index].spring_lengths);
        let [damping, _] = spring_slopes(own.damping, written.higher_damping.map(T::constant), speed.abs());
        let stretch = length - own.rest_length;
        let [secant, tangent] = match short == long {
            true => spring_slopes(own.stiffness, written.higher_stiffness.map(T::constant), stretch),
            false => [T::zero(); 2],
        };
        Self { constant: tangent * length - secant * stretch, by_length: -tangent, by_speed: -damping, bounds: None }
    }

    /// The force before its bounds.
    #[inline]
    pub fn wanted(&self, length: T, speed: T) -> T {
        self.constant + self.by_length * length + self.by_speed * speed
    }

    #[inline]
    pub fn force(&self, length: T, speed: T) -> T {
        clamp(self.wanted(length, speed), self.bounds)
    }
}

/// Whether an actuator may need a row of the solve. One on a single joint does not, unless it can saturate within a step.
#[inline]
pub(crate) fn needs_row<T: Real>(model: &Model, params: &Params<T>, index: usize) -> bool {
    let (own, gain) = (&params.actuators[index], &model.blueprint.actuators[index].gain);
    let has_feedback = || [own.kp.value(), own.kv.value(), gain[1], gain[2]] != [0.0; 4];
    model.actuators[index].dof.is_none() || own.force_limit.is_some() && has_feedback()
}

/// Moves the activations through one step.
pub(crate) fn advance_activations<T: Real>(model: &Model, params: &Params<T>, state: &mut State<T>) {
    for index in 0..if state.act.is_empty() { 0 } else { model.nu() } {
        if let Some(act) = model.actuators[index].act {
            state.act[act] = Command::new(model, params, state, index).next_activation(model, params.timestep);
        }
    }
}
