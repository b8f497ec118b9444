//! The slopes of what no force acts on: the activations and the mocap bodies.

use std::array::from_fn;

use num_dual::Dual64;

use crate::diff::fast::covector::MOCAP_NUMBERS;
use crate::diff::fast::tangents::seeded;
use crate::diff::fast::{Covector, ParamTangents, Slot};
use crate::dynamics::{Command, place_mocap};
use crate::math::Real;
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

/// Visits the slopes of each next activation: by its control and its parameters, and last by itself.
pub(crate) fn activation_slopes(
    World { model, params, start }: World<f64>,
    tangents: &ParamTangents,
    mut visit: impl FnMut(usize, Slot, f64),
) {
    let actuators = if model.na() == 0 { &[] } else { &model.actuators[..] };
    for (index, act) in actuators.iter().enumerate().filter_map(|(index, layout)| Some((index, layout.act?))) {
        let fixed = Command::new(model, params, start, index).map(Dual64::constant);
        let mut add = |slot: Slot, command: Command<Dual64>| {
            visit(act, slot, command.next_activation(model, params.timestep).eps)
        };
        add(Slot::Ctrl(index), Command { ctrl: fixed.ctrl.derivative(), ..fixed });
        tangents
            .actuators
            .of(index)
            .iter()
            .for_each(|&(column, own)| add(Slot::Parameter(column), Command { own, ..fixed }));
        add(Slot::Act(act), Command { act: fixed.act.derivative(), ..fixed });
    }
}

/// Pulls the covector on the activations and the mocap bodies from the end of a step to its start.
pub(crate) fn pull_inputs(world: World<f64>, tangents: &ParamTangents, covector: &mut Covector) {
    activation_slopes(world, tangents, |act, slot, slope| match slot {
        Slot::Act(_) => covector.act[act] *= slope,
        _ => *covector.at(slot) += covector.act[act] * slope,
    });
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
