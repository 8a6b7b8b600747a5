//! Walks the object table that the runtime keeps in device memory.

use hipsan_abi::table::{ADDRESS_BITS, NODE_BITS, NODE_TAG, ROOT_SHIFT, Record};

/// The record of the object that owns `address`. `load` reads one word of device memory.
#[inline(always)]
pub fn find(root: u64, address: u64, load: impl Fn(u64) -> u64) -> Option<Record> {
    if address >> ADDRESS_BITS != 0 {
        return None;
    }
    let mut shift = ROOT_SHIFT;
    let mut entry = load(root + (address >> shift) * 8);
    while entry & NODE_TAG != 0 {
        shift = shift.checked_sub(NODE_BITS)?;
        let index = (address >> shift) & ((1 << NODE_BITS) - 1);
        entry = load(entry - NODE_TAG + index * 8);
    }
    (entry != 0).then(|| Record {
        base: load(entry),
        size_and_class: load(entry + 8),
    })
}
