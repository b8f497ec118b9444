//! Convex polyhedra.

use nalgebra::Vector3;

/// The convex hull of some points.
#[derive(Clone, Debug)]
pub(crate) struct Hull {
    pub vertices: Vec<Vector3<f64>>,
}
