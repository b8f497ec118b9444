//! The benchmarks' way in to the narrowphase.

use nalgebra::Isometry3;

use super::{Frame, Solid, collide};
use crate::dynamics::Pose;
use crate::model::Scene;

/// A job that finds the manifold of a scene's first two geoms at each pair of poses, and counts the points.
pub fn manifolds<'a>(scene: &'a Scene, poses: &[[Isometry3<f64>; 2]], margin: f64) -> impl FnMut() -> usize + use<'a> {
    let place = |geom: usize, pose: &Isometry3<f64>| Frame {
        pos: pose.translation.vector,
        rot: pose.rotation.to_rotation_matrix().into_inner(),
        ..Frame::new(&scene.model, &scene.params, geom, &Pose::identity())
    };
    let frames: Vec<_> = poses.iter().map(|[a, b]| [place(0, a), place(1, b)]).collect();
    let mut points = Vec::new();
    move || {
        let count = |frames: &[Frame<f64>; 2]| {
            points.clear();
            collide(
                &Solid::outline(&scene.model, frames, 0),
                &Solid::outline(&scene.model, frames, 1),
                margin,
                &mut points,
            );
            std::hint::black_box(&points).len()
        };
        frames.iter().map(count).sum()
    }
}
