//! Turns the cells of a table into a recording.

use csv::StringRecord;

use super::header::{Header, listed};
use super::names::Meaning;
use super::numbers::Habit;
use super::times;
use super::units::{Scale, is_unstated};
use crate::error::{Error, Result};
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

    pub fn into_recording(mut self, model: &Model) -> Result<Recording> {
        let habits = Vec::from_iter(self.cells.iter().map(|cells| Habit::of(cells.iter())));
        let times = self.times(model, habits[0].among(&habits))?;
        let mut recording = Recording::with_lines(&self.name, times, self.lines.clone())?;
        for (index, column) in self.header.columns.iter().enumerate().skip(1) {
            let (habit, scale) = (habits[index].among(&habits), self.scale(model, index)?);
            let value = |(row, cell)| habit.value(cell, scale).map_err(|error| self.blame(index, row, error));
            let values = self.cells[index].iter().enumerate().map(value).collect::<Result<Vec<_>>>()?;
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
        Ok(recording)
    }

    fn times(&mut self, model: &Model, habit: Habit) -> Result<Vec<f64>> {
        let cells = Vec::from_iter(&self.cells[0]);
        let times = if times::is_clock(&cells) {
            times::from_clock(&cells)
        } else {
            let has_no_unit = self.header.columns[0].unit.as_deref().is_none_or(is_unstated);
            let first = cells.first().and_then(|cell| habit.value(cell, Scale::ONE).ok());
            let scale = match first.filter(|_| has_no_unit).and_then(times::unix_unit) {
                Some((scale, unit)) => {
                    let place = self.place(self.header_line);
                    self.warnings.push(format!(
                        "{place}: the times are taken as {unit} since 1970; state their unit, as in `time [ms]`."
                    ));
                    scale
                }
                None => self.scale(model, 0)?,
            };
            times::from_numbers(&cells, habit, scale)
        };
        times.map_err(|(row, error)| self.blame(0, row, error))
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
