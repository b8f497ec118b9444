//! Reads recordings and controls, in the forms in which spreadsheets and loggers save them.

mod dialect;
mod folder;
mod header;
mod names;
mod numbers;
mod options;
mod rows;
mod stamps;
mod table;
mod times;
mod units;

use std::path::Path;

use self::dialect::Layout;
use self::header::Header;
pub use self::options::RecordingOptions;
use super::text::read_lines;
use crate::error::Result;
use crate::{Controls, Model, Quantity, Recording};

/// What the header of a column begins with if it holds one value for the whole run.
pub(super) const SET: &str = "set ";

impl Recording {
    /// Reads a table whose header names `time` and any quantities of `model`. An empty cell is a missing value.
    ///
    /// The separator, the decimal mark and the encoding are found from the file, and units in the header are
    /// converted. Other columns are ignored, which [`Recording::warnings`] reports.
    pub fn load(model: &Model, path: impl AsRef<Path>) -> Result<Self> {
        Self::load_with(model, path, &RecordingOptions::default())
    }

    /// As [`Recording::load`], for a file with headers of its own.
    pub fn load_with(model: &Model, path: impl AsRef<Path>, options: &RecordingOptions) -> Result<Self> {
        Self::load_any(model, path.as_ref(), options)?.long_enough()
    }

    /// As [`Recording::load_with`], for a file that may have one row, as one of controls may.
    pub(crate) fn load_any(model: &Model, path: &Path, options: &RecordingOptions) -> Result<Self> {
        let (text, file) = (read_lines(path)?, path.display().to_string());
        refuse_wide(&text, &file)?;
        let layout = Layout::find(model, &text, &file, options)?;
        let header = Header::new(model, &layout.headers, options);
        let header = header.map_err(|error| error.at(format_args!("{file}:{}", layout.header_line)))?;
        rows::gather(model, &layout, header, &file)?.into_recording(model, options.span)
    }

    /// Takes the headers and cells of a table that is in memory, and treats them as those of a file.
    #[cfg(any(test, feature = "python"))]
    pub(crate) fn from_table(
        model: &Model,
        name: &str,
        columns: &[(String, Vec<String>)],
        options: &RecordingOptions,
    ) -> Result<Self> {
        let headers = Vec::from_iter(columns.iter().map(|(header, _)| header.trim().to_owned()));
        let header = Header::new(model, &headers, options).map_err(|error| error.at(name))?;
        let mut table = table::Table::new(name, header, None);
        table.cells = table
            .header
            .columns
            .iter()
            .map(|column| columns[column.index].1.iter().map(|cell| cell.trim().to_owned()).collect())
            .collect();
        table.into_recording(model, options.span)
    }

    /// Its inputs, with what was assumed in reading it.
    pub(crate) fn as_controls(&self, model: &Model) -> Result<Controls> {
        let mut controls = self.controls(model)?;
        controls.file_warnings = self.warnings.as_slice().into();
        Ok(controls)
    }
}

impl Controls {
    /// Reads the inputs of a file in the form of a [`Recording`]. Its measurements are ignored.
    ///
    /// What was left out or assumed in reading it is among the warnings of a run that it drives.
    pub fn load(model: &Model, path: impl AsRef<Path>) -> Result<Self> {
        Self::load_with(model, path, &RecordingOptions::default())
    }

    /// As [`Controls::load`], for a file with headers of its own.
    pub fn load_with(model: &Model, path: impl AsRef<Path>, options: &RecordingOptions) -> Result<Self> {
        Recording::load_any(model, path.as_ref(), options)?.as_controls(model)
    }

    /// Takes rising times (s), and columns with one value for each. NaN marks a value that is missing.
    pub fn new(
        model: &Model,
        times: impl IntoIterator<Item = f64>,
        columns: impl IntoIterator<Item = (Quantity, Vec<f64>)>,
    ) -> Result<Self> {
        let empty = Recording::with_lines("controls", times.into_iter().collect(), Vec::new())?;
        columns.into_iter().try_fold(empty, |table, (quantity, values)| table.column(quantity, values))?.controls(model)
    }
}

/// Refuses a file with more columns than any scene that can be fitted has quantities.
fn refuse_wide(text: &str, file: &str) -> Result<()> {
    const MOST_COLUMNS: usize = 20_000;

    let is_wide = |line: &str| [',', ';', '\t'].into_iter().any(|mark| line.matches(mark).nth(MOST_COLUMNS).is_some());
    match text.lines().position(|line| line.len() > MOST_COLUMNS && is_wide(line)) {
        Some(index) => {
            let remedy = "keep only those that are needed";
            Err(crate::error::input_error!(
                "{file}:{}: there are more than {MOST_COLUMNS} columns; {remedy}",
                index + 1
            ))
        }
        None => Ok(()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Blueprint, Body, BodyId, Geom, Joint};

    #[test]
    fn a_table_in_memory_is_read_as_its_file_would_be() {
        let mut blueprint = Blueprint::new();
        blueprint.add(BodyId::WORLD, Body::new("ball").joint(Joint::free()).geom(Geom::sphere("ball", 0.1)));
        let model = blueprint.build().unwrap().model;
        let columns = [("frame", [1.0, 2.0]), ("Time", [1.7e9, 1_700_000_000.01]), ("Ball.X (mm)", [1.234, f64::NAN])];
        let columns =
            columns.map(|(header, values)| (header.to_owned(), values.map(|value| format!("{value:?}")).to_vec()));
        let recording = Recording::from_table(&model, "frame", &columns, &RecordingOptions::default()).unwrap();
        let (quantity, values) = &recording.columns[0];
        assert_eq!((recording.times(), quantity.name(), values[0]), (&[0.0, 0.01][..], "ball.x", 0.001234));
        assert!(values[1].is_nan() && recording.warnings()[0].contains("`frame`"));
    }
}
