//! Inputs that change during a run: controls and applied forces that are held, and poses that are followed.

use std::sync::Arc;

use nalgebra::Vector3;

use super::step::check_parts;
use super::write::is_smooth;
use crate::diagnostic::{Code, Diagnostic};
use crate::error::{Result, input_error};
use crate::math::Real;
use crate::math::rotation::Quat;
use crate::math::vector::dot;
use crate::model::quantity::{Frame, Motion, Role, Target};
use crate::model::state::Mocap;
use crate::model::{Model, Params, Quantity, State};

/// The share of a step within which a time counts as on its boundary. Files round their times, often to microseconds.
const ON_BOUNDARY: f64 = 2e-4;

/// The most that this share grows to in a long run, whose clock has summed the rounding of every step.
const MOST_DRIFT: f64 = 0.1;

/// The squared length below which a recorded quaternion names no rotation.
const LEAST_QUATERNION_SQUARED: f64 = 1e-6;

/// Inputs over time, on the scene's clock. The default drives nothing, and a clone shares the data.
///
/// A control or applied force holds from its row's time to its next value, and is the scene's before its first. A
/// step in which it changes takes its mean. The pose of a mocap body is interpolated, along the shorter arc, and
/// rests before its first row and after its last.
///
/// ```
/// use stiction::{Blueprint, Body, BodyId, Controls, Geom, Joint, Quantity, Run};
///
/// let mut blueprint = Blueprint::new();
/// blueprint.add(BodyId::WORLD, Body::new("ball").joint(Joint::free()).geom(Geom::sphere("ball", 0.1).mass(1.0)));
/// let scene = blueprint.build()?;
/// let push = (Quantity::parse(&scene.model, "ball.fx")?, vec![2.0, 0.0]);
/// let run = Run::seconds(&scene, 1.0)?.controls(Controls::new(&scene.model, [0.0, 0.25], [push])?);
/// assert!((scene.simulate(&run)?.end.get("ball.vx")? - 0.5).abs() < 1e-9);
/// # Ok::<(), stiction::Error>(())
/// ```
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Controls {
    table: Arc<Table>,
    settings: Arc<[(Quantity, f64)]>,
    /// What was left out or assumed in reading its file.
    pub(crate) file_warnings: Arc<[String]>,
    /// The time at which step 0 begins (s).
    start: f64,
}

#[derive(Clone, Debug, Default, PartialEq)]
struct Table {
    name: String,
    /// The controls and applied forces.
    held: Vec<(Quantity, Series<f64>)>,
    courses: Vec<Course>,
    /// Every column that is an input.
    inputs: Vec<Quantity>,
    /// The columns that a run cannot change.
    fixed: Vec<Quantity>,
}

/// The motion of one mocap body. What has no series is left as it is.
#[derive(Clone, Debug, PartialEq)]
struct Course {
    body: usize,
    /// Its place among the mocap bodies.
    mocap: usize,
    places: [Option<Series<f64>>; 3],
    /// Each quaternion is on the same side as the one before.
    turns: Option<Series<Quat<f64>>>,
    /// Its velocity and then its spin. One counts only where that part of the pose has no series.
    speeds: [Option<Series<f64>>; 6],
}

/// Values at rising times; at least one.
#[derive(Clone, Debug, PartialEq)]
struct Series<V>(Vec<(f64, V)>);

/// One step among steps of equal length.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Tick {
    /// When the first of them begins (s).
    pub origin: f64,
    pub timestep: f64,
    /// Which one it is; a whole number.
    pub index: f64,
}

impl Tick {
    /// How many steps after this one's start a time lies. That is a whole number if it is one up to rounding.
    fn place(&self, time: f64) -> f64 {
        let steps = (time - self.origin) / self.timestep;
        let slack = (ON_BOUNDARY + f64::EPSILON * steps * steps).min(MOST_DRIFT);
        (if (steps - steps.round()).abs() <= slack { steps.round() } else { steps }) - self.index
    }
}

impl<V: Copy> Series<V> {
    /// How many rows lie at or before a place.
    fn count_to(&self, tick: Tick, place: f64) -> usize {
        self.0.partition_point(|(time, _)| tick.place(*time) <= place)
    }

    /// The values at the start and the end of a step. `blend` goes a share of the way from one value to another.
    fn ends(&self, tick: Tick, blend: impl Fn(V, V, f64) -> V) -> [V; 2] {
        [0.0, 1.0].map(|place| {
            let next = self.count_to(tick, place);
            let (time, value) = self.0[next.saturating_sub(1)];
            let from = tick.place(time);
            match self.0.get(next) {
                Some(&(until, other)) if from < place => {
                    blend(value, other, (place - from) / (tick.place(until) - from))
                }
                _ => value,
            }
        })
    }
}

impl Series<f64> {
    /// The values of a column that are not missing.
    fn new(times: &[f64], (_, values): &Column) -> Self {
        Self(times.iter().copied().zip(values.iter().copied()).filter(|(_, value)| !value.is_nan()).collect())
    }

    /// The mean over a step of the held values plus `shift`. Before the first of them the value is `before`.
    fn mean<T: Real>(&self, tick: Tick, before: T, shift: T) -> T {
        let next = self.count_to(tick, 0.0);
        let mut value = if next == 0 { before } else { shift + self.0[next - 1].1 };
        let mut mean = value;
        let rows = self.0[next..].iter().map(|&(time, new)| (tick.place(time), shift + new));
        for (place, new) in rows.take_while(|(place, _)| *place < 1.0) {
            mean += (new - value) * (1.0 - place);
            value = new;
        }
        mean
    }

    /// As [`mean`](Self::mean), for values that are multiplied by `factor` and come `delay` seconds late. A change on the step's boundary takes the
    /// slope of a longer delay.
    fn late_mean<T: Real>(&self, tick: Tick, before: T, shift: T, [factor, delay]: [T; 2]) -> T {
        let late = delay / tick.timestep;
        let place = |time: f64| tick.place(time) + late.value();
        let next = self.0.partition_point(|(time, _)| place(*time) < 0.0);
        let mut value = if next == 0 { before } else { (shift + self.0[next - 1].1) * factor };
        let mut mean = value;
        for &(time, new) in self.0[next..].iter().take_while(|(time, _)| place(*time) < 1.0) {
            mean += ((shift + new) * factor - value) * (-late + (1.0 - tick.place(time)));
            value = (shift + new) * factor;
        }
        mean
    }
}

fn of_body(body: usize, motion: Motion) -> Target {
    Target::Frame(Frame::Body(body), motion)
}

/// What each number of a mocap body's velocity is.
fn speed(index: usize) -> Motion {
    if index < 3 { Motion::Velocity(index) } else { Motion::Spin(index - 3) }
}

/// A quantity, with a value for each row; NaN where it is missing.
pub(crate) type Column = (Quantity, Vec<f64>);

impl Controls {
    /// Takes the inputs among some columns. The times must rise, and each quantity come once. `place` names a row.
    pub(crate) fn from_columns(
        model: &Model,
        name: &str,
        times: &[f64],
        columns: &[Column],
        place: impl Fn(usize) -> String,
    ) -> Result<Self> {
        let mut table = Table { name: name.to_owned(), ..Table::default() };
        let mut inputs: Vec<&Column> = Vec::new();
        for column @ (quantity, values) in columns {
            quantity.check_model(model)?;
            match quantity.role(model) {
                Role::Input if values.iter().any(|value| !value.is_nan()) => inputs.push(column),
                Role::Parameter | Role::Setting => table.fixed.push(quantity.clone()),
                _ => {}
            }
        }
        for (mocap, &body) in model.mocaps.iter().enumerate() {
            let find = |motion| inputs.iter().copied().find(|(quantity, _)| quantity.target == of_body(body, motion));
            let series = |motion| find(motion).map(|column| Series::new(times, column));
            let turns = orientations(&Quat::read(&model.blueprint.bodies[body].quat), times, find, &place)?;
            let mut parts = (0..4).map(Motion::Quaternion).chain((0..3).map(Motion::Rotation)).filter_map(find);
            if let (None, Some((quantity, _))) = (&turns, parts.next()) {
                return Err(input_error!(
                    "{name}: no row holds the whole orientation that `{quantity}` is part of; give all of `.qw`, \
                     `.qx`, `.qy` and `.qz` in one row, or a rotation vector"
                ));
            }
            let places = std::array::from_fn(|axis| series(Motion::Position(axis)));
            let course = Course { body, mocap, places, turns, speeds: std::array::from_fn(|k| series(speed(k))) };
            if course.first_times().count() > 0 {
                table.courses.push(course);
            }
        }
        for &column @ (quantity, _) in &inputs {
            table.inputs.push(quantity.clone());
            if !matches!(quantity.target, Target::Frame(..)) {
                table.held.push((quantity.clone(), Series::new(times, column)));
            }
        }
        Ok(Self { table: Arc::new(table), ..Self::default() })
    }

    /// The same controls, with these columns of controls and applied forces in place of any that it had for them.
    pub(crate) fn overridden(&self, times: &[f64], columns: &[Column]) -> Self {
        let mut table = Table::clone(&self.table);
        for column @ (quantity, _) in columns.iter().filter(|_| !times.is_empty()) {
            table.held.retain(|own| own.0.target != quantity.target);
            table.held.push((quantity.clone(), Series::new(times, column)));
            table.inputs.push(quantity.clone());
        }
        Self { table: Arc::new(table), ..self.clone() }
    }

    pub(crate) fn with_settings(self, settings: &[(Quantity, f64)]) -> Self {
        Self { settings: settings.into(), ..self }
    }

    /// The values of a file's `set NAME` columns, such as a plan's variables. A run does not apply them: give them to
    /// [`assign`](crate::assign) first, as the command does.
    pub fn settings(&self) -> &[(Quantity, f64)] {
        &self.settings
    }

    /// The same controls, for steps that are counted from this time (s) and not from zero.
    #[must_use]
    pub fn starting_at(&self, time: f64) -> Self {
        Self { start: time, ..self.clone() }
    }

    /// Gives `state` the inputs of a step, in a loop of your own. [`Run::controls`](crate::Run::controls) does so too.
    ///
    /// A mocap body gets its pose at the start of the step, and the velocity that reaches its pose at the end. Steps
    /// may come in any order, each with the state that it starts from. Nothing is allocated.
    pub fn apply<T: Real>(&self, model: &Model, params: &Params<T>, state: &mut State<T>, step: usize) -> Result<()> {
        self.apply_shifted(model, params, state, step, &[])
    }

    /// As [`apply`](Self::apply), with an amount added to each of some inputs wherever it is driven.
    pub(crate) fn apply_shifted<T: Real>(
        &self,
        model: &Model,
        params: &Params<T>,
        state: &mut State<T>,
        step: usize,
        shifts: &[(Quantity, T)],
    ) -> Result<()> {
        if self.table.inputs.is_empty() {
            return Ok(());
        }
        check_parts(model, params, state)?;
        for quantity in &self.table.inputs {
            quantity.check_model(model)?;
        }
        if self.table.courses.iter().any(|course| model.mocaps.get(course.mocap) != Some(&course.body)) {
            return Err(input_error!("{}: it was read for another model; read it again", self.table.name));
        }
        // Counting from zero where it can, a resumed run gets the bits of one that was never stopped.
        let (timestep, index) = (params.timestep, step as f64);
        let before = Tick { origin: 0.0, timestep, index: 0.0 }.place(self.start);
        let (origin, index) = if before.fract() == 0.0 { (0.0, before + index) } else { (self.start, index) };
        self.drive(model, state, Tick { origin, timestep, index }, shifts);
        Ok(())
    }

    /// Writes the inputs of a step, for the model that these controls were made for.
    pub(crate) fn drive<T: Real>(&self, model: &Model, state: &mut State<T>, tick: Tick, shifts: &[(Quantity, T)]) {
        for (quantity, series) in &self.table.held {
            let input = state.input_mut(model, &quantity.target);
            *input = series.mean(tick, *input, shift_of(shifts, &quantity.target));
        }
        self.pose(state, tick, shifts);
    }

    /// As [`drive`](Self::drive), with a factor and a delay (s) on some of the controls and applied forces. One that has a value
    /// at `start`, the start of a recording, is taken to have had it before.
    pub(crate) fn drive_late<T: Real>(
        &self,
        model: &Model,
        state: &mut State<T>,
        tick: Tick,
        shifts: &[(Quantity, T)],
        lags: &[(Quantity, [T; 2])],
        start: f64,
    ) {
        for (quantity, series) in &self.table.held {
            let (input, shift) = (state.input_mut(model, &quantity.target), shift_of(shifts, &quantity.target));
            *input = match lags.iter().find(|own| own.0.target == quantity.target) {
                Some(&(_, lag)) if series.0[0].0 <= start => {
                    series.late_mean(tick, (shift + series.0[0].1) * lag[0], shift, lag)
                }
                Some(&(_, lag)) => series.late_mean(tick, *input, shift, lag),
                None => series.mean(tick, *input, shift),
            };
        }
        self.pose(state, tick, shifts);
    }

    /// The inputs that its columns hold.
    pub(crate) fn inputs(&self) -> &[Quantity] {
        &self.table.inputs
    }

    /// Whether a column holds this input.
    pub(crate) fn drives(&self, input: &Quantity) -> bool {
        self.table.inputs.iter().any(|own| own.target == input.target)
    }

    /// Whether a column holds a control or an applied force.
    pub(crate) fn holds_any(&self) -> bool {
        !self.table.held.is_empty()
    }

    /// The part of [`drive`](Self::drive) that moves mocap bodies along their poses.
    fn pose<T: Real>(&self, state: &mut State<T>, tick: Tick, shifts: &[(Quantity, T)]) {
        for course in &self.table.courses {
            let old = state.mocaps[course.mocap];
            let new = course.follow(old, tick, |motion| shift_of(shifts, &of_body(course.body, motion)));
            state.memory.settled &= is_smooth(&old, &new);
            state.mocaps[course.mocap] = new;
        }
    }

    /// The time of the first value of any input (s).
    pub(crate) fn first_time(&self) -> Option<f64> {
        let held = self.table.held.iter().map(|(_, series)| series.0[0].0);
        held.chain(self.table.courses.iter().flat_map(Course::first_times)).reduce(f64::min)
    }

    /// What a user would want to know about these controls in a run that lasts until `end` (s).
    pub(crate) fn diagnostics(&self, end: f64) -> Vec<Diagnostic> {
        let Table { name, fixed, .. } = &*self.table;
        let ignored =
            |quantity| format!("{name}: `{quantity}` is fixed during a run, so its column is ignored; set it.");
        let mut warnings = Vec::from_iter(fixed.iter().map(ignored));
        match self.first_time() {
            None if !name.is_empty() && self.settings.is_empty() => warnings.push(format!(
                "{name}: no column holds a control, an applied force or a mocap body's pose, so nothing is driven."
            )),
            Some(first) if first >= end => warnings.push(format!(
                "{name}: its inputs begin at {first} s, and the run ends at {end} s; give times on the scene's clock."
            )),
            _ => {}
        }
        [Code::Recording.each(&*self.file_warnings), Code::UnusedInput.each(warnings)].concat()
    }
}

impl Course {
    /// The body at the start of a step, with the velocity that takes it to its pose at the end.
    fn follow<T: Real>(&self, mut mocap: Mocap<T>, tick: Tick, shift: impl Fn(Motion) -> T) -> Mocap<T> {
        for (index, (velocity, series)) in mocap.velocity.iter_mut().zip(&self.speeds).enumerate() {
            *velocity = series.as_ref().map_or(*velocity, |series| series.mean(tick, *velocity, shift(speed(index))));
        }
        for (axis, places) in self.places.iter().enumerate() {
            let Some(places) = places else { continue };
            let [now, next] = places.ends(tick, |from, to, share| from + (to - from) * share);
            mocap.pose[axis] = shift(Motion::Position(axis)) + now;
            mocap.velocity[axis] = shift(Motion::Velocity(axis)) + (next - now) / tick.timestep;
        }
        if let Some(turns) = &self.turns {
            let ends = turns.ends(tick, |from, to, share| from.times(&Quat::exp(&(arc(&from, &to) * share))));
            let by_vector = Vector3::from_fn(|axis, _| shift(Motion::Rotation(axis)));
            let by_parts = std::array::from_fn(|part| shift(Motion::Quaternion(part)));
            let [now, next] = ends.map(|quat| shifted(&quat, &by_vector, by_parts));
            // The last bit of a quotient may depend on the scalar, so the value is worked out in plain numbers.
            let plain = |quat: &Quat<T>| Quat::read(&quat.to_array().map(T::value));
            let turn = arc(&now, &next).zip_map(&arc(&plain(&now), &plain(&next)), T::with_value);
            now.write(&mut mocap.pose[3..]);
            for axis in 0..3 {
                mocap.velocity[3 + axis] = turn[axis] * tick.timestep.recip() + shift(Motion::Spin(axis));
            }
        }
        mocap
    }

    /// The time of the first value of each series (s).
    fn first_times(&self) -> impl Iterator<Item = f64> {
        let numbers = self.places.iter().chain(&self.speeds).flatten().map(|series| series.0[0].0);
        numbers.chain(self.turns.iter().map(|series| series.0[0].0))
    }
}

/// The sum of the amounts by which one input is moved.
fn shift_of<T: Real>(shifts: &[(Quantity, T)], target: &Target) -> T {
    shifts.iter().filter(|(quantity, _)| quantity.target == *target).fold(T::zero(), |sum, (_, amount)| sum + *amount)
}

/// The shorter turn from one orientation to another, in the frame of either (rad).
fn arc<T: Real>(from: &Quat<T>, to: &Quat<T>) -> Vector3<T> {
    from.inverse().times(to).log()
}

/// `quat`, or its negative if that is nearer to `other`.
fn on_side_of<T: Real>(quat: Quat<T>, other: &Quat<T>) -> Quat<T> {
    if (quat.w * other.w + dot(&quat.v, &other.v)).value() < 0.0 { Quat { w: -quat.w, v: -quat.v } } else { quat }
}

/// An orientation with amounts added to its rotation vector, and then to its quaternion.
fn shifted<T: Real>(quat: &Quat<f64>, by_vector: &Vector3<T>, by_parts: [T; 4]) -> Quat<T> {
    let turned = Quat::exp(&by_vector.zip_map(&quat.log(), |amount, own| amount + own));
    let parts = on_side_of(turned, &Quat::lift(quat)).to_array();
    let moved = Quat::read(&[0, 1, 2, 3].map(|part| parts[part] + by_parts[part])).normalized();
    if by_vector.iter().chain(&by_parts).any(|amount| amount.value() != 0.0) {
        return moved;
    }
    // One that has only gained a derivative keeps its bits.
    Quat::read(&[0, 1, 2, 3].map(|part| moved.to_array()[part].with_value(quat.to_array()[part])))
}

/// A mocap body's orientation in each row that holds it: its quaternion if that has all its columns, and else its
/// rotation vector, whose components without a column are those of `written`. None if no row holds it.
fn orientations<'a>(
    written: &Quat<f64>,
    times: &[f64],
    find: impl Fn(Motion) -> Option<&'a Column>,
    place: impl Fn(usize) -> String,
) -> Result<Option<Series<Quat<f64>>>> {
    let parts: Option<Vec<&Column>> = (0..4).map(|part| find(Motion::Quaternion(part))).collect();
    let components = [0, 1, 2].map(|axis| find(Motion::Rotation(axis)));
    let Some((first, _)) = parts.iter().flatten().chain(components.iter().flatten()).next() else {
        return Ok(None);
    };
    let written = written.normalized();
    let mut rows: Vec<(f64, Quat<f64>)> = Vec::new();
    for (row, &time) in times.iter().enumerate() {
        let cells: Vec<f64> = match &parts {
            Some(parts) => parts.iter().map(|(_, values)| values[row]).collect(),
            None => {
                components.iter().zip(&written.log()).map(|(column, &own)| column.map_or(own, |c| c.1[row])).collect()
            }
        };
        if cells.iter().any(|cell| cell.is_nan()) {
            continue;
        }
        let quat = if parts.is_some() { Quat::read(&cells) } else { Quat::exp(&Vector3::from_column_slice(&cells)) };
        if !(LEAST_QUATERNION_SQUARED..f64::MAX).contains(&quat.norm_squared()) {
            let remedy = "leave the cells empty where it is missing";
            return Err(input_error!("{}: `{first}` and the rest of it name no rotation; {remedy}", place(row)));
        }
        // One that is already of unit length keeps its bits, so that a run replays what it wrote.
        let unit = if (quat.norm_squared() - 1.0).abs() < 4.0 * f64::EPSILON { quat } else { quat.normalized() };
        rows.push((time, rows.last().map_or(unit, |(_, last)| on_side_of(unit, last))));
    }
    Ok((!rows.is_empty()).then_some(Series(rows)))
}
