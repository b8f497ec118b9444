//! A stretch of a recording that is simulated in one run, and its residuals with their derivatives.

use std::ops::Range;

use nalgebra::{DMatrix, DVector};

use super::signal::{HEAD, Sensors, quantile};
use super::stages::step_count;
use super::start::{Start, onsets};
use super::track::{Log, Reading, Track, Unit};
use super::unknown::{Parameter, Subject};
use super::{FitOptions, Misfit};
use crate::math::Lanes;
use crate::sim::controls::Tick;
use crate::{Params, Real, Result, Scene, State, Workspace, assign, read, step};

/// A coarse pace must save this factor in steps to be worth its error.
const LEAST_SAVING: f64 = 1.5;
/// A gap between rows may exceed a whole number of steps by this share of one, since times are rounded in files.
const STEP_SLACK: f64 = 0.01;
/// A coarse run takes this many steps for each row, which predicts about as well as ten.
const COARSE_STEPS: f64 = 3.0;
/// A coarse step is at most this many of the scene's, so that sparse rows do not ruin the physics.
const MOST_COARSENING: f64 = 4.0;

/// The length of the steps in a run. Each gap between rows is divided evenly, so that every row is met exactly.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub(super) enum Pace {
    /// No longer than the scene's timestep.
    Fine,
    /// Longer, for early iterations.
    Coarse,
}

impl Pace {
    /// How many steps cross `gap` seconds.
    pub fn steps(self, gap: f64, timestep: f64) -> f64 {
        let longest = match self {
            Self::Fine => timestep,
            Self::Coarse => (gap / COARSE_STEPS).clamp(timestep, MOST_COARSENING * timestep),
        };
        (gap / longest - STEP_SLACK).ceil().max(1.0)
    }
}

/// The residuals of one vector at one row. The loss acts on their length, so it is the same at every heading.
#[derive(Clone)]
pub(super) struct Term {
    pub residuals: Range<usize>,
    pub unit: Unit,
    /// Whether it is among the smooth first rows, which only the sensor's noise separates from the prediction.
    pub is_head: bool,
    pub is_height: bool,
    /// The standard deviation of its noise, if that is stated.
    pub deviation: Option<f64>,
}

impl Term {
    /// The size of its residuals, as that of one component.
    pub fn size(&self, residuals: &[f64]) -> f64 {
        (residuals[self.residuals.clone()].iter().map(|r| r * r).sum::<f64>() / self.residuals.len() as f64).sqrt()
    }
}

#[derive(Clone)]
struct Observation {
    row: usize,
    track: usize,
    reading: Reading,
}

#[derive(Clone)]
pub(super) struct Segment<'a> {
    pub log: &'a Log<'a>,
    pub rows: Range<usize>,
    pub start: Start,
    /// Whether its start was estimated from the rows, and may not be corrected.
    pub is_held: bool,
    /// In the order of the rows.
    observations: Vec<Observation>,
    pub terms: Vec<Term>,
}

/// What a run predicted, less what was measured.
pub(super) struct Prediction<T> {
    pub residuals: Vec<T>,
    pub unconverged_steps: usize,
}

/// Residuals with their derivatives by the parameters and then by the corrections, a column for each residual.
pub(super) struct Sloped {
    pub residuals: Vec<f64>,
    pub slopes: DMatrix<f64>,
}

/// What all the runs of a stage have in common.
#[derive(Clone, Copy)]
pub(super) struct Setup<'a> {
    pub scene: &'a Scene,
    pub parameters: &'a [Parameter],
    pub sensors: &'a Sensors,
    pub options: &'a FitOptions,
    pub pace: Pace,
}

impl Setup<'_> {
    pub fn guesses(&self) -> DVector<f64> {
        DVector::from_iterator(self.parameters.len(), self.parameters.iter().map(|each| each.guess))
    }

    pub fn bounds(&self) -> Vec<(f64, f64)> {
        self.parameters.iter().map(|each| each.bounds).collect()
    }

    /// At the coarse pace, if that pays for these segments.
    pub fn hurried(self, segments: &[Segment]) -> Self {
        let steps = |pace: Pace| segments.iter().map(|own| step_count(own.log, pace)).sum::<f64>();
        Self {
            pace: if steps(Pace::Fine) >= LEAST_SAVING * steps(Pace::Coarse) { Pace::Coarse } else { Pace::Fine },
            ..self
        }
    }

    /// The errors of some predictions, for each unit that they have.
    pub fn misfits(&self, segments: &[Segment], runs: &[Prediction<f64>]) -> Vec<Misfit> {
        let mut sizes = Unit::ALL.map(|_| Vec::new());
        for (segment, run) in segments.iter().zip(runs) {
            segment.terms.iter().for_each(|term| sizes[term.unit as usize].push(term.size(&run.residuals)));
        }
        let measured = Unit::ALL.into_iter().zip(sizes).filter(|(_, sizes)| !sizes.is_empty());
        Vec::from_iter(measured.map(|(unit, mut sizes)| Misfit {
            unit: unit.symbol(),
            rms: (sizes.iter().map(|size| size * size).sum::<f64>() / sizes.len() as f64).sqrt(),
            median: quantile(&mut sizes, 0.5),
            noise: self.sensors.noise[unit as usize],
        }))
    }
}

/// The first of `rows` that can predict a track. A contact force is that of the step before, and the start has none.
fn first_row(log: &Log, rows: &Range<usize>, track: &Track) -> usize {
    rows.start + usize::from(log.reads[track.reads.start].is_contact_force())
}

/// Is shown each row of a run, with the parameters and the state there.
type Observer<'a, T> = &'a mut dyn FnMut(usize, &Params<T>, &State<T>) -> Result<()>;

impl<'a> Segment<'a> {
    /// A whole recording, whose start is free.
    pub fn whole(log: &'a Log<'a>, sensors: &Sensors) -> Self {
        Self::new(log, log.rows.clone(), Start::estimate(log, &log.rows, sensors))
    }

    /// Some rows of a recording, with the start held. It begins at the first row of the first half from which the
    /// motion is smooth, if there is one, since a parabola through an impact is a poor start.
    pub fn window(log: &'a Log<'a>, rows: Range<usize>, sensors: &Sensors) -> Self {
        let is_smooth = |&first: &usize| onsets(log, &(first..rows.end), sensors).iter().all(|(_, own)| own.is_smooth);
        let rows = (rows.start..rows.start + rows.len() / 2).find(is_smooth).unwrap_or(rows.start)..rows.end;
        Self::new(log, rows.clone(), Start::estimate(log, &rows, sensors)).held()
    }

    /// The same rows with the start held. The first rows then have nothing to pin, and weigh as the others do.
    pub fn held(mut self) -> Self {
        self.start.hold();
        self.is_held = true;
        self.terms.iter_mut().for_each(|term| term.is_head = false);
        self
    }

    pub fn new(log: &'a Log<'a>, rows: Range<usize>, start: Start) -> Self {
        let mut observations = Vec::new();
        for (index, track) in log.tracks.iter().enumerate() {
            let measurable = first_row(log, &rows, track)..rows.end;
            observations.extend(track.within(&measurable).iter().enumerate().map(|(count, sample)| {
                let is_head = count < HEAD && start.smooth_tracks[index] == Some(true);
                (Observation { row: sample.row, track: index, reading: sample.reading }, is_head)
            }));
        }
        observations.sort_by_key(|(observation, _)| observation.row);

        let vector = |observation: &Observation| {
            let track = &log.tracks[observation.track];
            track.vector().map(|vector| (vector, track.deviation))
        };
        let (mut terms, mut count) = (Vec::new(), 0);
        for parts in
            observations.chunk_by(|(a, _), (b, _)| a.row == b.row && vector(a).is_some() && vector(a) == vector(b))
        {
            let width: usize = parts.iter().map(|(part, _)| log.tracks[part.track].width()).sum();
            let (Track { unit, deviation, is_height, .. }, is_head) =
                (&log.tracks[parts[0].0.track], parts.iter().all(|(_, is_head)| *is_head));
            terms.push(Term {
                residuals: count..count + width,
                unit: *unit,
                is_head,
                is_height: *is_height,
                deviation: *deviation,
            });
            count += width;
        }
        Self {
            log,
            rows,
            start,
            is_held: false,
            observations: observations.into_iter().map(|(each, _)| each).collect(),
            terms,
        }
    }

    /// The name of its recording.
    pub fn name(&self) -> &str {
        &self.log.recording.name
    }

    pub fn residual_count(&self) -> usize {
        self.terms.last().map_or(0, |term| term.residuals.end)
    }

    pub fn first_row(&self, track: &Track) -> usize {
        first_row(self.log, &self.rows, track)
    }

    /// For each component of each track, the index of its term and of its residual at each of its rows.
    pub fn columns(&self) -> Vec<Vec<(usize, usize)>> {
        let (mut columns, mut term) = (vec![Vec::new(); self.log.reads.len()], 0);
        let tracks = self.observations.iter().map(|own| &self.log.tracks[own.track]);
        for (residual, column) in tracks.flat_map(|track| track.reads.clone().take(track.width())).enumerate() {
            term += usize::from(residual == self.terms[term].residuals.end);
            columns[column].push((term, residual));
        }
        columns
    }

    /// Simulates the rows with these values of the parameters and these corrections to the start.
    pub fn predict<T: Real>(&self, setup: Setup, values: &[T], corrections: &[T]) -> Result<Prediction<T>> {
        self.predict_with(setup, values, corrections, &mut |_, _, _| Ok(()))
    }

    pub fn predict_with<T: Real>(
        &self,
        setup: Setup,
        values: &[T],
        corrections: &[T],
        observe: Observer<T>,
    ) -> Result<Prediction<T>> {
        let (model, log) = (&setup.scene.model, self.log);
        let (mut params, mut work) = (log.scene.params.cast::<T>(), Workspace::new(model));
        let offsets = log.offsets(setup.parameters, values);
        let mut state = self.start.state(log, corrections, &offsets)?;
        let (mut fitted, mut shifts, mut delay) = (Vec::new(), Vec::new(), None);
        for (parameter, &value) in setup.parameters.iter().zip(values) {
            match &parameter.subject {
                Subject::Parameter(quantity) => fitted.push((quantity.clone(), value)),
                Subject::Offset(column) => shifts.push((column.clone(), -value)),
                Subject::Delay => delay = Some((value, log.time(log.rows.start))),
            }
        }
        assign(model, &mut params, &mut state, &fitted)?;

        let mut prediction = Prediction { residuals: Vec::with_capacity(self.residual_count()), unconverged_steps: 0 };
        let mut by_row = self.observations.chunk_by(|a, b| a.row == b.row).peekable();
        for row in self.rows.clone() {
            setup.options.stop.check()?;
            let placed = |error: crate::Error| error.at(log.recording.place(row));
            let gap = if row + 1 < self.rows.end { log.time(row + 1) - log.time(row) } else { 0.0 };
            let steps = if gap > 0.0 { setup.pace.steps(gap, log.scene.params.timestep) } else { 0.0 };
            let timestep = if gap > 0.0 { gap / steps } else { params.timestep };
            let drive = |state: &mut State<T>, index: usize| {
                let tick = Tick { origin: log.time(row), timestep, index: index as f64 };
                log.inputs.drive_late(model, state, tick, &shifts, delay);
            };
            // A row has the inputs of the step that follows it.
            drive(&mut state, 0);
            observe(row, &params, &state)?;
            if let Some(observations) = by_row.next_if(|observations| observations[0].row == row) {
                let values = read(model, &params, &state, &mut work, &log.reads).map_err(placed)?;
                for Observation { track, reading, .. } in observations {
                    let (offset, track) = (offsets[*track].as_ref(), &log.tracks[*track]);
                    let residual = reading.residual(&values[track.reads.clone()], offset);
                    prediction.residuals.extend(&residual.as_slice()[..track.width()]);
                }
            }
            params.timestep = timestep;
            for index in 0..steps as usize {
                if index > 0 {
                    drive(&mut state, index);
                }
                let report = step(model, &params, &mut state, &mut work).map_err(placed)?;
                prediction.unconverged_steps += usize::from(!report.converged);
            }
        }
        Ok(prediction)
    }

    /// Simulates the rows with derivatives.
    pub fn sensitivities(&self, setup: Setup, values: &DVector<f64>, corrections: &DVector<f64>) -> Result<Sloped> {
        // Each width compiles the whole step again, so there are only two.
        const NARROW: usize = 4;
        const WIDE: usize = 16;
        /// The share of its trend below which the slope by the delay is that of a tread.
        const FLAT: f64 = 0.25;

        let variables = [values.as_slice(), corrections.as_slice()].concat();
        let mut slopes = DMatrix::zeros(variables.len(), self.residual_count());
        let mut residuals = Vec::new();
        for first in (0..variables.len().max(1)).step_by(WIDE) {
            residuals = match variables.len() - first {
                ..=NARROW => self.forward_pass::<NARROW>(setup, &variables, first, &mut slopes)?,
                _ => self.forward_pass::<WIDE>(setup, &variables, first, &mut slopes)?,
            };
        }
        if let Some(delay) = setup.parameters.iter().position(|own| matches!(own.subject, Subject::Delay)) {
            // Inputs act by whole steps, and a small part of a step's push does not unstick a body. So the motion is a
            // staircase in the delay, and on a tread only a difference over one whole step shows its trend.
            let gap =
                (self.log.time(self.rows.end - 1) - self.log.time(self.rows.start)) / (self.rows.len() - 1) as f64;
            let width = gap / setup.pace.steps(gap, self.log.scene.params.timestep);
            let shifted = |by: f64| {
                let mut values = values.clone();
                values[delay] += by;
                self.predict(setup, values.as_slice(), corrections.as_slice())
            };
            let (early, late) = (shifted(-0.5 * width)?, shifted(0.5 * width)?);
            let differences = late.residuals.iter().zip(&early.residuals).map(|(late, early)| (late - early) / width);
            let trend = DVector::from_iterator(slopes.ncols(), differences);
            if slopes.row(delay).norm() < FLAT * trend.norm() {
                slopes.row_mut(delay).tr_copy_from(&trend);
            }
        }
        Ok(Sloped { residuals, slopes })
    }

    /// Fills in the derivatives by up to `N` variables, from `first` on, and returns the residuals.
    fn forward_pass<const N: usize>(
        &self,
        setup: Setup,
        variables: &[f64],
        first: usize,
        slopes: &mut DMatrix<f64>,
    ) -> Result<Vec<f64>> {
        let seeded = variables.iter().enumerate().map(|(index, &x)| Lanes::<N>::variable(x, index.wrapping_sub(first)));
        let seeded: Vec<_> = seeded.collect();
        let (values, corrections) = seeded.split_at(setup.parameters.len());
        let count = N.min(variables.len() - first);
        let residuals = self.predict(setup, values, corrections)?.residuals;
        for (column, residual) in residuals.iter().enumerate() {
            slopes.view_mut((first, column), (count, 1)).copy_from_slice(&residual.tangent[..count]);
        }
        Ok(residuals.iter().map(|residual| residual.value).collect())
    }
}
