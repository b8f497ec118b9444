//! Inverse kinematics: the coordinates that put markers and links where they were measured.

use nalgebra::{DMatrix, DVector};
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;

use super::start::Coordinate;
use super::track::{Log, Reading, Track, Unit};
use crate::{State, Workspace, read};

/// The length (m) that a radian counts as.
const ARM: f64 = 0.1;
/// The step of the finite differences. They only steer a search whose result the fit corrects.
const NUDGE: f64 = 1e-7;
/// The share of a coordinate's effect that the earlier ones must be unable to mimic, for it to count as measured.
const LEAST_OWN_SHARE: f64 = 0.02;
/// An effect (m per unit) that is only rounding.
pub(super) const LEAST_EFFECT: f64 = 1e-5;
const ITERATIONS: usize = 30;
/// The largest turn in an iteration (rad).
const LONGEST_TURN: f64 = 0.7;
/// Further searches, from ever larger random turns. A straight arm cannot tell which way to bend.
const RETRIES: usize = 8;

pub(super) struct Locator<'a> {
    log: &'a Log<'a>,
    /// Each track with what it should read.
    targets: Vec<(&'a Track, Reading)>,
    work: Workspace,
}

/// The factor that makes a track's residuals comparable with lengths.
pub(super) fn leverage(track: &Track) -> f64 {
    if matches!(track.unit, Unit::Angle | Unit::Spin) { ARM } else { 1.0 }
}

/// The columns, in order, that add over `least` to those before. So a marker moves a free body, and does not turn it.
pub(super) fn independent(jacobian: &DMatrix<f64>, least: f64) -> Vec<usize> {
    let mut basis: Vec<DVector<f64>> = Vec::new();
    let is_new = |&index: &usize| {
        let column = jacobian.column(index).into_owned();
        let own = basis.iter().fold(column.clone(), |rest, unit| &rest - unit * unit.dot(&rest));
        let is_new = own.norm() > (LEAST_OWN_SHARE * column.norm()).max(least);
        basis.extend(is_new.then(|| own.normalize()));
        is_new
    };
    (0..jacobian.ncols()).filter(is_new).collect()
}

/// The amounts of the columns that come nearest to `wanted`.
pub(super) fn least_squares(columns: &DMatrix<f64>, wanted: &DVector<f64>) -> DVector<f64> {
    let normal = columns.tr_mul(columns);
    let damped = &normal + DMatrix::from_diagonal(&normal.diagonal()) * 1e-10;
    damped.cholesky().map_or_else(|| DVector::zeros(columns.ncols()), |factor| factor.solve(&columns.tr_mul(wanted)))
}

impl<'a> Locator<'a> {
    pub fn new(log: &'a Log<'a>, targets: Vec<(&'a Track, Reading)>) -> Self {
        Self { log, targets, work: Workspace::new(&log.scene.model) }
    }

    /// What the tracks read in a state, less their targets.
    pub fn misses(&mut self, state: &State) -> DVector<f64> {
        let (scene, mut misses) = (&self.log.scene, Vec::new());
        let values = read(&scene.model, &scene.params, state, &mut self.work, &self.log.reads);
        let values = values.unwrap_or_else(|_| vec![f64::NAN; self.log.reads.len()]);
        for (track, reading) in &self.targets {
            misses.extend(
                &(reading.offset_of(&values[track.reads.clone()]) * leverage(track)).as_slice()[..track.width()],
            );
        }
        DVector::from_vec(misses)
    }

    pub fn jacobian(&mut self, state: &State, by: &[Coordinate]) -> DMatrix<f64> {
        let base = self.misses(state);
        let mut jacobian = DMatrix::zeros(base.len(), by.len());
        for (index, coordinate) in by.iter().enumerate() {
            let mut moved = state.clone();
            coordinate.shift(&mut moved, NUDGE);
            jacobian.set_column(index, &((self.misses(&moved) - &base) / NUDGE));
        }
        jacobian
    }

    fn measured(&mut self, state: &State, candidates: &[Coordinate]) -> Vec<Coordinate> {
        independent(&self.jacobian(state, candidates), LEAST_EFFECT)
            .into_iter()
            .map(|index| candidates[index])
            .collect()
    }

    /// Moves those of `candidates` that the targets measure, and returns them. A miss of `enough` (m) ends the search.
    pub fn locate(&mut self, state: &mut State, candidates: &[Coordinate], enough: f64) -> Vec<Coordinate> {
        let (written, mut random) = (state.clone(), ChaCha8Rng::seed_from_u64(0));
        let mut found = self.measured(state, candidates);
        let mut miss = self.descend(state, &found);
        for retry in 1..=RETRIES {
            if miss <= enough || candidates.is_empty() {
                break;
            }
            let size = std::f64::consts::PI * retry as f64 / RETRIES as f64;
            let mut shaken = |coordinates: &[Coordinate]| {
                let mut new = written.clone();
                for coordinate in coordinates.iter().filter(|own| own.is_angle(&self.log.scene.model)) {
                    coordinate.shift(&mut new, random.random_range(-size..size));
                }
                new
            };
            let anywhere = shaken(candidates);
            let measured = Self::new(self.log, self.targets.clone()).measured(&anywhere, candidates);
            let mut trial = shaken(&measured);
            let reached = self.descend(&mut trial, &measured);
            // One that is only a little better may be another elbow, which the scene's pose should decide.
            if reached < 0.5 * miss {
                (*state, found, miss) = (trial, measured, reached);
            }
        }
        found
    }

    /// Gauss-Newton steps, halved until they help. Returns the miss that is left.
    pub fn descend(&mut self, state: &mut State, by: &[Coordinate]) -> f64 {
        let mut misses = self.misses(state);
        for _ in 0..if by.is_empty() { 0 } else { ITERATIONS } {
            let step = least_squares(&self.jacobian(state, by), &-&misses);
            let turns = by.iter().zip(&step).filter(|(own, _)| own.is_angle(&self.log.scene.model));
            let longest = turns.fold(LONGEST_TURN, |most, (_, amount)| most.max(amount.abs()));
            let mut trials = (0..8).map(|halvings| {
                let (mut new, length) = (state.clone(), LONGEST_TURN / longest * 0.5_f64.powi(halvings));
                by.iter().zip(&step).for_each(|(own, amount)| own.shift(&mut new, length * amount));
                (self.misses(&new), new)
            });
            let Some(better) = trials.find(|(new, _)| new.norm() < (1.0 - 1e-6) * misses.norm()) else { break };
            (misses, *state) = better;
        }
        misses.norm()
    }
}
