//! Holds Ctrl-C back while kernels run, so that one of them can first say where its waves are.
//!
//! A signal's handler has no argument, so this state is the process's.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};

use crate::os;

struct State {
    holds: AtomicUsize,
    has_come: AtomicBool,
}

static STATE: State = State {
    holds: AtomicUsize::new(0),
    has_come: AtomicBool::new(false),
};

pub(crate) fn catch() {
    extern "C" fn on_interrupt(_signal: i32) {
        STATE.has_come.store(true, SeqCst);
        if STATE.holds.load(SeqCst) == 0 {
            os::die_of_interrupt();
        }
    }
    os::catch_interrupt(on_interrupt);
}

pub(crate) fn has_come() -> bool {
    STATE.has_come.load(SeqCst)
}

/// An interrupt ends the process only when the last of these is dropped.
pub(crate) struct Hold(());

impl Hold {
    pub(crate) fn new() -> Self {
        STATE.holds.fetch_add(1, SeqCst);
        Self(())
    }
}

impl Drop for Hold {
    fn drop(&mut self) {
        if STATE.holds.fetch_sub(1, SeqCst) == 1 && has_come() {
            os::die_of_interrupt();
        }
    }
}
