//! The device heap's arena, which device-lib cuts small blocks from. `hipsan_abi::heap` describes it.

use std::ops::Range;

use anyhow::{Context, Result};
use hipsan_abi::finding::Location;
use hipsan_abi::heap::{
    ALLOCATED_AT, CLASS_SHIFT, GRANULE, GRANULES_PER_GROUP, LIVE, Layout, MAX_ARENA_BYTES, STATUS,
};

use crate::memory::{DeviceMemory, Requests};

/// This also holds 64 KiB of lowered LDS for each of the 32 workgroups on each of 304 compute units.
const USUAL_BYTES: u64 = 1 << 30;
/// A block of 16 bytes takes four times as much, and each size class keeps what it has had.
const BYTES_PER_BYTE_OF_LIMIT: u64 = 16;
/// The arena takes at most one part in this of the device's free memory.
const SHARE_OF_FREE: u64 = 4;
/// Holds whatever the 8 MiB do that the vendors' heaps start with.
const LEAST_BYTES: u64 = 64 << 20;
/// How many granules are read at a time in search of live blocks.
const WINDOW: u64 = 4096;

/// A block that a kernel has allocated, and none has freed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct LiveBlock {
    pub(crate) address: u64,
    pub(crate) size: u64,
    pub(crate) allocated: Location,
}

#[derive(Clone, Copy)]
pub(crate) struct Arena {
    /// Where its bookkeeping starts.
    pub(crate) address: u64,
    pub(crate) bytes: u64,
}

impl Arena {
    /// The size to have if there is room. `limit` is the program's, if it has set one.
    pub(crate) fn wanted_bytes(limit: Option<u64>) -> u64 {
        let for_limit = limit.unwrap_or(0).saturating_mul(BYTES_PER_BYTE_OF_LIMIT);
        for_limit.clamp(USUAL_BYTES, MAX_ARENA_BYTES)
    }

    pub(crate) fn new(
        memory: &dyn DeviceMemory,
        limit: Option<u64>,
        requests: Option<&Requests>,
    ) -> Result<Self> {
        let room = memory.free_bytes().map(|free| free / SHARE_OF_FREE);
        let most = Self::wanted_bytes(limit).min(room.unwrap_or(u64::MAX));
        let sizes = std::iter::successors(Some(most), |bytes| Some(bytes / 2));
        let take = |bytes: u64, allocate: &dyn Fn(u64) -> Result<u64>| {
            let bytes = bytes - bytes % GRANULE;
            allocate(Layout::new(bytes).end * 8).map(|address| Self { address, bytes })
        };
        let arena = sizes
            .take_while(|&bytes| bytes >= LEAST_BYTES)
            .find_map(|bytes| take(bytes, &|all| memory.allocate_heap(all)).ok())
            // The program has taken the device's memory, and its plain build would need little more.
            .map_or_else(|| take(LEAST_BYTES, &|all| memory.allocate_pinned(all)), Ok)
            .context("no room for the device heap")?;
        memory.zero(arena.address, arena.layout().arena * 8)?;
        if let Some(requests) = requests {
            memory.write(arena.word(Layout::HOST), &[requests.address()])?;
            memory.write(arena.word(Layout::TICKETS), &[requests.answered()])?;
        }
        Ok(arena)
    }

    /// The addresses that blocks lie at.
    pub(crate) fn extent(self) -> Range<u64> {
        self.word(self.layout().arena)..self.word(self.layout().end)
    }

    pub(crate) fn is_in_use(self, memory: &dyn DeviceMemory) -> Result<bool> {
        Ok(memory.read_one::<u64>(self.word(Layout::TOP))? != 0)
    }

    pub(crate) fn live_blocks(self, memory: &dyn DeviceMemory) -> Result<Vec<LiveBlock>> {
        let top = memory.read_one::<u64>(self.word(Layout::TOP))?;
        let top = top.min(self.bytes / GRANULE);
        let groups = top.div_ceil(GRANULES_PER_GROUP) as usize;
        let map: Vec<u64> = memory.read(self.word(self.layout().map), 2 * groups)?;
        let is_start = |&granule: &u64| {
            let starts = map[2 * (granule / GRANULES_PER_GROUP) as usize];
            starts >> (granule % GRANULES_PER_GROUP) & 1 != 0
        };
        let address_of = |granule| self.extent().start + granule * GRANULE;
        let mut live = Vec::new();
        for window in (0..top).step_by(WINDOW as usize) {
            let starts = Vec::from_iter((window..top.min(window + WINDOW)).filter(is_start));
            let (Some(&first), Some(&last)) = (starts.first(), starts.last()) else {
                continue;
            };
            let length = (last + 1 - first) * GRANULE / 8;
            let words: Vec<u64> = memory.read(address_of(first), length as usize)?;
            live.extend(starts.into_iter().filter_map(|start| {
                let header = |word| words[((start - first) * GRANULE / 8 + word) as usize];
                (header(STATUS) & LIVE != 0).then(|| LiveBlock {
                    address: address_of(start + 1),
                    size: header(STATUS) & ((1 << CLASS_SHIFT) - 1),
                    allocated: Location(header(ALLOCATED_AT)),
                })
            }));
        }
        Ok(live)
    }

    fn layout(self) -> Layout {
        Layout::new(self.bytes)
    }

    fn word(self, index: u64) -> u64 {
        self.address + index * 8
    }
}
