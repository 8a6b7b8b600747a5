//! Without hipsan's runtime, work gives the kernels that other queues were given before it a moment
//! to finish.
//!
//! On a GPU a small kernel is over before the host's next call gets anywhere, and HIP 6.3 needs that:
//! it hands memory from `hipFreeAsync` back to the allocating stream at once, even when another
//! stream freed it and still has a kernel to run on it. The runtime keeps such memory from HIP until
//! it is really free, so a checked run has no such order to hide a missing wait.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use super::Resources;
use crate::client::Client;
use crate::lock;
use crate::signals::Changes;

/// From a kernel's launch. It may itself be waiting for the later work.
const HEAD_START: Duration = Duration::from_millis(100);

/// The address of a queue, and the index of a packet in it.
type Kernel = (u64, u64);

pub(super) struct Seniority {
    client: Arc<Client>,
    changes: Arc<Changes>,
    /// Those that have neither finished nor used up their head start, oldest first.
    ahead: Mutex<VecDeque<(Kernel, Instant)>>,
}

impl Seniority {
    pub(super) fn new(resources: &Resources) -> Self {
        Self {
            client: Arc::clone(&resources.client),
            changes: Arc::clone(&resources.signals.changes),
            ahead: Mutex::default(),
        }
    }

    pub(super) fn submitted(&self, kernel: Kernel) {
        if !self.client.reads_stops() {
            let mut ahead = lock(&self.ahead);
            while ahead
                .pop_front_if(|(_, time)| time.elapsed() > HEAD_START)
                .is_some()
            {}
            ahead.push_back((kernel, Instant::now()));
        }
    }

    /// The caller then calls [`Changes::notify`].
    pub(super) fn finished(&self, kernel: Kernel) {
        lock(&self.ahead).retain(|(other, _)| *other != kernel);
    }

    pub(super) fn wait_before_kernel(&self, kernel: Kernel) {
        let own = lock(&self.ahead)
            .iter()
            .find(|(other, _)| *other == kernel)
            .copied();
        if let Some((_, time)) = own {
            self.wait_for_those_before(time);
        }
    }

    pub(super) fn wait_for_those_before(&self, time: Instant) {
        // The time left to the latest of them.
        let left = || {
            let ahead = lock(&self.ahead);
            let (_, launched) = ahead
                .iter()
                .take_while(|(_, launched)| *launched < time)
                .last()?;
            HEAD_START.checked_sub(launched.elapsed())
        };
        while let Some(limit) = left() {
            self.changes.wait_until(Some(limit), || left().is_none());
        }
    }
}
