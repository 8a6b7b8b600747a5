//! Hands out addresses that lie gigabytes from all others.
//!
//! A cursor goes round a stretch of addresses that Linux leaves alone, so an address comes up again
//! only after thousands of others. The same calls give the same addresses in every run.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Mutex;

use super::irregular;
use crate::lock;

/// Above AddressSanitizer's shadow, and below its heap and the program's own code.
const STRETCH: Range<u64> = 0x1100_0000_0000..0x4f00_0000_0000;
/// A gap is between this and twice as much.
const WIDEST_GAP: u64 = 4 << 30;
/// Up to this many ranges have the widest gaps. Beyond it gaps shrink, and small ranges get none.
const ROOMY_COUNT: u64 = 4096;
const SMALL_BELOW: u64 = 256 << 10;
/// A range takes two mappings at most, besides those for its pattern. A process may have 65,530.
const MAX_COUNT: u64 = 16384;
/// Larger ranges would crowd the others out.
const MAX_SIZE: u64 = 1 << 40;

static CLAIMS: Mutex<Claims> = Mutex::new(Claims::NONE);

/// Addresses that no other such range comes near until it is dropped. It maps nothing.
pub struct FarRange(Range<u64>);

impl FarRange {
    pub(super) fn claim(size: u64, alignment: u64) -> Option<Self> {
        lock(&CLAIMS).claim(size, alignment).map(Self)
    }

    pub fn addresses(&self) -> Range<u64> {
        self.0.clone()
    }
}

impl Drop for FarRange {
    fn drop(&mut self) {
        lock(&CLAIMS).ends.remove(&self.0.start);
    }
}

struct Claims {
    /// By start.
    ends: BTreeMap<u64, u64>,
    cursor: u64,
    turn: u64,
}

impl Claims {
    const NONE: Self = Self {
        ends: BTreeMap::new(),
        cursor: STRETCH.start,
        turn: 0,
    };

    fn claim(&mut self, size: u64, alignment: u64) -> Option<Range<u64>> {
        let count = self.ends.len() as u64;
        let most = if size < SMALL_BELOW {
            ROOMY_COUNT
        } else {
            MAX_COUNT
        };
        if count >= most || size.max(alignment) > MAX_SIZE {
            return None;
        }
        let least_gap = WIDEST_GAP * ROOMY_COUNT / count.max(ROOMY_COUNT);
        self.turn += 1;
        let gap = least_gap + irregular(self.turn, least_gap);
        let find_from = |mut after: u64| loop {
            let start = (after + gap).next_multiple_of(alignment);
            let clear_until = start + size + least_gap;
            match self.ends.range(..clear_until).next_back() {
                _ if clear_until > STRETCH.end => return None,
                Some((_, &end)) if end > after => after = end,
                _ => return Some(start),
            }
        };
        let start = find_from(self.cursor).or_else(|| find_from(STRETCH.start))?;
        self.cursor = start + size;
        self.ends.insert(start, start + size);
        Some(start..start + size)
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;
    use crate::PAGE_SIZE;

    fn gaps(claims: &Claims) -> Vec<u64> {
        let starts = claims.ends.keys().skip(1);
        let gaps = starts.zip(claims.ends.values());
        gaps.map(|(start, end)| start.checked_sub(*end).unwrap())
            .collect()
    }

    #[test]
    fn ranges_stay_gigabytes_apart_at_unequal_distances_however_they_come_and_go() {
        let (mut claims, mut live) = (Claims::NONE, Vec::new());
        for step in 0..60_000 {
            if live.len() as u64 == ROOMY_COUNT {
                let index = irregular(step, ROOMY_COUNT) as usize;
                claims.ends.remove(&live.swap_remove(index));
            }
            let size = PAGE_SIZE << irregular(!step, 16);
            let range = claims.claim(size, PAGE_SIZE).unwrap();
            assert!(range.start % PAGE_SIZE == 0 && range.end - range.start == size);
            live.push(range.start);
            if step % 5000 == 200 {
                let gaps = gaps(&claims);
                assert!(gaps.iter().all(|&gap| gap >= WIDEST_GAP));
                assert!(BTreeSet::from_iter(&gaps).len() >= gaps.len() * 99 / 100);
            }
        }
    }

    #[test]
    fn in_a_crowd_large_ranges_come_closer_and_small_ones_get_no_place() {
        let mut claims = Claims::NONE;
        let mut count = |size| std::iter::from_fn(|| claims.claim(size, PAGE_SIZE)).count() as u64;
        assert_eq!(count(PAGE_SIZE), ROOMY_COUNT);
        assert!((ROOMY_COUNT..=MAX_COUNT - ROOMY_COUNT).contains(&count(SMALL_BELOW)));
        assert!(gaps(&claims).iter().all(|&gap| gap >= 1 << 30));
    }
}
