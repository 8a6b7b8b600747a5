//! Signals, in memory that kernels can reach.
//!
//! Their pages are never unmapped, and their fields are atomic, so a handle that was once given
//! out stays a valid reference.

#![allow(
    unsafe_code,
    reason = "a signal's handle is its address in device-visible memory"
)]

use std::sync::Mutex;
use std::sync::atomic::{AtomicI64, AtomicU64, Ordering};

use hipsan_machine::{Fill, PAGE_SIZE};

use crate::address_space::MACHINE;
use crate::lock;
use crate::os::timestamp;
use crate::status::{Outcome, Status};
use crate::waiting::{Watch, notify};

const KIND_USER: i64 = 1;
const KIND_DOORBELL: i64 = -1;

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

static FREE: Mutex<Vec<&'static Signal>> = Mutex::new(Vec::new());

impl Signal {
    pub(crate) fn create(value: i64) -> Outcome<&'static Self> {
        Self::of_kind(KIND_USER, value)
    }

    /// Its value is the highest packet index that it has been rung with.
    pub(crate) fn create_doorbell() -> Outcome<&'static Self> {
        Self::of_kind(KIND_DOORBELL, -1)
    }

    fn of_kind(kind: i64, value: i64) -> Outcome<&'static Self> {
        let mut free = lock(&FREE);
        if free.is_empty() {
            let page = MACHINE
                .allocate(PAGE_SIZE, Fill::Zero)
                .map_err(|_| Status::OUT_OF_RESOURCES)?;
            // SAFETY: the page is aligned and never unmapped, and zeros are a valid signal.
            free.extend(unsafe {
                std::slice::from_raw_parts(
                    page as *const Self,
                    PAGE_SIZE as usize / size_of::<Self>(),
                )
            });
        }
        let signal = free.pop().ok_or(Status::OUT_OF_RESOURCES)?;
        signal.kind.store(kind, Ordering::Relaxed);
        signal
            .mailbox_address
            .store(signal.mailbox.as_ptr() as u64, Ordering::Relaxed);
        signal.event_id.store(1, Ordering::Relaxed);
        signal.value.store(value, Ordering::Release);
        Ok(signal)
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

    pub(crate) fn destroy(&'static self) {
        Watch::cancel_all(self);
        lock(&FREE).push(self);
    }

    pub(crate) fn is_doorbell(&self) -> bool {
        self.kind.load(Ordering::Relaxed) == KIND_DOORBELL
    }

    pub(crate) fn load(&self) -> i64 {
        self.value.load(Ordering::Acquire)
    }

    pub(crate) fn store(&self, value: i64) {
        if self.is_doorbell() {
            self.value.fetch_max(value, Ordering::AcqRel);
        } else {
            self.value.store(value, Ordering::Release);
        }
        notify();
    }

    pub(crate) fn add(&self, amount: i64) {
        self.value.fetch_add(amount, Ordering::AcqRel);
        notify();
    }

    /// Marks the end of a packet or a copy that began at `start_time`.
    pub(crate) fn complete(&self, start_time: u64) {
        self.start_time.store(start_time, Ordering::Relaxed);
        self.end_time.store(timestamp(), Ordering::Relaxed);
        self.add(-1);
    }
}
