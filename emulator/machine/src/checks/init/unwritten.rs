//! Which bytes of device memory hold no defined value.
//!
//! Fresh memory is filled with [`TRACKED_WORD`], and copying keeps a byte as it is. So a value without
//! its bytes is defined, and loading or storing it needs no shadow. The shadow only tells the fill
//! from the same bytes written on purpose: it has a bit for each byte of the pages that need one.
//!
//! A word is undefined if *all* its bytes that are not marked as written hold the fill. That also
//! takes care of what the host writes through a pointer, which nobody is told of. And while no word
//! of an allocation is defined only in part, only words that are all fill need the shadow.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex, PoisonError, RwLock};

use rustc_hash::FxHashMap;

use super::sources::{Origin, SourceId, Taint};
use crate::lanes::{TRACKED_WORD, difference_from_fill, has_fill, low_bits};
use crate::lock;
use crate::memory::{AddressSpace, GlobalView};

const PAGE: u64 = 4096;
/// A page remembers this many origins of copies. Any further copy becomes an origin itself.
const MAX_COPIES: usize = 32;

#[derive(Default)]
pub(crate) struct Unwritten {
    /// By address.
    allocations: RwLock<BTreeMap<u64, Arc<Allocation>>>,
}

pub(super) struct Allocation {
    pub(super) range: Range<u64>,
    pages: Mutex<FxHashMap<u64, Box<Page>>>,
    has_partial_words: AtomicBool,
    is_forgotten: AtomicBool,
}

struct Page {
    written: [u64; PAGE as usize / 64],
    /// The bytes that something undefined was copied to. It may be any byte of any kind of fill.
    /// Empty until there is one.
    copied: Vec<u64>,
    /// Each has a source, and the distance from a copy to the address that was first read.
    copies: Vec<(SourceId, u64)>,
    /// For each word, 0 or its place in `copies`, from 1. Empty until there is a copy.
    copy_of: Vec<u8>,
}

impl Default for Page {
    fn default() -> Self {
        Self {
            written: [0; _],
            copied: Vec::new(),
            copies: Vec::new(),
            copy_of: Vec::new(),
        }
    }
}

/// A byte of ones for each of four bits.
fn bytes_of(bits: u64) -> u32 {
    u32::from_le_bytes([0, 1, 2, 3].map(|byte| (bits >> byte & 1) as u8 * 0xff))
}

impl Allocation {
    pub(super) fn has_partial_words(&self) -> bool {
        self.has_partial_words.load(Relaxed)
    }

    pub(super) fn is_forgotten(&self) -> bool {
        self.is_forgotten.load(Relaxed)
    }

    /// Settles the words at the ends of `bytes` while their values still tell if they are defined.
    pub(super) fn before_partial_store(&self, view: &mut GlobalView<'_>, bytes: Range<u64>) {
        for end in [bytes.start, bytes.end]
            .into_iter()
            .filter(|end| end % 4 != 0)
        {
            let (address, mut word) = (end & !3, [0]);
            if view.read_words(address, &mut word).is_ok() && self.load(address, word[0]).bits == 0
            {
                self.mark(address..address + 4, true);
            } else {
                self.has_partial_words.store(true, Relaxed);
            }
        }
    }

    /// `address` is that of a word, which holds `value`.
    pub(super) fn load(&self, address: u64, value: u32) -> Taint {
        let (pages, offset) = (lock(&self.pages), (address % PAGE) as usize);
        let page = pages.get(&(address / PAGE));
        let bits = !bytes_of(page.map_or(0, |page| page.written[offset / 64] >> (offset % 64)));
        let copied = page.and_then(|page| page.copied.get(offset / 64));
        let copied = bytes_of(copied.map_or(0, |bits| bits >> (offset % 64)));
        if (difference_from_fill(value) & copied | (value ^ TRACKED_WORD) & !copied) & bits != 0 {
            return Taint::default();
        }
        let copy = page.and_then(|page| {
            page.copies
                .get(usize::from(*page.copy_of.get(offset / 4)?).checked_sub(1)?)
        });
        let origin = copy.map_or(Origin::default(), |&(source, distance)| Origin {
            source,
            address: address.wrapping_add(distance),
            computed: false,
        });
        Taint { bits, origin }
    }

    /// Stores the bytes of `mask` in the word at `address`. A byte with any defined bit is defined.
    pub(super) fn store(&self, address: u64, mask: u32, taint: Taint) {
        let (mut pages, offset) = (lock(&self.pages), (address % PAGE) as usize);
        let page = pages.entry(address / PAGE).or_default();
        for byte in (0..4).filter(|byte| mask >> (8 * byte) & 1 != 0) {
            let (written, bit) = (&mut page.written[offset / 64], 1 << (offset % 64 + byte));
            if (taint.bits >> (8 * byte)) as u8 == 0xff {
                *written &= !bit;
                page.copied.resize(PAGE as usize / 64, 0);
                page.copied[offset / 64] |= bit;
            } else {
                *written |= bit;
            }
        }
        if taint.bits & mask == 0 {
            return;
        }
        if taint.bits & mask != u32::MAX {
            self.has_partial_words.store(true, Relaxed);
        }
        let copy = (
            taint.origin.source,
            taint.origin.address.wrapping_sub(address),
        );
        let has_source = copy.0 != SourceId::default();
        if has_source && page.copies.len() < MAX_COPIES && !page.copies.contains(&copy) {
            page.copies.push(copy);
            page.copy_of.resize(PAGE as usize / 4, 0);
        }
        if let Some(slot) = page.copy_of.get_mut(offset / 4) {
            *slot = page
                .copies
                .iter()
                .position(|&known| known == copy)
                .map_or(0, |index| index as u8 + 1);
        }
    }

    pub(super) fn mark(&self, range: Range<u64>, is_written: bool) {
        let (mut pages, end) = (lock(&self.pages), range.end.min(self.range.end));
        let mut next = range.start;
        while next < end {
            let page_end = end.min((next / PAGE + 1) * PAGE);
            let page = match is_written {
                true => Some(pages.entry(next / PAGE).or_default()),
                false => pages.get_mut(&(next / PAGE)),
            };
            if let Some(page) = page {
                let first_word = (next % PAGE / 4) as usize;
                let words = first_word..first_word + ((page_end - next) / 4) as usize;
                if let Some(copies) = page.copy_of.get_mut(words).filter(|_| !is_written) {
                    copies.fill(0);
                }
                while next < page_end {
                    let count = (64 - next % 64).min(page_end - next);
                    let (written, bits) = (
                        &mut page.written[(next % PAGE / 64) as usize],
                        low_bits(count as u32) << (next % 64),
                    );
                    *written = if is_written {
                        *written | bits
                    } else {
                        *written & !bits
                    };
                    next += count;
                }
            }
            next = page_end;
        }
    }
}

impl Unwritten {
    /// `range` has just been filled.
    pub(crate) fn track(&self, range: Range<u64>) {
        let mut allocations = self
            .allocations
            .write()
            .unwrap_or_else(PoisonError::into_inner);
        allocations.insert(
            range.start,
            Arc::new(Allocation {
                range,
                pages: Mutex::default(),
                has_partial_words: AtomicBool::new(false),
                is_forgotten: AtomicBool::new(false),
            }),
        );
    }

    /// From now on, all of the allocation at `start` counts as written.
    pub(in crate::checks) fn forget(&self, start: u64) {
        let mut allocations = self
            .allocations
            .write()
            .unwrap_or_else(PoisonError::into_inner);
        if let Some(allocation) = allocations.remove(&start) {
            allocation.is_forgotten.store(true, Relaxed);
        }
    }

    pub(super) fn allocation_at(&self, address: u64) -> Option<Arc<Allocation>> {
        let allocations = self
            .allocations
            .read()
            .unwrap_or_else(PoisonError::into_inner);
        let (_, below) = allocations.range(..=address).next_back()?;
        below.range.contains(&address).then(|| Arc::clone(below))
    }

    /// The host is about to write `to`, with a copy of what is at `from` if that is given.
    pub(crate) fn written_by_host(&self, memory: &AddressSpace, to: Range<u64>, from: Option<u64>) {
        let Some(target) = self.allocation_at(to.start) else {
            return;
        };
        let mut view = GlobalView::new(memory);
        target.before_partial_store(&mut view, to.clone());
        target.mark(to.clone(), true);
        let Some((from, source)) = from.and_then(|from| Some((from, self.allocation_at(from)?)))
        else {
            return;
        };
        let mut words = [0; 256];
        let range = from..source.range.end.min(from + (to.end - to.start));
        for start in (from & !3..range.end).step_by(size_of_val(&words)) {
            let count = ((range.end - start).div_ceil(4) as usize).min(words.len());
            if view.read_words(start, &mut words[..count]).is_err() {
                return;
            }
            let suspects = (start..)
                .step_by(4)
                .zip(&words[..count])
                .filter(|(_, word)| has_fill(**word));
            for (address, &word) in suspects {
                let Taint { bits, origin } = source.load(address, word);
                for byte in (address..address + 4)
                    .filter(|byte| range.contains(byte) && bits >> (byte % 4 * 8) & 1 != 0)
                {
                    let copy = to.start + (byte - from);
                    let origin = Origin {
                        address: origin.address.wrapping_add(byte % 4).wrapping_sub(copy % 4),
                        ..origin
                    };
                    target.store(
                        copy & !3,
                        0xff << (copy % 4 * 8),
                        Taint {
                            bits: u32::MAX,
                            origin,
                        },
                    );
                }
            }
        }
    }

    /// Makes memory that is being used again as good as fresh.
    pub(super) fn refill(&self, memory: &AddressSpace, range: Range<u64>) {
        let Some(allocation) = self.allocation_at(range.start) else {
            return;
        };
        // The rest of its last word belongs to no block.
        let range = range.start..range.end.next_multiple_of(4);
        allocation.mark(range.clone(), false);
        let (mut view, fill) = (
            GlobalView::new(memory),
            [TRACKED_WORD.to_le_bytes(); PAGE as usize / 4],
        );
        let fill = fill.as_flattened();
        for start in range.clone().step_by(fill.len()) {
            let (mut old, length) = ([0; PAGE as usize], (range.end - start).min(PAGE) as usize);
            // Writing what is there would make the host provide pages that nobody uses.
            if view.read(start, &mut old[..length]).is_ok() && old[..length] != fill[..length] {
                let _ = view.write(start, &fill[..length]);
            }
        }
    }

    /// In bytes.
    pub(in crate::checks) fn shadow_size(&self) -> usize {
        let of_page = |page: &Page| {
            size_of::<Page>()
                + size_of_val(&page.copied[..])
                + size_of_val(&page.copies[..])
                + page.copy_of.len()
        };
        let of_allocation = |allocation: &Arc<Allocation>| {
            let pages = lock(&allocation.pages);
            pages.capacity() * size_of::<(u64, usize)>()
                + pages.values().map(|page| of_page(page)).sum::<usize>()
        };
        self.allocations
            .read()
            .unwrap_or_else(PoisonError::into_inner)
            .values()
            .map(of_allocation)
            .sum()
    }
}
