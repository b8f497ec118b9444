//! The state that a run begins from: estimated where it is measured, and otherwise as in the scene.

use std::ops::Range;

use nalgebra::{DVector, Vector3};
use serde::{Deserialize, Serialize};

use super::calibration::Calibration;
use super::locate::{LEAST_EFFECT, Locator, independent, least_squares, leverage};
use super::signal::{Onset, Sensors};
use super::track::{Log, Owner, PerUnit, Reading, Track, Unit};
use crate::math::rotation::Quat;
use crate::model::layout::JointLayout;
use crate::model::quantity::{Frame, Motion};
use crate::model::state::Mocap;
use crate::{JointKind, Model, Real, Result, State};

/// Markers are located well enough within this many times their noise.
const LOCATED_IN_NOISES: f64 = 10.0;

/// A part of the state that can be moved.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(super) enum Coordinate {
    /// An entry of `qpos`.
    Position(usize),
    /// An entry of `qvel`.
    Velocity(usize),
    /// A turn of the quaternion at this place in `qpos`, about one of its own axes.
    Turn(usize, usize),
    /// An activation.
    Activation(usize),
}

impl Coordinate {
    /// The position whose rate is this velocity.
    pub fn of_dof(model: &Model, dof: usize) -> Self {
        let joint = &model.joints[model.dofs[dof].joint];
        match joint.turning_dofs().and_then(|first| dof.checked_sub(first)) {
            Some(axis) => Self::Turn(joint.qpos.end - 4, axis),
            None => Self::Position(joint.qpos.start + dof - joint.dofs.start),
        }
    }

    pub fn is_angle(self, model: &Model) -> bool {
        match self {
            Self::Position(index) => {
                model.joints.iter().any(|own| own.qpos.start == index && own.kind == JointKind::Hinge)
            }
            Self::Velocity(_) | Self::Activation(_) => false,
            Self::Turn(..) => true,
        }
    }

    pub fn shift<T: Real>(self, state: &mut State<T>, amount: T) {
        let State { qpos, qvel, act, .. } = state;
        match self {
            Self::Position(index) => qpos[index] += amount,
            Self::Velocity(index) => qvel[index] += amount,
            Self::Activation(index) => act[index] += amount,
            Self::Turn(index, axis) => {
                let turn = Vector3::from_fn(|i, _| if i == axis { amount } else { T::zero() });
                Quat::read(&qpos[index..]).times(&Quat::exp(&turn)).write(&mut qpos[index..]);
            }
        }
    }
}

/// The unit of the position behind each velocity.
pub(super) fn dof_units(model: &Model) -> impl Iterator<Item = Unit> {
    (0..model.nv()).map(|dof| if Coordinate::of_dof(model, dof).is_angle(model) { Unit::Angle } else { Unit::Length })
}

/// A coordinate that the fit may move.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Freedom {
    coordinate: Coordinate,
    /// Of the track that measures it, or else of the position that it is or is the rate of.
    unit: Unit,
    /// How much it must change to move that track by one unit within a row.
    leverage: f64,
}

/// An estimate of a start state, and the ways in which it may be corrected.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Start {
    qpos: Vec<f64>,
    qvel: Vec<f64>,
    act: Vec<f64>,
    mocaps: Vec<Mocap<f64>>,
    freedoms: Vec<Freedom>,
    /// The coordinates that are copied from a track, each with that track, its component, and the velocity that is its slope.
    copies: Vec<(Coordinate, usize, usize, Option<usize>)>,
    /// For each track, whether it measures the state and begins smoothly. None if it does not measure the state.
    pub smooth_tracks: Vec<Option<bool>>,
}

/// The joint whose own coordinates a track measures.
fn measured_joint<'a>(model: &'a Model, track: &Track) -> Option<(&'a JointLayout, Motion)> {
    match track.motion? {
        (_, Motion::Quaternion(_)) if track.width() == 1 => None,
        (Owner::Frame(Frame::Body(body)), motion) => Some((model.free_joint(body)?, motion)),
        (Owner::Frame(Frame::Site(_)) | Owner::Sensor(_), _) => None,
        (Owner::Joint(joint), motion) => Some((&model.joints[joint], motion)),
    }
}

/// The velocities that may move what a track measures, if that is not simply a joint: a marker, a link or a sensor.
fn marked_dofs(model: &Model, track: &Track) -> Option<Vec<usize>> {
    let body = match track.motion? {
        (_, Motion::Quaternion(_)) if track.width() == 1 => return None,
        (Owner::Frame(Frame::Body(body)), _) => model.free_joint(body).is_none().then_some(body)?,
        (Owner::Frame(Frame::Site(site)), _) => model.sites[site].body,
        (Owner::Sensor(_), _) => return Some((0..model.nv()).collect()),
        (Owner::Joint(_), _) => return None,
    };
    Some(std::iter::successors(model.last_dof(body), |&dof| model.dofs[dof].parent).collect())
}

/// The index of each track that tells of the state, with its onset at the first of `rows`.
pub(super) fn onsets(log: &Log, rows: &Range<usize>, sensors: &Sensors) -> Vec<(usize, Onset)> {
    let tracks = log.tracks.iter().enumerate().filter(|(_, track)| track.motion.is_some());
    let within = tracks.map(|(index, track)| (index, track, track.within(rows))).filter(|(.., all)| !all.is_empty());
    within.map(|(index, track, all)| (index, Onset::estimate(log, track, all, rows.start, sensors))).collect()
}

impl Start {
    /// Estimates the state at the first of `rows`.
    pub fn estimate(log: &Log, rows: &Range<usize>, sensors: &Sensors) -> Self {
        Self::near(&log.scene.state, log, onsets(log, rows, sensors), sensors)
    }

    /// The state that has these onsets, and is otherwise `known`.
    pub fn near(known: &State, log: &Log, mut onsets: Vec<(usize, Onset)>, sensors: &Sensors) -> Self {
        let (model, smooth_tracks) = (&log.scene.model, vec![None; log.tracks.len()]);
        let State { qpos, qvel, act, mocaps, .. } = known.clone();
        let mut start = Self { qpos, qvel, act, mocaps, freedoms: Vec::new(), copies: Vec::new(), smooth_tracks };
        // Velocities come last: one that is measured is better than the slope of a position.
        onsets.sort_by_key(|(index, _)| log.tracks[*index].is_rate());
        for (index, onset) in &onsets {
            if let Some((joint, motion)) = measured_joint(model, &log.tracks[*index]) {
                start.adopt(joint, motion, onset, *index, log.tracks[*index].unit);
                start.smooth_tracks[*index] = Some(onset.is_smooth);
            }
        }
        onsets.retain(|(index, _)| marked_dofs(model, &log.tracks[*index]).is_some());
        if !onsets.is_empty() && start.adopt_markers(log, &onsets, sensors) {
            onsets.iter().for_each(|(index, onset)| start.smooth_tracks[*index] = Some(onset.is_smooth));
        }
        start
    }

    pub fn is_free(&self, coordinate: Coordinate) -> bool {
        self.freedoms.iter().any(|freedom| freedom.coordinate == coordinate)
    }

    fn free(&mut self, coordinate: Coordinate, unit: Unit, leverage: f64) {
        if !self.is_free(coordinate) {
            self.freedoms.push(Freedom { coordinate, unit, leverage });
        }
    }

    fn adopt(&mut self, joint: &JointLayout, motion: Motion, onset: &Onset, track: usize, unit: Unit) {
        // A joint that turns ends in its quaternion and its spin.
        let (quat, spin) = (joint.qpos.end.saturating_sub(4), joint.dofs.end.saturating_sub(3));
        // Each coordinate with its velocity, unless it is one, in the order of the track's components.
        let copied = match (motion, onset.reading) {
            (_, Reading::Rotation(rotation)) => {
                rotation.write(&mut self.qpos[quat..]);
                Vec::from_iter((0..3).map(|axis| (Coordinate::Turn(quat, axis), Some(spin + axis))))
            }
            (Motion::Rotation(axis), Reading::Turning(value)) => {
                let mut vector = Quat::read(&self.qpos[quat..]).log();
                vector[axis] = value;
                Quat::exp(&vector).write(&mut self.qpos[quat..]);
                vec![(Coordinate::Turn(quat, axis), Some(spin + axis))]
            }
            (Motion::Position(axis), Reading::Number(value)) => {
                self.qpos[joint.qpos.start + axis] = value;
                vec![(Coordinate::Position(joint.qpos.start + axis), Some(joint.dofs.start + axis))]
            }
            (Motion::Velocity(axis) | Motion::Spin(axis), Reading::Number(value)) => {
                let dof = axis + if matches!(motion, Motion::Spin(_)) { spin } else { joint.dofs.start };
                self.qvel[dof] = value;
                vec![(Coordinate::Velocity(dof), None)]
            }
            _ => Vec::new(),
        };
        for (component, (coordinate, rate)) in copied.into_iter().enumerate() {
            // A measured velocity takes the place of a slope.
            self.copies.iter_mut().for_each(|own| own.3 = own.3.filter(|&dof| coordinate != Coordinate::Velocity(dof)));
            self.copies.push((coordinate, track, component, rate));
            self.free(coordinate, unit, 1.0);
            if let Some(dof) = rate {
                self.qvel[dof] = onset.rate[component];
                self.free(Coordinate::Velocity(dof), unit, onset.spacing.recip());
            }
        }
    }

    /// Finds what markers and links tell of the coordinates that are not yet known. Returns whether they told anything.
    fn adopt_markers(&mut self, log: &Log, onsets: &[(usize, Onset)], sensors: &Sensors) -> bool {
        let (model, mut state, known) = (&log.scene.model, log.scene.state.clone(), self.freedoms.len());
        (state.qpos, state.qvel) = (self.qpos.clone(), self.qvel.clone());
        let tracks = || onsets.iter().map(|(index, onset)| (&log.tracks[*index], onset));
        let mut dofs = Vec::from_iter(tracks().filter_map(|(track, _)| marked_dofs(model, track)).flatten());
        dofs.sort_unstable();
        dofs.dedup();
        let [mut poses, mut speeds] = [false, true].map(|is_rate| {
            let chosen = tracks().filter(|(track, _)| track.is_rate() == is_rate);
            Locator::new(log, chosen.map(|(track, onset)| (track, onset.reading)).collect())
        });
        let (first, Onset { spacing, .. }) = (&log.tracks[onsets[0].0], &onsets[0].1);
        let reach = |effect: f64| leverage(first) / effect.max(1e-3);

        let positions = Vec::from_iter(dofs.iter().map(|&dof| Coordinate::of_dof(model, dof)));
        let unknown = Vec::from_iter(positions.iter().copied().filter(|&own| !self.is_free(own)));
        let noise = tracks().map(|(track, _)| (leverage(track) * sensors.noise_of(track)).powi(2)).sum::<f64>().sqrt();
        let located = poses.locate(&mut state, &unknown, LOCATED_IN_NOISES * noise);
        for (&coordinate, effect) in located.iter().zip(poses.jacobian(&state, &located).column_iter()) {
            self.free(coordinate, first.unit, reach(effect.norm()));
        }

        // The rates of the poses and the measured speeds are both linear in the velocities.
        let velocities = Vec::from_iter(dofs.iter().map(|&dof| Coordinate::Velocity(dof)));
        let (moving, sped) = (poses.jacobian(&state, &positions), speeds.jacobian(&state, &velocities));
        let rates = tracks().filter(|(track, _)| !track.is_rate());
        let rates = rates.flat_map(|(track, onset)| onset.rate.iter().take(track.width()).map(|x| x * leverage(track)));
        let lacking = DVector::from_iterator(moving.nrows(), rates)
            - &moving * DVector::from_iterator(dofs.len(), dofs.iter().map(|&dof| state.qvel[dof]));
        let lacking = DVector::from_vec([lacking.as_slice(), (-speeds.misses(&state)).as_slice()].concat());
        let mut jacobian = moving.insert_rows(lacking.len() - sped.nrows(), sped.nrows(), 0.0);
        jacobian.rows_mut(lacking.len() - sped.nrows(), sped.nrows()).copy_from(&sped);
        let open = Vec::from_iter((0..dofs.len()).filter(|&index| !self.is_free(velocities[index])));
        let found = Vec::from_iter(
            independent(&jacobian.select_columns(&open), LEAST_EFFECT).into_iter().map(|index| open[index]),
        );
        for (&index, amount) in found.iter().zip(&least_squares(&jacobian.select_columns(&found), &lacking)) {
            state.qvel[dofs[index]] += amount;
            let per_row = if first.is_rate() { 1.0 } else { spacing.recip() };
            self.free(velocities[index], first.unit, per_row * reach(jacobian.column(index).norm()));
        }
        (self.qpos, self.qvel) = (state.qpos, state.qvel);
        self.freedoms.len() > known
    }

    /// Frees the coordinates that are not measured too, for a start that is tied to the end of another run. A row lasts
    /// `spacing` seconds.
    pub fn free_all(&mut self, model: &Model, spacing: f64) {
        for (dof, unit) in dof_units(model).enumerate() {
            self.free(Coordinate::of_dof(model, dof), unit, 1.0);
            self.free(Coordinate::Velocity(dof), unit, spacing.recip());
        }
        (0..model.na()).for_each(|act| self.free(Coordinate::Activation(act), Unit::Other, 1.0));
    }

    /// Keeps only the freedoms with these indices.
    pub fn keep(&mut self, indices: &[usize]) {
        self.freedoms = indices.iter().map(|&index| self.freedoms[index].clone()).collect();
    }

    /// The same freedoms, about another state.
    pub fn moved_to(&self, State { qpos, qvel, act, .. }: State) -> Self {
        Self { qpos, qvel, act, ..self.clone() }
    }

    /// Takes away every freedom.
    pub fn hold(&mut self) {
        self.freedoms.clear();
    }

    /// Whether another has the same sizes.
    pub fn is_like(&self, other: &Self) -> bool {
        let sizes =
            |own: &Self| [own.qpos.len(), own.qvel.len(), own.act.len(), own.mocaps.len(), own.smooth_tracks.len()];
        sizes(self) == sizes(other)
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

    /// The state after these corrections, with what was copied from each track calibrated. Either list may be empty.
    pub fn state<T: Real>(&self, log: &Log, corrections: &[T], calibrations: &[Calibration<T>]) -> Result<State<T>> {
        let mut plain = log.scene.state.clone();
        (plain.qpos, plain.qvel, plain.act) = (self.qpos.clone(), self.qvel.clone(), self.act.clone());
        plain.mocaps.clone_from(&self.mocaps);
        let mut state = plain.cast();
        for &(coordinate, track, component, rate) in &self.copies {
            let Some(Calibration { offset, gain }) = calibrations.get(track) else { continue };
            offset.iter().for_each(|offset| coordinate.shift(&mut state, -offset[component]));
            let Some(share) = gain.map(T::recip) else { continue };
            rate.into_iter().for_each(|dof| state.qvel[dof] *= share);
            match coordinate {
                Coordinate::Position(index) => state.qpos[index] *= share,
                Coordinate::Velocity(dof) => state.qvel[dof] *= share,
                Coordinate::Turn(..) | Coordinate::Activation(_) => {}
            }
        }
        for (freedom, &amount) in self.freedoms.iter().zip(corrections) {
            freedom.coordinate.shift(&mut state, amount);
        }
        state.set_qpos(&log.scene.model, &state.qpos.clone())?;
        state.set_qvel(&state.qvel.clone())?;
        Ok(state)
    }
}
