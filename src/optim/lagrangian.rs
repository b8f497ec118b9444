//! The augmented Lagrangian method, for values that must lie within bounds.
//!
//! Each iteration minimises the cost plus `weight / 2` times the squared distance from `value + multiplier / weight`
//! to its bounds. It then moves the multipliers, and raises the weight of each constraint that is slow to be met.

use argmin::core::{Error, KV, Problem, Solver, TerminationReason, TerminationStatus};

use super::descent::{Position, unpack};
use crate::error::Result;

/// The share to which a constraint's error must fall in an iteration, and the factor on its weight if it does not.
const GOOD_FALL: f64 = 0.25;
const GROWTH: f64 = 8.0;

/// The most that a weight grows to, as a multiple of its first.
const HEAVIEST: f64 = 1e10;

/// The iterations in a row that may leave the worst error within this share of its least, before the method gives up.
const PATIENCE: usize = 6;
const NO_FALL: f64 = 0.97;

/// The share of the tolerance that the method aims for, so that a cost is not bought with the slack.
const AIM: f64 = 0.1;

/// What holds one constraint, at each of its instants.
#[derive(Clone, Debug)]
pub(crate) struct Penalty {
    pub weight: f64,
    bounds: [f64; 2],
    heaviest: f64,
    multipliers: Vec<f64>,
    last_error: f64,
}

impl Penalty {
    pub fn new(bounds: [f64; 2], count: usize, weight: f64) -> Self {
        Self { weight, bounds, heaviest: HEAVIEST * weight, multipliers: vec![0.0; count], last_error: f64::INFINITY }
    }

    /// How far the shifted value lies outside the bounds.
    pub fn excess(&self, index: usize, value: f64) -> f64 {
        let shifted = value + self.multipliers[index] / self.weight;
        shifted - shifted.clamp(self.bounds[0], self.bounds[1])
    }

    /// What it adds to the cost.
    pub fn total(&self, values: &[f64]) -> f64 {
        0.5 * self.weight * values.iter().enumerate().map(|(index, &x)| self.excess(index, x).powi(2)).sum::<f64>()
    }

    /// Moves the multipliers. Returns the largest violation, or slack under a multiplier that is not zero.
    fn update(&mut self, values: &[f64], aim: f64) -> f64 {
        let mut error = 0.0_f64;
        for (index, &value) in values.iter().enumerate() {
            let moved = self.weight * self.excess(index, value);
            error = error.max((moved - self.multipliers[index]).abs() / self.weight);
            self.multipliers[index] = moved;
        }
        if error > aim && error > GOOD_FALL * self.last_error {
            self.weight = (GROWTH * self.weight).min(self.heaviest);
        }
        self.last_error = error;
        error
    }
}

/// A problem that can be minimised under given penalties.
pub(crate) trait Constrained {
    type Point: Clone;

    /// The point that was reached, and whether it is a minimum.
    fn minimize(&mut self, start: &Self::Point, penalties: &[Option<Penalty>]) -> Result<(Self::Point, bool)>;
    /// The values that each penalty is on.
    fn values<'a>(&self, point: &'a Self::Point) -> &'a [Vec<f64>];
    fn is_stopped(&self) -> bool;
}

pub(crate) struct AugmentedLagrangian {
    penalties: Vec<Option<Penalty>>,
    tolerance: f64,
    least_error: f64,
    idle: usize,
    ending: Option<TerminationReason>,
}

impl AugmentedLagrangian {
    pub fn new(penalties: Vec<Option<Penalty>>, tolerance: f64) -> Self {
        Self { penalties, tolerance, least_error: f64::INFINITY, idle: 0, ending: None }
    }

    pub fn into_penalties(self) -> Vec<Option<Penalty>> {
        self.penalties
    }
}

impl<O: Constrained> Solver<O, Position<O::Point>> for AugmentedLagrangian {
    fn name(&self) -> &str {
        "augmented Lagrangian"
    }

    fn next_iter(
        &mut self,
        problem: &mut Problem<O>,
        state: Position<O::Point>,
    ) -> Result<(Position<O::Point>, Option<KV>), Error> {
        let (problem, start) = unpack(problem, &state)?;
        let (point, is_minimum) = problem.minimize(&start, &self.penalties)?;
        let held =
            self.penalties.iter_mut().zip(problem.values(&point)).filter_map(|(own, all)| Some((own.as_mut()?, all)));
        let error = held.map(|(penalty, values)| penalty.update(values, AIM * self.tolerance)).fold(0.0, f64::max);
        let was_met = self.least_error <= self.tolerance;
        self.idle = if error < NO_FALL * self.least_error { 0 } else { self.idle + 1 };
        self.least_error = self.least_error.min(error);
        self.ending = match () {
            () if is_minimum && error <= self.tolerance * if was_met { 1.0 } else { AIM } => {
                Some(TerminationReason::SolverConverged)
            }
            () if problem.is_stopped() => Some(TerminationReason::Interrupt),
            () if is_minimum && self.idle >= PATIENCE => Some(TerminationReason::SolverExit("no progress".to_owned())),
            () => None,
        };
        Ok((state.param(point).cost(error), None))
    }

    fn terminate(&mut self, _: &Position<O::Point>) -> TerminationStatus {
        self.ending.clone().map_or(TerminationStatus::NotTerminated, TerminationStatus::Terminated)
    }
}
