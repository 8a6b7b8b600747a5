//! Hands out signals, changes them, and waits for them.

mod handlers;
mod signal;
mod waiting;

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use crossbeam::queue::SegQueue;
use hipsan_machine::Machine;

use self::handlers::Handlers;
pub(crate) use self::handlers::Watch;
use self::signal::Kind;
pub(crate) use self::signal::{Condition, Signal};
pub(crate) use self::waiting::Changes;
use crate::host_threads::HostThreads;
use crate::status::Outcome;

pub(crate) struct Signals {
    machine: Arc<Machine>,
    host_threads: Arc<HostThreads>,
    pub(crate) changes: Arc<Changes>,
    handlers: Arc<Handlers>,
    free: SegQueue<&'static Signal>,
}

impl Signals {
    pub(crate) fn new(machine: &Arc<Machine>, host_threads: &Arc<HostThreads>) -> Self {
        let changes = Arc::default();
        Self {
            machine: Arc::clone(machine),
            host_threads: Arc::clone(host_threads),
            handlers: Handlers::new(&changes, host_threads),
            changes,
            free: SegQueue::new(),
        }
    }

    pub(crate) fn create(&self, value: i64) -> Outcome<&'static Signal> {
        self.of_kind(Kind::User, value)
    }

    /// Its value is the highest packet index that it has been rung with.
    pub(crate) fn create_doorbell(&self) -> Outcome<&'static Signal> {
        self.of_kind(Kind::Doorbell, -1)
    }

    fn of_kind(&self, kind: Kind, value: i64) -> Outcome<&'static Signal> {
        loop {
            if let Some(signal) = self.free.pop() {
                signal.reset(kind, value);
                return Ok(signal);
            }
            Signal::new_page(&self.machine)?
                .iter()
                .for_each(|it| self.free.push(it));
        }
    }

    /// Lets the handlers whose signals have come run to their end.
    pub(crate) fn wait_for_handlers(&self) {
        self.handlers
            .wait_for_due(std::time::Duration::from_secs(2));
    }

    pub(crate) fn destroy(&self, signal: &'static Signal) {
        self.handlers.cancel_all(signal);
        self.free.push(signal);
    }

    pub(crate) fn store(&self, signal: &Signal, value: i64) {
        if signal.is_doorbell() {
            signal.value.fetch_max(value, Ordering::AcqRel);
        } else {
            signal.value.store(value, Ordering::Release);
        }
        self.changes.notify();
    }

    pub(crate) fn add(&self, signal: &Signal, amount: i64) {
        signal.value.fetch_add(amount, Ordering::AcqRel);
        self.changes.notify();
    }

    /// Marks the end of a packet or a copy that took these `times`.
    pub(crate) fn complete(&self, signal: &Signal, times: Range<u64>) {
        signal.start_time.store(times.start, Ordering::Relaxed);
        signal.end_time.store(times.end, Ordering::Relaxed);
        self.add(signal, -1);
    }

    /// For one of the program's threads. Returns the last value that it saw.
    pub(crate) fn wait(
        &self,
        signal: &Signal,
        timeout: Option<Duration>,
        is_wanted: impl Fn(i64) -> bool,
    ) -> i64 {
        let mut value = 0;
        self.host_threads.begin_wait();
        let is_met = self.changes.wait_until(timeout, || {
            value = signal.load();
            is_wanted(value)
        });
        self.host_threads.end_wait(!is_met);
        value
    }

    pub(crate) fn watch(&self, watch: Watch) -> Outcome {
        self.handlers.add(watch)
    }
}
