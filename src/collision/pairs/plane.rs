//! A plane against the vertices of a sphere's, capsule's or box's core.

use nalgebra::Vector3;

use super::{Candidate, Pair, Sink, along, box_vertex, over_plane};
use crate::collision::{Point, Touch};
use crate::math::vector::{apply_transposed, column};

pub(super) fn sphere(pair: Pair, sink: Sink) {
    vertices(pair, [Vector3::zeros()].into_iter(), sink);
}

pub(super) fn capsule(pair: Pair, sink: Sink) {
    vertices(pair, [along(2, -1.0), along(2, 1.0)].into_iter(), sink);
}

pub(super) fn cuboid(pair: Pair, sink: Sink) {
    vertices(pair, (0..8).map(box_vertex), sink);
}

#[inline(always)]
fn vertices(pair: Pair, vertices: impl Iterator<Item = Vector3<f64>>, sink: Sink) {
    let normal = column(&pair.a.rot, 2);
    let slopes = apply_transposed(&pair.b.rot, &normal).component_mul(&pair.b.stretch);
    let height = normal.dot(&(pair.b.pos - pair.a.pos));
    for vertex in vertices {
        let distance = height + slopes.dot(&vertex);
        if distance <= pair.reach() {
            let kind = over_plane(Vector3::zeros(), Vector3::z(), vertex);
            let Candidate { id, feature, .. } = pair.candidate(&Vector3::zeros(), &vertex, kind, distance);
            let gap = distance - pair.b.radius;
            let point = pair.b.pos + pair.b.arm(&vertex) - normal * (pair.b.radius + 0.5 * gap);
            sink.push(Point {
                id,
                feature,
                touch: Touch { gap, normal: if pair.swapped { -normal } else { normal }, point },
            });
        }
    }
}
