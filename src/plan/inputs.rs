//! What a task's controls do to the scene as it stands: the forces that they give for each unit.

use ndarray::Array1;

use super::decision::Choice;
use crate::error::Result;
use crate::model::quantity::{ActuatorField, Target};
use crate::{Quantity, Scene};

/// The change of an input by which its effect is found, as a share of its scale. The effect is linear.
const NUDGE: f64 = 1e-4;

/// The effect of one control. For an actuator with an activation, that is its input here.
pub(super) struct Effect {
    /// The input at which it gives no force, or the nearest to that within its bounds.
    pub idle: f64,
    /// The force on each velocity, for each unit.
    pub forces: Array1<f64>,
    /// For a position servo, how far each unit moves the length that it holds.
    pub travel: Option<f64>,
}

/// The scene, with no limit on any actuator's force.
pub(super) fn unlimited(scene: &Scene) -> Scene {
    let mut scene = scene.clone();
    scene.params.actuators.iter_mut().for_each(|own| own.force_limit = None);
    scene
}

pub(super) fn set_input(Scene { model, state, .. }: &mut Scene, control: &Quantity, value: f64) {
    *state.input_mut(model, &control.target) = value;
    if let Target::Actuator(index, _) = control.target {
        model.actuators[index].act.into_iter().for_each(|act| state.act[act] = value);
    }
}

/// The effect of a control in an [`unlimited`] scene, which is left with that input idle.
pub(super) fn effect(scene: &mut Scene, control: &Choice) -> Result<Effect> {
    let (quantity, size) = (&control.quantity, NUDGE * control.scale());
    let beside = |value: f64| [value, if value + size <= control.max { value + size } else { value - size }];
    let (mut travel, mut held) = (None, 0.0_f64.clamp(control.min, control.max));
    if let Target::Actuator(index, _) = quantity.target {
        let force = [Quantity { target: Target::Actuator(index, ActuatorField::Force), ..quantity.clone() }];
        let inputs @ [from, to] = beside(control.start);
        let [first, second] = inputs.map(|input| {
            set_input(scene, quantity, input);
            scene.values(&force).map(|values| values[0])
        });
        let (first, kp) = (first?, scene.params.actuators[index].kp);
        let gain = (second? - first) / (to - from);
        let idle = if gain == 0.0 { from } else { from - first / gain };
        travel = (kp > 0.0).then(|| gain / kp);
        held = if scene.model.actuators[index].act.is_some() { idle } else { idle.clamp(control.min, control.max) };
    }
    let [from, to] = beside(held);
    let [nudged, plain] = [to, from].map(|input| {
        set_input(scene, quantity, input);
        scene.smooth_force()
    });
    Ok(Effect { idle: held, forces: (nudged - plain) / (to - from), travel })
}
