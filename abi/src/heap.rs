//! The extent of the device heap: bookkeeping words, which start as zero, and then the arena.
//!
//! Blocks that the arena does not serve come from the host. A thread takes a ticket, which names one of
//! the [`REQUESTS`] slots in pinned memory. It writes its location to the slot's second word and then a
//! [`Message`] to the first, which the host replaces with its answer. The host answers in the order
//! of the tickets.

/// Blocks start at multiples of this, and so do the addresses that are handed out.
pub const GRANULE: u64 = 32;
/// How many granules one word of the block map covers.
pub const GRANULES_PER_GROUP: u64 = 64;
pub const SIZE_CLASSES: u64 = 256;
/// Each class has this many free lists, so that threads seldom contend for one.
pub const SHARDS: u64 = 16;
/// Granule numbers must fit in 32 bits.
pub const MAX_ARENA_BYTES: u64 = GRANULE << 31;

/// The words of a header, which is the granule before a block.
pub const STATUS: u64 = 0;
pub const NEXT_FREE: u64 = 1;
pub const ALLOCATED_AT: u64 = 2;
pub const FREED_AT: u64 = 3;

/// The status word is the size asked for, the class above it, and this bit.
pub const LIVE: u64 = 1 << 63;
pub const CLASS_SHIFT: u32 = 48;

/// More than a GPU has threads at once, so none has to wait for a slot that its neighbour holds.
pub const REQUESTS: u64 = 1 << 20;
/// The host serves blocks from this size on. In the arena, which never merges, they would waste much.
pub const HOST_SERVES_FROM: u64 = 16 << 20;

/// A message is one of three kinds, with a value in its low bits.
pub struct Message;

impl Message {
    pub const VALUE: u64 = (1 << 48) - 1;
    /// The value is a size. The answer is an address, or zero.
    pub const ALLOCATE: u64 = 1 << 48;
    /// The value is an address. The answer is one of the last three below.
    pub const FREE: u64 = 2 << 48;
    pub const ANSWER: u64 = 3 << 48;
    pub const NO_BLOCK: u64 = 0;
    pub const FREED: u64 = 1;
    pub const WAS_FREE: u64 = 2;
}

/// Where each part starts, in `u64` words from the start of the heap.
#[derive(Clone, Copy, Debug)]
pub struct Layout {
    pub map: u64,
    pub arena: u64,
    pub end: u64,
}

impl Layout {
    /// The number of granules that have been cut from the arena.
    pub const TOP: u64 = 0;
    /// A word that nothing depends on.
    pub const SPARE: u64 = 1;
    /// The address of the slots for requests, or zero if nobody answers.
    pub const HOST: u64 = 2;
    /// The number of tickets that have been taken.
    pub const TICKETS: u64 = 3;
    /// A bit for each size class, which is set once a block of it has been freed.
    pub const CLASSES_FREED: u64 = 4;
    pub const FREE_LISTS: u64 = 32;

    pub const fn new(arena_bytes: u64) -> Self {
        let groups = (arena_bytes / GRANULE).div_ceil(GRANULES_PER_GROUP);
        let map = Self::FREE_LISTS + SIZE_CLASSES * SHARDS;
        let arena = (map + 2 * groups + 31) & !31;
        Self {
            map,
            arena,
            end: arena + arena_bytes / 8,
        }
    }
}
