//! Picks out the lanes of an access that a checker must look at, testing all at once.

use crate::lanes::{HALF, LANES, Row, difference_from_fill, halves_of, has_fill};
use crate::simd::vectorised;

vectorised! {
    /// Of `paired`, whose lower neighbours take part too: the lanes with the same offset as that, and those
    /// `stride` bytes further on that lie at most `room` after a multiple of it, when `skew` is added.
    pub(super) fn steps(simd, offsets: &Row, skew: u32, paired: u64, stride: u32, room: u32) -> [u64; 2] {
        let mut found = [0; 2];
        for first in halves_of(paired) {
            let own = offsets.half(first / HALF);
            let lower = simd.shift_up(*own, offsets[first.saturating_sub(1)]);
            let same = simd.passing(#[inline(always)] |lane| own[lane] == lower[lane]);
            let next = simd.passing(#[inline(always)] |lane| {
                let fits = own[lane].wrapping_add(skew) & (stride - 1) <= room;
                (own[lane].max(lower[lane]) - lower[lane] == stride) & fits
            });
            found[0] |= u64::from(same) << first;
            found[1] |= u64::from(next) << first;
        }
        found.map(|lanes| lanes & paired)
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
    /// The second of those alone, which is seldom any.
    pub(super) fn lanes_of_fill(simd, rows: &[Row], lanes: u64) -> u64 {
        let mut found = 0;
        for row in rows {
            found |= simd.lanes_where(lanes, |lane| difference_from_fill(row[lane]) == 0);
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
