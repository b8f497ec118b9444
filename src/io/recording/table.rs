//! Turns the cells of a table into a recording.

use csv::StringRecord;

use super::header::{Clock, Header, listed};
use super::names::Meaning;
use super::numbers::Habit;
use super::units::{Scale, is_unstated};
use super::{stamps, times};
use crate::error::{Error, Result, input_error};
use crate::{Model, Recording};

pub(super) struct Table {
    name: String,
    pub header: Header,
    /// The cells of each of the header's columns, from top to bottom.
    pub cells: Vec<StringRecord>,
    /// The line of each row; empty if there was no file.
    pub lines: Vec<u64>,
    header_line: Option<u64>,
    /// The last line that gave units.
    pub unit_line: Option<u64>,
    pub warnings: Vec<String>,
}

impl Table {
    pub fn new(name: &str, header: Header, header_line: Option<u64>) -> Self {
        let (cells, (lines, warnings)) = (vec![StringRecord::new(); header.columns.len()], Default::default());
        Self { name: name.to_owned(), header, cells, lines, header_line, unit_line: header_line, warnings }
    }

    /// `span` is the first and the last time to keep (s).
    pub fn into_recording(mut self, model: &Model, span: Option<[f64; 2]>) -> Result<Recording> {
        let habits = Vec::from_iter(self.cells.iter().map(|cells| Habit::of(cells.iter())));
        let (times, has_bare_times) = self.times(model, habits[0].among(&habits))?;
        // Rows with one stamp become one, in which each column has its last value.
        let starts = Vec::from_iter((0..times.len()).filter(|&row| row == 0 || times[row] != times[row - 1]));
        let ends = Vec::from_iter(starts.iter().skip(1).copied().chain([times.len()]));
        if let Some(row) = (1..times.len()).find(|&row| times[row] == times[row - 1]) {
            self.warnings.push(format!(
                "{}: rows that repeat a time are merged, and the last values count; if the stamps are coarse, give the --rate.",
                self.place(self.lines.get(row).copied())
            ));
        }
        let lines = starts.iter().filter_map(|&row| self.lines.get(row).copied()).collect();
        let mut recording = Recording::with_lines(&self.name, starts.iter().map(|&row| times[row]).collect(), lines)?;
        recording.has_bare_times = has_bare_times;
        for (index, column) in self.header.columns.iter().enumerate().skip(1) {
            let (habit, scale) = (habits[index].among(&habits), self.scale(model, index)?);
            let value = |(row, cell)| habit.value(cell, scale).map_err(|error| self.blame(index, row, error));
            let values = self.cells[index].iter().enumerate().map(value).collect::<Result<Vec<_>>>()?;
            let last = |(&first, &end): (&usize, &usize)| values[first..end].iter().copied().rfind(|own| !own.is_nan());
            let values = Vec::from_iter(starts.iter().zip(&ends).map(|rows| last(rows).unwrap_or(f64::NAN)));
            recording = match &column.meaning {
                Meaning::Series(quantity) => recording.column(quantity.clone(), values)?,
                Meaning::Setting(quantity) => recording.setting(model, quantity.clone(), &values)?,
                Meaning::Time => recording,
            };
        }
        let (place, Header { extras, absent, .. }) = (self.place(self.header_line), &self.header);
        let names = listed(extras.iter().map(|(_, name)| name));
        recording.warnings.extend(match extras.len() {
            0 => None,
            1 => Some(format!("{place}: the column {names} is not a quantity of the scene, so it is ignored.")),
            _ => Some(format!("{place}: the columns {names} are not quantities of the scene, so they are ignored.")),
        });
        recording.warnings.extend(absent.iter().map(|name| format!("{place}: there is no column `{name}` to rename.")));
        recording.warnings.append(&mut self.warnings);
        let Some([from, to]) = span else { return Ok(recording) };
        let times = recording.times();
        let rows = times.partition_point(|&time| time < from)..times.partition_point(|&time| time <= to);
        if rows.is_empty() || from.is_nan() {
            let [first, last] = [times.first(), times.last()].map(|time| time.copied().unwrap_or(0.0));
            return Err(input_error!(
                "{}: no row lies from {from} to {to} s; give a span within {first} to {last} s",
                self.name
            ));
        }
        Ok(recording.part(model, rows))
    }

    /// In seconds, and whether only for want of a unit.
    fn times(&mut self, model: &Model, habit: Habit) -> Result<(Vec<f64>, bool)> {
        let cells = Vec::from_iter(&self.cells[0]);
        let has_no_unit = self.header.columns[0].unit.as_deref().is_none_or(is_unstated);
        let first = cells.first().and_then(|cell| habit.value(cell, Scale::ONE).ok());
        let (times, is_bare) = match self.header.clock {
            Clock::Rows(rate) => (Ok((0..cells.len()).map(|row| row as f64 / rate).collect()), false),
            Clock::Frames(rate) => {
                let frames = times::from_numbers(&cells, habit, Scale::ONE);
                (frames.map(|all| all.iter().map(|frame| (frame - all[0]) / rate).collect()), false)
            }
            Clock::Column => {
                match (stamps::read(&cells, has_no_unit), first.filter(|_| has_no_unit).and_then(times::unix_unit)) {
                    (Some(times), _) => (times, false),
                    (None, Some((scale, unit))) => {
                        let place = self.place(self.header_line);
                        self.warnings.push(format!(
                            "{place}: the times are taken as {unit} since 1970; state their unit, as in `time [ms]`."
                        ));
                        (times::from_numbers(&cells, habit, scale), false)
                    }
                    (None, None) => (times::from_numbers(&cells, habit, self.scale(model, 0)?), has_no_unit),
                }
            }
        };
        Ok((times.map_err(|(row, error)| self.blame(0, row, error))?, is_bare))
    }

    fn scale(&self, model: &Model, column: usize) -> Result<Scale> {
        self.header.columns[column].scale(model).map_err(|error| error.at(self.place(self.unit_line)))
    }

    fn place(&self, line: Option<u64>) -> String {
        line.map_or_else(|| self.name.clone(), |line| format!("{}:{line}", self.name))
    }

    fn blame(&self, column: usize, row: usize, error: Error) -> Error {
        let error = error.at(format_args!("`{}`", self.header.columns[column].name));
        match self.lines.get(row) {
            Some(&line) => error.at(self.place(Some(line))),
            None => error.at(format_args!("{}, row {}", self.name, row + 1)),
        }
    }
}
