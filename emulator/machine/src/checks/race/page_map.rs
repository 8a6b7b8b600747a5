//! Finds a page's ledger in a few instructions, which a scattered access does for each lane.

use super::ledger::{Ledger, STRIPES};
use super::runs::LEDGER_PAGE;

/// No page starts there.
const VACANT: u64 = 1;

struct Slot {
    page: u64,
    /// `None` once it has closed.
    ledger: Option<Box<Ledger>>,
}

/// A hash table with linear probing, which is at most half full.
#[derive(Default)]
pub(super) struct PageMap {
    /// None, or a power of two.
    slots: Vec<Slot>,
    pages: usize,
}

impl PageMap {
    #[inline(always)]
    fn home(&self, page: u64) -> usize {
        // Neighbours among the pages of a stripe then seldom collide.
        let hash = ((page / LEDGER_PAGE / STRIPES as u64) as u32).wrapping_mul(0x9e37_79b9);
        ((u64::from(hash) * self.slots.len() as u64) >> 32) as usize
    }

    /// The slot of `page`, or the vacant one that it would get. There are slots.
    fn place(&self, page: u64) -> usize {
        let mut index = self.home(page);
        while ![page, VACANT].contains(&self.slots[index].page) {
            index = (index + 1) & (self.slots.len() - 1);
        }
        index
    }

    pub(super) fn contains(&self, page: u64) -> bool {
        self.pages != 0 && self.slots[self.place(page)].page == page
    }

    /// Only if it is open, and found at the first try.
    #[inline(always)]
    pub(super) fn peek(&self, page: u64) -> Option<&Ledger> {
        let slot = self.slots.get(self.home(page)).filter(|it| it.page == page);
        slot?.ledger.as_deref()
    }

    /// A new page gets `first`.
    #[inline(always)]
    pub(super) fn entry(
        &mut self,
        page: u64,
        first: fn() -> Option<Box<Ledger>>,
    ) -> &mut Option<Box<Ledger>> {
        let mut index = self.home(page);
        if self.slots.get(index).is_none_or(|it| it.page != page) {
            index = self.find_or_add(page, first);
        }
        &mut self.slots[index].ledger
    }

    #[inline(never)]
    fn find_or_add(&mut self, page: u64, first: fn() -> Option<Box<Ledger>>) -> usize {
        if 2 * self.pages == self.slots.len() {
            let vacant = |_| Slot {
                page: VACANT,
                ledger: None,
            };
            let larger = Vec::from_iter((0..(4 * self.pages).max(4)).map(vacant));
            for slot in std::mem::replace(&mut self.slots, larger) {
                if slot.page != VACANT {
                    let index = self.place(slot.page);
                    self.slots[index] = slot;
                }
            }
        }
        let index = self.place(page);
        if self.slots[index].page == VACANT {
            self.slots[index] = Slot {
                page,
                ledger: first(),
            };
            self.pages += 1;
        }
        index
    }

    /// In no order.
    pub(super) fn iter(&self) -> impl Iterator<Item = (u64, Option<&Ledger>)> {
        let used = self.slots.iter().filter(|it| it.page != VACANT);
        used.map(|it| (it.page, it.ledger.as_deref()))
    }

    /// In bytes, with the ledgers.
    pub(super) fn size(&self) -> usize {
        let ledgers = self.iter().filter_map(|(_, ledger)| ledger);
        size_of_val(&self.slots[..]) + ledgers.map(Ledger::size).sum::<usize>()
    }
}
