//! Compiles lane loops once for each host vector instruction set, and picks one at run time.
//!
//! A closure written inside a `#[target_feature]` function inherits its features. So an
//! `#[inline(always)]` body wrapped in such a closure is compiled for that instruction set.

use std::sync::LazyLock;

use crate::lanes::{LANES, Row, difference_from_fill, has_fill, lanes_where};

#[derive(Clone, Copy)]
pub(crate) enum Tier {
    Portable,
    #[cfg(target_arch = "x86_64")]
    Avx2,
    #[cfg(target_arch = "x86_64")]
    Avx512,
}

/// The best tier of this host, or a lower one if `HIPSAN_EMULATOR_SIMD` is `portable` or `avx2`.
pub(crate) static TIER: LazyLock<Tier> = LazyLock::new(|| {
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

/// Defines a function that boxes a closure, as the host's best instruction set has it.
macro_rules! multiversion {
    ($(#[$doc:meta])* fn $name:ident($($argument:ident: $type:ty),*) $(-> $result:ty)? as $boxed:ty) => {
        $(#[$doc])*
        #[allow(unsafe_code, reason = "calls code built for features that are detected at run time")]
        pub(super) fn $name(body: impl Fn($($type),*) $(-> $result)? + Send + Sync + 'static) -> $boxed {
            use $crate::simd::{TIER, Tier};

            #[cfg(target_arch = "x86_64")]
            #[target_feature(enable = "avx2,fma,bmi1,bmi2")]
            fn avx2(body: impl Fn($($type),*) $(-> $result)? + Send + Sync + 'static) -> $boxed {
                Box::new(move |$($argument),*| body($($argument),*))
            }

            #[cfg(target_arch = "x86_64")]
            #[target_feature(enable = "avx2,fma,bmi1,bmi2,avx512f,avx512vl,avx512dq,avx512bw")]
            fn avx512(body: impl Fn($($type),*) $(-> $result)? + Send + Sync + 'static) -> $boxed {
                Box::new(move |$($argument),*| body($($argument),*))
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
pub(crate) use multiversion;

/// Defines a function of plain loops that runs as the host's best instruction set has it.
macro_rules! vectorised {
    ($(#[$doc:meta])* fn $name:ident($($argument:ident: $type:ty),*) -> $result:ty $body:block) => {
        $(#[$doc])*
        #[allow(unsafe_code, reason = "calls code built for features that are detected at run time")]
        pub(crate) fn $name($($argument: $type),*) -> $result {
            #[inline(always)]
            fn portable($($argument: $type),*) -> $result $body

            #[cfg(target_arch = "x86_64")]
            #[target_feature(enable = "avx2,fma,bmi1,bmi2")]
            fn avx2($($argument: $type),*) -> $result {
                portable($($argument),*)
            }

            #[cfg(target_arch = "x86_64")]
            #[target_feature(enable = "avx2,fma,bmi1,bmi2,avx512f,avx512vl,avx512dq,avx512bw")]
            fn avx512($($argument: $type),*) -> $result {
                portable($($argument),*)
            }

            match *TIER {
                Tier::Portable => portable($($argument),*),
                // SAFETY: `TIER` is only `Avx2` when the host has these features.
                #[cfg(target_arch = "x86_64")]
                Tier::Avx2 => unsafe { avx2($($argument),*) },
                // SAFETY: `TIER` is only `Avx512` when the host has these features.
                #[cfg(target_arch = "x86_64")]
                Tier::Avx512 => unsafe { avx512($($argument),*) },
            }
        }
    };
}

vectorised! {
    /// Of `lanes` whose lower neighbour is among them too: those with the same address as it, and
    /// those `stride` bytes further on whose `size` bytes cross no multiple of `stride`.
    fn steps(addresses: &[u64; LANES], lanes: u64, stride: u64, size: u64) -> [u64; 2] {
        let mut steps = [1; LANES];
        for lane in 1..LANES {
            steps[lane] = addresses[lane].wrapping_sub(addresses[lane - 1]);
        }
        let paired = lanes & lanes << 1;
        let fits = |lane: usize| (addresses[lane] & (stride - 1)) + size <= stride;
        [
            lanes_where(paired, |lane| steps[lane] == 0),
            lanes_where(paired, |lane| (steps[lane] == stride) & fits(lane)),
        ]
    }
}

vectorised! {
    /// Those of `lanes` in which one of `rows` has a byte that fresh memory holds, and those in
    /// which one has nothing else.
    fn lanes_with_fill(rows: &[Row], lanes: u64) -> [u64; 2] {
        let mut found = [0; 2];
        for row in rows {
            found[0] |= lanes_where(lanes, |lane| has_fill(row[lane]));
            found[1] |= lanes_where(lanes, |lane| difference_from_fill(row[lane]) == 0);
        }
        found
    }
}

vectorised! {
    /// Those of `lanes` whose address is among the `size` from `start` on, and those of them in which
    /// it is not that of a word.
    fn lanes_in(addresses: &[u64; LANES], lanes: u64, start: u64, size: u64) -> [u64; 2] {
        let inside = lanes_where(lanes, |lane| addresses[lane].wrapping_sub(start) < size);
        [inside, lanes_where(inside, |lane| addresses[lane] & 3 != 0)]
    }
}

vectorised! {
    /// Those of `lanes` whose addresses lie at most `last_offset` after `start`.
    fn lanes_within(lanes: u64, addresses: &[u64; LANES], start: u64, last_offset: u64) -> u64 {
        lanes_where(lanes, |lane| addresses[lane].wrapping_sub(start) <= last_offset)
    }
}
