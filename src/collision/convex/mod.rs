//! Pairs with a cylinder, an ellipsoid, a hull or a triangle.
//!
//! The signed distance is the greatest separation `s(n)` of the two support planes over all unit normals `n`.
//! A closed form, or GJK and EPA, gives an estimate. The elements near it (vertices, edges, faces, rims, curved
//! sides) are then solved exactly, pair by pair, until one pair's points lie on the shapes and its gap equals
//! `s(n)`. The manifold adds whatever else of the facing sides is within the margin.

mod body;
mod closest;
mod curved;
mod direct;
mod epa;
mod facet;
mod gjk;
mod manifold;
mod pair;
mod reduce;
#[cfg(test)]
mod tests;

pub(super) use closest::ACCEPTED;
pub(super) use curved::Curved;

use super::Point;
use super::piece::{Core, Piece};
use pair::Pair;

type Vector = nalgebra::Vector3<f64>;

/// Whether a pair is one of this module's.
#[inline]
pub(super) fn handles(first: &Piece, second: &Piece) -> bool {
    [first.core, second.core].iter().any(|core| !matches!(core, Core::Plane | Core::Point | Core::Segment | Core::Box))
}

/// Appends the points of two pieces whose gaps are at most `margin`.
pub(super) fn collide(first: &Piece, second: &Piece, margin: f64, out: &mut Vec<Point>) {
    let pair = Pair::new(first, second);
    let Some(closest) = closest::find(&pair, margin).filter(|closest| closest.touch.gap <= margin) else { return };
    let start = out.len();
    manifold::gather(&pair, &closest, margin, out);
    for point in &mut out[start..] {
        point.touch.point += pair.origin;
    }
}

/// Whether two bounded pieces are surely more than `margin` apart. `normal` is a unit guess at the direction from the first to
/// the second, and is improved.
pub(super) fn are_apart(first: &Piece, second: &Piece, margin: f64, normal: &mut Vector) -> bool {
    let pair = Pair::new(first, second);
    gjk::separate(&pair, margin + pair.radii() + closest::ACCEPTED.max(2.0 * pair.noise), normal)
}

/// The closest features of two pieces, at any range.
pub(super) fn nearest(first: &Piece, second: &Piece) -> Option<Point> {
    let pair = Pair::new(first, second);
    let mut closest = closest::find(&pair, f64::INFINITY)?;
    closest.touch.point += pair.origin;
    Some(closest)
}

/// Two unit vectors that make a right-handed basis with a unit `normal`.
fn tangents(normal: &Vector) -> [Vector; 2] {
    let helper = if normal.x.abs() < 0.8 { Vector::x() } else { Vector::y() };
    let first = (helper - normal * normal.dot(&helper)).normalize();
    [first, normal.cross(&first)]
}
