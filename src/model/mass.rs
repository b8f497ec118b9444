//! Mass and inertia from shapes.

use std::f64::consts::PI;

use nalgebra::{Matrix3, Vector3};

use super::{Body, Geom, Inertial, Shape};
use crate::math::rotation::Quat;

/// The symmetric matrix of `ixx iyy izz ixy ixz iyz`.
pub(crate) fn inertia_matrix([xx, yy, zz, xy, xz, yz]: [f64; 6]) -> Matrix3<f64> {
    Matrix3::new(xx, xy, xz, xy, yy, yz, xz, yz, zz)
}

/// `ixx iyy izz ixy ixz iyz` of a symmetric matrix.
pub(crate) fn inertia_entries(m: &Matrix3<f64>) -> [f64; 6] {
    [m.m11, m.m22, m.m33, m.m12, m.m13, m.m23]
}

/// A shape filled at unit density, in its own frame.
fn solid(shape: &Shape) -> Inertial {
    let (volume, gyration_squared) = match *shape {
        Shape::Mesh(ref mesh) => return mesh.unit_inertial(),
        Shape::HeightField(ref field) => {
            let bounds = field.extent();
            return solid(&Shape::Box { half_sizes: bounds.half.into() }).center(bounds.center.into());
        }
        Shape::Plane => (0.0, [0.0; 3]),
        Shape::Sphere { radius } => (4.0 / 3.0 * PI * radius.powi(3), [0.4 * radius * radius; 3]),
        Shape::Ellipsoid { half_sizes: [x, y, z] } => {
            (4.0 / 3.0 * PI * x * y * z, [y * y + z * z, x * x + z * z, x * x + y * y].map(|sum| sum / 5.0))
        }
        Shape::Cylinder { radius: r, half_length: l } => {
            (2.0 * PI * r * r * l, [r * r / 4.0 + l * l / 3.0, r * r / 4.0 + l * l / 3.0, r * r / 2.0])
        }
        Shape::Capsule { radius: r, half_length: l } => {
            let (middle, ends) = (2.0 * PI * r * r * l, 4.0 / 3.0 * PI * r.powi(3));
            let across = middle * (r * r / 4.0 + l * l / 3.0) + ends * (0.4 * r * r + l * l + 0.75 * l * r);
            let along = (middle * 0.5 + ends * 0.4) * r * r;
            (middle + ends, [across, across, along].map(|moment| moment / (middle + ends)))
        }
        Shape::Box { half_sizes: [x, y, z] } => {
            (8.0 * x * y * z, [y * y + z * z, x * x + z * z, x * x + y * y].map(|sum| sum / 3.0))
        }
    };
    Inertial::new(volume, gyration_squared.map(|squared| squared * volume))
}

impl Geom {
    /// Whether it is meant to add to its body's mass.
    pub(crate) fn has_mass(&self) -> bool {
        self.mass.unwrap_or(self.density) > 0.0
    }

    /// What it adds to its body, in the body's frame.
    fn inertial(&self) -> Inertial {
        let unit = solid(&self.shape);
        let density = match self.mass {
            Some(mass) if unit.mass > 0.0 => mass / unit.mass,
            _ => self.density,
        };
        let rotation = Quat::read(&self.quat).normalized().matrix();
        Inertial {
            mass: self.mass.filter(|_| unit.mass > 0.0).unwrap_or(density * unit.mass),
            center: (Vector3::from(self.pos) + rotation * Vector3::from(unit.center)).into(),
            inertia: inertia_entries(&(rotation * inertia_matrix(unit.inertia) * rotation.transpose() * density)),
            axes: (unit.inertia[3..] == [0.0; 3]).then_some(self.quat),
        }
    }
}

/// The mass and inertia of some geoms together.
pub(crate) fn of_geoms<'a>(geoms: impl IntoIterator<Item = &'a Geom>) -> Inertial {
    let parts: Vec<Inertial> =
        geoms.into_iter().filter(|geom| geom.has_mass()).map(Geom::inertial).filter(|part| part.mass > 0.0).collect();
    match parts[..] {
        [] => return Inertial::default(),
        [only] => return only,
        _ => {}
    }
    let mass: f64 = parts.iter().map(|part| part.mass).sum();
    let center = parts.iter().map(|part| Vector3::from(part.center) * part.mass).sum::<Vector3<f64>>() / mass;
    let about_center = |part: &Inertial| {
        let arm = Vector3::from(part.center) - center;
        inertia_matrix(part.inertia) + (Matrix3::identity() * arm.norm_squared() - arm * arm.transpose()) * part.mass
    };
    Inertial {
        mass,
        center: center.into(),
        inertia: inertia_entries(&parts.iter().map(about_center).sum()),
        axes: None,
    }
}

impl Body {
    /// Its own inertial if it has one, or else that of its geoms.
    pub(crate) fn effective_inertial(&self) -> Inertial {
        self.inertial.unwrap_or_else(|| of_geoms(&self.geoms))
    }
}

impl Inertial {
    /// The principal axes, as the columns of a matrix.
    pub(crate) fn principal_axes(&self) -> Matrix3<f64> {
        match self.axes {
            Some(quat) => Quat::read(&quat).normalized().matrix(),
            None if self.inertia[3..].iter().all(|x| x.abs() <= 1e-12 * self.inertia[0]) => Matrix3::identity(),
            None => inertia_matrix(self.inertia).symmetric_eigen().eigenvectors,
        }
    }
}
