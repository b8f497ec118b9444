//! The state that a run begins from: estimated where it is measured, and otherwise as in the scene.

use std::ops::Range;

use nalgebra::{DVector, Vector3};

use super::signal::{Onset, Sensors};
use super::track::{Log, Owner, PerUnit, Reading, Track, Unit};
use crate::math::rotation::Quat;
use crate::model::layout::JointLayout;
use crate::model::quantity::{Frame, Motion};
use crate::{Model, Real, Result, Scene, State};

/// A part of the state that can be moved.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Coordinate {
    /// An entry of `qpos`.
    Position(usize),
    /// An entry of `qvel`.
    Velocity(usize),
    /// A turn of the quaternion at this place in `qpos`, about one of its own axes.
    Turn(usize, usize),
}

/// A coordinate that the fit may move.
struct Freedom {
    coordinate: Coordinate,
    /// Of the track that measures it.
    unit: Unit,
    /// How much it must change to move that track by one unit within a row.
    leverage: f64,
}

/// An estimate of a start state, and the ways in which it may be corrected.
pub(super) struct Start {
    qpos: Vec<f64>,
    qvel: Vec<f64>,
    freedoms: Vec<Freedom>,
    /// For each track, whether it measures the state and begins smoothly. None if it does not measure the state.
    pub smooth_tracks: Vec<Option<bool>>,
}

/// The joint whose own coordinates a track measures.
fn measured_joint<'a>(model: &'a Model, track: &Track) -> Option<(&'a JointLayout, Motion)> {
    match track.motion? {
        (_, Motion::Quaternion(_)) if track.width() == 1 => None,
        (Owner::Frame(Frame::Body(body)), motion) => Some((model.free_joint(body)?, motion)),
        (Owner::Frame(Frame::Site(_)), _) => None,
        (Owner::Joint(joint), motion) => Some((&model.joints[joint], motion)),
    }
}

impl Start {
    /// Estimates the state at the first of `rows`.
    pub fn estimate(scene: &Scene, log: &Log, rows: &Range<usize>, sensors: &Sensors) -> Self {
        let (qpos, qvel) = (scene.state.qpos.clone(), scene.state.qvel.clone());
        let mut start = Self { qpos, qvel, freedoms: Vec::new(), smooth_tracks: vec![None; log.tracks.len()] };
        // Velocities come last: one that is measured is better than the slope of a position.
        let mut order: Vec<_> = log.tracks.iter().enumerate().collect();
        order.sort_by_key(|(_, track)| matches!(track.unit, Unit::Speed | Unit::Spin));
        for (index, track) in order {
            let samples = track.within(rows);
            if let (Some((joint, motion)), false) = (measured_joint(&scene.model, track), samples.is_empty()) {
                let onset = Onset::estimate(log, track, samples, rows.start, sensors);
                start.adopt(joint, motion, &onset, track.unit);
                start.smooth_tracks[index] = Some(onset.is_smooth);
            }
        }
        start
    }

    fn adopt(&mut self, joint: &JointLayout, motion: Motion, onset: &Onset, unit: Unit) {
        // A joint that turns ends in its quaternion and its spin.
        let (quat, spin) = (joint.qpos.end.saturating_sub(4), joint.dofs.end.saturating_sub(3));
        let mut free = |coordinate: Coordinate, leverage: f64| {
            if !self.freedoms.iter().any(|freedom| freedom.coordinate == coordinate) {
                self.freedoms.push(Freedom { coordinate, unit, leverage });
            }
        };
        let mut free_with_rate = |coordinate: Coordinate, dof: usize, rate: f64| {
            self.qvel[dof] = rate;
            free(coordinate, 1.0);
            free(Coordinate::Velocity(dof), onset.spacing.recip());
        };
        match (motion, onset.reading) {
            (_, Reading::Rotation(rotation)) => {
                rotation.write(&mut self.qpos[quat..]);
                (0..3).for_each(|axis| free_with_rate(Coordinate::Turn(quat, axis), spin + axis, onset.rate[axis]));
            }
            (Motion::Rotation(axis), Reading::Turning(value)) => {
                let mut vector = Quat::read(&self.qpos[quat..]).log();
                vector[axis] = value;
                Quat::exp(&vector).write(&mut self.qpos[quat..]);
                free_with_rate(Coordinate::Turn(quat, axis), spin + axis, onset.rate.x);
            }
            (Motion::Position(axis), Reading::Number(value)) => {
                self.qpos[joint.qpos.start + axis] = value;
                free_with_rate(Coordinate::Position(joint.qpos.start + axis), joint.dofs.start + axis, onset.rate.x);
            }
            (Motion::Velocity(axis) | Motion::Spin(axis), Reading::Number(value)) => {
                let dof = axis + if matches!(motion, Motion::Spin(_)) { spin } else { joint.dofs.start };
                self.qvel[dof] = value;
                free(Coordinate::Velocity(dof), 1.0);
            }
            _ => {}
        }
    }

    /// Takes away every freedom.
    pub fn hold(&mut self) {
        self.freedoms.clear();
    }

    /// How many numbers correct it.
    pub fn freedom_count(&self) -> usize {
        self.freedoms.len()
    }

    /// For each correction, one over the square of the amount that moves its track by `scales` within a row.
    pub fn metric(&self, scales: &PerUnit) -> DVector<f64> {
        let entries = self.freedoms.iter().map(|freedom| (scales[freedom.unit as usize] * freedom.leverage).powi(-2));
        DVector::from_iterator(self.freedoms.len(), entries)
    }

    /// The state after these corrections.
    pub fn state<T: Real>(&self, scene: &Scene, corrections: &[T]) -> Result<State<T>> {
        let lift = |values: &[f64]| Vec::from_iter(values.iter().copied().map(T::constant));
        let (mut qpos, mut qvel) = (lift(&self.qpos), lift(&self.qvel));
        for (freedom, &amount) in self.freedoms.iter().zip(corrections) {
            match freedom.coordinate {
                Coordinate::Position(index) => qpos[index] += amount,
                Coordinate::Velocity(index) => qvel[index] += amount,
                Coordinate::Turn(index, axis) => {
                    let turn = Vector3::from_fn(|i, _| if i == axis { amount } else { T::zero() });
                    Quat::read(&qpos[index..]).times(&Quat::exp(&turn)).write(&mut qpos[index..]);
                }
            }
        }
        let mut state = scene.state.cast();
        state.set_qpos(&scene.model, &qpos)?;
        state.set_qvel(&qvel)?;
        Ok(state)
    }
}
