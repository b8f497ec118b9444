//! A shape at its place and size.

use nalgebra::{Matrix3, Vector3};

use super::piece::{Core, Piece};
use crate::dynamics::Pose;
use crate::math::Real;
use crate::math::vector::{apply, compose, lift, values};
use crate::model::{Model, Params, Shape};

/// Where a geom is, and how large.
///
/// Every shape is a unit core, stretched along its own axes and then rounded by a radius. Features name points of
/// the unit core, so they stay valid, and differentiable, as the size changes.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Frame<T: Real> {
    pub pos: Vector3<T>,
    /// `world_from_geom`.
    pub rot: Matrix3<T>,
    pub stretch: Vector3<T>,
    pub radius: T,
}

impl<T: Real> Frame<T> {
    pub fn unplaced() -> Self {
        Self { pos: Vector3::zeros(), rot: Matrix3::identity(), stretch: Vector3::zeros(), radius: T::zero() }
    }

    /// The frame of `geom`, whose body is at `body`.
    #[inline]
    pub fn new(model: &Model, params: &Params<T>, geom: usize, body: &Pose<T>) -> Self {
        let (layout, own) = (&model.geoms[geom], &params.geoms[geom]);
        let (stretch, radius) = match layout.shape {
            Shape::Plane => (Vector3::zeros(), T::zero()),
            Shape::Sphere { .. } => (Vector3::zeros(), own.size.x * own.scale),
            Shape::Capsule { .. } => (Vector3::ith(2, own.size.y * own.scale), own.size.x * own.scale),
            Shape::Cylinder { .. } => (Vector3::new(own.size.x, own.size.x, own.size.y) * own.scale, T::zero()),
            Shape::Box { .. } | Shape::Ellipsoid { .. } => (own.size * own.scale, T::zero()),
        };
        let rot = layout.turn.as_ref().map_or(body.rot, |turn| compose(&body.rot, turn));
        Self { pos: body.point(&(own.shift + lift(&layout.pos))), rot, stretch, radius }
    }

    /// A point of the unit core, in the geom's frame.
    #[inline(always)]
    pub fn local(&self, unit: &Vector3<f64>) -> Vector3<T> {
        Vector3::new(self.stretch.x * unit.x, self.stretch.y * unit.y, self.stretch.z * unit.z)
    }

    /// From the geom's origin to a point of the unit core, along the world's axes.
    #[inline(always)]
    pub fn arm(&self, unit: &Vector3<f64>) -> Vector3<T> {
        apply(&self.rot, &self.local(unit))
    }

    /// The frame without its derivatives.
    pub fn values(&self) -> Frame<f64> {
        Frame {
            pos: values(&self.pos),
            rot: self.rot.map(T::value),
            stretch: values(&self.stretch),
            radius: self.radius.value(),
        }
    }
}

/// A shape in its frame.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Solid<'a> {
    pub shape: &'a Shape,
    pub frame: &'a Frame<f64>,
}

impl<'a> Solid<'a> {
    #[inline(always)]
    pub fn new(model: &'a Model, frames: &'a [Frame<f64>], geom: usize) -> Self {
        Self { shape: &model.geoms[geom].shape, frame: &frames[geom] }
    }

    #[inline(always)]
    pub fn is_plane(&self) -> bool {
        matches!(self.shape, Shape::Plane)
    }

    /// The one piece of a convex shape.
    #[inline(always)]
    pub fn piece(&self) -> Option<Piece<'a>> {
        let core = match self.shape {
            Shape::Plane => Core::Plane,
            Shape::Sphere { .. } => Core::Point,
            Shape::Capsule { .. } => Core::Segment,
            Shape::Box { .. } => Core::Box,
            Shape::Cylinder { .. } => Core::Cylinder,
            Shape::Ellipsoid { .. } => Core::Ball,
        };
        Some(Piece { core, frame: self.frame })
    }

    /// The farthest that the core reaches from the origin (m): how fast spin can move the surface.
    #[inline]
    pub fn spin_radius(&self) -> f64 {
        self.frame.stretch.norm()
    }

    /// How deep something may sink in before its nearest way out could be the far side (m). Zero for a plane.
    #[inline]
    pub fn inner_radius(&self) -> f64 {
        self.frame.stretch.min() + self.frame.radius
    }

    /// The centre and half sizes of a box along the world's axes that holds a bounded shape.
    #[inline]
    pub fn bounds(&self) -> (Vector3<f64>, Vector3<f64>) {
        (self.frame.pos, apply(&self.frame.rot.abs(), &self.frame.stretch).add_scalar(self.frame.radius))
    }
}

impl Shape {
    /// On how many points it usually rests on a flat surface.
    pub(crate) fn resting_points(&self) -> u8 {
        match self {
            Self::Sphere { .. } | Self::Ellipsoid { .. } => 1,
            Self::Capsule { .. } | Self::Cylinder { .. } => 2,
            Self::Plane | Self::Box { .. } => 4,
        }
    }
}
