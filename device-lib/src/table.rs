//! Walks the object table that the runtime keeps in device memory.

use hipsan_abi::finding::Origin;
use hipsan_abi::table::{Class, NODE_BITS, NODE_TAG, ROOT_BITS, ROOT_SHIFT, Record};

use crate::object::{Object, State};
use crate::target::settle;

/// The address of the record of the object that owns `address`, or zero. `load` reads one word of
/// device memory.
#[inline(always)]
pub fn find(root: u64, address: u64, load: impl Fn(u64) -> u64) -> u64 {
    let load = |node, offset| load(node + u64::from(offset));
    descend(root_entry(root, address, true, load), address, load)
}

/// Here and below, `load` is given an address and a small offset from it.
#[inline(always)]
pub(crate) fn root_entry(
    root: u64,
    address: u64,
    is_global: bool,
    load: impl Fn(u64, u32) -> u64,
) -> u64 {
    const _: () = assert!(ROOT_SHIFT == 32);
    let index = (address >> ROOT_SHIFT) as u32;
    if is_global & (index >> ROOT_BITS == 0) {
        load(root, index * 8)
    } else {
        0
    }
}

/// Follows an entry of the root down to a record's address, or zero, in few bytes of code.
#[inline(always)]
pub(crate) fn descend(mut entry: u64, address: u64, load: impl Fn(u64, u32) -> u64) -> u64 {
    let mut shift = ROOT_SHIFT;
    while (settle(entry as u32) & NODE_TAG as u32 != 0) & (shift != 0) {
        shift -= NODE_BITS;
        entry = child(entry, address, shift, &load);
    }
    entry & !NODE_TAG
}

/// The same, in few steps.
#[inline(always)]
pub(crate) fn descend_quickly(mut entry: u64, address: u64, load: impl Fn(u64, u32) -> u64) -> u64 {
    let mut step = |level| {
        let is_node = entry & NODE_TAG != 0;
        if is_node {
            entry = child(entry, address, ROOT_SHIFT - level * NODE_BITS, &load);
        }
        is_node
    };
    if step(1) && step(2) && step(3) && step(4) {
        entry &= !NODE_TAG;
    }
    entry
}

#[inline(always)]
fn child(entry: u64, address: u64, shift: u32, load: impl Fn(u64, u32) -> u64) -> u64 {
    let index = (address as u32 >> shift) % (1 << NODE_BITS);
    load(entry - NODE_TAG, index * 8)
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
