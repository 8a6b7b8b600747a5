//! Picks out the lanes of an access that a checker must look at, testing all at once.

use crate::lanes::{HALF, LANES, Row, difference_from_fill, has_fill};
use crate::simd::vectorised;

vectorised! {
    /// Of `lanes` whose lower neighbour is among them too: those with the same address as it, and
    /// those `stride` bytes further on whose `size` bytes cross no multiple of `stride`.
    pub(super) fn steps(simd, addresses: &[u64; LANES], lanes: u64, stride: u64, size: u64) -> [u64; 2] {
        let (mut steps, paired) = ([1; LANES], lanes & lanes << 1);
        for lane in 1..=HALF {
            steps[lane] = addresses[lane].wrapping_sub(addresses[lane - 1]);
        }
        if lanes >> HALF != 0 {
            for lane in HALF..LANES {
                steps[lane] = addresses[lane].wrapping_sub(addresses[lane - 1]);
            }
        }
        let fits = |lane: usize| (addresses[lane] & (stride - 1)) + size <= stride;
        [
            simd.lanes_where(paired, |lane| steps[lane] == 0),
            simd.lanes_where(paired, |lane| (steps[lane] == stride) & fits(lane)),
        ]
    }
}

vectorised! {
    /// Those of `lanes` in which one of `rows` has a byte that fresh memory holds, and those in
    /// which one has nothing else.
    pub(super) fn lanes_with_fill(simd, rows: &[Row], lanes: u64) -> [u64; 2] {
        let mut found = [0; 2];
        for row in rows {
            found[0] |= simd.lanes_where(lanes, |lane| has_fill(row[lane]));
            found[1] |= simd.lanes_where(lanes, |lane| difference_from_fill(row[lane]) == 0);
        }
        found
    }
}

vectorised! {
    /// Those of `lanes` whose address is among the `size` from `start` on, and those of them in which
    /// it is not that of a word.
    pub(super) fn lanes_in(simd, addresses: &[u64; LANES], lanes: u64, start: u64, size: u64) -> [u64; 2] {
        let inside = simd.lanes_where(lanes, |lane| addresses[lane].wrapping_sub(start) < size);
        [inside, simd.lanes_where(inside, |lane| addresses[lane] & 3 != 0)]
    }
}

vectorised! {
    /// Those of `lanes` whose addresses lie at most `last_offset` after `start`.
    pub(super) fn lanes_within(simd, lanes: u64, addresses: &[u64; LANES], start: u64, last_offset: u64) -> u64 {
        simd.lanes_where(lanes, |lane| addresses[lane].wrapping_sub(start) <= last_offset)
    }
}
