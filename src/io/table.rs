//! Writes quantities over time as CSV.

use std::fmt::{Display, Write};
use std::path::{Path, PathBuf};

use super::OutputFile;
use crate::Quantity;
use crate::error::{Error, Result};

/// A CSV file with a column of time and one for each quantity. It appears only once it is finished.
pub(crate) struct TableWriter {
    path: PathBuf,
    rows: csv::Writer<OutputFile>,
    cell: String,
}

impl TableWriter {
    /// Starts the file and writes its header.
    pub fn create(path: &Path, columns: &[Quantity]) -> Result<Self> {
        Self::new(OutputFile::create(path)?, columns.iter().map(|column| column.name().to_owned()))
    }

    /// Writes the header to a file that is open.
    pub fn new(file: OutputFile, names: impl Iterator<Item = String>) -> Result<Self> {
        let (path, mut rows) = (file.path().to_owned(), csv::Writer::from_writer(file));
        let header = ["time".to_owned()].into_iter().chain(names.map(|name| as_text(&name)));
        rows.write_record(header).map_err(|error| failure(&path, error))?;
        Ok(Self { path, rows, cell: String::new() })
    }

    /// Writes each number with the fewest digits that read back to the same bits.
    pub fn write_row(&mut self, time: f64, values: &[f64]) -> Result<()> {
        for value in [time].iter().chain(values) {
            self.cell.clear();
            write!(self.cell, "{value:?}").map_err(|error| failure(&self.path, error))?;
            self.rows.write_field(&self.cell).map_err(|error| failure(&self.path, error))?;
        }
        self.rows.write_record(None::<&[u8]>).map_err(|error| failure(&self.path, error))
    }

    /// Puts the file in its place.
    pub fn finish(self) -> Result<()> {
        self.rows.into_inner().map_err(|error| failure(&self.path, error.error()))?.commit()
    }
}

fn failure(path: &Path, error: impl Display) -> Error {
    Error::Run(format!("{}: writing failed: {error}", path.display()))
}

/// A name that no spreadsheet takes for a formula, and that still parses as the same quantity: the thing that
/// leads it is put in double quotes.
fn as_text(name: &str) -> String {
    if !name.starts_with(['=', '+', '-', '@', '\t', '\r']) {
        return name.to_owned();
    }
    let owner = name.rfind('.').unwrap_or(name.len());
    let (first, rest) = name.split_at(name[..owner].find('+').unwrap_or(owner));
    format!("\"{first}\"{rest}")
}
