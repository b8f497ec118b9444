//! A stretch of a recording that is simulated in one run.

use std::ops::Range;

use nalgebra::DVector;

use super::run::Prediction;
use super::signal::{HEAD, Sensors, quantile};
use super::start::{Start, dof_units, onsets};
use super::track::{Log, Reading, Track, Unit};
use super::unknown::Parameter;
use super::{FitOptions, Misfit};
use crate::Scene;

/// A coarse pace must save this factor in steps to be worth its error.
const LEAST_SAVING: f64 = 1.5;
/// A gap between rows may exceed a whole number of steps by this share of one, since times are rounded in files.
const STEP_SLACK: f64 = 0.01;
/// A coarse run takes this many steps for each row, which predicts about as well as ten.
const COARSE_STEPS: f64 = 3.0;
/// A tie weighs as this share of its segment's rows would, if each were off by as much as it.
const TIE_SHARE: f64 = 0.25;
/// A coarse step is at most this many of the scene's, so that sparse rows do not ruin the physics.
const MOST_COARSENING: f64 = 4.0;

/// The length of the steps in a run. Each gap between rows is divided evenly, so that every row is met exactly.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub(super) enum Pace {
    /// No longer than the scene's timestep.
    Fine,
    /// Longer, for early iterations.
    Coarse,
    /// As long as a row, for early iterations on a motion without impacts.
    Rapid,
}

impl Pace {
    /// How many steps cross `gap` seconds.
    pub fn steps(self, gap: f64, timestep: f64) -> f64 {
        let longest = match self {
            Self::Fine => timestep,
            Self::Coarse => (gap / COARSE_STEPS).clamp(timestep, MOST_COARSENING * timestep),
            Self::Rapid => MOST_COARSENING * timestep,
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
    /// Whether it tells of the state, as a force does not.
    pub is_motion: bool,
    /// How many rows it weighs as.
    pub weight: f64,
}

impl Term {
    /// The size of its residuals, as that of one component.
    pub fn size(&self, residuals: &[f64]) -> f64 {
        (residuals[self.residuals.clone()].iter().map(|r| r * r).sum::<f64>() / self.residuals.len() as f64).sqrt()
    }
}

#[derive(Clone)]
pub(super) struct Observation {
    row: usize,
    pub track: usize,
    pub reading: Reading,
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
    /// The start of the next segment of its recording, which is at its last row, and the terms that tie its end to that.
    pub next: Option<Start>,
    pub ties: Vec<Term>,
}

/// The segments of each recording.
pub(super) fn chains<'s, 'a>(segments: &'s [Segment<'a>]) -> impl Iterator<Item = &'s [Segment<'a>]> {
    segments.split_inclusive(|segment| segment.next.is_none())
}

/// Each segment of a recording, with where its corrections are among the recording's: its own, and then the next one's.
pub(super) fn with_places<'s, 'a>(chain: &'s [Segment<'a>]) -> impl Iterator<Item = (&'s Segment<'a>, Range<usize>)> {
    chain.iter().scan(0, |first, segment| {
        let own = segment.start.freedom_count();
        let places = *first..*first + own + segment.next.as_ref().map_or(0, Start::freedom_count);
        *first += own;
        Some((segment, places))
    })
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

    /// At a quicker pace, if that pays for these segments.
    pub fn hurried(self, pace: Pace, segments: &[Segment]) -> Self {
        let steps =
            |pace: Pace| segments.iter().flat_map(|own| own.legs(pace)).map(|leg| leg.steps as f64).sum::<f64>();
        Self { pace: if steps(Pace::Fine) >= LEAST_SAVING * steps(pace) { pace } else { Pace::Fine }, ..self }
    }

    /// The errors of some predictions, for each unit that they have.
    pub fn misfits(&self, segments: &[Segment], runs: &[Prediction]) -> Vec<Misfit> {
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

/// The first of `rows` that can predict a track. A mean is over the step before, and the start has none.
fn first_row(log: &Log, rows: &Range<usize>, track: &Track) -> usize {
    rows.start + usize::from(log.reads[track.reads.start].is_mean())
}

/// The first row of the first half of `rows` from which the motion is smooth, or else the first of all. A parabola through
/// an impact is a poor start.
pub(super) fn smooth_row(log: &Log, rows: &Range<usize>, sensors: &Sensors) -> usize {
    let is_smooth = |&first: &usize| onsets(log, &(first..rows.end), sensors).iter().all(|(_, own)| own.is_smooth);
    (rows.start..rows.start + rows.len() / 2).find(is_smooth).unwrap_or(rows.start)
}

/// One row of a run, and the steps that follow it.
pub(super) struct Leg<'a> {
    pub row: usize,
    pub steps: usize,
    pub timestep: f64,
    pub observations: &'a [Observation],
}

impl<'a> Segment<'a> {
    /// A whole recording, whose start is free.
    pub fn whole(log: &'a Log<'a>, sensors: &Sensors) -> Self {
        Self::new(log, log.rows.clone(), Start::estimate(log, &log.rows, sensors))
    }

    /// Some rows of a recording, with the start held. It begins at the first row of the first half from which the motion is smooth.
    pub fn window(log: &'a Log<'a>, rows: Range<usize>, sensors: &Sensors) -> Self {
        let rows = smooth_row(log, &rows, sensors)..rows.end;
        Self::new(log, rows.clone(), Start::estimate(log, &rows, sensors)).held()
    }

    /// A whole recording, cut at the rows of these starts.
    pub fn chain(log: &'a Log<'a>, starts: &[(usize, Start)]) -> Vec<Self> {
        let segment = |(index, (first, start)): (usize, &(usize, Start))| match starts.get(index + 1) {
            Some((last, next)) => Self::new(log, *first..*last, start.clone()).tied_to(Some(next.clone())),
            None => Self::new(log, *first..log.rows.end, start.clone()),
        };
        starts.iter().enumerate().map(segment).collect()
    }

    /// Runs on to the row after its last, to meet a start there. Velocities are compared by how far they would move in the
    /// segment's time, and so share the scales of the positions.
    pub fn tied_to(mut self, next: Option<Start>) -> Self {
        if next.is_some() {
            let (model, weight) = (&self.log.scene.model, TIE_SHARE * self.rows.len() as f64);
            let units = dof_units(model).chain(dof_units(model)).chain((0..model.na()).map(|_| Unit::Other));
            let plain = Term {
                residuals: 0..0,
                unit: Unit::Other,
                is_head: false,
                is_height: false,
                deviation: None,
                is_motion: true,
                weight,
            };
            let ties = units.zip(self.residual_count()..).map(|(unit, at)| Term {
                residuals: at..at + 1,
                unit,
                ..plain.clone()
            });
            (self.ties, self.next, self.rows.end) = (ties.collect(), next, self.rows.end + 1);
        }
        self
    }

    /// The same rows, with no tie.
    pub fn alone(&self) -> Self {
        Self { rows: self.own_rows(), next: None, ties: Vec::new(), ..self.clone() }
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
                let is_head = count < HEAD && !track.is_late && start.smooth_tracks[index] == Some(true);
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
            let (Track { unit, deviation, is_height, motion, .. }, is_head) =
                (&log.tracks[parts[0].0.track], parts.iter().all(|(_, is_head)| *is_head));
            terms.push(Term {
                residuals: count..count + width,
                unit: *unit,
                is_head,
                is_height: *is_height,
                deviation: *deviation,
                is_motion: motion.is_some(),
                weight: 1.0,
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
            next: None,
            ties: Vec::new(),
        }
    }

    /// The name of its recording.
    pub fn name(&self) -> &str {
        &self.log.recording.name
    }

    pub fn residual_count(&self) -> usize {
        self.ties.last().or(self.terms.last()).map_or(0, |term| term.residuals.end)
    }

    /// The terms of its cost.
    pub fn terms_and_ties(&self) -> impl Iterator<Item = &Term> {
        self.terms.iter().chain(&self.ties)
    }

    /// The rows whose measurements it predicts.
    pub fn own_rows(&self) -> Range<usize> {
        self.rows.start..self.rows.end - usize::from(self.next.is_some())
    }

    /// The time (s) from its first row to its last.
    pub fn duration(&self) -> f64 {
        self.log.time(self.rows.end - 1) - self.log.time(self.rows.start)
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

    /// The rows, each with what is measured there and the steps that lead to the next.
    pub fn legs(&self, pace: Pace) -> impl Iterator<Item = Leg<'_>> {
        let (log, mut by_row) = (self.log, self.observations.chunk_by(|a, b| a.row == b.row).peekable());
        self.rows.clone().map(move |row| {
            let gap = if row + 1 < self.rows.end { log.time(row + 1) - log.time(row) } else { 0.0 };
            let steps = if gap > 0.0 { pace.steps(gap, log.scene.params.timestep) } else { 0.0 };
            let timestep = if gap > 0.0 { gap / steps } else { log.scene.params.timestep };
            let observations = by_row.next_if(|observations| observations[0].row == row).unwrap_or_default();
            Leg { row, steps: steps as usize, timestep, observations }
        })
    }
}
