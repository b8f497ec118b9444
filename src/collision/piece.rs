//! The convex pieces that the narrowphase works on. A convex geom is one piece, and a concave one many.

use nalgebra::Vector3;

use super::Frame;
use crate::math::hull::Hull;
use crate::math::vector::{apply, apply_transposed};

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

impl Core<'_> {
    /// A point that is farthest along `direction`. A plane gives its origin.
    #[inline]
    pub fn support(&self, direction: &Vector3<f64>) -> Vector3<f64> {
        let sign = |x: f64| if x < 0.0 { -1.0 } else { 1.0 };
        match self {
            Self::Plane | Self::Point => Vector3::zeros(),
            Self::Segment => Vector3::new(0.0, 0.0, sign(direction.z)),
            Self::Box => direction.map(sign),
            Self::Cylinder => {
                let outward = direction.xy().try_normalize(1e-150).unwrap_or_else(nalgebra::Vector2::x);
                outward.push(sign(direction.z))
            }
            Self::Ball => direction.try_normalize(1e-150).unwrap_or_else(Vector3::x),
            Self::Hull(hull) => hull.vertices[hull.farthest(direction)],
            Self::Triangle([a, b, c]) => {
                *[b, c].into_iter().fold(a, |best, next| if (next - best).dot(direction) > 0.0 { next } else { best })
            }
        }
    }
}

impl Piece<'_> {
    pub fn is_box(&self) -> bool {
        matches!(self.core, Core::Box)
    }

    /// A point of the surface, rounding included, that is farthest along a unit `direction`. Both are in the world.
    #[inline]
    pub fn support(&self, direction: &Vector3<f64>) -> Vector3<f64> {
        let Frame { pos, rot, stretch, radius, .. } = self.frame;
        let unit = self.core.support(&apply_transposed(rot, direction).component_mul(stretch));
        pos + self.frame.arm(&unit) + direction * *radius
    }

    /// The radius of a ball that fits inside (m).
    pub fn inner_radius(&self) -> f64 {
        let unit = match self.core {
            Core::Hull(hull) => hull.inner_radius,
            Core::Triangle(_) => 0.0,
            _ => 1.0,
        };
        unit * self.frame.stretch.min() + self.frame.radius
    }

    /// Visits the outward unit normal, in the world, of each flat face whose plane `point` is at least `height` above. A
    /// triangle has two faces. Those of a shape with only a few are all visited.
    pub fn for_each_face_normal(&self, point: &Vector3<f64>, height: f64, mut visit: impl FnMut(Vector3<f64>)) {
        let mut visit = |normal: Vector3<f64>| visit(apply(&self.frame.rot, &normal));
        let both = |normal: Vector3<f64>| [normal, -normal];
        match self.core {
            Core::Point | Core::Segment | Core::Ball => {}
            Core::Plane => visit(Vector3::z()),
            Core::Box => (0..3).flat_map(|axis| both(Vector3::ith(axis, 1.0))).for_each(visit),
            Core::Cylinder => both(Vector3::z()).into_iter().for_each(visit),
            Core::Hull(hull) => {
                let (local, scale) =
                    (apply_transposed(&self.frame.rot, &(point - self.frame.pos)), self.frame.stretch.x);
                let seen = hull
                    .planes
                    .iter()
                    .filter(|(normal, at)| normal.dot(&local) - at * scale - self.frame.radius >= height);
                seen.map(|plane| plane.0).for_each(visit);
            }
            Core::Triangle([a, b, c]) => {
                (b - a).cross(&(c - a)).try_normalize(0.0).into_iter().flat_map(both).for_each(visit);
            }
        }
    }
}
