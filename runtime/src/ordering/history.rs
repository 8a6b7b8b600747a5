//! The accesses of judged works that a later one could still race with.
//!
//! An access takes the place of those of its usage that it comes after. So a loop that never waits
//! leaves one round behind, however long it runs.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use hipsan_abi::footprint::TILE;
use smallvec::SmallVec;

use super::bytes::Bytes;
use super::clock::Clock;
use super::work::{Access, Usage};

/// A tile with more entries forgets the oldest of another work, unless that may be a flag.
const CROWDED: usize = 64;
const FIRST_SWEEP: usize = 1024;

struct Entry {
    access: Arc<Access>,
    bytes: Bytes,
}

/// Is told of a judged access that is not ordered before the new one, and of a byte that both have.
pub(super) type Meeting<'a> = dyn FnMut(&Arc<Access>, u64) + 'a;

#[derive(Default)]
pub(super) struct History {
    tiles: BTreeMap<u64, SmallVec<[Entry; 1]>>,
    /// The last stream-ordered allocation and free of each block, by its start and which it is. They
    /// are kept apart, since a block may be far larger than what is touched of it.
    blocks: BTreeMap<(u64, bool), Arc<Access>>,
    /// How many of either may be there before the next sweep.
    room: usize,
}

fn tiles_around(range: &Range<u64>) -> Range<u64> {
    range.start / TILE * TILE..range.end
}

impl History {
    pub(super) fn touch(
        &mut self,
        tile: u64,
        access: &Arc<Access>,
        bytes: Bytes,
        meet: &mut Meeting,
    ) {
        let clock = &access.work.clock;
        if !self.blocks.is_empty() {
            let address = tile + bytes.first();
            for (&(start, _), whole) in self.blocks.range(..=(address, true)).rev().take(2) {
                if address - start < whole.size && !clock.knows(whole.work.tick) {
                    meet(whole, address);
                }
            }
        }
        let entries = self.tiles.entry(tile).or_default();
        let is_own = |old: &Entry| Arc::ptr_eq(&old.access.work, &access.work);
        entries.retain(|old| {
            let is_ordered = clock.knows(old.access.work.tick);
            if is_ordered && (old.access.usage != access.usage || is_own(old)) {
                return true;
            }
            match old.bytes.first_shared(&bytes) {
                Some(_) if is_ordered => return old.bytes.remove(&bytes),
                Some(offset) => meet(&old.access, tile + offset),
                None => {}
            }
            true
        });
        if let Some(last) = entries
            .last_mut()
            .filter(|it| Arc::ptr_eq(&it.access, access))
        {
            return last.bytes.add(&bytes);
        }
        let may_go =
            |old: &Entry| !is_own(old) && !matches!(old.access.usage, Usage::Poll | Usage::Raise);
        if entries.len() >= CROWDED
            && let Some(oldest) = entries.iter().position(may_go)
        {
            entries.remove(oldest);
        }
        let access = Arc::clone(access);
        entries.push(Entry { access, bytes });
    }

    /// For an allocation or a free.
    pub(super) fn touch_whole(
        &mut self,
        block: Range<u64>,
        access: Arc<Access>,
        meet: &mut Meeting,
    ) {
        for (earlier, address) in self.unknown_to(&access.work.clock, block.clone()) {
            meet(earlier, address);
        }
        self.blocks
            .insert((block.start, access.usage == Usage::Free), access);
    }

    /// The accesses in `range` that `clock` does not know. Each comes with a byte of it in each tile.
    pub(super) fn unknown_to(
        &self,
        clock: &Clock,
        range: Range<u64>,
    ) -> impl Iterator<Item = (&Arc<Access>, u64)> {
        self.tiles
            .range(tiles_around(&range))
            .flat_map(move |(&tile, entries)| {
                let part = Bytes::within(tile, &range);
                let unknown = entries
                    .iter()
                    .filter(|it| !clock.knows(it.access.work.tick));
                unknown
                    .filter_map(move |it| Some((&it.access, tile + it.bytes.first_shared(&part)?)))
            })
    }

    /// The addresses have been given to a new block, which starts on a tile.
    pub(super) fn forget(&mut self, block: Range<u64>) {
        let tiles = self.tiles.extract_if(tiles_around(&block), |_, _| true);
        tiles.for_each(drop);
        let blocks = (block.start, false)..(block.end, false);
        self.blocks.extract_if(blocks, |_, _| true).for_each(drop);
    }

    pub(super) fn len(&self) -> usize {
        self.tiles.len() + self.blocks.len()
    }

    pub(super) fn is_due_for_sweep(&self) -> bool {
        self.len() > self.room.max(FIRST_SWEEP)
    }

    /// Drops what `horizon` knows.
    pub(super) fn sweep(&mut self, horizon: &Clock) {
        self.tiles.retain(|_, entries| {
            entries.retain(|it| !horizon.knows(it.access.work.tick));
            !entries.is_empty()
        });
        self.blocks.retain(|_, it| !horizon.knows(it.work.tick));
        self.room = 2 * self.len();
    }
}
