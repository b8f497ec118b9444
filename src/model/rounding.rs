//! Rounded edges. A shape keeps its outer size: its faces move in by the radius, and what is left is rounded by it.

use std::sync::{Arc, OnceLock};

use nalgebra::Vector3;
use serde::{Deserialize, Serialize};

use super::Shape;
use super::params::GeomParams;
use crate::math::Real;
use crate::math::hull::Hull;

/// The largest radius that counts, as a share of the most that a shape has room for. A core must keep some volume.
const LARGEST: f64 = 1.0 - 1e-4;

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(transparent)]
pub(crate) struct Rounding<T> {
    pub radius: T,
    /// What is left of a mesh's hull, in the mesh's own units. It is made when it is first needed.
    #[serde(skip)]
    core: Arc<OnceLock<Option<Hull>>>,
}

impl<T: PartialEq> PartialEq for Rounding<T> {
    fn eq(&self, other: &Self) -> bool {
        self.radius == other.radius
    }
}

impl<T: Real> Rounding<T> {
    pub fn new(radius: T) -> Self {
        Self { radius, core: Arc::default() }
    }

    /// The same with another scalar of the same value.
    pub fn map<U>(&self, f: impl FnOnce(T) -> U) -> Rounding<U> {
        Rounding { radius: f(self.radius), core: Arc::clone(&self.core) }
    }
}

impl<T: Real> GeomParams<T> {
    /// The largest radius that the edges of this shape have room for (m).
    pub fn most_rounding(&self, shape: &Shape) -> T {
        let least = match shape {
            Shape::Box { .. } => self.size.x.smaller(self.size.y).smaller(self.size.z),
            Shape::Cylinder { .. } => self.size.x.smaller(self.size.y),
            Shape::Mesh(mesh) if !self.concave => T::constant(mesh.hull().map_or(0.0, |hull| hull.inner_radius)),
            _ => T::zero(),
        };
        least * self.scale
    }

    /// The radius of its edges (m).
    #[inline]
    pub fn edge_radius(&self, shape: &Shape) -> Option<T> {
        self.rounding.as_ref().map(|own| own.radius.smaller(self.most_rounding(shape) * LARGEST))
    }

    /// All that a mesh's core depends on. Once they change, the rounding must be made anew.
    pub fn core_sizes(&self) -> (Option<f64>, f64, bool) {
        (self.rounding.as_ref().map(|own| own.radius.value()), self.scale.value(), self.concave)
    }

    /// What rounding leaves of a mesh's hull, if it takes anything away.
    #[inline]
    pub fn core<'a>(&'a self, shape: &'a Shape) -> Option<&'a Hull> {
        let (Some(rounding), Shape::Mesh(mesh)) = (&self.rounding, shape) else { return None };
        let depth = self.edge_radius(shape)?.value() / self.scale.value();
        rounding.core.get_or_init(|| mesh.hull().filter(|_| depth > 0.0)?.inset(depth)).as_ref()
    }

    /// For a rounded mesh, how a point of its core moves with the derivatives of the radius and the scale, beyond what
    /// stretching the core gives (m). Its value is zero.
    pub fn retreat(&self, shape: &Shape, point: &Vector3<f64>) -> Option<Vector3<T>> {
        let Shape::Mesh(mesh) = shape else { return None };
        let change = (self.edge_radius(shape)? / self.scale).with_value(0.0) * self.scale.value();
        let hull = self.core(shape).or(mesh.hull()).filter(|_| !change.is_nothing())?;
        Some(hull.inset_rate(point).map(|rate| change * rate))
    }
}
