//! Finds the goals of a finished plan that no decision reaches, and the decisions that reach no goal.

use super::goal::Demand;
use super::merit::standing;
use super::problem::Setting;
use super::trajectory::Trajectory;
use crate::diagnostic::{Code, Diagnostic};

/// The share of the total from which a cost is worth a warning.
const NOTABLE: f64 = 0.05;

/// A slope, over a decision's scale, that is only rounding.
const NOTHING: f64 = 1e-10;

pub(super) fn idle_warnings(setting: &Setting, path: &Trajectory) -> Vec<Diagnostic> {
    let (task, mut warnings) = (setting.task, Vec::new());
    let choices = || task.variables.iter().chain(&task.controls);
    // Whether each decision moves any of the goals that `picks`. Uneven weights keep two from cancelling.
    let reach = |picks: &(dyn Fn(usize) -> bool + Sync)| {
        let weight =
            |goal: usize, scenario: usize, _| if picks(goal) { ((goal + scenario) as f64 + 2.0).sqrt() } else { 0.0 };
        let mut slopes = setting.pull_back(path, weight).ok()?.into_iter();
        let sums = choices().map(|own| slopes.by_ref().take(own.knots).map(f64::abs).sum::<f64>() * own.scale());
        Some(Vec::from_iter(sums.map(|sum| sum > NOTHING)))
    };
    for (index, goal) in task.goals.iter().enumerate() {
        let least = match goal.demand {
            Demand::Cost { .. } => (NOTABLE * path.cost.abs()).max(NOTHING),
            Demand::Within { .. } => setting.options.tolerance,
        };
        let is_missed = !goal.is_function() && standing(task, goal, &path.measures[index]).0 > least;
        if is_missed && reach(&|own| own == index).is_some_and(|all| !all.contains(&true)) {
            warnings.push(format!(
                "No small change of this plan moves `{}`: what it depends on is stuck or never touched. Try a start that \
                 makes contact, a cost on the distance to it, more smoothing or restarts.",
                goal.name()
            ));
        }
    }
    if !warnings.is_empty() {
        return Code::GoalUnmoved.each(warnings);
    }
    let idle = choices().zip(reach(&|_| true).into_iter().flatten()).filter(|(_, matters)| !matters);
    Code::NoInfluence
        .each(idle.map(|(own, _)| format!("`{}` has no influence on any goal in this plan.", own.quantity)))
}
