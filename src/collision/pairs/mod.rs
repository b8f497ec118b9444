//! Closed forms for the pairs of planes, spheres, capsules and boxes.
//!
//! A feature of a box or segment is named by its centre on the unit core, whose coordinates are -1, 0 or 1:
//! `(0, 0, 1)` is a face, `(1, 0, 1)` an edge and `(1, 1, 1)` a vertex.

mod axes;
mod boxes;
mod capsule_box;
mod clip;
mod plane;
mod round;
#[cfg(test)]
mod tests;

use nalgebra::{Matrix3, Vector3};

use super::feature::{Kind, Ray};
use super::piece::{Core, Piece};
use super::{Feature, Frame, Point, Touch};
use crate::math::vector::{apply_transposed, column, from_columns};

/// Distances (m) that differ by less are tied, and a fixed order decides. Above the rounding of positions a
/// hundred kilometres out and the sag of a resting body, and far below the accuracy promised for distances.
const TIE: f64 = 1e-9;

/// The rounding (m) of two distances that are worked out from the same relative pose.
pub(super) const ROUNDING: f64 = 1e-14;

/// How far (m) beyond its border a point still counts as over a face or beside an edge. Above [`TIE`], so that
/// a face that wins a tie has points.
const BORDER: f64 = 1e-8;

/// The length (m) below which a line between two points turns too fast to differentiate, and the points are one.
const SHORT: f64 = 1e-6;

/// The sine of the angle below which the crossing of two edges slides too fast to differentiate.
const SHALLOW: f64 = 1e-3;

/// The sine of the angle below which edges are parallel. Distances err by at most this share of their length.
const PARALLEL: f64 = 1e-8;

/// Takes the points of a manifold.
type Sink<'a> = &'a mut Vec<Point>;

/// Gives `sink` the points whose gaps are at most `margin`. Returns false if the pair has no closed form.
#[inline]
pub(super) fn collide(first: &Piece, second: &Piece, margin: f64, sink: Sink) -> bool {
    let rank = |piece: &Piece| match piece.core {
        Core::Plane => 0,
        Core::Box => 1,
        Core::Segment => 2,
        _ => 3,
    };
    let swapped = rank(second) < rank(first);
    let (a, b) = if swapped { (second, first) } else { (first, second) };
    let pair = Pair { a: a.frame, b: b.frame, swapped, margin };
    match (a.core, b.core) {
        (Core::Plane, Core::Plane) => {}
        (Core::Plane, Core::Point) => plane::sphere(pair, sink),
        (Core::Plane, Core::Segment) => plane::capsule(pair, sink),
        (Core::Plane, Core::Box) => plane::cuboid(pair, sink),
        (Core::Point, Core::Point) => round::spheres(pair, sink),
        (Core::Segment, Core::Point) => round::capsule_sphere(pair, sink),
        (Core::Segment, Core::Segment) => round::capsules(pair, sink),
        (Core::Box, Core::Point) => round::box_sphere(pair, sink),
        (Core::Box, Core::Segment) => capsule_box::collide(pair, sink),
        (Core::Box, Core::Box) => boxes::collide(pair, sink),
        _ => return false,
    }
    true
}

/// Two shapes in the order that a method wants.
#[derive(Clone, Copy)]
struct Pair<'a> {
    a: &'a Frame<f64>,
    b: &'a Frame<f64>,
    /// Whether `a` is the caller's second shape.
    swapped: bool,
    margin: f64,
}

/// A point of a manifold, before its normal and position are worked out.
#[derive(Clone, Copy)]
struct Candidate {
    id: u64,
    feature: Feature,
    /// The signed distance between the cores (m).
    distance: f64,
}

impl Pair<'_> {
    #[inline(always)]
    fn reversed(&self) -> Self {
        Self { a: self.b, b: self.a, swapped: !self.swapped, margin: self.margin }
    }

    /// The distance between the cores (m) up to which points are wanted.
    #[inline(always)]
    fn reach(&self) -> f64 {
        self.margin + self.a.radius + self.b.radius
    }

    /// The origin of `b` in the frame of `a`.
    #[inline(always)]
    fn offset(&self) -> Vector3<f64> {
        apply_transposed(&self.a.rot, &(self.b.pos - self.a.pos))
    }

    /// An axis of `b` in the frame of `a`.
    #[inline(always)]
    fn axis(&self, index: usize) -> Vector3<f64> {
        apply_transposed(&self.a.rot, &column(&self.b.rot, index))
    }

    /// `a_from_b`.
    #[inline(always)]
    fn turn(&self) -> Matrix3<f64> {
        from_columns([self.axis(0), self.axis(1), self.axis(2)])
    }

    /// A point between the features with these centres. Its id does not depend on the method's order.
    #[inline(always)]
    fn candidate(&self, of_a: &Vector3<f64>, of_b: &Vector3<f64>, kind: Kind, distance: f64) -> Candidate {
        let code = |centre: &Vector3<f64>| centre.x + 3.0 * centre.y + 9.0 * centre.z + 13.0;
        let (first, second) = if self.swapped { (of_b, of_a) } else { (of_a, of_b) };
        let id = u64::from((27.0 * code(first) + code(second)) as u32);
        Candidate { id, feature: Feature { kind, swapped: self.swapped }, distance }
    }

    fn touch(&self, feature: &Feature) -> Touch<f64> {
        let (first, second) = if self.swapped { (self.b, self.a) } else { (self.a, self.b) };
        feature.evaluate(first, second)
    }

    /// Passes on a point that is within the margin.
    #[inline]
    fn offer(&self, candidate: &Candidate, sink: Sink) {
        if candidate.distance <= self.reach() {
            let Candidate { id, feature, .. } = *candidate;
            sink.push(Point { id, feature, touch: self.touch(&feature) });
        }
    }
}

/// A point of `b` against a plane that is fixed in `a`.
///
/// It also stands in for features that are singular. Between the closest points, the gap and its slopes are exact.
#[inline(always)]
fn over_plane(point: Vector3<f64>, normal: Vector3<f64>, vertex: Vector3<f64>) -> Kind {
    Kind::FaceVertex { face: Ray { point, direction: normal }, vertex }
}

/// The side of zero that a length (m) is on. A tie is positive.
#[inline(always)]
fn side_of(length: f64) -> f64 {
    if length < -0.25 * TIE { -1.0 } else { 1.0 }
}

/// The index of the largest value. Ties go to the last, as z is most often up.
#[inline(always)]
fn largest(values: &Vector3<f64>) -> usize {
    let least = values.x.max(values.y).max(values.z) - TIE;
    if values.z >= least { 2 } else { usize::from(values.y >= least) }
}

/// The two axes that follow one, in right-handed order.
#[inline(always)]
fn others(axis: usize) -> [usize; 2] {
    match axis {
        0 => [1, 2],
        1 => [2, 0],
        _ => [0, 1],
    }
}

/// A vector along one axis.
#[inline(always)]
fn along(axis: usize, length: f64) -> Vector3<f64> {
    let part = |index: usize| if index == axis { length } else { 0.0 };
    Vector3::new(part(0), part(1), part(2))
}

/// One of the eight vertices of the unit box.
#[inline(always)]
fn box_vertex(index: usize) -> Vector3<f64> {
    let part = |axis: usize| if index >> axis & 1 == 1 { 1.0 } else { -1.0 };
    Vector3::new(part(0), part(1), part(2))
}

/// A coordinate (m) as one of the unit core, which is stretched by `half`.
#[inline(always)]
fn to_unit(length: f64, half: f64) -> f64 {
    if half > 0.0 { (length / half).clamp(-1.0, 1.0) } else { 0.0 }
}
