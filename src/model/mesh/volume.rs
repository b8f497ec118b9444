//! The mass and inertia of a mesh.

use nalgebra::{Matrix3, Vector3};
use serde::{Deserialize, Serialize};

use super::Mesh;
use super::triangles::is_closed;
use crate::error::{Result, input_error};
use crate::math::hull::Hull;
use crate::model::Inertial;
use crate::model::mass::inertia_entries;

/// A volume below this share of the cube of a mesh's size is the rounding of a flat one.
const NO_VOLUME: f64 = 1e-9;

/// How a mesh's mass is spread. These are the values of `inertia` in MJCF.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum MeshInertia {
    /// Through the volume that it encloses. The mesh must be closed.
    #[default]
    Exact,
    /// Through its convex hull.
    Convex,
    /// Through a cone from its centre to each triangle, as MJCF does by default. This is exact for a convex mesh, and
    /// counts too much for most others.
    Legacy,
    /// Over its surface. The density is then per area (kg/m²).
    Shell,
}

/// The outward normal, times twice the area.
pub(super) fn double_area([a, b, c]: &[Vector3<f64>; 3]) -> Vector3<f64> {
    (b - a).cross(&(c - a))
}

/// The integrals of 1, x and x xᵀ.
#[derive(Default)]
struct Moments(f64, Vector3<f64>, Matrix3<f64>);

/// Sums over the triangles, or the tetrahedra from `apex` to them. Positions count from `apex`.
fn integrate(faces: &[[Vector3<f64>; 3]], apex: Vector3<f64>, kind: MeshInertia) -> Moments {
    faces.iter().fold(Moments::default(), |Moments(size, first, second), face| {
        let [a, b, c] = face.map(|corner| corner - apex);
        let (part, corners) = match kind {
            MeshInertia::Shell => (double_area(face).norm() / 2.0, 3.0),
            MeshInertia::Legacy => (a.dot(&b.cross(&c)).abs() / 6.0, 4.0),
            MeshInertia::Exact | MeshInertia::Convex => (a.dot(&b.cross(&c)) / 6.0, 4.0),
        };
        let sum = a + b + c;
        let squares: Matrix3<f64> = [a, b, c, sum].iter().map(|x| x * x.transpose()).sum();
        Moments(size + part, first + sum * (part / corners), second + squares * (part / (corners * (corners + 1.0))))
    })
}

impl Mesh {
    /// Its mass and inertia at unit density. Without a volume they are zero.
    pub(crate) fn unit_inertial(&self) -> Inertial {
        *self.data.inertials[self.inertia as usize].get_or_init(|| {
            let faces: Vec<_> = match self.inertia {
                MeshInertia::Convex => self.hull().into_iter().flat_map(Hull::triangles).collect(),
                _ => self.faces().collect(),
            };
            let centroid = |apex: Vector3<f64>, kind: MeshInertia| {
                let Moments(size, first, _) = integrate(&faces, apex, kind);
                apex + first / size
            };
            // The legacy sums depend on the apex, so these are MuJoCo's: the surface's centroid, then the volume's.
            let center = centroid(centroid(self.extent().center, MeshInertia::Shell), self.inertia);
            let Moments(size, _, second) = integrate(&faces, center, self.inertia);
            let least = if self.inertia == MeshInertia::Shell { 0.0 } else { NO_VOLUME };
            if size.is_nan() || size.abs() <= least * self.extent().half.norm().powi(3) {
                return Inertial::default();
            }
            // A mesh that is inside out has the same mass.
            let inertia = (Matrix3::identity() * second.trace() - second) * size.signum();
            Inertial { mass: size.abs(), center: center.into(), inertia: inertia_entries(&inertia), axes: None }
        })
    }

    /// Refuses a mesh that cannot give a body its mass.
    pub(crate) fn check_mass(&self) -> Result<()> {
        let mesh = if self.name.is_empty() { "the mesh".to_owned() } else { format!("the mesh `{}`", self.name) };
        if self.unit_inertial().mass == 0.0 {
            return Err(input_error!(
                "{mesh} is flat, so it has no volume; give it the inertia `shell`, or give the body an inertial"
            ));
        }
        if self.inertia == MeshInertia::Exact && !is_closed(self.triangles()) {
            return Err(input_error!(
                "{mesh} is open, or its triangles face both ways, so it encloses no volume; close it, give it the \
                 inertia `convex` or `shell`, or give the body an inertial"
            ));
        }
        Ok(())
    }
}
