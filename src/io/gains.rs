//! Gains as JSON.

use std::io::Write;
use std::path::Path;

use ndarray::{Array, Array2, Dimension, IntoDimension};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::{OutputFile, read_text};
use crate::error::{Result, input_error};
use crate::{Gains, Model, Quantity};

/// The version of the format that this release writes and reads.
const FORMAT_VERSION: u32 = 1;

#[derive(Serialize, Deserialize)]
struct Stored {
    format_version: u32,
    controls: Vec<String>,
    /// None where there is no bound.
    bounds: Vec<[Option<f64>; 2]>,
    timestep: f64,
    set: Map<String, Value>,
    time: Vec<f64>,
    qpos: Vec<Vec<f64>>,
    qvel: Vec<Vec<f64>>,
    act: Vec<Vec<f64>>,
    u: Vec<Vec<f64>>,
    gains: Vec<Vec<Vec<f64>>>,
}

fn rows(array: ndarray::ArrayView2<f64>) -> Vec<Vec<f64>> {
    array.outer_iter().map(|row| row.to_vec()).collect()
}

/// Rows of one length as an array of this shape.
fn array<D: Dimension>(name: &str, rows: &[Vec<f64>], shape: impl IntoDimension<Dim = D>) -> Result<Array<f64, D>> {
    let is_even = rows.iter().all(|row| row.len() == rows[0].len());
    let array = Array::from_shape_vec(shape.into_dimension(), rows.concat()).ok().filter(|_| is_even);
    array.ok_or_else(|| input_error!("the rows of `{name}` differ in length; give the file as it was written"))
}

fn matrix(name: &str, rows: &[Vec<f64>]) -> Result<Array2<f64>> {
    array(name, rows, (rows.len(), rows.first().map_or(0, Vec::len)))
}

impl Gains {
    /// Reads the file that [`save`](Self::save) writes.
    pub fn load(model: &Model, path: impl AsRef<Path>) -> Result<Self> {
        Self::from_json(model, &read_text(&path)?).map_err(|error| error.at(path.as_ref().display()))
    }

    /// Writes JSON, in which each field is under its own name and `settings` under `set`. A bound that is infinite is null.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        self.write(OutputFile::create(path)?)
    }

    pub(crate) fn write(&self, mut file: OutputFile) -> Result<()> {
        writeln!(file, "{}", self.to_json()).map_err(|error| file.failure(error))?;
        file.commit()
    }

    pub(crate) fn to_json(&self) -> Value {
        serde_json::json!(Stored {
            format_version: FORMAT_VERSION,
            controls: self.controls.iter().map(|own| own.name.clone()).collect(),
            bounds: self.bounds.iter().map(|ends| ends.map(|end| end.is_finite().then_some(end))).collect(),
            timestep: self.timestep,
            set: self.settings.iter().map(|(quantity, value)| (quantity.name.clone(), Value::from(*value))).collect(),
            time: self.time.to_vec(),
            qpos: rows(self.qpos.view()),
            qvel: rows(self.qvel.view()),
            act: rows(self.act.view()),
            u: rows(self.u.view()),
            gains: self.gains.outer_iter().map(rows).collect(),
        })
    }

    pub(crate) fn from_json(model: &Model, text: &str) -> Result<Self> {
        let stored: Stored = serde_json::from_str(text).map_err(|error| {
            input_error!("these are not gains ({error}); give a file that `optimize --gains` wrote")
        })?;
        if stored.format_version != FORMAT_VERSION {
            return Err(input_error!("the format version is {}; read it with a later release", stored.format_version));
        }
        let setting = |(name, value): (&String, &Value)| {
            let value = value.as_f64().ok_or_else(|| input_error!("`{name}` is set to {value}; give a number"))?;
            Ok((Quantity::parse(model, name)?, value))
        };
        let (all, count) = (stored.gains.concat(), stored.gains.first().map_or(0, Vec::len));
        let gains = Self {
            controls: stored.controls.iter().map(|name| Quantity::parse(model, name)).collect::<Result<_>>()?,
            bounds: Vec::from_iter(
                stored.bounds.iter().map(|[min, max]| [min.unwrap_or(f64::NEG_INFINITY), max.unwrap_or(f64::INFINITY)]),
            ),
            qpos: matrix("qpos", &stored.qpos)?,
            qvel: matrix("qvel", &stored.qvel)?,
            act: matrix("act", &stored.act)?,
            u: matrix("u", &stored.u)?,
            gains: array("gains", &all, (stored.gains.len(), count, all.first().map_or(0, Vec::len)))?,
            timestep: stored.timestep,
            settings: stored.set.iter().map(setting).collect::<Result<_>>()?,
            time: stored.time.into(),
        };
        gains.check(model).map(|()| gains)
    }
}
