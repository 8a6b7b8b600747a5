//! The one session of this process: its start, its end, and the exit status.

use std::cell::Cell;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering::Relaxed};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Mutex, MutexGuard, OnceLock, PoisonError};

use anyhow::{Result, anyhow, ensure};
use corosensei::stack::DefaultStack;
use hipsan_host::outcome::{self, FAILURE_STATUS, Outcome};

use crate::launches::LAST_WAIT;
use crate::os::{self, exit_now};
use crate::session::Session;
use crate::watcher;

/// Symbolizing and demangling recurse, and the caller may be a fiber with a stack of a few KiB.
const STACK_BYTES: usize = 8 << 20;

/// The session, and the stack that all work on it runs on.
type Slot = Option<(Session, DefaultStack)>;

static SESSION: Mutex<Slot> = Mutex::new(None);
/// The process that started the session. A forked child has a copy, which it must not end.
static OWNER: AtomicU32 = AtomicU32::new(0);
/// The first failure that was told where the session may have been locked.
static PENDING_FAILURE: OnceLock<String> = OnceLock::new();
static IS_FORKED: AtomicBool = AtomicBool::new(false);

thread_local! {
    /// Held across a fork, so that the child gets the session whole and unlocked.
    static FORKING: Cell<Option<MutexGuard<'static, Slot>>> = const { Cell::new(None) };
}

pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Runs `work` on the session, which starts at the first call. The library is loaded into shells
/// and build tools too, and stays idle there.
///
/// If `work` fails or panics, the process ends with a message: going on would be a silent pass.
/// `work` must not call into the vendor's API above the level that [`Session`] itself uses, nor
/// capture the program's stack.
pub(crate) fn with_session<T>(work: impl FnOnce(&mut Session) -> Result<T>) -> T {
    let mut slot = lock(&SESSION);
    let (session, stack) = match &mut *slot {
        Some(started) => started,
        None => slot.insert(start().unwrap_or_else(|error| fail_early(&format!("{error:#}")))),
    };
    corosensei::on_stack(stack, || run_or_end(session, work))
}

fn run_or_end<T>(session: &mut Session, work: impl FnOnce(&mut Session) -> Result<T>) -> T {
    // The reporter tells each failure once.
    if let Some(failure) = PENDING_FAILURE.get() {
        session.reporter.error(failure);
    }
    let outcome = catch_unwind(AssertUnwindSafe(|| work(session)));
    match outcome.unwrap_or_else(|_| Err(anyhow!("internal error; please report it"))) {
        Ok(_) if session.reporter.must_halt() => exit_now(session.finish().unwrap_or(0)),
        Ok(result) => result,
        Err(error) => {
            session.reporter.error(&format!("{error:#}"));
            session.finish();
            exit_now(FAILURE_STATUS)
        }
    }
}

/// Ends the process after the device has stopped a kernel, since the program could not go on.
/// `explain` says why, after the records so far have been reported.
pub(crate) fn end_after_device_error(explain: impl FnOnce(&mut Session) -> Result<()>) -> ! {
    with_session(|session| {
        session.drain(true)?;
        explain(session)?;
        exit_now(session.finish().unwrap_or(FAILURE_STATUS))
    })
}

/// Ends the process of Ctrl-C, after the findings so far, what `explain` says, and the summary.
pub(crate) fn end_after_interrupt(explain: impl FnOnce(&Session) -> String) -> ! {
    with_session(|session| {
        session.drain(true)?;
        let message = explain(session);
        session.reporter.warn(&message);
        session.finish();
        os::flush_output();
        os::die_of(libc::SIGINT);
        // This thread blocks the signal.
        exit_now(128 + libc::SIGINT as u8)
    })
}

/// For the wait for kernels at exit: ends the process unless the result is dropped in time. Without
/// a finding, that is no pass.
pub(crate) fn limit_last_wait() -> mpsc::Sender<()> {
    const MESSAGE: &str = "a kernel was still running at exit, and its later errors are missed; \
                           have the program wait for its kernels";
    let (limit, lifted) = mpsc::channel();
    // Without the thread, the wait has no limit.
    let _ = std::thread::Builder::new()
        .name("hipsan".to_owned())
        .spawn(move || {
            if lifted.recv_timeout(LAST_WAIT) == Err(RecvTimeoutError::Timeout) {
                end_after_device_error(|session| {
                    ensure!(session.reporter.has_findings(), MESSAGE);
                    session.reporter.warn(MESSAGE);
                    Ok(())
                })
            }
        });
    limit
}

/// Fails the run without taking a lock. The next work on the session tells the user.
pub(crate) fn fail_soon(message: String) {
    outcome::record(Outcome::Failure);
    PENDING_FAILURE.get_or_init(|| message);
}

/// For a failure that there is no session to report.
pub(crate) fn fail_early(message: &str) -> ! {
    let line = format!("hipsan: error: {message}\n");
    let _ = hipsan_host::write_all(std::io::stderr(), line.as_bytes());
    outcome::record(Outcome::Failure);
    exit_now(FAILURE_STATUS)
}

fn start() -> Result<(Session, DefaultStack)> {
    let stack = DefaultStack::new(STACK_BYTES)?;
    let session = Session::new(IS_FORKED.load(Relaxed))?;
    // A process that is killed writes no summary, and has used a device even so.
    outcome::record(Outcome::Clean);
    watcher::start()?;
    OWNER.store(std::process::id(), Relaxed);
    Ok((session, stack))
}

/// Takes no lock, so a signal handler or the child of a `vfork` may call it.
pub(crate) fn owns_session() -> bool {
    OWNER.load(Relaxed) == std::process::id()
}

/// Registered before the program starts, so it runs after every other handler and destructor.
fn end_of_process() {
    if owns_session()
        && let Some(status) = with_session(|session| {
            session.report_leaks()?;
            Ok(session.finish())
        })
    {
        exit_now(status);
    }
}

extern "C" fn before_fork() {
    let _ = FORKING.try_with(|held| held.set(Some(lock(&SESSION))));
}

extern "C" fn after_fork_in_parent() {
    let _ = FORKING.try_with(Cell::take);
}

/// A child of a process that has not used a device yet starts a session of its own.
extern "C" fn after_fork_in_child() {
    IS_FORKED.store(true, Relaxed);
    if let Ok(Some(mut slot)) = FORKING.try_with(Cell::take)
        && let Some((session, _)) = &mut *slot
    {
        session.disown();
    }
}

pub(crate) fn start_of_process() {
    os::at_exit(end_of_process);
    os::at_fork(before_fork, after_fork_in_parent, after_fork_in_child);
}
