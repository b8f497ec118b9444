//! Box against box, by separating axes and face clipping.
//!
//! The best of the fifteen axes gives the depth of an overlap. It also gives the distance of boxes that are apart,
//! unless a vertex is closest to an edge or to another vertex, so only those are left to search.

use nalgebra::Vector3;

use super::axes::{EdgeAxis, Placed};
use super::clip::Polygon;
use super::round::point_box;
use super::{Candidate, Pair, SHORT, Sink, TIE, along, box_vertex, largest, others, over_plane, side_of};
use crate::collision::{Feature, Point, Touch};
use crate::math::vector::{apply, apply_transposed};

/// The cosine of the angle within which a face is near enough to the normal of two edges to land next.
const NEARLY_FLAT: f64 = 0.9;

/// The cosine of the angle within which the normals at two vertices make them the ends of one line of contact.
const SAME_LINE: f64 = 0.95;

pub(super) fn collide(pair: Pair, sink: Sink) {
    let forth = Placed::new(pair);
    let of_a = forth.face_separations();
    if of_a.max() > pair.reach() {
        return;
    }
    let back = forth.reversed();
    let of_b = back.face_separations();
    let face_separation = of_a.max().max(of_b.max());
    if face_separation > pair.reach() {
        return;
    }
    match forth.edge_axis::<0>(face_separation) {
        Some(axis) if axis.separation > pair.reach() => {}
        Some(axis) => across_edges([&forth, &back], &axis, sink),
        None => {
            let (placed, axis) = if prefers_second(&pair, &of_a, &of_b) { (&back, &of_b) } else { (&forth, &of_a) };
            let axis = largest(axis);
            let polygon = Polygon::new(placed, &along(axis, side_of(placed.offset[axis])));
            if polygon.heights().any(|height| height <= face_separation.max(0.0) + TIE) {
                offer_polygon(placed, &polygon, sink, |_, candidate| Some(candidate));
            } else {
                past_faces([&forth, &back], Some((placed, &polygon)), face_separation, sink);
            }
        }
    }
}

/// Whether the reference face is one of `b`, given a score for each axis of each box. A tie goes to the larger face,
/// which is the more likely to have the other's vertices over it.
#[inline(always)]
fn prefers_second(pair: &Pair, of_a: &Vector3<f64>, of_b: &Vector3<f64>) -> bool {
    let lead = of_b.max() - of_a.max();
    let width = |half: &Vector3<f64>, scores| others(largest(scores)).map(|axis| half[axis]).iter().sum::<f64>();
    if lead.abs() > TIE { lead > 0.0 } else { width(&pair.b.stretch, of_b) > width(&pair.a.stretch, of_a) + TIE }
}

/// Passes on the vertices within the margin that `review` lets through. It may lower none.
#[inline(always)]
fn offer_polygon(
    placed: &Placed,
    polygon: &Polygon,
    sink: Sink,
    review: impl Fn(usize, Candidate) -> Option<Candidate>,
) {
    let Pair { a, b, swapped, .. } = placed.pair;
    let outward = apply(&a.rot, polygon.normal());
    let normal = if swapped { -outward } else { outward };
    for (index, height) in polygon.heights().enumerate().filter(|&(_, height)| height <= placed.pair.reach()) {
        match review(index, polygon.candidate(index)) {
            Some(Candidate { id, feature, distance }) if distance == height => {
                let gap = height - a.radius - b.radius;
                let point = a.pos + apply(&a.rot, &polygon.place(index)) - outward * (b.radius + 0.5 * gap);
                sink.push(Point { id, feature, touch: Touch { gap, normal, point } });
            }
            Some(changed) => placed.pair.offer(&changed, sink),
            None => {}
        }
    }
}

/// The manifold when the best axis is across two edges.
#[inline(never)]
fn across_edges(views @ [forth, back]: [&Placed; 2], axis: &EdgeAxis, sink: Sink) {
    let (closest, is_within) = forth.edge_edge(axis);
    let back_normal = -apply_transposed(&forth.turn, &axis.normal);
    let is_second = prefers_second(&forth.pair, &axis.normal.abs(), &back_normal.abs());
    let (placed, normal) = if is_second { (back, back_normal) } else { (forth, axis.normal) };
    let polygon = (normal.amax() > NEARLY_FLAT).then(|| Polygon::new(placed, &normal));
    if !is_within && axis.separation > TIE {
        return past_faces(views, polygon.as_ref().map(|polygon| (placed, polygon)), axis.separation, sink);
    }
    let touch = forth.pair.touch(&closest.feature);
    sink.push(Point { id: closest.id, feature: closest.feature, touch });
    let Some(polygon) = &polygon else { return };
    let (first, second) = if forth.pair.swapped { (forth.pair.b, forth.pair.a) } else { (forth.pair.a, forth.pair.b) };
    let between_cores = touch.point + touch.normal * (0.5 * (second.radius - first.radius));
    let middle = apply_transposed(&placed.pair.a.rot, &(between_cores - placed.pair.a.pos));
    offer_polygon(placed, polygon, sink, |index, candidate| {
        if candidate.id == closest.id || polygon.is_at(index, &middle) {
            None
        } else if candidate.distance >= axis.separation - TIE {
            Some(candidate)
        } else {
            // The face is not this point's nearest way out.
            let (support, vertex) = (normal.map(f64::signum), polygon.on_incident(index));
            let distance = normal.dot(&(polygon.place(index) - placed.pair.a.local(&support)));
            let feature = Feature { kind: over_plane(support, normal, vertex), ..candidate.feature };
            (axis.separation < 0.0).then_some(Candidate { feature, distance, ..candidate })
        }
    });
}

/// A vertex of one box, seen from the other.
#[derive(Clone, Copy)]
struct Sighting {
    /// Which of the two views it is in, and which vertex.
    view: usize,
    vertex: usize,
    place: Vector3<f64>,
    /// To it from the nearest point of the box.
    line: Vector3<f64>,
    distance: f64,
}

/// The manifold of boxes that are at least `separation` apart, and closest at a vertex that is over no face.
#[inline(never)]
fn past_faces(views: [&Placed; 2], clipped: Option<(&Placed, &Polygon)>, separation: f64, sink: Sink) {
    let sightings: [Sighting; 16] = std::array::from_fn(|index| {
        let (view, vertex) = (index / 8, index % 8);
        let place = views[view].place(&box_vertex(vertex));
        let line = place.zip_map(&views[view].pair.a.stretch, |x, half| x - x.min(half).max(-half));
        Sighting { view, vertex, place, line, distance: line.norm() }
    });
    let nearer = |best: &'_ Sighting, next: &'_ Sighting| next.distance < best.distance - 0.25 * TIE;
    let closest = sightings.iter().fold(&sightings[0], |best, next| if nearer(best, next) { next } else { best });
    let pair = views[0].pair;
    if closest.distance > pair.reach() + TIE {
        return;
    }
    let candidate = |seen: &Sighting| point_box(&views[seen.view].pair, &seen.place, box_vertex(seen.vertex));
    // The middle of a line, and its direction from `a` to `b`, along the world's axes from the origin of `a`.
    let in_world = |seen: &Sighting| {
        let frame = views[seen.view].pair.a;
        let middle = frame.pos - pair.a.pos + apply(&frame.rot, &(seen.place - seen.line * 0.5));
        (middle, apply(&frame.rot, &seen.line) * if seen.view == 0 { 1.0 } else { -1.0 })
    };
    let (first, (middle, line)) = (candidate(closest), in_world(closest));
    // A vertex that is lower than the separation is on the far side of the reference face's box.
    let is_above = |height: f64| height >= separation - 2.0 * TIE;
    if let Some((placed, polygon)) = clipped.filter(|(_, polygon)| polygon.heights().any(is_above)) {
        let frame = placed.pair.a;
        let middle = apply_transposed(&frame.rot, &(pair.a.pos - frame.pos + middle));
        let is_closer = (polygon.heights().enumerate())
            .all(|(index, height)| !is_above(height) || first.distance < height - TIE || polygon.is_at(index, &middle));
        if is_closer {
            pair.offer(&first, sink);
        }
        return offer_polygon(placed, polygon, sink, |index, other| {
            let is_replaced = is_closer && (other.id == first.id || polygon.is_at(index, &middle));
            (is_above(other.distance) && !is_replaced).then_some(other)
        });
    }
    pair.offer(&first, sink);
    // Edges that are nearly parallel need a point at the other end of the stretch they share.
    let is_other_end = |seen: &&Sighting| {
        seen.distance <= pair.reach() && {
            let (other_middle, other_line) = in_world(seen);
            line.dot(&other_line) > SAME_LINE * closest.distance * seen.distance
                && (other_middle - middle).amax() > SHORT
                && candidate(seen).id != first.id
        }
    };
    if let Some(second) =
        sightings.iter().filter(is_other_end).reduce(|best, next| if nearer(best, next) { next } else { best })
    {
        pair.offer(&candidate(second), sink);
    }
}
