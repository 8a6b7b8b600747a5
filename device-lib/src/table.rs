//! Walks the object table that the runtime keeps in device memory.

use hipsan_abi::finding::Origin;
use hipsan_abi::table::{ADDRESS_BITS, Class, NODE_BITS, NODE_TAG, ROOT_SHIFT, Record};

use crate::object::{Object, State};

/// The address of the record of the object that owns `address`, or zero. `load` reads one word of
/// device memory.
#[inline(always)]
pub fn find(root: u64, address: u64, load: impl Fn(u64) -> u64) -> u64 {
    if address >> ADDRESS_BITS != 0 {
        return 0;
    }
    let mut shift = ROOT_SHIFT;
    let mut entry = load(root + (address >> shift) * 8);
    while entry & NODE_TAG != 0 && shift != 0 {
        shift -= NODE_BITS;
        let index = (address >> shift) & ((1 << NODE_BITS) - 1);
        entry = load(entry - NODE_TAG + index * 8);
    }
    entry & !NODE_TAG
}

#[inline(always)]
pub fn read(record: u64, load: impl Fn(u64) -> u64) -> Record {
    Record {
        base: load(record),
        size_and_class: load(record + 8),
    }
}

impl From<Record> for Object {
    fn from(record: Record) -> Self {
        let state = match record.class() {
            Class::Live => State::Live,
            Class::Freed => State::Dead,
            Class::Coarse | Class::Heap => State::Coarse,
        };
        Self {
            base: record.base,
            size: record.size(),
            state,
            origin: Origin::Table,
            ..Self::NONE
        }
    }
}
