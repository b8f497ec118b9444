//! Thins out the points that many triangles give.

use nalgebra::{Matrix3, Vector3};

use crate::collision::Point;
use crate::math::vector::{apply, apply_transposed};

/// Points nearer than this (m), with the same normal, are one.
const SAME_PLACE: f64 = 1e-6;

/// Normals within this angle (rad) are the same.
const SAME_NORMAL: f64 = 1e-5;

/// Points whose gaps are within this (m) of the least bear the load together.
const LEVEL: f64 = 1e-7;

/// Up to this many points with one normal are all kept. Of more, the outermost in this many directions are.
const FEW: usize = 8;

/// The angle (rad) of the first direction. No edge of a modelled part is square to it, so there are no ties.
const FIRST_DIRECTION: f64 = 0.3;

/// Merges and prunes the points from `start` on. `rot` is the mesh's, so the choice does not depend on the world's axes.
pub(super) fn prune(points: &mut Vec<Point>, start: usize, rot: &Matrix3<f64>) {
    let (mut kept, mut next) = (start, start);
    while next < points.len() {
        // Gathers the points with the next normal. Of those that coincide the first stays, unless it is less deep.
        let (normal, group, first) = (points[next].touch.normal, kept, next);
        for index in first..points.len() {
            let point = points[index];
            if index > first && (point.touch.normal - normal).norm_squared() > SAME_NORMAL * SAME_NORMAL {
                continue;
            }
            points[index] = points[next];
            next += 1;
            let is_same =
                |old: &&mut Point| (old.touch.point - point.touch.point).norm_squared() < SAME_PLACE * SAME_PLACE;
            // A crowd is left to the choice below, which takes no point twice.
            match points[group..kept].iter_mut().take(8 * FEW).find(is_same) {
                Some(old) if point.touch.gap < old.touch.gap - 1e-12 => *old = point,
                Some(_) => {}
                None => (points[kept], kept) = (point, kept + 1),
            }
        }
        if kept - group > FEW {
            kept = group + spread(&mut points[group..kept], rot);
        }
    }
    points.truncate(kept);
}

/// Moves to the front the deepest point, the outline of those level with it, and the next to touch in each
/// direction. Returns their count.
fn spread(points: &mut [Point], rot: &Matrix3<f64>) -> usize {
    let normal = apply_transposed(rot, &points[0].touch.normal);
    let across = normal.cross(&Vector3::new(1.0, 0.01, 0.1)).try_normalize(1e-3).unwrap_or_else(Vector3::y);
    let [x, y] = [across, normal.cross(&across)].map(|axis| apply(rot, &axis));
    let mut count = 0;
    let mut take = |score: &dyn Fn(&Point) -> Option<f64>| {
        let scored = points.iter().enumerate().filter_map(|(index, point)| Some((index, score(point)?)));
        let (best, _) = scored.max_by(|a, b| a.1.total_cmp(&b.1))?;
        let point = points[best];
        if points[..count].iter().all(|old| (old.touch.point - point.touch.point).norm() >= SAME_PLACE) {
            points.swap(count, best);
            count += 1;
        }
        Some(point)
    };
    let Some(deepest) = take(&|point| Some(-point.touch.gap)) else { return 0 };
    let rise = |point: &Point| point.touch.gap - deepest.touch.gap;
    for turn in 0..FEW {
        let (sin, cos) = (FIRST_DIRECTION + std::f64::consts::TAU * turn as f64 / FEW as f64).sin_cos();
        let reach = |point: &Point| (x * cos + y * sin).dot(&(point.touch.point - deepest.touch.point));
        take(&|point| (rise(point) <= LEVEL).then(|| reach(point)));
        // The point that a tilt this way would reach first.
        take(&|point| (rise(point) > LEVEL && reach(point) > 0.0).then(|| reach(point) / rise(point)));
    }
    count
}
