//! Waits for the program as if hipsan were not in between: signals reach it, and it dies with us.

#![allow(unsafe_code, reason = "the standard library has no signal handling")]

use std::io;
use std::os::unix::process::CommandExt;
use std::process::{Command, ExitStatus};
use std::sync::atomic::{AtomicI32, Ordering};
use std::{mem, ptr};

use libc::{c_int, c_void};

const FORWARDED: [c_int; 6] = [
    libc::SIGHUP,
    libc::SIGINT,
    libc::SIGQUIT,
    libc::SIGTERM,
    libc::SIGUSR1,
    libc::SIGUSR2,
];

static CHILD: AtomicI32 = AtomicI32::new(0);

pub(super) fn run(command: &mut Command) -> io::Result<ExitStatus> {
    // SAFETY: the closure makes one system call, which is allowed between fork and exec.
    unsafe {
        command.pre_exec(|| {
            libc::prctl(libc::PR_SET_PDEATHSIG, libc::SIGKILL);
            Ok(())
        });
    }
    let mut child = command.spawn()?;
    CHILD.store(child.id().cast_signed(), Ordering::Relaxed);
    for signal in FORWARDED {
        // SAFETY: all zeros is a valid `sigaction`, and `forward` is async-signal-safe.
        unsafe {
            let mut action: libc::sigaction = mem::zeroed();
            action.sa_sigaction = forward as *const () as usize;
            action.sa_flags = libc::SA_SIGINFO | libc::SA_RESTART;
            libc::sigaction(signal, &action, ptr::null_mut());
        }
    }
    let status = child.wait();
    CHILD.store(0, Ordering::Relaxed);
    status
}

extern "C" fn forward(signal: c_int, info: &libc::siginfo_t, _context: *mut c_void) {
    let child = CHILD.load(Ordering::Relaxed);
    // The terminal sends Ctrl-C to the whole process group, so the child has that one already.
    let from_keyboard = info.si_code == libc::SI_KERNEL && signal != libc::SIGHUP;
    if child != 0 && !from_keyboard {
        // SAFETY: `kill` touches no memory and is async-signal-safe.
        unsafe { libc::kill(child, signal) };
    }
}
