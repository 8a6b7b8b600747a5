//! Signals, waiting for them, and the thread that runs their asynchronous handlers.
//!
//! One condition variable serves all signals: a process has only a handful of waiting threads.
//! Kernels change a signal's value directly and then send an interrupt, which calls [`notify`].

#![allow(
    unsafe_code,
    reason = "a signal's handle is its address in device-visible memory"
)]

use std::sync::atomic::{AtomicI64, AtomicU64, Ordering};
use std::sync::{Condvar, Mutex, OnceLock, PoisonError};
use std::thread;
use std::time::{Duration, Instant};

use hipsan_machine::{Fill, PAGE_SIZE};

use crate::device::ADDRESS_SPACE;
use crate::lock;
use crate::os::timestamp;
use crate::status::{Outcome, Status};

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

/// Signals are reused and never unmapped, so a reference to one is always valid.
static FREE: Mutex<Vec<&'static Signal>> = Mutex::new(Vec::new());
static WAITING: Mutex<()> = Mutex::new(());
static CHANGED: Condvar = Condvar::new();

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
            let page = ADDRESS_SPACE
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
        lock(&WATCHES).retain(|watch| watch.signal.handle() != self.handle());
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

/// Makes every waiting thread look again.
pub(crate) fn notify() {
    drop(lock(&WAITING));
    CHANGED.notify_all();
}

/// Blocks until `ready`, or for at most `timeout`. Returns whether it was ready.
pub(crate) fn wait_until(timeout: Option<Duration>, mut ready: impl FnMut() -> bool) -> bool {
    let deadline = timeout.and_then(|timeout| Instant::now().checked_add(timeout));
    let mut guard = lock(&WAITING);
    while !ready() {
        guard = match deadline.map(|deadline| deadline.saturating_duration_since(Instant::now())) {
            None => CHANGED.wait(guard).unwrap_or_else(PoisonError::into_inner),
            Some(Duration::ZERO) => return false,
            Some(left) => {
                CHANGED
                    .wait_timeout(guard, left)
                    .unwrap_or_else(PoisonError::into_inner)
                    .0
            }
        };
    }
    true
}

/// Calls `handler` when a signal meets a condition, and again for as long as it returns true.
pub(crate) struct Watch {
    pub(crate) signal: &'static Signal,
    pub(crate) condition: Condition,
    pub(crate) reference: i64,
    pub(crate) handler: Box<dyn Fn(i64) -> bool + Send>,
}

static WATCHES: Mutex<Vec<Watch>> = Mutex::new(Vec::new());

impl Watch {
    pub(crate) fn start(self) -> Outcome {
        static STARTED: OnceLock<bool> = OnceLock::new();
        let spawn = || {
            thread::Builder::new()
                .name("hipsan-signals".to_owned())
                .spawn(run_handlers)
                .is_ok()
        };
        if !STARTED.get_or_init(spawn) {
            return Err(Status::OUT_OF_RESOURCES);
        }
        lock(&WATCHES).push(self);
        notify();
        Ok(())
    }
}

fn take_due_watch() -> Option<(Watch, i64)> {
    let mut watches = lock(&WATCHES);
    let (index, value) = watches.iter().enumerate().find_map(|(index, watch)| {
        let value = watch.signal.load();
        watch
            .condition
            .holds(value, watch.reference)
            .then_some((index, value))
    })?;
    Some((watches.remove(index), value))
}

fn run_handlers() {
    loop {
        let mut due = None;
        wait_until(None, || {
            due = take_due_watch();
            due.is_some()
        });
        if let Some((watch, value)) = due
            && (watch.handler)(value)
        {
            lock(&WATCHES).push(watch);
        }
    }
}
