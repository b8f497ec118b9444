//! The convex pieces that the narrowphase works on. A convex geom is one piece, and a concave one many.

use nalgebra::Vector3;

use super::Frame;
use crate::math::hull::Hull;

/// A convex unit core.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Core<'a> {
    /// The half-space below z = 0.
    Plane,
    /// The origin: a sphere.
    Point,
    /// From -1 to 1 along z: a capsule.
    Segment,
    /// From -1 to 1 along each axis.
    Box,
    /// Of radius 1, from -1 to 1 along z.
    Cylinder,
    /// Of radius 1: an ellipsoid.
    Ball,
    /// Stretched evenly.
    Hull(&'a Hull),
    /// Stretched evenly.
    Triangle(&'a [Vector3<f64>; 3]),
}

/// A core in its geom's frame.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Piece<'a> {
    pub core: Core<'a>,
    pub frame: &'a Frame<f64>,
}
