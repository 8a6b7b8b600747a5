//! The pinned buffer that the device writes its records to.
//!
//! It is never released. Kernels may write anything there at any time, so it is only read by value.
#![allow(unsafe_code, reason = "reads pinned memory")]

use std::sync::atomic::{AtomicU32, AtomicU64, Ordering};

use anyhow::Result;
use hipsan_abi::finding::{Buffer, CAPACITY, Location, Record};

use super::DeviceMemory;

pub(crate) struct Records {
    address: u64,
}

impl Records {
    pub(crate) fn new(memory: &dyn DeviceMemory) -> Result<Self> {
        let records = Self {
            address: memory.allocate_pinned(size_of::<Buffer>() as u64)?,
        };
        (0..CAPACITY).for_each(|index| records.ready(index).store(0, Ordering::Release));
        records.over_budget().store(0, Ordering::Release);
        Ok(records)
    }

    pub(crate) fn address(&self) -> u64 {
        self.address
    }

    fn slot(&self, index: u64) -> *mut Record {
        (self.address as *mut Record).wrapping_add((index % CAPACITY) as usize)
    }

    fn ready(&self, index: u64) -> &AtomicU32 {
        // SAFETY: the slot lies in the buffer, and both sides only access this field atomically.
        unsafe { AtomicU32::from_ptr(&raw mut (*self.slot(index)).ready) }
    }

    fn over_budget(&self) -> &AtomicU64 {
        let buffer = self.address as *mut Buffer;
        // SAFETY: this is the buffer's own field, and both sides only access it atomically.
        unsafe { AtomicU64::from_ptr(&raw mut (*buffer).over_budget_at.0) }
    }

    /// Where a launch has run out of its budget of errors, if one has.
    pub(crate) fn over_budget_at(&self) -> Option<Location> {
        let location = Location(self.over_budget().load(Ordering::Acquire));
        location.as_site().map(|_| location)
    }

    /// The record, once the device has finished it.
    pub(crate) fn get(&self, index: u64) -> Option<Record> {
        let is_ready = index < CAPACITY && self.ready(index).load(Ordering::Acquire) != 0;
        // SAFETY: the slot lies in the buffer, and any bytes are a `Record`.
        is_ready.then(|| unsafe { self.slot(index).read_volatile() })
    }
}
