//! Catches the host's faults on chosen pages.
#![allow(unsafe_code, reason = "handles a signal")]

use std::ffi::{c_int, c_void};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use hipsan_host::AccessKind;

use crate::stack::{Stack, capture_stack};

pub(crate) struct HostFault {
    pub(crate) address: u64,
    pub(crate) kind: Option<AccessKind>,
    pub(crate) stack: Stack,
}

struct Handlers {
    is_ours: fn(u64) -> bool,
    ours: fn(HostFault) -> !,
    previous: libc::sigaction,
}

static HANDLERS: OnceLock<Handlers> = OnceLock::new();

/// Gives faults at some addresses to `ours`, and all others to whoever had them before. Only the first
/// call counts.
pub(crate) fn catch_faults(is_ours: fn(u64) -> bool, ours: fn(HostFault) -> !) {
    static IS_INSTALLED: AtomicBool = AtomicBool::new(false);
    if IS_INSTALLED.swap(true, Relaxed) {
        return;
    }
    // SAFETY: zeros are a valid `sigaction`, and the handler has the type that its flags imply.
    unsafe {
        let mut previous: libc::sigaction = std::mem::zeroed();
        libc::sigaction(libc::SIGSEGV, std::ptr::null(), &raw mut previous);
        HANDLERS.get_or_init(|| Handlers {
            is_ours,
            ours,
            previous,
        });
        let mut action = previous;
        action.sa_sigaction = on_fault as *const () as usize;
        action.sa_flags |= libc::SA_SIGINFO;
        libc::sigaction(libc::SIGSEGV, &raw const action, std::ptr::null_mut());
    }
}

unsafe extern "C" fn on_fault(signal: c_int, info: *mut libc::siginfo_t, context: *mut c_void) {
    type WithInfo = unsafe extern "C" fn(c_int, *mut libc::siginfo_t, *mut c_void);
    type Plain = unsafe extern "C" fn(c_int);
    let Some(handlers) = HANDLERS.get() else {
        return;
    };
    // SAFETY: the system passes both structures, and a handler has the type that its flags imply.
    unsafe {
        let (was_sent, address) = ((*info).si_code <= 0, (*info).si_addr() as u64);
        if !was_sent && (handlers.is_ours)(address) {
            (handlers.ours)(describe(address, &*context.cast()));
        }
        match handlers.previous.sa_sigaction {
            libc::SIG_IGN if was_sent => {}
            libc::SIG_DFL | libc::SIG_IGN => {
                libc::signal(signal, libc::SIG_DFL);
                // A fault happens again by itself.
                if was_sent {
                    libc::raise(signal);
                }
            }
            handler if handlers.previous.sa_flags & libc::SA_SIGINFO != 0 => {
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
