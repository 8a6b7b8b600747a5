//! Catches the host's faults on chosen pages, and in chosen calls.
#![allow(unsafe_code, reason = "handles a signal")]

use std::cell::Cell;
use std::ffi::{c_int, c_void};
use std::panic;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Mutex, Once, OnceLock};

use hipsan_host::AccessKind;

use super::exit::fail_now;
use super::{signals, stepping};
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

/// A fault that the program may go on from.
pub(crate) struct Interruption<'a> {
    pub(crate) address: u64,
    pub(crate) pc: u64,
    /// `None` where the processor does not say.
    pub(crate) kind: Option<AccessKind>,
    pub(crate) can_step: bool,
    context: &'a libc::ucontext_t,
}

impl Interruption<'_> {
    pub(crate) fn stack(&self) -> Stack {
        describe(self.address, self.context).stack
    }
}

pub(crate) enum Resume {
    /// The fault is not ours.
    Never,
    Now,
    /// For one instruction, after which this is called.
    ForOneStep(fn()),
}

static WATCHER: OnceLock<fn(&Interruption<'_>) -> Resume> = OnceLock::new();
/// A handler that the program has put in place of ours. It gets its place back at its first fault.
static DISPLACED: Mutex<Option<libc::sigaction>> = Mutex::new(None);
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

/// Asks `watcher` about each access that a page does not allow. Call it whenever pages are about to be
/// protected, since the program may have installed a handler of its own.
pub(crate) fn watch_faults(watcher: fn(&Interruption<'_>) -> Resume) {
    WATCHER.get_or_init(|| watcher);
    install_handler();
    let current = current_action();
    if current.sa_sigaction != on_fault as *const () as usize
        && let Ok(mut displaced) = DISPLACED.try_lock()
    {
        *displaced = Some(current);
        take_over_from(current);
    }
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
    take_over_from(*PREVIOUS.get_or_init(current_action));
}

fn current_action() -> libc::sigaction {
    // SAFETY: zeros are a valid `sigaction`.
    unsafe {
        let mut action = std::mem::zeroed();
        libc::sigaction(libc::SIGSEGV, std::ptr::null(), &raw mut action);
        action
    }
}

fn take_over_from(mut action: libc::sigaction) {
    action.sa_sigaction = on_fault as *const () as usize;
    action.sa_flags = action.sa_flags & !libc::SA_RESETHAND | libc::SA_SIGINFO;
    // SAFETY: the handler has the type that its flags imply.
    unsafe { libc::sigaction(libc::SIGSEGV, &raw const action, std::ptr::null_mut()) };
}

/// Says whether the program goes on.
fn ask_watcher(address: u64, context: &mut libc::ucontext_t) -> bool {
    let Some(watcher) = WATCHER.get() else {
        return false;
    };
    let (pc, kind) = faulting_instruction(context);
    let can_step = stepping::is_possible(context);
    match watcher(&Interruption {
        address,
        pc,
        kind,
        can_step,
        context,
    }) {
        Resume::Never => return false,
        Resume::Now => {}
        Resume::ForOneStep(after) => stepping::step(context, after),
    }
    true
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
        const IS_FORBIDDEN: c_int = 2;
        if (*info).si_code == IS_FORBIDDEN
            && signals::keeping_errno(|| ask_watcher(address, &mut *context.cast()))
        {
            return;
        }
        if !was_sent {
            fail_if_blaming();
        }
        if let Some(displaced) = DISPLACED.try_lock().ok().and_then(|mut it| it.take()) {
            libc::sigaction(signal, &raw const displaced, std::ptr::null_mut());
            if was_sent {
                libc::raise(signal);
            }
            return;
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
