//! The parts of a start that no column measures, but that the motion gives away.

use std::f64::consts::TAU;
use std::slice::from_ref;

use nalgebra::{DMatrix, DVector};
use rayon::prelude::*;

use super::locate::independent;
use super::loss::UNEXPLAINED;
use super::segment::{Segment, Setup};
use super::stages::{Course, Reached};
use super::start::{Coordinate, Start};
use crate::sim::clearance;
use crate::{Model, State};

/// A start is judged on the first seconds of its recording, and on no fewer rows than this.
const OPENING: (f64, usize) = (1.0, 40);
/// The angles round a hinge that are tried.
const ANGLES: u32 = 12;
/// The share by which another start must lower the error.
const CLEAR_GAIN: f64 = 0.1;
/// A coordinate is determined if a change of one moves the columns by this many times their noise, in a way that no other does.
const LEAST_SIGNAL: f64 = 10.0;
/// A gap (m) that is as good as touching, and the nudge that finds which coordinate closes it.
const TOUCHING: f64 = 1e-6;

/// The opening of a recording, from this start.
fn opening<'a>(whole: &Segment<'a>, start: Start) -> Segment<'a> {
    let (log, first) = (whole.log, whole.rows.start);
    let end = log.recording.times.partition_point(|&time| time <= log.time(first) + OPENING.0);
    Segment::new(log, first..end.max(first + OPENING.1).min(whole.rows.end), start)
}

/// Whichever of some states predicts the opening clearly best, or else the start as it is.
fn best_of(
    setup: Setup,
    whole: &Segment,
    values: &DVector<f64>,
    start: Start,
    others: impl Iterator<Item = State>,
) -> Start {
    // The geometric mean over the units needs no weights.
    let error = |start: &Start| {
        let trial = opening(whole, start.clone()).held();
        let Ok(run) = trial.predict(setup, values.as_slice(), &[]) else { return f64::INFINITY };
        let misfits = setup.misfits(from_ref(&trial), &[run]);
        (misfits.iter().map(|own| own.rms.max(own.noise).ln()).sum::<f64>() / misfits.len() as f64).exp()
    };
    let best =
        others.map(|state| start.moved_to(state)).map(|own| (error(&own), own)).min_by(|a, b| a.0.total_cmp(&b.0));
    best.filter(|(least, _)| *least < (1.0 - CLEAR_GAIN) * error(&start)).map_or(start, |(_, own)| own)
}

fn positions(model: &Model, dofs: std::ops::Range<usize>) -> impl Iterator<Item = Coordinate> + Clone {
    dofs.map(|dof| Coordinate::of_dof(model, dof))
}

/// Stands each robot whose angles are measured, and whose height is not, on what is fixed, if that predicts better.
pub(super) fn grounded<'a>(setup: Setup, whole: Segment<'a>) -> Segment<'a> {
    let (log, mut start) = (whole.log, whole.start.clone());
    let (model, params) = (&log.scene.model, &log.scene.params);
    for (tree, all) in model.trees.iter().map(|tree| positions(model, tree.dofs.clone())).enumerate() {
        let mut hidden = all.clone().filter(|&own| !own.is_angle(model) && !start.is_free(own)).peekable();
        if hidden.peek().is_none() || !all.clone().any(|own| own.is_angle(model) && start.is_free(own)) {
            continue;
        }
        let Ok(state) = start.state::<f64>(log, &[], &[]) else { continue };
        let Some(gap) = clearance(model, params, &state, tree).filter(|gap| gap.abs() > TOUCHING) else { continue };
        let lowered = |coordinate: Coordinate| {
            let mut moved = state.clone();
            coordinate.shift(&mut moved, TOUCHING);
            let slope = (clearance(model, params, &moved, tree)? - gap) / TOUCHING;
            coordinate.shift(&mut moved, -TOUCHING - gap / slope);
            (slope.abs() > 0.5).then_some(moved)
        };
        let lowered = Vec::from_iter(hidden.filter_map(lowered));
        start = best_of(setup, &whole, &setup.guesses(), start, lowered.into_iter());
    }
    if start == whole.start { whole } else { Segment::new(log, whole.rows, start) }
}

/// The recordings with every coordinate free that their openings determine, each moved to where it suits these values. None if
/// that adds nothing.
pub(super) fn revealed<'a>(
    setup: Setup<'a>,
    wholes: &[Segment<'a>],
    values: &DVector<f64>,
) -> Option<Vec<Segment<'a>>> {
    let starts: Vec<_> = wholes.par_iter().map(|whole| reveal(setup, whole, values)).collect();
    starts.iter().any(Option::is_some).then(|| {
        let each = wholes.iter().zip(starts);
        each.map(|(whole, start)| {
            start.map_or_else(|| whole.clone(), |own| Segment::new(whole.log, whole.rows.clone(), own))
        })
        .collect()
    })
}

fn reveal(setup: Setup, whole: &Segment, values: &DVector<f64>) -> Option<Start> {
    let (log, model, known) = (whole.log, &whole.log.scene.model, whole.start.freedom_count());
    let mut start = whole.start.clone();
    start.free_all(model, log.time(whole.rows.start + 1) - log.time(whole.rows.start));
    if start.freedom_count() == known {
        return None;
    }
    // Slopes do not lead from one side of a circle to the other.
    let is_hinge = |own: &Coordinate| matches!(own, Coordinate::Position(_)) && own.is_angle(model);
    for hinge in positions(model, 0..model.nv()).filter(|own| is_hinge(own) && !whole.start.is_free(*own)) {
        let state = start.state::<f64>(log, &[], &[]).ok()?;
        let turned = (1..ANGLES).map(|step| {
            let mut own = state.clone();
            hinge.shift(&mut own, TAU * (f64::from(step) / f64::from(ANGLES) - f64::from(2 * step > ANGLES)));
            own
        });
        start = best_of(setup, whole, values, start, turned);
    }

    let trial = opening(whole, start.clone());
    let slopes = trial.sensitivities(setup, values.as_slice(), &vec![0.0; start.freedom_count()]).ok()?.slopes;
    let mut signals: DMatrix<f64> = slopes.rows_range(values.len()..).transpose();
    for term in &trial.terms {
        signals
            .rows_range_mut(term.residuals.clone())
            .unscale_mut(term.deviation.unwrap_or(setup.sensors.noise[term.unit as usize]));
    }
    let found = independent(&signals, LEAST_SIGNAL).into_iter().filter(|&index| index >= known);
    start.keep(&Vec::from_iter((0..known).chain(found)));
    if start.freedom_count() == known {
        return None;
    }
    let trial = [opening(whole, start.clone())];
    let point = Course::new(setup, &trial).with_starts_fitted(&trial, values.clone());
    Some(start.moved_to(start.state(log, point.local[0].as_slice(), &[]).ok()?))
}

impl Reached<'_> {
    /// Whether a wrong start may be what it has left unexplained. Segments hide that from all but their first.
    pub fn may_hide_starts(&self) -> bool {
        self.objective.loss.excess() > UNEXPLAINED || self.is_cut()
    }

    /// Whether it explains most of what another left. A lesser gain may come from starts that mimic an error of the model.
    pub fn explains(&self, other: &Self) -> bool {
        let [own, left] = [self, other].map(|reached| reached.objective.loss.excess());
        match (self.is_cut(), other.is_cut()) {
            (false, true) => own < UNEXPLAINED * left,
            (true, false) => false,
            _ => UNEXPLAINED * (own - 1.0) < left - 1.0,
        }
    }
}
