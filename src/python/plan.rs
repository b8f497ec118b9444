//! Tasks and plans.

use std::path::PathBuf;

use numpy::PyReadonlyArray2;
use pyo3::prelude::*;

use super::fit::Recording;
use super::jobs;
use super::page::Page;
use super::scene::Scene;
use crate::cli::plan_output;
use crate::diagnostic::Diagnostic;
use crate::io::OutputFile;
use crate::io::table::TableWriter;
use crate::{Constraint, Cost, Decision, PlanOptions, When};

#[pyclass(module = "stiction._core")]
pub(super) struct Task {
    task: crate::Task,
    options: PlanOptions,
}

/// No times for the end, and three for the whole run.
fn when(times: &[f64]) -> When {
    match *times {
        [] => When::End,
        [time] => When::Time(time),
        [from, to] => When::Between(from, to),
        _ => When::Throughout,
    }
}

/// Applies a setter, if there is a value for it.
fn with<T, V>(thing: T, value: Option<V>, set: fn(T, V) -> T) -> T {
    value.into_iter().fold(thing, set)
}

/// The attributes of a `stiction._optimize.Request`.
#[derive(FromPyObject)]
struct Request<'py> {
    method: Option<String>,
    max_iterations: Option<usize>,
    tolerance: Option<f64>,
    smoothing: Option<f64>,
    restarts: Option<usize>,
    seed: Option<u64>,
    start_from: Option<PyRef<'py, Recording>>,
}

/// The command's JSON and text, the warnings, the scene, the names of the controls, the header and rows of the plan's file, the cost and the
/// violation at each iteration, and the page.
type Solved = (String, String, Vec<Diagnostic>, Scene, Vec<String>, Vec<String>, Vec<Vec<f64>>, Vec<[f64; 2]>, Page);

#[pymethods]
impl Task {
    #[new]
    fn new(scene: &Scene, seconds: f64) -> PyResult<Self> {
        Ok(Self { task: crate::Task::new(scene.scene.clone(), seconds)?, options: PlanOptions::default() })
    }

    #[staticmethod]
    fn load(py: Python, path: PathBuf) -> PyResult<Self> {
        jobs::run(py, |_| crate::Task::load(path).map(|(task, options)| Self { task, options }))
    }

    fn scene(&self) -> Scene {
        self.task.scene().clone().into()
    }

    fn add_decision(
        &mut self,
        name: &str,
        is_control: bool,
        numbers: [Option<f64>; 3],
        knots: Option<usize>,
    ) -> PyResult<()> {
        let decision = with(with(Decision::new(name), numbers[0], Decision::start), numbers[1], Decision::min);
        let decision = with(with(decision, numbers[2], Decision::max), knots, Decision::knots);
        Ok(if is_control { self.task.add_control(decision) } else { self.task.add_variable(decision) }?)
    }

    fn add_cost(
        &mut self,
        of: &str,
        is_squared: bool,
        numbers: [f64; 2],
        reference: Option<Vec<(f64, f64)>>,
        at: Vec<f64>,
    ) -> PyResult<()> {
        let cost = if is_squared { Cost::squared(of) } else { Cost::linear(of) }.target(numbers[0]).weight(numbers[1]);
        Ok(self.task.add_cost(with(cost, reference, Cost::reference).at(when(&at)))?)
    }

    fn add_constraint(&mut self, of: &str, min: f64, max: f64, at: Vec<f64>) -> PyResult<()> {
        Ok(self.task.add_constraint(Constraint::new(of).min(min).max(max).at(when(&at)))?)
    }

    fn solve(&self, py: Python, request: Request) -> PyResult<Solved> {
        let (mut task, began) = (self.task.clone(), std::time::Instant::now());
        if let Some(earlier) = &request.start_from {
            let controls = earlier.bound_to(task.scene())?.as_controls(&task.scene().model)?;
            task.start_from(&controls, controls.settings());
        }
        let options =
            with(self.options.clone(), request.method.map(|word| word.parse()).transpose()?, PlanOptions::method);
        let options =
            with(with(options, request.max_iterations, PlanOptions::max_iterations), request.seed, PlanOptions::seed);
        let options =
            with(with(options, request.tolerance, PlanOptions::tolerance), request.restarts, PlanOptions::restarts);
        let options = with(options, request.smoothing, PlanOptions::smoothing);
        let plan = jobs::run(py, |caller| task.optimize(&options.stop_on(caller.stop.clone())))?;
        let (json, text) =
            (plan_output::to_json(&plan).to_string(), plan_output::describe(&plan, began.elapsed().as_secs_f64()));
        let names = plan.controls.iter().map(|own| own.quantity.name.clone()).collect();
        let (header, rows) = plan.table();
        let (header, rows) = (
            ["time".to_owned()].into_iter().chain(header).collect(),
            rows.map(|(time, values)| [vec![time], values].concat()).collect(),
        );
        let history = plan.history.iter().map(|own| [own.cost, own.max_violation]).collect();
        Ok((
            json,
            text,
            plan.diagnostics.clone(),
            plan.scene.clone().into(),
            names,
            header,
            rows,
            history,
            Page::later(move || plan.to_html()),
        ))
    }
}

/// Writes a CSV file whose first column is the time.
#[pyfunction]
pub(super) fn write_table(path: PathBuf, header: Vec<String>, rows: PyReadonlyArray2<f64>) -> PyResult<()> {
    let mut table = TableWriter::new(OutputFile::create(path)?, header.into_iter().skip(1))?;
    for row in rows.as_array().outer_iter() {
        if let Some((time, values)) = row.to_vec().split_first() {
            table.write_row(*time, values)?;
        }
    }
    Ok(table.finish()?)
}
