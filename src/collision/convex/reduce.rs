//! Thins a manifold to a few well-spread points.

use super::{Vector, tangents};
use crate::collision::Frame;
use crate::collision::Point;
use crate::math::vector::apply;

/// As many points as a cap has on a face. The lowest point can be one more.
const MAX_POINTS: usize = 8;

/// The tilts (rad) by which the contact is imagined to tip: the first finds the outline of what touches, and the
/// others what would land next.
const TILTS: [f64; 3] = [1e-3, 0.03, 1.0];

/// The directions of tipping. Opposite ones are adjacent, and none is along a side or a diagonal of a square.
const HEADINGS: [[f64; 2]; 8] =
    [[0.99, 0.14], [-0.99, -0.14], [-0.14, 0.99], [0.14, -0.99], [0.6, 0.8], [-0.6, -0.8], [-0.8, 0.6], [0.8, -0.6]];

/// Keeps, of the points from `start` on, those that would be lowest if the contact tipped in one of a few ways.
///
/// The ways are fixed in `frame`, across its `normal`, so that the same points are kept from step to step.
pub(super) fn reduce(points: &mut Vec<Point>, start: usize, frame: &Frame<f64>, normal: &Vector) {
    let own = &mut points[start..];
    if own.len() <= MAX_POINTS {
        return;
    }
    let [u, v] = tangents(normal).map(|tangent| apply(&frame.rot, &tangent));
    let mut kept = 0;
    for slope in TILTS.iter().flat_map(|&tilt| HEADINGS.map(|[x, y]| (u * x + v * y) * tilt)) {
        let heights = own.iter().map(|point| point.touch.gap - slope.dot(&point.touch.point)).enumerate();
        let lowest = heights.min_by(|a, b| a.1.total_cmp(&b.1)).map_or(0, |(index, _)| index);
        if lowest >= kept {
            own.swap(kept, lowest);
            kept += 1;
        }
        if kept == MAX_POINTS {
            break;
        }
    }
    points.truncate(start + kept);
}
