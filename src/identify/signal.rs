//! What a track tells without a simulation: its noise, and its value and rate at a time.

use nalgebra::{Matrix3, Vector3};

use super::track::{Log, PerUnit, Reading, Sample, Track, Unit};

/// How many samples a start is estimated from.
pub(super) const HEAD: usize = 5;
/// The median size of a normal error, in standard deviations.
pub(super) const MEDIAN_OF_NORMAL: f64 = 0.6745;
/// Samples that miss their parabola by this many times the noise hold an impact or a glitch.
const MISS_IN_NOISES: f64 = 10.0;
/// No sensor is taken to resolve less than this share of the range that it covers. Exact data would otherwise have
/// no noise to divide by.
const RESOLUTION: f64 = 1e-7;
/// Nor less than this, in its own unit. The give of a rigid contact would count as a misfit in a column that stands still.
const LEAST_RESOLUTION: f64 = 1e-8;
/// The range that is assumed for what never moves, in its own unit.
const LEAST_RANGE: f64 = 1e-3;

/// The value below which `share` of the values lie, by nearest rank; zero if there are none.
pub(super) fn quantile(values: &mut [f64], share: f64) -> f64 {
    match ((values.len() as f64 * share).ceil() as usize).checked_sub(1) {
        Some(rank) => *values.select_nth_unstable_by(rank, f64::total_cmp).1,
        None => 0.0,
    }
}

/// Each sample's offset from the first, summed from one to the next so that a rotation can pass half a turn.
pub(super) fn path(samples: &[Sample]) -> Vec<Vector3<f64>> {
    let mut offsets = vec![Vector3::zeros()];
    for (index, pair) in samples.windows(2).enumerate() {
        offsets.push(offsets[index] + pair[0].reading.offset_to(&pair[1].reading));
    }
    offsets
}

/// How far a path moves, glitches aside.
pub(super) fn range(path: &[Vector3<f64>]) -> f64 {
    quantile(&mut Vec::from_iter(path.iter().map(|offset| (offset - path[0]).norm())), 0.9)
}

/// The sizes of the third differences along a track's path, to which a steady acceleration adds nothing.
pub(super) fn roughness(log: &Log, track: &Track, path: &[Vector3<f64>]) -> impl Iterator<Item = f64> {
    let differences = track.samples.windows(4).zip(path.windows(4)).map(|(samples, offsets)| {
        third_difference(std::array::from_fn(|i| log.time(samples[i].row)), offsets) / (track.width() as f64).sqrt()
    });
    // A column that stands still says nothing about the sensor.
    differences.filter(|&size| size > 0.0)
}

/// The sensors of all the recordings, by unit.
pub(super) struct Sensors {
    /// The median size of the error in one component.
    pub noise: PerUnit,
    /// The least error that is believed.
    pub resolution: PerUnit,
    /// How far the tracks move.
    pub range: PerUnit,
    pub is_measured: [bool; Unit::ALL.len()],
}

impl Sensors {
    pub fn estimate<'a>(logs: impl Iterator<Item = &'a Log<'a>>) -> Self {
        let mut sizes = Unit::ALL.map(|_| Vec::new());
        let mut ranges = Unit::ALL.map(|_| Vec::new());
        for (log, track) in logs.flat_map(|log| log.tracks.iter().map(move |track| (log, track))) {
            let offsets = path(&track.samples);
            ranges[track.unit as usize].push(range(&offsets));
            sizes[track.unit as usize].extend(roughness(log, track, &offsets));
        }
        let is_measured = ranges.each_ref().map(|ranges| !ranges.is_empty());
        let range = ranges.map(|mut ranges| quantile(&mut ranges, 0.9).max(LEAST_RANGE));
        let resolution = range.map(|range| (RESOLUTION * range).max(LEAST_RESOLUTION));
        let noise = std::array::from_fn(|unit| quantile(&mut sizes[unit], 0.5).max(resolution[unit]));
        Self { noise, resolution, range, is_measured }
    }

    /// The error in one component that is this share of the motion, or else plainly more than noise.
    pub fn share_of_motion(&self, unit: Unit, share: f64) -> f64 {
        (share * self.range[unit as usize]).max(MISS_IN_NOISES * self.noise[unit as usize])
    }

    /// The median size of the error in one component of a track.
    pub fn noise_of(&self, track: &Track) -> f64 {
        track.deviation.map_or(self.noise[track.unit as usize], |deviation| MEDIAN_OF_NORMAL * deviation)
    }
}

/// The size of the third divided difference, scaled so that independent errors keep their variance.
fn third_difference(times: [f64; 4], offsets: &[Vector3<f64>]) -> f64 {
    let span = times[3] - times[0];
    let weights: [f64; 4] =
        std::array::from_fn(|i| (0..4).filter(|&j| j != i).map(|j| span / (times[i] - times[j])).product());
    let sum: Vector3<f64> = weights.iter().zip(offsets).map(|(weight, offset)| (offset - offsets[0]) * *weight).sum();
    sum.norm() / weights.iter().map(|weight| weight * weight).sum::<f64>().sqrt()
}

/// A track at the start of a run.
pub(super) struct Onset {
    pub reading: Reading,
    /// Per second; for a rotation, in its own frame.
    pub rate: Vector3<f64>,
    /// The mean time between the samples that were used (s).
    pub spacing: f64,
    /// Whether [`HEAD`] samples lie on the parabola, to within their noise.
    pub is_smooth: bool,
}

/// The least-squares parabola through some points, or the line or constant if they are too few.
struct Parabola {
    /// The rows are the constant, linear and square terms.
    terms: Matrix3<f64>,
    /// The largest distance of a point from it.
    miss: f64,
}

impl Parabola {
    fn through(points: &[(f64, Vector3<f64>)]) -> Self {
        let powers =
            |x: f64| Vector3::from_fn(|power, _| if power < points.len() { x.powi(power as i32) } else { 0.0 });
        let mut normal = Matrix3::from_fn(|i, j| if i == j && i >= points.len() { 1.0 } else { 0.0 });
        let mut sides = Matrix3::zeros();
        for (x, y) in points {
            normal += powers(*x) * powers(*x).transpose();
            sides += powers(*x) * y.transpose();
        }
        let terms = normal.cholesky().map_or_else(Matrix3::zeros, |factor| factor.solve(&sides));
        let miss = points.iter().map(|(x, y)| (terms.tr_mul(&powers(*x)) - y).norm()).fold(0.0, f64::max);
        Self { terms, miss }
    }
}

impl Onset {
    /// Estimates a track at the time of `row`, from the first few of `samples`, of which there must be one.
    pub fn estimate(log: &Log, track: &Track, samples: &[Sample], row: usize, sensors: &Sensors) -> Self {
        let samples = &samples[..samples.len().min(HEAD)];
        let since = |sample: &Sample| log.time(sample.row) - log.time(row);
        let (first, last) = (since(&samples[0]), since(&samples[samples.len() - 1]));
        if last - first <= first {
            // The samples are too far off for a curve through them to say anything about the start.
            let spacing = if last > 0.0 { last } else { log.time(row + 1) - log.time(row) };
            return Self { reading: samples[0].reading, rate: Vector3::zeros(), spacing, is_smooth: false };
        }

        let points: Vec<_> = samples.iter().map(|sample| since(sample) / last).zip(path(samples)).collect();
        let allowed = MISS_IN_NOISES * sensors.noise_of(track) * (track.width() as f64).sqrt();
        let (mut parabola, mut anchor) = (Parabola::through(&points), 0);
        let is_smooth = points.len() == HEAD && parabola.miss <= allowed;
        if points.len() == HEAD && !is_smooth {
            // One glitch, or an impact just before the last sample, leaves four that agree.
            let without = |out: usize| (out, Parabola::through(&[&points[..out], &points[out + 1..]].concat()));
            let best = (0..HEAD).map(without).min_by(|a, b| a.1.miss.total_cmp(&b.1.miss));
            if let Some((out, mended)) = best.filter(|(_, mended)| mended.miss <= allowed) {
                (parabola, anchor) = (mended, usize::from(out == 0));
            }
        }
        Self {
            reading: samples[anchor].reading.moved(&(parabola.terms.row(0).transpose() - points[anchor].1)),
            rate: parabola.terms.row(1).transpose() / last,
            spacing: (last - first) / (samples.len() - 1) as f64,
            is_smooth,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_third_difference_ignores_a_parabola_at_uneven_times_and_keeps_the_size_of_noise() {
        let times = [0.0, 0.1, 0.15, 0.4];
        assert!(third_difference(times, &times.map(|t| Vector3::x() * (1.0 + 2.0 * t - 5.0 * t * t))) < 1e-14);
        let response = |at: usize| third_difference(times, &[0, 1, 2, 3].map(|i| Vector3::x() * f64::from(i == at)));
        assert!(((0..4).map(|at| response(at).powi(2)).sum::<f64>() - 1.0).abs() < 1e-14);
    }
}
