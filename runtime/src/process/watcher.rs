//! The threads that report errors while their kernels still run, and that limit the waits at the end.
//!
//! The watcher also sums up for a process that ends without its exit handlers. The thread that ends
//! it may be in a signal handler and hold any lock, so that one only waits, and for a limited time.

use std::ffi::c_int;
use std::sync::atomic::Ordering::SeqCst;
use std::time::{Duration, Instant};
use std::{io, thread};

use anyhow::ensure;
use crossbeam::channel::{self, RecvTimeoutError, Sender};

use super::running::end;
use super::state::PROCESS;
use crate::os::signals;
use crate::session::Session;

/// How soon an error is reported while its kernel is still running.
const POLL_INTERVAL: Duration = Duration::from_millis(50);
/// How long kernels are waited for once the program has ended.
const LAST_WAIT: Duration = Duration::from_secs(10);
const WAIT_FOR_SUMMARY: Duration = Duration::from_secs(10);
/// The summary never comes if a handler has interrupted the holder of a lock that it needs.
const WAIT_IN_HANDLER: Duration = Duration::from_secs(1);

/// Starts a thread of the runtime's. By its name the emulator knows that it runs none of the
/// program's code.
pub(crate) fn spawn(work: impl FnOnce() + Send + 'static) -> io::Result<()> {
    let builder = thread::Builder::new().name("hipsan".to_owned());
    builder.spawn(work).map(drop)
}

pub(super) fn start() -> io::Result<()> {
    spawn(watch)?;
    signals::catch(libc::SIGABRT, aborting);
    Ok(())
}

fn watch() {
    let (run, mut is_summing_up) = (PROCESS.run(), false);
    loop {
        thread::sleep(POLL_INTERVAL);
        run.with_session(Session::poll);
        if run.sudden_exit.has_begun.load(SeqCst) && !is_summing_up {
            is_summing_up = spawn(sum_up).is_ok();
        }
    }
}

fn sum_up() {
    let run = PROCESS.run();
    if run.sudden_exit.waits_for_kernels.load(SeqCst)
        && let Some(Some(backend)) =
            run.with_session(|it| Ok(it.has_devices().then_some(it.backend)))
    {
        let _limit = limit_last_wait();
        backend.wait_for_all_devices();
    }
    let status = run.with_session(|session| Ok(session.finish()));
    run.sudden_exit.verdict.get_or_init(|| status.flatten());
}

/// Ends the process unless it is dropped in time.
#[must_use]
pub(crate) struct TimeLimit {
    _lifted_by_drop: Sender<()>,
}

/// For the wait for kernels at exit. Without a finding, a wait that runs out is no pass.
pub(crate) fn limit_last_wait() -> TimeLimit {
    const MESSAGE: &str = "a kernel was still running at exit, and its later errors are missed; \
                           have the program wait for its kernels";
    let (_lifted_by_drop, lifted) = channel::bounded(0);
    // Without the thread, the wait has no limit.
    let _ = spawn(move || {
        if lifted.recv_timeout(LAST_WAIT) == Err(RecvTimeoutError::Timeout) {
            PROCESS.run().with_session::<()>(|session| {
                end(session, |session| {
                    ensure!(session.reporter.has_findings(), MESSAGE);
                    session.reporter.warn(MESSAGE);
                    Ok(())
                })
            });
        }
    });
    TimeLimit { _lifted_by_drop }
}

/// Returns the exit status, if the summary came in time and it is not to be the program's own.
fn await_summary(patience: Duration) -> Option<u8> {
    let (exit, start) = (&PROCESS.run().sudden_exit, Instant::now());
    exit.has_begun.store(true, SeqCst);
    while exit.verdict.get().is_none() && start.elapsed() < patience {
        thread::sleep(Duration::from_millis(1));
    }
    *exit.verdict.get()?
}

/// Call it before the process ends with `status`. Returns the status to end with instead.
pub(crate) fn before_sudden_exit(status: c_int) -> c_int {
    let run = PROCESS.run();
    let verdict = if !run.is_ours() {
        None
    } else if signals::is_handling_a_signal() {
        await_summary(WAIT_IN_HANDLER)
    } else {
        // A process that claims success must not leave its kernels' errors behind.
        let exit = &run.sudden_exit;
        exit.waits_for_kernels.store(status == 0, SeqCst);
        await_summary(LAST_WAIT + WAIT_FOR_SUMMARY)
    };
    verdict.map_or(status, c_int::from)
}

/// ROCm aborts over a trap on a queue whose errors we are not told of, such as the cooperative one.
extern "C" fn aborting(signal: c_int) {
    crate::os::faults::fail_if_blaming();
    if PROCESS.run().is_ours() {
        await_summary(WAIT_FOR_SUMMARY);
    }
    signals::die_of(signal);
}
