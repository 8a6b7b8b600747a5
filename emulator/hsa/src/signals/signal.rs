//! A signal, in memory that kernels can reach.
//!
//! Its page is never unmapped, and its fields are atomic, so a handle that was once given
//! out stays a valid reference.

#![allow(
    unsafe_code,
    reason = "a signal's handle is its address in device-visible memory"
)]

use std::sync::Arc;
use std::sync::atomic::{AtomicI64, AtomicU64, Ordering};

use hipsan_machine::{Machine, PAGE_SIZE};

use crate::memory::Block;
use crate::status::Outcome;

#[derive(Clone, Copy)]
pub(super) enum Kind {
    User = 1,
    Doorbell = -1,
}

/// `amd_signal_t`, which device code knows too.
#[repr(C, align(64))]
pub(crate) struct Signal {
    kind: AtomicI64,
    pub(crate) value: AtomicI64,
    /// Device code sends an interrupt only if this is set, and first stores `event_id` there.
    mailbox_address: AtomicU64,
    event_id: AtomicU64,
    pub(crate) start_time: AtomicU64,
    pub(crate) end_time: AtomicU64,
    mailbox: AtomicU64,
}

impl Signal {
    pub(super) fn new_page(machine: &Arc<Machine>) -> Outcome<&'static [Self]> {
        let page = std::mem::ManuallyDrop::new(Block::zeroed(machine, PAGE_SIZE)?);
        let count = PAGE_SIZE as usize / size_of::<Self>();
        // SAFETY: the page is aligned and never unmapped, and zeros are a valid signal.
        Ok(unsafe { std::slice::from_raw_parts(page.address() as *const Self, count) })
    }

    pub(super) fn reset(&self, kind: Kind, value: i64) {
        let mailbox = self.mailbox.as_ptr() as u64;
        self.kind.store(kind as i64, Ordering::Relaxed);
        self.mailbox_address.store(mailbox, Ordering::Relaxed);
        self.event_id.store(1, Ordering::Relaxed);
        self.value.store(value, Ordering::Release);
    }

    /// # Safety
    /// `handle` must be 0 or have come from [`Self::handle`].
    pub(crate) unsafe fn from_handle(handle: u64) -> Option<&'static Self> {
        // SAFETY: the caller's promise.
        unsafe { (handle as *const Self).as_ref() }
    }

    pub(crate) fn handle(&self) -> u64 {
        std::ptr::from_ref(self) as u64
    }

    pub(crate) fn is_doorbell(&self) -> bool {
        self.kind.load(Ordering::Relaxed) == Kind::Doorbell as i64
    }

    pub(crate) fn load(&self) -> i64 {
        self.value.load(Ordering::Acquire)
    }
}

/// `hsa_signal_condition_t`.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub(crate) struct Condition(pub(crate) u32);

impl Condition {
    pub(crate) fn holds(self, value: i64, reference: i64) -> bool {
        match self.0 {
            0 => value == reference,
            1 => value != reference,
            2 => value < reference,
            _ => value >= reference,
        }
    }
}
