//! Scalars, rotations, spatial algebra and the sparse factorisation.

pub(crate) mod batch;
pub(crate) mod block;
pub(crate) mod chains;
pub(crate) mod hull;
mod lanes;
mod real;
pub(crate) mod rotation;
pub(crate) mod sparse;
pub(crate) mod spatial;
pub(crate) mod tape;
pub(crate) mod union_find;
pub(crate) mod vector;
pub(crate) mod wide;

pub(crate) use lanes::Lanes;
pub(crate) use real::Linear;
pub use real::Real;

/// The directions in one pass of forward mode, and its scalar. Each further width would compile the whole step again.
pub(crate) const PACK: usize = 8;
pub(crate) type Pack = Lanes<PACK>;

/// The power of two that is nearest in ratio to the magnitude of `x`, or zero. It is constant nearby, so a scale that
/// goes by it needs no derivative.
#[inline]
pub(crate) fn nearest_power_of_two(x: f64) -> f64 {
    f64::from_bits((x * std::f64::consts::SQRT_2).to_bits() & f64::INFINITY.to_bits())
}
