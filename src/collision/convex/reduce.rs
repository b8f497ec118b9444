//! Thins a manifold to a few well-spread points.

use super::facet::Facet;
use super::{Vector, tangents};
use crate::math::vector::apply;

/// As many points as a cap has on a face. The lowest point can be one more.
const MAX_POINTS: usize = 8;

/// The tilts (rad) by which the contact is imagined to tip: the first finds the outline of what touches, and the
/// others what would land next.
const TILTS: [f64; 3] = [1e-3, 0.03, 1.0];

/// The directions of tipping. Opposite ones are adjacent, and none is along a side or a diagonal of a square.
const HEADINGS: [[f64; 2]; 8] =
    [[0.99, 0.14], [-0.99, -0.14], [-0.14, 0.99], [0.14, -0.99], [0.6, 0.8], [-0.6, -0.8], [-0.8, 0.6], [0.8, -0.6]];

/// Keeps, of the items from `start` on, those that would be lowest if the contact tipped in one of a few ways. `place` gives
/// an item's gap and point.
///
/// The ways are fixed in the base, so that the same points are kept from step to step.
pub(super) fn reduce<T>(items: &mut Vec<T>, start: usize, base: &Facet, place: impl Fn(&T) -> (f64, Vector)) {
    let own = &mut items[start..];
    if own.len() <= MAX_POINTS {
        return;
    }
    let [u, v] = tangents(&base.ray.direction).map(|tangent| apply(&base.body.frame.rot, &tangent));
    let mut kept = 0;
    for tilt in TILTS {
        let mut lowest = [(f64::INFINITY, 0); HEADINGS.len()];
        for (index, (gap, point)) in own.iter().map(&place).enumerate() {
            let (along, across) = (tilt * u.dot(&point), tilt * v.dot(&point));
            for (least, [x, y]) in lowest.iter_mut().zip(HEADINGS) {
                let height = gap - x * along - y * across;
                *least = if height < least.0 { (height, index) } else { *least };
            }
        }
        for way in 0..lowest.len() {
            let index = lowest[way].1;
            if index >= kept && kept < MAX_POINTS {
                own.swap(kept, index);
                lowest.iter_mut().for_each(|(_, at)| {
                    *at = if *at == index {
                        kept
                    } else if *at == kept {
                        index
                    } else {
                        *at
                    }
                });
                kept += 1;
            }
        }
        if kept == MAX_POINTS {
            break;
        }
    }
    items.truncate(start + kept);
}
