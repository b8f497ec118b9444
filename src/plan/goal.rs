//! Costs and constraints: when a measure is taken, and what is asked of it.

use std::ops::Range;

use num_dual::Dual64;

use super::measure::{Argument, Lag, Measure, Resolved};
use crate::error::{Result, input_error};
use crate::{Quantity, Scene};

/// When a cost or constraint applies. Times are seconds from the start of the task, rounded to whole steps.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub enum When {
    /// After the last step.
    End,
    /// At one time.
    Time(f64),
    /// From one time to another. A cost is integrated, and a constraint holds at every step.
    Between(f64, f64),
    /// The same, from the start to the end.
    Throughout,
}

impl When {
    /// The first instant and the last.
    pub(super) fn instants(self, timestep: f64, steps: usize) -> Result<[usize; 2]> {
        let instant = |time: f64| match (time / timestep).round() {
            count if time >= 0.0 && count <= steps as f64 => Ok(count as usize),
            _ => Err(input_error!(
                "the time {time} s is outside the task, which ends at {} s; choose a time within it",
                (steps as f64 * timestep) as f32
            )),
        };
        match self {
            Self::End => Ok([steps; 2]),
            Self::Time(time) => Ok([instant(time)?; 2]),
            Self::Between(from, to) if instant(from)? < instant(to)? => Ok([instant(from)?, instant(to)?]),
            Self::Between(from, to) => Err(input_error!("there is no step from {from} s to {to} s; give a later end")),
            Self::Throughout => Ok([0, steps]),
        }
    }
}

/// One part of what a plan minimises.
#[derive(Clone, Debug)]
pub struct Cost {
    of: Measure,
    is_squared: bool,
    target: Aim,
    weight: f64,
    tolerance: Option<f64>,
    at: When,
}

#[derive(Clone, Debug)]
pub(super) enum Aim {
    Fixed(f64),
    /// Values at rising times.
    Reference(Vec<(f64, f64)>),
}

impl Aim {
    /// A reference says nothing outside its own times.
    pub fn at(&self, time: f64) -> Option<f64> {
        /// Files round their times, often to microseconds.
        const ROUNDING: f64 = 1e-6;

        let rows = match self {
            Self::Fixed(value) => return Some(*value),
            Self::Reference(rows) => rows,
        };
        let next = rows.partition_point(|row| row.0 <= time);
        match (next.checked_sub(1).map(|last| rows[last]), rows.get(next).copied()) {
            (Some((from, a)), Some((to, b))) => Some(a + (b - a) * (time - from) / (to - from)),
            (Some((at, value)), None) | (None, Some((at, value))) => ((time - at).abs() <= ROUNDING).then_some(value),
            (None, None) => None,
        }
    }
}

impl Cost {
    /// `weight * (of - target)²`, with a weight of 1 and a target of 0, at the end.
    pub fn squared(of: impl Into<Measure>) -> Self {
        Self { of: of.into(), is_squared: true, target: Aim::Fixed(0.0), weight: 1.0, tolerance: None, at: When::End }
    }

    /// `weight * (of - target)`, not squared. A negative weight asks for as much of it as can be had.
    pub fn linear(of: impl Into<Measure>) -> Self {
        Self { is_squared: false, ..Self::squared(of) }
    }

    /// Sets the target.
    #[must_use]
    pub fn target(self, value: f64) -> Self {
        Self { target: Aim::Fixed(value), ..self }
    }

    /// Tracks values at rising times (s, on the scene's clock), throughout unless [`at`](Self::at) follows.
    ///
    /// They are interpolated, a NaN is a missing value, and nothing is charged before the first or after the last.
    #[must_use]
    pub fn reference(self, rows: impl IntoIterator<Item = (f64, f64)>) -> Self {
        let rows = rows.into_iter().filter(|(_, value)| !value.is_nan()).collect();
        Self { target: Aim::Reference(rows), at: When::Throughout, ..self }
    }

    /// Sets the weight.
    #[must_use]
    pub fn weight(self, weight: f64) -> Self {
        Self { weight, ..self }
    }

    /// Sets by how much it may miss its target and still count as [met](crate::Standing::met). It does not change the cost.
    #[must_use]
    pub fn tolerance(self, tolerance: f64) -> Self {
        Self { tolerance: Some(tolerance), ..self }
    }

    /// Sets when it is charged.
    #[must_use]
    pub fn at(self, at: When) -> Self {
        Self { at, ..self }
    }

    pub(super) fn resolve(self, scene: &Scene, steps: usize) -> Result<Vec<Goal>> {
        let Self { of, is_squared, target, weight, tolerance, at } = self;
        let name = of.name.clone();
        if tolerance.is_some_and(|own| !(own > 0.0 && own.is_finite() && is_squared)) {
            return Err(input_error!("the tolerance of `{name}` needs a squared cost, and a number above zero"));
        }
        if !weight.is_finite() || is_squared && weight < 0.0 {
            return Err(input_error!("the weight of `{name}` is {weight}; give a finite number, zero or more"));
        }
        let is_sound = match &target {
            Aim::Fixed(value) => value.is_finite(),
            Aim::Reference(rows) => {
                rows.iter().all(|row| (row.0 + row.1).is_finite()) && rows.is_sorted_by(|a, b| a.0 < b.0)
            }
        };
        if !is_sound {
            return Err(input_error!("the target of `{name}` must be finite, and the times of a reference must rise"));
        }
        let demand = Demand::Cost { is_squared, target: target.clone(), weight, tolerance };
        let goals = Goal::list(scene, steps, of, at, demand)?;
        let time = |instant: usize| scene.state.time + instant as f64 * scene.params.timestep;
        if goals[0].instants.clone().all(|instant| target.at(time(instant)).is_none()) {
            return Err(input_error!("the reference of `{name}` has no value while the cost applies; check its times"));
        }
        Ok(goals)
    }
}

/// Bounds that a plan must keep a measure within.
#[derive(Clone, Debug)]
pub struct Constraint {
    of: Measure,
    min: f64,
    max: f64,
    at: When,
}

impl Constraint {
    /// At the end. It needs a [`min`](Self::min), a [`max`](Self::max) or both, which may be equal.
    pub fn new(of: impl Into<Measure>) -> Self {
        Self { of: of.into(), min: f64::NEG_INFINITY, max: f64::INFINITY, at: When::End }
    }

    /// Sets the lowest value.
    #[must_use]
    pub fn min(self, min: f64) -> Self {
        Self { min, ..self }
    }

    /// Sets the highest value.
    #[must_use]
    pub fn max(self, max: f64) -> Self {
        Self { max, ..self }
    }

    /// Sets when it must hold.
    #[must_use]
    pub fn at(self, at: When) -> Self {
        Self { at, ..self }
    }

    pub(super) fn resolve(self, scene: &Scene, steps: usize) -> Result<Vec<Goal>> {
        let Self { of, min, max, at } = self;
        let name = &of.name;
        if min.is_nan() || max.is_nan() || !(min.is_finite() || max.is_finite()) {
            return Err(input_error!("the constraint on `{name}` needs a finite `min`, `max` or both"));
        }
        if min > max {
            return Err(input_error!("the `min` of `{name}`, {min}, is above its `max`, {max}; swap them"));
        }
        Goal::list(scene, steps, of, at, Demand::Within { min, max })
    }
}

#[derive(Clone, Debug)]
pub(super) enum Demand {
    Cost { is_squared: bool, target: Aim, weight: f64, tolerance: Option<f64> },
    Within { min: f64, max: f64 },
}

/// A cost or constraint that has been checked against its scene.
#[derive(Clone, Debug)]
pub(super) struct Goal {
    of: Resolved,
    pub demand: Demand,
    /// Whether it was asked to apply from the start to the end.
    pub is_running: bool,
    /// Instant `k` comes after `k` steps. It has the inputs of the next step, and the contact forces of the last.
    pub instants: Range<usize>,
    /// The share of each instant in an integral (s), and that of the two at its ends. One for a single time.
    shares: [f64; 2],
}

impl Goal {
    fn list(scene: &Scene, steps: usize, of: Measure, at: When, demand: Demand) -> Result<Vec<Self>> {
        of.resolve(scene)?.into_iter().map(|of| Self::new(scene, steps, of, at, demand.clone())).collect()
    }

    fn new(scene: &Scene, steps: usize, of: Resolved, at: When, demand: Demand) -> Result<Self> {
        scene.values(&Vec::from_iter(of.arguments.iter().map(|own| own.quantity.clone())))?;
        let present = of.arguments.iter().filter(|own| own.lag != Lag::Start).map(|own| own.quantity.clone());
        let (quantities, h) = (Vec::from_iter(present), scene.params.timestep);
        let [first, last] = at.instants(h, steps)?;
        // Inputs and contact forces hold over a step, so their sum is exact. The rest takes the trapezoidal rule.
        let (instants, shares) = match quantities.iter().any(Quantity::is_mean) {
            true if last == 0 => {
                return Err(input_error!(
                    "`{}` is a mean over a step, so has no value before the first; choose a later time",
                    of.name
                ));
            }
            _ if first == last => (first..last + 1, [1.0; 2]),
            true => (first + 1..last + 1, [h; 2]),
            false if quantities.iter().all(Quantity::is_held_input) => (first..last, [h; 2]),
            false => (first..last + 1, [h, 0.5 * h]),
        };
        // A control has no rate in the first step, and the end has that of the last.
        let has_rate = of.arguments.iter().any(|own| own.lag == Lag::Before);
        let instants = match has_rate {
            true if steps < 2 => {
                return Err(input_error!("`{}` needs two steps for a rate; lengthen the task", of.name));
            }
            true if first == last => first.clamp(1, steps - 1)..first.clamp(1, steps - 1) + 1,
            true => instants.start.max(1)..instants.end.max(2),
            false => instants,
        };
        Ok(Self { of, demand, is_running: [first, last] == [0, steps], instants, shares })
    }

    pub fn name(&self) -> &str {
        &self.of.name
    }

    /// Goals for which this is the same are in the same unit.
    pub fn unit(&self) -> &str {
        &self.of.unit
    }

    pub fn arguments(&self) -> &[Argument] {
        &self.of.arguments
    }

    pub fn is_function(&self) -> bool {
        self.of.function.is_some()
    }

    /// Where an instant of a scenario is among its measures.
    pub fn slot(&self, scenario: usize, instant: usize) -> usize {
        scenario * self.instants.len() + instant - self.instants.start
    }

    /// The instant of each of its measures, without end.
    pub fn each_instant(&self) -> impl Iterator<Item = usize> + use<> {
        self.instants.clone().cycle()
    }

    pub fn share(&self, instant: usize) -> f64 {
        self.shares[usize::from(instant == self.instants.start || instant + 1 == self.instants.end)]
    }

    /// The measure, from the values of its quantities.
    pub fn value(&self, time: f64, values: &[f64]) -> f64 {
        self.of.function.as_ref().map_or_else(|| values[0], |function| function.value(time, values))
    }

    /// Its slope by each of them.
    pub fn slopes(&self, time: f64, values: &[f64]) -> Vec<f64> {
        let Some(function) = &self.of.function else { return vec![1.0] };
        let seeded =
            |by: usize| Vec::from_iter(values.iter().enumerate().map(|(i, &x)| Dual64::new(x, f64::from(i == by))));
        (0..values.len()).map(|by| function.dual(time, &seeded(by)).eps).collect()
    }
}
