//! Tells whether the program could still come to the rescue of a kernel that spins.
//!
//! It could as long as one of its threads runs, sleeps, or waits for something outside the process.
//! It cannot once each of them waits for the device, or without a time limit for another of them.

use std::collections::BTreeMap;
use std::fs;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use crate::{lock, os};

/// How long an answer is kept.
const LOOK_INTERVAL: Duration = Duration::from_millis(50);
/// A thread whose wait has timed out is taken to be waiting for this long. HIP waits in loops.
const BETWEEN_WAITS: Duration = Duration::from_millis(100);
/// The runtime's threads, and the queues' with their workers. None runs the program's code.
const OWN_THREADS: [&str; 2] = ["hipsan", "hipsan-queue"];

#[derive(Default)]
struct Host {
    /// By thread.
    waiters: BTreeMap<i32, Waiter>,
    /// Whether a thread has finished waiting since the last look.
    has_moved: bool,
    last_look: Option<(Instant, bool)>,
}

#[derive(Default)]
struct Waiter {
    /// A wait in HIP may hold one in HSA.
    depth: u32,
    timed_out: Option<Instant>,
}

#[derive(Default)]
pub(crate) struct HostThreads(Mutex<Host>);

impl HostThreads {
    /// The calling thread is about to wait for the device.
    pub(crate) fn begin_wait(&self) {
        let thread = os::thread_id();
        lock(&self.0).waiters.entry(thread).or_default().depth += 1;
    }

    pub(crate) fn end_wait(&self, has_timed_out: bool) {
        let (thread, mut host) = (os::thread_id(), lock(&self.0));
        host.has_moved |= !has_timed_out;
        if let Some(waiter) = host.waiters.get_mut(&thread) {
            waiter.depth = waiter.depth.saturating_sub(1);
            waiter.timed_out = has_timed_out.then(Instant::now);
            if !waiter.is_waiting() {
                host.waiters.remove(&thread);
            }
        }
    }

    /// Also true where the system does not show what the threads do.
    pub(crate) fn may_act(&self) -> bool {
        let mut host = lock(&self.0);
        if let Some((_, answer)) = host
            .last_look
            .filter(|(time, _)| time.elapsed() < LOOK_INTERVAL)
        {
            return answer;
        }
        host.waiters.retain(|_, waiter| waiter.is_waiting());
        let answer = std::mem::take(&mut host.has_moved) || host.is_stuck() != Some(true);
        host.last_look = Some((Instant::now(), answer));
        answer
    }
}

impl Waiter {
    fn is_waiting(&self) -> bool {
        self.depth > 0
            || self
                .timed_out
                .is_some_and(|time| time.elapsed() < BETWEEN_WAITS)
    }
}

impl Host {
    fn is_stuck(&self) -> Option<bool> {
        let number = |entry: fs::DirEntry| entry.file_name().to_str()?.parse().ok();
        let threads = fs::read_dir("/proc/self/task").ok()?;
        let threads: Vec<i32> = threads
            .map(|entry| number(entry.ok()?))
            .collect::<Option<_>>()?;
        let main = std::process::id() as i32;
        for &thread in threads.iter().filter(|it| !self.waiters.contains_key(it)) {
            let read = |file| fs::read_to_string(format!("/proc/self/task/{thread}/{file}")).ok();
            let is_own = thread != main && OWN_THREADS.contains(&read("comm")?.trim_end());
            if !is_own && !waits_for_a_thread(&read("syscall")?, &threads) {
                return Some(false);
            }
        }
        Some(true)
    }
}

/// `call` is a line of `/proc`: the number of the system call that a thread is in, and its arguments.
fn waits_for_a_thread(call: &str, threads: &[i32]) -> bool {
    let number = |word: &str| match word.strip_prefix("0x") {
        Some(digits) => u64::from_str_radix(digits, 16).ok(),
        None => word.parse().ok(),
    };
    let words: Vec<_> = call.split_whitespace().map_while(number).collect();
    let &[call, _address, operation, expected, time_limit, ..] = &words[..] else {
        return false;
    };
    // Other processes can end a wait that is not private. `pthread_join` makes one even so, on a
    // word that holds the thread's number.
    let is_inner =
        operation as i32 & libc::FUTEX_PRIVATE_FLAG != 0 || threads.contains(&(expected as i32));
    call == libc::SYS_futex as u64 && time_limit == 0 && is_inner
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_an_endless_wait_within_the_process_counts() {
        let futex = libc::SYS_futex;
        for (call, counts) in [
            (format!("{futex} 0x7f00 0x189 0x0 0x0 0x0 0xffffffff"), true),
            (
                format!("{futex} 0x7f00 0x109 0x4d 0x0 0x0 0xffffffff"),
                true,
            ),
            (
                format!("{futex} 0x7f00 0x109 0x0 0x0 0x0 0xffffffff"),
                false,
            ),
            (
                format!("{futex} 0x7f00 0x89 0x0 0x7ffc10 0x0 0xffffffff"),
                false,
            ),
            (
                format!("{} 0x0 0x80 0x4d 0x0 0x0 0x0", libc::SYS_read),
                false,
            ),
            ("running".to_owned(), false),
            ("-1 0x7ffc10 0x401000".to_owned(), false),
        ] {
            assert_eq!(waits_for_a_thread(&call, &[76, 77]), counts, "{call}");
        }
    }
}
