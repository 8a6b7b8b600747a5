//! What a launch's arguments say about where its accesses are meant to go.

use std::ops::Range;

use hipsan_device_lib::judge::Memory;
use hipsan_device_lib::object::{Object, State};

use crate::checks::sieves::lanes_within;
use crate::memory::Access;

/// In bytes: as much as one lane can access.
const FRINGE: u64 = 16;

/// The bytes next to a marked block that belong to its pool, into which no argument points.
#[derive(Clone, Copy)]
pub(super) struct Fringe {
    start: u64,
    pub(super) block: Object,
    pub(super) pool: Object,
}

pub(super) struct Arguments {
    /// The objects with exact bounds whose starts are among them.
    passed: Vec<Object>,
    fringes: Vec<Fringe>,
}

impl Arguments {
    /// Any aligned 8 bytes of `block` may be a pointer.
    pub(super) fn new(block: &[u8], table: &impl Memory) -> Self {
        let words = block.as_chunks().0.iter().copied().map(u64::from_le_bytes);
        let pointers = Vec::from_iter(words.map(|word| (word, table.owner(word))));
        let is_start = |&&(word, owner): &&(u64, Object)| {
            owner.exists() && owner.state != State::Coarse && owner.base == word
        };
        let passed = Vec::from_iter(pointers.iter().filter(is_start).map(|it| it.1));
        let mut fringes = Vec::new();
        for &block in &passed {
            let (before, end) = (
                block.base.wrapping_sub(1),
                block.base.wrapping_add(block.size),
            );
            for (start, nearest) in [(block.base.wrapping_sub(FRINGE), before), (end, end)] {
                let pool = table.owner(nearest);
                let is_below = pool != block && pool.permits(block.base, block.size);
                if is_below && pointers.iter().all(|&(_, owner)| owner != pool) {
                    fringes.push(Fringe { start, block, pool });
                }
            }
        }
        Self { passed, fringes }
    }

    #[inline(always)]
    pub(super) fn object_starting_at(&self, pointer: u64) -> Option<Object> {
        self.passed.iter().find(|it| it.base == pointer).copied()
    }

    pub(super) fn has_fringe_in(&self, range: &Range<u64>) -> bool {
        let overlaps =
            |it: &Fringe| it.start < range.end && range.start < it.start.saturating_add(FRINGE);
        self.fringes.iter().any(overlaps)
    }

    /// One in which a lane's access starts.
    #[inline(always)]
    pub(super) fn fringe_touched_by(&self, access: Access<'_>) -> Option<Fringe> {
        let is_touched =
            |it: &&Fringe| lanes_within(access.lanes, access.addresses, it.start, FRINGE - 1) != 0;
        self.fringes.iter().find(is_touched).copied()
    }
}
