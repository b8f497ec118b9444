//! Simulates a segment, for its residuals and their derivatives.

use std::ops::ControlFlow;

use nalgebra::{DMatrix, DVector};

use super::calibration::Calibration;
use super::segment::{Leg, Observation, Segment, Setup};
use super::unknown::{Flaw, Subject, assignments, with_subjects};
use crate::diff::{Pass, Sensitivities};
use crate::math::{PACK, Pack};
use crate::model::state::state_change;
use crate::sim::Tally;
use crate::sim::controls::Tick;
use crate::{Params, Quantity, Real, Result, State, Workspace, assign, read, step};

/// The share of its trend below which the slope by the delay is that of a tread.
const FLAT: f64 = 0.25;

/// What a run predicted, less what was measured, and then how far it ended from the next start.
#[derive(Clone, Default)]
pub(super) struct Prediction {
    pub residuals: Vec<f64>,
    pub counts: Counts,
}

/// What happened in the steps of a run.
#[derive(Clone, Copy, Default)]
pub(super) struct Counts {
    pub tally: Tally,
    /// Of a run with derivatives.
    pub fast_steps: usize,
}

/// A prediction with its derivatives by the parameters and then by the corrections, a column for each residual.
pub(super) struct Sloped {
    pub prediction: Prediction,
    pub slopes: DMatrix<f64>,
}

/// Is shown each row of a run, with the parameters and the state there and the residuals so far. It may end the run.
type Observer<'a> = &'a mut dyn FnMut(usize, &Params, &State, &[f64]) -> Result<ControlFlow<()>>;

impl Counts {
    pub fn has_impacts(&self) -> bool {
        self.tally.impacts + self.tally.untimed > 0
    }
}

/// What the unknowns of a fit make of the sensors and the inputs of one segment.
struct Rig<'a, T: Real> {
    segment: &'a Segment<'a>,
    /// For each track.
    calibrations: Vec<Calibration<T>>,
    /// What is added to some inputs, and then the factor and the delay of some.
    shifts: Vec<(Quantity, T)>,
    lags: Vec<(Quantity, [T; 2])>,
    reads_first: bool,
    /// The start of the next segment.
    next: Option<State<T>>,
}

impl<'a, T: Real> Rig<'a, T> {
    /// With the parameters and the state that the run starts from.
    fn new(segment: &'a Segment, setup: Setup, values: &[T], corrections: &[T]) -> Result<(Self, Params<T>, State<T>)> {
        let log = segment.log;
        let (calibrations, of_next) =
            (log.calibrations(setup.parameters, values), &corrections[segment.start.freedom_count()..]);
        let next = segment.next.as_ref().map(|next| next.state(log, of_next, &calibrations)).transpose()?;
        let (mut params, mut state) = (log.scene.params.cast(), segment.start.state(log, corrections, &calibrations)?);
        let (mut shifts, mut lags) = (Vec::new(), Vec::new());
        for input in log.inputs.inputs() {
            let mut lag = None;
            for (subject, value) in with_subjects(setup.parameters, values) {
                let flaw = match subject {
                    Subject::Column(column, flaw) if column.target == input.target => *flaw,
                    Subject::Delay if input.is_held_input() => Flaw::Delay,
                    _ => continue,
                };
                match flaw {
                    Flaw::Offset => shifts.push((input.clone(), -value)),
                    Flaw::Gain => lag.get_or_insert([T::one(), T::zero()])[0] = value.recip(),
                    Flaw::Delay => lag.get_or_insert([T::one(), T::zero()])[1] += value,
                }
            }
            lags.extend(lag.map(|lag| (input.clone(), lag)));
        }
        let rig = Self { segment, calibrations, shifts, lags, reads_first: setup.options.read_before_command, next };
        assign(&log.scene.model, &mut params, &mut state, &assignments(setup.parameters, values))?;
        Ok((rig, params, state))
    }

    /// Comes to a row: applies its inputs, and visits its residuals before or after that. Returns what was read there, and
    /// whether a parameter changed.
    fn meet(
        &self,
        leg: &Leg,
        params: &mut Params<T>,
        state: &mut State<T>,
        work: &mut Workspace<T>,
        mut visit: impl FnMut(T),
    ) -> Result<(Vec<T>, bool)> {
        let (log, first) = (self.segment.log, self.segment.rows.start);
        let early = (self.reads_first && leg.row > first).then(|| self.compare(leg, params, state, work, &mut visit));
        let tuning = log.tuning(leg.row, first);
        if !tuning.is_empty() {
            assign(&log.scene.model, params, state, &tuning)?;
        }
        self.drive(state, leg, 0);
        Ok((early.unwrap_or_else(|| self.compare(leg, params, state, work, visit))?, !tuning.is_empty()))
    }

    /// Gives the state the inputs of one of the steps that follow a row.
    fn drive(&self, state: &mut State<T>, leg: &Leg, index: usize) {
        let log = self.segment.log;
        let tick = Tick { origin: log.time(leg.row), timestep: leg.timestep, index: index as f64 };
        log.inputs.drive_late(&log.scene.model, state, tick, &self.shifts, &self.lags, log.time(log.rows.start));
    }

    /// Visits the residuals of a row, and returns what was read there.
    fn compare(
        &self,
        leg: &Leg,
        params: &Params<T>,
        state: &State<T>,
        work: &mut Workspace<T>,
        mut visit: impl FnMut(T),
    ) -> Result<Vec<T>> {
        if let Some(next) = self.next.as_ref().filter(|_| leg.row + 1 == self.segment.rows.end) {
            let (model, mut defects) = (&self.segment.log.scene.model, Vec::new());
            state_change(model, next, state, &mut defects);
            defects[model.nv()..][..model.nv()].iter_mut().for_each(|rate| *rate = *rate * self.segment.duration());
            defects.into_iter().for_each(&mut visit);
        }
        if leg.observations.is_empty() {
            return Ok(Vec::new());
        }
        let log = self.segment.log;
        let mut values = read(&log.scene.model, params, state, work, &log.reads)?;
        for Observation { track, reading, .. } in leg.observations {
            let (calibration, track) = (&self.calibrations[*track], &log.tracks[*track]);
            calibration.amplify(&mut values[track.reads.clone()]);
            let residuals = reading.residual(&values[track.reads.clone()], calibration.offset.as_ref());
            residuals.iter().take(track.width()).for_each(|&own| visit(own));
        }
        Ok(values)
    }

    /// The inputs that may have derivatives.
    fn varied(&self) -> Vec<Quantity> {
        let varied = self.shifts.iter().map(|own| &own.0).chain(self.lags.iter().map(|own| &own.0));
        let is_varied = |input: &&Quantity| varied.clone().any(|own| own.target == input.target);
        self.segment.log.inputs.inputs().iter().filter(is_varied).cloned().collect()
    }
}

impl Segment<'_> {
    /// Simulates the rows with these values of the parameters and these corrections to the start.
    pub fn predict(&self, setup: Setup, values: &[f64], corrections: &[f64]) -> Result<Prediction> {
        let mut run = self.predict_with(setup, values, corrections, &mut |_, _, _, _| Ok(ControlFlow::Continue(())))?;
        self.delay(setup.parameters, values, &mut run.residuals, None);
        Ok(run)
    }

    /// The same with an observer, and as if no measured column were late.
    pub fn predict_with(
        &self,
        setup: Setup,
        values: &[f64],
        corrections: &[f64],
        observe: Observer,
    ) -> Result<Prediction> {
        let (model, (rig, mut params, mut state)) = (&setup.scene.model, Rig::new(self, setup, values, corrections)?);
        let (mut work, mut prediction) = (Workspace::new(model), Prediction::default());
        prediction.residuals.reserve(self.residual_count());
        for leg in self.legs(setup.pace) {
            setup.options.stop.check()?;
            let placed = |error: crate::Error| error.at(self.log.recording.place(leg.row));
            rig.meet(&leg, &mut params, &mut state, &mut work, |own| prediction.residuals.push(own)).map_err(placed)?;
            if observe(leg.row, &params, &state, &prediction.residuals)?.is_break() {
                break;
            }
            params.timestep = leg.timestep;
            for index in 0..leg.steps {
                if index > 0 {
                    rig.drive(&mut state, &leg, index);
                }
                prediction.counts.tally.add(&step(model, &params, &mut state, &mut work).map_err(placed)?);
            }
        }
        Ok(prediction)
    }

    /// Simulates the rows with derivatives, once for any number of variables.
    pub fn sensitivities(&self, setup: Setup, values: &[f64], corrections: &[f64]) -> Result<Sloped> {
        let variables = [values, corrections].concat();
        let (mut run, pace_of_motion) = self.in_passes(setup, &variables)?;
        self.delay(setup.parameters, values, &mut run.prediction.residuals, Some(&mut run.slopes));
        // An input's delay shifts the motion in time, so its slope is about the rate of that. But inputs act by whole steps, and a
        // small part of a step's push does not unstick a body. The motion is then a staircase in the delay, and on a tread
        // only a difference over one whole step shows its trend.
        for delay in
            (0..values.len()).filter(|&index| setup.parameters[index].subjects.iter().any(Subject::delays_inputs))
        {
            if run.slopes.row(delay).norm() > FLAT * pace_of_motion {
                continue;
            }
            let width = self.duration() / run.prediction.counts.tally.steps as f64;
            let shifted = |by: f64| {
                let mut values = values.to_vec();
                values[delay] += by;
                self.predict(setup, &values, corrections).map(|own| DVector::from_vec(own.residuals))
            };
            let trend = (shifted(0.5 * width)? - shifted(-0.5 * width)?) / width;
            if run.slopes.row(delay).norm() < FLAT * trend.norm() {
                run.slopes.row_mut(delay).tr_copy_from(&trend);
            }
        }
        Ok(run)
    }

    /// Also returns the root of the sum of the squared rates of all that was read.
    fn in_passes(&self, setup: Setup, variables: &[f64]) -> Result<(Sloped, f64)> {
        let (model, count, mut rigs, mut passes) = (&setup.scene.model, variables.len(), Vec::new(), Vec::new());
        for first in (0..count.max(1)).step_by(PACK) {
            let seeded = variables.iter().enumerate().map(|(index, &x)| Pack::variable(x, index.wrapping_sub(first)));
            let seeded = Vec::from_iter(seeded);
            let (values, corrections) = seeded.split_at(setup.parameters.len());
            let (rig, params, state) = Rig::new(self, setup, values, corrections)?;
            rigs.push(rig);
            passes.push(Pass { params, state });
        }
        let mut run = Sensitivities::new(model, passes, count, &rigs[0].varied(), &self.log.reads);
        let (mut work, mut slopes) = (Workspace::new(model), DMatrix::zeros(count, self.residual_count()));
        let (mut prediction, mut done) =
            (Prediction { residuals: vec![0.0; slopes.ncols()], ..Prediction::default() }, 0);
        let (mut last, mut squared_rates) = ((0.0, Vec::new()), 0.0);
        for leg in self.legs(setup.pace) {
            setup.options.stop.check()?;
            let (placed, first_residual) = (|error: crate::Error| error.at(self.log.recording.place(leg.row)), done);
            let mut is_retuned = false;
            for (first, (rig, Pass { params, state })) in (0..).step_by(PACK).zip(rigs.iter().zip(&mut run.passes)) {
                done = first_residual;
                let keep = |residual: Pack| {
                    let width = PACK.min(count - first);
                    slopes.as_mut_slice()[done * count + first..][..width].copy_from_slice(&residual.tangent[..width]);
                    prediction.residuals[done] = residual.value;
                    done += 1;
                };
                let (read, has_changed) = rig.meet(&leg, params, state, &mut work, keep).map_err(placed)?;
                let now = (self.log.time(leg.row), read);
                is_retuned |= has_changed;
                if first == 0 && !now.1.is_empty() {
                    let rate = |(new, old): (&Pack, &Pack)| (new.value - old.value) / (now.0 - last.0);
                    squared_rates += now.1.iter().zip(&last.1).map(|pair| rate(pair).powi(2)).sum::<f64>();
                    last = now;
                }
            }
            if is_retuned {
                run.take_params();
            }
            for index in 0..leg.steps {
                if index > 0 {
                    rigs.iter().zip(&mut run.passes).for_each(|(rig, pass)| rig.drive(&mut pass.state, &leg, index));
                }
                prediction.counts.tally.add(&run.step(leg.timestep).map_err(placed)?);
            }
        }
        prediction.counts.fast_steps = run.fast_steps;
        Ok((Sloped { prediction, slopes }, f64::sqrt(squared_rates)))
    }
}
