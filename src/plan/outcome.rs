//! What a solve found.

use std::fmt;

use super::{Method, PlanProgress};
use crate::diagnostic::Diagnostic;
use crate::{Quantity, Run, Scene};

/// Why a solve stopped.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Ending {
    /// The constraints hold, and the cost has stopped falling. The minimum is a local one.
    Converged,
    /// A constraint is missed, and a heavier penalty no longer brings it closer.
    Infeasible,
    /// The iterations ran out.
    IterationLimit,
    /// It was told to stop.
    Interrupted,
}

impl fmt::Display for Ending {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Converged => "converged",
            Self::Infeasible => "infeasible",
            Self::IterationLimit => "iteration_limit",
            Self::Interrupted => "interrupted",
        })
    }
}

/// One control of a plan.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct PlannedControl {
    /// What is controlled.
    pub quantity: Quantity,
    /// Its value during each step.
    pub values: Vec<f64>,
    /// Its bounds, which may be infinite.
    pub bounds: [f64; 2],
}

/// How one cost or constraint fared.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Standing {
    /// The name of its measure.
    pub name: String,
    /// A cost's part of the total, or by how much a constraint is missed.
    pub amount: f64,
    /// When it fared worst (s, from the start of the task).
    pub time: f64,
    /// Its measure at that time.
    pub value: f64,
    /// Whether its [`miss`](Self::miss) is within what is [`allowed`](Self::allowed). None for a cost that states only a
    /// preference: one that is not squared, is on controls alone, or has a fixed target all through the run.
    pub met: Option<bool>,
    /// In its worst scenario: a constraint's largest violation, or the root mean square of a cost's distance from its target.
    pub miss: f64,
    /// A constraint has the solve's tolerance. A cost has [its own](crate::Cost::tolerance), or else 5% of the farthest
    /// that a goal of the same unit is from its target during the run.
    pub allowed: f64,
    /// The quantities of its measure.
    pub(crate) reads: Vec<Quantity>,
    /// The first and last time at which it applies (s, from the start of the task).
    pub(crate) span: [f64; 2],
    /// A constraint's bounds, or twice the fixed target of a squared cost.
    pub(crate) asked: Option<[f64; 2]>,
}

/// How a plan fares in one of its task's scenarios.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Scenario {
    /// What the scenario sets.
    pub values: Vec<(Quantity, f64)>,
    /// The sum of the costs in it alone.
    pub cost: f64,
    /// The most by which it misses a constraint.
    pub max_violation: f64,
}

/// The best plan that a solve found. Its figures all come from the exact physics.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Plan {
    /// Why the solve stopped.
    pub ending: Ending,
    /// Whether every constraint holds, no cost [misses](Standing::met) its target, and most of the cost is not on a
    /// quantity that never moved. A plan can converge without that.
    pub goals_met: bool,
    /// The sum of the costs, as a mean over any scenarios.
    pub cost: f64,
    /// The most by which a constraint is missed.
    pub max_violation: f64,
    /// Each cost, in the order in which they were added.
    pub costs: Vec<Standing>,
    /// Each constraint, likewise.
    pub constraints: Vec<Standing>,
    /// Each scenario, likewise.
    pub scenarios: Vec<Scenario>,
    /// The chosen value of each variable.
    pub variables: Vec<(Quantity, f64)>,
    /// The chosen controls.
    pub controls: Vec<PlannedControl>,
    /// The scene at the start, with the variables set, and without the values of any scenario.
    pub scene: Scene,
    /// The run of that scene which carries out the plan.
    pub run: Run,
    /// The method that followed the gradients.
    pub method: Method,
    /// The iterations of the attempt that found it.
    pub history: Vec<PlanProgress>,
    /// The plain runs that all the attempts took.
    pub rollouts: usize,
    /// The reverse sweeps or linearisations that they took.
    pub derivatives: usize,
    /// The choices that sampling tried.
    pub samples: usize,
    /// What is doubtful, as sentences.
    pub warnings: Vec<String>,
    /// The same warnings, each with its code.
    pub diagnostics: Vec<Diagnostic>,
    pub(crate) settings: Vec<(Quantity, f64)>,
    pub(crate) gain_weights: Vec<(String, f64)>,
}

impl Plan {
    /// Whether it ended as [`Ending::Converged`].
    pub fn converged(&self) -> bool {
        self.ending == Ending::Converged
    }

    /// What a replay must set: the values of its task file, and then the variables. Each quantity has only its last.
    pub(crate) fn fixed_values(&self) -> Vec<(Quantity, f64)> {
        let all = [&self.settings[..], &self.variables].concat();
        let is_last = |index: usize| all[index + 1..].iter().all(|later| later.0.target != all[index].0.target);
        (0..all.len()).filter(|&index| is_last(index)).map(|index| all[index].clone()).collect()
    }

    /// Why the solve stopped, in words, with the constraint that is missed most if there is one.
    pub fn reason(&self) -> String {
        let worst = self.constraints.iter().max_by(|a, b| a.amount.total_cmp(&b.amount));
        let missed = worst.filter(|worst| worst.amount > 0.0).map_or_else(String::new, |worst| {
            let [value, time, amount] = [worst.value, worst.time, worst.amount].map(|x| x as f32);
            format!("; `{}` is {value} at {time} s, which misses its constraint by {amount}", worst.name)
        });
        let costs = self.costs.iter().filter(|own| own.met == Some(false));
        let short = costs.max_by(|a, b| a.amount.total_cmp(&b.amount)).map_or_else(
            || "most of it is on a quantity that has hardly moved".to_owned(),
            |own| format!("`{}` misses its target by {:.2e}", own.name, own.miss),
        );
        match self.ending {
            Ending::Converged if !self.goals_met => format!("the cost stopped falling, but {short}"),
            Ending::Converged if self.constraints.is_empty() => "the cost stopped falling".to_owned(),
            Ending::Converged => "the constraints hold, and the cost stopped falling".to_owned(),
            Ending::Infeasible => format!(
                "no plan was found that meets the constraints{missed}. Loosen that or the bounds, allow more time, or \
                 try restarts"
            ),
            Ending::IterationLimit => format!("the iterations ran out{missed}. Allow more, or resume from this plan"),
            Ending::Interrupted => format!("it was interrupted{missed}"),
        }
    }
}
