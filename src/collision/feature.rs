//! The closest features of two shapes, and the distance, normal and point that follow from them.

use nalgebra::Vector3;

use super::Frame;
use crate::math::Real;
use crate::math::vector::{apply_to_constant, apply_transposed, dot, norm, scaled};

/// Two features that face each other. Points are on the unit cores, and directions in the geoms' frames.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Feature {
    pub kind: Kind,
    /// Whether the first shape of `kind` is the second of the pair.
    pub swapped: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Kind {
    /// A face of the first shape, by a point on it and its outward normal, and a vertex of the second.
    FaceVertex {
        on_face: Vector3<f64>,
        normal: Vector3<f64>,
        vertex: Vector3<f64>,
    },
    VertexVertex {
        first: Vector3<f64>,
        second: Vector3<f64>,
    },
}

/// Where two shapes are closest.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Touch<T: Real> {
    /// The signed distance (m).
    pub gap: T,
    /// From the first shape to the second.
    pub normal: Vector3<T>,
    /// Halfway between the surfaces.
    pub point: Vector3<T>,
}

/// A sum without the rounding of its partial sums.
///
/// The corners of a face are level to within the compliance, so rounding that differs between them would shift
/// load from one to another, and show as noise in the motion.
#[inline(always)]
fn careful_sum<T: Real, const N: usize>(terms: [T; N]) -> T {
    let (mut sum, mut lost) = (terms[0], 0.0);
    for &term in &terms[1..] {
        let (a, b) = (sum.value(), term.value());
        sum += term;
        let taken = sum.value() - a;
        lost += (a - (sum.value() - taken)) + (b - taken);
    }
    sum + lost
}

impl Feature {
    /// The distance, normal and point at these frames of the pair's two geoms.
    #[inline]
    pub fn evaluate<T: Real>(&self, a: &Frame<T>, b: &Frame<T>) -> Touch<T> {
        let (a, b) = if self.swapped { (b, a) } else { (a, b) };
        let between = b.pos - a.pos;
        // The gap between the surfaces, and the second core's point from that geom's origin.
        let (gap, normal, arm) = match &self.kind {
            Kind::FaceVertex { on_face, normal, vertex } => {
                let height = dot(&a.local(on_face), &normal.map(T::constant));
                let (normal, corner) = (apply_to_constant(&a.rot, normal), b.local(vertex));
                let tilt = apply_transposed(&b.rot, &normal);
                let base = dot(&normal, &between) - height - (a.radius + b.radius);
                (careful_sum([base, tilt.x * corner.x, tilt.y * corner.y, tilt.z * corner.z]), normal, b.arm(vertex))
            }
            Kind::VertexVertex { first, second } => {
                let arm = b.arm(second);
                let line = between + arm - a.arm(first);
                let length = norm(&line);
                // Centres that coincide have no direction between them, and any will do.
                let normal = if length.value() > 0.0 { line * length.recip() } else { Vector3::ith(2, T::one()) };
                (length - (a.radius + b.radius), normal, arm)
            }
        };
        let point = b.pos + arm - normal * (b.radius + gap * 0.5);
        Touch { gap, normal: scaled(&normal, if self.swapped { -1.0 } else { 1.0 }), point }
    }
}
