//! For tests and benchmarks: writes an object table as the runtime does, in the simplest way.

use std::ops::Range;

use hipsan_abi::table::{NODE_BITS, NODE_TAG, ROOT_BITS, ROOT_SHIFT, Record};

use crate::memory::{AddressSpace, Fill, Gpus};

pub struct TableWriter<'a> {
    memory: &'a AddressSpace,
    pub root: u64,
}

impl<'a> TableWriter<'a> {
    pub fn new(memory: &'a AddressSpace) -> Self {
        let root = Self { memory, root: 0 }.store(&vec![0; 1 << ROOT_BITS]);
        Self { memory, root }
    }

    /// Has the object own `extent`, whoever did before.
    pub fn add(&self, record: Record, extent: Range<u64>) {
        let entry = self.store(&[record.base, record.size_and_class]);
        self.assign(self.root, ROOT_SHIFT, extent, entry);
    }

    /// `range` counts from the node's first address.
    fn assign(&self, node: u64, shift: u32, range: Range<u64>, entry: u64) {
        for index in range.start >> shift..range.end.div_ceil(1 << shift) {
            let (slot, first) = (node + 8 * index, index << shift);
            let part = range.start.saturating_sub(first)..(range.end - first).min(1 << shift);
            let mut new = entry;
            if part != (0..1 << shift) {
                let mut old = [0; 8];
                self.memory.read(slot, &mut old).expect("a node is mapped");
                new = match u64::from_le_bytes(old) {
                    child if child & NODE_TAG != 0 => child,
                    owner => self.store(&[owner; 1 << NODE_BITS]) | NODE_TAG,
                };
                self.assign(new - NODE_TAG, shift - NODE_BITS, part, entry);
            }
            self.write(slot, &[new]);
        }
    }

    fn store(&self, words: &[u64]) -> u64 {
        let pages = (self.memory).allocate(Gpus::ALL, None, size_of_val(words) as u64, Fill::Zero);
        let address = pages.expect("there is memory for a table").start;
        self.write(address, words);
        address
    }

    fn write(&self, address: u64, words: &[u64]) {
        let bytes = Vec::from_iter(words.iter().flat_map(|word| word.to_le_bytes()));
        self.memory
            .write(address, &bytes)
            .expect("a node is mapped");
    }
}
