//! Proves pairs apart by the plane that last separated them, which seldom needs to move from step to step.

use nalgebra::Vector3;

use super::{Solid, convex};
use crate::math::vector::dot;

/// The pairs that have a direction kept. Others share theirs, which only costs time.
const KEPT: usize = 1 << 10;

/// Each direction is only a guess that is put to the test, so no answer depends on what was asked before.
#[derive(Clone, Debug, Default)]
pub(crate) struct Separations {
    normals: Vec<Vector3<f64>>,
}

impl Separations {
    /// Whether the solids of two geoms are surely more than `margin` apart. It says no for pairs whose own test is as quick.
    #[inline]
    pub fn are_apart(&mut self, [a, b]: [usize; 2], [first, second]: &[Solid; 2], margin: f64) -> bool {
        let (Some(first), Some(second), false) = (first.piece(), second.piece(), first.is_plane() || second.is_plane())
        else {
            return false;
        };
        if !(convex::handles(&first, &second) || first.is_box() && second.is_box()) {
            return false;
        }
        self.normals.resize(KEPT, Vector3::z());
        let normal = &mut self.normals[(a * 61 + b) % KEPT];
        dot(normal, &(second.support(&-*normal) - first.support(normal))) > margin + convex::ACCEPTED
            || convex::are_apart(&first, &second, margin, normal)
    }
}
