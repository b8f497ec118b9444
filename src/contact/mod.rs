//! The friction cone, the laws that constraints obey, and the solve that finds their impulses.

mod by_rows;
pub mod cone;
mod damped;
pub(crate) mod impact;
mod interior;
mod law;
mod linear;
mod locks;
mod problem;
mod recover;
mod relax;
mod solver;
mod transposed;

pub(crate) use law::{Grip, Law, Spring};
pub(crate) use linear::Slope;
pub(crate) use problem::{Family, Problem};
pub(crate) use solver::{Momentum, Outcome, Solver};
pub(crate) use transposed::Multipliers;
