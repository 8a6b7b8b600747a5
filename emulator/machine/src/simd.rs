//! Compiles lane loops once for each host vector instruction set, and picks one at run time.
//!
//! A closure written inside a `#[target_feature]` function inherits its features. So an
//! `#[inline(always)]` body wrapped in such a closure is compiled for that instruction set. The body
//! gets a [`Simd`], for the few operations that the optimiser does not find by itself.

#![allow(
    unsafe_code,
    reason = "calls code built for features that are detected at run time"
)]

use std::arch::asm;
use std::arch::x86_64::*;
use std::array::from_fn;
use std::mem::transmute;
use std::sync::LazyLock;

use crate::lanes::{HALF, HalfRow, Row, halves_of, spread};
use crate::number::Half;

#[derive(Clone, Copy)]
pub(crate) enum Tier {
    Portable,
    Avx2,
    Avx512,
}

/// The best tier of this host, or a lower one if `HIPSAN_EMULATOR_SIMD` is `portable` or `avx2`.
pub(crate) static TIER: LazyLock<Tier> = LazyLock::new(|| {
    use std::arch::is_x86_feature_detected as has;
    let limit = std::env::var("HIPSAN_EMULATOR_SIMD").unwrap_or_default();
    let avx2 = has!("avx2") && has!("fma") && has!("bmi1") && has!("bmi2") && has!("f16c");
    let avx512 = has!("avx512f") && has!("avx512vl") && has!("avx512dq") && has!("avx512bw");
    match &*limit {
        _ if !avx2 || limit == "portable" => Tier::Portable,
        _ if !avx512 || limit == "avx2" => Tier::Avx2,
        _ => Tier::Avx512,
    }
});

/// Proof that the host has a tier. It is a constant wherever it is used.
#[derive(Clone, Copy)]
pub(crate) struct Simd(Tier);

impl Simd {
    pub(crate) const PORTABLE: Self = Self(Tier::Portable);

    #[inline]
    #[target_feature(enable = "avx2,f16c")]
    pub(crate) fn avx2() -> Self {
        Self(Tier::Avx2)
    }

    #[inline]
    #[target_feature(enable = "avx512f,avx512dq")]
    pub(crate) fn avx512() -> Self {
        Self(Tier::Avx512)
    }

    /// A word of ones for each set bit, and of zeros for each clear one.
    #[inline(always)]
    pub(crate) fn spread(self, bits: u32) -> HalfRow {
        // SAFETY: the host has the tier, and any bits are valid on both sides of each transmute.
        unsafe {
            match self.0 {
                Tier::Portable => spread(bits),
                Tier::Avx2 => {
                    let singles: [__m256i; 4] = transmute(from_fn::<u32, HALF, _>(|it| 1 << it));
                    let mut words = [_mm256_set1_epi32(bits as i32); 4];
                    for index in 0..4 {
                        let own = _mm256_and_si256(words[index], singles[index]);
                        words[index] = _mm256_cmpeq_epi32(own, singles[index]);
                    }
                    transmute::<[__m256i; 4], HalfRow>(words)
                }
                Tier::Avx512 => transmute::<[__m512i; 2], HalfRow>([
                    _mm512_movm_epi32(bits as u16),
                    _mm512_movm_epi32((bits >> 16) as u16),
                ]),
            }
        }
    }

    /// The highest bit of each word.
    #[inline(always)]
    pub(crate) fn signs(self, words: HalfRow) -> u32 {
        let mut bits = 0;
        // SAFETY: as in `spread`.
        unsafe {
            match self.0 {
                Tier::Portable => (0..HALF).for_each(|lane| bits |= words[lane] >> 31 << lane),
                Tier::Avx2 => {
                    let parts: [__m256; 4] = transmute(words);
                    for (index, part) in parts.into_iter().enumerate() {
                        let mut own = _mm256_movemask_ps(part) as u32;
                        // Or else the optimiser packs the parts first, which takes twice as long.
                        asm!("/* {:e} */", inout(reg) own, options(pure, nomem, nostack, preserves_flags));
                        bits |= own << (8 * index);
                    }
                }
                Tier::Avx512 => {
                    let [low, high]: [__m512i; 2] = transmute(words);
                    bits = u32::from(_mm512_movepi32_mask(low))
                        | u32::from(_mm512_movepi32_mask(high)) << 16;
                }
            }
        }
        bits
    }

    /// A bit for each of 32 lanes, which is set if it passes `test`.
    #[inline(always)]
    pub(crate) fn passing(self, test: impl Fn(usize) -> bool) -> u32 {
        let mut words = [0; HALF];
        for (lane, word) in words.iter_mut().enumerate() {
            *word = u32::from(test(lane)).wrapping_neg();
        }
        self.signs(words)
    }

    /// The lanes of `mask` that pass `test`.
    #[inline(always)]
    pub(crate) fn lanes_where(self, mask: u64, test: impl Fn(usize) -> bool) -> u64 {
        let mut passed = 0;
        for first in halves_of(mask) {
            passed |= u64::from(self.passing(
                #[inline(always)]
                |lane| test(first + lane),
            )) << first;
        }
        passed & mask
    }

    /// Whether `word` is not zero for some lane of `mask`.
    #[inline(always)]
    pub(crate) fn any_of(self, mask: u64, word: impl Fn(usize) -> u32) -> bool {
        self.any(self.union_of(mask, word))
    }

    /// `word` of each lane of `mask`, with the upper half folded onto the lower.
    #[inline(always)]
    pub(crate) fn union_of(self, mask: u64, word: impl Fn(usize) -> u32) -> HalfRow {
        let mut all = [0; HALF];
        self.add_half(&mut all, mask as u32, 0, &word);
        self.add_half(&mut all, (mask >> HALF) as u32, HALF, &word);
        all
    }

    #[inline(always)]
    fn add_half(self, all: &mut HalfRow, bits: u32, first: usize, word: &impl Fn(usize) -> u32) {
        if bits == u32::MAX {
            for (lane, all) in all.iter_mut().enumerate() {
                *all |= word(first + lane);
            }
        } else if bits != 0 {
            let enabled = self.spread(bits);
            for lane in 0..HALF {
                all[lane] |= word(first + lane) & enabled[lane];
            }
        }
    }

    /// Whether some word is not zero.
    #[inline(always)]
    pub(crate) fn any(self, words: HalfRow) -> bool {
        // SAFETY: as in `spread`.
        unsafe {
            match self.0 {
                Tier::Portable => words.iter().fold(0, |all, word| all | word) != 0,
                Tier::Avx2 => {
                    let [a, b, c, d]: [__m256i; 4] = transmute(words);
                    let all = _mm256_or_si256(_mm256_or_si256(a, b), _mm256_or_si256(c, d));
                    _mm256_testz_si256(all, all) == 0
                }
                Tier::Avx512 => {
                    let [low, high]: [__m512i; 2] = transmute(words);
                    let all = _mm512_or_si512(low, high);
                    _mm512_test_epi32_mask(all, all) != 0
                }
            }
        }
    }

    /// Whether each word is `step` more than the one before.
    #[inline(always)]
    pub(crate) fn is_progression(self, words: &HalfRow, step: u32) -> bool {
        // Were these known, the optimiser would treat the first lanes apart.
        let numbers = &std::hint::black_box(&Row::NUMBERS).half(0);
        !self.any_of(u32::MAX.into(), |lane| {
            words[lane].wrapping_sub(numbers[lane].wrapping_mul(step)) ^ words[0]
        })
    }

    /// Each lane gets the word of the one before, and the first gets `first`.
    #[inline(always)]
    pub(crate) fn shift_up(self, words: HalfRow, first: u32) -> HalfRow {
        // SAFETY: as in `spread`.
        unsafe {
            match self.0 {
                Tier::Portable => from_fn(|lane| lane.checked_sub(1).map_or(first, |it| words[it])),
                Tier::Avx2 => {
                    let mut parts: [__m256i; 4] = transmute(words);
                    let mut before = _mm256_set1_epi32(first as i32);
                    for part in &mut parts {
                        let between = _mm256_permute2x128_si256::<0x21>(before, *part);
                        before = *part;
                        *part = _mm256_alignr_epi8::<12>(before, between);
                    }
                    transmute::<[__m256i; 4], HalfRow>(parts)
                }
                Tier::Avx512 => {
                    let [low, high]: [__m512i; 2] = transmute(words);
                    transmute::<[__m512i; 2], HalfRow>([
                        _mm512_alignr_epi32::<15>(low, _mm512_set1_epi32(first as i32)),
                        _mm512_alignr_epi32::<15>(high, low),
                    ])
                }
            }
        }
    }

    /// Singles for the bits of halves.
    #[inline(always)]
    pub(crate) fn widen(self, halves: [u16; 16]) -> [f32; 16] {
        // SAFETY: as in `spread`.
        unsafe {
            match self.0 {
                Tier::Portable => halves.map(|bits| Half::widen(bits.into())),
                Tier::Avx2 => {
                    let [low, high]: [__m128i; 2] = transmute(halves);
                    transmute::<[__m256; 2], [f32; 16]>([
                        _mm256_cvtph_ps(low),
                        _mm256_cvtph_ps(high),
                    ])
                }
                Tier::Avx512 => {
                    transmute::<__m512, [f32; 16]>(_mm512_cvtph_ps(
                        transmute::<[u16; 16], __m256i>(halves),
                    ))
                }
            }
        }
    }

    /// Takes the lanes of `bits` from `new`.
    #[inline(always)]
    pub(crate) fn blend(self, old: &mut HalfRow, new: HalfRow, bits: u32) {
        if bits == u32::MAX {
            *old = new;
            return;
        }
        if let Tier::Avx2 = self.0 {
            // SAFETY: the host has the tier.
            return unsafe { blend_avx2(old, new, bits) };
        }
        let mut blended = self.spread(bits);
        for lane in 0..HALF {
            blended[lane] = old[lane] ^ (old[lane] ^ new[lane]) & blended[lane];
        }
        *old = blended;
    }

    /// Makes one instruction of each vector, as a volatile store would, but without a copy on the stack.
    ///
    /// # Safety
    /// `to` is writable. It need not be aligned.
    #[inline(always)]
    pub(crate) unsafe fn store(self, to: *mut HalfRow, words: HalfRow) {
        macro_rules! by_parts {
            ($feature:literal, $vector:ty, $class:ident, $move:literal) => {{
                #[inline]
                #[target_feature(enable = $feature)]
                unsafe fn store(to: *mut $vector, words: HalfRow) {
                    const PARTS: usize = size_of::<HalfRow>() / size_of::<$vector>();
                    // SAFETY: each part lies within `to`, and any bits make a vector.
                    unsafe {
                        for (index, part) in transmute::<HalfRow, [$vector; PARTS]>(words).into_iter().enumerate() {
                            asm!(concat!($move, " [{}], {}"), in(reg) to.add(index), in($class) part, options(nostack, preserves_flags));
                        }
                    }
                }
                store(to.cast(), words)
            }};
        }
        // SAFETY: the host has the tier, and the rest is the caller's promise.
        unsafe {
            match self.0 {
                Tier::Portable => by_parts!("sse2", __m128i, xmm_reg, "movups"),
                Tier::Avx2 => by_parts!("avx", __m256i, ymm_reg, "vmovups"),
                Tier::Avx512 => by_parts!("avx512f", __m512i, zmm_reg, "vmovups"),
            }
        }
    }
}

/// Left to itself the optimiser makes masked stores, which some of AMD's processors are very slow at.
#[inline]
#[target_feature(enable = "avx2")]
fn blend_avx2(old: &mut HalfRow, new: HalfRow, bits: u32) {
    // SAFETY: any bits are valid on both sides of each transmute, and the assembly is empty.
    unsafe {
        let [mut parts, new] = [*old, new].map(|it| transmute::<HalfRow, [__m256; 4]>(it));
        let to_signs: [__m256i; 4] = transmute(from_fn::<u32, HALF, _>(|it| 31 - it as u32));
        for index in 0..4 {
            let signs = _mm256_sllv_epi32(_mm256_set1_epi32(bits as i32), to_signs[index]);
            parts[index] = _mm256_blendv_ps(parts[index], new[index], _mm256_castsi256_ps(signs));
            asm!("/* {} */", inout(ymm_reg) parts[index], options(pure, nomem, nostack, preserves_flags));
        }
        *old = transmute::<[__m256; 4], HalfRow>(parts);
    }
}

/// Words as the host's vectors. A choice between two of these stays in registers, unlike one between arrays.
#[derive(Clone, Copy)]
pub(crate) struct Vector([__m512i; 2]);

impl Vector {
    #[inline(always)]
    pub(crate) fn of(words: &HalfRow) -> Self {
        // SAFETY: any bits are valid on both sides.
        Self(unsafe { transmute::<HalfRow, [__m512i; 2]>(*words) })
    }

    #[inline(always)]
    pub(crate) fn words(self) -> HalfRow {
        // SAFETY: likewise.
        unsafe { transmute(self.0) }
    }
}

/// Defines a function that boxes a closure, as the host's best instruction set has it.
macro_rules! multiversion {
    ($(#[$doc:meta])* fn $name:ident($($argument:ident: $type:ty),*) $(-> $result:ty)? as $boxed:ty) => {
        $(#[$doc])*
        #[allow(unsafe_code, reason = "calls code built for features that are detected at run time")]
        pub(super) fn $name(
            body: impl Fn($crate::simd::Simd, $($type),*) $(-> $result)? + Send + Sync + 'static
        ) -> $boxed {
            use $crate::simd::{Simd, TIER, Tier};

            #[target_feature(enable = "avx2,fma,bmi1,bmi2,f16c")]
            fn avx2(body: impl Fn(Simd, $($type),*) $(-> $result)? + Send + Sync + 'static) -> $boxed {
                Box::new(move |$($argument),*| body(Simd::avx2(), $($argument),*))
            }

            #[target_feature(enable = "avx2,fma,bmi1,bmi2,f16c,avx512f,avx512vl,avx512dq,avx512bw")]
            fn avx512(body: impl Fn(Simd, $($type),*) $(-> $result)? + Send + Sync + 'static) -> $boxed {
                Box::new(move |$($argument),*| body(Simd::avx512(), $($argument),*))
            }

            match *TIER {
                Tier::Portable => Box::new(move |$($argument),*| body(Simd::PORTABLE, $($argument),*)),
                // SAFETY: `TIER` is only `Avx2` when the host has these features.
                Tier::Avx2 => unsafe { avx2(body) },
                // SAFETY: `TIER` is only `Avx512` when the host has these features.
                Tier::Avx512 => unsafe { avx512(body) },
            }
        }
    };
}
pub(crate) use multiversion;

/// Defines a function of plain loops that runs as the host's best instruction set has it. Its callers
/// leave the first argument out.
macro_rules! vectorised {
    ($(#[$doc:meta])* $visibility:vis fn $name:ident$(<$life:lifetime>)?($simd:ident, $($argument:ident: $type:ty),*) -> $result:ty $body:block) => {
        $(#[$doc])*
        #[allow(unsafe_code, reason = "calls code built for features that are detected at run time")]
        #[inline(always)]
        $visibility fn $name$(<$life>)?($($argument: $type),*) -> $result {
            use $crate::simd::{Simd, TIER, Tier};

            #[inline(always)]
            fn body$(<$life>)?($simd: Simd, $($argument: $type),*) -> $result $body

            #[inline(never)]
            fn portable$(<$life>)?($($argument: $type),*) -> $result {
                body(Simd::PORTABLE, $($argument),*)
            }

            #[inline(never)]
            #[target_feature(enable = "avx2,fma,bmi1,bmi2,f16c")]
            fn avx2$(<$life>)?($($argument: $type),*) -> $result {
                body(Simd::avx2(), $($argument),*)
            }

            #[inline(never)]
            #[target_feature(enable = "avx2,fma,bmi1,bmi2,f16c,avx512f,avx512vl,avx512dq,avx512bw")]
            fn avx512$(<$life>)?($($argument: $type),*) -> $result {
                body(Simd::avx512(), $($argument),*)
            }

            match *TIER {
                Tier::Portable => portable($($argument),*),
                // SAFETY: `TIER` is only `Avx2` when the host has these features.
                Tier::Avx2 => unsafe { avx2($($argument),*) },
                // SAFETY: `TIER` is only `Avx512` when the host has these features.
                Tier::Avx512 => unsafe { avx512($($argument),*) },
            }
        }
    };
}
pub(crate) use vectorised;
