//! Reads a task from TOML.

mod goals;
mod node;
mod variants;

use std::path::{Path, PathBuf};

use self::goals::{add_constraint, add_cost, add_decisions, with};
use self::node::{Node, Source};
use self::variants::{add_scenarios, add_waypoint, set_gain_weights, values};
use super::text::read_lines;
use crate::error::{Result, input_error};
use crate::sim::masked_warning;
use crate::{LoadOptions, PlanOptions, Quantity, Scene, Task, assign};

/// The version of the format that this release reads. A file need not state it.
const FORMAT_VERSION: u64 = 1;

/// A task, with what its file says of how to load its scene and solve it.
pub(crate) struct TaskFile {
    pub task: Task,
    pub options: PlanOptions,
    pub scene_path: PathBuf,
    pub load_options: LoadOptions,
    pub key: Option<String>,
    /// The files that its costs track, and the fits that it draws from.
    pub references: Vec<PathBuf>,
}

type Change<'a> = &'a dyn Fn(&mut Scene) -> Result<Vec<(Quantity, f64)>>;
type Duration<'a> = &'a dyn Fn(&Scene) -> Option<f64>;

/// What a caller changes in a task file.
#[derive(Default)]
pub(crate) struct Overrides<'a> {
    pub load_options: LoadOptions,
    /// Is given the scene once the file has had its say, and returns the values that it set.
    pub change: Option<Change<'a>>,
    /// The duration of the task in that scene (s).
    pub duration: Option<Duration<'a>>,
}

impl Task {
    /// Reads a TOML file, and returns its task with the options of its `[solver]`.
    pub fn load(path: impl AsRef<Path>) -> Result<(Self, PlanOptions)> {
        TaskFile::load(path.as_ref(), Overrides::default()).map(|file| (file.task, file.options))
    }
}

impl TaskFile {
    pub fn load(path: &Path, overrides: Overrides) -> Result<Self> {
        Self::parse(&read_lines(path)?, path, overrides)
    }

    /// Reads the text of the file at `path`. Other files are found relative to that.
    pub fn parse(text: &str, path: &Path, overrides: Overrides) -> Result<Self> {
        let (file, folder) = (path.display().to_string(), path.parent().unwrap_or(Path::new("")));
        if text.trim_start().starts_with('<') {
            return Err(input_error!("{file}: this is XML; give a task in TOML, which names its scene"));
        }
        let source = Source { file: &file, text };
        let document = source.parse()?;
        let root = Node::new(source, "", &document);
        let version = root.entries()?.into_iter().find(|entry| entry.key == "format_version");
        if let Some(version) = version.filter(|version| version.count() != Ok(FORMAT_VERSION)) {
            return version.expected(&format!("{FORMAT_VERSION}, or read the file with a later release"));
        }
        let [
            scene,
            time,
            key,
            floating,
            floor,
            packages,
            set,
            controls,
            variables,
            costs,
            constraints,
            scenarios,
            waypoints,
            gains,
            solver,
            _,
        ] = root.fields([
            "scene",
            "time",
            "key",
            "floating",
            "floor",
            "package_path",
            "set",
            "controls",
            "variables",
            "cost",
            "constraint",
            "scenario",
            "waypoint",
            "gains",
            "solver",
            "format_version",
        ])?;
        let (named, time) = (root.require(scene, "scene = \"table.xml\"")?, root.require(time, "time = 1.0")?);

        let mut load_options = overrides.load_options;
        load_options.floating |= floating.as_ref().map_or(Ok(false), Node::flag)?;
        load_options.floor |= floor.as_ref().map_or(Ok(false), Node::flag)?;
        for package in packages.iter().flat_map(Node::items) {
            load_options.package_paths.push(folder.join(package.text()?));
        }
        let scene_path = folder.join(named.text()?);
        let mut scene = named.blame(Scene::load_with(&scene_path, &load_options))?;
        if let Some(key) = &key {
            key.blame(scene.state.set_keyframe(&scene.model, key.text()?))?;
        }
        let mut settings = set.map_or(Ok(Vec::new()), |set| apply_settings(&mut scene, &set))?;
        settings.extend(overrides.change.map_or(Ok(Vec::new()), |change| change(&mut scene))?);

        let mut task = match (overrides.duration.and_then(|duration| duration(&scene)), time.number()?) {
            (Some(seconds), _) => Task::new(scene, seconds)?,
            (None, seconds) => time.blame(Task::new(scene, seconds))?,
        };
        task.settings = settings;
        controls.iter().try_for_each(|table| add_decisions(&mut task, table, Task::add_control))?;
        variables.iter().try_for_each(|table| add_decisions(&mut task, table, Task::add_variable))?;
        let references =
            costs.iter().flat_map(Node::items).filter_map(|cost| add_cost(&mut task, &cost, folder).transpose());
        let mut references = references.collect::<Result<Vec<_>>>()?;
        constraints.iter().flat_map(Node::items).try_for_each(|constraint| add_constraint(&mut task, &constraint))?;
        for scenario in scenarios.iter().flat_map(Node::items) {
            references.extend(add_scenarios(&mut task, &scenario, folder)?);
        }
        waypoints.iter().flat_map(Node::items).try_for_each(|waypoint| add_waypoint(&mut task, &waypoint))?;
        gains.iter().try_for_each(|table| set_gain_weights(&mut task, table))?;
        task.check_complete().map_err(|error| error.at(&file))?;
        let options = solver.as_ref().map_or_else(|| Ok(PlanOptions::default()), solver_options)?;
        let key = key.map(|key| key.text().map(str::to_owned)).transpose()?;
        Ok(Self { task, options, scene_path, load_options, key, references })
    }
}

fn apply_settings(scene: &mut Scene, set: &Node) -> Result<Vec<(Quantity, f64)>> {
    let Scene { model, params, state, warnings } = scene;
    let values = values(model, set)?;
    set.blame(assign(model, params, state, &values))?;
    warnings.extend(values.iter().filter_map(|(quantity, _)| masked_warning(model, params, quantity)));
    Ok(values)
}

fn solver_options(table: &Node) -> Result<PlanOptions> {
    let [method, iterations, tolerance, smoothing, gradient_smoothing, samples, restarts, seed] = table.fields([
        "method",
        "max_iterations",
        "tolerance",
        "smoothing",
        "gradient_smoothing",
        "samples",
        "restarts",
        "seed",
    ])?;
    let mut options = with(PlanOptions::default(), method, |own| own.blame(own.text()?.parse()), PlanOptions::method)?;
    options = with(options, iterations, Node::count, PlanOptions::max_iterations)?;
    options = with(options, seed, Node::count, PlanOptions::seed)?;
    options = with(options, samples, Node::count, PlanOptions::samples)?;
    let setters = [PlanOptions::tolerance, PlanOptions::smoothing, PlanOptions::gradient_smoothing];
    for (field, set) in [tolerance, smoothing, gradient_smoothing].into_iter().zip(setters) {
        options = with(options, field.clone(), Node::number, set)?;
        field.iter().try_for_each(|field| field.blame(options.check()))?;
    }
    options = with(options, restarts.clone(), Node::count, PlanOptions::restarts)?;
    restarts.as_ref().unwrap_or(table).blame(options.check())?;
    Ok(options)
}
