//! The members of a batch of runs, as Python describes them.

use std::sync::Arc;

use ndarray::{Array, Array2, Array3, ArrayView, Axis, Dimension, RemoveAxis};
use numpy::{Element, PyReadonlyArray, PyReadonlyArray2, PyReadonlyArray3};
use pyo3::prelude::*;
use rayon::prelude::*;

use super::scene::{is_short, parse};
use super::{fit, guarded, jobs, packed, plan, scene};
use crate::error::{Result, input_error};
use crate::model::quantity::Role;
use crate::{Controls, Gains, Quantity, Run, Scene, assign};

/// The attributes of a `stiction._batch.Batch`. Each array has a row for each member, or one for all.
#[derive(FromPyObject)]
pub(super) struct Described<'py> {
    scene: PyRef<'py, scene::Scene>,
    size: usize,
    /// The index of its first member in the user's batch; None if the user gave no batch.
    first: Option<usize>,
    steps: usize,
    start: Option<(PyReadonlyArray2<'py, f64>, PyReadonlyArray2<'py, i32>)>,
    names: Vec<String>,
    values: PyReadonlyArray2<'py, f64>,
    inputs: Vec<String>,
    controls: PyReadonlyArray3<'py, f64>,
    table: Option<PyRef<'py, fit::Recording>>,
    gains: Option<PyRef<'py, plan::Gains>>,
}

/// The same, in memory that Python cannot change.
pub(super) struct Batch {
    pub scene: Scene,
    pub size: usize,
    first: Option<usize>,
    pub steps: usize,
    pub start: Option<(Array2<f64>, Array2<i32>)>,
    pub set: Vec<Quantity>,
    pub values: Array2<f64>,
    pub inputs: Vec<Quantity>,
    pub controls: Array3<f64>,
    table: Option<Controls>,
    gains: Option<Arc<Gains>>,
}

pub(super) fn owned<T: Element + Copy, D: Dimension>(array: &PyReadonlyArray<T, D>) -> Array<T, D> {
    array.as_array().as_standard_layout().into_owned()
}

/// A member's part of an array that has a row for each member, or one for all.
pub(super) fn part<T, D: RemoveAxis>(array: &Array<T, D>, member: usize) -> ArrayView<'_, T, D::Smaller> {
    array.index_axis(Axis(0), member.min(array.len_of(Axis(0)).saturating_sub(1)))
}

impl Batch {
    pub fn new(described: &Described) -> Result<Self> {
        let Described { size, first, steps, .. } = *described;
        Run::check_length(steps as f64)?;
        let scene = described.scene.scene.clone();
        let (set, inputs) = (parse(&scene.model, &described.names)?, parse(&scene.model, &described.inputs)?);
        for (index, input) in inputs.iter().enumerate() {
            if input.role(&scene.model) != Role::Input {
                let remedy = "choose an actuator's `.u`, a joint's `.tau` or a body's `.fx` to `.tz`";
                return Err(input_error!("`{input}` cannot be a control; {remedy}"));
            }
            if inputs[..index].iter().any(|other| other.target == input.target) {
                return Err(input_error!("`{input}` is among the controls twice; keep one"));
            }
        }
        let table = described.table.as_ref().map(|own| own.bound_to(&scene)?.as_controls(&scene.model)).transpose()?;
        let start = described.start.as_ref().map(|(numbers, memory)| (owned(numbers), owned(memory)));
        let (values, controls) = (owned(&described.values), owned(&described.controls));
        let gains = described.gains.as_ref().map(|own| own.gains.clone());
        Ok(Self { scene, size, first, steps, start, set, values, inputs, controls, table, gains })
    }

    /// Refuses inputs that have no derivative at each step.
    pub fn refuse_unless_held(&self) -> Result<()> {
        match self.inputs.iter().find(|input| !input.is_held_input()) {
            Some(input) => {
                Err(input_error!("there is no derivative by `{input}` at each step; drive the body by joints"))
            }
            None => Ok(()),
        }
    }

    /// The state applies first, then a table's `set` columns, then the values.
    pub fn member(&self, index: usize) -> Result<(Scene, Run)> {
        let mut scene = self.scene.clone();
        let Scene { model, params, state, .. } = &mut scene;
        if let Some((numbers, memory)) = &self.start {
            packed::unpack(model, &part(numbers, index).to_vec(), &part(memory, index).to_vec(), state)?;
        }
        let mut values = self.table.as_ref().map_or(Vec::new(), |table| table.settings().to_vec());
        values.extend(self.set.iter().cloned().zip(part(&self.values, index).iter().copied()));
        assign(model, params, state, &values)?;
        let controls = match &self.table {
            Some(table) => table.clone(),
            None if self.inputs.is_empty() => Controls::default(),
            None => {
                let rows = part(&self.controls, index);
                let times = Vec::from_iter((0..rows.nrows()).map(|step| state.time + step as f64 * params.timestep));
                let columns =
                    Vec::from_iter(self.inputs.iter().cloned().zip(rows.columns().into_iter().map(|own| own.to_vec())));
                Controls::from_columns(model, "", &times, &columns, |row| format!("step {row}"))?
            }
        };
        Ok((scene, Run { gains: self.gains.clone(), ..Run::steps(self.steps).controls(controls) }))
    }

    /// Does a job for each member, in parallel. The error is that of the first member that fails.
    ///
    /// `is_serial` promises that the job uses no threads, so that a short one can stay on the caller's.
    pub fn each<R: Send>(
        &self,
        py: Python,
        is_serial: bool,
        job: impl Fn(usize, Scene, Run) -> Result<R> + Sync,
    ) -> PyResult<Vec<R>> {
        let one = |index: usize, stop: crate::stop::Stop| {
            let result = stop
                .check()
                .and_then(|()| self.member(index))
                .and_then(|(scene, run)| job(index, scene, Run { stop, ..run }));
            result.map_err(|error| {
                self.first.map_or(error.clone(), |first| error.at(format_args!("member {}", first + index)))
            })
        };
        if is_serial && self.size == 1 && is_short(&self.scene.model, self.steps) {
            return Ok(vec![guarded(|| one(0, Default::default()))?]);
        }
        jobs::run(py, |caller| {
            let members = (0..self.size).into_par_iter().with_max_len(1);
            let results = members.map(|index| one(index, crate::stop::Stop(Some(caller.stop.clone()))));
            results.collect::<Vec<_>>().into_iter().collect()
        })
    }
}
