//! Several numbers that a linear map acts on together, in vector registers.

use std::ops::{Add, AddAssign, Mul, Neg, Sub, SubAssign};

use num_traits::Zero;

use super::Linear;
use super::wide::{ALWAYS_FUSED, multiply_add, with_avx2, with_avx512};

/// Some numbers, such as one entry of each of several rows of a Jacobian.
pub(crate) trait Batch: Linear {
    const LANES: usize;

    fn lane(&mut self, index: usize) -> &mut f64;

    /// Runs a kernel on batches with the instructions that they are made for.
    fn run(kernel: impl FnOnce());
}

impl Batch for f64 {
    const LANES: usize = 1;

    #[inline(always)]
    fn lane(&mut self, _index: usize) -> &mut f64 {
        self
    }
    #[inline(always)]
    fn run(kernel: impl FnOnce()) {
        kernel();
    }
}

/// Implements an operator between batches, and its assigning form.
macro_rules! operator {
    ($name:ident, $op:ident $method:ident, $assign:ident $assign_method:ident) => {
        impl $op for $name {
            type Output = Self;
            #[inline(always)]
            fn $method(mut self, other: Self) -> Self {
                self.$assign_method(other);
                self
            }
        }
        impl $assign for $name {
            #[inline(always)]
            fn $assign_method(&mut self, other: Self) {
                for i in 0..Self::LANES {
                    self.0[i].$assign_method(other.0[i]);
                }
            }
        }
    };
}

macro_rules! batch {
    ($(#[$about:meta])* $name:ident, $lanes:literal, $bytes:literal, $fused:expr, $run:expr) => {
        $(#[$about])*
        #[derive(Clone, Copy, Debug, PartialEq)]
        #[repr(align($bytes))]
        pub(crate) struct $name([f64; $lanes]);

        impl Batch for $name {
            const LANES: usize = $lanes;

            #[inline(always)]
            fn lane(&mut self, index: usize) -> &mut f64 {
                &mut self.0[index]
            }
            #[inline(always)]
            fn run(kernel: impl FnOnce()) {
                $run(kernel);
            }
        }
        impl Linear for $name {
            #[inline(always)]
            fn add_scaled(mut self, x: Self, factor: f64) -> Self {
                for i in 0..$lanes {
                    self.0[i] = multiply_add($fused, x.0[i], factor, self.0[i]);
                }
                self
            }
            #[inline(always)]
            fn sub_scaled(self, x: Self, factor: f64) -> Self {
                self.add_scaled(-x, factor)
            }
        }
        impl Zero for $name {
            #[inline(always)]
            fn zero() -> Self {
                Self([0.0; $lanes])
            }
            fn is_zero(&self) -> bool {
                *self == Self::zero()
            }
        }
        impl Mul<f64> for $name {
            type Output = Self;
            #[inline(always)]
            fn mul(mut self, factor: f64) -> Self {
                for x in &mut self.0 {
                    *x *= factor;
                }
                self
            }
        }
        impl Neg for $name {
            type Output = Self;
            #[inline(always)]
            fn neg(mut self) -> Self {
                for x in &mut self.0 {
                    *x = -*x;
                }
                self
            }
        }
        operator!($name, Add add, AddAssign add_assign);
        operator!($name, Sub sub, SubAssign sub_assign);
    };
}

#[inline(always)]
fn as_built(kernel: impl FnOnce()) {
    kernel();
}

batch!(
    /// For any processor.
    Portable, 4, 32, ALWAYS_FUSED, as_built
);
batch!(Avx2, 8, 32, true, with_avx2);
batch!(Avx512, 8, 64, true, with_avx512);
