//! The closest features of two shapes, and the distance, normal and point that follow from them.

use nalgebra::Vector3;

use super::Frame;
use super::convex::Curved;
use crate::math::Real;
use crate::math::vector::{apply_to_constant, apply_transposed, dot, norm, scaled};

/// Two features that face each other. Points are on the unit cores, and directions in the geoms' frames.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Feature {
    pub kind: Kind,
    /// Whether the first shape of `kind` is the second of the pair.
    pub swapped: bool,
}

/// A point of a unit core with a unit direction: an edge along that direction, or a plane with that outward normal.
///
/// Directions are along the core's axes wherever it is stretched unevenly, so size does not change them.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Ray {
    pub point: Vector3<f64>,
    pub direction: Vector3<f64>,
}

/// The first feature named is the first shape's.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Kind {
    FaceVertex {
        face: Ray,
        vertex: Vector3<f64>,
    },
    VertexVertex {
        first: Vector3<f64>,
        second: Vector3<f64>,
    },
    /// The vertex must not lie on the edge.
    EdgeVertex {
        edge: Ray,
        vertex: Vector3<f64>,
    },
    /// Edges that are not parallel, with `first × second` pointing from the first shape to the second.
    EdgeEdge {
        first: Ray,
        second: Ray,
    },
    /// Where an edge crosses a plane that bounds the face. Both planes pass through the face's point.
    Crossing {
        face: Ray,
        side: Vector3<f64>,
        edge: Ray,
    },
    /// Where the normal through a corner of the face meets a face of the second shape.
    Corner {
        corner: Ray,
        face: Ray,
    },
    /// A rim, a cylinder's side or an ellipsoid against anything.
    Curved(Curved),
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
    /// Whether it holds points that were solved for at one pose, so that its derivatives are right only there.
    pub fn is_local(&self) -> bool {
        matches!(self.kind, Kind::Curved(Curved::Patches { .. }))
    }

    /// For each geom of the pair, a point of its flat feature on the unit core.
    pub fn anchors(&self) -> [Option<Vector3<f64>>; 2] {
        let [a, b] = match self.kind {
            Kind::FaceVertex { face: first, vertex } | Kind::EdgeVertex { edge: first, vertex } => {
                [first.point, vertex].map(Some)
            }
            Kind::VertexVertex { first, second } => [first, second].map(Some),
            Kind::EdgeEdge { first, second }
            | Kind::Crossing { face: first, edge: second, .. }
            | Kind::Corner { corner: first, face: second } => [first.point, second.point].map(Some),
            Kind::Curved(curved) => curved.anchors(),
        };
        if self.swapped { [b, a] } else { [a, b] }
    }

    /// As [`evaluate`](Self::evaluate), with the point at which an impulse acts. On a face that is in its plane, so that
    /// all its points can stick at once while their gaps close by different amounts.
    #[inline]
    pub fn contact<T: Real>(&self, a: &Frame<T>, b: &Frame<T>) -> Touch<T> {
        let touch = self.evaluate(a, b);
        match self.kind {
            Kind::FaceVertex { .. } | Kind::Crossing { .. } | Kind::Corner { .. } => Touch {
                point: touch.point + touch.normal * (touch.gap * if self.swapped { 0.5 } else { -0.5 }),
                ..touch
            },
            Kind::VertexVertex { .. } | Kind::EdgeVertex { .. } | Kind::EdgeEdge { .. } | Kind::Curved(_) => touch,
        }
    }

    /// The distance, normal and point at these frames of the pair's two geoms.
    #[inline]
    pub fn evaluate<T: Real>(&self, a: &Frame<T>, b: &Frame<T>) -> Touch<T> {
        let (a, b) = if self.swapped { (b, a) } else { (a, b) };
        let between = b.pos - a.pos;
        let radii = a.radius + b.radius;
        let placed =
            |frame: &Frame<T>, ray: &Ray| (frame.arm(&ray.point), apply_to_constant(&frame.rot, &ray.direction));
        let apart = |line: Vector3<T>, arm: Vector3<T>| {
            let length = norm(&line);
            // Centres that coincide have no direction between them, and any will do.
            let normal = if length.value() > 0.0 { line * length.recip() } else { Vector3::ith(2, T::one()) };
            (length - radii, normal, arm)
        };
        // The gap between the surfaces, and the second core's point from that geom's origin.
        let (gap, normal, arm) = match &self.kind {
            Kind::FaceVertex { face: Ray { point: on_face, direction: normal }, vertex } => {
                let height = dot(&a.local(on_face), &normal.map(T::constant));
                let (normal, corner) = (apply_to_constant(&a.rot, normal), b.local(vertex));
                let tilt = apply_transposed(&b.rot, &normal);
                let base = dot(&normal, &between) - height - radii;
                (careful_sum([base, tilt.x * corner.x, tilt.y * corner.y, tilt.z * corner.z]), normal, b.arm(vertex))
            }
            Kind::VertexVertex { first, second } => apart(between + b.arm(second) - a.arm(first), b.arm(second)),
            Kind::EdgeVertex { edge, vertex } => {
                let ((start, along), arm) = (placed(a, edge), b.arm(vertex));
                let line = between + arm - start;
                apart(line - along * dot(&along, &line), arm)
            }
            Kind::EdgeEdge { first, second } => {
                let ((start, along), (arm, across)) = (placed(a, first), placed(b, second));
                let (line, cross) = (between + arm - start, along.cross(&across));
                let normal = cross * norm(&cross).recip();
                let side = along.cross(&normal);
                (dot(&normal, &line) - radii, normal, arm - across * (dot(&side, &line) / dot(&side, &across)))
            }
            Kind::Crossing { face, side, edge } => {
                let ((start, normal), (arm, along)) = (placed(a, face), placed(b, edge));
                let (line, side) = (between + arm - start, apply_to_constant(&a.rot, side));
                let travel = -dot(&side, &line) / dot(&side, &along);
                (dot(&normal, &line) + dot(&normal, &along) * travel - radii, normal, arm + along * travel)
            }
            Kind::Curved(curved) => {
                let touch = curved.evaluate(a, b);
                return Touch { normal: if self.swapped { -touch.normal } else { touch.normal }, ..touch };
            }
            Kind::Corner { corner, face } => {
                let ((start, normal), (arm, facing)) = (placed(a, corner), placed(b, face));
                let height = dot(&facing, &(between + arm - start)) / dot(&facing, &normal);
                (height - radii, normal, start + normal * height - between)
            }
        };
        let point = b.pos + arm - normal * (b.radius + gap * 0.5);
        Touch { gap, normal: scaled(&normal, if self.swapped { -1.0 } else { 1.0 }), point }
    }
}
