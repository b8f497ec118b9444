//! A scene that Python changes in place.

use std::path::PathBuf;

use numpy::{PyArray1, PyReadonlyArray1, ToPyArray};
use pyo3::prelude::*;

use super::fit::Recording;
use super::{guarded, jobs, packed};
use crate::error::{Result, input_error};
use crate::model::quantity::{ActuatorField, Target};
use crate::{LoadOptions, Model, Quantity, Workspace, assign, read, step};

/// The steps times velocities up to which a call is too short to be worth another thread.
const SHORT: usize = 400;

/// The trees from which a step may use several threads.
const MANY_TREES: usize = 16;

/// Whether this many steps are best taken on the calling thread.
pub(super) fn is_short(model: &Model, steps: usize) -> bool {
    model.trees.len() < MANY_TREES && (steps <= 1 || steps.saturating_mul(model.nv().max(1)) <= SHORT)
}

pub(super) fn parse(model: &Model, names: &[String]) -> Result<Vec<Quantity>> {
    names.iter().map(|name| Quantity::parse(model, name)).collect()
}

/// Whether the root is free, whether there is a floor, and the package paths.
pub(super) type UrdfOptions = (bool, bool, Vec<PathBuf>);

pub(super) fn load_options((floating, floor, package_paths): UrdfOptions) -> LoadOptions {
    LoadOptions { floating, floor, package_paths }
}

#[pyclass(module = "stiction._core")]
pub(super) struct Scene {
    pub scene: crate::Scene,
    work: Workspace,
}

impl From<crate::Scene> for Scene {
    fn from(scene: crate::Scene) -> Self {
        Self { work: Workspace::new(&scene.model), scene }
    }
}

/// A contact's geoms, its distance, its normal, point and force, and whether it sticks.
type Touching = ([String; 2], f64, [[f64; 3]; 3], bool);

#[pymethods]
impl Scene {
    /// From the JSON that it pickles to.
    #[new]
    fn new(stored: &str) -> PyResult<Self> {
        let scene = guarded(|| {
            serde_json::from_str::<crate::Scene>(stored).map_err(|error| input_error!("a stored scene: {error}"))
        })?;
        crate::sim::check_parts(&scene.model, &scene.params, &scene.state)?;
        Ok(scene.into())
    }

    fn __getnewargs__(&self) -> PyResult<(String,)> {
        Ok((serde_json::to_string(&self.scene).map_err(|error| input_error!("the scene cannot be stored: {error}"))?,))
    }

    #[staticmethod]
    fn load(py: Python, path: PathBuf, options: UrdfOptions) -> PyResult<Self> {
        Ok(jobs::run(py, |_| crate::Scene::load_with(path, &load_options(options)))?.into())
    }

    #[staticmethod]
    fn from_xml(py: Python, text: &str, options: UrdfOptions) -> PyResult<Self> {
        Ok(jobs::run(py, |_| crate::Scene::from_xml_with(text, &load_options(options)))?.into())
    }

    fn copy(&self) -> Self {
        self.scene.clone().into()
    }

    /// `nq`, `nv`, `na` and `nu`.
    fn sizes(&self) -> (usize, usize, usize, usize) {
        let model = &self.scene.model;
        (model.nq(), model.nv(), model.na(), model.nu())
    }

    fn warnings(&self) -> Vec<String> {
        self.scene.warnings.clone()
    }

    fn contacts(&self) -> Vec<Touching> {
        let parts = |own: crate::Contact| (own.geoms, own.distance, [own.normal, own.point, own.force], own.sticks);
        self.scene.contacts().into_iter().map(parts).collect()
    }

    /// The names in a list with commas.
    fn split(&self, names: &str) -> PyResult<Vec<String>> {
        Ok(self.scene.quantities(names)?.into_iter().map(|own| own.name).collect())
    }

    /// The names that one stands for.
    fn matches(&self, name: &str) -> PyResult<Vec<String>> {
        Ok(Quantity::parse_all(&self.scene.model, name)?.into_iter().map(|own| own.name).collect())
    }

    fn state_names(&self) -> Vec<String> {
        Quantity::whole_state(&self.scene.model).into_iter().map(|own| own.name).collect()
    }

    /// Each actuator's control, with its range.
    fn controls(&self) -> Vec<(String, [f64; 2])> {
        let actuators = self.scene.model.blueprint.actuators.iter().enumerate();
        let range = |own: &crate::Actuator| own.ctrl_range.unwrap_or([f64::NEG_INFINITY, f64::INFINITY]);
        let name = |index: usize, own: &str| match Quantity::parse(&self.scene.model, &format!("{own}.u")) {
            Ok(quantity) => quantity.name,
            Err(_) => format!("actuator:{index}.u"),
        };
        actuators.map(|(index, own)| (name(index, &own.name), range(own))).collect()
    }

    /// The range of an input; infinite unless it is the control of an actuator that has one.
    fn range(&self, name: &str) -> PyResult<[f64; 2]> {
        let range = match Quantity::parse(&self.scene.model, name)?.target {
            Target::Actuator(index, ActuatorField::Control) => self.scene.model.blueprint.actuators[index].ctrl_range,
            _ => None,
        };
        Ok(range.unwrap_or([f64::NEG_INFINITY, f64::INFINITY]))
    }

    /// Whether a name is that of a quantity.
    fn knows(&self, name: &str) -> bool {
        Quantity::parse_all(&self.scene.model, name).is_ok()
    }

    fn unit(&self, name: &str) -> PyResult<&'static str> {
        Ok(Quantity::parse(&self.scene.model, name)?.unit(&self.scene.model))
    }

    fn get<'py>(&mut self, py: Python<'py>, names: Vec<String>) -> PyResult<Bound<'py, PyArray1<f64>>> {
        let crate::Scene { model, params, state, .. } = &self.scene;
        Ok(PyArray1::from_vec(py, guarded(|| read(model, params, state, &mut self.work, &parse(model, &names)?))?))
    }

    /// Returns what to warn of.
    fn set(&mut self, names: Vec<String>, values: Vec<f64>) -> PyResult<Vec<String>> {
        let crate::Scene { model, params, state, .. } = &mut self.scene;
        let values = Vec::from_iter(parse(model, &names)?.into_iter().zip(values));
        guarded(|| assign(model, params, state, &values))?;
        Ok(values.iter().filter_map(|(quantity, _)| crate::sim::masked_warning(model, params, quantity)).collect())
    }

    fn set_keyframe(&mut self, name: &str) -> PyResult<()> {
        Ok(self.scene.state.set_keyframe(&self.scene.model, name)?)
    }

    /// `qpos`, `qvel`, `act` or `ctrl`.
    fn vector<'py>(&self, py: Python<'py>, index: usize) -> Bound<'py, PyArray1<f64>> {
        let state = &self.scene.state;
        [&state.qpos, &state.qvel, &state.act, &state.ctrl][index.min(3)].to_pyarray(py)
    }

    fn set_vector(&mut self, index: usize, values: PyReadonlyArray1<f64>) -> PyResult<()> {
        let (crate::Scene { model, state, .. }, values) = (&mut self.scene, values.as_slice()?);
        Ok(match index {
            0 => state.set_qpos(model, values),
            1 => state.set_qvel(values),
            2 => state.set_act(values),
            _ => state.set_ctrl(values),
        }?)
    }

    /// The quick way for an array that needs no converting. Returns whether it was taken.
    fn try_ctrl(&mut self, values: &Bound<PyAny>) -> bool {
        let array = values.extract::<PyReadonlyArray1<f64>>();
        array.is_ok_and(|array| array.as_slice().is_ok_and(|values| self.scene.state.set_ctrl(values).is_ok()))
    }

    fn time(&self) -> f64 {
        self.scene.state.time
    }

    fn timestep(&self) -> f64 {
        self.scene.params.timestep
    }

    /// The timestep once a table's `set` columns apply.
    fn timestep_under(&self, table: &Recording) -> PyResult<f64> {
        let controls = table.bound_to(&self.scene)?.as_controls(&self.scene.model)?;
        let own = controls.settings().iter().rfind(|own| own.0.target == Target::Timestep);
        Ok(own.map_or(self.scene.params.timestep, |own| own.1))
    }

    fn smoothing(&self) -> f64 {
        self.scene.params.smoothing
    }

    fn set_smoothing(&mut self, metres: f64) -> PyResult<()> {
        Ok(self.scene.params.set_smoothing(metres)?)
    }

    fn gradient_smoothing(&self) -> f64 {
        self.scene.params.gradient_smoothing
    }

    fn set_gradient_smoothing(&mut self, metres: f64) -> PyResult<()> {
        Ok(self.scene.params.set_gradient_smoothing(metres)?)
    }

    fn memory<'py>(&self, py: Python<'py>) -> Bound<'py, PyArray1<i32>> {
        PyArray1::from_vec(py, packed::pack(&self.scene.model, &self.scene.state))
    }

    /// The words of a memory with room for this many loaded constraints, or for as many as the scene is likely to have.
    fn memory_width(&self, constraints: Option<u32>) -> usize {
        constraints
            .map_or_else(|| packed::width(&self.scene), |count| packed::width_for(&self.scene.model, count as usize))
    }

    fn set_state(&mut self, numbers: PyReadonlyArray1<f64>, memory: PyReadonlyArray1<i32>) -> PyResult<()> {
        let mut state = self.scene.state.clone();
        packed::unpack(&self.scene.model, numbers.as_slice()?, memory.as_slice()?, &mut state)?;
        self.scene.state = state;
        Ok(())
    }

    /// Returns the number of steps that did not converge.
    fn step(&mut self, py: Python, steps: usize) -> PyResult<usize> {
        let (crate::Scene { model, params, state, .. }, work) = (&mut self.scene, &mut self.work);
        let is_short = is_short(model, steps);
        let mut run = |stop: crate::stop::Stop| {
            (0..steps).try_fold(0, |count, _| {
                stop.check()?;
                Ok(count + usize::from(!step(model, params, state, work)?.converged))
            })
        };
        match is_short {
            true => Ok(guarded(|| run(Default::default()))?),
            false => jobs::run(py, |caller| run(crate::stop::Stop(Some(caller.stop.clone())))),
        }
    }
}
