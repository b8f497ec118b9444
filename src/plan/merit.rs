//! What a run is worth: its goals' values, and the augmented Lagrangian that joins costs and constraints.

use nalgebra::DMatrix;

use super::goal::{Demand, Goal};
use super::measure::Lag;
use super::verdict::Verdict;
use super::{Standing, Task};
use crate::Quantity;
use crate::optim::Penalty;

/// The quantities that a task reads.
pub(super) struct Readings {
    /// Those of goals that last come first.
    pub quantities: Vec<Quantity>,
    lasting: usize,
    /// The instants at which all of them are read, sorted.
    marked: Vec<usize>,
    /// For each goal, the places of its quantities.
    pub places: Vec<Vec<usize>>,
}

impl Readings {
    pub fn new(goals: &[Goal]) -> Self {
        Self::of(goals, |goal| goal.instants.len() > 1 || goal.arguments().iter().any(|own| own.lag != Lag::Now))
    }

    /// Reads the quantities of some goals at every instant, and those of the rest where they apply.
    pub fn of(goals: &[Goal], is_lasting: impl Fn(&Goal) -> bool) -> Self {
        let (mut quantities, mut places) = (Vec::<Quantity>::new(), vec![Vec::new(); goals.len()]);
        let mut add = |lasts: bool| {
            for (goal, places) in goals.iter().zip(&mut places).filter(|(goal, _)| is_lasting(goal) == lasts) {
                for quantity in goal.arguments().iter().map(|own| &own.quantity) {
                    let known = quantities.iter().position(|other| other.target == quantity.target);
                    places.push(known.unwrap_or(quantities.len()));
                    quantities.extend(known.is_none().then(|| quantity.clone()));
                }
            }
            quantities.len()
        };
        let (lasting, _) = (add(true), add(false));
        let mut marked = Vec::from_iter(goals.iter().filter(|goal| !is_lasting(goal)).map(|goal| goal.instants.start));
        marked.sort_unstable();
        Self { quantities, lasting, marked, places }
    }

    /// The leading quantities that an instant needs.
    pub fn at(&self, instant: usize) -> &[Quantity] {
        if self.marked.binary_search(&instant).is_ok() { &self.quantities } else { &self.quantities[..self.lasting] }
    }
}

/// What one goal adds at one instant, with its first two derivatives by the measure.
#[derive(Clone, Copy, Default)]
pub(super) struct Charge {
    pub value: f64,
    pub slope: f64,
    pub curvature: f64,
}

/// The charge of a goal whose measure is `value`. Only a constraint has a `penalty`, which comes with the measure's slot,
/// and without one it is free. The scenarios share each cost equally.
pub(super) fn charge(
    task: &Task,
    goal: &Goal,
    penalty: Option<(&Penalty, usize)>,
    instant: usize,
    value: f64,
) -> Charge {
    let square = |weight: f64, miss: f64| Charge {
        value: weight * miss * miss,
        slope: 2.0 * weight * miss,
        curvature: 2.0 * weight,
    };
    match (&goal.demand, penalty) {
        (Demand::Cost { is_squared, target, weight, .. }, _) => {
            let weight = weight * goal.share(instant) / task.scenario_count() as f64;
            match target.at(task.time(instant)) {
                Some(target) if *is_squared => square(weight, value - target),
                Some(target) => Charge { value: weight * (value - target), slope: weight, curvature: 0.0 },
                None => Charge::default(),
            }
        }
        (Demand::Within { min, max }, Some((penalty, slot))) => match penalty.excess(slot, value) {
            0.0 if min < max => Charge::default(),
            excess => square(0.5 * penalty.weight, excess),
        },
        (Demand::Within { .. }, None) => Charge::default(),
    }
}

/// How a goal fared, from its measures in some scenarios, and which of those is the worst.
pub(super) fn standing(task: &Task, goal: &Goal, values: &[f64]) -> (f64, usize) {
    let (mut sum, mut worst, mut at) = (0.0, f64::NEG_INFINITY, 0);
    for (index, (instant, &value)) in goal.each_instant().zip(values).enumerate() {
        let badness = match goal.demand {
            Demand::Cost { .. } => charge(task, goal, None, instant, value).value,
            Demand::Within { min, max } => f64::max(min - value, value - max),
        };
        sum += badness;
        if badness >= worst {
            (worst, at) = (badness, index);
        }
    }
    (if matches!(goal.demand, Demand::Cost { .. }) { sum } else { worst.max(0.0) }, at)
}

/// The costs, and then the constraints.
pub(super) fn standings(task: &Task, measures: &[Vec<f64>], verdicts: &[Verdict]) -> [Vec<Standing>; 2] {
    let mut lists = [Vec::new(), Vec::new()];
    for ((goal, values), verdict) in task.goals.iter().zip(measures).zip(verdicts) {
        let (amount, at) = standing(task, goal, values);
        let time = (goal.instants.start + at % goal.instants.len()) as f64 * task.scene.params.timestep;
        let span =
            [goal.instants.start, goal.instants.end - 1].map(|instant| instant as f64 * task.scene.params.timestep);
        let asked = match goal.demand {
            Demand::Within { min, max } => Some([min, max]),
            Demand::Cost { is_squared: true, target: super::goal::Aim::Fixed(target), .. } => Some([target; 2]),
            Demand::Cost { .. } => None,
        };
        let (name, value, Verdict { met, miss, allowed, .. }) = (goal.name().to_owned(), values[at], *verdict);
        let reads = goal.arguments().iter().map(|own| own.quantity.clone()).collect();
        let own = Standing { name, amount, time, value, met, miss, allowed, span, asked, reads };
        lists[usize::from(matches!(goal.demand, Demand::Within { .. }))].push(own);
    }
    lists
}

/// The convex part of `weight` times a function's Hessian, as directions with their curvatures.
///
/// A cost that is not a square has no other curvature. It only shapes steps, so differences of the slopes serve.
pub(super) fn convex_part(goal: &Goal, time: f64, values: &[f64], weight: f64) -> Vec<(f64, Vec<f64>)> {
    /// The step of those differences, relative to a value of at least one.
    const NUDGE: f64 = 1e-6;

    let (size, slopes) = (values.len(), goal.slopes(time, values));
    let mut hessian = DMatrix::zeros(size, size);
    for by in 0..size {
        let (mut moved, nudge) = (values.to_vec(), NUDGE * values[by].abs().max(1.0));
        moved[by] += nudge;
        for (row, (new, old)) in goal.slopes(time, &moved).iter().zip(&slopes).enumerate() {
            hessian[(row, by)] = 0.5 * weight * (new - old) / nudge;
        }
    }
    if size == 0 || hessian.iter().any(|x: &f64| !x.is_finite()) {
        return Vec::new();
    }
    let eigen = (&hessian + hessian.transpose()).symmetric_eigen();
    let pairs = eigen.eigenvalues.iter().zip(eigen.eigenvectors.column_iter());
    pairs.filter(|(value, _)| **value > 0.0).map(|(value, vector)| (*value, vector.iter().copied().collect())).collect()
}
