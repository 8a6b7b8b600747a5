//! Reads the object table that the runtime keeps for instrumented code, and remembers what it said.

use std::cell::RefCell;
use std::ops::Range;

use hipsan_abi::finding::Fault;
use hipsan_abi::table::{ADDRESS_BITS, NODE_BITS, NODE_TAG, ROOT_SHIFT};
use hipsan_device_lib::judge::Memory;
use hipsan_device_lib::object::{Object, State};
use hipsan_device_lib::table;

use crate::checks::sieves::lanes_within;
use crate::lanes::join;
use crate::memory::{Access, AddressSpace, GlobalView};

const REMEMBERED: usize = 8;
const NODE_ENTRIES: usize = 1 << NODE_BITS;

/// Addresses that may all be accessed, and have one owner.
///
/// It may be less than that object, because another can lie on top: a marked block on its pool.
#[derive(Clone, Copy, Default)]
pub(super) struct Stretch {
    start: u64,
    size: u64,
    owner_base: u64,
    owner_size: u64,
}

impl Stretch {
    fn new(addresses: Range<u64>, owner: Range<u64>) -> Self {
        let start = addresses.start.max(owner.start);
        Self {
            start,
            size: addresses.end.min(owner.end).saturating_sub(start),
            owner_base: owner.start,
            owner_size: owner.end - owner.start,
        }
    }

    pub(super) fn addresses(&self) -> Range<u64> {
        self.start..self.start + self.size
    }

    fn contains(&self, address: u64) -> bool {
        address.wrapping_sub(self.start) < self.size
    }

    pub(super) fn is_of(&self, object: Object) -> bool {
        (self.owner_base, self.owner_size) == (object.base, object.size)
    }

    /// The lanes whose accesses lie wholly in it.
    pub(super) fn lanes_inside(&self, access: Access<'_>) -> u64 {
        let last_offset = self.size.checked_sub(access.size as u64);
        last_offset.map_or(0, |last| {
            lanes_within(access.lanes, access.addresses, self.start, last)
        })
    }
}

/// One thread's way into the table. A word that cannot be read counts as zero.
pub(super) struct Table<'a> {
    root: u64,
    memory: RefCell<GlobalView<'a>>,
    /// As with instrumented code, a free while the kernel runs may go unseen.
    remembered: [Stretch; REMEMBERED],
    oldest: usize,
}

impl<'a> Table<'a> {
    pub(super) fn new(memory: &'a AddressSpace, root: u64) -> Self {
        Self {
            root,
            memory: GlobalView::new(memory).into(),
            remembered: Default::default(),
            oldest: 0,
        }
    }

    /// It is empty, or lies elsewhere, if `address` may not be accessed.
    #[inline(always)]
    pub(super) fn stretch_at(&mut self, address: u64) -> Stretch {
        match self.remembered.iter().find(|it| it.contains(address)) {
            Some(&stretch) => stretch,
            None => self.remember(address),
        }
    }

    #[cold]
    fn remember(&mut self, address: u64) -> Stretch {
        let owner = self.owner(address);
        let legal = match owner.exists() {
            true => (owner.permits(address, 1))
                .then(|| owner.base..owner.base.saturating_add(owner.size)),
            false => self.memory.get_mut().unlisted_around(address),
        };
        let Some(legal) = legal else {
            return Stretch::default();
        };
        let stretch = Stretch::new(self.same_entries_around(address), legal);
        self.remembered[self.oldest] = stretch;
        self.oldest = (self.oldest + 1) % REMEMBERED;
        stretch
    }

    /// The addresses of the run of equal entries, within one node, that the walk to `address` ends in.
    fn same_entries_around(&self, address: u64) -> Range<u64> {
        if address >> ADDRESS_BITS != 0 {
            return 0..0;
        }
        let (mut shift, mut run) = (ROOT_SHIFT, 0..1);
        let mut first = address >> shift << shift;
        let mut entry = self.load(self.root.wrapping_add((address >> shift) * 8));
        while entry & NODE_TAG != 0 && shift != 0 {
            first = address >> shift << shift;
            shift -= NODE_BITS;
            let (node, index) = (entry - NODE_TAG, (address - first) >> shift);
            entry = self.load(node.wrapping_add(index * 8));
            if entry & NODE_TAG == 0 {
                run = self.run_in(node, index as usize);
            }
        }
        first + (run.start << shift)..first + (run.end << shift)
    }

    /// The indices around `index` at which the node has the same entry.
    fn run_in(&self, node: u64, index: usize) -> Range<u64> {
        let mut entries = [[0; 2]; NODE_ENTRIES];
        let mut memory = self.memory.borrow_mut();
        let _ = memory.read_words(node, entries.as_flattened_mut());
        let differs = |other: &[u32; 2]| *other != entries[index];
        let start = entries[..index].iter().rposition(differs);
        let length = entries[index..].iter().position(differs);
        let end = length.map_or(NODE_ENTRIES, |length| index + length);
        start.map_or(0, |before| before as u64 + 1)..end as u64
    }

    fn load(&self, address: u64) -> u64 {
        let mut words = [0; 2];
        let _ = self.memory.borrow_mut().read_words(address, &mut words);
        join(words[0], words[1])
    }
}

impl Memory for Table<'_> {
    fn owner(&self, address: u64) -> Object {
        match table::find(self.root, address, |at| self.load(at)) {
            0 => Object::NONE,
            record => table::read(record, |at| self.load(at)).into(),
        }
    }

    fn coarse_end(&self, address: u64) -> Option<u64> {
        let owner = self.owner(address);
        (owner.state == State::Coarse).then(|| owner.base.wrapping_add(owner.size))
    }

    fn unowned(&self, address: u64) -> Option<Fault> {
        let unlisted = self.memory.borrow_mut().unlisted_around(address);
        unlisted.is_none().then_some(Fault::Wild)
    }

    fn is_own_image(&self, _: Object) -> bool {
        false
    }

    fn records_every_jump(&self) -> bool {
        false
    }
}
