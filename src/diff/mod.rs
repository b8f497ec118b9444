//! Derivatives of a run and of one step, and their check against differences.

mod check;
mod difference;
mod fast;
mod forward;
mod gradient;
mod jacobian;
mod zeros;

pub use check::{CheckEntry, CheckReport, GradientCheck, Variable};
pub use difference::Verdict;
pub use gradient::Gradient;
pub use jacobian::{Linearizer, StepJacobians};
