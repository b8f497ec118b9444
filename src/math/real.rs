//! The scalar that the step is generic over.

use std::ops::{Add, AddAssign, Div, DivAssign, Mul, MulAssign, Neg, Sub, SubAssign};

use num_dual::{Derivative, Dual64, DualSVec64};
use num_traits::{One, Zero};

/// What a linear map with `f64` coefficients can act on: a number, a dual number, or a batch of either.
pub trait Linear:
    Copy
    + Zero
    + Add<Output = Self>
    + Sub<Output = Self>
    + Neg<Output = Self>
    + Mul<f64, Output = Self>
    + AddAssign
    + SubAssign
    + nalgebra::Scalar
{
    /// `self + x factor`, which a batch may round once.
    #[doc(hidden)]
    #[inline(always)]
    fn add_scaled(self, x: Self, factor: f64) -> Self {
        self + x * factor
    }

    /// `self - x factor`.
    #[doc(hidden)]
    #[inline(always)]
    fn sub_scaled(self, x: Self, factor: f64) -> Self {
        self - x * factor
    }
}

/// A real number that may carry first derivatives: `f64`, [`Dual64`] or [`DualSVec64`].
///
/// The functions here are guarded: where the textbook derivative is infinite or undefined they take a stated
/// side, so a tangent never turns into NaN at rest, at zero slip or at the identity rotation. Branch on
/// [`value`](Real::value), never on the number itself. Only this crate implements the trait.
pub trait Real:
    Linear
    + Send
    + Sync
    + One
    + Mul<Output = Self>
    + Div<Output = Self>
    + MulAssign
    + DivAssign
    + Add<f64, Output = Self>
    + Sub<f64, Output = Self>
    + Div<f64, Output = Self>
{
    /// A number whose derivatives are zero.
    fn constant(value: f64) -> Self;

    /// The number without its derivatives.
    fn value(self) -> f64;

    /// The result of a function of `self` that has this value and this slope here.
    fn chain(self, value: f64, slope: f64) -> Self;

    /// Whether the value and all its derivatives are finite.
    fn is_all_finite(self) -> bool;

    /// Whether the number is zero and is known to have no derivative, so that a term in it may be skipped.
    #[doc(hidden)]
    #[inline]
    fn is_nothing(self) -> bool {
        false
    }

    /// The same derivatives on another value.
    #[inline]
    fn with_value(self, value: f64) -> Self {
        self.chain(value, 1.0)
    }

    /// The square root. Its slope at zero is taken as zero, the symmetric choice for a length.
    #[inline]
    fn sqrt(self) -> Self {
        let root = f64::sqrt(self.value());
        self.chain(root, if root > 0.0 { 0.5 / root } else { 0.0 })
    }

    /// One over the number.
    #[inline]
    fn recip(self) -> Self {
        let inverse = 1.0 / self.value();
        self.chain(inverse, -inverse * inverse)
    }

    /// The sine and the cosine.
    #[inline]
    fn sin_cos(self) -> (Self, Self) {
        let (sin, cos) = f64::sin_cos(self.value());
        (self.chain(sin, cos), self.chain(cos, -sin))
    }

    /// The angle of the point `(x, self)`. Its slopes at the origin are taken as zero.
    #[inline]
    fn atan2(self, x: Self) -> Self {
        let (y0, x0) = (self.value(), x.value());
        let squared = x0 * x0 + y0 * y0;
        let inverse = if squared > 0.0 { 1.0 / squared } else { 0.0 };
        self.chain(f64::atan2(y0, x0), x0 * inverse) + x.chain(0.0, -y0 * inverse)
    }

    /// The exponential.
    #[inline]
    fn exp(self) -> Self {
        let value = f64::exp(self.value());
        self.chain(value, value)
    }

    /// The natural logarithm.
    #[inline]
    fn ln(self) -> Self {
        self.chain(f64::ln(self.value()), 1.0 / self.value())
    }

    /// The magnitude. Its slope at zero is that of the positive side.
    #[inline]
    fn abs(self) -> Self {
        if self.value() < 0.0 { -self } else { self }
    }

    /// The larger of two numbers; `self` at a tie, and NaN if `self` is.
    #[inline]
    fn larger(self, other: Self) -> Self {
        if other.value() > self.value() { other } else { self }
    }

    /// The smaller of two numbers; `self` at a tie, and NaN if `self` is.
    #[inline]
    fn smaller(self, other: Self) -> Self {
        if other.value() < self.value() { other } else { self }
    }
}

impl Linear for f64 {}

impl Real for f64 {
    #[inline(always)]
    fn constant(value: f64) -> Self {
        value
    }
    #[inline(always)]
    fn value(self) -> f64 {
        self
    }
    #[inline(always)]
    fn chain(self, value: f64, _slope: f64) -> Self {
        value
    }
    #[inline(always)]
    fn is_all_finite(self) -> bool {
        self.is_finite()
    }
    #[inline(always)]
    fn is_nothing(self) -> bool {
        self == 0.0
    }
}

impl Linear for Dual64 {}

impl Real for Dual64 {
    #[inline]
    fn constant(value: f64) -> Self {
        Self::from_re(value)
    }
    #[inline]
    fn value(self) -> f64 {
        self.re
    }
    #[inline]
    fn chain(self, value: f64, slope: f64) -> Self {
        Self::new(value, self.eps * slope)
    }
    fn is_all_finite(self) -> bool {
        self.re.is_finite() && self.eps.is_finite()
    }
}

impl<const N: usize> Linear for DualSVec64<N> {}

impl<const N: usize> Real for DualSVec64<N> {
    /// An explicit zero tangent: an absent one makes mixed arithmetic up to ten times slower.
    #[inline]
    fn constant(value: f64) -> Self {
        Self::new(value, Derivative::some(nalgebra::SVector::zeros()))
    }
    #[inline]
    fn value(self) -> f64 {
        self.re
    }
    #[inline]
    fn chain(self, value: f64, slope: f64) -> Self {
        Self::new(value, Derivative::new(self.eps.0.map(|tangent| tangent * slope)))
    }
    fn is_all_finite(self) -> bool {
        self.re.is_finite() && self.eps.0.is_none_or(|tangent| tangent.iter().all(|x| x.is_finite()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn guarded_functions_keep_finite_slopes() {
        let zero = Dual64::new(0.0, 1.0);
        assert_eq!(Real::sqrt(zero).eps, 0.0);
        assert_eq!(Real::atan2(Dual64::constant(1.0), zero).eps, -1.0);
        assert!(Real::atan2(zero, zero).is_all_finite());
        assert!(!Dual64::new(1.0, f64::NAN).is_all_finite());
    }
}
