//! Sorts the columns of a recording into inputs and measured tracks.

use std::borrow::Cow;
use std::f64::consts::TAU;
use std::ops::Range;

use nalgebra::Vector3;

use super::{FitOptions, Recording};
use crate::error::{Result, input_error};
use crate::math::rotation::Quat;
use crate::model::layout::Kind;
use crate::model::quantity::{Frame, JointField, Motion, Role, Target};
use crate::model::sensor::Sense;
use crate::sim::controls::Column;
use crate::{Controls, JointKind, Model, Quantity, Real, Scene, assign};

/// The squared length below which a recorded quaternion names no rotation.
const LEAST_QUATERNION_SQUARED: f64 = 1e-6;
/// In turns: the most that the angles of a wrapping encoder span, with their noise, and the least jump that is a wrap.
const ONE_TURN: f64 = 1.02;
const WRAP: f64 = 0.75;

/// What a measurement is measured in. All of one unit share a noise level and a scale of the loss.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub(super) enum Unit {
    Length,
    Angle,
    Speed,
    Spin,
    Acceleration,
    SpinRate,
    Force,
    Torque,
    Energy,
    Other,
}

/// A number for each [`Unit`].
pub(super) type PerUnit = [f64; Unit::ALL.len()];

impl Unit {
    pub const ALL: [Self; 10] = [
        Self::Length,
        Self::Angle,
        Self::Speed,
        Self::Spin,
        Self::Acceleration,
        Self::SpinRate,
        Self::Force,
        Self::Torque,
        Self::Energy,
        Self::Other,
    ];

    pub fn symbol(self) -> &'static str {
        ["m", "rad", "m/s", "rad/s", "m/s²", "rad/s²", "N", "N m", "J", "1"][self as usize]
    }

    fn of(model: &Model, quantity: &Quantity) -> Self {
        match motion(model, &quantity.target) {
            Some((_, Motion::Quaternion(_))) => Self::Angle,
            _ => Self::ALL.into_iter().find(|unit| unit.symbol() == quantity.unit(model)).unwrap_or(Self::Other),
        }
    }
}

/// What moves.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Owner {
    Frame(Frame),
    Joint(usize),
    /// Whatever a sensor that is not on a joint reads.
    Sensor(usize),
}

/// What a column says about the motion of a frame or joint, if anything.
pub(super) fn motion(model: &Model, target: &Target) -> Option<(Owner, Motion)> {
    match *target {
        Target::Frame(frame, motion) => Some((Owner::Frame(frame), motion)),
        Target::Joint(joint, field) => {
            let motion = match field {
                JointField::Position => Motion::Position(0),
                JointField::Rotation(axis) => Motion::Rotation(axis),
                JointField::Velocity(axis) if model.joints[joint].kind == JointKind::Ball => Motion::Spin(axis),
                JointField::Velocity(axis) => Motion::Velocity(axis),
                _ => return None,
            };
            Some((Owner::Joint(joint), motion))
        }
        Target::Sensor(index, sense, part) => {
            use Sense::*;
            let motion = match sense {
                Length | Position | Axis(_) | Rangefinder | SubtreeCenter | Magnetometer => Motion::Position(part),
                Speed | Velocimeter | Velocity | SubtreeVelocity | SubtreeMomentum => Motion::Velocity(part),
                Gyro | Spin | BallSpin => Motion::Spin(part),
                Orientation | BallTurn => Motion::Quaternion(part),
                Touch | Accelerometer | Acceleration | SpinRate | Force | Torque | Effort => return None,
                LimitGap | LimitSpeed | LimitForce => return None,
            };
            let object = model.sensors[index].object;
            Some((if object.kind == Kind::Joint { Owner::Joint(object.index) } else { Owner::Sensor(index) }, motion))
        }
        _ => None,
    }
}

/// A measured value.
#[derive(Clone, Copy, Debug)]
pub(super) enum Reading {
    Number(f64),
    /// One component of a rotation vector, which jumps by a whole turn (rad).
    Turning(f64),
    Rotation(Quat<f64>),
}

/// The rotation that a quaternion or a rotation vector stands for.
fn rotation<T: Real>(values: &[T]) -> Quat<T> {
    if values.len() == 4 { Quat::read(values) } else { Quat::exp(&Vector3::new(values[0], values[1], values[2])) }
}

impl Reading {
    /// How far `values` lie from this reading; a rotation in its own frame. A number fills one component.
    pub fn offset_of<T: Real>(&self, values: &[T]) -> Vector3<T> {
        let number = |offset: T| Vector3::new(offset, T::zero(), T::zero());
        match self {
            Self::Number(own) => number(values[0] - *own),
            Self::Turning(own) => number(values[0] - *own - TAU * ((values[0].value() - own) / TAU).round()),
            Self::Rotation(own) => Quat::lift(&own.inverse()).times(&rotation(values)).log(),
        }
    }

    /// As [`offset_of`](Self::offset_of), for a sensor that adds `bias`: to a rotation, a turn in its own frame.
    pub fn residual<T: Real>(&self, values: &[T], bias: Option<&Vector3<T>>) -> Vector3<T> {
        match (self, bias) {
            (_, None) => self.offset_of(values),
            (Self::Rotation(_), Some(bias)) => self.offset_of(&rotation(values).times(&Quat::exp(bias)).to_array()),
            (_, Some(bias)) => self.offset_of(&[values[0] + bias.x]),
        }
    }

    /// For each of `values`, this reading and what a sensor that adds `bias` would read, written as near as they can be.
    pub fn beside(&self, values: &[f64], bias: Option<&Vector3<f64>>) -> Vec<[f64; 2]> {
        let miss = self.residual(values, bias);
        match *self {
            Self::Number(own) | Self::Turning(own) => vec![[own, own + miss.x]],
            Self::Rotation(own) if values.len() == 3 => {
                own.log().iter().zip(&own.times(&Quat::exp(&miss)).log()).map(|(a, b)| [*a, *b]).collect()
            }
            Self::Rotation(own) => {
                let [own, other] = [own, own.times(&Quat::exp(&miss))].map(Quat::to_array);
                let sign = other.iter().zip(values).map(|(a, b)| a * b).sum::<f64>().signum();
                own.iter().zip(other).map(|(a, b)| [sign * a, sign * b]).collect()
            }
        }
    }

    /// How far another reading of the same track lies from this one.
    pub fn offset_to(&self, other: &Self) -> Vector3<f64> {
        match other {
            Self::Number(value) | Self::Turning(value) => self.offset_of(&[*value]),
            Self::Rotation(quat) => self.offset_of(&quat.to_array()),
        }
    }

    /// The reading that lies at `offset` from this one.
    pub fn moved(&self, offset: &Vector3<f64>) -> Self {
        match self {
            Self::Number(own) => Self::Number(own + offset.x),
            Self::Turning(own) => Self::Turning(own + offset.x),
            Self::Rotation(own) => Self::Rotation(own.times(&Quat::exp(offset))),
        }
    }
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Sample {
    pub row: usize,
    pub reading: Reading,
}

/// One measured column, or the three or four columns of a whole rotation.
pub(super) struct Track {
    /// Its place in [`Log::reads`].
    pub reads: Range<usize>,
    pub unit: Unit,
    /// Of its first column.
    pub motion: Option<(Owner, Motion)>,
    /// Whether it is a place along gravity.
    pub is_height: bool,
    /// The standard deviation of its noise, if that is stated.
    pub deviation: Option<f64>,
    /// Whether its delay is fitted, so that its first rows do not show the start.
    pub is_late: bool,
    /// Whether it is a hinge's angle that was recorded within one turn.
    pub was_wrapped: bool,
    /// The values that are not missing; at least one.
    pub samples: Vec<Sample>,
}

impl Track {
    /// How many residuals a sample gives.
    pub fn width(&self) -> usize {
        self.reads.len().min(3)
    }

    pub fn is_rate(&self) -> bool {
        matches!(self.motion, Some((_, Motion::Velocity(_) | Motion::Spin(_))))
    }

    pub fn is_pose(&self) -> bool {
        self.motion.is_some() && !self.is_rate()
    }

    /// The samples within these rows.
    pub fn within(&self, rows: &Range<usize>) -> &[Sample] {
        let place = |row: usize| self.samples.partition_point(|sample| sample.row < row);
        &self.samples[place(rows.start)..place(rows.end)]
    }

    /// The same for the components of one vector, and for nothing else. A height stands alone.
    pub fn vector(&self) -> Option<(Owner, Unit, bool)> {
        self.motion.map(|(owner, _)| (owner, self.unit, self.is_height))
    }
}

/// A recording, ready to be fitted.
pub(super) struct Log<'a> {
    pub recording: &'a Recording,
    /// Its place among all the recordings.
    pub index: usize,
    /// With what the recording sets.
    pub scene: Cow<'a, Scene>,
    /// From the first row that holds a value to the last that holds a measurement.
    pub rows: Range<usize>,
    /// What to read from the simulation at a row.
    pub reads: Vec<Quantity>,
    /// The components of a vector are next to each other.
    pub tracks: Vec<Track>,
    pub inputs: Controls,
    /// The parameters that it has as columns.
    pub tunings: Vec<&'a Column>,
}

impl<'a> Log<'a> {
    pub fn new(scene: &'a Scene, index: usize, recording: &'a Recording, options: &FitOptions) -> Result<Self> {
        let (model, inputs, mut scene) = (&scene.model, recording.controls(&scene.model)?, Cow::Borrowed(scene));
        if !recording.settings.is_empty() {
            let Scene { params, state, .. } = scene.to_mut();
            assign(model, params, state, &recording.settings).map_err(|error| error.at(&recording.name))?;
        }
        let mut log = Self {
            recording,
            index,
            scene,
            rows: 0..0,
            reads: Vec::new(),
            tracks: Vec::new(),
            inputs,
            tunings: Vec::new(),
        };
        let mut measured: Vec<&Column> = Vec::new();
        for column @ (quantity, values) in &recording.columns {
            match quantity.role(model) {
                Role::Parameter => {
                    let given = values.iter().enumerate().filter(|(_, value)| !value.is_nan());
                    for (row, &value) in given {
                        quantity.check_value(model, value).map_err(|error| error.at(recording.place(row)))?;
                    }
                    log.tunings.push(column);
                }
                Role::Setting => {
                    let remedy = "remove the column, or head it `set NAME` to give this recording a value of its own";
                    return Err(input_error!("{}: `{quantity}` is fixed during a run; {remedy}", recording.name));
                }
                _ if values.iter().all(|value| value.is_nan()) => {}
                Role::Input => {}
                Role::State | Role::Output => measured.push(column),
            }
        }
        let find = |owner: Owner, wanted: Motion| {
            measured.iter().copied().find(|(quantity, _)| motion(model, &quantity.target) == Some((owner, wanted)))
        };
        let whole = |owner: Owner, part: fn(usize) -> Motion, count: usize| -> Option<Vec<&Column>> {
            (0..count).map(|index| find(owner, part(index))).collect()
        };
        for &column in &measured {
            let columns = match motion(model, &column.0.target) {
                Some((owner, Motion::Quaternion(_))) => whole(owner, Motion::Quaternion, 4),
                Some((owner, Motion::Rotation(_))) => whole(owner, Motion::Rotation, 3),
                Some((_, Motion::Velocity(_) | Motion::Spin(_))) if options.use_velocities => None,
                Some((owner, Motion::Velocity(axis))) if find(owner, Motion::Position(axis)).is_some() => continue,
                Some((owner, Motion::Spin(axis))) if find(owner, Motion::Rotation(axis)).is_some() => continue,
                Some((owner, Motion::Spin(_))) if whole(owner, Motion::Quaternion, 4).is_some() => continue,
                _ => None,
            };
            let columns = columns.unwrap_or_else(|| vec![column]);
            if std::ptr::eq(columns[0], column) {
                log.add_track(model, &columns)?;
            }
        }

        for (column, deviation) in &options.noise {
            log.find(column).into_iter().for_each(|(track, _)| log.tracks[track].deviation = Some(*deviation));
        }

        let rows = || log.tracks.iter().flat_map(|track| &track.samples).map(|sample| sample.row);
        let first_inputs = log.inputs.first_time().map(|first| recording.times.partition_point(|&time| time < first));
        match (rows().chain(first_inputs).min(), rows().max()) {
            (Some(first), Some(last)) if first < last => log.rows = first..last + 1,
            _ => {
                let remedy =
                    "add a column of what was observed, such as a body's `.x`, with values in two rows or more";
                return Err(input_error!("{}: nothing is measured after the start; {remedy}", recording.name));
            }
        }
        Ok(log)
    }

    fn add_track(&mut self, model: &Model, columns: &[&Column]) -> Result<()> {
        let first = &columns[0].0;
        let motion = motion(model, &first.target);
        let mut samples = Vec::new();
        for row in (0..self.recording.times.len()).filter(|&row| columns.iter().all(|(_, all)| !all[row].is_nan())) {
            let reading = match (columns, motion) {
                ([(_, values)], Some((_, Motion::Rotation(_)))) => Reading::Turning(values[row]),
                ([(_, values)], _) => Reading::Number(values[row]),
                _ => {
                    let quat = rotation(&Vec::from_iter(columns.iter().map(|(_, values)| values[row])));
                    if !(LEAST_QUATERNION_SQUARED..f64::MAX).contains(&quat.norm_squared()) {
                        let (place, remedy) = (self.recording.place(row), "leave the cells empty where it is missing");
                        return Err(input_error!("{place}: `{first}` and the rest of it name no rotation; {remedy}"));
                    }
                    Reading::Rotation(quat.normalized())
                }
            };
            samples.push(Sample { row, reading });
        }
        if !samples.is_empty() {
            let reads = self.reads.len()..self.reads.len() + columns.len();
            self.reads.extend(columns.iter().map(|(quantity, _)| quantity.clone()));
            let gravity = self.scene.params.gravity;
            let is_height = matches!(motion, Some((Owner::Frame(_), Motion::Position(axis))) if gravity[axis].abs() > 0.9 * gravity.norm());
            let was_wrapped = match motion {
                Some((Owner::Joint(joint), Motion::Position(_))) if model.joints[joint].kind == JointKind::Hinge => {
                    unwrap(&mut samples, self.scene.state.qpos[model.joints[joint].qpos.start])
                }
                _ => false,
            };
            let track = Track {
                reads,
                unit: Unit::of(model, first),
                motion,
                is_height,
                deviation: None,
                is_late: false,
                was_wrapped,
                samples,
            };
            let sibling = self.tracks.iter().rposition(|other| other.vector() == track.vector());
            self.tracks.insert(sibling.map_or(self.tracks.len(), |place| place + 1), track);
        }
        Ok(())
    }

    /// The track that holds a column, and its component. Any part of an orientation finds the whole.
    pub fn find(&self, column: &Quantity) -> Option<(usize, usize)> {
        let wanted = motion(&self.scene.model, &column.target);
        self.tracks.iter().enumerate().find_map(|(index, track)| match (wanted, track.motion) {
            (Some((owner, Motion::Rotation(axis) | Motion::Quaternion(axis))), Some((own, _)))
                if track.width() == 3 =>
            {
                (owner == own).then_some((index, axis))
            }
            _ => (self.reads[track.reads.start].target == column.target).then_some((index, 0)),
        })
    }

    /// The parameters that take a new value at a row. At the `first` of a run, those that had one before do too.
    pub fn tuning<T: Real>(&self, row: usize, first: usize) -> Vec<(Quantity, T)> {
        let new = |(quantity, values): &&Column| {
            let last = |end: usize| values[..end].iter().copied().rfind(|value| !value.is_nan());
            let value = if row == first {
                last(row + 1)
            } else {
                Some(values[row]).filter(|&own| !own.is_nan() && last(row) != Some(own))
            };
            Some((quantity.clone(), T::constant(value?)))
        };
        self.tunings.iter().filter_map(new).collect()
    }

    pub fn time(&self, row: usize) -> f64 {
        self.recording.times[row]
    }
}

/// Joins up the angles of an encoder that stays within one turn and jumps across it, from the turn that is nearest to `start`.
/// Returns whether they are such.
fn unwrap(samples: &mut [Sample], start: f64) -> bool {
    let angles = Vec::from_iter(samples.iter().map(|sample| -sample.reading.offset_of(&[0.0]).x));
    let spread = angles.iter().copied().fold(f64::MIN, f64::max) - angles.iter().copied().fold(f64::MAX, f64::min);
    let wraps = spread <= ONE_TURN * TAU && angles.windows(2).any(|pair| (pair[1] - pair[0]).abs() > WRAP * TAU);
    let mut last = start;
    for (sample, angle) in samples.iter_mut().zip(angles).filter(|_| wraps) {
        last = angle + TAU * ((last - angle) / TAU).round();
        sample.reading = Reading::Number(last);
    }
    wraps
}
