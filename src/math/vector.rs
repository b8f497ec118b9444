//! Three-vectors and rotation matrices over any [`Real`].
//!
//! nalgebra's own norms need its `RealField`, whose functions are not guarded at zero. Its general matrix
//! product also starts each sum from zero, which a recording scalar would pay for.

use nalgebra::{Matrix3, Vector3};

use super::Real;

/// A constant vector.
#[inline(always)]
pub(crate) fn lift<T: Real>(v: &Vector3<f64>) -> Vector3<T> {
    Vector3::new(T::constant(v.x), T::constant(v.y), T::constant(v.z))
}

/// A vector without its derivatives.
#[inline(always)]
pub(crate) fn values<T: Real>(v: &Vector3<T>) -> Vector3<f64> {
    Vector3::new(v.x.value(), v.y.value(), v.z.value())
}

#[inline(always)]
pub(crate) fn dot<T: Real>(a: &Vector3<T>, b: &Vector3<T>) -> T {
    a.x * b.x + a.y * b.y + a.z * b.z
}

/// The length, whose slope at zero is taken as zero.
#[inline(always)]
pub(crate) fn norm<T: Real>(v: &Vector3<T>) -> T {
    dot(v, v).sqrt()
}

/// `v * factor` for a constant factor.
#[inline(always)]
pub(crate) fn scaled<T: Real>(v: &Vector3<T>, factor: f64) -> Vector3<T> {
    Vector3::new(v.x * factor, v.y * factor, v.z * factor)
}

/// `m v`.
#[inline(always)]
pub(crate) fn apply<T: Real>(m: &Matrix3<T>, v: &Vector3<T>) -> Vector3<T> {
    let row = |i: usize| m[(i, 0)] * v.x + m[(i, 1)] * v.y + m[(i, 2)] * v.z;
    Vector3::new(row(0), row(1), row(2))
}

/// `m v` for a constant vector.
#[inline(always)]
pub(crate) fn apply_to_constant<T: Real>(m: &Matrix3<T>, v: &Vector3<f64>) -> Vector3<T> {
    let row = |i: usize| m[(i, 0)] * v.x + m[(i, 1)] * v.y + m[(i, 2)] * v.z;
    Vector3::new(row(0), row(1), row(2))
}

/// `mᵀ v`.
#[inline(always)]
pub(crate) fn apply_transposed<T: Real>(m: &Matrix3<T>, v: &Vector3<T>) -> Vector3<T> {
    let row = |j: usize| m[(0, j)] * v.x + m[(1, j)] * v.y + m[(2, j)] * v.z;
    Vector3::new(row(0), row(1), row(2))
}

#[inline(always)]
pub(crate) fn column<T: Real>(m: &Matrix3<T>, j: usize) -> Vector3<T> {
    Vector3::new(m[(0, j)], m[(1, j)], m[(2, j)])
}

/// The matrix with these columns.
#[inline(always)]
pub(crate) fn from_columns<T: Real>([a, b, c]: [Vector3<T>; 3]) -> Matrix3<T> {
    Matrix3::new(a.x, b.x, c.x, a.y, b.y, c.y, a.z, b.z, c.z)
}

/// `a b` for a constant right factor.
#[inline(always)]
pub(crate) fn compose<T: Real>(a: &Matrix3<T>, b: &Matrix3<f64>) -> Matrix3<T> {
    from_columns(std::array::from_fn(|j| apply_to_constant(a, &column(b, j))))
}
