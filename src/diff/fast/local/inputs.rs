//! The slopes of what no force acts on: the activations and the mocap bodies.

use std::array::from_fn;

use num_dual::Dual64;

use crate::diff::fast::Covector;
use crate::diff::fast::covector::MOCAP_NUMBERS;
use crate::diff::fast::tangents::seeded;
use crate::dynamics::{next_activation, place_mocap};
use crate::math::rotation::Quat;
use crate::math::spatial::Spatial;
use crate::model::state::Mocap;
use crate::sim::World;

/// For each number of a mocap body, and last for the clock: how it displaces the body at a solve, and how it changes its
/// twist there.
pub(in crate::diff::fast) type MocapSlopes = [[Spatial<f64>; 2]; MOCAP_NUMBERS + 1];

fn along(Mocap { pose, velocity }: &Mocap<f64>, number: usize) -> Mocap<Dual64> {
    Mocap {
        pose: from_fn(|k| seeded(pose[k], k == number)),
        velocity: from_fn(|k| seeded(velocity[k], pose.len() + k == number)),
    }
}

pub(in crate::diff::fast) fn mocap_slopes(mocap: &Mocap<f64>, time: f64) -> MocapSlopes {
    from_fn(|number| {
        let (pose, twist) = place_mocap(&along(mocap, number), seeded(time, number == MOCAP_NUMBERS));
        let [quat, rate] =
            [|x: Dual64| x.re, |x: Dual64| x.eps].map(|part| Quat::read(&pose.quat.to_array().map(part)));
        let displacement = Spatial { angular: rate.times(&quat.inverse()).v * 2.0, linear: pose.pos.map(|x| x.eps) };
        // The twist is taken about a point that stays where it is.
        [displacement, twist.about(&pose.pos.map(|x| Dual64::new(0.0, -x.eps))).map(|x| x.eps)]
    })
}

/// Each activation with its actuator, and the slopes of its next value by itself and by the control.
pub(crate) fn activation_slopes(
    World { model, params, start }: World<f64>,
) -> impl Iterator<Item = (usize, usize, [f64; 2])> {
    let actuators = if model.na() == 0 { &[] } else { &model.actuators[..] };
    actuators.iter().enumerate().filter_map(move |(index, layout)| {
        let (act, written) = (layout.act?, &model.blueprint.actuators[index]);
        let slope = |by_act: bool| {
            next_activation(
                written,
                seeded(start.act[act], by_act),
                seeded(start.ctrl[index], !by_act),
                params.timestep,
            )
            .eps
        };
        Some((act, index, [true, false].map(slope)))
    })
}

/// Pulls the covector on the activations and the mocap bodies from the end of a step to its start.
pub(crate) fn pull_inputs(world: World<f64>, covector: &mut Covector) {
    for (act, actuator, [by_act, by_control]) in activation_slopes(world) {
        covector.ctrl[actuator] += covector.act[act] * by_control;
        covector.act[act] *= by_act;
    }
    for (mocap, on) in
        world.start.mocaps.iter().zip(&mut covector.mocaps).filter(|(_, on)| **on != [0.0; MOCAP_NUMBERS])
    {
        *on = from_fn(|number| {
            let mut next = along(mocap, number);
            next.advance(world.params.timestep);
            next.pose.iter().chain(&next.velocity).zip(&*on).map(|(x, weight)| x.eps * weight).sum()
        });
    }
}
