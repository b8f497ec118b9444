//! Twists, wrenches and inertias, along the world's axes and about one common point.

use std::ops::{Add, AddAssign, Mul, Sub};

use nalgebra::{Matrix3, Vector3};

use super::Real;
use super::vector::{apply, dot};

/// A twist (spin, and the velocity at the common point) or a wrench (torque about that point, and force).
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Spatial<T: Real> {
    pub angular: Vector3<T>,
    pub linear: Vector3<T>,
}

impl<T: Real> Spatial<T> {
    #[inline(always)]
    pub fn zero() -> Self {
        Self { angular: Vector3::zeros(), linear: Vector3::zeros() }
    }

    #[inline(always)]
    pub fn map<U: Real>(&self, f: impl Fn(T) -> U) -> Spatial<U> {
        Spatial { angular: self.angular.map(&f), linear: self.linear.map(&f) }
    }

    /// A twist about the point at `arm`.
    #[inline(always)]
    pub fn about(&self, arm: &Vector3<T>) -> Self {
        Self { angular: self.angular, linear: self.velocity_at(arm) }
    }

    /// A wrench that acts at `arm`, about the common point.
    #[inline(always)]
    pub fn acting_at(&self, arm: &Vector3<T>) -> Self {
        Self { angular: self.angular + arm.cross(&self.linear), linear: self.linear }
    }

    /// The power of a wrench on a twist.
    #[inline(always)]
    pub fn dot(&self, other: &Self) -> T {
        dot(&self.angular, &other.angular) + dot(&self.linear, &other.linear)
    }

    /// The rate of change of a twist that is carried along by this one.
    #[inline(always)]
    pub fn cross_twist(&self, twist: &Self) -> Self {
        Self {
            angular: self.angular.cross(&twist.angular),
            linear: self.angular.cross(&twist.linear) + self.linear.cross(&twist.angular),
        }
    }

    /// The rate of change of a wrench that is carried along by this twist.
    #[inline(always)]
    pub fn cross_wrench(&self, wrench: &Self) -> Self {
        Self {
            angular: self.angular.cross(&wrench.angular) + self.linear.cross(&wrench.linear),
            linear: self.angular.cross(&wrench.linear),
        }
    }

    /// A twist's velocity at `arm` from the common point.
    #[inline(always)]
    pub fn velocity_at(&self, arm: &Vector3<T>) -> Vector3<T> {
        self.linear + self.angular.cross(arm)
    }
}

impl Spatial<f64> {
    /// One of the three angular unit vectors, or of the three linear ones that follow them.
    #[inline]
    pub fn unit(index: usize) -> Self {
        let part = |first: usize| Vector3::from_fn(|i, _| f64::from(first + i == index));
        Self { angular: part(0), linear: part(3) }
    }
}

impl<T: Real> Add for Spatial<T> {
    type Output = Self;
    #[inline(always)]
    fn add(self, other: Self) -> Self {
        Self { angular: self.angular + other.angular, linear: self.linear + other.linear }
    }
}

impl<T: Real> Sub for Spatial<T> {
    type Output = Self;
    #[inline(always)]
    fn sub(self, other: Self) -> Self {
        Self { angular: self.angular - other.angular, linear: self.linear - other.linear }
    }
}

impl<T: Real> AddAssign for Spatial<T> {
    #[inline(always)]
    fn add_assign(&mut self, other: Self) {
        *self = *self + other;
    }
}

impl<T: Real> Mul<T> for Spatial<T> {
    type Output = Self;
    #[inline(always)]
    fn mul(self, factor: T) -> Self {
        Self { angular: self.angular * factor, linear: self.linear * factor }
    }
}

/// The inertia of a body about the common point.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Inertia<T: Real> {
    pub mass: T,
    /// The mass times the position of its centre.
    pub moment: Vector3<T>,
    pub rotational: Matrix3<T>,
}

impl<T: Real> Inertia<T> {
    #[inline(always)]
    pub fn zero() -> Self {
        Self { mass: T::zero(), moment: Vector3::zeros(), rotational: Matrix3::zeros() }
    }

    /// A body whose centre is at `center`, and whose inertia about it is `local` along the axes `rotation`.
    #[inline(always)]
    pub fn new(mass: T, center: &Vector3<T>, rotation: &Matrix3<T>, local: &Matrix3<T>) -> Self {
        let moment = center * mass;
        let row = |i: usize| Vector3::new(rotation[(i, 0)], rotation[(i, 1)], rotation[(i, 2)]);
        let rows = [row(0), row(1), row(2)];
        let turned = [apply(local, &rows[0]), apply(local, &rows[1]), apply(local, &rows[2])];
        let entry = |i: usize, j: usize| dot(&rows[i], &turned[j]) - moment[i] * center[j];
        let spread = dot(&moment, center);
        let (xx, yy, zz) = (entry(0, 0) + spread, entry(1, 1) + spread, entry(2, 2) + spread);
        let (xy, xz, yz) = (entry(0, 1), entry(0, 2), entry(1, 2));
        Self { mass, moment, rotational: Matrix3::new(xx, xy, xz, xy, yy, yz, xz, yz, zz) }
    }

    /// The momentum at a twist.
    #[inline(always)]
    pub fn times(&self, twist: &Spatial<T>) -> Spatial<T> {
        Spatial {
            angular: apply(&self.rotational, &twist.angular) + self.moment.cross(&twist.linear),
            linear: twist.linear * self.mass + twist.angular.cross(&self.moment),
        }
    }
}

impl<T: Real> AddAssign for Inertia<T> {
    #[inline(always)]
    fn add_assign(&mut self, other: Self) {
        self.mass += other.mass;
        self.moment += other.moment;
        self.rotational += other.rotational;
    }
}
