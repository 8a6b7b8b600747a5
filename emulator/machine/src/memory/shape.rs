//! What all lanes of an access have in common, so that few who watch it need to look at each.

use std::ops::Range;

use super::{Window, window};
use crate::lanes::{HALF, LANES, Row, low_bits};
use crate::simd::{Simd, vectorised};

/// Keeps `step * lane` from wrapping.
const MAX_STEP: u32 = 1 << 24;

/// Of an access that stays in one window.
pub(crate) struct Shape<'a> {
    /// The addresses of that window.
    pub(crate) within: Range<u64>,
    /// Each lane's, from its start.
    pub(crate) offsets: &'a Row,
    /// Each lane's address is so much further for each lane before it, enabled or not.
    pub(crate) step: Option<u32>,
    /// All addresses are those of words.
    pub(crate) is_aligned: bool,
}

impl<'a> Shape<'a> {
    /// Of a whole wave's words, which are known to be inside and `step` apart.
    #[inline(always)]
    pub(crate) fn of_row(window: &Window<'_>, offsets: &'a Row, first: u64, step: u32) -> Self {
        Self {
            within: window.addresses(),
            offsets,
            step: Some(step),
            is_aligned: first.is_multiple_of(4),
        }
    }

    #[inline(always)]
    pub(crate) fn address_of(&self, lane: usize) -> u64 {
        self.within.start + u64::from(self.offsets[lane % LANES])
    }

    /// How many halves of the wave `lanes` fill with a word each, if that is all.
    #[inline(always)]
    fn halves(lanes: u64, size: usize) -> Option<usize> {
        let halves = 1 + usize::from(lanes >> HALF != 0);
        (size == 4 && lanes == low_bits((halves * HALF) as u32)).then_some(halves)
    }

    /// Like [`window::load`], for some of its own lanes and its own window.
    #[inline(always)]
    pub(crate) fn load(&self, window: &Window<'_>, lanes: u64, size: usize, rows: &mut [Row]) {
        match (self.step, Self::halves(lanes, size)) {
            (Some(step @ (0 | 4)), Some(halves)) => {
                window.load_words(self.address_of(0), step == 0, &mut rows[0], halves)
            }
            _ => window::load(window, self.offsets, lanes, size, rows),
        };
    }

    /// The reverse.
    #[inline(always)]
    pub(crate) fn store(
        &self,
        simd: Simd,
        window: &Window<'_>,
        lanes: u64,
        size: usize,
        rows: &[Row],
    ) {
        match (self.step, Self::halves(lanes, size)) {
            (Some(4), Some(halves)) => {
                window.store_words(simd, self.address_of(0), &rows[0], halves)
            }
            _ => window::store(window, self.offsets, lanes, size, rows),
        };
    }

    /// `None` if one of `lanes`, of which there are some, leaves the window.
    #[inline(always)]
    pub(crate) fn of(
        simd: Simd,
        window: &Window<'_>,
        offsets: &'a Row,
        lanes: u64,
        size: usize,
    ) -> Option<Self> {
        let within = window.addresses();
        let (first, last) = (
            lanes.trailing_zeros() as usize % LANES,
            lanes.ilog2() as usize,
        );
        let step = match first == last {
            true => 0,
            false => offsets[(first + 1) % LANES].wrapping_sub(offsets[first]),
        };
        let origin = offsets[first].wrapping_sub(step.wrapping_mul(first as u32));
        // Were these known, the optimiser would treat the first lanes apart.
        let numbers = std::hint::black_box(&Row::NUMBERS);
        let is_ramp = step <= MAX_STEP
            && offsets[first].checked_add(step * (last - first) as u32) == Some(offsets[last])
            && !simd.any_of(lanes, |lane| {
                offsets[lane].wrapping_sub(numbers[lane].wrapping_mul(step)) ^ origin
            });
        let skew = within.start as u32;
        let (is_inside, is_aligned) = match is_ramp {
            true => (
                u64::from(offsets[last]) + size as u64 <= within.end - within.start,
                (origin.wrapping_add(skew) | step).is_multiple_of(4),
            ),
            false => (
                window.holds(simd, offsets, lanes, size),
                !simd.any_of(lanes, |lane| offsets[lane].wrapping_add(skew) % 4),
            ),
        };
        is_inside.then_some(Self {
            within,
            offsets,
            step: is_ramp.then_some(step),
            is_aligned,
        })
    }
}

vectorised! {
    /// [`Shape::of`], where that is not worth inlining.
    pub(crate) fn shape_of<'a>(simd, window: &Window<'_>, offsets: &'a Row, lanes: u64, size: usize) -> Option<Shape<'a>> {
        Shape::of(simd, window, offsets, lanes, size)
    }
}
