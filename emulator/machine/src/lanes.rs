//! One vector register, and masks of its lanes.
//!
//! Everything here is a plain loop, inlined into its caller so that it is vectorised with the
//! caller's instruction set (see `simd`).

use std::ops::{Deref, DerefMut};

/// Lanes in the widest wave. A wave of 32 never enables the upper half.
pub(crate) const LANES: usize = 64;
pub(crate) const HALF: usize = LANES / 2;

/// What memory and registers hold before they are written. As a pointer it is wild, and as a float
/// it is ordinary, so that computing on idle lanes does not slow the host down.
pub(crate) const FRESH_BYTE: u8 = 0xbe;
pub(crate) const FRESH_WORD: u32 = u32::from_ne_bytes([FRESH_BYTE; 4]);

/// What device memory holds instead under the init check, which must tell it from what the host
/// writes through a pointer. No `memset` makes it, and each byte is within a bit of [`FRESH_BYTE`].
pub(crate) const TRACKED_WORD: u32 = 0xbebf_bebf;

/// Zero in each byte that fresh memory of either kind may hold.
#[inline(always)]
pub(crate) fn difference_from_fill(word: u32) -> u32 {
    (word ^ FRESH_WORD) & !0x0101_0101
}

/// Whether `word` has any such byte.
#[inline(always)]
pub(crate) fn has_fill(word: u32) -> bool {
    let difference = difference_from_fill(word);
    difference.wrapping_sub(0x0101_0101) & !difference & 0x8080_8080 != 0
}

/// One 32-bit value for each of 32 lanes.
pub(crate) type HalfRow = [u32; HALF];

/// One 32-bit value for each lane.
#[derive(Clone, Copy, PartialEq)]
#[repr(align(64))]
pub(crate) struct Row(pub(crate) [u32; LANES]);

impl Row {
    pub(crate) const FRESH: Self = Self([FRESH_WORD; LANES]);
    pub(crate) const ZERO: Self = Self([0; LANES]);
    /// Each lane's own.
    pub(crate) const NUMBERS: Self = {
        let (mut row, mut lane) = (Self::ZERO, 0);
        while lane < LANES {
            row.0[lane] = lane as u32;
            lane += 1;
        }
        row
    };

    #[inline(always)]
    pub(crate) fn from_fn(mut value: impl FnMut(usize) -> u32) -> Self {
        let mut row = Self::ZERO;
        for (lane, slot) in row.iter_mut().enumerate() {
            *slot = value(lane);
        }
        row
    }

    #[inline(always)]
    pub(crate) fn half(&self, index: usize) -> &HalfRow {
        &self.0.as_chunks().0[index % 2]
    }

    #[inline(always)]
    pub(crate) fn half_mut(&mut self, index: usize) -> &mut HalfRow {
        &mut self.0.as_chunks_mut().0[index % 2]
    }

    #[inline(always)]
    pub(crate) fn update(&mut self, change: impl Fn(u32) -> u32) {
        for value in &mut self.0 {
            *value = change(*value);
        }
    }

    /// Takes the lanes of `mask` from `new`.
    #[inline(always)]
    pub(crate) fn blend(&mut self, new: &Self, mask: u64) {
        let (old, new) = (
            self.0.as_chunks_mut::<HALF>().0,
            new.0.as_chunks::<HALF>().0,
        );
        for half in 0..2 {
            let (old, new) = (&mut old[half], &new[half]);
            match (mask >> (half * HALF)) as u32 {
                0 => {}
                u32::MAX => *old = *new,
                bits => {
                    // One store at the end, or the fear of aliasing keeps this from vectorising.
                    let mut blended = spread(bits);
                    for lane in 0..HALF {
                        blended[lane] = old[lane] ^ (old[lane] ^ new[lane]) & blended[lane];
                    }
                    *old = blended;
                }
            }
        }
    }
}

impl Deref for Row {
    type Target = [u32; LANES];

    #[inline(always)]
    fn deref(&self) -> &Self::Target {
        &self.0
    }
}

impl DerefMut for Row {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut Self::Target {
        &mut self.0
    }
}

/// A word of ones for each set bit, and of zeros for each clear one.
///
/// This goes through a table because the optimiser turns arithmetic on single bits into scalar code.
#[inline(always)]
pub(crate) fn spread(bits: u32) -> [u32; HALF] {
    static BY_BYTE: [[u32; 8]; 256] = {
        let (mut table, mut index) = ([[0; 8]; 256], 0);
        while index < 256 * 8 {
            let (byte, bit) = (index / 8, index % 8);
            table[byte][bit] = (byte as u32 >> bit & 1).wrapping_neg();
            index += 1;
        }
        table
    };
    let mut words = [0; HALF];
    for (eight, byte) in words.as_chunks_mut().0.iter_mut().zip(bits.to_le_bytes()) {
        *eight = BY_BYTE[usize::from(byte)];
    }
    words
}

/// The lanes of `mask`, lowest first.
#[inline(always)]
pub(crate) fn lanes_of(mut mask: u64) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let lane = (mask != 0).then(|| mask.trailing_zeros() as usize % LANES);
        mask &= mask.wrapping_sub(1);
        lane
    })
}

/// Like [`lanes_of`], with a counted loop for the common case of a full wave.
#[inline(always)]
pub(crate) fn for_each_lane(mask: u64, mut visit: impl FnMut(usize)) {
    if mask == u64::MAX || mask == u64::from(u32::MAX) {
        for lane in 0..if mask == u64::MAX { LANES } else { HALF } {
            visit(lane);
        }
    } else {
        for lane in lanes_of(mask) {
            visit(lane);
        }
    }
}

/// The first lane of each half of the wave in which `mask` has a lane.
/// Skipping an idle half serves waves of 32 and sparse waves of 64 alike.
#[inline(always)]
pub(crate) fn halves_of(mask: u64) -> impl Iterator<Item = usize> {
    let halves = usize::from(mask as u32 == 0)..1 + usize::from(mask >> HALF != 0);
    halves.map(|half| half % 2 * HALF)
}

/// Visits the lanes of `mask` and their neighbours, in loops that vectorise.
#[inline(always)]
pub(crate) fn for_lanes_around(mask: u64, mut visit: impl FnMut(usize)) {
    for first in halves_of(mask) {
        for lane in 0..HALF {
            visit(first + lane);
        }
    }
}

/// The lanes of `mask` that pass `test`.
#[inline(always)]
pub(crate) fn lanes_where(mask: u64, test: impl Fn(usize) -> bool) -> u64 {
    let mut passed = 0;
    for first in halves_of(mask) {
        let mut bits = 0;
        for lane in 0..HALF {
            bits |= u32::from(test(first + lane)) << lane;
        }
        passed |= u64::from(bits) << first;
    }
    passed & mask
}

#[inline(always)]
pub(crate) fn has_lane(mask: u64, lane: usize) -> bool {
    mask >> lane & 1 != 0
}

/// The lowest `count` bits.
#[inline(always)]
pub(crate) fn low_bits(count: u32) -> u64 {
    if count >= 64 {
        u64::MAX
    } else {
        (1 << count) - 1
    }
}

#[inline(always)]
pub(crate) fn join(low: u32, high: u32) -> u64 {
    u64::from(low) | u64::from(high) << 32
}

#[inline(always)]
pub(crate) fn split(value: u64) -> [u32; 2] {
    [value as u32, (value >> 32) as u32]
}

/// Each bit of the result is bit `4a + 2b + c` of `table`.
#[inline(always)]
pub(crate) fn apply_truth_table(table: u8, [a, b, c]: [u32; 3]) -> u32 {
    let entry = |index: u8| u32::from(table >> index & 1).wrapping_neg();
    let choose = |bit: u32, clear: u32, set: u32| clear ^ (clear ^ set) & bit;
    let by_c = |first: u8| choose(c, entry(first), entry(first + 1));
    choose(a, choose(b, by_c(0), by_c(2)), choose(b, by_c(4), by_c(6)))
}
