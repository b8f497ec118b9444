//! Products of plain vectors with vectors of covector entries. Most add to a sum, so that each product can be fused.

use nalgebra::{Matrix3, Vector3};

use crate::math::Linear;
use crate::math::block::Sign::{self, Minus, Plus};
use crate::math::block::{add_transposed_times, transposed_times};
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

/// `sum += x`.
#[inline(always)]
pub(super) fn add<L: Linear>(sum: &mut Screw<L>, x: &Screw<L>) {
    sum[0] = plus(&sum[0], &x[0]);
    sum[1] = plus(&sum[1], &x[1]);
}

/// `sum ± factor x`.
#[inline(always)]
pub(super) fn add_scaled<L: Linear>(sum: &mut Triple<L>, sign: Sign, x: &Triple<L>, factor: f64) {
    for i in 0..3 {
        sum[i] = sign.add_scaled(sum[i], x[i], factor);
    }
}

/// `sum += a x`, for a single entry `x`.
#[inline(always)]
pub(super) fn add_along<L: Linear>(sum: &mut Triple<L>, a: &Vector3<f64>, x: L) {
    *sum = [sum[0].add_scaled(x, a.x), sum[1].add_scaled(x, a.y), sum[2].add_scaled(x, a.z)];
}

/// The same for a screw `a`.
#[inline(always)]
pub(super) fn add_screw<L: Linear>(sum: &mut Screw<L>, a: &Spatial<f64>, x: L) {
    add_along(&mut sum[0], &a.angular, x);
    add_along(&mut sum[1], &a.linear, x);
}

/// `a × x`.
#[inline(always)]
pub(super) fn cross<L: Linear>(a: &Vector3<f64>, x: &Triple<L>) -> Triple<L> {
    [(x[2] * a.y).sub_scaled(x[1], a.z), (x[0] * a.z).sub_scaled(x[2], a.x), (x[1] * a.x).sub_scaled(x[0], a.y)]
}

/// `sum ± a × x`.
#[inline(always)]
pub(super) fn add_cross<L: Linear>(sum: &mut Triple<L>, sign: Sign, a: &Vector3<f64>, x: &Triple<L>) {
    *sum = [
        sign.opposite().add_scaled(sign.add_scaled(sum[0], x[2], a.y), x[1], a.z),
        sign.opposite().add_scaled(sign.add_scaled(sum[1], x[0], a.z), x[2], a.x),
        sign.opposite().add_scaled(sign.add_scaled(sum[2], x[1], a.x), x[0], a.y),
    ];
}

/// `m x`.
#[inline(always)]
pub(super) fn apply<L: Linear>(m: &Matrix3<f64>, x: &Triple<L>) -> Triple<L> {
    transposed_times(&m.data.0, x)
}

#[inline(always)]
pub(super) fn power<L: Linear>(Spatial { angular: a, linear: b }: &Spatial<f64>, [x, y]: &Screw<L>) -> L {
    let angular = (x[0] * a.x).add_scaled(x[1], a.y).add_scaled(x[2], a.z);
    angular.add_scaled(y[0], b.x).add_scaled(y[1], b.y).add_scaled(y[2], b.z)
}

/// `twist × x`, for a twist `x`.
#[inline(always)]
pub(super) fn cross_twist<L: Linear>(twist: &Spatial<f64>, x: &Screw<L>) -> Screw<L> {
    let mut out = [cross(&twist.angular, &x[0]), cross(&twist.angular, &x[1])];
    add_cross(&mut out[1], Plus, &twist.linear, &x[0]);
    out
}

/// `sum += twist ×* x`, for a wrench `x`.
#[inline(always)]
pub(super) fn add_cross_wrench<L: Linear>(sum: &mut Screw<L>, twist: &Spatial<f64>, x: &Screw<L>) {
    add_cross(&mut sum[0], Plus, &twist.angular, &x[0]);
    add_cross(&mut sum[0], Plus, &twist.linear, &x[1]);
    add_cross(&mut sum[1], Plus, &twist.angular, &x[1]);
}

/// `-x ×* wrench`, for a twist `x`.
#[inline(always)]
pub(super) fn against_wrench<L: Linear>(x: &Screw<L>, wrench: &Spatial<f64>) -> Screw<L> {
    let mut out = [cross(&wrench.angular, &x[0]), cross(&wrench.linear, &x[0])];
    add_cross(&mut out[0], Plus, &wrench.linear, &x[1]);
    out
}

/// The momentum at a twist `x`.
#[inline(always)]
pub(super) fn momentum<L: Linear>(inertia: &Inertia<f64>, x: &Screw<L>) -> Screw<L> {
    let mut out = [apply(&inertia.rotational, &x[0]), cross(&-inertia.moment, &x[0])];
    add_cross(&mut out[0], Plus, &inertia.moment, &x[1]);
    add_scaled(&mut out[1], Plus, &x[1], inertia.mass);
    out
}

/// Takes that from a sum.
#[inline(always)]
pub(super) fn subtract_momentum<L: Linear>(sum: &mut Screw<L>, inertia: &Inertia<f64>, x: &Screw<L>) {
    add_transposed_times(&mut sum[0], Minus, &inertia.rotational.data.0, &x[0]);
    add_cross(&mut sum[0], Minus, &inertia.moment, &x[1]);
    add_cross(&mut sum[1], Plus, &inertia.moment, &x[0]);
    add_scaled(&mut sum[1], Minus, &x[1], inertia.mass);
}

/// A twist about the point at `arm`.
#[inline(always)]
pub(super) fn twist_at<L: Linear>(x: &Screw<L>, arm: &Vector3<f64>) -> Screw<L> {
    let mut out = *x;
    add_cross(&mut out[1], Minus, arm, &x[0]);
    out
}

/// Adds or subtracts a wrench that acts at `arm`, about the origin.
#[inline(always)]
pub(super) fn add_wrench<L: Linear>(sum: &mut Screw<L>, sign: Sign, x: &Screw<L>, arm: &Vector3<f64>) {
    let mut torque = x[0];
    add_cross(&mut torque, Plus, arm, &x[1]);
    match sign {
        Plus => *sum = [plus(&sum[0], &torque), plus(&sum[1], &x[1])],
        Minus => *sum = [minus(&sum[0], &torque), minus(&sum[1], &x[1])],
    }
}
