//! The forces of actuators, and their activations.

use crate::math::Real;
use crate::model::mechanism::{GainSource, Line};
use crate::model::{Activation, Actuator, Model, Params, State};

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
    bounds.map_or(value, |[low, high]| value.larger(low).smaller(high))
}

#[inline]
fn control<T: Real>(actuator: &Actuator, ctrl: T) -> T {
    clamp(ctrl, actuator.ctrl_range.map(|range| range.map(T::constant)))
}

/// An activation after `time` under a steady control, and its mean on the way.
fn activation<T: Real>(actuator: &Actuator, act: T, u: T, time: f64) -> [T; 2] {
    let limited = |value: T| clamp(value, actuator.act_range.map(|range| range.map(T::constant)));
    match actuator.activation {
        _ if time == 0.0 => [act; 2],
        Some(Activation::Filter(lag)) => {
            let share = -f64::exp_m1(-time / lag);
            [act + (u - act) * share, u + (act - u) * (share * lag / time)].map(limited)
        }
        _ => {
            let end = limited(act + u * time);
            [end, (act + end) * 0.5]
        }
    }
}

impl<T: Real> Drive<T> {
    /// An actuator's force, with its activation averaged over the next `horizon` seconds.
    #[inline]
    pub fn of_actuator(model: &Model, params: &Params<T>, state: &State<T>, index: usize, horizon: f64) -> Self {
        let (written, layout, own) =
            (&model.blueprint.actuators[index], &model.actuators[index], &params.actuators[index]);
        let u = control(written, state.ctrl[index]);
        let input = layout.act.map_or(u, |act| activation(written, state.act[act], u, horizon)[1]);
        Self {
            constant: input * gain(model, params, index) + written.bias[0],
            by_length: input * written.gain[1] - own.kp,
            by_speed: input * written.gain[2] - own.kv,
            bounds: own.force_limit.map(|limit| layout.limit_shares.map(|share| limit * share)),
        }
    }

    /// The force of an actuator, or of a tendon's damper and of its spring if that is never slack.
    pub fn along(model: &Model, params: &Params<T>, state: &State<T>, line: Line, horizon: f64) -> Self {
        let (stiffness, relaxed, damping) = match line {
            Line::Actuator(index) => return Self::of_actuator(model, params, state, index, horizon),
            Line::Tendon(index) => {
                let (written, [short, long]) = (&model.blueprint.tendons[index], model.tendons[index].spring_lengths);
                (if short == long { written.stiffness } else { 0.0 }, short, written.damping)
            }
            _ => (0.0, 0.0, 0.0),
        };
        let [constant, by_length, by_speed] = [stiffness * relaxed, -stiffness, -damping].map(T::constant);
        Self { constant, by_length, by_speed, bounds: None }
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

/// Whether an actuator needs a row of the solve. One on a single joint does not, unless it can saturate within a step.
#[inline]
pub(crate) fn needs_row<T: Real>(model: &Model, params: &Params<T>, index: usize) -> bool {
    let (own, gain) = (&params.actuators[index], &model.blueprint.actuators[index].gain);
    let has_feedback = || [own.kp.value(), own.kv.value(), gain[1], gain[2]] != [0.0; 4];
    model.actuators[index].dof.is_none() || own.force_limit.is_some() && has_feedback()
}

/// Moves the activations through one step.
pub(crate) fn advance_activations<T: Real>(model: &Model, timestep: f64, state: &mut State<T>) {
    if state.act.is_empty() {
        return;
    }
    for ((written, layout), &ctrl) in model.blueprint.actuators.iter().zip(&model.actuators).zip(&state.ctrl) {
        if let Some(act) = layout.act {
            state.act[act] = activation(written, state.act[act], control(written, ctrl), timestep)[0];
        }
    }
}

/// The constant of an actuator's gain.
#[inline]
fn gain<T: Real>(model: &Model, params: &Params<T>, index: usize) -> T {
    match model.actuators[index].gain_source {
        GainSource::Written => T::constant(model.blueprint.actuators[index].gain[0]),
        GainSource::Kp => params.actuators[index].kp,
        GainSource::Kv => params.actuators[index].kv,
    }
}

/// For an actuator with no activation, the slope of its drive's constant by its control.
pub(crate) fn control_gain(model: &Model, params: &Params, state: &State, index: usize) -> f64 {
    let is_clamped = control(&model.blueprint.actuators[index], state.ctrl[index]) != state.ctrl[index];
    if is_clamped { 0.0 } else { gain(model, params, index) }
}
