//! The pinned slots in which kernels ask for blocks. `hipsan_abi::heap` has the protocol.
//!
//! They are never released, and both sides only access them atomically.
#![allow(unsafe_code, reason = "reads and writes pinned memory")]

use std::cell::Cell;
use std::sync::atomic::{AtomicU64, Ordering};

use anyhow::Result;
use hipsan_abi::finding::Location;
use hipsan_abi::heap::{Message, REQUESTS};

use super::DeviceMemory;

type Slot = [AtomicU64; 2];

#[derive(Clone, Copy)]
pub(crate) enum Request {
    Allocate { size: u64 },
    Free { address: u64 },
}

pub(crate) struct Requests {
    slots: &'static [Slot],
    answered: Cell<u64>,
}

impl Requests {
    /// Counts on the zeros that the system gives new pages. Few of the slots are ever touched.
    pub(crate) fn new(memory: &dyn DeviceMemory) -> Result<Self> {
        let address = memory.allocate_pinned(REQUESTS * size_of::<Slot>() as u64)?;
        Ok(Self {
            // SAFETY: the memory has this size, and any bytes are a slot.
            slots: unsafe { std::slice::from_raw_parts(address as *const _, REQUESTS as usize) },
            answered: Cell::new(0),
        })
    }

    pub(crate) fn address(&self) -> u64 {
        self.slots.as_ptr() as u64
    }

    pub(crate) fn answered(&self) -> u64 {
        self.answered.get()
    }

    /// The oldest request that has no answer, and the place that it comes from.
    pub(crate) fn pending(&self) -> Option<(Request, Location)> {
        let [message, location] = self.next_slot();
        let message = message.load(Ordering::Acquire);
        let value = message & Message::VALUE;
        let request = match message - value {
            Message::ALLOCATE => Request::Allocate { size: value },
            Message::FREE => Request::Free { address: value },
            _ => return None,
        };
        Some((request, Location(location.load(Ordering::Relaxed))))
    }

    pub(crate) fn answer(&self, value: u64) {
        self.next_slot()[0].store(Message::ANSWER | value, Ordering::Release);
        self.answered.set(self.answered.get() + 1);
    }

    fn next_slot(&self) -> &Slot {
        &self.slots[(self.answered.get() % REQUESTS) as usize]
    }
}
