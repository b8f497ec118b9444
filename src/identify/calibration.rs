//! What the offsets, gains and delays that are fitted make of the measured columns.

use nalgebra::{DMatrix, Vector3};
use num_dual::Dual64;

use super::segment::Segment;
use super::signal::path;
use super::track::Log;
use super::unknown::{Flaw, Parameter, Subject, with_subjects};
use crate::Real;

/// How many rows a delayed prediction is interpolated between.
const NODES: usize = 4;

/// How the sensor of one track reads.
#[derive(Clone, Copy)]
pub(super) struct Calibration<T: Real> {
    /// What it adds: to a rotation, a turn in its own frame.
    pub offset: Option<Vector3<T>>,
    pub gain: Option<T>,
}

impl<T: Real> Calibration<T> {
    /// Makes what a true sensor reads into what this one does, before its offset.
    pub fn amplify(&self, values: &mut [T]) {
        self.gain.into_iter().for_each(|gain| values[0] *= gain);
    }
}

impl Log<'_> {
    /// That of each track, at these values of the parameters.
    pub fn calibrations<T: Real>(&self, parameters: &[Parameter], values: &[T]) -> Vec<Calibration<T>> {
        let mut all = vec![Calibration { offset: None, gain: None }; self.tracks.len()];
        for (subject, value) in with_subjects(parameters, values) {
            let Subject::Column(column, flaw) = subject else { continue };
            let Some((track, component)) = self.find(column) else { continue };
            match flaw {
                Flaw::Offset => all[track].offset.get_or_insert_with(Vector3::zeros)[component] = value,
                Flaw::Gain => all[track].gain = Some(value),
                Flaw::Delay => {}
            }
        }
        all
    }

    /// Each track whose delay is fitted, with the index of that parameter.
    pub fn late_tracks(&self, parameters: &[Parameter]) -> Vec<(usize, usize)> {
        let indices = Vec::from_iter(0..parameters.len());
        let mut late =
            Vec::from_iter(with_subjects(parameters, &indices).filter_map(|(subject, index)| match subject {
                Subject::Column(column, Flaw::Delay) => Some((self.find(column)?.0, index)),
                _ => None,
            }));
        late.sort_unstable();
        late.dedup_by_key(|own| own.0);
        late
    }
}

/// The rows whose values give the one at `time`, each with its weight and the rate of that. It is a cubic between the rows, and
/// its tangent beyond them.
pub(super) fn stencil(times: &[f64], time: f64) -> impl Iterator<Item = (usize, Dual64)> {
    let (count, within) = (NODES.min(times.len()), time.clamp(times[0], times[times.len() - 1]));
    let first = times.partition_point(|&own| own < time).saturating_sub(NODES / 2).min(times.len() - count);
    (first..first + count).map(move |row| {
        let others = (first..first + count).filter(|&other| other != row);
        let weight: Dual64 =
            others.map(|other| Dual64::new(within - times[other], 1.0) / (times[row] - times[other])).product();
        (row, weight + weight.eps * (time - within))
    })
}

impl Segment<'_> {
    /// Compares each late track with the prediction of so much earlier. The prediction is what is interpolated: that would smooth
    /// the noise of a measurement, and so favour a delay of half a row.
    pub fn delay(
        &self,
        parameters: &[Parameter],
        values: &[f64],
        residuals: &mut [f64],
        mut slopes: Option<&mut DMatrix<f64>>,
    ) {
        let late = self.log.late_tracks(parameters);
        let columns = if late.is_empty() { Vec::new() } else { self.columns() };
        for (track, index) in late.into_iter().map(|(track, index)| (&self.log.tracks[track], index)) {
            let samples = track.within(&(self.first_row(track)..self.own_rows().end));
            let (times, measured) = (Vec::from_iter(samples.iter().map(|own| self.log.time(own.row))), path(samples));
            for (component, column) in columns[track.reads.start..][..track.width()].iter().enumerate() {
                let places = Vec::from_iter(column.iter().map(|own| own.1));
                let predicted =
                    Vec::from_iter(places.iter().zip(&measured).map(|(&at, own)| residuals[at] + own[component]));
                let prompt = slopes.as_ref().map(|slopes| slopes.select_columns(&places));
                for (row, &at) in places.iter().enumerate() {
                    let weights = || stencil(&times, times[row] - values[index]);
                    let value: Dual64 = weights().map(|(other, weight)| weight * predicted[other]).sum();
                    residuals[at] = value.re - measured[row][component];
                    let (Some(slopes), Some(prompt)) = (&mut slopes, &prompt) else { continue };
                    slopes.column_mut(at).fill(0.0);
                    weights()
                        .for_each(|(other, weight)| slopes.column_mut(at).axpy(weight.re, &prompt.column(other), 1.0));
                    slopes[(index, at)] -= value.eps;
                }
            }
        }
    }
}
