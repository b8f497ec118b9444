//! The friction cone, the laws that constraints obey, and the solve that finds their impulses.

mod by_rows;
pub mod cone;
#[cfg(any(test, feature = "corpus"))]
mod corpus;
mod damped;
pub(crate) mod impact;
mod law;
mod linear;
mod locks;
mod problem;
mod proximal;
mod recover;
mod solver;
#[cfg(test)]
mod tests;
mod transposed;

pub(crate) use law::{Gear, Grip, Law, Spring};
pub(crate) use linear::MomentumJacobian;
pub(crate) use problem::{Family, Problem};
pub(crate) use solver::{Momentum, Outcome, Solver};
pub(crate) use transposed::Multipliers;
