//! Dense six-by-six blocks, the unit of the sparse factorisation.
//!
//! Every kernel works along rows of fixed length, which the compiler unrolls and vectorises. None forms an
//! inverse: contact makes the blocks ill-conditioned, and only substitution stays accurate then. They are
//! plain loops, since a closure that is not inlined would lose the vector width chosen at run time.

use super::Linear;
use super::wide::multiply_add;

/// The rows and columns of a block: the velocities of one free body.
pub(crate) const WIDTH: usize = 6;

/// One node's part of a vector.
pub(crate) type Part<L = f64> = [L; WIDTH];

/// A block, by rows.
pub(crate) type Block = [Part; WIDTH];

pub(crate) const ZERO: Block = [[0.0; WIDTH]; WIDTH];

/// Whether a term is added or subtracted.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Sign {
    Plus,
    Minus,
}

impl Sign {
    #[inline(always)]
    pub fn opposite(self) -> Self {
        if matches!(self, Self::Plus) { Self::Minus } else { Self::Plus }
    }

    /// `sum ± x factor`.
    #[inline(always)]
    pub fn add_scaled<L: Linear>(self, sum: L, x: L, factor: f64) -> L {
        match self {
            Self::Plus => sum.add_scaled(x, factor),
            Self::Minus => sum.sub_scaled(x, factor),
        }
    }
}

/// `y += a x`.
#[inline(always)]
fn add_scaled(fused: bool, y: &mut Part, a: f64, x: &Part) {
    for i in 0..WIDTH {
        y[i] = multiply_add(fused, a, x[i], y[i]);
    }
}

/// `c += sign aᵀ b`, for factors of `D` rows.
#[inline(always)]
pub(crate) fn add_product<const D: usize>(fused: bool, c: &mut Block, sign: f64, a: &[Part; D], b: &[Part; D]) {
    for (i, target) in c.iter_mut().enumerate() {
        let mut row = *target;
        for k in 0..D {
            add_scaled(fused, &mut row, sign * a[k][i], &b[k]);
        }
        *target = row;
    }
}

/// `a x`, for a matrix of `D` rows and `N` columns.
#[inline(always)]
pub(crate) fn times<L: Linear, const D: usize, const N: usize>(a: &[[f64; N]; D], x: &[L; N]) -> [L; D] {
    let mut out = [x[0]; D];
    for i in 0..D {
        out[i] = x[0] * a[i][0];
        for j in 1..N {
            out[i] = out[i].add_scaled(x[j], a[i][j]);
        }
    }
    out
}

/// `aᵀ x`, for a matrix of `D` rows and `N` columns.
#[inline(always)]
pub(crate) fn transposed_times<L: Linear, const D: usize, const N: usize>(a: &[[f64; N]; D], x: &[L; D]) -> [L; N] {
    let mut out = [x[0]; N];
    for j in 0..N {
        out[j] = x[0] * a[0][j];
        for i in 1..D {
            out[j] = out[j].add_scaled(x[i], a[i][j]);
        }
    }
    out
}

/// `y += a x`, or `y -= a x`.
#[inline(always)]
pub(crate) fn add_times<L: Linear, const D: usize, const N: usize>(
    y: &mut [L; D],
    sign: Sign,
    a: &[[f64; N]; D],
    x: &[L; N],
) {
    for i in 0..D {
        let mut sum = y[i];
        for j in 0..N {
            sum = sign.add_scaled(sum, x[j], a[i][j]);
        }
        y[i] = sum;
    }
}

/// `y += aᵀ x`, or `y -= aᵀ x`.
#[inline(always)]
pub(crate) fn add_transposed_times<L: Linear, const D: usize, const N: usize>(
    y: &mut [L; N],
    sign: Sign,
    a: &[[f64; N]; D],
    x: &[L; D],
) {
    let mut sum = *y;
    for i in 0..D {
        for j in 0..N {
            sum[j] = sign.add_scaled(sum[j], x[i], a[i][j]);
        }
    }
    *y = sum;
}

/// `a b`, for a square left factor.
#[inline(always)]
pub(crate) fn product<const D: usize, const N: usize>(a: &[[f64; D]; D], b: &[[f64; N]; D]) -> [[f64; N]; D] {
    let mut out = *b;
    for i in 0..D {
        out[i] = transposed_times(b, &a[i]);
    }
    out
}

/// `y += x`.
#[inline(always)]
pub(crate) fn add<L: Linear, const N: usize>(y: &mut [L; N], x: &[L; N]) {
    for i in 0..N {
        y[i] += x[i];
    }
}

/// `y -= x`.
#[inline(always)]
pub(crate) fn subtract<L: Linear, const N: usize>(y: &mut [L; N], x: &[L; N]) {
    for i in 0..N {
        y[i] -= x[i];
    }
}

/// Replaces `a` by `L` and `U` with `a = L U`, without pivoting. `L` has a unit diagonal, and the diagonal holds
/// the reciprocals of `U`'s.
#[inline(always)]
pub(crate) fn factor(a: &mut Block) {
    for k in 0..WIDTH {
        let inverse = 1.0 / a[k][k];
        a[k][k] = inverse;
        let pivot_row = a[k];
        for row in &mut a[k + 1..] {
            row[k] *= inverse;
            for j in k + 1..WIDTH {
                row[j] -= row[k] * pivot_row[j];
            }
        }
    }
}

/// `b = L⁻¹ b` and `c = U⁻ᵀ c`, with the factors in `lu`.
#[inline(always)]
pub(crate) fn divide(fused: bool, lu: &Block, b: &mut Block, c: &mut Block) {
    for i in 0..WIDTH {
        let (mut b_row, mut c_row) = (b[i], c[i]);
        for k in 0..i {
            add_scaled(fused, &mut b_row, -lu[i][k], &b[k]);
            add_scaled(fused, &mut c_row, -lu[k][i], &c[k]);
        }
        b[i] = b_row;
        for j in 0..WIDTH {
            c[i][j] = c_row[j] * lu[i][i];
        }
    }
}

/// `x = L⁻¹ x`, or `U⁻ᵀ x` if transposed.
#[inline(always)]
pub(crate) fn substitute_forward<L: Linear, const TRANSPOSED: bool>(lu: &Block, x: &mut Part<L>) {
    for i in 0..WIDTH {
        let mut sum = x[i];
        for k in 0..i {
            sum = sum.sub_scaled(x[k], if TRANSPOSED { lu[k][i] } else { lu[i][k] });
        }
        x[i] = if TRANSPOSED { sum * lu[i][i] } else { sum };
    }
}

/// `x = U⁻¹ x`, or `L⁻ᵀ x` if transposed.
#[inline(always)]
pub(crate) fn substitute_backward<L: Linear, const TRANSPOSED: bool>(lu: &Block, x: &mut Part<L>) {
    for i in (0..WIDTH).rev() {
        let mut sum = x[i];
        for k in (i + 1..WIDTH).rev() {
            sum = sum.sub_scaled(x[k], if TRANSPOSED { lu[k][i] } else { lu[i][k] });
        }
        x[i] = if TRANSPOSED { sum } else { sum * lu[i][i] };
    }
}
