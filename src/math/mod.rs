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
