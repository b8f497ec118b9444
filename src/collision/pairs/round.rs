//! Spheres and capsules: the distances from a point to a point, a segment and a box, and between two segments.

use nalgebra::Vector3;

use super::{
    BORDER, Candidate, PARALLEL, Pair, ROUNDING, SHALLOW, SHORT, Sink, TIE, along, largest, over_plane, side_of,
    to_unit,
};
use crate::collision::feature::{Kind, Ray};

/// The cosine of the angle within which two capsules may come to lie along each other, and get a point at each end.
const ALONGSIDE: f64 = 0.95;

pub(super) fn spheres(pair: Pair, sink: Sink) {
    let (distance, centre) = ((pair.b.pos - pair.a.pos).norm(), Vector3::zeros());
    if distance < SHORT {
        pair.offer(&point_segment(&pair, &pair.offset(), centre), sink);
    } else {
        let kind = Kind::VertexVertex { first: centre, second: centre };
        pair.offer(&pair.candidate(&centre, &centre, kind, distance), sink);
    }
}

pub(super) fn capsule_sphere(pair: Pair, sink: Sink) {
    pair.offer(&point_segment(&pair, &pair.offset(), Vector3::zeros()), sink);
}

pub(super) fn box_sphere(pair: Pair, sink: Sink) {
    pair.offer(&point_box(&pair, &pair.offset(), Vector3::zeros()), sink);
}

pub(super) fn capsules(pair: Pair, sink: Sink) {
    let (half_a, half_b) = (pair.a.stretch.z, pair.b.stretch.z);
    if (pair.b.pos - pair.a.pos).norm() > pair.reach() + half_a + half_b {
        return;
    }
    let back = pair.reversed();
    let (offset, axis, back_offset, back_axis) = (pair.offset(), pair.axis(2), back.offset(), back.axis(2));
    let (heading, is_alongside) = (side_of(axis.z), axis.z.abs() >= ALONGSIDE);
    let tie = if is_alongside { TIE } else { ROUNDING };
    // Of the two ends that point the same way, the one nearer to the other segment bounds the stretch they share.
    let [low, high] = [-1.0, 1.0].map(|end| {
        let of_b = point_segment(&pair, &(offset + axis * (end * heading * half_b)), along(2, end * heading));
        let of_a = point_segment(&back, &(back_offset + back_axis * (end * half_a)), along(2, end));
        if of_a.distance < of_b.distance - tie { of_a } else { of_b }
    });
    let (near, far) = if high.distance < low.distance - tie { (high, low) } else { (low, high) };
    let middle = crossing(&pair, &offset, &axis);
    if !is_alongside {
        return pair.offer(&middle.unwrap_or(near), sink);
    }
    pair.offer(&near, sink);
    let shared = (offset.z + half_b * axis.z.abs()).min(half_a) - (offset.z - half_b * axis.z.abs()).max(-half_a);
    if far.id != near.id && shared > SHORT {
        pair.offer(&far, sink);
    }
    if let Some(middle) = middle.filter(|middle| middle.distance < near.distance - TIE) {
        pair.offer(&middle, sink);
    }
}

/// The closest points of two segments, if they are at no end. The second is given in the frame of the first.
fn crossing(pair: &Pair, offset: &Vector3<f64>, axis: &Vector3<f64>) -> Option<Candidate> {
    let sine = axis.xy().norm();
    if sine < PARALLEL {
        return None;
    }
    let travel = -offset.xy().dot(&axis.xy()) / (sine * sine);
    if travel.abs() >= pair.b.stretch.z || (offset.z + axis.z * travel).abs() >= pair.a.stretch.z {
        return None;
    }
    let cross = Vector3::new(-axis.y, axis.x, 0.0) / sine;
    let (sign, centre) = (side_of(cross.dot(offset)), Vector3::zeros());
    let kind = if sine < SHALLOW {
        over_plane(centre, cross * sign, along(2, to_unit(travel, pair.b.stretch.z)))
    } else {
        let edge = |sign: f64| Ray { point: centre, direction: along(2, sign) };
        Kind::EdgeEdge { first: edge(sign), second: edge(1.0) }
    };
    Some(pair.candidate(&centre, &centre, kind, sign * cross.dot(offset)))
}

/// The segment `a` against a vertex of `b`, which is at `place` in the frame of `a`.
pub(super) fn point_segment(pair: &Pair, place: &Vector3<f64>, vertex: Vector3<f64>) -> Candidate {
    let half = pair.a.stretch.z;
    let is_beside = place.z.abs() <= half + BORDER;
    let centre = along(2, if is_beside { 0.0 } else { place.z.signum() });
    let line = Vector3::new(place.x, place.y, if is_beside { 0.0 } else { place.z - centre.z * half });
    let distance = line.norm();
    let kind = if distance < TIE {
        // Cores that meet are parted soonest across both their axes.
        let across = Vector3::z().cross(&pair.axis(2)).try_normalize(PARALLEL);
        over_plane(centre, across.unwrap_or(if half > 0.0 { Vector3::x() } else { Vector3::z() }), vertex)
    } else if distance < SHORT {
        over_plane(centre, line / distance, vertex)
    } else if is_beside {
        Kind::EdgeVertex { edge: Ray { point: centre, direction: Vector3::z() }, vertex }
    } else {
        Kind::VertexVertex { first: centre, second: vertex }
    };
    pair.candidate(&centre, &vertex, kind, distance)
}

/// The centre of the feature of a box that is nearest to a place outside it, and the line from it to that place.
#[inline]
pub(super) fn beyond_box(half: &Vector3<f64>, place: &Vector3<f64>) -> (Vector3<f64>, Vector3<f64>) {
    // A tie goes to the larger feature, but must not turn a short line.
    let farthest = (place.abs() - half).max();
    let tie = if farthest > TIE { TIE.min(PARALLEL * farthest) } else { TIE };
    let centre = place.zip_map(half, |x, half| if x.abs() - half > tie { x.signum() } else { 0.0 });
    (centre, (place - centre.component_mul(half)).component_mul(&centre.abs()))
}

/// The box `a` against a vertex of `b`, which is at `place` in the frame of `a`.
pub(super) fn point_box(pair: &Pair, place: &Vector3<f64>, vertex: Vector3<f64>) -> Candidate {
    let half = &pair.a.stretch;
    let (centre, line) = beyond_box(half, place);
    let faces = centre.abs().sum();
    if faces < 2.0 {
        let axis = largest(&(place.abs() - half));
        let face = along(axis, side_of(place[axis]));
        return pair.candidate(&face, &vertex, over_plane(face, face, vertex), face.dot(place) - half[axis]);
    }
    let distance = line.norm();
    let kind = if distance < SHORT {
        over_plane(centre, line / distance, vertex)
    } else if faces == 2.0 {
        Kind::EdgeVertex { edge: Ray { point: centre, direction: centre.map(|x| 1.0 - x.abs()) }, vertex }
    } else {
        Kind::VertexVertex { first: centre, second: vertex }
    };
    pair.candidate(&centre, &vertex, kind, distance)
}
