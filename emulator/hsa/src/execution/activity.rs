//! Whether the device still has work, and gets on with it.

use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::SeqCst};
use std::time::{Duration, Instant};

use crate::signals::Changes;

#[derive(Default)]
pub(super) struct Activity {
    /// Grows whenever a packet is done or a long kernel has started more workgroups.
    steps: AtomicU64,
    /// Those that wait for others, and those that are being made.
    pub(super) copies_queued: AtomicUsize,
    pub(super) copies_running: AtomicUsize,
    /// How many threads wait for all work.
    waiters: AtomicUsize,
}

impl Activity {
    pub(super) fn advance(&self) {
        self.steps.fetch_add(1, SeqCst);
    }

    pub(super) fn is_awaited(&self) -> bool {
        self.waiters.load(SeqCst) > 0
    }

    /// Waits until `are_queues_empty` and no copy is left. False if nothing advances for `patience`.
    pub(super) fn catch_up(
        &self,
        changes: &Changes,
        patience: Duration,
        are_queues_empty: impl Fn() -> bool,
    ) -> bool {
        let is_idle = || are_queues_empty() && self.copies_queued.load(SeqCst) == 0;
        if is_idle() {
            return true;
        }
        self.waiters.fetch_add(1, SeqCst);
        changes.notify();
        let mut last = (self.steps.load(SeqCst), Instant::now());
        let has_caught_up = loop {
            if changes.wait_until(Some(patience / 4), is_idle) {
                break true;
            }
            let steps = self.steps.load(SeqCst);
            if steps != last.0 || self.copies_running.load(SeqCst) > 0 {
                last = (steps, Instant::now());
            } else if last.1.elapsed() >= patience {
                break false;
            }
        };
        self.waiters.fetch_sub(1, SeqCst);
        has_caught_up
    }
}
