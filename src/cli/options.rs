//! The options that commands share.

use std::path::{Path, PathBuf};

use crate::diagnostic::Code;
use crate::error::{Result, input_error};
use crate::io::{Overrides, TaskFile};
use crate::sim::masked_warning;
use crate::{Controls, Gains, Model, Quantity, RecordingOptions, Run, Scene, assign};

/// The duration (s) of a run for which none is given.
const DEFAULT_SECONDS: f64 = 1.0;

/// A scene, and the changes to make to it before anything runs.
#[derive(clap::Args)]
pub(super) struct SceneOptions {
    /// The scene, an MJCF or URDF file
    #[arg(value_name = "SCENE")]
    pub path: PathBuf,

    #[command(flatten)]
    changes: SceneChanges,
}

/// How to load a scene, and what to change in it.
#[derive(clap::Args)]
pub(super) struct SceneChanges {
    /// Set a quantity, such as friction=0.3 or block.vx=2; may be repeated
    #[arg(long, value_name = "NAME=VALUE", help_heading = "Scene")]
    set: Vec<String>,

    /// Start from a keyframe; the lists and --set apply after it
    #[arg(long, value_name = "NAME", help_heading = "Scene")]
    pub key: Option<String>,

    /// All the positions, separated by commas
    #[arg(long, value_name = "LIST", allow_hyphen_values = true, help_heading = "Scene")]
    qpos: Option<String>,

    /// All the velocities, separated by commas
    #[arg(long, value_name = "LIST", allow_hyphen_values = true, help_heading = "Scene")]
    qvel: Option<String>,

    /// All the controls, separated by commas
    #[arg(long, value_name = "LIST", allow_hyphen_values = true, help_heading = "Scene")]
    ctrl: Option<String>,

    /// Smooth contact over about this distance, which gives stuck bodies a gradient [default: 0, exact]
    #[arg(long, value_name = "METRES", allow_hyphen_values = true, help_heading = "Scene")]
    pub smoothing: Option<f64>,

    /// Smooth the derivatives alone by this much, and keep the motion exact [default: 0]
    #[arg(
        long,
        value_name = "METRES",
        allow_hyphen_values = true,
        help_heading = "Scene",
        conflicts_with = "smoothing"
    )]
    pub gradient_smoothing: Option<f64>,

    /// Make the root link a free body
    #[arg(long, help_heading = "URDF")]
    floating: bool,

    /// Add a plane named `floor` at z = 0
    #[arg(long, help_heading = "URDF")]
    floor: bool,

    /// A folder in which to look for package:// paths; may be repeated
    #[arg(long, value_name = "FOLDER", help_heading = "URDF")]
    package_path: Vec<PathBuf>,
}

impl SceneOptions {
    /// Loads the scene and applies the options. Their warnings join the scene's own.
    pub fn load(&self) -> Result<Scene> {
        let mut scene = Scene::load_with(&self.path, &self.load_options())?;
        self.changes.apply(&mut scene)?;
        Ok(scene)
    }

    pub fn load_options(&self) -> crate::LoadOptions {
        self.changes.load_options()
    }

    /// Whether either smoothing is asked for.
    pub fn is_smoothed(&self) -> bool {
        self.changes.smoothing.or(self.changes.gradient_smoothing).is_some_and(|metres| metres != 0.0)
    }

    /// Refuses an output file that is the scene itself.
    pub fn protect_from(&self, option: &str, output: &Path) -> Result<()> {
        refuse_input(option, output, &self.path, "is the scene itself")
    }
}

impl SceneChanges {
    pub fn load_options(&self) -> crate::LoadOptions {
        crate::LoadOptions { floating: self.floating, floor: self.floor, package_paths: self.package_path.clone() }
    }

    /// Applies the keyframe, then the lists, then `--set`, and normalises quaternions last. Returns what `--set` set.
    pub fn apply(&self, scene: &mut Scene) -> Result<Vec<(Quantity, f64)>> {
        let Scene { model, params, state, warnings } = scene;
        if let Some(key) = &self.key {
            state.set_keyframe(model, key).map_err(|error| error.at("--key"))?;
        }
        if let Some(list) = &self.qpos {
            state.qpos = numbers("--qpos", list, model.nq())?;
        }
        if let Some(list) = &self.qvel {
            state.set_qvel(&numbers("--qvel", list, model.nv())?)?;
        }
        if let Some(list) = &self.ctrl {
            state.set_ctrl(&numbers("--ctrl", list, model.nu())?)?;
        }
        let values = self.assignments(model)?;
        if !values.is_empty() {
            assign(model, params, state, &values).map_err(|error| error.at("--set"))?;
        }
        if self.qpos.is_some() {
            state.set_qpos(model, &state.qpos.clone()).map_err(|error| error.at("--qpos"))?;
        }
        warnings.extend(values.iter().filter_map(|(quantity, _)| masked_warning(model, params, quantity)));
        self.smoothing
            .map_or(Ok(()), |metres| params.set_smoothing(metres))
            .map_err(|error| error.at("--smoothing"))?;
        self.gradient_smoothing
            .map_or(Ok(()), |metres| params.set_gradient_smoothing(metres))
            .map_err(|error| error.at("--gradient-smoothing"))?;
        Ok(values)
    }

    fn assignments(&self, model: &Model) -> Result<Vec<(Quantity, f64)>> {
        let assignment = |text: &String| {
            let (name, value) = Quantity::split_assignment(text);
            let value = value.ok_or_else(|| input_error!("`{text}` has no value; write NAME=VALUE"))?;
            let quantities = Quantity::parse_all(model, name)?;
            let value = number(value).map_err(|error| error.at(format_args!("`{}`", name.trim())))?;
            Ok(Vec::from_iter(quantities.into_iter().map(|quantity| (quantity, value))))
        };
        Ok(self.set.iter().map(assignment).collect::<Result<Vec<_>>>().map_err(|error| error.at("--set"))?.concat())
    }

    /// Loads a task with these changes, a time or a number of steps in place of its own, and the first guess of an option.
    pub fn task(
        &self,
        path: &Path,
        (time, steps): (Option<f64>, Option<usize>),
        (option, guess): (&str, Option<&Path>),
        columns: &ColumnOptions,
    ) -> Result<TaskFile> {
        let change = |scene: &mut Scene| self.apply(scene);
        let duration = |scene: &Scene| time.or(steps.map(|steps| steps as f64 * scene.params.timestep()));
        let overrides =
            Overrides { load_options: self.load_options(), change: Some(&change), duration: Some(&duration) };
        let (mut file, columns) = (TaskFile::load(path, overrides)?, columns.resolve_for(option, guess)?);
        if let Some(path) = guess {
            let earlier =
                Controls::load_with(&file.task.scene().model, path, &columns).map_err(|error| error.at(option))?;
            file.task.diagnostics.extend(Code::Recording.each(&*earlier.file_warnings));
            file.task.start_from(&earlier, earlier.settings());
        }
        Ok(file)
    }

    /// The options that give whole lists, with their text.
    pub fn lists(&self) -> impl Iterator<Item = (&str, &String)> {
        let all = [("--qpos", &self.qpos), ("--qvel", &self.qvel), ("--ctrl", &self.ctrl)];
        all.into_iter().filter_map(|(option, list)| Some((option, list.as_ref()?)))
    }
}

/// Refuses an output file that is the same as an input, which `role` describes.
pub(super) fn refuse_input(option: &str, output: &Path, input: &Path, role: &str) -> Result<()> {
    match (input.canonicalize(), output.canonicalize()) {
        (Ok(one), Ok(same)) if one == same => {
            Err(input_error!("{option}: {} {role}; choose another file", output.display()))
        }
        _ => Ok(()),
    }
}

/// How to read the columns of recordings and controls.
#[derive(clap::Args)]
pub(super) struct ColumnOptions {
    /// Read a file's own header as a quantity, such as "Pos X=block.x [mm]" or "Z=-block.y"; THEIRS= skips it; may be
    /// repeated
    #[arg(long, value_name = "THEIRS=OURS", help_heading = "Files")]
    column: Vec<String>,

    /// Take the times from this rate: of a column read as `frame`, or else of the rows
    #[arg(long, value_name = "HZ", help_heading = "Files")]
    rate: Option<f64>,

    /// Use only the rows between these times in seconds, such as 1.5:4 or 1.5:
    #[arg(long, value_name = "FROM:TO", value_parser = span, allow_hyphen_values = true, help_heading = "Files")]
    span: Option<[f64; 2]>,
}

fn span(text: &str) -> Result<[f64; 2], &'static str> {
    let end = |text: &str, open: f64| if text.trim().is_empty() { Some(open) } else { text.trim().parse().ok() };
    let ends =
        text.split_once(':').and_then(|(from, to)| Some([end(from, f64::NEG_INFINITY)?, end(to, f64::INFINITY)?]));
    ends.filter(|[from, to]| from < to).ok_or("give an earlier and a later time in seconds, such as 1.5:4")
}

impl ColumnOptions {
    /// As [`resolve`](Self::resolve), where the only file to read is that of an option.
    pub fn resolve_for(&self, option: &str, file: Option<&Path>) -> Result<RecordingOptions> {
        let given =
            [("--column", !self.column.is_empty()), ("--rate", self.rate.is_some()), ("--span", self.span.is_some())];
        match given.iter().find(|own| own.1 && file.is_none()) {
            Some((name, _)) => Err(input_error!("{name} says how to read the file of {option}; give that too")),
            None => self.resolve(),
        }
    }

    pub fn resolve(&self) -> Result<RecordingOptions> {
        self.column.iter().try_fold(RecordingOptions::timed(self.rate, self.span), |options, text| {
            // Their header may hold an equals sign anywhere, and a quantity only within quotes.
            let is_outside = |&(at, _): &(usize, &str)| text[at..].matches('"').count().is_multiple_of(2);
            match text.rmatch_indices('=').find(is_outside) {
                Some((at, _)) if !text[..at].trim().is_empty() => Ok(options.column(&text[..at], &text[at + 1..])),
                _ => Err(input_error!("--column: `{text}` is not THEIRS=OURS; write it like `Pos X=block.x`")),
            }
        })
    }
}

/// How long to run, and with which inputs.
#[derive(clap::Args)]
pub(super) struct RunOptions {
    /// The duration, rounded to whole steps [default: 1]
    #[arg(long, value_name = "SECONDS", allow_hyphen_values = true, help_heading = "Run")]
    time: Option<f64>,

    /// The number of steps; zero takes the state as given
    #[arg(long, value_name = "N", conflicts_with = "time", allow_negative_numbers = true, help_heading = "Run")]
    #[arg(value_parser = count)]
    steps: Option<usize>,

    /// Replay controls, applied forces and the poses of mocap bodies from a file with a column `time`
    #[arg(long, value_name = "FILE.csv", help_heading = "Run")]
    controls: Option<PathBuf>,

    #[command(flatten)]
    columns: ColumnOptions,
}

impl RunOptions {
    /// Whether any option asks for any time to pass.
    pub fn asks_for_steps(&self) -> bool {
        self.controls.is_some()
            || self.time.is_some_and(|time| time != 0.0)
            || self.steps.is_some_and(|steps| steps > 0)
    }

    /// The run of this scene. A warning about it joins the scene's own.
    ///
    /// The `set` columns of the controls change the scene, except where `options` sets the same quantity.
    pub fn resolve(&self, options: &SceneOptions, scene: &mut Scene) -> Result<Run> {
        self.resolve_under(None, options, scene)
    }

    /// The same under any gains, which set values likewise, and whose plan gives the duration unless an option does.
    pub fn resolve_under(&self, gains: Option<Gains>, options: &SceneOptions, scene: &mut Scene) -> Result<Run> {
        let columns = self.columns.resolve_for("--controls", self.controls.as_deref())?;
        let controls = self.controls.as_ref().map(|path| Controls::load_with(&scene.model, path, &columns)).transpose();
        let controls = controls.map_err(|error| error.at("--controls"))?.unwrap_or_default();
        let files = [("--controls", controls.settings()), ("--gains", gains.as_ref().map_or(&[], |own| &own.settings))];
        for (option, settings) in files.into_iter().filter(|(_, settings)| !settings.is_empty()) {
            let values = [settings, &options.changes.assignments(&scene.model)?].concat();
            assign(&scene.model, &mut scene.params, &mut scene.state, &values).map_err(|error| error.at(option))?;
        }
        let seconds = gains.as_ref().map_or(DEFAULT_SECONDS, |own| own.time.len() as f64 * own.timestep);
        Ok(gains.into_iter().fold(self.length(scene, seconds)?.controls(controls), Run::gains))
    }

    /// Loads a task with these options: its duration, its first guess, and the changes to its scene.
    pub fn task(&self, options: &SceneOptions) -> Result<TaskFile> {
        let guess = ("--controls", self.controls.as_deref());
        options.changes.task(&options.path, (self.time, self.steps), guess, &self.columns)
    }

    /// Refuses an output file that holds the controls.
    pub fn protect_from(&self, option: &str, output: &Path) -> Result<()> {
        self.controls.iter().try_for_each(|input| refuse_input(option, output, input, "holds the controls"))
    }

    fn length(&self, scene: &mut Scene, default: f64) -> Result<Run> {
        if let Some(steps) = self.steps {
            Run::check_length(steps as f64).map_err(|error| error.at("--steps"))?;
            return Ok(Run::steps(steps));
        }
        let seconds = self.time.unwrap_or(default);
        let run = Run::seconds(scene, seconds).map_err(|error| error.at("--time"))?;
        if run.steps == 0 && seconds > 0.0 {
            let timestep = scene.params.timestep();
            scene.warnings.push(format!("{seconds} s is under half a timestep of {timestep} s, so no step was taken."));
        }
        Ok(run)
    }
}

/// What to differentiate, and by what.
#[derive(clap::Args)]
pub(super) struct DerivativeOptions {
    /// The quantities to read at the end of the run, separated by commas
    #[arg(long, value_name = "A,B", required = true)]
    of: Vec<String>,

    /// The parameters, inputs or start values to differentiate by, separated by commas
    #[arg(long, value_name = "X,Y", required = true)]
    wrt: Vec<String>,
}

impl DerivativeOptions {
    /// Whether each of `--of` and `--wrt` was given.
    pub fn are_given(&self) -> [bool; 2] {
        [!self.of.is_empty(), !self.wrt.is_empty()]
    }

    /// The quantities of `--of` and of `--wrt`.
    pub fn resolve(&self, scene: &Scene) -> Result<(Vec<Quantity>, Vec<Quantity>)> {
        let (of, wrt) = (quantities("--of", &self.of, scene)?, quantities("--wrt", &self.wrt, scene)?);
        wrt.iter().try_for_each(|each| each.check_variable(&scene.model)).map_err(|error| error.at("--wrt"))?;
        Ok((of, wrt))
    }
}

/// The quantities in all the lists given to one option, each name once.
pub(super) fn quantities(option: &str, lists: &[String], scene: &Scene) -> Result<Vec<Quantity>> {
    let mut all = Vec::new();
    for list in lists {
        for quantity in scene.quantities(list).map_err(|error| error.at(option))? {
            if !all.contains(&quantity) {
                all.push(quantity);
            }
        }
    }
    Ok(all)
}

/// A finite number.
pub(super) fn number(text: &str) -> Result<f64> {
    let value = text.trim().parse().ok().filter(|value: &f64| value.is_finite());
    value.ok_or_else(|| input_error!("`{text}` is not a finite number; give one such as 0.5 or -2e-3"))
}

/// Exactly `length` numbers, separated by commas.
fn numbers(option: &str, list: &str, length: usize) -> Result<Vec<f64>> {
    let cells = list.split(',').filter(|_| !list.trim().is_empty());
    let values = cells.map(number).collect::<Result<Vec<f64>>>().map_err(|error| error.at(option))?;
    if values.len() != length {
        return Err(input_error!("{option} has {} values, and this scene needs {length}", values.len()));
    }
    Ok(values)
}

fn count(text: &str) -> Result<usize, &'static str> {
    text.parse().map_err(|_| "give a whole number, zero or more")
}
