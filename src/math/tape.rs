//! A scalar that records its arithmetic, so that one sweep backwards gives the derivatives by every input.

use std::cell::RefCell;
use std::marker::PhantomData;
use std::ops::{Add, AddAssign, Div, DivAssign, Mul, MulAssign, Neg, Sub, SubAssign};

use num_traits::{One, Zero};

use super::{Linear, Real};

/// The index of every constant. The node there is a placeholder.
const CONSTANT: u32 = 0;

/// A number on the tape: its slopes by up to two earlier ones, and the derivative of the result by it.
#[derive(Clone, Copy, Debug, Default)]
struct Node {
    parents: [u32; 2],
    slopes: [f64; 2],
    adjoint: f64,
}

thread_local! {
    static NODES: RefCell<Vec<Node>> = const { RefCell::new(Vec::new()) };
}

/// A value, with its place on this thread's tape. It means nothing on another thread, or once its [`Tape`] is gone.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Taped {
    value: f64,
    index: u32,
}

/// The stretch of this thread's tape that was recorded since this was made. Dropping it cuts the tape back.
///
/// Stretches nest, so a sweep may start while another waits on the same thread, as happens under work stealing.
pub(crate) struct Tape {
    first: usize,
    stays_on_its_thread: PhantomData<*const ()>,
}

impl Tape {
    pub fn new() -> Self {
        let first = NODES.with_borrow_mut(|nodes| {
            if nodes.is_empty() {
                nodes.push(Node::default());
            }
            nodes.len()
        });
        Self { first, stays_on_its_thread: PhantomData }
    }

    /// A new independent variable.
    pub fn variable(&self, value: f64) -> Taped {
        Taped::push(value, Node::default())
    }

    /// Passes the adjoints of this stretch back to its variables, and adds to those of the enclosing stretches.
    pub fn sweep(&self) {
        NODES.with_borrow_mut(|nodes| {
            for index in (self.first..nodes.len()).rev() {
                let Node { parents, slopes, adjoint } = nodes[index];
                if adjoint != 0.0 && parents[0] != CONSTANT {
                    nodes[parents[0] as usize].adjoint += adjoint * slopes[0];
                    if parents[1] != CONSTANT {
                        nodes[parents[1] as usize].adjoint += adjoint * slopes[1];
                    }
                }
            }
        });
    }
}

impl Drop for Tape {
    fn drop(&mut self) {
        NODES.with_borrow_mut(|nodes| nodes.truncate(self.first));
    }
}

impl Taped {
    /// Adds to the derivative of the result by this number, before a sweep.
    pub fn seed(self, adjoint: f64) {
        if self.index != CONSTANT {
            NODES.with_borrow_mut(|nodes| nodes[self.index as usize].adjoint += adjoint);
        }
    }

    /// The derivative of the result by this variable, after a sweep.
    pub fn adjoint(self) -> f64 {
        NODES.with_borrow(|nodes| nodes[self.index as usize].adjoint)
    }

    #[inline(always)]
    fn push(value: f64, node: Node) -> Self {
        NODES.with_borrow_mut(|nodes| {
            let index = u32::try_from(nodes.len()).expect("one step records fewer than 2³² operations");
            nodes.push(node);
            Self { value, index }
        })
    }

    /// A function of two numbers that has this value and these slopes. What has no effect on it is not recorded.
    #[inline(always)]
    fn of_two(value: f64, a: Self, by_a: f64, b: Self, by_b: f64) -> Self {
        if b.index == CONSTANT || by_b == 0.0 {
            a.chain(value, by_a)
        } else if a.index == CONSTANT || by_a == 0.0 {
            b.chain(value, by_b)
        } else {
            Self::push(value, Node { parents: [a.index, b.index], slopes: [by_a, by_b], adjoint: 0.0 })
        }
    }
}

impl Linear for Taped {}

impl Real for Taped {
    #[inline(always)]
    fn constant(value: f64) -> Self {
        Self { value, index: CONSTANT }
    }
    #[inline(always)]
    fn value(self) -> f64 {
        self.value
    }
    #[inline(never)]
    fn chain(self, value: f64, slope: f64) -> Self {
        if self.index == CONSTANT || slope == 0.0 {
            Self::constant(value)
        } else if slope == 1.0 {
            self.with_value(value)
        } else {
            Self::push(value, Node { parents: [self.index, CONSTANT], slopes: [slope, 0.0], adjoint: 0.0 })
        }
    }
    #[inline(always)]
    fn with_value(self, value: f64) -> Self {
        Self { value, ..self }
    }
    fn is_nothing(self) -> bool {
        self.is_zero()
    }
    /// The derivatives are known only after a sweep.
    fn is_all_finite(self) -> bool {
        self.value.is_finite()
    }
}

/// Implements an operator, its assigning form, and its form with an `f64` on the right. The first stays out of line,
/// since the whole step is compiled for this scalar.
macro_rules! operator {
    ($op:ident $method:ident, $assign:ident $assign_method:ident, |$a:ident, $b:ident| $taped:expr, $plain:expr) => {
        impl $op for Taped {
            type Output = Self;
            #[inline(never)]
            fn $method(self, $b: Self) -> Self {
                let $a = self;
                $taped
            }
        }
        impl $assign for Taped {
            #[inline]
            fn $assign_method(&mut self, other: Self) {
                *self = $op::$method(*self, other);
            }
        }
        impl $op<f64> for Taped {
            type Output = Self;
            #[inline]
            fn $method(self, $b: f64) -> Self {
                let $a = self;
                $plain
            }
        }
    };
}

operator!(Add add, AddAssign add_assign,
    |a, b| Self::of_two(a.value + b.value, a, 1.0, b, 1.0),
    a.with_value(a.value + b));
operator!(Sub sub, SubAssign sub_assign,
    |a, b| Self::of_two(a.value - b.value, a, 1.0, b, -1.0),
    a.with_value(a.value - b));
operator!(Mul mul, MulAssign mul_assign,
    |a, b| Self::of_two(a.value * b.value, a, b.value, b, a.value),
    a.chain(a.value * b, b));
operator!(Div div, DivAssign div_assign,
    |a, b| {
        let (value, inverse) = (a.value / b.value, 1.0 / b.value);
        Self::of_two(value, a, inverse, b, -value * inverse)
    },
    a.chain(a.value / b, 1.0 / b));

impl Neg for Taped {
    type Output = Self;
    #[inline]
    fn neg(self) -> Self {
        self.chain(-self.value, -1.0)
    }
}

impl Zero for Taped {
    #[inline(always)]
    fn zero() -> Self {
        Self::constant(0.0)
    }
    fn is_zero(&self) -> bool {
        *self == Self::zero()
    }
}

impl One for Taped {
    #[inline(always)]
    fn one() -> Self {
        Self::constant(1.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn nested_stretches_add_to_the_outer_variables() {
        let outer = Tape::new();
        let a = outer.variable(3.0);
        let squared = a * a;
        for x in [2.0, 4.0] {
            let inner = Tape::new();
            let b = inner.variable(x);
            (squared / b - a).seed(1.0);
            inner.sweep();
            assert_eq!(b.adjoint(), -9.0 / (x * x));
        }
        outer.sweep();
        assert_eq!(a.adjoint(), 6.0 / 2.0 + 6.0 / 4.0 - 2.0);
        assert!((a * Taped::zero()).is_nothing() && !(a - a).is_nothing());
    }
}
