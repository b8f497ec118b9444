//! Runs a scene for a number of steps.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use super::start::clear_start;
use super::{Gains, StepReport, Tally, Workspace, read, step};
use crate::diagnostic::{Code, Diagnostic, messages};
use crate::error::{Result, input_error};
use crate::stop::Stop;
use crate::{Controls, Quantity, Scene, State};

/// The most steps of a run: over an hour's work for one box. More is surely a slip in a unit.
const MOST_STEPS: usize = 1_000_000_000;

/// How to run a scene.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Run {
    /// The number of steps. A run of none takes the state as given.
    pub steps: usize,
    /// The inputs that change during it. The others hold as they are in the scene.
    pub controls: Controls,
    /// For tests: the bytes that a reverse sweep may record before it checkpoints.
    #[doc(hidden)]
    pub sweep_memory: Option<usize>,
    pub(crate) stop: Stop,
    pub(crate) gains: Option<Arc<Gains>>,
}

impl Run {
    /// A run of this many steps.
    pub fn steps(steps: usize) -> Self {
        Self { steps, ..Self::default() }
    }

    /// Ends the run, or any derivative of it, with an error once `flag` is set.
    #[must_use]
    pub fn stop_on(self, flag: Arc<AtomicBool>) -> Self {
        Self { stop: Stop(Some(flag)), ..self }
    }

    /// Sets [`controls`](#structfield.controls).
    #[must_use]
    pub fn controls(self, controls: Controls) -> Self {
        Self { controls, ..self }
    }

    /// Has these gains set their controls at every step, in place of any that [`controls`](#structfield.controls) has.
    ///
    /// Such a run can be simulated, but not differentiated.
    #[must_use]
    pub fn gains(self, gains: impl Into<Arc<Gains>>) -> Self {
        Self { gains: Some(gains.into()), ..self }
    }

    /// Refuses a run that is too long, or that cannot be differentiated.
    pub(crate) fn check_differentiable(&self) -> Result<()> {
        match self.gains {
            Some(_) => Err(input_error!("a run under feedback has no derivatives here; leave out the gains")),
            None => Self::check_length(self.steps as f64),
        }
    }

    /// A run of this duration, rounded to a whole number of the scene's steps.
    pub fn seconds(scene: &Scene, seconds: f64) -> Result<Self> {
        if !(seconds >= 0.0 && seconds.is_finite()) {
            return Err(input_error!("the duration is {seconds}; give a finite number of seconds, zero or more"));
        }
        let steps = (seconds / scene.params.timestep()).round();
        Self::check_length(steps).map_err(|error| error.at(format_args!("{seconds:e} s")))?;
        Ok(Self::steps(steps as usize))
    }

    /// Refuses a number of steps that is past the limit.
    pub(crate) fn check_length(steps: f64) -> Result<()> {
        if steps > MOST_STEPS as f64 {
            let remedy = "shorten the run or lengthen the timestep";
            return Err(input_error!("the run has {steps:e} steps, and the most is {MOST_STEPS:e}; {remedy}"));
        }
        Ok(())
    }
}

/// Kinetic plus potential energy over a run (J).
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Energy {
    /// At the start, once any overlap is removed.
    pub initial: f64,
    /// At the end.
    pub last: f64,
    /// The largest gain in one step; zero if there was none.
    pub max_rise: f64,
}

/// How a run went.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Summary {
    /// The scene in its final state. Read it with [`Scene::get`], or run it on.
    pub end: Scene,
    /// The energy.
    pub energy: Energy,
    /// The deepest overlap (m), not counting any that was removed at the start.
    pub max_penetration: f64,
    /// The number of impacts.
    pub impacts: usize,
    /// The number of steps whose solve missed its tolerance.
    pub unconverged_steps: usize,
    /// The number of steps that took an impact without locating its time.
    pub untimed_steps: usize,
    /// What went amiss in this run, as sentences. Those about the scene itself are in [`Scene::warnings`].
    pub warnings: Vec<String>,
    /// The same warnings, each with its code.
    pub diagnostics: Vec<Diagnostic>,
}

/// One instant of a run, as an observer sees it.
#[derive(Debug)]
pub struct Sample<'a> {
    scene: &'a Scene,
    report: Option<&'a StepReport>,
    work: &'a mut Workspace,
}

impl Sample<'_> {
    /// The state.
    pub fn state(&self) -> &State {
        &self.scene.state
    }

    /// The report of the step that led here; `None` at the start.
    pub fn report(&self) -> Option<&StepReport> {
        self.report
    }

    /// The values of quantities now.
    pub fn read(&mut self, quantities: &[Quantity]) -> Result<Vec<f64>> {
        read(&self.scene.model, &self.scene.params, &self.scene.state, self.work, quantities)
    }
}

impl Scene {
    /// Parses the names of quantities, separated by commas.
    pub fn quantities(&self, names: &str) -> Result<Vec<Quantity>> {
        Quantity::parse_list(&self.model, names)
    }

    /// The values of quantities in the scene as it stands.
    pub fn values(&self, quantities: &[Quantity]) -> Result<Vec<f64>> {
        read(&self.model, &self.params, &self.state, &mut Workspace::new(&self.model), quantities)
    }

    /// Runs a copy of the scene. Memory does not grow with the number of steps.
    pub fn simulate(&self, run: &Run) -> Result<Summary> {
        self.simulate_with(run, |_| Ok(()))
    }

    /// Runs a copy of the scene, and shows `observe` the start and the end of every step.
    ///
    /// The start is shown once any overlap is removed. Each instant but the last has the inputs of the step that
    /// follows it. An error from `observe` ends the run.
    pub fn simulate_with(&self, run: &Run, mut observe: impl FnMut(&mut Sample) -> Result<()>) -> Result<Summary> {
        self.observed(run, true, &mut observe)
    }

    /// As [`simulate_with`](Self::simulate_with). Without `with_energy` it is quicker, and the energy is left at zero.
    pub(crate) fn observed(
        &self,
        run: &Run,
        with_energy: bool,
        observe: &mut dyn FnMut(&mut Sample) -> Result<()>,
    ) -> Result<Summary> {
        Run::check_length(run.steps as f64)?;
        let (mut end, mut work, mut diagnostics) = (self.clone(), Workspace::new(&self.model), Vec::new());
        let controls = run.controls.starting_at(self.state.time);
        run.gains.iter().try_for_each(|gains| gains.check(&self.model))?;
        let steer = |state: &mut State| run.gains.iter().for_each(|gains| gains.steer(&self.model, state));
        if run.steps > 0 {
            diagnostics = controls.diagnostics(self.state.time + run.steps as f64 * self.params.timestep);
            controls.apply(&self.model, &self.params, &mut end.state, 0)?;
            diagnostics.extend(Code::StartMoved.each(clear_start(&end.model, &end.params, &mut end.state, &mut work)?));
            steer(&mut end.state);
        }
        let energy = with_energy.then(|| self.quantities("energy")).transpose()?;
        let energy =
            |sample: &mut Sample| energy.as_ref().map_or(Ok(0.0), |energy| sample.read(energy).map(|values| values[0]));
        let mut start = Sample { scene: &end, report: None, work: &mut work };
        let initial = energy(&mut start)?;
        observe(&mut start)?;

        let (mut tally, mut totals) = (Tally::default(), Energy { initial, last: initial, max_rise: 0.0 });
        for next in 1..=run.steps {
            run.stop.check()?;
            let report = step(&self.model, &self.params, &mut end.state, &mut work)?;
            if next < run.steps {
                controls.apply(&self.model, &self.params, &mut end.state, next)?;
                steer(&mut end.state);
            }
            let mut sample = Sample { scene: &end, report: Some(&report), work: &mut work };
            let now = energy(&mut sample)?;
            observe(&mut sample)?;
            (totals.max_rise, totals.last) = (totals.max_rise.max(now - totals.last), now);
            tally.add(&report);
        }
        diagnostics.extend(tally.diagnostics());
        let Tally {
            penetration: max_penetration, impacts, unconverged: unconverged_steps, untimed: untimed_steps, ..
        } = tally;
        Ok(Summary {
            end,
            energy: totals,
            max_penetration,
            impacts,
            unconverged_steps,
            untimed_steps,
            warnings: messages(&diagnostics),
            diagnostics,
        })
    }
}
