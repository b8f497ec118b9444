//! A dual number with several directions and no branches, for the crate's own wide passes.

use std::array::from_fn;
use std::ops::{Add, AddAssign, Div, DivAssign, Mul, MulAssign, Neg, Sub, SubAssign};

use num_traits::{One, Zero};

use super::{Linear, Real};

/// A value with its derivatives along `N` directions.
///
/// num-dual's vector dual keeps an optional tangent, and the test for it in every operation stops the compiler
/// from vectorising across directions.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Lanes<const N: usize> {
    pub value: f64,
    pub tangent: [f64; N],
}

impl<const N: usize> Lanes<N> {
    /// The variable of direction `lane`; a constant if there is no such lane.
    pub fn variable(value: f64, lane: usize) -> Self {
        Self { value, tangent: from_fn(|i| if i == lane { 1.0 } else { 0.0 }) }
    }
}

impl<const N: usize> Linear for Lanes<N> {}

impl<const N: usize> Real for Lanes<N> {
    #[inline(always)]
    fn constant(value: f64) -> Self {
        Self { value, tangent: [0.0; N] }
    }
    #[inline(always)]
    fn value(self) -> f64 {
        self.value
    }
    #[inline(always)]
    fn chain(self, value: f64, slope: f64) -> Self {
        Self { value, tangent: from_fn(|i| self.tangent[i] * slope) }
    }
    #[inline(always)]
    fn with_value(self, value: f64) -> Self {
        Self { value, ..self }
    }
    fn is_nothing(self) -> bool {
        self.is_zero()
    }
    fn is_all_finite(self) -> bool {
        self.value.is_finite() && self.tangent.iter().all(|x| x.is_finite())
    }
}

/// Implements an operator with a dual on the right, its assigning form, and its form with an `f64` on the right.
macro_rules! operator {
    ($op:ident $method:ident, $assign:ident $assign_method:ident, |$a:ident, $b:ident| $dual:expr, $plain:expr) => {
        impl<const N: usize> $op for Lanes<N> {
            type Output = Self;
            #[inline(always)]
            #[allow(clippy::suspicious_arithmetic_impl, reason = "the rules of differentiation mix operators")]
            fn $method(self, $b: Self) -> Self {
                let $a = self;
                $dual
            }
        }
        impl<const N: usize> $assign for Lanes<N> {
            #[inline(always)]
            fn $assign_method(&mut self, other: Self) {
                *self = $op::$method(*self, other);
            }
        }
        impl<const N: usize> $op<f64> for Lanes<N> {
            type Output = Self;
            #[inline(always)]
            fn $method(self, $b: f64) -> Self {
                let $a = self;
                $plain
            }
        }
    };
}

operator!(Add add, AddAssign add_assign,
    |a, b| Self { value: a.value + b.value, tangent: from_fn(|i| a.tangent[i] + b.tangent[i]) },
    a.with_value(a.value + b));
operator!(Sub sub, SubAssign sub_assign,
    |a, b| Self { value: a.value - b.value, tangent: from_fn(|i| a.tangent[i] - b.tangent[i]) },
    a.with_value(a.value - b));
operator!(Mul mul, MulAssign mul_assign,
    |a, b| Self { value: a.value * b.value, tangent: from_fn(|i| a.tangent[i] * b.value + b.tangent[i] * a.value) },
    a.chain(a.value * b, b));
operator!(Div div, DivAssign div_assign,
    |a, b| {
        let (value, inverse) = (a.value / b.value, 1.0 / b.value);
        Self { value, tangent: from_fn(|i| (a.tangent[i] - b.tangent[i] * value) * inverse) }
    },
    a.chain(a.value / b, 1.0 / b));

impl<const N: usize> Neg for Lanes<N> {
    type Output = Self;
    #[inline(always)]
    fn neg(self) -> Self {
        self.chain(-self.value, -1.0)
    }
}

impl<const N: usize> Zero for Lanes<N> {
    #[inline(always)]
    fn zero() -> Self {
        Self::constant(0.0)
    }
    fn is_zero(&self) -> bool {
        *self == Self::zero()
    }
}

impl<const N: usize> One for Lanes<N> {
    #[inline(always)]
    fn one() -> Self {
        Self::constant(1.0)
    }
}
