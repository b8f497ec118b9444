//! A shape at its place and size.

use nalgebra::{Matrix3, Vector3};

use super::Feature;
use super::piece::{Core, Piece};
use crate::dynamics::Pose;
use crate::math::Real;
use crate::math::hull::Hull;
use crate::math::vector::{apply, column, compose, lift, values};
use crate::model::params::GeomParams;
use crate::model::{Mesh, Model, Params, Shape};

/// The least inner radius of a moving concave mesh, as a share of its size. Two sheets could otherwise not be swept.
const THINNEST: f64 = 1e-3;

/// The share of a concave mesh's mean half thickness that its thinnest wall is taken to have.
const THIN_WALL: f64 = 0.25;

/// How a shape collides.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Form {
    /// A primitive, or a mesh as its hull.
    Convex,
    FixedConcave,
    MovingConcave,
}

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
    pub form: Form,
}

impl<T: Real> Frame<T> {
    pub fn unplaced() -> Self {
        Self {
            pos: Vector3::zeros(),
            rot: Matrix3::identity(),
            stretch: Vector3::zeros(),
            radius: T::zero(),
            form: Form::Convex,
        }
    }

    /// The frame of `geom`, whose body is at `body`.
    #[inline]
    pub fn new(model: &Model, params: &Params<T>, geom: usize, body: &Pose<T>) -> Self {
        Self::with(model, &params.geoms[geom], geom, body)
    }

    /// The same from its own parameters alone.
    #[inline]
    pub fn with(model: &Model, own: &GeomParams<T>, geom: usize, body: &Pose<T>) -> Self {
        let layout = &model.geoms[geom];
        let (mut stretch, mut radius) = match layout.shape {
            Shape::Plane => (Vector3::zeros(), T::zero()),
            Shape::Sphere { .. } => (Vector3::zeros(), own.size.x * own.scale),
            Shape::Capsule { .. } => (Vector3::ith(2, own.size.y * own.scale), own.size.x * own.scale),
            Shape::Cylinder { .. } => (Vector3::new(own.size.x, own.size.x, own.size.y) * own.scale, T::zero()),
            Shape::Box { .. } | Shape::Ellipsoid { .. } => (own.size * own.scale, T::zero()),
            Shape::Mesh(_) | Shape::HeightField(_) => (Vector3::repeat(own.scale), T::zero()),
        };
        if let Some(edges) = own.edge_radius(&layout.shape) {
            // A mesh has a core of its own.
            stretch = stretch.add_scalar(if matches!(layout.shape, Shape::Mesh(_)) { T::zero() } else { -edges });
            radius = edges;
        }
        let form = match own.concave || matches!(layout.shape, Shape::HeightField(_)) {
            false => Form::Convex,
            true if model.geom_tree(geom).is_some() => Form::MovingConcave,
            true => Form::FixedConcave,
        };
        let rot = layout.turn.as_ref().map_or(body.rot, |turn| compose(&body.rot, turn));
        Self { pos: body.point(&(own.shift + lift(&layout.pos))), rot, stretch, radius, form }
    }

    /// The frames with which to evaluate a feature, if either geom is a mesh whose rounding has derivatives. The faces of its
    /// core then move, which shifts each feature as a whole.
    #[inline(always)]
    pub fn for_feature(
        model: &Model,
        geoms: [usize; 2],
        own: [&GeomParams<T>; 2],
        frames: [&Self; 2],
        feature: &Feature,
    ) -> Option<[Self; 2]> {
        (own[0].rounding.is_some() || own[1].rounding.is_some()).then(|| {
            [0, 1].map(|side| {
                let retreat = feature.anchors()[side]
                    .and_then(|point| own[side].retreat(&model.geoms[geoms[side]].shape, &point));
                Self {
                    pos: retreat.map_or(frames[side].pos, |by| frames[side].pos + apply(&frames[side].rot, &by)),
                    ..*frames[side]
                }
            })
        })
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

    /// The axis along which `friction` acts where `cross_friction` differs: a capsule's or cylinder's own, and otherwise x.
    pub fn friction_axis(&self, shape: &Shape) -> Vector3<T> {
        column(&self.rot, if matches!(shape, Shape::Capsule { .. } | Shape::Cylinder { .. }) { 2 } else { 0 })
    }

    /// A constant frame.
    pub fn lift(frame: &Frame<f64>) -> Self {
        Self {
            pos: lift(&frame.pos),
            rot: frame.rot.map(T::constant),
            stretch: lift(&frame.stretch),
            radius: T::constant(frame.radius),
            form: frame.form,
        }
    }

    /// The frame without its derivatives.
    pub fn values(&self) -> Frame<f64> {
        Frame {
            pos: values(&self.pos),
            rot: self.rot.map(T::value),
            stretch: values(&self.stretch),
            radius: self.radius.value(),
            form: self.form,
        }
    }
}

/// A shape in its frame.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Solid<'a> {
    pub shape: &'a Shape,
    pub frame: &'a Frame<f64>,
    /// What rounding leaves of a mesh's hull.
    pub core: Option<&'a Hull>,
}

impl<'a> Solid<'a> {
    /// For its bounds and sizes alone, which a mesh's rounding does not change.
    #[inline(always)]
    pub fn outline(model: &'a Model, frames: &'a [Frame<f64>], geom: usize) -> Self {
        Self { shape: &model.geoms[geom].shape, frame: &frames[geom], core: None }
    }

    #[inline(always)]
    pub fn new<T: Real>(model: &'a Model, params: &'a Params<T>, geom: usize, frame: &'a Frame<f64>) -> Self {
        let shape = &model.geoms[geom].shape;
        Self { shape, frame, core: params.geoms[geom].core(shape) }
    }

    #[inline(always)]
    pub fn is_plane(&self) -> bool {
        matches!(self.shape, Shape::Plane)
    }

    /// The one piece of a convex shape. A flat mesh has none, and collides by its triangles.
    #[inline(always)]
    pub fn piece(&self) -> Option<Piece<'a>> {
        let core = match self.shape {
            Shape::Plane => Core::Plane,
            Shape::Sphere { .. } => Core::Point,
            Shape::Capsule { .. } => Core::Segment,
            Shape::Box { .. } => Core::Box,
            Shape::Cylinder { .. } => Core::Cylinder,
            Shape::Ellipsoid { .. } => Core::Ball,
            Shape::Mesh(mesh) if self.frame.form == Form::Convex => Core::Hull(self.core.or_else(|| mesh.hull())?),
            Shape::Mesh(_) | Shape::HeightField(_) => return None,
        };
        Some(Piece { core, frame: self.frame })
    }

    /// The mesh, or a height field's.
    pub fn mesh(&self) -> Option<&'a Mesh> {
        match self.shape {
            Shape::Mesh(mesh) => Some(mesh),
            Shape::HeightField(field) => Some(field.mesh()),
            _ => None,
        }
    }

    /// The farthest that the core reaches from the origin (m): how fast spin can move the surface.
    #[inline]
    pub fn spin_radius(&self) -> f64 {
        let stretch = &self.frame.stretch;
        match self.shape {
            Shape::Cylinder { .. } => stretch.yz().norm(),
            Shape::Ellipsoid { .. } => stretch.max(),
            Shape::Mesh(mesh) => mesh.extent().radius * stretch.x,
            Shape::HeightField(field) => field.extent().radius * stretch.x,
            Shape::Plane | Shape::Sphere { .. } | Shape::Capsule { .. } | Shape::Box { .. } => stretch.norm(),
        }
    }

    /// The smaller of two solids, or the first at a tie. A contact's point is remembered in its frame.
    #[inline]
    pub fn smaller([a, b]: &[Self; 2]) -> &Self {
        let size = |own: &Self| if own.is_plane() { f64::INFINITY } else { own.spin_radius() + own.frame.radius };
        if size(a) <= size(b) { a } else { b }
    }

    /// How deep something may sink in before its nearest way out could be the far side (m).
    ///
    /// Zero for a plane, and for a fixed concave shape, whose walls may be as thin as they like.
    #[inline]
    pub fn inner_radius(&self) -> f64 {
        let Frame { stretch, radius, form, .. } = self.frame;
        let unit = match (self.shape, form) {
            (_, Form::FixedConcave) => 0.0,
            (Shape::Mesh(mesh), _) => {
                let thinnest = || THINNEST * mesh.extent().half.norm();
                match form {
                    Form::Convex => mesh.hull().map_or_else(thinnest, |hull| hull.inner_radius),
                    _ => thinnest().max(THIN_WALL * mesh.surface().half_thickness),
                }
            }
            (Shape::HeightField(field), _) => THINNEST * field.extent().half.norm(),
            _ => return stretch.min() + radius,
        };
        unit * stretch.min()
    }

    /// The centre and half sizes of a box along the world's axes that holds a bounded shape.
    #[inline]
    pub fn bounds(&self) -> (Vector3<f64>, Vector3<f64>) {
        let Frame { pos, rot, stretch, radius, .. } = self.frame;
        let reach = |axis: usize| rot.row(axis).transpose().component_mul(stretch);
        let extent = match self.shape {
            Shape::Cylinder { .. } => {
                return (*pos, Vector3::from_fn(|k, _| reach(k).xy().norm() + reach(k).z.abs() + radius));
            }
            Shape::Ellipsoid { .. } => return (*pos, Vector3::from_fn(|k, _| reach(k).norm())),
            Shape::Mesh(mesh) => mesh.extent(),
            Shape::HeightField(field) => field.extent(),
            _ => return (*pos, apply(&rot.abs(), stretch).add_scalar(*radius)),
        };
        (pos + self.frame.arm(&extent.center), apply(&rot.abs(), &self.frame.local(&extent.half)))
    }
}

impl Shape {
    /// On how many points it usually rests on a flat surface.
    pub(crate) fn resting_points(&self) -> u8 {
        match self {
            Self::Sphere { .. } | Self::Ellipsoid { .. } => 1,
            Self::Capsule { .. } | Self::Cylinder { .. } => 2,
            Self::Plane | Self::Box { .. } | Self::Mesh(_) | Self::HeightField(_) => 4,
        }
    }
}
