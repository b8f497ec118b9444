//! Runs a kernel with wider vector instructions than the build assumes, so that one binary serves every processor.
//!
//! Only code that is inlined into the kernel gains. The width changes no result, since Rust never reorders
//! floating-point operations. Fusing a product with a sum does, in the last bit, so kernels ask for it.

/// Evaluates an expression, whose functions should be marked `#[inline(always)]`, with AVX2 if the processor has it.
///
/// The form `|fused| expression` is also told whether [`multiply_add`] may fuse, as a constant. The form
/// `for T => expression` is for code that is generic over the scalar `T`.
macro_rules! widely {
    (|$fused:ident| $kernel:expr) => {
        $crate::math::wide::dispatch(
            #[inline(always)]
            |$fused| $kernel,
        )
    };
    (for $scalar:ty => $kernel:expr) => {
        if const { $crate::math::wide::is_worth_widening::<$scalar>() } { widely!($kernel) } else { $kernel }
    };
    ($kernel:expr) => {
        widely!(|_fused| $kernel)
    };
}
pub(crate) use widely;

/// Whether a scalar is a plain number. The others serve rare steps, and are compiled only once.
pub(crate) const fn is_worth_widening<T>() -> bool {
    size_of::<T>() == size_of::<f64>()
}

/// Whether every processor that the build runs on can fuse.
pub(super) const ALWAYS_FUSED: bool = cfg!(any(target_arch = "aarch64", target_feature = "fma"));

/// `a b + c`. Without an instruction for it, fusing would take ten times as long.
#[inline(always)]
pub(super) fn multiply_add(fused: bool, a: f64, b: f64, c: f64) -> f64 {
    if fused { a.mul_add(b, c) } else { a * b + c }
}

/// Whether the processor has AVX2, and can fuse.
#[inline(always)]
pub(crate) fn has_avx2() -> bool {
    #[cfg(target_arch = "x86_64")]
    return is_x86_feature_detected!("avx2") && is_x86_feature_detected!("fma");
    #[cfg(not(target_arch = "x86_64"))]
    false
}

#[inline(always)]
pub(crate) fn has_avx512() -> bool {
    #[cfg(target_arch = "x86_64")]
    return has_avx2() && is_x86_feature_detected!("avx512f") && is_x86_feature_detected!("avx512vl");
    #[cfg(not(target_arch = "x86_64"))]
    false
}

/// Defines a function that runs a kernel with some instructions, which the processor must have.
macro_rules! runner {
    ($name:ident, $is_present:ident, $features:literal) => {
        #[inline(always)]
        #[allow(unsafe_code, reason = "measured, it makes the factorisation and the Jacobians over 1.4 times as fast")]
        pub(super) fn $name<R>(kernel: impl FnOnce() -> R) -> R {
            #[cfg_attr(target_arch = "x86_64", target_feature(enable = $features))]
            unsafe fn widened<R>(kernel: impl FnOnce() -> R) -> R {
                kernel()
            }
            assert!($is_present(), "the processor lacks the instructions of a kernel");
            // SAFETY: the function's only requirement is these features, which the processor has just reported.
            unsafe { widened(kernel) }
        }
    };
}
runner!(with_avx2, has_avx2, "avx2,fma");
runner!(with_avx512, has_avx512, "avx512f,avx512vl");

#[inline(always)]
pub(crate) fn dispatch<R>(kernel: impl FnOnce(bool) -> R) -> R {
    if has_avx2() {
        return with_avx2(
            #[inline(always)]
            || kernel(true),
        );
    }
    kernel(ALWAYS_FUSED)
}
