//! Trajectory optimisation: finds the controls and variables with which a run meets its goals at the least cost.

mod adapter;
mod attempt;
mod blur;
mod check;
mod decision;
mod explore;
mod feedback;
mod formula;
mod goal;
mod horizon;
mod influence;
mod inputs;
mod jumps;
mod measure;
mod merit;
mod options;
mod outcome;
mod problem;
mod schedule;
mod solve;
mod stages;
mod task;
mod trajectory;
mod verdict;
mod waypoint;

pub use adapter::TaskProblem;
pub use decision::Decision;
pub(crate) use feedback::placed_weights;
#[cfg(feature = "python")]
pub(crate) use feedback::regulate;
pub use goal::{Constraint, Cost, When};
pub use measure::{Function, Measure};
pub use options::{Method, PlanOptions, PlanProgress};
pub use outcome::{Ending, Plan, PlannedControl, Scenario, Standing};
pub(crate) use task::MOST_SCENARIOS;
pub use task::Task;
