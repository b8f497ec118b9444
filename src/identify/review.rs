//! A finished fit laid beside its recordings, for a page to show.

use std::ops::ControlFlow;

use nalgebra::DVector;

use super::calibration::{Calibration, stencil};
use super::objective::Objective;
use super::outcome::Starts;
use super::segment::{Segment, Setup, chains, with_places};
use super::signal::Onset;
use super::start::Start;
use super::study::Study;
use super::track::{Log, Reading};
use super::{Fit, FitOptions, Recording};
use crate::error::{Result, input_error};
use crate::optim::{BlockProblem, admit};
use crate::{Params, Quantity, Scene, State, Workspace, read};

/// The most recordings that are compared, the most states that are kept of each, and the most that give the loss.
const MOST_COMPARED: usize = 12;
const MOST_STATES: usize = 1500;
const MOST_PROFILED: usize = 40;
/// The points of a profile on either side of the fitted value.
const PROFILE_POINTS: i32 = 6;
/// How many half-widths of its interval a profile reaches.
const PROFILE_REACH: f64 = 3.0;

pub(crate) struct Review {
    /// The worst recordings, and then some evenly spread from bad to good.
    pub comparisons: Vec<Comparison>,
    /// For each independent parameter, values of it with the loss there over the loss of the fit. The other parameters are held, and
    /// the starts follow where the model of the fit says so.
    pub profiles: Vec<Vec<(f64, f64)>>,
}

/// One recording beside its prediction.
pub(crate) struct Comparison {
    /// Its place in [`Fit::recordings`].
    pub index: usize,
    /// With the fitted values.
    pub scene: Scene,
    /// At evenly spread rows: the recording's time, the predicted state, and that state with what was measured put in.
    pub states: Vec<(f64, State, State)>,
    /// Each fitted column, with the time, the measurement and the prediction in each row that has a value.
    pub columns: Vec<(Quantity, Vec<[f64; 3]>)>,
}

impl Fit {
    /// Runs the fit's predictions again. It needs the scene and the recordings that it was made from.
    pub(crate) fn review(&self, scene: &Scene, recordings: &[Recording]) -> Result<Review> {
        let (kept, values) = (&self.kept, self.kept.values.clone());
        let mut options = FitOptions::default()
            .use_velocities(kept.use_velocities)
            .read_before_command(kept.read_before_command)
            .holdout(kept.holdout);
        options.noise.clone_from(&kept.noise);
        let study = Study::new(scene, recordings, &kept.unknowns, &options)?;
        let is_same = |(log, starts): (&Log, &Starts)| {
            log.rows == starts.rows && starts.estimates[0].1.is_like(&Segment::whole(log, &study.sensors).start)
        };
        if study.logs.len() != kept.starts.len() || !study.logs.iter().zip(&kept.starts).all(is_same) {
            return Err(input_error!("these are not the scene and the recordings that were fitted; give those"));
        }

        let all =
            Vec::from_iter(study.logs.iter().zip(&kept.starts).map(|(log, own)| Segment::chain(log, &own.estimates)));
        let ranked = self.ranking();
        let (worst, rest) = ranked.split_at(ranked.len().min(MOST_COMPARED / 3));
        let count = rest.len().min(MOST_COMPARED - worst.len());
        let chosen = worst.iter().chain((1..=count).map(|index| &rest[index * rest.len() / count - 1]));
        let compare =
            |&index: &usize| compare(self, study.setup(), &all[index], &values, &kept.starts[index].corrections);
        let comparisons = chosen.map(compare).collect::<Result<_>>()?;

        let fitted = Vec::from_iter(all.iter().filter(|own| !study.is_held_out[own[0].log.index]));
        let count = fitted.len().min(MOST_PROFILED);
        let some = Vec::from_iter((0..count).flat_map(|index| fitted[index * fitted.len() / count].clone()));
        Ok(Review { comparisons, profiles: self.profiles(Objective::new(study.setup(), &some), &values)? })
    }

    fn profiles(&self, mut objective: Objective, values: &DVector<f64>) -> Result<Vec<Vec<(f64, f64)>>> {
        let (setup, segments) = (objective.setup, objective.segments.clone());
        let at = |shared: DVector<f64>| {
            let starts = chains(&segments).map(|chain| &self.kept.starts[chain[0].log.index]);
            let local = starts.map(|own| &own.corrections + &own.following * (&shared - values)).collect();
            crate::optim::Point { shared, local }
        };
        let least = objective.scaled_costs(&at(values.clone()))?.iter().sum::<f64>().max(f64::MIN_POSITIVE);
        let limits = objective.step_limits(values);
        let profile = |(index, estimate): (usize, &super::Estimate)| {
            let half = estimate.interval.map_or(f64::INFINITY, |[low, high]| 0.5 * (high - low));
            let span = (PROFILE_REACH * half).clamp(1e-4 * limits[index], limits[index]);
            let mut points = Vec::from_iter((-PROFILE_POINTS..=PROFILE_POINTS).filter_map(|point| {
                let mut shared = values.clone();
                shared[index] += span * f64::from(point) / f64::from(PROFILE_POINTS);
                admit(&objective, &setup.bounds(), &mut shared).then_some(())?;
                Some((shared[index], objective.total_cost(&at(shared)) / least)).filter(|(_, loss)| loss.is_finite())
            }));
            points.dedup_by(|new, old| new.0 <= old.0);
            points
        };
        Ok(self.independent().map(|index| &self.parameters[index]).enumerate().map(profile).collect())
    }
}

fn compare(
    fit: &Fit,
    setup: Setup,
    chain: &[Segment],
    values: &DVector<f64>,
    corrections: &DVector<f64>,
) -> Result<Comparison> {
    let (log, mut scene) = (chain[0].log, chain[0].log.scene.clone().into_owned());
    fit.apply(&mut scene)?;
    let (stride, calibrations) =
        (log.rows.len().div_ceil(MOST_STATES), log.calibrations(setup.parameters, values.as_slice()));
    let mut columns = Vec::from_iter(log.reads.iter().map(|quantity| (quantity.clone(), Vec::new())));
    let (mut states, mut work) = (Vec::new(), Workspace::new(&scene.model));
    let mut note = |segment: &Segment, row: usize, params: &Params, state: &State| {
        if !segment.own_rows().contains(&row) {
            return Ok(ControlFlow::Break(()));
        }
        let (mut predicted, mut seen) = (read(&scene.model, params, state, &mut work, &log.reads)?, Vec::new());
        for (index, track) in log.tracks.iter().enumerate() {
            let (own, calibration @ Calibration { offset, gain }) =
                (&mut predicted[track.reads.clone()], calibrations[index]);
            calibration.amplify(own);
            let Some(sample) = track.within(&(segment.first_row(track).max(row)..row + 1)).first() else { continue };
            let pairs = sample.reading.beside(own, offset.as_ref());
            columns[track.reads.clone()]
                .iter_mut()
                .zip(pairs)
                .for_each(|(own, [a, b])| own.1.push([log.time(row), a, b]));
            let reading = match (offset.map_or(sample.reading, |offset| sample.reading.moved(&-offset)), gain) {
                (Reading::Number(value), Some(gain)) => Reading::Number(value / gain),
                (reading, _) => reading,
            };
            seen.push((index, Onset { reading, rate: nalgebra::Vector3::zeros(), spacing: 1.0, is_smooth: false }));
        }
        if (row - log.rows.start).is_multiple_of(stride) {
            seen.retain(|(index, _)| log.tracks[*index].is_pose());
            let mut ghost = state.clone();
            ghost.qpos = Start::near(state, log, seen, setup.sensors).state::<f64>(log, &[], &[])?.qpos;
            states.push((log.time(row), state.clone(), ghost));
        }
        Ok(ControlFlow::Continue(()))
    };
    for (segment, places) in with_places(chain) {
        let own = &corrections.as_slice()[places];
        segment.predict_with(setup, values.as_slice(), own, &mut |row, params, state, _| {
            note(segment, row, params, state)
        })?;
    }
    for (track, index) in log.late_tracks(setup.parameters) {
        for (_, rows) in &mut columns[log.tracks[track].reads.clone()] {
            let (times, prompt): (Vec<f64>, Vec<f64>) =
                rows.iter().map(|[time, _, predicted]| (time, predicted)).unzip();
            for [time, _, predicted] in rows {
                *predicted = stencil(&times, *time - values[index]).map(|(row, weight)| weight.re * prompt[row]).sum();
            }
        }
    }
    Ok(Comparison { index: log.index, scene, states, columns })
}
