//! Cuts a recording that cannot be predicted from one start into segments, by how fast the errors grow in it.

use std::ops::ControlFlow;

use super::run::Prediction;
use super::segment::{Segment, Setup, Term, smooth_row};
use super::signal::HEAD;
use super::start::{Start, onsets};
use super::track::Unit;
use crate::State;

/// A prediction has lost its recording if it is off by this share of the motion in this share of the rows.
const LOST: f64 = 0.15;
const LOST_ROWS: f64 = 0.2;
/// A segment ends once its error has grown half-way, in ratio, from the noise to the motion, though to no less and no
/// more than these shares of the motion. Up to there a linear model of it holds.
const ASTRAY: (f64, f64) = (0.005, 0.05);
/// The rows in succession that must be astray, so that a glitch cuts nothing.
const ASTRAY_ROWS: usize = 3;
/// The fewest samples of a segment: twice those that its start is estimated from.
const LEAST_SAMPLES: usize = 2 * HEAD;
/// The rows that the run for the next segment may take at first, as a multiple of the last segment's.
const HORIZON: usize = 8;

fn is_off(setup: Setup, term: &Term, residuals: &[f64], share: f64) -> bool {
    term.is_motion && term.size(residuals) > setup.sensors.share_of_motion(term.unit, share)
}

fn astray_share(Setup { sensors, .. }: Setup, unit: Unit) -> f64 {
    (sensors.noise[unit as usize] / sensors.range[unit as usize]).sqrt().clamp(ASTRAY.0, ASTRAY.1)
}

/// Whether some runs have lost their recordings: in some unit, they are often off by a large share of the motion.
pub(super) fn are_lost(setup: Setup, wholes: &[Segment], runs: &[Prediction]) -> bool {
    Unit::ALL.into_iter().any(|unit| {
        let terms = wholes.iter().zip(runs).flat_map(|(whole, run)| whole.terms.iter().map(move |term| (term, run)));
        let terms = terms.filter(|(term, _)| term.unit == unit);
        let off = terms.clone().filter(|(term, run)| is_off(setup, term, &run.residuals, LOST));
        off.count() as f64 > LOST_ROWS * terms.count() as f64
    })
}

/// The first rows of the segments of a recording, each with its start, as runs with these values find them.
///
/// A start is estimated from the rows that follow it. What they do not measure is taken from the run before.
pub(super) fn starts(setup: Setup, whole: &Segment, values: &[f64]) -> Vec<(usize, Start)> {
    let (log, end, mut starts) = (whole.log, whole.rows.end, vec![(whole.rows.start, whole.start.clone())]);
    let poses = log.tracks.iter().filter(|track| track.motion.is_some());
    let Some(densest) = poses.max_by_key(|track| track.samples.len()) else { return starts };
    let mut horizon = whole.rows.len();
    loop {
        let (first, start) = &starts[starts.len() - 1];
        let samples = densest.within(&(*first..end));
        let Some(latest) = samples.len().checked_sub(LEAST_SAMPLES).filter(|&latest| latest >= LEAST_SAMPLES) else {
            break;
        };
        let trial = Segment::new(log, *first..end.min(first + horizon), start.clone());
        let Some((row, state)) = astray(setup, &trial, values, samples[LEAST_SAMPLES].row) else {
            if trial.rows.end == end {
                break;
            }
            horizon *= HORIZON;
            continue;
        };
        if row > samples[latest].row {
            break;
        }
        let ahead = densest.within(&(row..end));
        let row = smooth_row(log, &(ahead[0].row..ahead[LEAST_SAMPLES - 1].row + 1), setup.sensors);
        let mut start = Start::near(&state, log, onsets(log, &(row..end), setup.sensors), setup.sensors);
        start.free_all(&log.scene.model, log.time(row + 1) - log.time(row));
        horizon = HORIZON * (row - first);
        starts.push((row, start));
    }
    starts
}

/// The first row from `least` on at which a segment's run has gone astray or has failed, with the state there.
fn astray(setup: Setup, segment: &Segment, values: &[f64], least: usize) -> Option<(usize, State)> {
    let (mut terms, mut rows_astray, mut last) = (segment.terms.iter().peekable(), 0, None::<(usize, State)>);
    let has_gone = |row: usize, rows_astray: usize| rows_astray >= ASTRAY_ROWS && row >= least;
    let corrections = vec![0.0; segment.start.freedom_count()];
    let run = segment.predict_with(setup, values, &corrections, &mut |row, _, state, residuals| {
        let new = std::iter::from_fn(|| terms.next_if(|term| term.residuals.end <= residuals.len()));
        let verdict = new
            .filter(|term| term.is_motion)
            .map(|term| is_off(setup, term, residuals, astray_share(setup, term.unit)))
            .max();
        rows_astray = verdict.map_or(rows_astray, |is_off| if is_off { rows_astray + 1 } else { 0 });
        let last = last.get_or_insert_with(|| (row, state.clone()));
        last.0 = row;
        last.1.clone_from(state);
        Ok(if has_gone(row, rows_astray) { ControlFlow::Break(()) } else { ControlFlow::Continue(()) })
    });
    last.filter(|&(row, _)| has_gone(row, rows_astray) || run.is_err()).map(|(row, state)| (row.max(least), state))
}
