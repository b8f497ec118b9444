//! Looks for a better guess without derivatives, one parameter at a time.

use nalgebra::DVector;

use super::objective::Objective;
use super::segment::{Segment, Setup};
use super::stages::uncorrected;
use crate::optim::{BlockProblem, admit};

/// The most recordings that are consulted, evenly spread.
const MOST_RECORDINGS: usize = 10;
/// A change of the cost, as a share of it, that is only rounding or the solve's tolerance.
const FLAT: f64 = 1e-6;
/// The nudge, as a share of the step limit, that tests for a plateau.
const NUDGE: f64 = 0.02;
/// How often the way to the edge of a plateau is halved.
const HALVINGS: usize = 16;

/// Which parameters a survey moves.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Scope<'a> {
    /// Those of these that are on a plateau, as when the guess has a body stick, or never reach the floor.
    Stuck(&'a [usize]),
    All,
}

/// Values that predict the recordings no worse than `values` do, from their estimated starts.
pub(super) fn survey(setup: Setup, wholes: &[Segment], values: DVector<f64>, scope: Scope) -> DVector<f64> {
    let count = wholes.len().min(MOST_RECORDINGS);
    let held = Vec::from_iter((0..count).map(|index| wholes[index * wholes.len() / count].clone().held()));
    let (mut objective, mut point) = (Objective::new(setup, &held), uncorrected(values, &held));
    let Ok(mut best) = objective.scaled_costs(&point).map(|costs| costs.iter().sum::<f64>()) else {
        return point.shared;
    };
    let is_chosen = |index: &usize| if let Scope::Stuck(some) = scope { some.contains(index) } else { true };
    for (index, parameter) in setup.parameters.iter().enumerate().filter(|(index, _)| is_chosen(index)) {
        let (base, value, level) = (point.shared.clone(), point.shared[index], best);
        let mut change_at = |value: f64| {
            let mut trial = base.clone();
            trial[index] = value;
            let is_allowed = admit(&objective, &setup.bounds(), &mut trial);
            let cost =
                if is_allowed { objective.total_cost(&uncorrected(trial.clone(), &held)) } else { f64::INFINITY };
            if cost < best * (1.0 - FLAT) {
                (point.shared, best) = (trial, cost);
            }
            if (cost - level).abs() <= FLAT * level.max(1.0) { 0.0 } else { cost - level }
        };
        let nudge = NUDGE * parameter.step_limit(value);
        let is_stuck = change_at(value + nudge) == 0.0 && change_at(value - nudge) == 0.0;
        for side in if is_stuck || scope == Scope::All { parameter.alternatives(value).to_vec() } else { Vec::new() } {
            let changes = Vec::from_iter(side.iter().map(|&candidate| change_at(candidate)));
            // A slow motion is predicted best just past the edge of the plateau, and worse than by rest beyond.
            let Some(edge) = changes.iter().position(|&change| change != 0.0).filter(|_| is_stuck) else { continue };
            let (mut flat, mut steep) = (edge.checked_sub(1).map_or(value, |last| side[last]), side[edge]);
            for _ in 0..if changes[edge] > 0.0 { HALVINGS } else { 0 } {
                let middle = 0.5 * (flat + steep);
                match change_at(middle) {
                    0.0 => flat = middle,
                    change if change > 0.0 => steep = middle,
                    _ => break,
                }
            }
        }
        if !is_stuck && scope != Scope::All {
            (point.shared, best) = (base, level);
        }
    }
    point.shared
}
