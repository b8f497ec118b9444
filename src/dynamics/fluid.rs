//! The drag of a surrounding fluid, on the box that has each body's inertia. This is MuJoCo's inertia model.

use std::f64::consts::PI;

use nalgebra::{Matrix3, Vector3};

use crate::math::Real;
use crate::math::spatial::Spatial;
use crate::math::vector::{apply, apply_to_constant, apply_transposed, column, compose, dot, lift};
use crate::model::Blueprint;
use crate::model::params::BodyParams;

/// The drag on one body.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Drag<T: Real> {
    /// The centre of mass, from the tree's origin, and the principal axes.
    center: Vector3<T>,
    axes: Matrix3<T>,
    wind: Vector3<f64>,
    /// For spin and then for velocity: the coefficient of the speed, and along each axis that of its square.
    linear: [T; 2],
    quadratic: [Vector3<T>; 2],
}

impl<T: Real> Drag<T> {
    /// `axes` are the principal ones in the body's frame, and `rotation` is the body's. A massless body has no drag.
    pub fn new(
        fluid: &Blueprint,
        body: &BodyParams<T>,
        axes: &Matrix3<f64>,
        center: Vector3<T>,
        rotation: &Matrix3<T>,
    ) -> Option<Self> {
        if body.mass.value() <= 0.0 {
            return None;
        }
        let moments =
            Vector3::from_fn(|i, _| dot(&apply_to_constant(&body.inertia, &column(axes, i)), &lift(&column(axes, i))));
        let others = |v: &Vector3<T>, i: usize| (v[(i + 1) % 3], v[(i + 2) % 3]);
        let sides = Vector3::from_fn(|i, _| {
            let (a, b) = others(&moments, i);
            ((a + b - moments[i]).larger(T::zero()) * 6.0 / body.mass).sqrt()
        });
        let (diameter, fourth) = ((sides.x + sides.y + sides.z) / 3.0, sides.map(|side| side * side * side * side));
        let turning =
            Vector3::from_fn(|i, _| sides[i] * (others(&fourth, i).0 + others(&fourth, i).1) * (fluid.density / 64.0));
        let facing = Vector3::from_fn(|i, _| others(&sides, i).0 * others(&sides, i).1 * (fluid.density / 2.0));
        Some(Self {
            center,
            axes: compose(rotation, axes),
            wind: fluid.wind.into(),
            linear: [diameter * diameter * diameter * (PI * fluid.viscosity), diameter * (3.0 * PI * fluid.viscosity)],
            quadratic: [turning, facing],
        })
    }

    /// The spin and the velocity through the fluid, along the principal axes.
    fn local(&self, twist: &Spatial<T>, wind: &Vector3<f64>) -> [Vector3<T>; 2] {
        [twist.angular, twist.velocity_at(&self.center) - lift(wind)].map(|v| apply_transposed(&self.axes, &v))
    }

    /// The wrench of `(linear + power quadratic |at|) along`.
    fn resist(&self, at: &[Vector3<T>; 2], along: &[Vector3<T>; 2], power: f64) -> Spatial<T> {
        let [torque, force] = [0, 1].map(|k| {
            let local =
                Vector3::from_fn(|i, _| (self.linear[k] + self.quadratic[k][i] * at[k][i].abs() * power) * along[k][i]);
            apply(&self.axes, &local)
        });
        Spatial { angular: torque + self.center.cross(&force), linear: force }
    }

    /// The wrench with which the body pushes on the fluid.
    #[inline(never)]
    pub fn wrench(&self, twist: &Spatial<T>) -> Spatial<T> {
        let local = self.local(twist, &self.wind);
        self.resist(&local, &local, 1.0)
    }

    /// The slope of that wrench, along `change`. It is symmetric.
    pub fn slope(&self, twist: &Spatial<T>, change: &Spatial<T>) -> Spatial<T> {
        self.resist(&self.local(twist, &self.wind), &self.local(change, &Vector3::zeros()), 2.0)
    }
}
