//! Says of each goal whether a plan has met it.

use super::goal::{Aim, Demand, Goal};
use super::merit::{Readings, standing};
use super::problem::Setting;
use super::trajectory::Trajectory;
use super::{Method, Task};
use crate::diagnostic::{Code, Diagnostic};
use crate::error::Result;
use crate::stop::Stop;

/// The miss that a cost is allowed, as a share of the farthest that any goal of its unit is from its target in the run.
const ALLOWED: f64 = 0.05;

/// A goal that only has to be kept has no way to go by which to judge it. Its miss is no fault if that costs under this
/// share of what all the goals cost at the start.
const NEGLIGIBLE: f64 = 1e-4;

/// A measure is unmoved if it never goes this share of the way from its start to its target.
const UNMOVED: f64 = 0.2;

/// The goals that a warning lists.
const LISTED: usize = 4;

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Verdict {
    pub met: Option<bool>,
    pub miss: f64,
    pub allowed: f64,
    is_unmoved: bool,
}

/// How far a value is from what a goal asks at an instant, if it asks for anything.
fn miss_of(task: &Task, goal: &Goal, instant: usize, value: f64) -> Option<f64> {
    match &goal.demand {
        Demand::Cost { is_squared: true, target, .. } => Some((value - target.at(task.time(instant))?).abs()),
        Demand::Cost { .. } => None,
        Demand::Within { min, max } => Some((value - value.clamp(*min, *max)).abs()),
    }
}

/// Whether a cost states a goal, and not only a preference such as little effort.
fn is_goal(goal: &Goal) -> bool {
    let is_effort = goal.arguments().iter().all(|own| own.quantity.is_held_input());
    match &goal.demand {
        Demand::Cost { tolerance: Some(_), .. } | Demand::Within { .. } => true,
        Demand::Cost { is_squared, weight, target, .. } => {
            *is_squared && *weight > 0.0 && !is_effort && (!goal.is_running || matches!(target, Aim::Reference(_)))
        }
    }
}

/// A verdict on each goal of an exact run, from its worst scenario.
pub(super) fn judge(setting: &Setting, path: &Trajectory) -> Result<Vec<Verdict>> {
    let task = setting.task;
    let whole =
        Setting { readings: Readings::of(&task.goals, |_| true), ..Setting::new(task, setting.options, Method::Lbfgs) };
    let runs = whole.roll_out(path.x.clone(), 0.0, &Stop::default(), &mut |_, _, _| ())?.runs;
    let (mut verdicts, mut farthest, mut first_misses) = (Vec::new(), Vec::new(), Vec::new());
    for (index, goal) in task.goals.iter().enumerate() {
        let (mut verdict, mut far, mut first_miss) =
            (Verdict { is_unmoved: true, ..Verdict::default() }, 0.0_f64, 0.0_f64);
        let first = usize::from(goal.arguments().iter().any(|own| own.quantity.is_mean()));
        for run in &runs {
            let values = Vec::from_iter(whole.measures(run, index, first..task.steps + 1));
            let miss = |instant: usize, value: f64| miss_of(task, goal, instant, value);
            let misses = Vec::from_iter(goal.instants.clone().filter_map(|at| miss(at, values[at - first])));
            verdict.miss = verdict.miss.max(match goal.demand {
                Demand::Cost { .. } => {
                    (misses.iter().map(|own| own * own).sum::<f64>() / misses.len().max(1) as f64).sqrt()
                }
                Demand::Within { .. } => misses.into_iter().fold(0.0, f64::max),
            });
            // A function may have no value away from its own instants, and `max` passes over that.
            let asked = goal.instants.clone().filter_map(|instant| miss(instant, values[0])).fold(0.0, f64::max);
            first_miss = first_miss.max(asked);
            far = (first..)
                .zip(&values)
                .filter_map(|(instant, &value)| miss(instant, value))
                .fold(far.max(asked), f64::max);
            verdict.is_unmoved &= values.iter().all(|value| (value - values[0]).abs() < UNMOVED * asked);
        }
        verdicts.push(verdict);
        farthest.push(far);
        first_misses.push(first_miss);
    }
    let weight = |goal: &Goal| match goal.demand {
        Demand::Cost { weight, .. } if is_goal(goal) => weight.max(0.0),
        _ => 0.0,
    };
    let at_stake: f64 = task.goals.iter().zip(&first_misses).map(|(goal, miss)| weight(goal) * miss * miss).sum();
    for (index, (goal, verdict)) in task.goals.iter().zip(&mut verdicts).enumerate() {
        // The run itself took it most of the way from its target.
        let is_kept = weight(goal) > 0.0 && first_misses[index] <= 0.5 * farthest[index];
        let is_negligible = is_kept && weight(goal) * verdict.miss.powi(2) < NEGLIGIBLE * at_stake;
        let alike = task.goals.iter().zip(&farthest).filter(|(other, _)| other.unit() == goal.unit());
        let scale =
            alike.filter(|(other, _)| is_goal(other) || goal.is_running).map(|(_, &far)| far).fold(0.0, f64::max);
        verdict.allowed = match goal.demand {
            Demand::Cost { tolerance, .. } => tolerance.unwrap_or((ALLOWED * scale).max(setting.options.tolerance)),
            Demand::Within { .. } => setting.options.tolerance,
        };
        let is_excused = is_negligible && matches!(goal.demand, Demand::Cost { tolerance: None, .. });
        verdict.met = Some(verdict.miss <= verdict.allowed).filter(|&is_met| is_goal(goal) && (is_met || !is_excused));
        verdict.is_unmoved &= verdict.miss > verdict.allowed;
        verdict.is_unmoved &= !goal.arguments().iter().all(|own| own.quantity.is_held_input());
    }
    Ok(verdicts)
}

/// Which goals hold most of a plan's cost, or break a constraint, without having moved.
fn unmoved<'a>(task: &'a Task, path: &Trajectory, verdicts: &[Verdict]) -> Vec<&'a Goal> {
    let each = task.goals.iter().zip(&path.measures).zip(verdicts).filter(|(_, verdict)| verdict.is_unmoved);
    let is_cost = |goal: &Goal| matches!(goal.demand, Demand::Cost { .. });
    let costs = each.clone().filter(|((goal, _), _)| is_cost(goal));
    let is_most = costs.map(|((goal, values), _)| standing(task, goal, values).0).sum::<f64>() > 0.5 * path.cost;
    each.map(|((goal, _), _)| goal).filter(|goal| is_most || !is_cost(goal)).collect()
}

/// Whether a plan falls short of what its task is about.
pub(super) fn falls_short(task: &Task, path: &Trajectory, verdicts: &[Verdict]) -> bool {
    verdicts.iter().any(|own| own.met == Some(false)) || !unmoved(task, path, verdicts).is_empty()
}

fn listed(all: Vec<String>) -> Option<String> {
    let more = (all.len() > LISTED).then(|| format!("{} more", all.len() - LISTED));
    (!all.is_empty()).then(|| Vec::from_iter(all.into_iter().take(LISTED).chain(more)).join(", "))
}

/// A warning of the goals that are unmoved, unless that `is_said` already, and one of the costs that are missed.
pub(super) fn warnings(task: &Task, path: &Trajectory, verdicts: &[Verdict], is_said: bool) -> Vec<Diagnostic> {
    let names = unmoved(task, path, verdicts).into_iter().filter(|_| !is_said).map(|goal| format!("`{}`", goal.name()));
    let unmoved = listed(names.collect()).map(|names| {
        format!(
            "The plan has hardly moved {names}. Try waypoints, a cost on the distance to it, wider bounds or more time."
        )
    });
    let missed = task.goals.iter().zip(verdicts).filter_map(|(goal, Verdict { met, miss, allowed, .. })| {
        let is_missed = *met == Some(false) && matches!(goal.demand, Demand::Cost { .. });
        is_missed.then(|| format!("`{}` by {miss:.2e} where {allowed:.2e} would do", goal.name()))
    });
    let missed = listed(missed.collect()).map(|list| {
        format!(
            "The plan misses {list}. Raise that weight, or give the cost a `tolerance` if the miss is as you meant."
        )
    });
    [Code::GoalUnmoved.each(unmoved), Code::GoalMissed.each(missed)].concat()
}
