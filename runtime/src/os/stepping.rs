//! Lets a thread that has faulted execute one instruction, and then hears of it again.
#![allow(unsafe_code, reason = "handles a signal")]

use std::cell::Cell;
use std::ffi::{c_int, c_void};
use std::ptr::{null, null_mut};
use std::sync::OnceLock;

/// Who gets all other traps.
static PREVIOUS: OnceLock<libc::sigaction> = OnceLock::new();

thread_local! {
    static AFTER_STEP: Cell<Option<fn()>> = const { Cell::new(None) };
}

/// Whether [`step`] would work for the interrupted code.
pub(super) fn is_possible(context: &libc::ucontext_t) -> bool {
    // SAFETY: zeros are a valid `sigaction`, and the handler has the type that its flags imply.
    unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        libc::sigaction(libc::SIGTRAP, null(), &raw mut action);
        if !cfg!(target_arch = "x86_64")
            || libc::sigismember(&context.uc_sigmask, libc::SIGTRAP) == 1
        {
            return false;
        }
        if action.sa_sigaction != on_trap as *const () as usize {
            PREVIOUS.get_or_init(|| action);
            (action.sa_sigaction, action.sa_flags) =
                (on_trap as *const () as usize, libc::SA_SIGINFO);
            libc::sigaction(libc::SIGTRAP, &raw const action, null_mut());
        }
        true
    }
}

/// Calls `after` on this thread, once the interrupted instruction has been executed.
pub(super) fn step(context: &mut libc::ucontext_t, after: fn()) {
    AFTER_STEP.set(Some(after));
    set_trap_flag(context, true);
}

unsafe extern "C" fn on_trap(signal: c_int, _: *mut libc::siginfo_t, context: *mut c_void) {
    // SAFETY: the system passes the context, and the previous action was a valid one.
    unsafe {
        if let Some(after) = AFTER_STEP.take() {
            set_trap_flag(&mut *context.cast(), false);
            super::signals::keeping_errno(after);
        } else if let Some(previous) = PREVIOUS.get() {
            libc::sigaction(signal, previous, null_mut());
            libc::raise(signal);
        }
    }
}

#[cfg(target_arch = "x86_64")]
fn set_trap_flag(context: &mut libc::ucontext_t, is_set: bool) {
    const TRAP_FLAG: i64 = 1 << 8;
    let flags = &mut context.uc_mcontext.gregs[libc::REG_EFL as usize];
    *flags = if is_set {
        *flags | TRAP_FLAG
    } else {
        *flags & !TRAP_FLAG
    };
}

#[cfg(not(target_arch = "x86_64"))]
fn set_trap_flag(_: &mut libc::ucontext_t, _: bool) {}
