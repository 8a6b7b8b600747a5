//! The C library's part in how a process forks and ends.
#![allow(unsafe_code, reason = "calls the C library")]

use std::ffi::{c_int, c_void};
use std::ptr::null_mut;

use hipsan_host::outcome::{self, FAILURE_STATUS, Outcome};

use super::loader::NextDefinition;

/// The C library's own ways out, past this library's functions of the same names.
#[derive(Clone, Copy)]
pub(crate) enum Exit {
    Immediate,
    Quick,
}

impl Exit {
    /// Call it at the start, since a signal handler or the child of a `vfork` may need them.
    pub(crate) fn look_up_all() {
        Self::Immediate.address();
        Self::Quick.address();
    }

    fn address(self) -> Option<usize> {
        static NEXT: [NextDefinition; 2] = [
            NextDefinition::new(c"_exit"),
            NextDefinition::new(c"quick_exit"),
        ];
        NEXT[self as usize].find(&[])
    }

    pub(crate) fn with(self, status: c_int) -> ! {
        match self.address() {
            // SAFETY: the C library defines both with this signature.
            Some(address) => unsafe {
                std::mem::transmute::<usize, extern "C" fn(c_int) -> !>(address)(status)
            },
            // The C library was loaded before this one, and is not searched.
            None => loop {
                // SAFETY: it takes no pointer.
                unsafe { libc::syscall(libc::SYS_exit_group, status) };
            },
        }
    }
}

/// Skips the exit handlers, which would wait for the device, but keeps the program's output.
pub(crate) fn exit_now(status: u8) -> ! {
    flush_output();
    Exit::Immediate.with(status.into())
}

/// For a failure that cannot go through the session's reporter.
pub(crate) fn fail_now(message: &str) -> ! {
    let line = format!("hipsan: error: {message}\n");
    let _ = hipsan_host::write_all(std::io::stderr(), line.as_bytes());
    outcome::record(Outcome::Failure);
    exit_now(FAILURE_STATUS)
}

pub(crate) fn flush_output() {
    // SAFETY: null stands for all streams.
    unsafe { libc::fflush(null_mut()) };
}

/// `handler` runs before the exit handlers and destructors that were registered earlier. Unlike one
/// of `atexit`'s, it does not run with this library's own destructors.
pub(crate) fn at_exit(handler: fn()) {
    unsafe extern "C" {
        safe fn on_exit(call: extern "C" fn(c_int, *mut c_void), data: *mut c_void) -> c_int;
    }
    extern "C" fn call(_status: c_int, handler: *mut c_void) {
        // SAFETY: it is the function that is given below.
        unsafe { std::mem::transmute::<*mut c_void, fn()>(handler)() }
    }
    on_exit(call, handler as *mut c_void);
}

pub(crate) fn at_fork(
    before: extern "C" fn(),
    in_parent: extern "C" fn(),
    in_child: extern "C" fn(),
) {
    // SAFETY: the handlers are safe functions.
    unsafe { libc::pthread_atfork(Some(before), Some(in_parent), Some(in_child)) };
}
