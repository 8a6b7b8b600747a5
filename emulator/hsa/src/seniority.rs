//! Without hipsan's runtime, work gives the kernels that other queues were given before it a moment
//! to finish.
//!
//! On a GPU a small kernel is over before the host's next call gets anywhere, and HIP 6.3 needs that:
//! it hands memory from `hipFreeAsync` back to the allocating stream at once, even when another
//! stream freed it and still has a kernel to run on it. The runtime keeps such memory from HIP until
//! it is really free, so a checked run has no such order to hide a missing wait.

use std::collections::VecDeque;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use crate::{lock, stop, waiting};

/// From a kernel's launch. It may itself be waiting for the later work.
const HEAD_START: Duration = Duration::from_millis(100);

/// The address of a queue, and the index of a packet in it.
pub(crate) type Kernel = (u64, u64);

/// Those that have neither finished nor used up their head start, oldest first.
static AHEAD: Mutex<VecDeque<(Kernel, Instant)>> = Mutex::new(VecDeque::new());

pub(crate) fn submitted(kernel: Kernel) {
    if !stop::has_reader() {
        let mut ahead = lock(&AHEAD);
        while ahead
            .pop_front_if(|(_, time)| time.elapsed() > HEAD_START)
            .is_some()
        {}
        ahead.push_back((kernel, Instant::now()));
    }
}

/// The caller then calls [`waiting::notify`].
pub(crate) fn finished(kernel: Kernel) {
    lock(&AHEAD).retain(|(other, _)| *other != kernel);
}

pub(crate) fn wait_before_kernel(kernel: Kernel) {
    let own = lock(&AHEAD)
        .iter()
        .find(|(other, _)| *other == kernel)
        .copied();
    if let Some((_, time)) = own {
        wait_for_those_before(time);
    }
}

pub(crate) fn wait_for_those_before(time: Instant) {
    // The time left to the latest of them.
    let left = || {
        let ahead = lock(&AHEAD);
        let (_, launched) = ahead
            .iter()
            .take_while(|(_, launched)| *launched < time)
            .last()?;
        HEAD_START.checked_sub(launched.elapsed())
    };
    while let Some(limit) = left() {
        waiting::wait_until(Some(limit), || left().is_none());
    }
}
