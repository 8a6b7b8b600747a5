//! Catches the host's faults on chosen pages, and in chosen calls.
#![allow(unsafe_code, reason = "handles a signal")]

use std::cell::Cell;
use std::ffi::{c_int, c_void};
use std::panic;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Once, OnceLock};

use hipsan_host::AccessKind;

use super::exit::fail_now;
use super::signals;
use crate::stack::{Stack, capture_stack};

pub(crate) struct HostFault {
    pub(crate) address: u64,
    pub(crate) kind: Option<AccessKind>,
    pub(crate) stack: Stack,
}

struct Pages {
    is_ours: fn(u64) -> bool,
    ours: fn(HostFault) -> !,
}

static PAGES: OnceLock<Pages> = OnceLock::new();
/// Who gets all other faults.
static PREVIOUS: OnceLock<libc::sigaction> = OnceLock::new();

thread_local! {
    /// What to say if this thread faults now.
    static CAUSE: Cell<Option<&'static str>> = const { Cell::new(None) };
}

/// Gives faults at some addresses to `ours`. Only the first call counts.
pub(crate) fn catch_faults(is_ours: fn(u64) -> bool, ours: fn(HostFault) -> !) {
    PAGES.get_or_init(|| Pages { is_ours, ours });
    install_handler();
}

/// Makes a call that bad input can crash. The process then ends as a failure, with `cause`.
#[cfg_attr(
    feature = "cuda",
    expect(dead_code, reason = "only HIP is known to crash so")
)]
pub(crate) fn blaming<T>(cause: &'static str, call: impl FnOnce() -> T) -> T {
    static PREPARED: Once = Once::new();
    PREPARED.call_once(|| {
        extern "C" fn on_bus_error(signal: c_int) {
            fail_if_blaming();
            signals::die_of(signal);
        }
        install_handler();
        // A mapped file that is shorter than its headers say.
        signals::catch(libc::SIGBUS, on_bus_error);
        // An exception of C++ becomes this panic when it reaches our frames.
        let usual = panic::take_hook();
        panic::set_hook(Box::new(move |info| {
            if info
                .payload_as_str()
                .is_some_and(|it| it.contains("cannot unwind"))
            {
                fail_if_blaming();
            }
            usual(info);
        }));
    });
    let outer = CAUSE.replace(Some(cause));
    let result = call();
    CAUSE.set(outer);
    result
}

/// For the handler of a signal that this thread has brought upon itself.
pub(crate) fn fail_if_blaming() {
    if let Some(cause) = CAUSE.get() {
        fail_now(cause);
    }
}

fn install_handler() {
    static IS_INSTALLED: AtomicBool = AtomicBool::new(false);
    if IS_INSTALLED.swap(true, Relaxed) {
        return;
    }
    // SAFETY: zeros are a valid `sigaction`, and the handler has the type that its flags imply.
    unsafe {
        let mut previous: libc::sigaction = std::mem::zeroed();
        libc::sigaction(libc::SIGSEGV, std::ptr::null(), &raw mut previous);
        let mut action = *PREVIOUS.get_or_init(|| previous);
        action.sa_sigaction = on_fault as *const () as usize;
        action.sa_flags |= libc::SA_SIGINFO;
        libc::sigaction(libc::SIGSEGV, &raw const action, std::ptr::null_mut());
    }
}

unsafe extern "C" fn on_fault(signal: c_int, info: *mut libc::siginfo_t, context: *mut c_void) {
    type WithInfo = unsafe extern "C" fn(c_int, *mut libc::siginfo_t, *mut c_void);
    type Plain = unsafe extern "C" fn(c_int);
    let Some(previous) = PREVIOUS.get() else {
        return;
    };
    // SAFETY: the system passes both structures, and a handler has the type that its flags imply.
    unsafe {
        let (was_sent, address) = ((*info).si_code <= 0, (*info).si_addr() as u64);
        if let Some(pages) = PAGES.get().filter(|it| !was_sent && (it.is_ours)(address)) {
            (pages.ours)(describe(address, &*context.cast()));
        }
        if !was_sent {
            fail_if_blaming();
        }
        match previous.sa_sigaction {
            libc::SIG_IGN if was_sent => {}
            libc::SIG_DFL | libc::SIG_IGN => {
                libc::signal(signal, libc::SIG_DFL);
                // A fault happens again by itself.
                if was_sent {
                    libc::raise(signal);
                }
            }
            handler if previous.sa_flags & libc::SA_SIGINFO != 0 => {
                std::mem::transmute::<usize, WithInfo>(handler)(signal, info, context)
            }
            handler => std::mem::transmute::<usize, Plain>(handler)(signal),
        }
    }
}

fn describe(address: u64, context: &libc::ucontext_t) -> HostFault {
    let (pc, kind) = faulting_instruction(context);
    let all = capture_stack();
    let callers = all.addresses.iter().skip_while(|&&it| it != pc).skip(1);
    // A stack holds the addresses after its instructions.
    let addresses = [pc + 1].into_iter().chain(callers.copied()).collect();
    HostFault {
        address,
        kind,
        stack: Stack { addresses, ..all },
    }
}

#[cfg(target_arch = "x86_64")]
fn faulting_instruction(context: &libc::ucontext_t) -> (u64, Option<AccessKind>) {
    const IS_WRITE: u64 = 2;
    let register = |name: c_int| context.uc_mcontext.gregs[name as usize] as u64;
    let kind = match register(libc::REG_ERR) & IS_WRITE {
        0 => AccessKind::Read,
        _ => AccessKind::Write,
    };
    (register(libc::REG_RIP), Some(kind))
}

#[cfg(target_arch = "aarch64")]
fn faulting_instruction(context: &libc::ucontext_t) -> (u64, Option<AccessKind>) {
    (context.uc_mcontext.pc, None)
}
