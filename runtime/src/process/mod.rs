//! The one owner of the runtime's state, and the only way to it.
//!
//! There are three locks. A thread takes them in this order, which `lock` enforces:
//!
//! | Lock | Guards | Its holder may |
//! |---|---|---|
//! | `with_queues` | The packets of AMD's queues | Wait for the session |
//! | [`with_session`] | Objects, devices, modules and findings | Wait for a copy to the device, and read and write files |
//! | [`with_registry`] | What the vendor's handles stand for | Only compute: no call to the vendor, no pointer of the program's |
//!
//! No holder calls HIP or CUDA's runtime API, which would come back to us.
//!
//! A fork waits for the registry alone, whose holders wait for nothing. The child keeps it, since a
//! program registers its code before it uses a device. The queues and the session may be locked and
//! half changed by a thread that the child does not have. So a child never looks at them: if they
//! were in use, it gets new ones, and is a *bystander* that checks nothing. If not, it is checked on
//! its own.

mod lock;
mod running;
mod state;
mod watcher;

use std::sync::atomic::Ordering::SeqCst;

use anyhow::Result;
use hipsan_host::outcome::{self, Outcome};

use self::running::Running;
use self::state::{PROCESS, Run};
pub(crate) use self::watcher::{before_sudden_exit, limit_last_wait, spawn};
use crate::os::exit::{self, exit_now, fail_now};
use crate::os::signals;
use crate::registry::Registry;
use crate::session::Session;

/// How often a signal handler tries for the registry before it gives up.
const ATTEMPTS_IN_HANDLER: usize = 10_000;

#[cfg(not(feature = "cuda"))]
pub(crate) fn with_queues<T>(work: impl FnOnce(&mut crate::queues::Queues) -> T) -> T {
    work(&mut PROCESS.use_run().queues.lock())
}

/// Runs `work` on the session, which starts at the first call. The library is loaded into shells
/// and build tools too, and stays idle there.
///
/// If `work` fails or panics, the process ends with a message: going on would be a silent pass.
/// `work` runs on a stack of its own, so it cannot capture the program's.
pub(crate) fn with_session<T>(work: impl FnOnce(&mut Session) -> Result<T>) -> T {
    let run = PROCESS.use_run();
    let start = || start(run).unwrap_or_else(|error| fail_now(&format!("{error:#}")));
    let mut running = run.session.lock();
    running
        .get_or_insert_with(start)
        .run(run.failure.get(), work)
}

/// The same, if this process has begun to check a device.
pub(crate) fn with_started_session<T>(work: impl FnOnce(&mut Session) -> Result<T>) -> Option<T> {
    PROCESS.run().is_ours().then(|| with_session(work))
}

/// The same, for code that may be called by a holder of any lock. `None` if it has been.
pub(crate) fn with_session_if_free<T>(work: impl FnOnce(&mut Session) -> T) -> Option<T> {
    let run = PROCESS.run();
    let mut running = run.is_ours().then(|| run.session.lock_if_in_order())??;
    Some(
        running
            .as_mut()?
            .run(run.failure.get(), |session| Ok(work(session))),
    )
}

pub(crate) fn with_registry<T>(work: impl FnOnce(&mut Registry) -> T) -> T {
    work(PROCESS.registry.lock().get_or_insert_default())
}

/// For a signal handler. `None` if the registry stays locked, or the process is not being checked.
pub(crate) fn peek_at_registry<T>(look: impl FnOnce(&Registry) -> T) -> Option<T> {
    let attempts = if PROCESS.run().is_ours() {
        ATTEMPTS_IN_HANDLER
    } else {
        0
    };
    let registry = (0..attempts).find_map(|_| {
        let registry = PROCESS.registry.try_lock();
        if registry.is_none() {
            std::thread::yield_now();
        }
        registry
    });
    registry?.as_ref().map(look)
}

fn start(run: &Run) -> Result<Running> {
    if run.is_bystander {
        return Running::new(Session::of_bystander()?);
    }
    let mut session = Session::new(PROCESS.is_forked.load(SeqCst))?;
    let test = with_registry(|it| it.test().clone());
    session.reporter.set_label(test.label);
    session.reporter.set_transcript(test.transcript);
    let running = Running::new(session)?;
    // A process that is killed writes no summary, and has used a device even so.
    outcome::record(Outcome::Clean);
    watcher::start()?;
    run.owner.store(std::process::id(), SeqCst);
    Ok(running)
}

/// Ends the process after the device has stopped a kernel, since the program could not go on.
/// `explain` says why, after the records so far have been reported.
pub(crate) fn end_after_device_error(explain: impl FnOnce(&mut Session) -> Result<()>) -> ! {
    with_session(|session| running::end(session, explain))
}

/// Ends the process of Ctrl-C, after the findings so far, what `explain` says, and the summary.
pub(crate) fn end_after_interrupt(explain: impl FnOnce(&Session) -> String) -> ! {
    with_session(|session| {
        session.drain(true)?;
        let message = explain(session);
        session.reporter.warn(&message);
        session.finish();
        exit::flush_output();
        signals::die_of(libc::SIGINT);
        // This thread blocks the signal.
        exit_now(128 + libc::SIGINT as u8)
    })
}

/// Fails the run without taking a lock. The next work on the session tells the user.
pub(crate) fn fail_soon(message: String) {
    outcome::record(Outcome::Failure);
    PROCESS.use_run().failure.get_or_init(|| message);
}

/// Call it before the program starts, so that the summary comes after every other exit handler and
/// destructor.
pub(crate) fn install_handlers() {
    exit::at_exit(end_of_process);
    exit::at_fork(
        state::before_fork,
        state::after_fork_in_parent,
        state::after_fork_in_child,
    );
}

fn end_of_process() {
    if PROCESS.run().is_ours()
        && let Some(status) = with_session(|session| {
            session.close_devices()?;
            session.report_leaks();
            Ok(session.finish())
        })
    {
        exit_now(status);
    }
}
