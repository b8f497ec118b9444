//! Tells a prediction that misses its data from one that merely shows an error of the model.
//!
//! On real data the error of an excellent fit is hundreds of times the noise. So that ratio shows an error of the model, and only
//! the share of the motion shows a poor fit.

use nalgebra::Vector3;

use super::loss::UNEXPLAINED;
use super::run::Prediction;
use super::segment::{Segment, Setup, chains};
use super::signal::{HEAD, path, quantile, range, roughness};
use super::track::{Log, Track, Unit};
use crate::diagnostic::{Code, Diagnostic};

/// A column's error is the one that this share of its rows stay below. Impacts and glitches fill fewer.
const MOST_ROWS: f64 = 0.8;
/// The median error, as a share of the motion, from which a fit is poor. A chaotic run may go astray in fewer rows.
const POOR: f64 = 0.15;
/// The share from which its error is poor if the column itself shows a cause. Segments hide any error, so then any share is.
const POOR_WITH_CAUSE: f64 = 0.02;
/// The share below which an error is that of the integrator.
const NEGLIGIBLE: f64 = 2e-4;
/// The share of the recordings in which a column must be missed. Fewer are outliers.
const WIDESPREAD: f64 = 0.5;
/// Speeds that no lab's rigid body has (m/s and rad/s), and a ratio of recorded to predicted motion that no parameter explains.
const ABSURD_SPEEDS: (f64, f64) = (100.0, 200.0);
const ABSURD_RATIO: f64 = 8.0;
/// A jump is this share of the motion from one row to the next, and this many times the usual step.
const JUMP: (f64, f64) = (0.3, 10.0);
/// A column stands still while it is within this share of its motion. That counts from this share of the rows on.
const STILL: (f64, f64) = (0.01, 0.05);

/// How one column of one recording is missed.
struct Miss<'a> {
    log: &'a Log<'a>,
    track: &'a Track,
    error: f64,
    median: f64,
    motion: f64,
    is_cut: bool,
    /// The median error over that of its noise.
    excess: f64,
    cause: Option<String>,
}

impl<'a> Miss<'a> {
    /// `errors` are those of the track's last samples, and `rest` is its recording's [`rest_until`].
    fn new(setup: Setup, chain: &[Segment<'a>], track: &'a Track, errors: &[Vector3<f64>], rest: Option<f64>) -> Self {
        let log = chain[0].log;
        let (measured, sensors) = (path(&track.samples), setup.sensors);
        let mut sizes = Vec::from_iter(errors.iter().map(|own| own.norm() / (track.width() as f64).sqrt()));
        let noise = own_noise(log, track, &measured).max(sensors.noise_of(track));
        let [error, median] = [MOST_ROWS, 0.5].map(|share| quantile(&mut sizes, share));
        let predicted =
            Vec::from_iter(measured[measured.len() - errors.len()..].iter().zip(errors).map(|(a, b)| a + b));
        Self {
            log,
            track,
            error,
            median,
            motion: range(&measured).max(sensors.range[track.unit as usize]),
            is_cut: chain.len() > 1,
            excess: median / noise,
            cause: (error > UNEXPLAINED * noise)
                .then(|| cause(log, track, &measured, range(&predicted), noise, rest))
                .flatten(),
        }
    }

    fn share(&self) -> f64 {
        self.error / self.motion
    }

    fn is_poor(&self) -> bool {
        self.cause.is_some() && (self.is_cut || self.share() > POOR_WITH_CAUSE)
            || self.median > POOR * self.motion && self.excess > UNEXPLAINED
    }

    fn is_unexplained(&self) -> bool {
        self.excess > UNEXPLAINED && self.share() > NEGLIGIBLE
    }

    fn column(&self) -> &crate::Quantity {
        &self.log.reads[self.track.reads.start]
    }
}

/// What a column's own path shows to be wrong with it. `predicted` is how far its prediction moves.
fn cause(
    log: &Log,
    track: &Track,
    path: &[Vector3<f64>],
    predicted: f64,
    noise: f64,
    rest: Option<f64>,
) -> Option<String> {
    let (motion, time) = (range(path), |sample: usize| log.time(track.samples[sample].row));
    let steps = Vec::from_iter(path.windows(2).map(|pair| (pair[1] - pair[0]).norm()));
    let usual = quantile(&mut steps.clone(), 0.9);
    let jump = steps.iter().position(|&step| track.is_pose() && step > (JUMP.0 * motion).max(JUMP.1 * usual));
    if let Some(sample) = jump {
        let place = log.recording.place(track.samples[sample + 1].row);
        return Some(format!("It jumps at {place}, as when tracking is lost; empty those cells, or choose a --span"));
    }
    let pace =
        quantile(&mut Vec::from_iter(steps.iter().enumerate().map(|(at, step)| step / (time(at + 1) - time(at)))), 0.9);
    let (speed, most) = match track.unit {
        Unit::Length => (pace, ABSURD_SPEEDS.0),
        Unit::Angle => (pace, ABSURD_SPEEDS.1),
        Unit::Speed => (motion, ABSURD_SPEEDS.0),
        Unit::Spin => (motion, ABSURD_SPEEDS.1),
        _ => (0.0, 0.0),
    };
    let is_moving = |range: f64| range > ABSURD_RATIO * noise;
    if is_moving(motion)
        && (speed > most || is_moving(predicted) && (motion / predicted).max(predicted / motion) > ABSURD_RATIO)
    {
        return Some("It moves on another scale than the scene, so check its unit; state one as in `block.x [mm]` or `knee.q [deg]`".to_owned());
    }
    let time = rest.filter(|_| track.is_pose())?;
    Some(format!("Nothing moves until {time} s, so the first rows may be from before the motion; try --span {time}:"))
}

/// The time until which every pose keeps its place, if a recording without inputs begins so.
fn rest_until(log: &Log) -> Option<f64> {
    let poses = log.tracks.iter().filter(|track| track.is_pose() && log.inputs.inputs().is_empty());
    let each = poses.filter_map(|track| {
        let path = path(&track.samples);
        let least = (STILL.0 * range(&path)).max(ABSURD_RATIO * own_noise(log, track, &path));
        Some(track.samples[path.iter().position(|own| own.norm() > least)?].row)
    });
    let row = each.min()?;
    (row - log.rows.start > HEAD.max((STILL.1 * log.rows.len() as f64) as usize)).then(|| log.time(row))
}

fn own_noise(log: &Log, track: &Track, path: &[Vector3<f64>]) -> f64 {
    quantile(&mut Vec::from_iter(roughness(log, track, path)), 0.5)
}

/// The errors of each track of a recording, row by row.
fn errors(chain: &[Segment], runs: &[Prediction]) -> Vec<Vec<Vector3<f64>>> {
    let mut all = vec![Vec::new(); chain[0].log.tracks.len()];
    for (segment, run) in chain.iter().zip(runs) {
        let columns = segment.columns();
        for (errors, track) in all.iter_mut().zip(&segment.log.tracks) {
            let own = &columns[track.reads.start..][..track.width()];
            let error = |row: usize| {
                Vector3::from_fn(|part, _| own.get(part).map_or(0.0, |column| run.residuals[column[row].1]))
            };
            errors.extend((0..own[0].len()).map(error));
        }
    }
    all
}

/// A poor fit or else an error of the model, if there is either.
pub(super) fn diagnose(setup: Setup, segments: &[Segment], mut runs: &[Prediction]) -> Option<Diagnostic> {
    let mut columns: Vec<Vec<Miss>> = Vec::new();
    for chain in chains(segments) {
        let (log, errors) = (chain[0].log, errors(chain, runs.split_off(..chain.len())?));
        let rest = rest_until(log);
        for (track, errors) in log.tracks.iter().zip(errors).filter(|(_, errors)| !errors.is_empty()) {
            let miss = Miss::new(setup, chain, track, &errors, rest);
            match columns.iter_mut().find(|own| own[0].column().target == miss.column().target) {
                Some(own) => own.push(miss),
                None => columns.push(vec![miss]),
            }
        }
    }
    // For each column that is missed so in enough of its recordings, the middle one of those.
    let missed = |is_missed: fn(&Miss) -> bool| {
        let each = columns.iter().filter_map(|all| {
            let mut some = Vec::from_iter(all.iter().filter(|own| is_missed(own)));
            some.sort_by(|a, b| a.share().total_cmp(&b.share()));
            (some.len() as f64 >= WIDESPREAD * all.len() as f64).then(|| some[some.len() / 2])
        });
        Vec::from_iter(each)
    };
    let poor = missed(|own| own.is_poor());
    if let Some(worst) =
        poor.iter().max_by(|a, b| a.cause.is_some().cmp(&b.cause.is_some()).then(a.share().total_cmp(&b.share())))
    {
        let others = if poor.len() > 1 {
            format!(", and {} more of the columns likewise", poor.len() - 1)
        } else {
            String::new()
        };
        let cause = worst.cause.as_deref().unwrap_or(match poor.iter().any(|own| own.track.reads.len() == 4) {
            true => "Check the order of the quaternion's columns, as `qw` may come first or last; else the fit may be in a local minimum, or the motion chaotic",
            false => "The fit may be in a local minimum, so try other guesses; else check the column's unit and sign, and the scene",
        });
        let unit =
            if worst.track.unit == Unit::Other { String::new() } else { format!(" {}", worst.track.unit.symbol()) };
        return Some(Code::PoorFit.says(format!(
            "{}: the prediction misses `{}` by {:.2e}{unit}, which is {:.1}% of the motion{others}, so doubt these values. {cause}.",
            worst.log.recording.name,
            worst.column(),
            worst.error,
            100.0 * worst.share()
        )));
    }
    let worst = missed(|own| own.is_unexplained()).into_iter().max_by(|a, b| a.excess.total_cmp(&b.excess))?;
    Some(Code::ModelError.says(format!(
        "The error in `{}` is {:.0} times its noise, so the scene leaves something out, and the values may be off by more than \
         their intervals.",
        worst.column(),
        worst.excess
    )))
}
