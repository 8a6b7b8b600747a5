//! Chooses how large a red zone a block gets.
//!
//! Devices hand out whole pages, so a red zone is free unless it spills into one more. Those pages
//! come from a budget. Without it, a program of many 4 KiB blocks would need twice its memory.
//! A block with no red zone is still checked, since bounds follow the pointer.

use crate::objects::{PAGE, Usage};

/// Blocks are padded to a multiple of this, which keeps the device's table shallow.
const GRANULE: u64 = 256;
/// The budget is this, and one part in `BUDGET_SHARE` of the program's own memory.
const FIXED_BUDGET: u64 = 24 << 20;
const BUDGET_SHARE: u64 = 200;

/// The size to allocate for `size` bytes, or `None` if there is no such size.
pub(super) fn padded(size: u64, red_zone: u64, usage: Usage) -> Option<u64> {
    // Without one byte of red zone, an end pointer would belong to the next block.
    let wanted = size
        .checked_add(red_zone.max(1))?
        .checked_next_multiple_of(GRANULE)?;
    let own = size.checked_next_multiple_of(PAGE)?;
    let added = wanted.checked_next_multiple_of(PAGE)? - own;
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
        let sizes = |usage| [1, 4000, 4096, 1 << 20].map(|size| padded(size, 256, usage).unwrap());
        assert_eq!(sizes(Usage::default()), [512, 4352, 4352, (1 << 20) + 256]);
        assert_eq!(sizes(spent), [512, 4096, 4096, (1 << 20) + 256]);
        assert_eq!(padded(4096, 1024, spent), Some(5120));
        assert_eq!(padded(u64::MAX - 100, 256, spent), None);
    }
}
