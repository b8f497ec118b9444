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

    /// The sine.
    #[inline]
    fn sin(self) -> Self {
        self.sin_cos().0
    }

    /// The cosine.
    #[inline]
    fn cos(self) -> Self {
        self.sin_cos().1
    }

    /// The tangent.
    #[inline]
    fn tan(self) -> Self {
        let value = f64::tan(self.value());
        self.chain(value, 1.0 + value * value)
    }

    /// The angle that has this sine. Its slope at ±1 is taken as zero.
    #[inline]
    fn asin(self) -> Self {
        self.chain(f64::asin(self.value()), arc_slope(self.value()))
    }

    /// The angle that has this cosine. Its slope at ±1 is taken as zero.
    #[inline]
    fn acos(self) -> Self {
        self.chain(f64::acos(self.value()), -arc_slope(self.value()))
    }

    /// The angle that has this tangent.
    #[inline]
    fn atan(self) -> Self {
        self.chain(f64::atan(self.value()), 1.0 / (1.0 + self.value() * self.value()))
    }

    /// The hyperbolic sine.
    #[inline]
    fn sinh(self) -> Self {
        self.chain(f64::sinh(self.value()), f64::cosh(self.value()))
    }

    /// The hyperbolic cosine.
    #[inline]
    fn cosh(self) -> Self {
        self.chain(f64::cosh(self.value()), f64::sinh(self.value()))
    }

    /// The hyperbolic tangent.
    #[inline]
    fn tanh(self) -> Self {
        self.chain(f64::tanh(self.value()), f64::powi(f64::cosh(self.value()), -2))
    }

    /// The exponential less one, which keeps its digits near zero.
    #[inline]
    fn exp_m1(self) -> Self {
        self.chain(f64::exp_m1(self.value()), f64::exp(self.value()))
    }

    /// The logarithm of one more than the number, which keeps its digits near zero.
    #[inline]
    fn ln_1p(self) -> Self {
        self.chain(f64::ln_1p(self.value()), 1.0 / (1.0 + self.value()))
    }

    /// A whole power.
    #[inline]
    fn powi(self, exponent: i32) -> Self {
        let lower = if exponent == 0 { 0.0 } else { f64::powf(self.value(), f64::from(exponent) - 1.0) };
        self.chain(f64::powi(self.value(), exponent), f64::from(exponent) * lower)
    }

    /// Any constant power. A slope at zero that would be infinite is taken as zero, as that of the square root is.
    #[inline]
    fn powf(self, exponent: f64) -> Self {
        let is_steep = self.value() == 0.0 && exponent < 1.0;
        let slope = if is_steep { 0.0 } else { exponent * f64::powf(self.value(), exponent - 1.0) };
        self.chain(f64::powf(self.value(), exponent), slope)
    }

    /// The length of the vector `(self, other)`. Its slopes at the origin are taken as zero.
    #[inline]
    fn hypot(self, other: Self) -> Self {
        let length = f64::hypot(self.value(), other.value());
        let share = |x: Self| if length > 0.0 { x.value() / length } else { 0.0 };
        self.chain(length, share(self)) + other.chain(0.0, share(other))
    }

    /// The nearest number from `low` to `high`; `self` at a tie, and NaN if `self` is.
    #[inline]
    fn within(self, low: Self, high: Self) -> Self {
        self.larger(low).smaller(high)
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

/// The slope of the arcsine, or zero where that is not finite.
#[inline]
fn arc_slope(x: f64) -> f64 {
    if x.abs() < 1.0 { 1.0 / ((1.0 - x) * (1.0 + x)).sqrt() } else { 0.0 }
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
    #[inline]
    fn is_nothing(self) -> bool {
        self.re == 0.0 && self.eps == 0.0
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
        let at = |x: f64| Dual64::new(x, 1.0);
        for guarded in [
            Real::tanh(at(800.0)),
            Real::acos(at(1.0)),
            Real::powf(zero, 1.5),
            Real::powi(zero, 0),
            Real::hypot(zero, zero),
        ] {
            assert_eq!(guarded.eps, 0.0);
            assert!(guarded.is_all_finite());
        }
    }

    #[test]
    fn slopes_agree_with_differences() {
        let functions: [fn(Dual64) -> Dual64; 15] = [
            Real::sin,
            Real::cos,
            Real::tan,
            Real::asin,
            Real::acos,
            Real::atan,
            Real::sinh,
            Real::cosh,
            Real::tanh,
            Real::exp_m1,
            Real::ln_1p,
            |x| Real::powi(-x, 3),
            |x| Real::powi(x, -2),
            |x| Real::powf(x, 0.3),
            |x| Real::hypot(x, x * x),
        ];
        for (index, function) in functions.into_iter().enumerate() {
            let difference =
                (function(Dual64::constant(0.600_001)).re - function(Dual64::constant(0.599_999)).re) / 2e-6;
            assert!((function(Dual64::new(0.6, 1.0)).eps - difference).abs() < 1e-8, "function {index}");
        }
    }
}
