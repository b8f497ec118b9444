//! Solvers that argmin lacks, written as argmin `Solver`s so that its executor and observers serve them.

pub(crate) mod adapter;
mod blocks;
mod box_qp;
mod descent;
mod ilqr;
mod lagrangian;
mod lbfgs;
mod levenberg;
mod race;
mod region;
mod sampling;
mod shared;

pub use adapter::DenseMatrix;
pub(crate) use blocks::{BlockProblem, Link, Point, Pull, Quadratic, Reduced};
pub(crate) use descent::{Descent, Position, Space};
pub(crate) use ilqr::{Ilqr, Policy, StageModel, Staged, policy_around};
pub(crate) use lagrangian::{AugmentedLagrangian, Constrained, Penalty};
pub(crate) use lbfgs::BoundedLbfgs;
pub(crate) use levenberg::{Iterate, LevenbergMarquardt};
pub(crate) use region::{Wall, admit};
pub(crate) use sampling::{CrossEntropy, POPULATION, Sampled};
pub(crate) use shared::NO_INFLUENCE;

use crate::Error;

/// Recovers this crate's error from one that passed through argmin's executor.
pub(crate) fn from_argmin(error: argmin::core::Error) -> Error {
    error.downcast().unwrap_or_else(|other| Error::Run(format!("the optimiser failed: {other}")))
}
