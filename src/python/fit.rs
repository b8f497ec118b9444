//! Recordings and fits.

use std::path::PathBuf;
use std::sync::Arc;

use numpy::{IntoPyArray, PyArray1, PyReadonlyArray1, ToPyArray};
use pyo3::prelude::*;
use rayon::prelude::*;

use super::jobs::{self, Caller};
use super::page::Page;
use super::scene::{Scene, UrdfOptions, load_options, parse};
use crate::cli::fit_output;
use crate::diagnostic::Diagnostic;
use crate::error::{Error, Result, input_error};
use crate::identify::farm::{self, Farm};
use crate::{FitOptions, Quantity, RecordingOptions, Unknown};

type Vector<'py> = Bound<'py, PyArray1<f64>>;

/// The name, the times, the lines of the rows, the columns, what it sets, and its warnings.
type Parts<V> = (String, V, Vec<u64>, Vec<(String, V)>, Vec<(String, f64)>, Vec<String>);

/// A recording that names its quantities, so that it pickles without a model.
#[pyclass(frozen, module = "stiction._core")]
pub(super) struct Recording {
    parts: Parts<Vec<f64>>,
    has_bare_times: bool,
}

impl From<crate::Recording> for Recording {
    fn from(own: crate::Recording) -> Self {
        let columns = own.columns.into_iter().map(|(quantity, values)| (quantity.name, values)).collect();
        let settings = own.settings.into_iter().map(|(quantity, value)| (quantity.name, value)).collect();
        Self {
            parts: (own.name, own.times, own.lines, columns, settings, own.warnings),
            has_bare_times: own.has_bare_times,
        }
    }
}

/// One column of a table.
#[derive(FromPyObject)]
enum Cells<'py> {
    Numbers(PyReadonlyArray1<'py, f64>),
    Text(Vec<String>),
}

impl Cells<'_> {
    /// The shortest decimals of a float read back to its bits, and are what its file held.
    fn into_text(self) -> Vec<String> {
        match self {
            Self::Numbers(numbers) => numbers.as_array().iter().map(|value| format!("{value:?}")).collect(),
            Self::Text(cells) => cells,
        }
    }
}

/// The renamed columns, the rate and the span.
type Reading = (Vec<(String, String)>, Option<f64>, Option<(f64, f64)>);

fn reading((columns, rate, span): Reading) -> RecordingOptions {
    let options = RecordingOptions::timed(rate, span.map(<[f64; 2]>::from));
    columns.into_iter().fold(options, |options, (theirs, ours)| options.column(&theirs, &ours))
}

impl Recording {
    pub fn bound_to(&self, scene: &crate::Scene) -> Result<crate::Recording> {
        let (name, times, lines, columns, settings, warnings) = self.parts.clone();
        let mut recording = crate::Recording::with_lines(&name, times, lines)?;
        for (name, values) in columns {
            recording = recording.column(Quantity::parse(&scene.model, &name)?, values)?;
        }
        for (name, value) in settings {
            recording.settings.push((Quantity::parse(&scene.model, &name)?, value));
        }
        (recording.warnings, recording.has_bare_times) = (warnings, self.has_bare_times);
        Ok(recording)
    }
}

#[pymethods]
impl Recording {
    #[new]
    #[pyo3(signature = (parts, has_bare_times = false))]
    fn new(parts: Parts<PyReadonlyArray1<f64>>, has_bare_times: bool) -> Self {
        let columns = parts.3.into_iter().map(|(name, values)| (name, values.as_array().to_vec())).collect();
        Self { parts: (parts.0, parts.1.as_array().to_vec(), parts.2, columns, parts.4, parts.5), has_bare_times }
    }

    fn __getnewargs__<'py>(&self, py: Python<'py>) -> (Parts<Vector<'py>>, bool) {
        let (name, times, lines, columns, settings, warnings) = &self.parts;
        let columns = columns.iter().map(|(name, values)| (name.clone(), values.to_pyarray(py))).collect();
        (
            (name.clone(), times.to_pyarray(py), lines.clone(), columns, settings.clone(), warnings.clone()),
            self.has_bare_times,
        )
    }

    /// A file, or those of a folder.
    #[staticmethod]
    fn load(py: Python, scene: &Scene, path: PathBuf, options: Reading) -> PyResult<Vec<Self>> {
        let (model, options) = (&scene.scene.model, reading(options));
        let all = jobs::run(py, |_| match path.is_dir() {
            true => crate::Recording::load_all_with(model, [path], &options),
            false => Ok(vec![crate::Recording::load_any(model, &path, &options)?]),
        })?;
        Ok(all.into_iter().map(Self::from).collect())
    }

    #[staticmethod]
    fn from_table(scene: &Scene, name: &str, table: Vec<(String, Cells)>, options: Reading) -> PyResult<Self> {
        let table = Vec::from_iter(table.into_iter().map(|(header, values)| (header, values.into_text())));
        Ok(super::guarded(|| crate::Recording::from_table(&scene.scene.model, name, &table, &reading(options)))?.into())
    }
}

/// A Python function that does jobs elsewhere.
struct Delegate {
    caller: Caller,
    function: Arc<Py<PyAny>>,
}

/// Numbers, or whether an error is of the input with its text.
#[derive(FromPyObject)]
enum Answer<'py> {
    Numbers(PyReadonlyArray1<'py, f64>),
    Failure(bool, String),
}

impl Farm for Delegate {
    fn run(&self, jobs: Vec<(usize, String)>) -> Vec<Result<Vec<f64>>> {
        let function = self.function.clone();
        let answers = self.caller.ask(move |py| {
            let answers: Vec<Answer> = function.bind(py).call1((jobs,))?.extract()?;
            Ok(Vec::from_iter(answers.into_iter().map(|answer| match answer {
                Answer::Numbers(numbers) => Ok(numbers.as_array().to_vec()),
                Answer::Failure(true, text) => Err(Error::Input(text)),
                Answer::Failure(false, text) => Err(Error::Run(text)),
            })))
        });
        answers.unwrap_or_default()
    }
}

/// Does the jobs that a fit handed out.
#[pyfunction]
pub(super) fn work<'py>(
    py: Python<'py>,
    scene: &Scene,
    jobs: Vec<(PyRef<Recording>, String)>,
) -> PyResult<Vec<Bound<'py, PyAny>>> {
    let (scene, jobs) = (&scene.scene, Vec::from_iter(jobs.iter().map(|(recording, job)| (&**recording, job))));
    let work = |(recording, job): &(&Recording, &String)| farm::work(scene, &recording.bound_to(scene)?, job);
    let answers: Vec<_> = jobs::run(py, |_| jobs.par_iter().map(work).collect())?;
    let convert = |answer: Result<Vec<f64>>| match answer {
        Ok(numbers) => Ok(numbers.into_pyarray(py).into_any()),
        Err(error) => Ok((matches!(error, Error::Input(_)), error.to_string()).into_pyobject(py)?.into_any()),
    };
    answers.into_iter().map(convert).collect()
}

/// The attributes of a `stiction._identify.Request`.
#[derive(FromPyObject)]
pub(super) struct Request {
    unknowns: Vec<String>,
    ties: Vec<String>,
    candidates: Vec<String>,
    priors: Vec<(String, f64, f64)>,
    noise: Vec<(String, f64)>,
    holdout: f64,
    use_velocities: bool,
    read_before_command: bool,
    max_iterations: usize,
    farm: Option<Py<PyAny>>,
}

/// The command's JSON and text, the warnings, the names of the scene's own parameters, and the page.
type Fitted = (String, String, Vec<Diagnostic>, Vec<String>, Page);

#[pyfunction]
pub(super) fn identify(
    py: Python,
    scene: &Scene,
    recordings: Vec<PyRef<Recording>>,
    request: Request,
) -> PyResult<Fitted> {
    let scene = scene.scene.clone();
    let recordings = recordings.iter().map(|own| own.bound_to(&scene)?.long_enough()).collect::<Result<Vec<_>>>()?;
    let each = |texts: &[String]| -> Result<Vec<Unknown>> {
        Ok(texts.iter().map(|text| Unknown::parse_all(&scene.model, text)).collect::<Result<Vec<_>>>()?.concat())
    };
    let (mut unknowns, mut candidates) = (each(&request.unknowns)?, each(&request.candidates)?);
    for text in &request.ties {
        unknowns.push(Unknown::parse_tie(&scene.model, text)?);
    }
    for (name, mean, deviation) in request.priors {
        if !Unknown::give_prior(unknowns.iter_mut().chain(&mut candidates), &scene.model, &name, (mean, deviation))? {
            return Err(input_error!("`{name}` has a prior, but is not fitted; add it to `fit`").into());
        }
    }
    let options = FitOptions::default()
        .holdout(request.holdout)
        .use_velocities(request.use_velocities)
        .read_before_command(request.read_before_command);
    let mut options = candidates.into_iter().fold(options, FitOptions::candidate);
    for (name, deviation) in request.noise {
        options =
            Quantity::parse_all(&scene.model, &name)?.into_iter().fold(options, |all, own| all.noise(own, deviation));
    }
    let function = request.farm.map(Arc::new);
    let fit = jobs::run(py, |caller| {
        let mut options = options.max_iterations(request.max_iterations).stop_on(caller.stop.clone());
        options.farm = function.clone().map(|function| Arc::new(Delegate { caller: caller.clone(), function }) as _);
        crate::identify(&scene, &recordings, &unknowns, &options)
    })?;
    let warnings = fit.diagnostics_with(&recordings);
    let own = fit.values().into_iter().map(|(quantity, _)| quantity.name).collect();
    let (json, text) = (fit_output::to_json(&fit).to_string(), fit_output::describe(&fit));
    Ok((json, text, warnings, own, Page::later(move || fit.to_html(&scene, &recordings))))
}

#[pyfunction]
pub(super) fn save_fitted(
    py: Python,
    source: PathBuf,
    options: UrdfOptions,
    names: Vec<String>,
    values: Vec<f64>,
    out: PathBuf,
) -> PyResult<()> {
    jobs::run(py, |_| {
        let options = load_options(options);
        let quantities = parse(&crate::Scene::load_with(&source, &options)?.model, &names)?;
        crate::save_fitted_with(&source, &options, &Vec::from_iter(quantities.into_iter().zip(values)), out)
    })
}
