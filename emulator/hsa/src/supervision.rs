//! Watches over long kernels: shows their progress, and stops them on Ctrl-C or after a time limit.

use std::collections::BTreeMap;
use std::fmt::Write as _;
use std::io::{IsTerminal, Write as _};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Arc, LazyLock, Mutex};
use std::time::{Duration, Instant};

use hipsan_abi::stop::Reason;
use hipsan_machine::{Cause, Dispatch, Fault, Progress};

use crate::device::setting;
use crate::memory::Allocation;
use crate::{executable, failure, host_threads, lock, memory, os};

const SHOW_PROGRESS_AFTER: Duration = Duration::from_secs(3);
const REDRAW_INTERVAL: Duration = Duration::from_millis(250);
const ERASE_LINE: &str = "\r\x1b[K";
const PLACES_SHOWN: usize = 8;

/// How long one kernel may run.
static TIME_LIMIT: LazyLock<Option<Duration>> = LazyLock::new(|| {
    let text = setting("HIPSAN_EMULATOR_TIMEOUT")?;
    let limit = text
        .parse()
        .ok()
        .and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    limit.or_else(|| {
        failure::give_up(&format_args!(
            "`{text}` is not a time limit; give a number of seconds"
        ))
    })
});

static RUNNING_KERNELS: AtomicUsize = AtomicUsize::new(0);
static INTERRUPTED: AtomicBool = AtomicBool::new(false);
/// When the progress line was drawn, if it is on the screen.
static DRAWN: Mutex<Option<Instant>> = Mutex::new(None);

pub(crate) fn start() {
    LazyLock::force(&TIME_LIMIT);
    os::catch_interrupt(on_interrupt);
}

extern "C" fn on_interrupt(_signal: i32) {
    INTERRUPTED.store(true, Ordering::SeqCst);
    if RUNNING_KERNELS.load(Ordering::SeqCst) == 0 {
        os::die_of_interrupt();
    }
}

/// Runs a dispatch whose `keep_going` is ours.
pub(crate) fn around(run: impl FnOnce() -> Result<(), Fault>) -> Result<(), Fault> {
    RUNNING_KERNELS.fetch_add(1, Ordering::SeqCst);
    let result = run();
    if lock(&DRAWN).take().is_some() {
        draw("");
    }
    let will_report = matches!(
        result,
        Err(Fault {
            cause: Cause::Stopped { .. },
            ..
        })
    );
    // An interrupted kernel goes on counting, so that no other ends the process before its report.
    if will_report && INTERRUPTED.load(Ordering::SeqCst) {
        return result;
    }
    let was_last = RUNNING_KERNELS.fetch_sub(1, Ordering::SeqCst) == 1;
    if was_last && INTERRUPTED.load(Ordering::SeqCst) {
        os::die_of_interrupt();
    }
    result
}

pub(crate) fn keep_going(dispatch: &Dispatch, progress: Progress) -> bool {
    let Progress {
        elapsed,
        workgroups_started,
        workgroups,
    } = progress;
    if elapsed > SHOW_PROGRESS_AFTER {
        let mut drawn = lock(&DRAWN);
        if drawn.is_none_or(|time| time.elapsed() > REDRAW_INTERVAL) {
            *drawn = Some(Instant::now());
            let (kernel, seconds) = (
                executable::kernel_name(dispatch.kernel_object),
                elapsed.as_secs(),
            );
            draw(&format!(
                "hipsan: {kernel:.32}: block {workgroups_started} of {workgroups}, {seconds} s"
            ));
        }
    }
    !INTERRUPTED.load(Ordering::SeqCst) && TIME_LIMIT.is_none_or(|limit| elapsed < limit)
}

/// Whether another kernel, another process or the host may write to this address.
pub(crate) fn may_be_written(address: u64) -> bool {
    let is_private = |it: Arc<Allocation>| it.pool().owner.is_gpu() && it.shared.get().is_none();
    let is_on_device = memory::allocation_at(address).is_some_and(is_private)
        || executable::object_at(address).is_some();
    !is_on_device || RUNNING_KERNELS.load(Ordering::SeqCst) > 1 || host_threads::may_act()
}

/// Leaves the cursor at the start of the line, so that other output overwrites it.
fn draw(line: &str) {
    let mut stderr = std::io::stderr();
    if stderr.is_terminal() {
        let _ = stderr.write_all(format!("{ERASE_LINE}{line}\r").as_bytes());
    }
}

pub(crate) fn reason_for_stop() -> Reason {
    if INTERRUPTED.load(Ordering::SeqCst) {
        Reason::Interrupt
    } else {
        Reason::TimeLimit
    }
}

/// Says where the waves of a stopped kernel were. An interrupt then ends the process.
pub(crate) fn report_stop(reason: Reason, kernel: &str, waves: &BTreeMap<u64, usize>) {
    let mut places: Vec<_> = waves.iter().collect();
    places.sort_by_key(|&(_, count)| std::cmp::Reverse(count));
    let mut text = String::new();
    for &(&pc, count) in places.iter().take(PLACES_SHOWN) {
        let offset = executable::offset_in_code_object(pc).unwrap_or(pc);
        let _ = write!(text, "\n    {count} at code object offset {offset:#x}");
    }
    if places.len() > PLACES_SHOWN {
        let _ = write!(
            text,
            "\n    and more at {} other places",
            places.len() - PLACES_SHOWN
        );
    }
    if reason == Reason::Interrupt {
        failure::say(
            "emulator",
            &format_args!("interrupted in kernel {kernel}; its waves were:{text}"),
        );
        os::die_of_interrupt();
    } else {
        failure::print_error(&format_args!(
            "kernel {kernel} ran past the time limit; its waves were:{text}"
        ));
    }
}
