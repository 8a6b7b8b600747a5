//! Watches over long kernels: shows their progress, and stops them on Ctrl-C or after a time limit.

use std::io::{IsTerminal, Write as _};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use hipsan_machine::{Cause, Dispatch, Fault, Host, Progress};

use super::Resources;
use super::activity::Activity;
use crate::{interrupt, lock};

const SHOW_PROGRESS_AFTER: Duration = Duration::from_secs(3);
const REDRAW_INTERVAL: Duration = Duration::from_millis(250);
const ERASE_LINE: &str = "\r\x1b[K";

pub(super) struct Supervisor {
    resources: Resources,
    activity: Arc<Activity>,
    time_limit: Option<Duration>,
    running_kernels: AtomicUsize,
    /// When the progress line was drawn, if it is on the screen.
    drawn: Mutex<Option<Instant>>,
}

impl Supervisor {
    pub(super) fn new(
        resources: &Resources,
        activity: &Arc<Activity>,
        time_limit: Option<Duration>,
    ) -> Self {
        Self {
            resources: resources.clone(),
            activity: Arc::clone(activity),
            time_limit,
            running_kernels: AtomicUsize::new(0),
            drawn: Mutex::default(),
        }
    }

    /// Runs a dispatch, as its host.
    pub(super) fn supervise(
        &self,
        run: impl FnOnce(&dyn Host) -> Result<(), Fault>,
    ) -> Result<(), Fault> {
        let (hold, in_place) = (
            interrupt::Hold::new(),
            self.resources.memory.ipc.keep_in_place(),
        );
        self.running_kernels.fetch_add(1, Ordering::SeqCst);
        let result = run(self);
        self.running_kernels.fetch_sub(1, Ordering::SeqCst);
        drop(in_place);
        if lock(&self.drawn).take().is_some() {
            draw("");
        }
        let will_report =
            matches!(&result, Err(fault) if matches!(fault.cause, Cause::Stopped { .. }));
        if will_report && interrupt::has_come() {
            // So that no other kernel ends the process before this one's report does.
            std::mem::forget(hold);
        }
        result
    }
}

impl Host for Supervisor {
    fn interrupt(&self) {
        self.resources.signals.changes.notify();
    }

    fn keep_going(&self, dispatch: &Dispatch, progress: Progress) -> bool {
        let Progress {
            elapsed,
            workgroups_started,
            workgroups,
            has_advanced,
        } = progress;
        if has_advanced {
            self.activity.advance();
        }
        if elapsed > SHOW_PROGRESS_AFTER {
            let mut drawn = lock(&self.drawn);
            if drawn.is_none_or(|time| time.elapsed() > REDRAW_INTERVAL) {
                *drawn = Some(Instant::now());
                let kernel = self
                    .resources
                    .executables
                    .kernel_name(dispatch.kernel_object);
                let seconds = elapsed.as_secs();
                draw(&format!(
                    "hipsan: {kernel:.32}: block {workgroups_started} of {workgroups}, {seconds} s"
                ));
            }
        }
        !interrupt::has_come() && self.time_limit.is_none_or(|limit| elapsed < limit)
    }

    /// By another kernel, another process or the host.
    fn may_be_written(&self, address: u64) -> bool {
        let allocation = self.resources.memory.allocations.at(address);
        let is_on_device = allocation.is_some_and(|it| it.is_private_to_device())
            || self.resources.executables.object_at(address).is_some();
        !is_on_device
            || self.running_kernels.load(Ordering::SeqCst) > 1
            || self.resources.host_threads.may_act()
    }
}

/// Leaves the cursor at the start of the line, so that other output overwrites it.
fn draw(line: &str) {
    let mut stderr = std::io::stderr();
    if stderr.is_terminal() {
        let _ = stderr.write_all(format!("{ERASE_LINE}{line}\r").as_bytes());
    }
}
