//! Which shapes are near each other, and where.
//!
//! A search in `f64` finds the closest [`Feature`]s of a pair. Evaluating a feature then gives the distance,
//! normal and point in any scalar, so their derivatives are those of the geometry, normal included.

mod apart;
mod bench;
mod broadphase;
mod concave;
mod convex;
mod feature;
mod narrowphase;
mod pairs;
mod piece;
mod ray;
mod seam;
mod solid;

pub(crate) use apart::Separations;
pub use bench::manifolds;
pub(crate) use broadphase::Broadphase;
#[cfg(test)]
pub(crate) use feature::Ray;
pub(crate) use feature::{Feature, Kind as FeatureKind, Touch};
pub(crate) use narrowphase::{Point, collide, nearest};
pub(crate) use ray::cast;
pub(crate) use seam::skims;
pub(crate) use solid::{Frame, Solid};
