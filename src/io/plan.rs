//! Writes a plan as a file of controls.

use std::path::Path;

use super::OutputFile;
use super::table::TableWriter;
use crate::Plan;
use crate::error::Result;

impl Plan {
    /// Writes a CSV file that [`Controls::load`](crate::Controls::load) reads back to the same bits.
    ///
    /// It has a row for each step and one for the end. Each variable, and each value that a task file sets, is a
    /// constant column named `set NAME`.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        self.write(OutputFile::create(path)?)
    }

    pub(crate) fn write(&self, file: OutputFile) -> Result<()> {
        let (names, mut rows) = self.table();
        let mut table = TableWriter::new(file, names.into_iter())?;
        rows.try_for_each(|(time, values)| table.write_row(time, &values))?;
        table.finish()
    }

    /// The names of the file's columns after the time, and the time and the values of each row.
    pub(crate) fn table(&self) -> (Vec<String>, impl Iterator<Item = (f64, Vec<f64>)>) {
        let settings = self.fixed_values();
        let controls = self.controls.iter().map(|control| control.quantity.name().to_owned());
        let names = controls.chain(settings.iter().map(|(quantity, _)| format!("{}{quantity}", super::recording::SET)));
        let (names, steps) = (names.collect(), self.run.steps);
        let rows = (0..=steps).map(move |row| {
            let controls = self.controls.iter().map(|control| control.values[row.min(steps - 1)]);
            let time = self.scene.state.time + row as f64 * self.scene.params.timestep;
            (time, controls.chain(settings.iter().map(|(_, value)| *value)).collect())
        });
        (names, rows)
    }
}
