//! The contact points of one pair of shapes.

use nalgebra::Vector3;

use super::feature::{Kind, Ray};
use super::piece::{Core, Piece};
use super::{Feature, Solid, Touch};
use crate::math::vector::{apply_transposed, column};

/// One point of a pair's manifold.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Point {
    /// The same from step to step while the same features touch.
    pub id: u64,
    pub feature: Feature,
    pub touch: Touch<f64>,
}

/// Appends the points of a pair whose gaps are at most `margin`.
pub(crate) fn collide(first: &Solid, second: &Solid, margin: f64, out: &mut Vec<Point>) {
    if let (Some(a), Some(b)) = (first.piece(), second.piece()) {
        collide_pieces(&a, &b, margin, out);
    }
}

/// Appends the points of two convex pieces whose gaps are at most `margin`.
pub(crate) fn collide_pieces(first: &Piece, second: &Piece, margin: f64, out: &mut Vec<Point>) {
    let swapped = matches!(second.core, Core::Plane);
    let (a, b) = if swapped { (second, first) } else { (first, second) };
    let mut offer = |id: u64, kind: Kind| {
        let feature = Feature { kind, swapped };
        let touch = feature.evaluate(first.frame, second.frame);
        if touch.gap <= margin {
            out.push(Point { id, feature, touch });
        }
    };
    let on_plane = |vertex: Vector3<f64>| Kind::FaceVertex {
        face: Ray { point: Vector3::zeros(), direction: Vector3::z() },
        vertex,
    };
    match (a.core, b.core) {
        (Core::Plane, Core::Point) => offer(0, on_plane(Vector3::zeros())),
        (Core::Plane, Core::Box) => {
            let normal = column(&a.frame.rot, 2);
            let slopes = apply_transposed(&b.frame.rot, &normal).component_mul(&b.frame.stretch);
            let height = normal.dot(&(b.frame.pos - a.frame.pos));
            for id in 0..8 {
                let corner = Vector3::from_fn(|axis, _| if id >> axis & 1 == 1 { 1.0 } else { -1.0 });
                if height + slopes.dot(&corner) <= margin + 1e-9 {
                    offer(id, on_plane(corner));
                }
            }
        }
        (Core::Point, Core::Point) => {
            offer(0, Kind::VertexVertex { first: Vector3::zeros(), second: Vector3::zeros() });
        }
        _ => {}
    }
}

/// The closest features of a pair, at any range. Two planes have none.
pub(crate) fn nearest(first: &Solid, second: &Solid) -> Option<Point> {
    nearest_pieces(&first.piece()?, &second.piece()?)
}

/// The closest features of two convex pieces, at any range.
pub(crate) fn nearest_pieces(first: &Piece, second: &Piece) -> Option<Point> {
    let mut points = Vec::new();
    collide_pieces(first, second, f64::INFINITY, &mut points);
    points.into_iter().min_by(|a, b| a.touch.gap.total_cmp(&b.touch.gap))
}
