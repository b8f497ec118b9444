//! Tasks and plans.

use std::path::PathBuf;
use std::sync::Arc;

use numpy::PyReadonlyArray2;
use pyo3::prelude::*;

use super::fit::Recording;
use super::jobs;
use super::page::Page;
use super::scene::{Scene, parse};
use crate::cli::plan_output;
use crate::diagnostic::Diagnostic;
use crate::io::table::TableWriter;
use crate::io::{OutputFile, draw_from_json};
use crate::plan::regulate;
use crate::{Constraint, Cost, Decision, Measure, PlanOptions, Run, When};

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
    gradient_smoothing: Option<f64>,
    samples: Option<usize>,
    restarts: Option<usize>,
    seed: Option<u64>,
    start_from: Option<PyRef<'py, Recording>>,
    /// To replan: a scene in the new state, and the scene and the steps of the plan in `start_from`.
    after: Option<(PyRef<'py, Scene>, PyRef<'py, Scene>, usize)>,
}

/// A plan, which becomes a dict.
#[derive(IntoPyObject)]
struct Solved {
    /// The command's JSON and text.
    json: String,
    text: String,
    diagnostics: Vec<Diagnostic>,
    scene: Scene,
    /// The name and the bounds of each control.
    bounds: Vec<(String, [f64; 2])>,
    gain_weights: Vec<(String, f64)>,
    /// Those of the plan's file.
    header: Vec<String>,
    rows: Vec<Vec<f64>>,
    /// The cost and the violation at each iteration.
    history: Vec<[f64; 2]>,
    page: Page,
}

fn measure(of: &str, is_formula: bool) -> Measure {
    if is_formula { Measure::formula(of) } else { of.into() }
}

fn borrowed(values: &[(String, f64)]) -> Vec<(&str, f64)> {
    values.iter().map(|(name, value)| (name.as_str(), *value)).collect()
}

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

    fn seconds(&self) -> f64 {
        self.task.seconds()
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

    /// `more` says whether `of` is a formula, and gives any tolerance. The pickles of format 1 call it without.
    #[pyo3(signature = (of, is_squared, numbers, reference, at, more = (false, None)))]
    fn add_cost(
        &mut self,
        of: &str,
        is_squared: bool,
        numbers: [f64; 2],
        reference: Option<Vec<(f64, f64)>>,
        at: Vec<f64>,
        more: (bool, Option<f64>),
    ) -> PyResult<()> {
        let of = measure(of, more.0);
        let cost = if is_squared { Cost::squared(of) } else { Cost::linear(of) }.target(numbers[0]).weight(numbers[1]);
        Ok(self.task.add_cost(with(with(cost, reference, Cost::reference), more.1, Cost::tolerance).at(when(&at)))?)
    }

    #[pyo3(signature = (of, min, max, at, is_formula = false))]
    fn add_constraint(&mut self, of: &str, min: f64, max: f64, at: Vec<f64>, is_formula: bool) -> PyResult<()> {
        Ok(self.task.add_constraint(Constraint::new(measure(of, is_formula)).min(min).max(max).at(when(&at)))?)
    }

    fn add_scenario(&mut self, names: Vec<String>, values: Vec<f64>) -> PyResult<()> {
        let values = Vec::from_iter(parse(&self.task.scene().model, &names)?.into_iter().zip(values));
        Ok(self.task.add_scenario(&values)?)
    }

    fn add_waypoint(&mut self, time: f64, values: Vec<(String, f64)>) -> PyResult<()> {
        Ok(self.task.add_waypoint(time, &borrowed(&values))?)
    }

    fn solve(&self, py: Python, request: Request) -> PyResult<Solved> {
        let (mut task, began) = (self.task.clone(), std::time::Instant::now());
        let earlier = request.start_from.map(|own| own.bound_to(task.scene())?.as_controls(&task.scene().model));
        let earlier = earlier.transpose()?.unwrap_or_default();
        let mut options =
            with(self.options.clone(), request.method.map(|word| word.parse()).transpose()?, PlanOptions::method);
        options = with(options, request.max_iterations, PlanOptions::max_iterations);
        options = with(with(options, request.seed, PlanOptions::seed), request.samples, PlanOptions::samples);
        options =
            with(with(options, request.tolerance, PlanOptions::tolerance), request.restarts, PlanOptions::restarts);
        options = with(options, request.smoothing, PlanOptions::smoothing);
        options = with(options, request.gradient_smoothing, PlanOptions::gradient_smoothing);
        let after = request.after.map(|(now, then, steps)| (now.scene.state.clone(), then.scene.clone(), steps));
        let plan = jobs::run(py, |caller| {
            let options = options.stop_on(caller.stop.clone());
            let Some((state, scene, steps)) = after else {
                task.start_from(&earlier, earlier.settings());
                return task.optimize(&options);
            };
            task.replan_after(
                &state,
                (&scene, &Run::steps(steps).controls(earlier.clone())),
                earlier.settings(),
                &options,
            )
        })?;
        let (header, rows) = plan.table();
        let rows = rows.map(|(time, values)| [vec![time], values].concat()).collect();
        Ok(Solved {
            json: plan_output::to_json(&plan).to_string(),
            text: plan_output::describe(&plan, began.elapsed().as_secs_f64()),
            diagnostics: plan.diagnostics.clone(),
            scene: plan.scene.clone().into(),
            bounds: plan.controls.iter().map(|own| (own.quantity.name.clone(), own.bounds)).collect(),
            gain_weights: plan.gain_weights.clone(),
            header: ["time".to_owned()].into_iter().chain(header).collect(),
            rows,
            history: plan.history.iter().map(|own| [own.cost, own.max_violation]).collect(),
            page: Page::later(move || plan.to_html()),
        })
    }
}

/// It pickles as its scene and its JSON.
#[pyclass(frozen, module = "stiction._core")]
pub(super) struct Gains {
    scene: crate::Scene,
    pub gains: Arc<crate::Gains>,
}

#[pymethods]
impl Gains {
    #[new]
    fn new(scene: &Scene, json: &str) -> PyResult<Self> {
        Ok(Self { scene: scene.scene.clone(), gains: crate::Gains::from_json(&scene.scene.model, json)?.into() })
    }

    fn __getnewargs__(&self) -> (Scene, String) {
        (self.scene.clone().into(), self.json())
    }

    #[staticmethod]
    fn load(scene: &Scene, path: PathBuf) -> PyResult<Self> {
        Ok(Self { scene: scene.scene.clone(), gains: crate::Gains::load(&scene.scene.model, path)?.into() })
    }

    /// About the plan that has this scene, table and number of steps.
    #[staticmethod]
    fn about(
        py: Python,
        scene: &Scene,
        table: &Recording,
        steps: usize,
        bounds: Vec<(String, [f64; 2])>,
        weights: Vec<(String, f64)>,
    ) -> PyResult<Self> {
        let ((names, bounds), scene): ((Vec<_>, Vec<_>), _) = (bounds.into_iter().unzip(), scene.scene.clone());
        let controls = Vec::from_iter(parse(&scene.model, &names)?.into_iter().zip(bounds));
        let run = Run::steps(steps).controls(table.bound_to(&scene)?.as_controls(&scene.model)?);
        let settings = run.controls.settings().to_vec();
        let mut gains = jobs::run(py, |caller| {
            regulate(&scene, &run.stop_on(caller.stop.clone()), &controls, &borrowed(&weights))
        })?;
        gains.settings = settings;
        Ok(Self { scene, gains: gains.into() })
    }

    fn json(&self) -> String {
        self.gains.to_json().to_string()
    }

    fn control(&self, scene: &Scene) -> PyResult<Vec<f64>> {
        Ok(self.gains.control(&scene.scene.model, &scene.scene.state)?)
    }

    fn save(&self, path: PathBuf) -> PyResult<()> {
        Ok(self.gains.save(path)?)
    }
}

/// Sets of values by name, and warnings.
type Drawn = (Vec<Vec<(String, f64)>>, Vec<Diagnostic>);

/// Draws from the JSON of a fit.
#[pyfunction]
pub(super) fn draw(scene: &Scene, json: &str, count: usize, seed: u64) -> PyResult<Drawn> {
    let (draws, diagnostics) = draw_from_json(&scene.scene.model, json, count, seed)?;
    Ok((
        draws.into_iter().map(|all| all.into_iter().map(|(own, value)| (own.name, value)).collect()).collect(),
        diagnostics,
    ))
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
