//! Derivatives of a run and of one step, and their check against differences.

mod batch;
mod check;
mod check_cost;
mod difference;
mod fast;
mod forward;
mod gradient;
mod growth;
mod jacobian;
mod reverse;
mod sensitivity;
mod tangent;
mod zeros;

pub use batch::Member;
pub use check::{CheckEntry, CheckReport, GradientCheck, Variable};
pub use check_cost::RunCost;
pub use difference::Verdict;
pub use gradient::{Gradient, Mode};
pub use jacobian::{Linearizer, StepJacobians};
pub use reverse::{Sensitivity, Term};
pub(crate) use sensitivity::{Pass, Sensitivities};
pub(crate) use tangent::{reading_jacobian, start_jacobian};
#[cfg(feature = "python")]
pub(crate) use {
    reverse::{History, Question, Seeds, Sweeper},
    tangent::onto_positions,
};
