//! `launch-failure`: launches that the vendor refused, and whose errors the program never read.
//!
//! A `<<<>>>` launch returns nothing, and leaves its error as its thread's last one. So a refusal
//! is only noted. It is forgotten if the program is given that error, and reported once something
//! else has taken the error's place, or when the process ends. One answer covers all the refusals
//! that came before it without a break, since a program may ask once for several launches.

use std::cell::Cell;

use crate::process::with_session;
use crate::session::refusals::Key;
pub(crate) use crate::session::refusals::Refusal;
use crate::vendor::Status;

thread_local! {
    /// The key of the thread's refusals, if it has any.
    static KEY: Cell<Option<Key>> = const { Cell::new(None) };
    static IS_IN_STUB: Cell<bool> = const { Cell::new(false) };
}

/// The stub that the compiler makes for `<<<>>>` has taken its configuration, and launches at once.
pub(crate) fn enter_stub() {
    IS_IN_STUB.set(true);
}

/// Whether the launch that is being made comes from a stub, which drops its status.
pub(crate) fn take_stub() -> bool {
    IS_IN_STUB.take()
}

/// Call it on the thread that made the launch.
pub(crate) fn note(refusal: Refusal) {
    let key = with_session(|session| Ok(session.note_refusal(KEY.get(), refusal)));
    KEY.set(Some(key));
}

/// The program has asked for its thread's last error, and is given `status`.
pub(crate) fn answered(status: Status) {
    forgive_if(status);
    report_replaced();
}

/// The same for a question whose other answers do not mean that the last error is gone.
pub(crate) fn forgive_if(status: Status) {
    if let Some(key) = KEY.get().filter(|&key| is_expected(key, status)) {
        KEY.set(None);
        with_session(|session| {
            session.forgive_refusals(key);
            Ok(())
        });
    }
}

/// Call it before a launch. `peek` gives the thread's last error, and leaves it in place.
pub(crate) fn report_if_replaced(peek: impl FnOnce() -> Status) {
    if KEY.get().is_some_and(|key| !is_expected(key, peek())) {
        report_replaced();
    }
}

fn is_expected(key: Key, status: Status) -> bool {
    with_session(|session| Ok(session.unread_status(key) == Some(status)))
}

/// For the end of a test, after which the calling thread is not expected to ask any more.
pub(crate) fn report_unread() {
    report("");
}

fn report_replaced() {
    report("; a later call replaced the error");
}

fn report(remark: &str) {
    if let Some(key) = KEY.take() {
        with_session(|session| {
            session.report_refusals_of(key, remark);
            Ok(())
        });
    }
}
