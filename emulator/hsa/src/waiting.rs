//! Waiting for signals, and the thread that runs their asynchronous handlers.
//!
//! One condition variable serves all signals: a process has only a handful of waiting threads.
//! Kernels change a signal's value directly and then send an interrupt, which calls [`notify`].

use std::sync::{Condvar, Mutex, OnceLock, PoisonError};
use std::thread;
use std::time::{Duration, Instant};

use crate::signal::Signal;
use crate::status::{Outcome, Status};
use crate::{host_threads, lock, os};

static WAITING: Mutex<()> = Mutex::new(());
static CHANGED: Condvar = Condvar::new();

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
    pub(crate) fn cancel_all(signal: &Signal) {
        lock(&WATCHES).retain(|watch| watch.signal.handle() != signal.handle());
    }

    pub(crate) fn start(self) -> Outcome {
        static STARTED: OnceLock<bool> = OnceLock::new();
        let spawn = || {
            // The program's host functions run here.
            thread::Builder::new()
                .name("hipsan-signals".to_owned())
                .stack_size(os::default_stack_bytes())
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
        host_threads::begin_wait();
        wait_until(None, || {
            due = take_due_watch();
            due.is_some()
        });
        host_threads::end_wait(false);
        if let Some((watch, value)) = due
            && (watch.handler)(value)
        {
            lock(&WATCHES).push(watch);
        }
    }
}
