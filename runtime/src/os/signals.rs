//! Signals that end a process, and what any handler needs.
#![allow(unsafe_code, reason = "calls the C library")]

use std::ffi::c_int;
use std::ptr::{null, null_mut};

/// The process dies of the signal as soon as this thread does not block it. A handler may call this.
pub(crate) fn die_of(signal: c_int) {
    // SAFETY: both may be called at any time.
    unsafe {
        libc::signal(signal, libc::SIG_DFL);
        libc::raise(signal);
    }
}

/// Goes by the thread's mask: a signal is blocked while its handler runs. A handler may call this.
pub(crate) fn is_handling_a_signal() -> bool {
    // SAFETY: zeros are a valid set and a valid `sigaction`, and both calls only read the state.
    unsafe {
        let (mut blocked, mut action) = (std::mem::zeroed(), std::mem::zeroed());
        libc::pthread_sigmask(libc::SIG_BLOCK, null(), &raw mut blocked);
        (1..=libc::SIGRTMAX()).any(|signal| {
            libc::sigismember(&raw const blocked, signal) == 1
                && libc::sigaction(signal, null(), &raw mut action) == 0
                && ![libc::SIG_DFL, libc::SIG_IGN].contains(&action.sa_sigaction)
        })
    }
}

/// Unless the program handles or ignores the signal itself.
pub(crate) fn catch(signal: c_int, handler: extern "C" fn(c_int)) {
    // SAFETY: zeros are a valid `sigaction`, and the handler has the type that its flags imply.
    unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        libc::sigaction(signal, null(), &raw mut action);
        if action.sa_sigaction == libc::SIG_DFL {
            (action.sa_sigaction, action.sa_flags) = (handler as usize, 0);
            libc::sigaction(signal, &raw const action, null_mut());
        }
    }
}

/// For work that interrupts the program's, or follows a call whose error the program may read.
pub(crate) fn keeping_errno<T>(work: impl FnOnce() -> T) -> T {
    // SAFETY: each thread has this word for as long as it lives.
    unsafe {
        let before = *libc::__errno_location();
        let result = work();
        *libc::__errno_location() = before;
        result
    }
}
