//! Products of plain vectors with vectors of covector entries.

use nalgebra::{Matrix3, Vector3};

use crate::math::Linear;
use crate::math::block::transposed_times;
use crate::math::spatial::{Inertia, Spatial};

pub(super) type Triple<L> = [L; 3];

/// The angular part, and then the linear one.
pub(super) type Screw<L> = [Triple<L>; 2];

#[inline(always)]
pub(super) fn zero<L: Linear>() -> Screw<L> {
    [[L::zero(); 3]; 2]
}

#[inline(always)]
pub(super) fn plus<L: Linear>(a: &Triple<L>, b: &Triple<L>) -> Triple<L> {
    [a[0] + b[0], a[1] + b[1], a[2] + b[2]]
}

#[inline(always)]
pub(super) fn minus<L: Linear>(a: &Triple<L>, b: &Triple<L>) -> Triple<L> {
    [a[0] - b[0], a[1] - b[1], a[2] - b[2]]
}

#[inline(always)]
pub(super) fn sum<L: Linear>(a: &Screw<L>, b: &Screw<L>) -> Screw<L> {
    [plus(&a[0], &b[0]), plus(&a[1], &b[1])]
}

#[inline(always)]
pub(super) fn difference<L: Linear>(a: &Screw<L>, b: &Screw<L>) -> Screw<L> {
    [minus(&a[0], &b[0]), minus(&a[1], &b[1])]
}

#[inline(always)]
pub(super) fn scaled<L: Linear>(x: &Triple<L>, factor: f64) -> Triple<L> {
    [x[0] * factor, x[1] * factor, x[2] * factor]
}

/// `a × x`.
#[inline(always)]
pub(super) fn cross<L: Linear>(a: &Vector3<f64>, x: &Triple<L>) -> Triple<L> {
    [x[2] * a.y - x[1] * a.z, x[0] * a.z - x[2] * a.x, x[1] * a.x - x[0] * a.y]
}

#[inline(always)]
pub(super) fn dot<L: Linear>(a: &Vector3<f64>, x: &Triple<L>) -> L {
    x[0] * a.x + x[1] * a.y + x[2] * a.z
}

#[inline(always)]
pub(super) fn along<L: Linear>(a: &Vector3<f64>, x: L) -> Triple<L> {
    [x * a.x, x * a.y, x * a.z]
}

/// `m x`.
#[inline(always)]
pub(super) fn apply<L: Linear>(m: &Matrix3<f64>, x: &Triple<L>) -> Triple<L> {
    transposed_times(&m.data.0, x)
}

#[inline(always)]
pub(super) fn power<L: Linear>(a: &Spatial<f64>, x: &Screw<L>) -> L {
    dot(&a.angular, &x[0]) + dot(&a.linear, &x[1])
}

/// `twist × x`, for a twist `x`.
#[inline(always)]
pub(super) fn cross_twist<L: Linear>(twist: &Spatial<f64>, x: &Screw<L>) -> Screw<L> {
    [cross(&twist.angular, &x[0]), plus(&cross(&twist.angular, &x[1]), &cross(&twist.linear, &x[0]))]
}

/// `twist ×* x`, for a wrench `x`.
#[inline(always)]
pub(super) fn cross_wrench<L: Linear>(twist: &Spatial<f64>, x: &Screw<L>) -> Screw<L> {
    [plus(&cross(&twist.angular, &x[0]), &cross(&twist.linear, &x[1])), cross(&twist.angular, &x[1])]
}

/// `-x ×* wrench`, for a twist `x`.
#[inline(always)]
pub(super) fn against_wrench<L: Linear>(x: &Screw<L>, wrench: &Spatial<f64>) -> Screw<L> {
    [plus(&cross(&wrench.angular, &x[0]), &cross(&wrench.linear, &x[1])), cross(&wrench.linear, &x[0])]
}

/// The momentum at a twist `x`.
#[inline(always)]
pub(super) fn momentum<L: Linear>(inertia: &Inertia<f64>, x: &Screw<L>) -> Screw<L> {
    let angular = plus(&apply(&inertia.rotational, &x[0]), &cross(&inertia.moment, &x[1]));
    [angular, minus(&scaled(&x[1], inertia.mass), &cross(&inertia.moment, &x[0]))]
}

/// A twist about the point at `arm`.
#[inline(always)]
pub(super) fn twist_at<L: Linear>(x: &Screw<L>, arm: &Vector3<f64>) -> Screw<L> {
    [x[0], minus(&x[1], &cross(arm, &x[0]))]
}

/// A wrench that acts at `arm`, about the origin.
#[inline(always)]
pub(super) fn wrench_from<L: Linear>(x: &Screw<L>, arm: &Vector3<f64>) -> Screw<L> {
    [plus(&x[0], &cross(arm, &x[1])), x[1]]
}
