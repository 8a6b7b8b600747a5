//! The device heap behind `malloc`, `new` and lowered LDS.
//!
//! Blocks are cut from the arena in size classes and never split or merged. A freed block goes on
//! a lock-free list of its class: there is no lock, because a lane that held one could not run
//! while its neighbours spin. Each block starts with a one-granule header.
//!
//! The block map finds the header from any address in constant time. It has two words per group of
//! granules: a bit for each block that starts in the group, and the block that reaches into it.

use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicU64, fence};

use hipsan_abi::finding::{Location, Origin};
use hipsan_abi::heap::{
    ALLOCATED_AT, CLASS_SHIFT, FREED_AT, GRANULE, GRANULES_PER_GROUP, LIVE, Layout, NEXT_FREE,
    SHARDS, SIZE_CLASSES, STATUS,
};

use crate::object::{Object, State};
use crate::target::{settle, settle_word};

/// Freed blocks rest until this much of the arena, or a quarter of it, has been cut. Until then a
/// use after free cannot land in a newer block.
const MAX_QUARANTINE_GRANULES: u64 = (64 << 20) / GRANULE;

/// There are 2^3 classes to each doubling of size, so rounding wastes at most an eighth.
const CLASS_STEP_BITS: u32 = 3;

#[derive(Clone, Copy)]
pub struct Heap<'a> {
    words: &'a [AtomicU64],
    /// Takes the accesses that a header, overwritten by unchecked code, would send astray.
    spare: &'a AtomicU64,
    layout: Layout,
}

/// A block as its user sees it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Block {
    pub address: u64,
    pub size: u64,
    pub live: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FreeError {
    AlreadyFree(Block),
    /// The address is not a block's start.
    NotABlock,
}

impl From<Block> for Object {
    fn from(block: Block) -> Self {
        let state = if block.live { State::Live } else { State::Dead };
        Self {
            base: block.address,
            size: block.size,
            state,
            origin: Origin::Heap,
            ..Self::NONE
        }
    }
}

impl<'a> Heap<'a> {
    /// `words` has the [`Layout`] for `arena_bytes`, with zeros before the arena at first.
    #[inline(always)]
    pub fn new(words: &'a [AtomicU64], arena_bytes: u64) -> Option<Self> {
        let layout = Layout::new(arena_bytes);
        Some(Self {
            words: words
                .get(..layout.end as usize)
                .filter(|_| arena_bytes >= GRANULE)?,
            spare: words.get(Layout::SPARE as usize)?,
            layout,
        })
    }

    /// A block of `size` bytes with at least `red_zone` unused ones after it. `thread` is any
    /// number that differs between callers.
    #[inline(always)]
    pub fn allocate(self, size: u64, red_zone: u64, at: Location, thread: u64) -> Option<u64> {
        if size == 0 || size > self.capacity() * GRANULE {
            return None;
        }
        let class = class_of(1 + (size + red_zone).div_ceil(GRANULE));
        let quarantine = (self.capacity() / 4).min(MAX_QUARANTINE_GRANULES);
        let (block, class) = self.find_room(class, quarantine, thread)?;
        self.header(block, ALLOCATED_AT).store(at.0, Relaxed);
        self.header(block, FREED_AT).store(0, Relaxed);
        self.header(block, STATUS)
            .store(LIVE | class << CLASS_SHIFT | size, Relaxed);
        // A program may hand the block to another thread with no fence of its own. That thread's
        // checks read the header, and must not find it as it was.
        fence(Release);
        Some(self.address(block))
    }

    #[inline(always)]
    pub fn free(self, address: u64, at: Location, thread: u64) -> Result<(), FreeError> {
        let seen = self.block_at(address).ok_or(FreeError::NotABlock)?;
        if seen.address != address {
            return Err(FreeError::NotABlock);
        }
        let block = self.number(address);
        // Set first, so that a second lane of the same call finds it when it reports.
        let _ = self
            .header(block, FREED_AT)
            .compare_exchange(0, at.0, Relaxed, Relaxed);
        let status = self.header(block, STATUS).fetch_and(!LIVE, Relaxed);
        if status & LIVE == 0 {
            return Err(FreeError::AlreadyFree(Block {
                live: false,
                ..seen
            }));
        }
        let class = class_in(status);
        if !self.has_freed(class) {
            self.classes_freed(class)
                .fetch_or(1 << (class % 64), Relaxed);
        }
        self.push(self.free_list(class, thread), block);
        Ok(())
    }

    /// The block that has `address` in its header, its bytes or its red zone.
    #[inline(always)]
    pub fn block_at(self, address: u64) -> Option<Block> {
        let (block, is_there) = self.nearest_block(address);
        is_there.then_some(block)
    }

    /// The location in a header's `word`, of the block whose user was given `address`.
    #[inline(always)]
    pub fn history(self, address: u64, word: u64) -> Location {
        let granule = (self.number(address) as u32).min(self.last_granule());
        Location(self.read_header(settle(granule), word % (GRANULE / 8)))
    }

    /// Tries the arena within the quarantine, the class's own lists, the rest of the arena, and
    /// then the lists of larger classes. Gives the block and the class that it really has.
    #[inline(always)]
    fn find_room(self, wanted: u64, quarantine: u64, thread: u64) -> Option<(u64, u64)> {
        let mut limit = quarantine;
        let mut class = wanted;
        // One loop serves all four, because each copy of `cut` or `pop` would be inlined.
        while class < SIZE_CLASSES {
            if class <= wanted + 1
                && let Some(block) = self.cut(granules_of(wanted), limit)
            {
                return Some((block, wanted));
            }
            let mut shard = if self.has_freed(class) { 0 } else { SHARDS };
            while shard < SHARDS {
                if let Some(block) = self.pop(self.free_list(class, thread.wrapping_add(shard))) {
                    return Some((block, class));
                }
                shard += 1;
            }
            limit = self.capacity();
            class += 1;
        }
        None
    }

    /// Cuts a new block from the arena, unless it would end beyond granule `limit`.
    #[inline(always)]
    fn cut(self, granules: u64, limit: u64) -> Option<u64> {
        let top = self.word(Layout::TOP);
        if top.load(Relaxed) + granules > limit {
            return None;
        }
        let block = top.fetch_add(granules, Relaxed);
        if block + granules > self.capacity() {
            // Exactly one thread carries the top past the end. All who came after it fail too, so
            // it can hand back what is left.
            if block <= self.capacity() {
                top.store(block, Relaxed);
            }
            return None;
        }
        let mut group = block / GRANULES_PER_GROUP;
        self.starts(group)
            .fetch_or(1 << (block % GRANULES_PER_GROUP), Relaxed);
        while (group + 1) * GRANULES_PER_GROUP < block + granules {
            group += 1;
            self.reaching_into(group).store(block + 1, Relaxed);
        }
        Some(block)
    }

    /// A list's word holds its first block plus one, below a count of changes that defeats ABA.
    #[inline(always)]
    fn push(self, list: &AtomicU64, block: u64) {
        let mut head = list.load(Relaxed);
        loop {
            self.header(block, NEXT_FREE)
                .store(head & 0xffff_ffff, Relaxed);
            fence(Release);
            match list.compare_exchange(head, successor(head, block + 1), Relaxed, Relaxed) {
                Ok(_) => return,
                Err(current) => head = current,
            }
        }
    }

    #[inline(always)]
    fn pop(self, list: &AtomicU64) -> Option<u64> {
        let mut head = list.load(Relaxed);
        loop {
            let block = (head & 0xffff_ffff).checked_sub(1)?;
            fence(Acquire);
            let next = self.header(block, NEXT_FREE).load(Relaxed);
            match list.compare_exchange(head, successor(head, next), Relaxed, Relaxed) {
                Ok(_) => return Some(block),
                Err(current) => head = current,
            }
        }
    }

    /// What [`Self::block_at`] gives, and whether it gives it. Every verdict may need this, so it
    /// counts granules in 32 bits and does not branch, to take few registers.
    #[inline(always)]
    pub(crate) fn nearest_block(self, address: u64) -> (Block, bool) {
        const GROUP: u32 = GRANULES_PER_GROUP as u32;
        let granule = address.wrapping_sub(self.address(0) - GRANULE) / GRANULE;
        let is_in_arena = granule < self.capacity();
        let granule = settle(if is_in_arena { granule as u32 } else { 0 });
        let map = |word| self.read(self.layout.map + word, settle(granule) / GROUP * 2);
        let distance = settle((map(0) << (GROUP - 1 - granule % GROUP)).leading_zeros());
        // If no block reaches into the group, this is beyond any granule.
        let reaching = (map(1) as u32).wrapping_sub(1);
        let block = if distance < GROUP {
            granule.wrapping_sub(distance)
        } else {
            reaching
        };
        let is_earlier = block <= granule;
        let block = settle(block.min(granule));
        let into = settle(granule.wrapping_sub(block));
        let status = settle_word(self.read_header(block, STATUS));
        let (mantissa, exponent) = size_of_class(class_in(status) as u32);
        let is_within = settle(into >> exponent) < mantissa;
        let found = Block {
            address: self.address(settle(block).into()),
            size: status & ((1 << CLASS_SHIFT) - 1),
            live: status & LIVE != 0,
        };
        (found, is_in_arena & is_earlier & is_within)
    }

    /// `granule` is in the arena.
    #[inline(always)]
    fn read_header(self, granule: u32, word: u64) -> u64 {
        self.read(
            self.layout.arena + word + u64::from(granule) * (GRANULE / 8),
            0,
        )
    }

    /// For a word of the layout, whose index does not come unchecked from the heap itself.
    #[allow(unsafe_code, reason = "a test of the index would take registers")]
    #[inline(always)]
    fn read(self, part: u64, index: u32) -> u64 {
        // SAFETY: `words` has the whole layout, and the arena a granule at least.
        unsafe { &*self.words.as_ptr().add(part as usize).add(index as usize) }.load(Relaxed)
    }

    fn last_granule(self) -> u32 {
        (self.capacity() - 1) as u32
    }

    /// That of the block whose user was given `address`.
    fn number(self, address: u64) -> u64 {
        address.wrapping_sub(self.address(0)) / GRANULE
    }

    /// The arena's size in granules.
    fn capacity(self) -> u64 {
        (self.layout.end - self.layout.arena) * 8 / GRANULE
    }

    /// The address that the user of `block` is given.
    fn address(self, block: u64) -> u64 {
        self.words.as_ptr() as u64 + self.layout.arena * 8 + (block + 1) * GRANULE
    }

    pub(crate) fn word(self, index: u64) -> &'a AtomicU64 {
        self.words.get(index as usize).unwrap_or(self.spare)
    }

    fn header(self, block: u64, word: u64) -> &'a AtomicU64 {
        self.word(self.layout.arena + block * (GRANULE / 8) + word)
    }

    fn free_list(self, class: u64, thread: u64) -> &'a AtomicU64 {
        self.word(Layout::FREE_LISTS + class * SHARDS + thread % SHARDS)
    }

    fn classes_freed(self, class: u64) -> &'a AtomicU64 {
        self.word(Layout::CLASSES_FREED + class / 64)
    }

    /// Saves a full heap from looking at thousands of empty lists in each call.
    fn has_freed(self, class: u64) -> bool {
        self.classes_freed(class).load(Relaxed) >> (class % 64) & 1 != 0
    }

    fn starts(self, group: u64) -> &'a AtomicU64 {
        self.word(self.layout.map + 2 * group)
    }

    /// The block that covers the group's first granule, plus one.
    fn reaching_into(self, group: u64) -> &'a AtomicU64 {
        self.word(self.layout.map + 2 * group + 1)
    }
}

fn successor(head: u64, first: u64) -> u64 {
    (head >> 32).wrapping_add(1) << 32 | first & 0xffff_ffff
}

fn class_in(status: u64) -> u64 {
    (status >> CLASS_SHIFT) % SIZE_CLASSES
}

/// The smallest class with at least this many granules. Classes count like floating-point numbers.
fn class_of(granules: u64) -> u64 {
    let last = granules - 1;
    let exponent = (64 - last.leading_zeros()).saturating_sub(CLASS_STEP_BITS + 1);
    (u64::from(exponent) << CLASS_STEP_BITS) + (last >> exponent)
}

/// In granules, as a mantissa and an exponent.
fn size_of_class(class: u32) -> (u32, u32) {
    let exponent = (class >> CLASS_STEP_BITS).saturating_sub(1);
    (class - (exponent << CLASS_STEP_BITS) + 1, exponent)
}

fn granules_of(class: u64) -> u64 {
    let (mantissa, exponent) = size_of_class(class as u32);
    u64::from(mantissa) << exponent
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_class_is_the_smallest_that_fits() {
        for granules in (2..5000).chain([1 << 20, (1 << 20) + 1, (1 << 31) + 2]) {
            let class = class_of(granules);
            assert!(class < SIZE_CLASSES);
            assert!((granules_of(class - 1) + 1..=granules_of(class)).contains(&granules));
            assert!(granules_of(class) - granules <= granules / 8);
        }
    }
}
