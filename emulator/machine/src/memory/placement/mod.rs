//! Chooses where allocations lie.
//!
//! By default each lies gigabytes from the next (`far`), so that neither a biased pointer nor a
//! runaway index lands in another. That costs a mapping and page tables, so a program with many
//! thousands gets the rest a few pages apart. The packed layout is ROCr's: device memory is cut from
//! blocks of 2 MiB with nothing in between (`fragments`).

mod far;
mod fragments;

use std::collections::BTreeMap;
use std::io;
use std::ops::Range;
use std::str::FromStr;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

use hipsan_abi::finding::mix;

pub use self::far::FarRange;
use self::fragments::{Fragment, Fragments};
use super::PAGE_SIZE;
use super::pages::{Fill, Pages};
use crate::lock;

/// The driver aligns allocations from this size on to it. AMD's device `malloc` counts on that: it
/// finds a block's slab by masking the address.
const LARGE_PAGE_SIZE: u64 = 2 << 20;
/// Where there is no room to lie far apart, this many pages at most follow an allocation.
const MAX_SPARE_PAGES: u64 = 8;
const CROWDED_BLOCK_SIZE: u64 = 64 << 20;
/// The program may have mapped something where an allocation was to lie.
const FAR_ATTEMPTS: usize = 8;

/// How allocations lie in the address space.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Layout {
    /// Far apart, at irregular distances.
    #[default]
    Apart,
    /// As on a GPU.
    Packed,
}

#[derive(Debug, thiserror::Error)]
#[error("`{0}` is no layout of the emulator's memory; ask for `apart` or `packed`")]
pub struct UnknownLayout(String);

impl FromStr for Layout {
    type Err = UnknownLayout;

    fn from_str(name: &str) -> Result<Self, UnknownLayout> {
        match name {
            "apart" => Ok(Self::Apart),
            "packed" => Ok(Self::Packed),
            _ => Err(UnknownLayout(name.to_owned())),
        }
    }
}

/// The pages of one allocation, which are given up when it is dropped.
pub(super) enum Place {
    Own {
        address: u64,
        _pages: Pages,
        _far: Option<FarRange>,
    },
    Shared(Fragment),
}

impl Place {
    pub(super) fn address(&self) -> u64 {
        match self {
            Self::Own { address, .. } => *address,
            Self::Shared(fragment) => fragment.start(),
        }
    }

    fn own(pages: Pages, part: Range<u64>, fill: Fill, far: Option<FarRange>) -> io::Result<Self> {
        pages.fill(part.clone(), fill)?;
        Ok(Self::Own {
            address: part.start,
            _pages: pages,
            _far: far,
        })
    }
}

#[derive(Default)]
pub(super) struct Placer {
    layout: Layout,
    /// By the number of their pool.
    pools: Mutex<BTreeMap<u64, Arc<Fragments>>>,
    crowded: AtomicU64,
}

impl Placer {
    pub(super) fn new(layout: Layout) -> Self {
        Self {
            layout,
            ..Self::default()
        }
    }

    /// Addresses for memory that the caller maps itself, if the layout has a wish.
    pub(super) fn far_range(&self, size: u64, alignment: u64) -> Option<FarRange> {
        let alignment = alignment.max(alignment_for(size));
        (self.layout == Layout::Apart).then(|| FarRange::claim(size, alignment))?
    }

    /// `size` is a multiple of the page size. Only allocations of one pool of a GPU share a block.
    pub(super) fn place(&self, pool: Option<u64>, size: u64, fill: Fill) -> io::Result<Place> {
        for far in std::iter::from_fn(|| self.far_range(size, 0)).take(FAR_ATTEMPTS) {
            if let Ok(pages) = Pages::at(far.addresses()) {
                return Place::own(pages, far.addresses(), fill, Some(far));
            }
        }
        let (spare, block_size) = match self.layout {
            Layout::Apart => {
                let pages = 1 + irregular(self.crowded.fetch_add(1, Relaxed), MAX_SPARE_PAGES);
                (pages * PAGE_SIZE, CROWDED_BLOCK_SIZE)
            }
            Layout::Packed => (0, LARGE_PAGE_SIZE),
        };
        if let Some(pool) = pool.filter(|_| size < LARGE_PAGE_SIZE) {
            let fragments = Arc::clone(lock(&self.pools).entry(pool).or_default());
            let fragment = fragments.take(size + spare, block_size)?;
            fragment.fill(size, fill)?;
            return Ok(Place::Shared(fragment));
        }
        let (pages, address) = aligned(size.saturating_add(spare), alignment_for(size))?;
        Place::own(pages, address..address + size, fill, None)
    }
}

fn alignment_for(size: u64) -> u64 {
    if size < LARGE_PAGE_SIZE {
        PAGE_SIZE
    } else {
        LARGE_PAGE_SIZE
    }
}

/// Pages wherever the system likes, and where `size` aligned bytes start in them. As with the
/// driver, at least one more page follows those.
fn aligned(size: u64, alignment: u64) -> io::Result<(Pages, u64)> {
    let pages = Pages::anywhere(size.saturating_add(alignment))?;
    let address = pages.start().next_multiple_of(alignment);
    Ok((pages, address))
}

/// A number below `bound` that looks random, and is the same in every run.
fn irregular(turn: u64, bound: u64) -> u64 {
    mix(mix(mix(1, turn), 0), 0) % bound
}

#[cfg(test)]
mod tests {
    use std::fs::File;
    use std::os::unix::fs::FileExt;

    use super::*;
    use crate::lanes::FRESH_WORD;

    #[test]
    fn packed_allocations_of_a_pool_touch_and_the_smallest_hole_is_filled() {
        let placer = Placer::new(Layout::Packed);
        let place = |pool, pages| placer.place(Some(pool), pages * PAGE_SIZE, Fill::Pattern);
        let [a, b, c, _d] = [3, 1, 2, 1].map(|pages| place(1, pages).unwrap());
        let base = a.address();
        assert_eq!(base % LARGE_PAGE_SIZE, 0);
        let page_of = |place: &Place| place.address().wrapping_sub(base) / PAGE_SIZE;
        assert_eq!([&b, &c].map(page_of), [3, 4]);
        drop([a, c]);
        assert_eq!(page_of(&place(1, 2).unwrap()), 4);
        drop(b);
        assert_eq!(page_of(&place(1, 6).unwrap()), 0);
        assert!(page_of(&place(2, 1).unwrap()) >= LARGE_PAGE_SIZE / PAGE_SIZE);
    }

    #[test]
    fn the_pages_of_a_far_allocation_take_no_memory_until_they_are_touched() {
        let placer = Placer::new(Layout::Apart);
        let place = placer.place(Some(1), 3 * PAGE_SIZE, Fill::Pattern).unwrap();
        let last_page = place.address() + 2 * PAGE_SIZE;
        let word_in = |file: &str, offset| {
            let mut bytes = [0; 8];
            let file = File::open(format!("/proc/self/{file}")).unwrap();
            file.read_exact_at(&mut bytes, offset).unwrap();
            u64::from_ne_bytes(bytes)
        };
        let is_present = || word_in("pagemap", last_page / PAGE_SIZE * 8) >> 63 == 1;
        assert!(!is_present());
        assert_eq!(word_in("mem", last_page) as u32, FRESH_WORD);
        assert!(is_present());
    }
}
