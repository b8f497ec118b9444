//! Rollouts and their derivatives, for a batch. Each function returns a tuple for each member.

use ndarray::{Array1, Array2, s};
use num_dual::Dual64;
use numpy::{IntoPyArray, PyArray1, PyArray2, PyReadonlyArray2, PyReadonlyArray3};
use pyo3::prelude::*;

use super::batch::{Batch, Described, owned, part};
use super::packed;
use super::scene::parse;
use crate::diagnostic::Diagnostic;
use crate::diff::{Seeds, onto_positions};
use crate::error::{Error, Result, input_error};
use crate::model::quantity::Role;
use crate::{GradientCheck, Mode, Quantity, Scene, Term, Workspace, assign, read, step};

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

fn refuse_unless_held(batch: &Batch) -> Result<()> {
    match batch.inputs.iter().find(|input| !input.is_held_input()) {
        Some(input) => Err(input_error!("there is no derivative by `{input}` at each step; drive the body by joints")),
        None => Ok(()),
    }
}

/// The weighted sum; its derivatives by the start's numbers, by the start in the tangent space, by the controls and by
/// `wrt`; and warnings.
type Pulled<'py> = (f64, Vector<'py>, Vector<'py>, Matrix<'py>, Vector<'py>, Vec<Diagnostic>);

/// `weights` are on the rows of [`rollout`]. With states, `wrt` are parameters that the batch sets.
#[pyfunction]
pub(super) fn pull<'py>(
    py: Python<'py>,
    batch: Described,
    of: Vec<String>,
    with_states: bool,
    wrt: Vec<String>,
    weights: PyReadonlyArray3<f64>,
) -> PyResult<Vec<Pulled<'py>>> {
    let (batch, weights) = (Batch::new(&batch)?, owned(&weights));
    refuse_unless_held(&batch)?;
    let model = &batch.scene.model;
    let (of, wrt, first) = (parse(model, &of)?, parse(model, &wrt)?, if with_states { packed::size(model) } else { 0 });
    let members = batch.each(py, true, |index, scene, run| {
        let weights = part(&weights, index);
        let terms = weights.slice_move(s![.., first..]);
        let terms = terms.indexed_iter().filter(|(_, weight)| **weight != 0.0);
        let terms = Vec::from_iter(terms.map(|((step, column), &weight)| Term::new(step, of[column].clone(), weight)));
        let seeds =
            Seeds { states: with_states.then(|| weights.slice_move(s![.., ..first])), are_assigned: with_states };
        let found = scene.reverse_by_inputs(&run, &terms, &wrt, &batch.inputs, seeds)?;
        let given =
            batch.start.as_ref().map_or_else(|| scene.state.qpos.clone(), |(numbers, _)| part(numbers, index).to_vec());
        let by_state = found.by_state.to_vec();
        Ok(([onto_positions(model, &given, &by_state), by_state[model.nv()..].to_vec()].concat(), found))
    })?;
    Ok(Vec::from_iter(members.into_iter().map(|(by_numbers, own)| {
        let [by_numbers, by_state, by_quantity] =
            [Array1::from(by_numbers), own.by_state, own.by_quantity].map(|x| x.into_pyarray(py));
        (own.value, by_numbers, by_state, own.by_control.into_pyarray(py), by_quantity, own.diagnostics)
    })))
}

/// The change of the rows of [`rollout`], with states, for a change of the start's numbers, the controls and the values.
#[pyfunction]
pub(super) fn push<'py>(
    py: Python<'py>,
    batch: Described,
    of: Vec<String>,
    changes: (PyReadonlyArray2<f64>, PyReadonlyArray3<f64>, PyReadonlyArray2<f64>),
) -> PyResult<Vec<(Matrix<'py>,)>> {
    let (batch, changes) = (Batch::new(&batch)?, (owned(&changes.0), owned(&changes.1), owned(&changes.2)));
    refuse_unless_held(&batch)?;
    let (model, of) = (&batch.scene.model, parse(&batch.scene.model, &of)?);
    let (numbers, _) = batch.start.as_ref().ok_or_else(|| input_error!("a start is needed"))?;
    let members = batch.each(py, true, |index, Scene { params, state: plain, .. }, run| {
        let (mut params, mut state, mut work) = (params.cast(), plain.cast(), Workspace::new(model));
        let dual = |(&value, &change): (&f64, &f64)| Dual64::new(value, change);
        let values = part(&batch.values, index).into_iter().zip(part(&changes.2, index)).map(dual);
        assign(model, &mut params, &mut state, &Vec::from_iter(batch.set.iter().cloned().zip(values)))?;
        let start = Vec::from_iter(part(numbers, index).into_iter().zip(part(&changes.0, index)).map(dual));
        packed::set_numbers(model, &start, &mut state)?;
        let slots = state.qpos.iter_mut().chain(&mut state.qvel).chain(&mut state.act);
        slots.zip(packed::numbers(&plain)).for_each(|(slot, exact)| slot.re = exact);
        state.memory = plain.memory;

        let width = packed::size(model) + of.len();
        let (mut rows, controls, changes) =
            (table(run.steps, width)?, part(&batch.controls, index), part(&changes.1, index));
        for instant in 0..=run.steps {
            run.stop.check()?;
            for (column, input) in batch.inputs.iter().enumerate().filter(|_| instant < run.steps) {
                *state.input_mut(model, &input.target) =
                    dual((&controls[(instant, column)], &changes[(instant, column)]));
            }
            rows.extend(packed::numbers(&state).chain(read(model, &params, &state, &mut work, &of)?).map(|x| x.eps));
            if instant < run.steps {
                step(model, &params, &mut state, &mut work)?;
            }
        }
        shaped(rows, run.steps, width)
    })?;
    Ok(members.into_iter().map(|rows| (rows.into_pyarray(py),)).collect())
}

/// Refuses names that are not parameters, and inputs that have no derivative at each step.
#[pyfunction]
pub(super) fn check_differentiable(batch: Described) -> PyResult<()> {
    let batch = Batch::new(&batch)?;
    let is_parameter = |own: &&Quantity| own.role(&batch.scene.model) == Role::Parameter;
    match batch.set.iter().find(|own| !is_parameter(own)) {
        Some(other) => Err(input_error!("`{other}` is not a parameter; give it in the state or as a control").into()),
        None => Ok(refuse_unless_held(&batch)?),
    }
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

#[pyfunction]
pub(super) fn check(
    py: Python,
    batch: Described,
    of: Vec<String>,
    wrt: Vec<String>,
    tolerance: f64,
) -> PyResult<Vec<Checked>> {
    let batch = Batch::new(&batch)?;
    let (of, wrt) = (parse(&batch.scene.model, &of)?, parse(&batch.scene.model, &wrt)?);
    batch.each(py, false, |_, scene, run| {
        let report = GradientCheck::new().tolerance(tolerance).scene(&scene, &run, &of, &wrt)?;
        let entries = report
            .entries
            .into_iter()
            .map(|own| (own.of, own.wrt, own.derivative, own.difference, own.error, own.verdict.word()));
        Ok((report.passed, report.max_error, entries.collect(), report.diagnostics))
    })
}
