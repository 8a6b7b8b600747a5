//! Lets threads sleep until a signal or a queue has changed.
//!
//! One condition variable serves all: a process has only a handful of waiting threads. Kernels change
//! a signal's value directly and then send an interrupt, which calls [`Changes::notify`].

use std::sync::{Condvar, Mutex, PoisonError};
use std::time::{Duration, Instant};

use crate::lock;

#[derive(Default)]
pub(crate) struct Changes {
    waiting: Mutex<()>,
    changed: Condvar,
}

impl Changes {
    /// Makes every waiting thread look again.
    pub(crate) fn notify(&self) {
        drop(lock(&self.waiting));
        self.changed.notify_all();
    }

    /// Blocks until `ready`, or for at most `timeout`. Returns whether it was ready.
    pub(crate) fn wait_until(
        &self,
        timeout: Option<Duration>,
        mut ready: impl FnMut() -> bool,
    ) -> bool {
        let deadline = timeout.and_then(|timeout| Instant::now().checked_add(timeout));
        let mut guard = lock(&self.waiting);
        while !ready() {
            guard =
                match deadline.map(|deadline| deadline.saturating_duration_since(Instant::now())) {
                    None => self
                        .changed
                        .wait(guard)
                        .unwrap_or_else(PoisonError::into_inner),
                    Some(Duration::ZERO) => return false,
                    Some(left) => {
                        self.changed
                            .wait_timeout(guard, left)
                            .unwrap_or_else(PoisonError::into_inner)
                            .0
                    }
                };
        }
        true
    }
}
