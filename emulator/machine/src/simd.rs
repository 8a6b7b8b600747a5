//! Compiles lane loops once for each host vector instruction set, and picks one at run time.
//!
//! A closure written inside a `#[target_feature]` function inherits its features. So an
//! `#[inline(always)]` body wrapped in such a closure is compiled for that instruction set.

#![allow(
    unsafe_code,
    reason = "calls code built for features that are detected at run time"
)]

use std::sync::LazyLock;

use crate::fault::Step;
use crate::isa::{Context, Execute, Inputs, LaneLoop, Output};
use crate::wave::Wave;

#[derive(Clone, Copy)]
enum Tier {
    Portable,
    #[cfg(target_arch = "x86_64")]
    Avx2,
    #[cfg(target_arch = "x86_64")]
    Avx512,
}

/// The best tier of this host, or a lower one if `HIPSAN_EMULATOR_SIMD` is `portable` or `avx2`.
static TIER: LazyLock<Tier> = LazyLock::new(|| {
    #[cfg(target_arch = "x86_64")]
    {
        use std::arch::is_x86_feature_detected as has;
        let limit = std::env::var("HIPSAN_EMULATOR_SIMD").unwrap_or_default();
        if limit != "portable" && has!("avx2") && has!("fma") && has!("bmi1") && has!("bmi2") {
            let avx512 =
                has!("avx512f") && has!("avx512vl") && has!("avx512dq") && has!("avx512bw");
            return if avx512 && limit != "avx2" {
                Tier::Avx512
            } else {
                Tier::Avx2
            };
        }
    }
    Tier::Portable
});

macro_rules! multiversion {
    ($(#[$doc:meta])* $name:ident: Fn($a:ty, $b:ty) $(-> $result:ty)? as $boxed:ty) => {
        $(#[$doc])*
        pub(crate) fn $name(body: impl Fn($a, $b) $(-> $result)? + Send + Sync + 'static) -> $boxed {
            #[cfg(target_arch = "x86_64")]
            #[target_feature(enable = "avx2,fma,bmi1,bmi2")]
            fn avx2(body: impl Fn($a, $b) $(-> $result)? + Send + Sync + 'static) -> $boxed {
                Box::new(move |a, b| body(a, b))
            }

            #[cfg(target_arch = "x86_64")]
            #[target_feature(enable = "avx2,fma,bmi1,bmi2,avx512f,avx512vl,avx512dq,avx512bw")]
            fn avx512(body: impl Fn($a, $b) $(-> $result)? + Send + Sync + 'static) -> $boxed {
                Box::new(move |a, b| body(a, b))
            }

            match *TIER {
                Tier::Portable => Box::new(body),
                // SAFETY: `TIER` is only `Avx2` when the host has these features.
                #[cfg(target_arch = "x86_64")]
                Tier::Avx2 => unsafe { avx2(body) },
                // SAFETY: `TIER` is only `Avx512` when the host has these features.
                #[cfg(target_arch = "x86_64")]
                Tier::Avx512 => unsafe { avx512(body) },
            }
        }
    };
}

multiversion! {
    /// Boxes the body of a whole instruction.
    instruction: Fn(&mut Wave, &mut Context<'_, '_>) -> Step as Execute
}

multiversion! {
    /// Boxes the arithmetic of a vector instruction.
    lane_loop: Fn(&Inputs<'_>, &mut Output) as LaneLoop
}
