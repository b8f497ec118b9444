//! Unit quaternions and rotation vectors, differentiable at the identity.

use nalgebra::{Matrix3, Vector3};

use super::Real;
use super::vector::{dot, scaled};

/// Squared angle (rad²) below which the series used here are exact to rounding, in value and slope.
const SMALL_ANGLE_SQUARED: f64 = 1e-4;

/// A quaternion. nalgebra's needs `RealField` for its product, so it cannot hold every [`Real`].
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Quat<T: Real> {
    pub w: T,
    pub v: Vector3<T>,
}

impl<T: Real> Quat<T> {
    pub fn identity() -> Self {
        Self { w: T::one(), v: Vector3::zeros() }
    }

    /// Reads `w x y z` from the start of a slice.
    #[inline]
    pub fn read(q: &[T]) -> Self {
        Self { w: q[0], v: Vector3::new(q[1], q[2], q[3]) }
    }

    /// Writes `w x y z` to the start of a slice.
    #[inline]
    pub fn write(&self, q: &mut [T]) {
        q[..4].copy_from_slice(&self.to_array());
    }

    #[inline]
    pub fn to_array(self) -> [T; 4] {
        [self.w, self.v.x, self.v.y, self.v.z]
    }

    #[inline]
    pub fn lift(q: &Quat<f64>) -> Self {
        Self::read(&q.to_array().map(T::constant))
    }

    /// The rotation `other` followed by `self`.
    #[inline]
    pub fn times(&self, other: &Self) -> Self {
        Self {
            w: self.w * other.w - dot(&self.v, &other.v),
            v: other.v * self.w + self.v * other.w + self.v.cross(&other.v),
        }
    }

    #[inline]
    pub fn inverse(&self) -> Self {
        Self { w: self.w, v: -self.v }
    }

    #[inline]
    pub fn norm_squared(&self) -> T {
        self.w * self.w + dot(&self.v, &self.v)
    }

    #[inline]
    pub fn normalized(&self) -> Self {
        let scale = self.norm_squared().sqrt().recip();
        Self { w: self.w * scale, v: self.v * scale }
    }

    #[inline]
    pub fn matrix(&self) -> Matrix3<T> {
        let (w, x, y, z) = (self.w, self.v.x, self.v.y, self.v.z);
        let (x2, y2, z2) = (x + x, y + y, z + z);
        let (xx, yy, zz, xy, xz, yz) = (x * x2, y * y2, z * z2, x * y2, x * z2, y * z2);
        let (wx, wy, wz) = (w * x2, w * y2, w * z2);
        let diagonal = |a: T, b: T| -(a + b) + 1.0;
        #[rustfmt::skip]
        let matrix = Matrix3::new(
            diagonal(yy, zz), xy - wz, xz + wy,
            xy + wz, diagonal(xx, zz), yz - wx,
            xz - wy, yz + wx, diagonal(xx, yy),
        );
        matrix
    }

    /// The rotation by the vector `phi` (rad).
    #[inline]
    pub fn exp(phi: &Vector3<T>) -> Self {
        // Work with the square: the norm has no derivative at zero, where resting bodies sit.
        let squared = dot(phi, phi);
        let (w, scale) = if squared.value() < SMALL_ANGLE_SQUARED {
            let cos = ((squared * (-1.0 / 46080.0) + 1.0 / 384.0) * squared - 0.125) * squared + 1.0;
            (cos, ((squared * (-1.0 / 645120.0) + 1.0 / 3840.0) * squared - 1.0 / 48.0) * squared + 0.5)
        } else {
            let angle = squared.sqrt();
            let (sin, cos) = (angle * 0.5).sin_cos();
            (cos, sin / angle)
        };
        Self { w, v: phi * scale }
    }

    /// The rotation vector (rad) of length at most π.
    pub fn log(&self) -> Vector3<T> {
        let (w, v) = if self.w.value() < 0.0 { (-self.w, -self.v) } else { (self.w, self.v) };
        let squared = dot(&v, &v);
        let scale = if squared.value() < SMALL_ANGLE_SQUARED {
            // atan(t) / t in powers of t² = |v|² / w².
            let t2 = squared / (w * w);
            (((t2 * (-1.0 / 7.0) + 0.2) * t2 - 1.0 / 3.0) * t2 + 1.0) / w
        } else {
            let sine = squared.sqrt();
            sine.atan2(w) / sine
        };
        scaled(&(v * scale), 2.0)
    }
}

#[cfg(test)]
mod tests {
    use nalgebra::UnitQuaternion;
    use num_dual::Dual64;

    use super::*;

    #[test]
    fn rotation_keeps_its_gradient_at_rest() {
        let phi = Vector3::new(Dual64::new(0.0, 1.0), 0.0.into(), 0.0.into());
        assert_eq!(Quat::exp(&phi).v.x.eps, 0.5);
        assert_eq!(Quat::exp(&phi).log().x.eps, 1.0);
    }

    #[test]
    fn exp_and_log_agree_with_nalgebra_on_both_sides_of_the_series() {
        for angle in [1e-9, 0.0099, 0.0101, 0.0199, 0.0201, 1.0, 3.1] {
            let phi = Vector3::new(2.0, -3.0, 6.0) * (angle / 7.0);
            let expected = UnitQuaternion::from_scaled_axis(phi).to_rotation_matrix();
            assert!((Quat::exp(&phi).matrix() - expected.matrix()).amax() < 1e-15);
            assert!((Quat::exp(&phi).log() - phi).amax() < 1e-15 * angle);
        }
    }
}
