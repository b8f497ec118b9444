//! The course of a fit: short windows to get near, then whole recordings, at a coarse and then at the true timestep.
//! A recording that no run can follow to its end is fitted in segments.

use std::ops::Range;

use argmin::core::observers::{Observe, ObserverMode};
use argmin::core::{Executor, KV, State, TerminationReason};
use nalgebra::DVector;
use rayon::prelude::*;

use super::cut;
use super::loss::UNEXPLAINED;
use super::objective::Objective;
use super::options::Listener;
use super::run::Prediction;
use super::segment::{Pace, Segment, Setup, chains};
use super::signal::HEAD;
use super::survey::{Scope, survey};
use super::track::Log;
use super::unknown::assignments;
use super::{FitProgress, FitStage};
use crate::error::{Error, Result, input_error};
use crate::optim::{BlockProblem, Iterate, LevenbergMarquardt, NO_INFLUENCE, Point, Quadratic, admit, from_argmin};
use crate::{Scene, assign};

/// The rows of a window: long enough to show the parameters, and too short for chaos to take over.
const WINDOW_ROWS: usize = 40;
/// The warm-up only has to get near, so it takes no more windows than this, evenly spread.
const MOST_WINDOWS: usize = 100;
const WARM_UP_ITERATIONS: usize = 5;
/// From this many recordings on, the errors of their estimated starts average out well enough to hold them for a while.
pub(super) const MANY_RECORDINGS: usize = 10;
const HELD_ITERATIONS: usize = 8;
/// Among many recordings with impacts, one is cut only if it is longer than this many rows. Short ones predict best whole,
/// even where some go astray.
const LONG: usize = 10 * WINDOW_ROWS;
/// How often the recordings are cut anew, as better values let the runs go further.
const MOST_CUTS: usize = 4;
/// The iterations on whole recordings before they are cut, and those on each set of segments.
const UNCUT_ITERATIONS: usize = 6;
const CUT_ITERATIONS: usize = 20;
/// Recordings stay cut only if that leaves less than this share of the error. If not, the errors do not come from growth.
const CUT_GAIN: f64 = 0.1;
/// A fit may be in a local minimum, and is tried from another guess, if its median error is [`UNEXPLAINED`] and this share of
/// the motion. On real data the first alone holds for the best of fits.
const SUSPECT: f64 = 0.04;
/// The share of the cost that it must then get below.
const CLEAR_GAIN: f64 = 0.9;
/// The iterations for the starts of recordings that were kept back.
const HOLDOUT_ITERATIONS: usize = 10;
/// The share of its standard error by which a parameter may still move when the fit stops.
const TOLERANCE: f64 = 0.1;
/// The same for a stage that only has to get near.
const ROUGH_TOLERANCE: f64 = 0.5;

/// Where a stage ended.
pub(super) struct Reached<'a> {
    /// With the weights of its last iteration.
    pub objective: Objective<'a>,
    pub point: Point,
    /// At that point, or at the one before.
    pub models: Vec<Quadratic>,
    pub iterations: usize,
    pub converged: bool,
}

/// All that the stages share.
pub(super) struct Course<'a> {
    /// At the scene's own timestep, and at the pace of the early stages.
    setup: Setup<'a>,
    early: Setup<'a>,
    wholes: &'a [Segment<'a>],
    windows: Vec<Segment<'a>>,
    has_impacts: bool,
}

/// Values to go on from, and the runs of the whole recordings with them, if those could be made.
type Guess = (DVector<f64>, Option<Vec<Prediction>>);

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
    let zeros = |chain: &[Segment]| DVector::zeros(chain.iter().map(|segment| segment.start.freedom_count()).sum());
    Point { shared, local: chains(segments).map(zeros).collect() }
}

impl Reached<'_> {
    fn is_suspect(&self) -> bool {
        self.objective.loss.excess() > UNEXPLAINED && self.objective.loss.share_of_motion() > SUSPECT
    }

    pub fn is_cut(&self) -> bool {
        self.objective.segments.len() > self.objective.blocks.len()
    }

    /// The parameters that change nothing here.
    fn idle(&self) -> Vec<usize> {
        let limits = self.objective.step_limits(&self.point.shared);
        let effect =
            |index: usize| self.models.iter().map(|own| own.curvature_by(index)).sum::<f64>() * limits[index].powi(2);
        (0..limits.len()).filter(|&index| effect(index) <= NO_INFLUENCE).collect()
    }
}

impl<'a> Course<'a> {
    pub fn new(setup: Setup<'a>, wholes: &'a [Segment<'a>]) -> Self {
        let (windows, rapid) = (windows(setup, wholes), setup.hurried(Pace::Rapid, wholes));
        let runs = Objective::new(rapid, &windows).predict(&uncorrected(setup.guesses(), &windows));
        let has_impacts =
            windows.is_empty() || runs.map_or(true, |runs| runs.iter().any(|run| run.counts.has_impacts()));
        let early = if has_impacts { setup.hurried(Pace::Coarse, wholes) } else { rapid };
        Self { setup, early, wholes, windows, has_impacts }
    }

    pub fn run(&self) -> Result<Reached<'a>> {
        let (early, mut guesses) = (self.early, self.setup.guesses());
        if !admit(&Objective::new(early, &[]), &early.bounds(), &mut guesses) {
            let Scene { model, params, state, .. } = self.setup.scene;
            let values = assignments(self.setup.parameters, guesses.as_slice());
            assign(model, &mut params.clone(), &mut state.clone(), &values)?;
            let remedy = "fit more of its entries, or widen their bounds";
            return Err(input_error!("no inertia within the bounds is one that a body can have; {remedy}"));
        }
        let first = self.run_from(self.warm_up(guesses.clone()))?;
        // Many recordings have few local minima, and a second fit of them takes long.
        let (is_suspect, idle) = (first.is_suspect() && first.converged && !self.is_many(), first.idle());
        if !is_suspect && idle.is_empty() {
            return Ok(first);
        }
        let other =
            survey(early, self.wholes, guesses.clone(), if is_suspect { Scope::All } else { Scope::Stuck(&idle) });
        let warm = (other != guesses).then(|| self.warm_up(other));
        // The warm-up itself may be what led astray.
        let starts = warm.into_iter().chain(is_suspect.then(|| self.guess(guesses)));
        let cost = |reached: &Reached| {
            let values = &reached.point.shared;
            let point = if reached.is_cut() || first.is_cut() {
                &uncorrected(values.clone(), &first.objective.segments)
            } else {
                &reached.point
            };
            first.objective.total_cost(point) + first.objective.pull_cost(values)
        };
        let mut best = None;
        for next in starts.filter_map(|start| self.run_from(start).ok().filter(|next| next.converged)) {
            if next.objective.loss.excess() <= UNEXPLAINED && !next.is_cut() {
                return Ok(next);
            }
            let (own, bar) = (cost(&next), best.as_ref().map_or_else(|| CLEAR_GAIN * cost(&first), |(cost, _)| *cost));
            best = if own < bar { Some((own, next)) } else { best };
        }
        Ok(best.map_or(first, |(_, next)| next))
    }

    fn is_many(&self) -> bool {
        self.wholes.len() >= MANY_RECORDINGS
    }

    /// Whether the cost is rough, so that its slopes describe its bumps and not its trend.
    fn is_rough(&self) -> bool {
        self.has_impacts && self.is_many()
    }

    /// Runs every stage after the warm-up. An early one that fails is passed over: it is only a short cut, and a fault
    /// that is real shows again in the last.
    fn run_from(&self, guess: Guess) -> Result<Reached<'a>> {
        let (segments, mut point) = self.followed(guess);
        let mut first = self.solver(TOLERANCE);
        if self.is_rough() && segments.len() == self.wholes.len() {
            (point.shared, first) = (self.with_starts_held(point.shared), first.confirming());
        }
        let (most, mut last, mut iterations) = (self.setup.options.max_iterations, self.solver(TOLERANCE), 0);
        if self.early.pace != Pace::Fine
            && let Ok(reached) = descend(FitStage::Coarse, first, self.early, &segments, point.clone(), most / 2)
        {
            last = if reached.converged { last.confirming() } else { last };
            (point, iterations) = (reached.point, reached.iterations);
        }
        let reached = descend(FitStage::Final, last, self.setup, &segments, point, most - iterations)?;
        Ok(Reached { iterations: iterations + reached.iterations, ..reached })
    }

    /// Segments that a run can follow to their ends, with a point to go on from. They are the whole recordings, unless
    /// those stay lost both when they are fitted and when ever longer segments of them are.
    fn followed(&self, (values, runs): Guess) -> (Vec<Segment<'a>>, Point) {
        let (setup, uncut) = (self.early, uncorrected(values, self.wholes));
        if !self.are_lost(runs.as_deref()) {
            return (self.wholes.to_vec(), uncut);
        }
        let solver = || LevenbergMarquardt::new(setup.bounds(), ROUGH_TOLERANCE);
        let tried = descend(FitStage::Coarse, solver(), setup, self.wholes, uncut.clone(), UNCUT_ITERATIONS).ok();
        if let Some(tried) =
            tried.as_ref().filter(|own| !self.are_lost(own.objective.predict(&own.point).ok().as_deref()))
        {
            return (self.wholes.to_vec(), tried.point.clone());
        }
        // Short segments fit any values fairly well, so they would hide a guess that has merely stalled.
        let (surveyed, surveyed_runs) = self.guess(survey(setup, self.wholes, uncut.shared.clone(), Scope::All));
        if !self.are_lost(surveyed_runs.as_deref()) {
            return (self.wholes.to_vec(), uncorrected(surveyed, self.wholes));
        }
        let (mut whole, mut runs, mut last) = (uncut.clone(), runs, None::<(Vec<Segment>, Point, f64)>);
        for _ in 0..MOST_CUTS {
            let segments = self.cut(&whole.shared, runs.as_deref());
            if last.as_ref().is_some_and(|(last, ..)| 2 * segments.len() > last.len()) {
                break;
            }
            // Without their ties the segments move one by one, so that a rough one holds back no other.
            let untied = Vec::from_iter(segments.iter().map(Segment::alone));
            let start = uncorrected(whole.shared.clone(), &untied);
            let Ok(reached) = descend(FitStage::Segments, solver(), setup, &untied, start, CUT_ITERATIONS) else {
                break;
            };
            let (mut point, mut found) =
                (uncorrected(reached.point.shared, &segments), reached.point.local.iter().flatten());
            point.local.iter_mut().flatten().zip(&mut found).for_each(|(own, found)| *own = *found);
            // The first start of each recording is the same, however it is cut.
            whole.shared.clone_from(&point.shared);
            whole.local.iter_mut().zip(&point.local).for_each(|(own, all)| own.copy_from(&all.rows(0, own.len())));
            runs = Objective::new(setup, self.wholes).predict(&whole).ok();
            if !self.are_lost(runs.as_deref()) {
                return (self.wholes.to_vec(), whole);
            }
            last = Some((segments, point, reached.objective.loss.share_of_motion()));
        }
        let uncut_error = tried.as_ref().map_or(f64::INFINITY, |tried| tried.objective.loss.share_of_motion());
        match last {
            Some((segments, point, error)) if error < CUT_GAIN * uncut_error => (segments, point),
            _ => (self.wholes.to_vec(), tried.map_or(uncut, |tried| tried.point)),
        }
    }

    fn may_cut(&self, whole: &Segment) -> bool {
        !self.is_rough() || whole.rows.len() > LONG
    }

    /// Whether the runs of the whole recordings have failed or lost them, and cutting some might help.
    fn are_lost(&self, runs: Option<&[Prediction]>) -> bool {
        self.wholes.iter().any(|whole| self.may_cut(whole))
            && runs.is_none_or(|runs| cut::are_lost(self.early, self.wholes, runs))
    }

    /// The recordings, with those that their runs have lost cut into segments.
    fn cut(&self, values: &DVector<f64>, runs: Option<&[Prediction]>) -> Vec<Segment<'a>> {
        let segments = self.wholes.par_iter().enumerate().flat_map_iter(|(index, whole)| {
            let is_lost =
                runs.is_none_or(|runs| cut::are_lost(self.early, &self.wholes[index..=index], &runs[index..]));
            match is_lost && self.may_cut(whole) {
                true => Segment::chain(whole.log, &cut::starts(self.early, whole, values.as_slice())),
                false => vec![whole.clone()],
            }
        });
        segments.collect()
    }

    /// The recordings in segments that suit these values.
    pub fn segments_for(&self, values: &DVector<f64>) -> Vec<Segment<'a>> {
        self.cut(values, self.guess(values.clone()).1.as_deref())
    }

    /// These values, with the starts that suit them.
    pub fn with_starts_fitted(&self, segments: &[Segment<'a>], values: DVector<f64>) -> Point {
        let solver = LevenbergMarquardt::new(values.iter().map(|&value| (value, value)).collect(), TOLERANCE);
        let (solver, start) = (if self.has_impacts { solver.wary() } else { solver }, uncorrected(values, segments));
        let reached = descend(FitStage::Holdout, solver, self.setup, segments, start.clone(), HOLDOUT_ITERATIONS);
        reached.map_or(start, |reached| reached.point)
    }

    fn guess(&self, values: DVector<f64>) -> Guess {
        let runs = Objective::new(self.early, self.wholes).predict(&uncorrected(values.clone(), self.wholes));
        (values, runs.ok())
    }

    /// Fits short windows with their starts held. That is biased, but has few local minima.
    fn warm_up(&self, guesses: DVector<f64>) -> Guess {
        let (setup, start) = (self.early, uncorrected(guesses.clone(), &self.windows));
        let solver = if self.has_impacts { self.solver(TOLERANCE).wary() } else { self.solver(ROUGH_TOLERANCE) };
        let reached = descend(FitStage::WarmUp, solver, setup, &self.windows, start, WARM_UP_ITERATIONS);
        let cold = self.guess(guesses);
        let Ok(Reached { point: Point { shared: mut values, .. }, .. }) = reached else { return cold };
        for ((value, parameter), guess) in values.iter_mut().zip(setup.parameters).zip(&cold.0) {
            // On a bound a rough cost may have no slope to leave it by.
            if parameter.is_on_bound(*value) && self.has_impacts {
                *value = *guess;
            }
        }
        let mut objective = Objective::new(setup, self.wholes);
        if !admit(&objective, &setup.bounds(), &mut values) {
            return cold;
        }
        // A window starts what is not measured as in the scene, which can be far from the truth by then.
        let warm = self.guess(values);
        let (Some(cold_runs), Some(warm_runs)) = (&cold.1, &warm.1) else {
            return if cold.1.is_some() { cold } else { warm };
        };
        let warm_cost: f64 = objective.rescale(warm_runs).iter().sum();
        let is_colder = objective.costs_of(cold_runs).iter().sum::<f64>() < warm_cost;
        // Runs that have lost their recordings say nothing of their values.
        if is_colder && (self.has_impacts || !cut::are_lost(setup, self.wholes, cold_runs)) { cold } else { warm }
    }

    /// Fits whole recordings with their starts held. Once a chaotic recording's start has been fitted, it suits the
    /// parameters of that moment and any long move of theirs looks bad, so the long moves are made first.
    fn with_starts_held(&self, shared: DVector<f64>) -> DVector<f64> {
        let held = Vec::from_iter(self.wholes.iter().cloned().map(Segment::held));
        let (solver, start) = (self.solver(TOLERANCE).probing(), uncorrected(shared.clone(), &held));
        let reached = descend(FitStage::StartsHeld, solver, self.early, &held, start, HELD_ITERATIONS);
        reached.map_or(shared, |reached| reached.point.shared)
    }

    fn solver(&self, tolerance: f64) -> LevenbergMarquardt {
        let solver = LevenbergMarquardt::new(self.setup.bounds(), tolerance);
        if self.is_rough() { solver.wary() } else { solver }
    }
}

fn windows<'a>(setup: Setup, wholes: &[Segment<'a>]) -> Vec<Segment<'a>> {
    let mut all: Vec<(&Log, Range<usize>)> = Vec::new();
    for log in wholes.iter().map(|whole| whole.log) {
        // Rows that hold only inputs or forces do not count.
        let poses = log.tracks.iter().filter(|track| track.motion.is_some());
        let Some(track) = poses.max_by_key(|track| track.samples.len()) else { continue };
        let chunks = track.samples.chunks(WINDOW_ROWS).filter(|chunk| chunk.len() >= 2 * HEAD);
        all.extend(chunks.map(|chunk| (log, chunk[0].row..chunk[chunk.len() - 1].row + 1)));
    }
    let count = all.len().min(MOST_WINDOWS);
    let chosen = (0..count).map(|index| &all[index * all.len() / count]);
    chosen.map(|(log, rows)| Segment::window(log, rows.clone(), setup.sensors)).collect()
}

fn descend<'a>(
    stage: FitStage,
    solver: LevenbergMarquardt,
    setup: Setup<'a>,
    segments: &[Segment<'a>],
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
