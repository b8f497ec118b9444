//! Where a ray first meets a shape, by stepping along it by the distance that is left.

use nalgebra::Vector3;

use super::{Frame, Point, Solid, nearest};
use crate::model::Shape;

/// The distance (m) at which a ray has arrived. The caller's step onto the tangent plane removes the rest.
const ARRIVED: f64 = 1e-7;
/// Only a ray that grazes a concave shape takes more than a few steps.
const MOST_STEPS: usize = 2000;

/// How far along a unit direction the surface is, with the features there of a point and the solid. A ray that starts inside it
/// meets nothing.
pub(crate) fn cast(solid: &Solid, origin: &Vector3<f64>, direction: &Vector3<f64>) -> Option<(f64, Point)> {
    let (is_convex, mut length) = (solid.piece().is_some(), 0.0);
    let beyond = (solid.frame.pos - origin).norm() + solid.spin_radius();
    for _ in 0..MOST_STEPS {
        let frame = Frame { pos: origin + direction * length, ..Frame::unplaced() };
        let point = nearest(&Solid { shape: &Shape::Sphere { radius: 0.0 }, frame: &frame, core: None }, solid)?;
        let (gap, closing) = (point.touch.gap, point.touch.normal.dot(direction));
        if gap <= ARRIVED {
            return (closing > 0.0 && (length > 0.0 || gap >= -ARRIVED)).then_some((length, point));
        }
        if if is_convex { closing <= 0.0 } else { length > beyond } {
            return None;
        }
        // A convex shape lies wholly behind its tangent plane. Stopping short keeps the normal well defined.
        length += (gap - 0.5 * ARRIVED) / if is_convex { closing } else { 1.0 };
    }
    None
}
