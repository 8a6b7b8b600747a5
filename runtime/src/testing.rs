//! What a test framework needs to blame each finding on its test: a label, a count, and a wait.
//!
//! None of it starts a session, so a process that uses no device still writes no summary.

use std::path::PathBuf;
use std::time::Duration;

use crossbeam::channel::{self, RecvTimeoutError, TryRecvError};

use crate::process::{spawn, with_registry, with_started_session};
use crate::refusals;

pub(crate) fn finding_count() -> u64 {
    with_started_session(|session| session.error_count()).unwrap_or(0)
}

pub(crate) fn set_label(label: Option<String>) {
    with_registry(|it| it.test().label.clone_from(&label));
    with_started_session(|session| session.relabel(label));
}

pub(crate) fn set_transcript(path: Option<PathBuf>) {
    with_registry(|it| it.test().transcript.clone_from(&path));
    with_started_session(|session| {
        session.reporter.set_transcript(path);
        Ok(())
    });
}

/// Whether the devices became idle in time. Another thread waits for them, which leaves the caller's
/// device and last error alone, and can be left behind if a kernel is waiting for the caller.
pub(crate) fn settle(patience: Duration) -> bool {
    refusals::report_unread();
    let state = with_started_session(|session| Ok((session.backend, session.overdue_wait.take())));
    let Some((backend, overdue)) = state else {
        return true;
    };
    let (ended, patience) = match overdue {
        Some(ended) if ended.try_recv() == Err(TryRecvError::Empty) => (ended, Duration::ZERO),
        _ => {
            let (running, ended) = channel::bounded::<()>(0);
            let waiter = spawn(move || {
                backend.wait_beside_program();
                drop(running);
            });
            if waiter.is_err() {
                return false;
            }
            (ended, patience)
        }
    };
    let is_idle = ended.recv_timeout(patience) != Err(RecvTimeoutError::Timeout);
    with_started_session(|session| {
        session.overdue_wait = (!is_idle).then_some(ended);
        session.drain(false)
    });
    is_idle
}
