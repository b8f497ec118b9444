//! Runs a kernel with wider vector instructions than the build assumes, so that one binary serves every processor.
//!
//! Rust never fuses or reorders floating-point operations, so every width gives the same bits. Only code that is
//! inlined into the kernel gains.

/// Evaluates an expression, whose functions should be marked `#[inline(always)]`, with AVX2 if the processor has it.
///
/// With `widest` in front it may use AVX-512 too. That compiles it once more, and pays only on rows of eight numbers.
macro_rules! widely {
    (widest $kernel:expr) => {
        $crate::math::wide::dispatch::<true, _>(
            #[inline(always)]
            || $kernel,
        )
    };
    ($kernel:expr) => {
        $crate::math::wide::dispatch::<false, _>(
            #[inline(always)]
            || $kernel,
        )
    };
}
pub(crate) use widely;

#[inline(always)]
#[allow(unsafe_code, reason = "measured, it makes the factorisation 1.7 times and the Jacobians 1.4 times as fast")]
pub(crate) fn dispatch<const WIDEST: bool, R>(kernel: impl FnOnce() -> R) -> R {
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
        if WIDEST
            && is_x86_feature_detected!("avx512f")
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
