//! A whole wave's access to one stretch of memory, with one test of its range.
//!
//! Other threads may be using global memory. Each volatile access here is one instruction of the
//! host's, or several for whole vectors, and on x86-64 none of them tears an aligned word of up to 8
//! bytes. They are ordered like the atomic ones in `global`.

#![allow(unsafe_code, reason = "dereferences addresses after a check")]

use std::arch::x86_64::{__m512i, _MM_HINT_T0, _mm_prefetch};
use std::marker::PhantomData;
use std::mem::transmute;
use std::sync::atomic::{AtomicU32, Ordering, fence};

use crate::lanes::{HALF, HalfRow, Row, lanes_of};
use crate::simd::{Simd, vectorised};

/// Less than 4 GiB that a wave may load from, and store to if it has asked for that.
pub(crate) struct Window<'a> {
    /// As the wave knows it.
    pub(crate) start: u64,
    host: *mut u8,
    length: u32,
    memory: PhantomData<&'a mut [u8]>,
}

impl<'a> Window<'a> {
    /// The offset of a lane that lies in no window.
    pub(crate) const OUTSIDE: u32 = u32::MAX;

    #[inline(always)]
    pub(super) fn of_bytes(start: u64, bytes: &'a mut [u8]) -> Self {
        Self {
            start,
            host: bytes.as_mut_ptr(),
            length: bytes.len() as u32,
            memory: PhantomData,
        }
    }

    /// The part of `mapped` that is near `address`, which lies in it.
    ///
    /// # Safety
    /// `mapped` stays so for `'a`, and is writable if anything is stored.
    #[inline(always)]
    pub(super) unsafe fn around(address: u64, mapped: std::ops::Range<u64>) -> Self {
        let start = mapped.start.max(address.saturating_sub(1 << 31));
        Self {
            start,
            host: start as *mut u8,
            length: (mapped.end - start).min(u32::MAX.into()) as u32,
            memory: PhantomData,
        }
    }

    #[inline(always)]
    pub(super) fn addresses(&self) -> std::ops::Range<u64> {
        self.start..self.start + u64::from(self.length)
    }

    #[inline(always)]
    pub(crate) fn has(&self, address: u64, length: usize) -> bool {
        self.bytes_at(address, length).is_some()
    }

    /// The host's address of `length` bytes, if they are all inside.
    #[inline(always)]
    fn bytes_at(&self, address: u64, length: usize) -> Option<*mut u8> {
        let (offset, last) = (
            address.wrapping_sub(self.start),
            u64::from(self.length).checked_sub(length as u64)?,
        );
        (offset <= last).then(|| self.host.wrapping_add(offset as usize))
    }

    /// Stores the first `halves` of `row` at `address`. Says whether that is inside.
    #[inline(always)]
    pub(crate) fn store_words(&self, simd: Simd, address: u64, row: &Row, halves: usize) -> bool {
        let Some(start) = self.bytes_at(address, halves * size_of::<HalfRow>()) else {
            return false;
        };
        fence(Ordering::Release);
        for half in 0..halves {
            let at = start.wrapping_add(half * size_of::<HalfRow>());
            // SAFETY: they are inside.
            unsafe { simd.store(at.cast(), *row.half(half)) };
            look_ahead(at, size_of::<HalfRow>());
        }
        true
    }

    /// The reverse. If `is_uniform`, all lanes get the first word.
    #[inline(always)]
    pub(crate) fn load_words(
        &self,
        address: u64,
        is_uniform: bool,
        row: &mut Row,
        halves: usize,
    ) -> bool {
        let length = if is_uniform {
            4
        } else {
            halves * size_of::<HalfRow>()
        };
        let Some(start) = self.bytes_at(address, length) else {
            return false;
        };
        if is_uniform {
            // SAFETY: it is inside.
            let word = unsafe { read(start) };
            for half in 0..halves {
                *row.half_mut(half) = [word; HALF];
            }
        } else {
            for half in 0..halves {
                let at = start.wrapping_add(half * size_of::<HalfRow>());
                // SAFETY: they are inside.
                *row.half_mut(half) = unsafe { read_half(at) };
                look_ahead(at, size_of::<HalfRow>());
            }
        }
        fence(Ordering::Acquire);
        true
    }

    #[inline(always)]
    pub(crate) fn read_words<const SIZE: usize, const WORDS: usize>(
        &self,
        address: u64,
    ) -> Option<[u32; WORDS]> {
        // SAFETY: they are inside.
        let words = unsafe { read_lane::<SIZE, WORDS>(self.bytes_at(address, SIZE)?) };
        fence(Ordering::Acquire);
        Some(words)
    }

    #[inline(always)]
    pub(super) fn holds(&self, simd: Simd, offsets: &Row, lanes: u64, size: usize) -> bool {
        let Some(last) = self.last_offset(size) else {
            return false;
        };
        !simd.any_of(lanes, |lane| offsets[lane].saturating_sub(last))
    }

    /// The last at which `size` bytes fit.
    #[inline(always)]
    pub(crate) fn last_offset(&self, size: usize) -> Option<u32> {
        self.length.checked_sub(size as u32)
    }
}

/// Calls `$function::<SIZE, WORDS>` for each half of the wave that has lanes.
macro_rules! by_halves {
    ($function:ident, $simd:expr, $window:expr, $offsets:expr, $lanes:expr, $size:expr, $rows:expr) => {
        for half in 0..2 {
            let (at, lanes) = (
                ($window.host, $offsets.half(half)),
                ($lanes >> (half * HALF)) as u32,
            );
            match $size {
                _ if lanes == 0 => {}
                4 => $function::<4, 1>($simd, at, lanes, $rows, half),
                1 => $function::<1, 1>($simd, at, lanes, $rows, half),
                2 => $function::<2, 1>($simd, at, lanes, $rows, half),
                8 => $function::<8, 2>($simd, at, lanes, $rows, half),
                12 => $function::<12, 3>($simd, at, lanes, $rows, half),
                16 => $function::<16, 4>($simd, at, lanes, $rows, half),
                _ => return false,
            }
        }
    };
}

vectorised! {
    /// Loads `size` bytes for each of `lanes` into its words of `rows`, extended with zeros. If one of
    /// them leaves the window, it does nothing and returns false.
    pub(crate) fn load(simd, window: &Window<'_>, offsets: &Row, lanes: u64, size: usize, rows: &mut [Row]) -> bool {
        if !window.holds(simd, offsets, lanes, size) {
            return false;
        }
        // SAFETY: the window holds these lanes.
        unsafe { by_halves!(load_half, simd, window, offsets, lanes, size, rows) };
        fence(Ordering::Acquire);
        true
    }
}

vectorised! {
    /// The reverse of [`load`]. Where lanes overlap, the highest one wins.
    pub(crate) fn store(simd, window: &Window<'_>, offsets: &Row, lanes: u64, size: usize, rows: &[Row]) -> bool {
        if !window.holds(simd, offsets, lanes, size) {
            return false;
        }
        fence(Ordering::Release);
        // SAFETY: the window holds these lanes.
        unsafe { by_halves!(store_half, simd, window, offsets, lanes, size, rows) };
        true
    }
}

vectorised! {
    /// Adds each lane's word atomically, lowest lane first, and leaves the old ones in `old`. If one of
    /// them leaves the window or is misaligned, it does nothing and returns false.
    pub(crate) fn add_words(simd, window: &Window<'_>, offsets: &Row, lanes: u64, words: &Row, old: &mut Row) -> bool {
        let skew = window.host.addr() as u32;
        if !window.holds(simd, offsets, lanes, 4) || simd.any_of(lanes, |lane| offsets[lane].wrapping_add(skew) % 4) {
            return false;
        }
        for lane in lanes_of(lanes) {
            // SAFETY: the word is inside, and aligned.
            let word = unsafe { AtomicU32::from_ptr(window.host.add(offsets[lane] as usize).cast()) };
            old[lane] = word.fetch_add(words[lane], Ordering::SeqCst);
        }
        true
    }
}

/// Fetches what later waves are likely to want. The host's own guesses come too late, with so much
/// done between two accesses.
#[inline(always)]
fn look_ahead(at: *const u8, length: usize) {
    for line in (0..length).step_by(64) {
        // SAFETY: any address may be prefetched.
        unsafe { _mm_prefetch::<_MM_HINT_T0>(at.wrapping_add(4 * length + line).cast()) }
    }
}

#[derive(Clone, Copy)]
#[repr(C, packed)]
struct Unaligned<T>(T);

/// # Safety
/// A `T` at `at` is readable.
#[inline(always)]
unsafe fn read<T: Copy>(at: *const u8) -> T {
    // SAFETY: the caller's promise.
    unsafe { at.cast::<Unaligned<T>>().read_volatile().0 }
}

/// # Safety
/// 32 words at `at` are readable.
#[inline(always)]
unsafe fn read_half(at: *const u8) -> HalfRow {
    // SAFETY: the caller's promise, and any bits make words.
    unsafe { transmute::<[__m512i; 2], HalfRow>([read(at), read(at.add(64))]) }
}

/// # Safety
/// A `T` at `at` is writable.
#[inline(always)]
unsafe fn write<T: Copy>(at: *mut u8, value: T) {
    // SAFETY: the caller's promise.
    unsafe { at.cast::<Unaligned<T>>().write_volatile(Unaligned(value)) }
}

/// # Safety
/// `SIZE` bytes at `at` are readable.
#[inline(always)]
unsafe fn read_lane<const SIZE: usize, const WORDS: usize>(at: *const u8) -> [u32; WORDS] {
    let mut words = [0; WORDS];
    // SAFETY: each read lies within `SIZE` bytes.
    unsafe {
        match SIZE {
            1 => words[0] = read::<u8>(at).into(),
            2 => words[0] = read::<u16>(at).into(),
            8 | 16 | 32 | 64 => {
                for (index, pair) in words.as_chunks_mut().0.iter_mut().enumerate() {
                    *pair = crate::lanes::split(read(at.add(8 * index)));
                }
            }
            _ => (0..WORDS).for_each(|word| words[word] = read(at.add(4 * word))),
        }
    }
    words
}

/// # Safety
/// `SIZE` bytes at `at` are writable.
#[inline(always)]
unsafe fn write_lane<const SIZE: usize, const WORDS: usize>(at: *mut u8, words: [u32; WORDS]) {
    // SAFETY: each write lies within `SIZE` bytes.
    unsafe {
        match SIZE {
            1 => write(at, words[0] as u8),
            2 => write(at, words[0] as u16),
            8 | 16 => {
                for (index, &[low, high]) in words.as_chunks().0.iter().enumerate() {
                    write(at.add(8 * index), crate::lanes::join(low, high));
                }
            }
            _ => (0..WORDS).for_each(|word| write(at.add(4 * word), words[word])),
        }
    }
}

/// Whether all 32 lanes take part, and each one's bytes follow those of the one before.
#[inline(always)]
fn is_dense<const SIZE: usize>(simd: Simd, offsets: &HalfRow, lanes: u32) -> bool {
    lanes == u32::MAX
        && offsets[0].checked_add((SIZE * (HALF - 1)) as u32) == Some(offsets[HALF - 1])
        && simd.is_progression(offsets, SIZE as u32)
}

/// # Safety
/// `SIZE` bytes are readable at the offset of each of `lanes`, of which there is one.
#[inline(always)]
unsafe fn load_half<const SIZE: usize, const WORDS: usize>(
    simd: Simd,
    (host, offsets): (*mut u8, &HalfRow),
    lanes: u32,
    rows: &mut [Row],
    half: usize,
) {
    let (rows, first) = (
        &mut rows[..WORDS],
        offsets[lanes.trailing_zeros() as usize % HALF],
    );
    let at = |offset: u32| host.wrapping_add(offset as usize);
    if is_dense::<SIZE>(simd, offsets, lanes) {
        look_ahead(at(first), SIZE * HALF);
        let mut values = [[0u32; WORDS]; HALF];
        // SAFETY: these are the lanes' bytes, and `values` has as many.
        unsafe {
            match SIZE {
                1 => {
                    values = at(first)
                        .cast::<[u8; HALF]>()
                        .read()
                        .map(|it| [it.into(); WORDS])
                }
                2 => {
                    values = transmute::<__m512i, [u16; HALF]>(read(at(first)))
                        .map(|it| [it.into(); WORDS])
                }
                _ => {
                    for part in 0..2 * WORDS {
                        let to = values.as_mut_ptr().cast::<__m512i>().add(part);
                        to.write_unaligned(read(at(first).add(64 * part)));
                    }
                }
            }
        }
        for (word, row) in rows.iter_mut().enumerate() {
            for (to, values) in row.half_mut(half).iter_mut().zip(&values) {
                *to = values[word];
            }
        }
    } else if SIZE > 4 && is_dense::<4>(simd, offsets, lanes) {
        // Each lane reads its neighbours' words too, as in a stencil.
        for (word, row) in rows.iter_mut().enumerate() {
            // SAFETY: these are the lanes' bytes.
            *row.half_mut(half) = unsafe { read_half(at(first).add(4 * word)) };
        }
    } else if offsets[lanes.ilog2() as usize] == first
        && !simd.any_of(lanes.into(), |lane| offsets[lane % HALF] ^ first)
    {
        // SAFETY: it is the first lane's.
        let words = unsafe { read_lane::<SIZE, WORDS>(at(first)) };
        for (row, word) in rows.iter_mut().zip(words) {
            simd.blend(row.half_mut(half), [word; HALF], lanes);
        }
    } else {
        each_lane(
            lanes,
            #[inline(always)]
            |lane| {
                // SAFETY: the caller's promise.
                let words = unsafe { read_lane::<SIZE, WORDS>(at(offsets[lane])) };
                for (row, word) in rows.iter_mut().zip(words) {
                    row.half_mut(half)[lane] = word;
                }
            },
        );
    }
}

/// # Safety
/// `SIZE` bytes are writable at the offset of each of `lanes`.
#[inline(always)]
unsafe fn store_half<const SIZE: usize, const WORDS: usize>(
    simd: Simd,
    (host, offsets): (*mut u8, &HalfRow),
    lanes: u32,
    rows: &[Row],
    half: usize,
) {
    let rows = &rows[..WORDS];
    let at = |lane: usize| host.wrapping_add(offsets[lane] as usize);
    let words =
        |lane: usize| std::array::from_fn::<_, WORDS, _>(|word| rows[word].half(half)[lane]);
    if SIZE >= 4 && is_dense::<SIZE>(simd, offsets, lanes) {
        let mut values = [[0u32; WORDS]; HALF];
        for (lane, to) in values.iter_mut().enumerate() {
            *to = words(lane);
        }
        for (part, words) in values.as_flattened().as_chunks().0.iter().enumerate() {
            // SAFETY: these are the lanes' bytes.
            unsafe { simd.store(at(0).cast::<HalfRow>().add(part), *words) }
        }
    } else {
        each_lane(
            lanes,
            #[inline(always)]
            // SAFETY: the caller's promise.
            |lane| unsafe { write_lane::<SIZE, WORDS>(at(lane), words(lane)) },
        );
    }
}

/// Lowest first.
#[inline(always)]
fn each_lane(lanes: u32, mut visit: impl FnMut(usize)) {
    if lanes == u32::MAX {
        for lane in 0..HALF {
            visit(lane);
        }
    } else {
        for lane in lanes_of(lanes.into()) {
            visit(lane % HALF);
        }
    }
}
