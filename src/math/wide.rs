//! Runs a kernel with the widest vector instructions that the processor has, so that one binary serves them all.
//!
//! Rust never fuses or reorders floating-point operations, so every width gives the same bits. Only code that is
//! inlined into the kernel gains.

/// Evaluates an expression, whose functions should be marked `#[inline(always)]`, with the widest instructions.
macro_rules! widely {
    ($kernel:expr) => {
        $crate::math::wide::dispatch(
            #[inline(always)]
            || $kernel,
        )
    };
}
pub(crate) use widely;

#[inline(always)]
#[allow(unsafe_code, reason = "measured with AVX-512, it makes a step's Jacobians 1.4 times as fast")]
pub(crate) fn dispatch<R>(kernel: impl FnOnce() -> R) -> R {
    #[cfg(target_arch = "x86_64")]
    {
        #[target_feature(enable = "avx512f,avx512vl,avx512dq")]
        fn with_avx512<R>(kernel: impl FnOnce() -> R) -> R {
            kernel()
        }
        #[target_feature(enable = "avx2")]
        fn with_avx2<R>(kernel: impl FnOnce() -> R) -> R {
            kernel()
        }
        if is_x86_feature_detected!("avx512f")
            && is_x86_feature_detected!("avx512vl")
            && is_x86_feature_detected!("avx512dq")
        {
            // SAFETY: the function's only requirement is these features, which the processor has just reported.
            return unsafe { with_avx512(kernel) };
        }
        if is_x86_feature_detected!("avx2") {
            // SAFETY: as above.
            return unsafe { with_avx2(kernel) };
        }
    }
    kernel()
}
