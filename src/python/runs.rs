//! Rollouts and their derivatives, for a batch. Each function returns a tuple for each member.

use std::sync::Arc;

use ndarray::{Array2, ArrayView2};
use numpy::{IntoPyArray, PyArray1, PyArray2, PyReadonlyArray2, PyReadonlyArray3};
use pyo3::prelude::*;

use super::batch::{Batch, Described, owned, part};
use super::jobs::{self, Caller};
use super::packed;
use super::scene::parse;
use crate::diagnostic::Diagnostic;
use crate::error::{Error, Result, input_error};
use crate::{GradientCheck, Mode, RunCost, Term};

type Vector<'py> = Bound<'py, PyArray1<f64>>;
type Matrix<'py> = Bound<'py, PyArray2<f64>>;

/// Room for a row at each instant of a run.
fn table(steps: usize, width: usize) -> Result<Vec<f64>> {
    let mut rows = Vec::new();
    let length = steps.checked_add(1).and_then(|count| count.checked_mul(width));
    let too_many =
        || input_error!("there is no memory for {steps} rows of {width} numbers; take fewer steps, or read less");
    length.and_then(|length| rows.try_reserve_exact(length).ok()).ok_or_else(too_many)?;
    Ok(rows)
}

fn shaped(rows: Vec<f64>, steps: usize, width: usize) -> Result<Array2<f64>> {
    Array2::from_shape_vec((steps + 1, width), rows).map_err(|error| Error::Run(error.to_string()))
}

/// The rows, which hold the state if `with_states` and then `of`; the final state, its memory, the times of the start
/// and of a step; the steps that did not converge; and warnings.
type Rolled<'py> = (Matrix<'py>, Vector<'py>, Bound<'py, PyArray1<i32>>, [f64; 2], usize, Vec<Diagnostic>);

#[pyfunction]
pub(super) fn rollout<'py>(
    py: Python<'py>,
    batch: Described,
    of: Vec<String>,
    with_states: bool,
) -> PyResult<Vec<Rolled<'py>>> {
    let batch = Batch::new(&batch)?;
    let (model, of) = (&batch.scene.model, parse(&batch.scene.model, &of)?);
    let width = of.len() + if with_states { packed::size(model) } else { 0 };
    let members = batch.each(py, true, |_, scene, run| {
        let mut rows = table(run.steps, width)?;
        let summary = scene.observed(&run, false, &mut |sample| {
            rows.extend(packed::numbers(sample.state()).filter(|_| with_states));
            rows.extend(if of.is_empty() { Vec::new() } else { sample.read(&of)? });
            Ok(())
        })?;
        Ok((shaped(rows, run.steps, width)?, [scene.state.time, scene.params.timestep], summary))
    })?;
    Ok(Vec::from_iter(members.into_iter().map(|(rows, times, summary)| {
        let end = &summary.end.state;
        let (numbers, memory) =
            (PyArray1::from_iter(py, packed::numbers(end)), packed::pack(model, end).into_pyarray(py));
        (rows.into_pyarray(py), numbers, memory, times, summary.unconverged_steps, summary.diagnostics)
    })))
}

/// The weighted sum; its derivatives by the start in the tangent space, by the controls and by `wrt`; and warnings.
type Pulled<'py> = (f64, Vector<'py>, Matrix<'py>, Vector<'py>, Vec<Diagnostic>);

/// `weights` are on the rows of [`rollout`], without states.
#[pyfunction]
pub(super) fn pull<'py>(
    py: Python<'py>,
    batch: Described,
    of: Vec<String>,
    wrt: Vec<String>,
    weights: PyReadonlyArray3<f64>,
) -> PyResult<Vec<Pulled<'py>>> {
    let (batch, weights) = (Batch::new(&batch)?, owned(&weights));
    batch.refuse_unless_held()?;
    let (of, wrt) = (parse(&batch.scene.model, &of)?, parse(&batch.scene.model, &wrt)?);
    let members = batch.each(py, true, |index, scene, run| {
        let weights = part(&weights, index);
        let terms = weights.indexed_iter().filter(|(_, weight)| **weight != 0.0);
        let terms = Vec::from_iter(terms.map(|((step, column), &weight)| Term::new(step, of[column].clone(), weight)));
        scene.reverse_by_inputs(&run, &terms, &wrt, &batch.inputs)
    })?;
    Ok(Vec::from_iter(members.into_iter().map(|own| {
        let [by_state, by_quantity] = [own.by_state, own.by_quantity].map(|x| x.into_pyarray(py));
        (own.value, by_state, own.by_control.into_pyarray(py), by_quantity, own.diagnostics)
    })))
}

#[pyfunction]
pub(super) fn grad<'py>(
    py: Python<'py>,
    batch: Described,
    of: Vec<String>,
    wrt: Vec<String>,
    is_reverse: Option<bool>,
) -> PyResult<Vec<(Vector<'py>, Matrix<'py>, Vec<Diagnostic>)>> {
    let batch = Batch::new(&batch)?;
    let (of, wrt) = (parse(&batch.scene.model, &of)?, parse(&batch.scene.model, &wrt)?);
    let members = batch.each(py, false, |_, scene, run| match is_reverse {
        Some(is_reverse) => scene.grad_in(if is_reverse { Mode::Reverse } else { Mode::Forward }, &run, &of, &wrt),
        None => scene.grad(&run, &of, &wrt),
    })?;
    Ok(members
        .into_iter()
        .map(|own| (own.values.into_pyarray(py), own.derivatives.into_pyarray(py), own.diagnostics))
        .collect())
}

/// By the state, the controls and `wrt`; and whether the step converged.
#[pyfunction]
pub(super) fn jacobians<'py>(
    py: Python<'py>,
    batch: Described,
    wrt: Vec<String>,
) -> PyResult<Vec<(Matrix<'py>, Matrix<'py>, Matrix<'py>, bool)>> {
    let batch = Batch::new(&batch)?;
    let wrt = parse(&batch.scene.model, &wrt)?;
    let members = batch.each(py, false, |_, mut scene, run| {
        run.controls.starting_at(scene.state.time).apply(&scene.model, &scene.params, &mut scene.state, 0)?;
        scene.jacobians(&wrt)
    })?;
    Ok(Vec::from_iter(members.into_iter().map(|own| {
        let [by_state, by_control, by_quantity] =
            [own.by_state, own.by_control, own.by_quantity].map(|x| x.into_pyarray(py));
        (by_state, by_control, by_quantity, own.report.converged)
    })))
}

/// Each entry's two names, derivative, difference, error and verdict.
type Entries = Vec<(String, String, f64, f64, f64, &'static str)>;

/// Whether it passed, the largest error, the entries and the warnings.
type Checked = (bool, f64, Entries, Vec<Diagnostic>);

/// A `stiction._check.Cost`, whose methods the caller runs.
struct Cost<'a>(&'a Caller, Arc<Py<PyAny>>);

impl RunCost for Cost<'_> {
    fn value(&self, rows: ArrayView2<f64>) -> f64 {
        let (cost, rows) = (self.1.clone(), rows.to_owned());
        self.0.ask(move |py| cost.call_method1(py, "value", (rows.into_pyarray(py),))?.extract(py)).unwrap_or(f64::NAN)
    }

    fn slopes(&self, rows: ArrayView2<f64>) -> Array2<f64> {
        let (cost, rows) = (self.1.clone(), rows.to_owned());
        let slopes = self.0.ask(move |py| {
            let slopes = cost.call_method1(py, "slopes", (rows.into_pyarray(py),))?;
            Ok(owned(&slopes.extract::<PyReadonlyArray2<f64>>(py)?))
        });
        slopes.unwrap_or_default()
    }
}

/// The check of the batch's first member. A cost is checked by its controls too.
#[pyfunction]
pub(super) fn check(
    py: Python,
    batch: Described,
    of: Vec<String>,
    wrt: Vec<String>,
    tolerance: f64,
    cost: Option<Py<PyAny>>,
) -> PyResult<Checked> {
    let (batch, check) = (Batch::new(&batch)?, GradientCheck::new().tolerance(tolerance));
    let (of, wrt, cost) = (parse(&batch.scene.model, &of)?, parse(&batch.scene.model, &wrt)?, cost.map(Arc::new));
    let report = jobs::run(py, |caller| {
        let (scene, run) = batch.member(0)?;
        let inputs = Vec::from_iter(run.controls.inputs().iter().filter(|own| own.is_held_input()).cloned());
        let run = run.stop_on(caller.stop.clone());
        match &cost {
            Some(cost) => check.cost(&scene, &run, &Cost(caller, cost.clone()), &of, &wrt, &inputs),
            None => check.scene(&scene, &run, &of, &wrt),
        }
    })?;
    let entries = report.entries.into_iter();
    let entries = entries.map(|own| (own.of, own.wrt, own.derivative, own.difference, own.error, own.verdict.word()));
    Ok((report.passed, report.max_error, entries.collect(), report.diagnostics))
}
