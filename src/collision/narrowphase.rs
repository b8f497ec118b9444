//! The contact points of one pair of shapes.

use super::piece::Piece;
use super::{Feature, Solid, Touch, convex, pairs};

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
    } else {
        super::concave::collide(first, second, margin, out);
    }
}

/// Appends the points of two convex pieces whose gaps are at most `margin`.
pub(crate) fn collide_pieces(first: &Piece, second: &Piece, margin: f64, out: &mut Vec<Point>) {
    if convex::handles(first, second) {
        return convex::collide(first, second, margin, out);
    }
    pairs::collide(first, second, margin, out);
}

/// The closest features of a pair, at any range. Two planes have none.
pub(crate) fn nearest(first: &Solid, second: &Solid) -> Option<Point> {
    match (first.piece(), second.piece()) {
        (Some(a), Some(b)) => nearest_pieces(&a, &b),
        _ => super::concave::nearest(first, second),
    }
}

/// The closest features of two convex pieces, at any range.
pub(crate) fn nearest_pieces(first: &Piece, second: &Piece) -> Option<Point> {
    if convex::handles(first, second) {
        return convex::nearest(first, second);
    }
    let mut points = Vec::new();
    pairs::collide(first, second, f64::INFINITY, &mut points);
    let is_nearer = |point: &Point, least: &Point| point.touch.gap < least.touch.gap - pairs::ROUNDING;
    points.into_iter().reduce(|least, point| if is_nearer(&point, &least) { point } else { least })
}
