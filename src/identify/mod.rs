//! Fits the parameters of a scene to recordings, by bounded and robust least squares.

mod objective;
mod outcome;
mod recording;
mod segment;
mod signal;
mod stages;
mod start;
mod track;
mod unknown;
mod verdict;

use std::fmt;
use std::sync::Arc;

pub use outcome::{Estimate, Fit, Misfit};
pub use recording::Recording;
pub use unknown::Unknown;

use crate::Scene;
use crate::error::{Result, input_error};
use objective::Objective;
use segment::{Pace, Segment, Setup};
use signal::{Sensors, quantile};
use stages::{Course, step_count};
use track::{Log, Unit};
use unknown::Parameter;
use verdict::{Verdict, judge};

/// The most steps for one recording. A fit runs each some hundred times, and more means that its times are not seconds.
const MOST_STEPS: f64 = 1e7;

type Listener = Arc<dyn Fn(&Progress) + Send + Sync>;

/// How a fit is made.
#[derive(Clone)]
#[non_exhaustive]
pub struct FitOptions {
    /// Whether a velocity is fitted even where its position or orientation is recorded. Off by default, since such
    /// velocities are usually derived from the poses, and lag.
    pub use_velocities: bool,
    /// The most iterations on whole recordings; 100 by default.
    pub max_iterations: usize,
    listener: Option<Listener>,
}

impl Default for FitOptions {
    fn default() -> Self {
        Self { use_velocities: false, max_iterations: 100, listener: None }
    }
}

impl fmt::Debug for FitOptions {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut fields = f.debug_struct("FitOptions");
        fields.field("use_velocities", &self.use_velocities).field("max_iterations", &self.max_iterations);
        fields.finish_non_exhaustive()
    }
}

impl FitOptions {
    /// Sets [`use_velocities`](#structfield.use_velocities).
    #[must_use]
    pub fn use_velocities(self, use_velocities: bool) -> Self {
        Self { use_velocities, ..self }
    }

    /// Sets [`max_iterations`](#structfield.max_iterations).
    #[must_use]
    pub fn max_iterations(self, max_iterations: usize) -> Self {
        Self { max_iterations, ..self }
    }

    /// Has `listener` called at the start of each stage and after each iteration.
    #[must_use]
    pub fn on_progress(self, listener: impl Fn(&Progress) + Send + Sync + 'static) -> Self {
        Self { listener: Some(Arc::new(listener)), ..self }
    }
}

/// The stages of a fit, in order.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Stage {
    /// Short windows with their starts held. Its values are biased, and only bring the fit near.
    WarmUp,
    /// Whole recordings with their starts held. It is left out where there are few.
    StartsHeld,
    /// Whole recordings at a longer timestep. It is left out where it would save little.
    Coarse,
    /// Whole recordings at the scene's timestep.
    Final,
}

/// How far a fit has come.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Progress<'a> {
    /// The stage that is running.
    pub stage: Stage,
    /// How many iterations of it are done.
    pub iterations: usize,
    /// The parameters so far, in the order in which they were asked for.
    pub values: &'a [f64],
}

/// Finds the values of `unknowns` with which `scene` best predicts the recordings.
///
/// Each recording's start state is estimated along with them, where it is measured, and is otherwise the scene's.
/// The recordings run in parallel on rayon's current pool, and the result has the same bits for any number of threads.
///
/// ```
/// use stiction::{Blueprint, Body, BodyId, FitOptions, Geom, Joint, Quantity, Recording, Unknown, identify};
///
/// let mut blueprint = Blueprint::new();
/// blueprint.add(BodyId::WORLD, Body::new("stone").joint(Joint::free()).geom(Geom::sphere("stone", 0.1)));
/// let scene = blueprint.build()?;
///
/// let times = || (0..30).map(|row| f64::from(row) / 30.0);
/// let heights = times().map(|t| 2.0 + 0.5 * t - 1.62 * t * t / 2.0);
/// let drop = Recording::new("on the moon", times())?.column(Quantity::parse(&scene.model, "stone.z")?, heights)?;
///
/// let fit = identify(&scene, &[drop], &[Unknown::parse(&scene.model, "gravity.z")?], &FitOptions::default())?;
/// assert!((fit.parameters[0].value + 1.62).abs() < 1e-6);
/// # Ok::<(), stiction::Error>(())
/// ```
pub fn identify(scene: &Scene, recordings: &[Recording], unknowns: &[Unknown], options: &FitOptions) -> Result<Fit> {
    if options.max_iterations == 0 {
        return Err(input_error!("a fit needs at least one iteration; allow more"));
    }
    let parameters = Parameter::list(scene, unknowns)?;
    let logs = prepare(scene, recordings, options)?;
    let sensors = Sensors::estimate(&logs);
    let wholes: Vec<Segment> = logs.iter().map(|log| Segment::whole(scene, log, &sensors)).collect();
    let setup = Setup { scene, parameters: &parameters, pace: Pace::Fine };
    let reached = Course { setup, logs: &logs, wholes: &wholes, sensors: &sensors, options }.run()?;

    let fitted = || parameters.iter().zip(reached.point.shared.iter().copied());
    let verdicts = judge(&reached.models, &Vec::from_iter(fitted().map(|(each, value)| each.step_limit(value))));
    let estimates = fitted().zip(&verdicts).map(|((parameter, value), verdict)| Estimate {
        quantity: parameter.quantity.clone(),
        start: parameter.guess,
        value,
        identifiable: *verdict == Verdict::Identifiable,
    });
    let objective = Objective::new(setup, &wholes, &sensors);
    let predictions = objective.predict(&reached.point)?;
    let measured = Unit::ALL.into_iter().zip(objective.sizes(&predictions)).filter(|(_, sizes)| !sizes.is_empty());
    let misfits = measured.map(|(unit, mut sizes)| Misfit {
        unit: unit.symbol(),
        rms: (sizes.iter().map(|size| size * size).sum::<f64>() / sizes.len() as f64).sqrt(),
        median: quantile(&mut sizes, 0.5),
        noise: sensors.noise[unit as usize],
    });
    let mut fit = Fit {
        converged: reached.converged,
        parameters: estimates.collect(),
        iterations: reached.iterations,
        misfits: misfits.collect(),
        unconverged_steps: predictions.iter().map(|prediction| prediction.unconverged_steps).sum(),
        warnings: Vec::new(),
    };
    fit.warn(setup, &logs, &verdicts)?;
    Ok(fit)
}

fn prepare<'a>(scene: &Scene, recordings: &'a [Recording], options: &FitOptions) -> Result<Vec<Log<'a>>> {
    if recordings.is_empty() {
        return Err(input_error!("there is nothing to fit to; give at least one recording"));
    }
    let prepare = |recording: &'a Recording| {
        let log = Log::new(&scene.model, recording, options.use_velocities)?;
        let steps = step_count(&log, Pace::Fine, scene.params.timestep);
        if steps > MOST_STEPS {
            let (name, remedy) = (&recording.name, "give its times in seconds, split it, or lengthen the timestep");
            return Err(input_error!(
                "{name}: it would take {steps:.1e} steps, and the most is {MOST_STEPS:e}; {remedy}"
            ));
        }
        Ok(log)
    };
    recordings.iter().map(prepare).collect()
}
