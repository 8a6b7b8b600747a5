//! The object table, which maps any address to the object that owns it, and the cache before it.
//!
//! The table is a radix tree over 48 address bits: a root of 2^16 entries, then up to four levels
//! of 2^8. As with huge pages, an entry at any level may name an object. An object owns its red
//! zone too. Nodes rest before they are reused, so a kernel can walk the tree while the host changes it.

pub const ADDRESS_BITS: u32 = 48;
pub const ROOT_BITS: u32 = 16;
pub const NODE_BITS: u32 = 8;
/// An address shifted right by this indexes the root.
pub const ROOT_SHIFT: u32 = ADDRESS_BITS - ROOT_BITS;

/// An entry is zero, the address of a [`Record`], or the address of a node with this bit set.
pub const NODE_TAG: u64 = 1;

/// What kind of object a [`Record`] describes.
#[repr(u8)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Class {
    /// One allocation or variable, with exact bounds.
    Live,
    /// An allocation in quarantine.
    Freed,
    /// Legal memory whose division into objects is unknown.
    Coarse,
    /// The arena of the device heap, which keeps its own bounds.
    Heap,
}

#[repr(C)]
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Record {
    pub base: u64,
    /// The size, with the [`Class`] in the top byte, so that one store marks an object freed.
    pub size_and_class: u64,
}

impl Record {
    const CLASS_SHIFT: u32 = 56;

    pub const fn new(base: u64, size: u64, class: Class) -> Self {
        Self {
            base,
            size_and_class: size | (class as u64) << Self::CLASS_SHIFT,
        }
    }

    pub const fn size(self) -> u64 {
        self.size_and_class & ((1 << Self::CLASS_SHIFT) - 1)
    }

    pub const fn class(self) -> Class {
        match self.size_and_class >> Self::CLASS_SHIFT {
            0 => Class::Live,
            1 => Class::Freed,
            2 => Class::Coarse,
            _ => Class::Heap,
        }
    }
}

/// One slot of the direct-mapped cache that answers, in one load, for a pointer to an object's
/// start. A miss or a failed comparison goes to the table, so a wrong entry never causes a report.
///
/// `base` lies in the middle, so that one load takes it with either of its neighbours.
#[repr(C, align(32))]
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct CacheEntry {
    pub size: u64,
    pub base: u64,
    /// How many elements of each of [`COUNTED_UNITS`] fit, up to [`MAX_COUNT`].
    pub counts: [u32; 2],
}

/// On NVIDIA, so many bytes before an object are its red zone, unless they are another object's.
pub const RED_ZONE_BEFORE: u64 = 4096;

/// The sizes of element whose `int` indices are compared in 32 bits.
pub const COUNTED_UNITS: [u64; 2] = [4, 8];
/// It admits every `int` that is not negative, and no other.
pub const MAX_COUNT: u64 = 1 << 31;

impl CacheEntry {
    pub fn new(base: u64, size: u64) -> Self {
        let counts = COUNTED_UNITS.map(|unit| (size / unit).min(MAX_COUNT) as u32);
        Self { size, base, counts }
    }

    pub fn words(self) -> [u64; 3] {
        let [low, high] = self.counts.map(u64::from);
        [self.size, self.base, high << 32 | low]
    }
}

/// Only objects that start at a multiple of this are cached. No access needs more.
pub const CACHE_ALIGNMENT: u64 = 16;
pub const CACHE_BYTES: u32 = 1 << 21;
pub const CACHE_MASK: u32 = CACHE_BYTES - size_of::<CacheEntry>() as u32;
/// 2^32 divided by the golden ratio.
pub const CACHE_MULTIPLIER: u32 = 0x9e37_79b1;

/// The byte offset of `base`'s slot. The compiler emits the same two instructions inline.
pub const fn cache_offset(base: u64) -> u32 {
    let product = base as u32 as u64 * CACHE_MULTIPLIER as u64;
    (product >> 32) as u32 & CACHE_MASK
}
