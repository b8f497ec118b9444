//! A stretch of a recording that is simulated in one run, and its residuals with their derivatives.

use std::ops::Range;

use nalgebra::{DMatrix, DVector};

use super::signal::{HEAD, Sensors};
use super::start::Start;
use super::track::{Log, Reading, Unit};
use super::unknown::Parameter;
use crate::math::Lanes;
use crate::sim::controls::Tick;
use crate::{Real, Result, Scene, Workspace, assign, read, step};

/// A gap between rows may exceed a whole number of steps by this share of one, since times are rounded in files.
const STEP_SLACK: f64 = 0.01;
/// A coarse run takes this many steps for each row, which predicts about as well as ten.
const COARSE_STEPS: f64 = 3.0;
/// A coarse step is at most this many of the scene's, so that sparse rows do not ruin the physics.
const MOST_COARSENING: f64 = 4.0;

/// The length of the steps in a run. Each gap between rows is divided evenly, so that every row is met exactly.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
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
pub(super) struct Term {
    pub residuals: Range<usize>,
    pub unit: Unit,
    /// Whether it is among the smooth first rows, which only the sensor's noise separates from the prediction.
    pub is_head: bool,
}

struct Observation {
    row: usize,
    track: usize,
    reading: Reading,
}

pub(super) struct Segment<'a> {
    log: &'a Log<'a>,
    rows: Range<usize>,
    pub start: Start,
    /// In the order of the rows.
    observations: Vec<Observation>,
    pub terms: Vec<Term>,
}

/// What a run predicted, less what was measured.
pub(super) struct Prediction<T> {
    pub residuals: Vec<T>,
    pub unconverged_steps: usize,
}

/// What all the runs of a stage have in common.
#[derive(Clone, Copy)]
pub(super) struct Setup<'a> {
    pub scene: &'a Scene,
    pub parameters: &'a [Parameter],
    pub pace: Pace,
}

impl<'a> Segment<'a> {
    /// A whole recording, whose start is free.
    pub fn whole(scene: &Scene, log: &'a Log<'a>, sensors: &Sensors) -> Self {
        Self::new(log, log.rows.clone(), Start::estimate(scene, log, &log.rows, sensors))
    }

    /// Some rows of a recording, with the start held. It begins at the first row of the first half from which the
    /// motion is smooth, if there is one, since a parabola through an impact is a poor start.
    pub fn window(scene: &Scene, log: &'a Log<'a>, rows: Range<usize>, sensors: &Sensors) -> Self {
        let from = |first: usize| (first, Start::estimate(scene, log, &(first..rows.end), sensors));
        let mut candidates = (rows.start..rows.start + rows.len() / 2).map(from);
        let smooth = candidates.find(|(_, start)| !start.smooth_tracks.contains(&Some(false)));
        let (first, start) = smooth.unwrap_or_else(|| from(rows.start));
        Self::new(log, first..rows.end, start).held()
    }

    /// The same rows with the start held. The first rows then have nothing to pin, and weigh as the others do.
    pub fn held(mut self) -> Self {
        self.start.hold();
        self.terms.iter_mut().for_each(|term| term.is_head = false);
        self
    }

    fn new(log: &'a Log<'a>, rows: Range<usize>, start: Start) -> Self {
        let mut observations = Vec::new();
        for (index, track) in log.tracks.iter().enumerate() {
            // A force is that of the step before, and the first row has none.
            let measurable = rows.start + usize::from(track.unit == Unit::Force)..rows.end;
            observations.extend(track.within(&measurable).iter().enumerate().map(|(count, sample)| {
                let is_head = count < HEAD && start.smooth_tracks[index] == Some(true);
                (Observation { row: sample.row, track: index, reading: sample.reading }, is_head)
            }));
        }
        observations.sort_by_key(|(observation, _)| observation.row);

        let vector = |observation: &Observation| log.tracks[observation.track].vector();
        let (mut terms, mut count) = (Vec::new(), 0);
        for parts in
            observations.chunk_by(|(a, _), (b, _)| a.row == b.row && vector(a).is_some() && vector(a) == vector(b))
        {
            let width: usize = parts.iter().map(|(part, _)| log.tracks[part.track].width()).sum();
            let (unit, is_head) = (log.tracks[parts[0].0.track].unit, parts.iter().all(|(_, is_head)| *is_head));
            terms.push(Term { residuals: count..count + width, unit, is_head });
            count += width;
        }
        Self { log, rows, start, observations: observations.into_iter().map(|(each, _)| each).collect(), terms }
    }

    /// The name of its recording.
    pub fn name(&self) -> &str {
        &self.log.recording.name
    }

    fn residual_count(&self) -> usize {
        self.terms.last().map_or(0, |term| term.residuals.end)
    }

    /// Simulates the rows with these values of the parameters and these corrections to the start.
    pub fn predict<T: Real>(&self, setup: Setup, values: &[T], corrections: &[T]) -> Result<Prediction<T>> {
        let (model, log) = (&setup.scene.model, self.log);
        let (mut params, mut work) = (setup.scene.params.cast::<T>(), Workspace::new(model));
        let mut state = self.start.state(setup.scene, corrections)?;
        let fitted = setup.parameters.iter().zip(values).map(|(parameter, &value)| (parameter.quantity.clone(), value));
        assign(model, &mut params, &mut state, &Vec::from_iter(fitted))?;

        let first = Tick { origin: log.time(self.rows.start), timestep: params.timestep, index: 0.0 };
        log.inputs.pose(&mut state, first, &[]);

        let mut prediction = Prediction { residuals: Vec::with_capacity(self.residual_count()), unconverged_steps: 0 };
        let mut by_row = self.observations.chunk_by(|a, b| a.row == b.row).peekable();
        for row in self.rows.clone() {
            let placed = |error: crate::Error| error.at(log.recording.place(row));
            if row > self.rows.start {
                let gap = log.time(row) - log.time(row - 1);
                let steps = setup.pace.steps(gap, setup.scene.params.timestep);
                params.timestep = gap / steps;
                for index in 0..steps as usize {
                    let tick = Tick { origin: log.time(row - 1), timestep: params.timestep, index: index as f64 };
                    log.inputs.drive(model, &mut state, tick, &[]);
                    let report = step(model, &params, &mut state, &mut work).map_err(placed)?;
                    prediction.unconverged_steps += usize::from(!report.converged);
                }
            }
            if let Some(observations) = by_row.next_if(|observations| observations[0].row == row) {
                let values = read(model, &params, &state, &mut work, &log.reads).map_err(placed)?;
                for observation in observations {
                    let track = &log.tracks[observation.track];
                    let offset = observation.reading.offset_of(&values[track.reads.clone()]);
                    prediction.residuals.extend(&offset.as_slice()[..track.width()]);
                }
            }
        }
        Ok(prediction)
    }

    /// The derivatives of the residuals by the parameters and then by the corrections, a column for each residual.
    pub fn sensitivities(
        &self,
        setup: Setup,
        values: &DVector<f64>,
        corrections: &DVector<f64>,
    ) -> Result<DMatrix<f64>> {
        // Each width compiles the whole step again, so there are only two.
        const NARROW: usize = 4;
        const WIDE: usize = 16;

        let variables = [values.as_slice(), corrections.as_slice()].concat();
        let mut slopes = DMatrix::zeros(variables.len(), self.residual_count());
        for first in (0..variables.len()).step_by(WIDE) {
            match variables.len() - first {
                ..=NARROW => self.forward_pass::<NARROW>(setup, &variables, first, &mut slopes)?,
                _ => self.forward_pass::<WIDE>(setup, &variables, first, &mut slopes)?,
            }
        }
        Ok(slopes)
    }

    /// Fills in the derivatives by up to `N` variables, from `first` on.
    fn forward_pass<const N: usize>(
        &self,
        setup: Setup,
        variables: &[f64],
        first: usize,
        slopes: &mut DMatrix<f64>,
    ) -> Result<()> {
        let seeded = variables.iter().enumerate().map(|(index, &x)| Lanes::<N>::variable(x, index.wrapping_sub(first)));
        let seeded: Vec<_> = seeded.collect();
        let (values, corrections) = seeded.split_at(setup.parameters.len());
        let count = N.min(variables.len() - first);
        for (column, residual) in self.predict(setup, values, corrections)?.residuals.iter().enumerate() {
            slopes.view_mut((first, column), (count, 1)).copy_from_slice(&residual.tangent[..count]);
        }
        Ok(())
    }
}
