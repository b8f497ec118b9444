//! The course of a fit: short windows to get near, then whole recordings, at a coarse and then at the true timestep.

use std::ops::Range;

use argmin::core::observers::{Observe, ObserverMode};
use argmin::core::{Executor, KV, State, TerminationReason};
use nalgebra::DVector;

use super::objective::Objective;
use super::options::Listener;
use super::segment::{Pace, Segment, Setup};
use super::signal::HEAD;
use super::survey::{Scope, survey};
use super::track::Log;
use super::{FitProgress, FitStage};
use crate::error::{Error, Result, input_error};
use crate::optim::{BlockProblem, Iterate, LevenbergMarquardt, Point, Quadratic, admit, from_argmin};

/// The rows of a window: long enough to show the parameters, and too short for chaos to take over.
const WINDOW_ROWS: usize = 40;
/// The warm-up only has to get near, so it takes no more windows than this, evenly spread.
const MOST_WINDOWS: usize = 100;
const WARM_UP_ITERATIONS: usize = 5;
/// From this many recordings on, the errors of their estimated starts average out well enough to hold them for a while.
pub(super) const MANY_RECORDINGS: usize = 10;
const HELD_ITERATIONS: usize = 8;
/// A fit whose median error is this many times the noise may be in a local minimum, and is tried from another guess.
const SUSPECT: f64 = 3.0;
/// The share of the cost that it must then get below.
const CLEAR_GAIN: f64 = 0.9;
/// The iterations for the starts of recordings that were kept back.
const HOLDOUT_ITERATIONS: usize = 10;
/// The share of its standard error by which a parameter may still move when the fit stops.
const TOLERANCE: f64 = 0.1;

/// Where a stage ended.
pub(super) struct Reached<'a> {
    /// With the weights of its last iteration.
    pub objective: Objective<'a>,
    pub point: Point,
    /// At the start of its last iteration.
    pub models: Vec<Quadratic>,
    pub iterations: usize,
    pub converged: bool,
}

/// All that the stages share.
pub(super) struct Course<'a> {
    /// At the scene's own timestep.
    pub setup: Setup<'a>,
    pub wholes: &'a [Segment<'a>],
}

/// Passes argmin's iterations on to the caller.
struct Reporter(FitStage, Listener);

impl Reporter {
    fn report(&self, state: &Iterate, iterations: u64) -> Result<(), argmin::core::Error> {
        let values = state.get_param().map_or(&[][..], |point| point.shared.as_slice());
        (self.1)(&FitProgress { stage: self.0, iterations: iterations as usize, values });
        Ok(())
    }
}

impl Observe<Iterate> for Reporter {
    fn observe_init(&mut self, _name: &str, state: &Iterate, _kv: &KV) -> Result<(), argmin::core::Error> {
        self.report(state, 0)
    }

    fn observe_iter(&mut self, state: &Iterate, _kv: &KV) -> Result<(), argmin::core::Error> {
        self.report(state, state.get_iter() + 1)
    }
}

/// These parameters, with every start as it was estimated.
pub(super) fn uncorrected(shared: DVector<f64>, segments: &[Segment]) -> Point {
    Point { shared, local: segments.iter().map(|segment| DVector::zeros(segment.start.freedom_count())).collect() }
}

/// How many steps a run through a recording takes.
pub(super) fn step_count(log: &Log, pace: Pace) -> f64 {
    let timestep = log.scene.params.timestep;
    log.recording.times[log.rows.clone()].windows(2).map(|pair| pace.steps(pair[1] - pair[0], timestep)).sum()
}

impl<'a> Course<'a> {
    pub fn run(&self) -> Result<Reached<'a>> {
        let (early, mut guesses) = (self.setup.hurried(self.wholes), self.setup.guesses());
        if !admit(&Objective::new(early, &[]), &early.bounds(), &mut guesses) {
            let remedy = "fit more of its entries, or widen their bounds";
            return Err(input_error!("no inertia within the bounds is one that a body can have; {remedy}"));
        }
        let guesses = survey(early, self.wholes, guesses, Scope::Stuck);
        let first = self.run_from(early, self.warm_up(early, guesses.clone()))?;
        // Many recordings have few local minima, and a second fit of them takes long.
        if self.wholes.len() >= MANY_RECORDINGS || first.objective.excess() <= SUSPECT || !first.converged {
            return Ok(first);
        }
        let cost = |point: &Point| first.objective.total_cost(point) + first.objective.pull_cost(&point.shared);
        let other = survey(early, self.wholes, guesses.clone(), Scope::All);
        let warm = (other != guesses).then(|| self.warm_up(early, other));
        let mut best = (CLEAR_GAIN * cost(&first.point), None);
        // The warm-up itself may be what led astray.
        for start in warm.into_iter().chain([uncorrected(guesses, self.wholes)]) {
            let Some(next) = self.run_from(early, start).ok().filter(|next| next.converged) else { continue };
            let (own, is_sound) = (cost(&next.point), next.objective.excess() <= SUSPECT);
            if is_sound {
                return Ok(next);
            }
            best = if own < best.0 { (own, Some(next)) } else { best };
        }
        Ok(best.1.unwrap_or(first))
    }

    /// Runs every stage after the warm-up. An early one that fails is passed over: it is only a short cut, and a fault
    /// that is real shows again in the last.
    fn run_from(&self, early: Setup, mut point: Point) -> Result<Reached<'a>> {
        let mut iterations = 0;
        if self.wholes.len() >= MANY_RECORDINGS {
            point.shared = self.with_starts_held(early, point.shared);
        }
        let (most, mut last) = (self.setup.options.max_iterations, self.solver());
        if early.pace == Pace::Coarse
            && let Ok(reached) = descend(FitStage::Coarse, self.solver(), early, self.wholes, point.clone(), most / 2)
        {
            last = if reached.converged { last.confirming() } else { last };
            (point, iterations) = (reached.point, reached.iterations);
        }
        let reached = descend(FitStage::Final, last, self.setup, self.wholes, point, most - iterations)?;
        Ok(Reached { iterations: iterations + reached.iterations, ..reached })
    }

    /// These values, with the starts that suit them.
    pub fn with_starts_fitted(&self, values: DVector<f64>) -> Point {
        let solver = LevenbergMarquardt::new(values.iter().map(|&value| (value, value)).collect(), TOLERANCE);
        let start = uncorrected(values, self.wholes);
        let reached = descend(FitStage::Holdout, solver, self.setup, self.wholes, start.clone(), HOLDOUT_ITERATIONS);
        reached.map_or(start, |reached| reached.point)
    }

    /// Fits short windows with their starts held. That is biased, but has few local minima.
    fn warm_up(&self, setup: Setup, guesses: DVector<f64>) -> Point {
        let windows = self.windows();
        let start = uncorrected(guesses.clone(), &windows);
        let cold = uncorrected(guesses, self.wholes);
        let Ok(reached) = descend(FitStage::WarmUp, self.solver(), setup, &windows, start, WARM_UP_ITERATIONS) else {
            return cold;
        };
        let mut warm = uncorrected(reached.point.shared, self.wholes);
        for ((value, parameter), guess) in warm.shared.iter_mut().zip(setup.parameters).zip(&cold.shared) {
            if parameter.is_on_bound(*value) {
                *value = *guess;
            }
        }
        let mut objective = Objective::new(setup, self.wholes);
        let is_allowed = admit(&objective, &setup.bounds(), &mut warm.shared);
        // A window starts what is not measured as in the scene, which can be far from the truth by then.
        if !is_allowed || objective.prefers(&cold, &warm) { cold } else { warm }
    }

    /// Fits whole recordings with their starts held. Once a chaotic recording's start has been fitted, it suits the
    /// parameters of that moment and any long move of theirs looks bad, so the long moves are made first.
    fn with_starts_held(&self, setup: Setup, shared: DVector<f64>) -> DVector<f64> {
        let held = Vec::from_iter(self.wholes.iter().cloned().map(Segment::held));
        let start = uncorrected(shared.clone(), &held);
        let reached = descend(FitStage::StartsHeld, self.solver().probing(), setup, &held, start, HELD_ITERATIONS);
        reached.map_or(shared, |reached| reached.point.shared)
    }

    fn solver(&self) -> LevenbergMarquardt {
        LevenbergMarquardt::new(self.setup.bounds(), TOLERANCE)
    }

    fn windows(&self) -> Vec<Segment<'_>> {
        let mut all: Vec<(&Log, Range<usize>)> = Vec::new();
        for log in self.wholes.iter().map(|whole| whole.log) {
            // Rows that hold only inputs or forces do not count.
            let poses = log.tracks.iter().filter(|track| track.motion.is_some());
            let Some(track) = poses.max_by_key(|track| track.samples.len()) else { continue };
            let chunks = track.samples.chunks(WINDOW_ROWS).filter(|chunk| chunk.len() >= 2 * HEAD);
            all.extend(chunks.map(|chunk| (log, chunk[0].row..chunk[chunk.len() - 1].row + 1)));
        }
        let count = all.len().min(MOST_WINDOWS);
        let chosen = (0..count).map(|index| &all[index * all.len() / count]);
        chosen.map(|(log, rows)| Segment::window(log, rows.clone(), self.setup.sensors)).collect()
    }
}

fn descend<'a>(
    stage: FitStage,
    solver: LevenbergMarquardt,
    setup: Setup<'a>,
    segments: &'a [Segment<'a>],
    start: Point,
    most: usize,
) -> Result<Reached<'a>> {
    let mut executor = Executor::new(Objective::new(setup, segments), solver)
        .configure(|state| state.param(start.clone()).max_iters(most as u64))
        .ctrlc(false);
    if let Some(listener) = &setup.options.listener {
        executor = executor.add_observer(Reporter(stage, listener.clone()), ObserverMode::Always);
    }
    let mut result = executor.run().map_err(from_argmin)?;
    Ok(Reached {
        objective: result.problem.take_problem().ok_or_else(|| Error::Run("the solver lost its problem".to_owned()))?,
        point: result.state.take_param().unwrap_or(start),
        models: result.solver.into_models(),
        iterations: result.state.get_iter() as usize,
        converged: result.state.get_termination_reason() == Some(&TerminationReason::SolverConverged),
    })
}
