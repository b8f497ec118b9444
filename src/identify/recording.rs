//! What was recorded: times, and a column of values for each quantity.

use std::ops::Range;

use crate::diagnostic::{Code, Diagnostic};
use crate::error::{Result, input_error};
use crate::model::quantity::Role;
use crate::{Controls, Model, Quantity};

/// One experiment: measurements, and the inputs that were applied, at any times.
///
/// A column of controls, applied forces or a parameter is an input, which holds from its row's time to the next value. So
/// is the pose of a mocap body, as in [`Controls`]. Every other column is a measurement.
/// Read one from a CSV file with [`Recording::load`], or build it from arrays.
#[derive(Clone, Debug)]
pub struct Recording {
    pub(crate) name: String,
    /// Rising (s).
    pub(crate) times: Vec<f64>,
    /// One value for each time, NaN where it is missing.
    pub(crate) columns: Vec<(Quantity, Vec<f64>)>,
    /// The values that hold for the whole of it.
    pub(crate) settings: Vec<(Quantity, f64)>,
    /// The line of each row in its file; empty if there was no file.
    pub(crate) lines: Vec<u64>,
    pub(crate) warnings: Vec<String>,
    /// Whether its times are taken as seconds only because its table gave no unit.
    pub(crate) has_bare_times: bool,
}

impl Recording {
    /// A recording with no columns yet. The times (s) must rise, and may start anywhere. Messages use the name.
    pub fn new(name: &str, times: impl IntoIterator<Item = f64>) -> Result<Self> {
        Self::with_lines(name, times.into_iter().collect(), Vec::new())?.long_enough()
    }

    /// Refuses a recording in which no time passes.
    pub(crate) fn long_enough(self) -> Result<Self> {
        match self.times.len() {
            rows @ ..2 => Err(input_error!("{}: a recording needs two rows or more, and this has {rows}", self.name)),
            _ => Ok(self),
        }
    }

    pub(crate) fn with_lines(name: &str, times: Vec<f64>, lines: Vec<u64>) -> Result<Self> {
        let (columns, settings, warnings) = Default::default();
        let recording =
            Self { name: name.to_owned(), times, columns, settings, lines, warnings, has_bare_times: false };
        let times = &recording.times;
        if let Some(row) = times.iter().position(|time| !time.is_finite()) {
            return Err(input_error!(
                "{}: the time is missing or not finite; give it in seconds",
                recording.place(row)
            ));
        }
        if let Some(row) = (1..times.len()).find(|&row| times[row] <= times[row - 1]) {
            return Err(input_error!(
                "{}: the time {} does not come after {}; sort the rows, and give each experiment its own recording",
                recording.place(row),
                times[row],
                times[row - 1]
            ));
        }
        Ok(recording)
    }

    /// Adds a column, with one value for each time. NaN marks a value that is missing.
    pub fn column(mut self, quantity: Quantity, values: impl IntoIterator<Item = f64>) -> Result<Self> {
        let (name, values) = (&self.name, Vec::from_iter(values));
        if values.len() != self.times.len() {
            return Err(input_error!(
                "{name}: `{quantity}` has {} values for {} times",
                values.len(),
                self.times.len()
            ));
        }
        if let Some(row) = values.iter().position(|value| value.is_infinite()) {
            return Err(input_error!(
                "{}: `{quantity}` is infinite; leave out a value that is missing",
                self.place(row)
            ));
        }
        if let Some((twin, _)) = self.columns.iter().find(|(other, _)| other.target == quantity.target) {
            return Err(input_error!(
                "{name}: the columns `{twin}` and `{quantity}` are the same quantity; remove one"
            ));
        }
        self.columns.push((quantity, values));
        Ok(self)
    }

    /// Adds a column that holds one value for the whole recording.
    pub(crate) fn setting(mut self, model: &Model, quantity: Quantity, values: &[f64]) -> Result<Self> {
        let mut given = values.iter().copied().enumerate().filter(|(_, value)| !value.is_nan());
        let Some((row, value)) = given.next() else { return Ok(self) };
        quantity.check_value(model, value).map_err(|error| error.at(self.place(row)))?;
        if let Some((row, _)) = given.find(|(_, other)| *other != value) {
            return Err(input_error!(
                "{}: `set {quantity}` changes; give it one value for the whole run",
                self.place(row)
            ));
        }
        self.settings.push((quantity, value));
        Ok(self)
    }

    /// Its name: the path, if it was read from a file.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The time of each row (s).
    pub fn times(&self) -> &[f64] {
        &self.times
    }

    /// What was left out or assumed in reading it, as sentences. Files of the same form have the same ones.
    pub fn warnings(&self) -> &[String] {
        &self.warnings
    }

    /// The same warnings, each with its code.
    pub fn diagnostics(&self) -> Vec<Diagnostic> {
        Code::Recording.each(&self.warnings)
    }

    /// Some of its rows. An input that was given before the first of them still holds there.
    pub(crate) fn part(&self, model: &Model, rows: Range<usize>) -> Self {
        let column = |(quantity, values): &(Quantity, Vec<f64>)| {
            let mut own = values[rows.clone()].to_vec();
            if matches!(quantity.role(model), Role::Input | Role::Parameter) {
                own[0] = values[..=rows.start].iter().copied().rfind(|value| !value.is_nan()).unwrap_or(f64::NAN);
            }
            (quantity.clone(), own)
        };
        Self {
            name: self.name.clone(),
            times: self.times[rows.clone()].to_vec(),
            columns: self.columns.iter().map(column).collect(),
            settings: self.settings.clone(),
            lines: self.lines.get(rows.clone()).unwrap_or_default().to_vec(),
            warnings: self.warnings.clone(),
            has_bare_times: self.has_bare_times,
        }
    }

    /// Its inputs.
    pub(crate) fn controls(&self, model: &Model) -> Result<Controls> {
        let controls = Controls::from_columns(model, &self.name, &self.times, &self.columns, |row| self.place(row))?;
        Ok(controls.with_settings(&self.settings))
    }

    /// Where a row is, for messages.
    pub(crate) fn place(&self, row: usize) -> String {
        match self.lines.get(row) {
            Some(line) => format!("{}:{line}", self.name),
            None => format!("{}, row {}", self.name, row + 1),
        }
    }
}
