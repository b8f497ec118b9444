//! The course of a fit: short windows to get near, then whole recordings, at a coarse and then at the true timestep.

use std::ops::Range;

use argmin::core::observers::{Observe, ObserverMode};
use argmin::core::{Executor, KV, State, TerminationReason};
use nalgebra::DVector;

use super::objective::Objective;
use super::segment::{Pace, Segment, Setup};
use super::signal::{HEAD, Sensors};
use super::track::Log;
use super::{FitOptions, Listener, Progress, Stage};
use crate::Result;
use crate::optim::{Iterate, LevenbergMarquardt, Point, Quadratic, from_argmin};

/// The rows of a window: long enough to show the parameters, and too short for chaos to take over.
const WINDOW_ROWS: usize = 40;
/// The warm-up only has to get near, so it takes no more windows than this, evenly spread.
const MOST_WINDOWS: usize = 100;
const WARM_UP_ITERATIONS: usize = 5;
/// From this many recordings on, the errors of their estimated starts average out well enough to hold them for a while.
const MANY_RECORDINGS: usize = 10;
const HELD_ITERATIONS: usize = 8;
/// A coarse stage must save this factor in steps to be worth its iterations.
const LEAST_SAVING: f64 = 1.5;
/// The share of its standard error by which a parameter may still move when the fit stops.
const TOLERANCE: f64 = 0.1;

/// Where a stage ended.
pub(super) struct Reached {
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
    pub logs: &'a [Log<'a>],
    /// One for each log.
    pub wholes: &'a [Segment<'a>],
    pub sensors: &'a Sensors,
    pub options: &'a FitOptions,
}

/// Passes argmin's iterations on to the caller.
struct Reporter(Stage, Listener);

impl Reporter {
    fn report(&self, state: &Iterate, iterations: u64) -> Result<(), argmin::core::Error> {
        let values = state.get_param().map_or(&[][..], |point| point.shared.as_slice());
        (self.1)(&Progress { stage: self.0, iterations: iterations as usize, values });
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
fn uncorrected(shared: DVector<f64>, segments: &[Segment]) -> Point {
    Point { shared, local: segments.iter().map(|segment| DVector::zeros(segment.start.freedom_count())).collect() }
}

/// How many steps a run through a recording takes.
pub(super) fn step_count(log: &Log, pace: Pace, timestep: f64) -> f64 {
    log.recording.times[log.rows.clone()].windows(2).map(|pair| pace.steps(pair[1] - pair[0], timestep)).sum()
}

impl Course<'_> {
    /// Runs every stage. An early one that fails is passed over: it is only a short cut, and a fault that is real
    /// shows again in the last.
    pub fn run(&self) -> Result<Reached> {
        let steps = |pace: Pace| -> f64 {
            self.logs.iter().map(|log| step_count(log, pace, self.setup.scene.params.timestep)).sum()
        };
        let early = if steps(Pace::Fine) >= LEAST_SAVING * steps(Pace::Coarse) { Pace::Coarse } else { Pace::Fine };
        let early = Setup { pace: early, ..self.setup };

        let (mut point, mut iterations) = (self.warm_up(early), 0);
        if self.logs.len() >= MANY_RECORDINGS {
            point.shared = self.with_starts_held(early, point.shared);
        }
        let (most, mut last) = (self.options.max_iterations, self.solver());
        if early.pace == Pace::Coarse
            && let Ok(reached) = self.descend(Stage::Coarse, self.solver(), early, self.wholes, point.clone(), most / 2)
        {
            last = if reached.converged { last.confirming() } else { last };
            (point, iterations) = (reached.point, reached.iterations);
        }
        let reached = self.descend(Stage::Final, last, self.setup, self.wholes, point, most - iterations)?;
        Ok(Reached { iterations: iterations + reached.iterations, ..reached })
    }

    /// Fits short windows with their starts held. That is biased, but has few local minima.
    fn warm_up(&self, setup: Setup) -> Point {
        let guesses = DVector::from_iterator(setup.parameters.len(), setup.parameters.iter().map(|each| each.guess));
        let windows = self.windows();
        let start = uncorrected(guesses.clone(), &windows);
        let cold = uncorrected(guesses, self.wholes);
        let Ok(reached) = self.descend(Stage::WarmUp, self.solver(), setup, &windows, start, WARM_UP_ITERATIONS) else {
            return cold;
        };
        let mut warm = uncorrected(reached.point.shared, self.wholes);
        for (value, parameter) in warm.shared.iter_mut().zip(setup.parameters) {
            if parameter.is_on_bound(*value) {
                *value = parameter.guess;
            }
        }
        // A window starts what is not measured as in the scene, which can be far from the truth by then.
        if Objective::new(setup, self.wholes, self.sensors).prefers(&cold, &warm) { cold } else { warm }
    }

    /// Fits whole recordings with their starts held. Once a chaotic recording's start has been fitted, it suits the
    /// parameters of that moment and any long move of theirs looks bad, so the long moves are made first.
    fn with_starts_held(&self, setup: Setup, shared: DVector<f64>) -> DVector<f64> {
        let held: Vec<Segment> =
            self.logs.iter().map(|log| Segment::whole(setup.scene, log, self.sensors).held()).collect();
        let start = uncorrected(shared.clone(), &held);
        let reached = self.descend(Stage::StartsHeld, self.solver().probing(), setup, &held, start, HELD_ITERATIONS);
        reached.map_or(shared, |reached| reached.point.shared)
    }

    fn solver(&self) -> LevenbergMarquardt {
        LevenbergMarquardt::new(self.setup.parameters.iter().map(|each| each.bounds).collect(), TOLERANCE)
    }

    fn windows(&self) -> Vec<Segment<'_>> {
        let mut all: Vec<(&Log, Range<usize>)> = Vec::new();
        for log in self.logs {
            // Rows that hold only inputs or forces do not count.
            let poses = log.tracks.iter().filter(|track| track.motion.is_some());
            let Some(track) = poses.max_by_key(|track| track.samples.len()) else { continue };
            let chunks = track.samples.chunks(WINDOW_ROWS).filter(|chunk| chunk.len() >= 2 * HEAD);
            all.extend(chunks.map(|chunk| (log, chunk[0].row..chunk[chunk.len() - 1].row + 1)));
        }
        let count = all.len().min(MOST_WINDOWS);
        let chosen = (0..count).map(|index| &all[index * all.len() / count]);
        chosen.map(|(log, rows)| Segment::window(self.setup.scene, log, rows.clone(), self.sensors)).collect()
    }

    fn descend(
        &self,
        stage: Stage,
        solver: LevenbergMarquardt,
        setup: Setup,
        segments: &[Segment],
        start: Point,
        most: usize,
    ) -> Result<Reached> {
        let mut executor = Executor::new(Objective::new(setup, segments, self.sensors), solver)
            .configure(|state| state.param(start.clone()).max_iters(most as u64))
            .ctrlc(false);
        if let Some(listener) = &self.options.listener {
            executor = executor.add_observer(Reporter(stage, listener.clone()), ObserverMode::Always);
        }
        let mut result = executor.run().map_err(from_argmin)?;
        Ok(Reached {
            point: result.state.take_param().unwrap_or(start),
            models: result.solver.into_models(),
            iterations: result.state.get_iter() as usize,
            converged: result.state.get_termination_reason() == Some(&TerminationReason::SolverConverged),
        })
    }
}
