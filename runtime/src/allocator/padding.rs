//! Chooses how large a red zone a block gets.
//!
//! Devices hand out whole pages, so a red zone is free unless it spills into one more. Those pages
//! come from a budget. Without it, a program of many 4 KiB blocks would need twice its memory.
//! A block with no red zone is still checked, since bounds follow the pointer.
//!
//! Equal blocks at equal distances make a biased pointer or a runaway index hit another's start, so
//! the first part of the budget goes into red zones of varying size.

use crate::objects::{PAGE, Usage};

/// Blocks are padded to a multiple of this, which keeps the device's table shallow.
const GRANULE: u64 = 256;
/// The budget is this, and one part in `BUDGET_SHARE` of the program's own memory.
const FIXED_BUDGET: u64 = 24 << 20;
const BUDGET_SHARE: u64 = 200;
/// Red zones vary until they take this much of the budget.
const VARYING_BUDGET: u64 = 8 << 20;
/// A block can take one of 2 to the power of this numbers of pages.
const VARIETY_BITS: u32 = 2;
/// 2^64 divided by the golden ratio. No two of its multiples in a row have the same top bits.
const GOLDEN_STEP: u64 = 0x9e37_79b9_7f4a_7c15;

/// The size to allocate for `size` bytes, or `None` if there is no such size. `turn` counts the
/// calls.
pub(super) fn padded(size: u64, red_zone: u64, usage: Usage, turn: u64) -> Option<u64> {
    // Without one byte of red zone, an end pointer would belong to the next block.
    let wanted = size
        .checked_add(red_zone.max(1))?
        .checked_next_multiple_of(GRANULE)?;
    let own = size.checked_next_multiple_of(PAGE)?;
    let added = wanted.checked_next_multiple_of(PAGE)? - own;
    if usage.red_zones < VARYING_BUDGET && red_zone > 0 {
        // An odd number of pages, three or more, is no distance that a program would choose.
        let variety = turn.wrapping_mul(GOLDEN_STEP) >> (u64::BITS - VARIETY_BITS);
        let pages = (wanted.div_ceil(PAGE) | 1).max(3) + 2 * variety;
        return pages.checked_mul(PAGE);
    }
    // Whoever asks for larger red zones has chosen to pay for them.
    let is_granted = red_zone > GRANULE || can_afford(own, added, usage);
    Some(if is_granted { wanted } else { wanted.min(own) })
}

/// Whether a new block of `own` bytes may take `added` more.
pub(super) fn can_afford(own: u64, added: u64, usage: Usage) -> bool {
    let budget = FIXED_BUDGET + usage.own.saturating_add(own) / BUDGET_SHARE;
    usage.red_zones.saturating_add(added) <= budget
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn past_the_budget_a_red_zone_stays_in_the_last_page() {
        let spent = Usage {
            own: 0,
            red_zones: FIXED_BUDGET,
        };
        let sizes =
            |usage| [1, 4000, 4096, 1 << 20].map(|size| padded(size, 256, usage, 0).unwrap());
        let too_much_to_vary = Usage {
            red_zones: VARYING_BUDGET,
            ..spent
        };
        assert_eq!(sizes(too_much_to_vary), [512, 4352, 4352, (1 << 20) + 256]);
        assert_eq!(sizes(spent), [512, 4096, 4096, (1 << 20) + 256]);
        assert_eq!(padded(4096, 1024, spent, 0), Some(5120));
        assert_eq!(padded(u64::MAX - 100, 256, spent, 0), None);
    }

    #[test]
    fn equal_blocks_in_a_row_take_different_odd_numbers_of_pages() {
        for size in [1, 4096, 8192, 12_000, 1 << 20] {
            let take = |turn| padded(size, 256, Usage::default(), turn).unwrap();
            for (this, next) in (0..100).map(|turn| (take(turn), take(turn + 1))) {
                assert!(this != next && this % (2 * PAGE) == PAGE && this > PAGE);
                assert!((size + 256..=size + 9 * PAGE).contains(&this));
            }
        }
    }
}
