//! Recognises a shape that skims over the edge of another, as at the seam between flush tiles.

use std::ops::RangeInclusive;

use nalgebra::Vector3;

use super::{Solid, Touch};

/// The angle (rad) below which two normals are the same one.
const SAME_NORMAL: f64 = 1e-9;

/// Whether a face's plane separates two convex solids by a gap within `flush`, at an angle to their closest
/// point's normal, and `is_kept` holds for that plane's normal. Normals point from the first solid to the second.
///
/// While that plane is kept the solids cannot meet, so their closest features, such as the side of the next tile,
/// are no obstacle.
pub(crate) fn skims(
    [first, second]: &[Solid; 2],
    &Touch { gap, normal, point }: &Touch<f64>,
    flush: RangeInclusive<f64>,
    is_kept: impl Fn(&Vector3<f64>) -> bool,
) -> bool {
    let (Some(a), Some(b), false) = (first.piece(), second.piece(), first.is_plane() || second.is_plane()) else {
        return false;
    };
    let mut found = false;
    let mut offer = |axis: Vector3<f64>| {
        let gap = || axis.dot(&(b.support(&-axis) - a.support(&axis)));
        found = found || (axis - normal).amax() > SAME_NORMAL && is_kept(&axis) && flush.contains(&gap());
    };
    // All of the other solid is beyond such a plane, its closest point too.
    a.for_each_face_normal(&(point + normal * (0.5 * gap)), *flush.start(), &mut offer);
    b.for_each_face_normal(&(point - normal * (0.5 * gap)), *flush.start(), |outward| offer(-outward));
    found
}
