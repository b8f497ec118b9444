//! Trajectory optimisation: finds the controls and variables with which a run meets its goals at the least cost.

mod adapter;
mod attempt;
mod decision;
mod goal;
mod horizon;
mod influence;
mod merit;
mod options;
mod outcome;
mod problem;
mod schedule;
mod solve;
mod stages;
mod task;

pub use adapter::TaskProblem;
pub use decision::Decision;
pub use goal::{Constraint, Cost, Function, Measure, When};
pub use options::{Method, PlanOptions, PlanProgress};
pub use outcome::{Ending, Plan, PlannedControl, Standing};
pub use task::Task;
