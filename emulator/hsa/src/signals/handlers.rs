//! The thread that runs signals' asynchronous handlers.

use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, Mutex, OnceLock};
use std::thread;
use std::time::{Duration, Instant};

use super::signal::{Condition, Signal};
use super::waiting::Changes;
use crate::host_threads::HostThreads;
use crate::status::{Outcome, Status};
use crate::{lock, os};

/// Calls `handler` when a signal meets a condition, and again for as long as it returns true.
pub(crate) struct Watch {
    pub(crate) signal: &'static Signal,
    pub(crate) condition: Condition,
    pub(crate) reference: i64,
    pub(crate) handler: Box<dyn Fn(i64) -> bool + Send>,
}

impl Watch {
    fn due_value(&self) -> Option<i64> {
        Some(self.signal.load()).filter(|&value| self.condition.holds(value, self.reference))
    }
}

pub(super) struct Handlers {
    changes: Arc<Changes>,
    host_threads: Arc<HostThreads>,
    watches: Mutex<Vec<Watch>>,
    is_running_one: AtomicBool,
    has_thread: OnceLock<bool>,
}

impl Handlers {
    pub(super) fn new(changes: &Arc<Changes>, host_threads: &Arc<HostThreads>) -> Arc<Self> {
        Arc::new(Self {
            changes: Arc::clone(changes),
            host_threads: Arc::clone(host_threads),
            watches: Mutex::default(),
            is_running_one: AtomicBool::new(false),
            has_thread: OnceLock::new(),
        })
    }

    pub(super) fn add(self: &Arc<Self>, watch: Watch) -> Outcome {
        let spawn = || {
            let handlers = Arc::clone(self);
            // The program's host functions run here.
            thread::Builder::new()
                .name("hipsan-signals".to_owned())
                .stack_size(os::default_stack_bytes())
                .spawn(move || handlers.serve())
                .is_ok()
        };
        if !self.has_thread.get_or_init(spawn) {
            return Err(Status::OUT_OF_RESOURCES);
        }
        lock(&self.watches).push(watch);
        self.changes.notify();
        Ok(())
    }

    pub(super) fn cancel_all(&self, signal: &Signal) {
        lock(&self.watches).retain(|watch| watch.signal.handle() != signal.handle());
    }

    /// Gives up after `patience`, since a host function of the program's may never return.
    pub(super) fn wait_for_due(&self, patience: Duration) {
        let is_busy = || {
            let watches = lock(&self.watches);
            self.is_running_one.load(SeqCst) || watches.iter().any(|it| it.due_value().is_some())
        };
        let start = Instant::now();
        while is_busy() && start.elapsed() < patience {
            thread::sleep(Duration::from_micros(100));
        }
    }

    fn take_due(&self) -> Option<(Watch, i64)> {
        let mut watches = lock(&self.watches);
        let (index, value) = watches
            .iter()
            .enumerate()
            .find_map(|(index, watch)| Some((index, watch.due_value()?)))?;
        self.is_running_one.store(true, SeqCst);
        Some((watches.remove(index), value))
    }

    fn serve(&self) {
        loop {
            let mut due = None;
            self.host_threads.begin_wait();
            self.changes.wait_until(None, || {
                due = self.take_due();
                due.is_some()
            });
            self.host_threads.end_wait(false);
            if let Some((watch, value)) = due
                && (watch.handler)(value)
            {
                lock(&self.watches).push(watch);
            }
            self.is_running_one.store(false, SeqCst);
        }
    }
}
