//! Cuts allocations from blocks, each from the smallest hole that it fits, as ROCr does.
//!
//! A block stays one mapping however it is cut, so any number of allocations can come and go.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::ops::Range;
use std::sync::{Arc, Mutex};

use super::{Fill, LARGE_PAGE_SIZE, Pages, aligned};
use crate::lock;

#[derive(Default)]
pub(super) struct Fragments(Mutex<Blocks>);

#[derive(Default)]
struct Blocks {
    /// By start. No two touch, so no hole spans two.
    pages: BTreeMap<u64, Arc<Pages>>,
    /// Each hole's size by its start, and the same holes as size and start.
    holes: BTreeMap<u64, u64>,
    by_size: BTreeSet<(u64, u64)>,
}

impl Blocks {
    fn add_hole(&mut self, mut hole: Range<u64>) {
        if let Some((&start, size)) = self.holes.range(..hole.start).next_back()
            && start + size == hole.start
        {
            self.remove_hole(start);
            hole.start = start;
        }
        hole.end += self.remove_hole(hole.end);
        if !hole.is_empty() {
            self.holes.insert(hole.start, hole.end - hole.start);
            self.by_size.insert((hole.end - hole.start, hole.start));
        }
    }

    /// Returns its size, which is zero if no hole starts there.
    fn remove_hole(&mut self, start: u64) -> u64 {
        let size = self.holes.remove(&start).unwrap_or(0);
        self.by_size.remove(&(size, start));
        size
    }
}

impl Fragments {
    pub(super) fn take(self: Arc<Self>, size: u64, block_size: u64) -> io::Result<Fragment> {
        let mut blocks = lock(&self.0);
        let (start, room) = match blocks.by_size.range((size, 0)..).next().copied() {
            Some((_, start)) => (start, blocks.remove_hole(start)),
            None => {
                let (pages, start) = aligned(block_size, LARGE_PAGE_SIZE)?;
                blocks.pages.insert(start, Arc::new(pages));
                (start, block_size)
            }
        };
        blocks.add_hole(start + size..start + room);
        let block = blocks.pages.range(..=start).next_back();
        let block = Arc::clone(block.expect("every hole lies in a block").1);
        drop(blocks);
        Ok(Fragment {
            range: start..start + size,
            block,
            owner: self,
        })
    }
}

/// Becomes a hole again when it is dropped.
pub(in crate::memory) struct Fragment {
    range: Range<u64>,
    block: Arc<Pages>,
    owner: Arc<Fragments>,
}

impl Fragment {
    pub(super) fn start(&self) -> u64 {
        self.range.start
    }

    pub(super) fn fill(&self, size: u64, fill: Fill) -> io::Result<()> {
        self.block.fill(self.start()..self.start() + size, fill)
    }
}

impl Drop for Fragment {
    fn drop(&mut self) {
        if self.block.clear(self.range.clone()).is_ok() {
            lock(&self.owner.0).add_hole(self.range.clone());
        }
    }
}
