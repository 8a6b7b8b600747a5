//! The operating system calls that the standard library does not offer.

#![allow(unsafe_code, reason = "calls the C library")]

use std::io::{self, ErrorKind, Write};

/// The system timestamp, in nanoseconds. HIP subtracts it from its own readings of the same clock.
pub(crate) fn timestamp() -> u64 {
    let mut now = libc::timespec {
        tv_sec: 0,
        tv_nsec: 0,
    };
    // SAFETY: `now` is valid for writing.
    unsafe { libc::clock_gettime(libc::CLOCK_MONOTONIC, &raw mut now) };
    now.tv_sec as u64 * 1_000_000_000 + now.tv_nsec as u64
}

/// The system's number for the calling thread.
pub(crate) fn thread_id() -> i32 {
    thread_local! {
        // SAFETY: this has no preconditions.
        static ID: i32 = unsafe { libc::gettid() };
    }
    ID.with(|id| *id)
}

/// Gives this thread, and those that it starts, IEEE arithmetic: round to nearest, with denormals and
/// no traps. A thread inherits its creator's modes, and `-ffast-math`, for one, changes them.
pub(crate) fn reset_float_modes() {
    /// glibc's `FE_DFL_ENV`.
    const DEFAULT: *const libc::c_void = std::ptr::without_provenance(usize::MAX);
    unsafe extern "C" {
        fn fesetenv(environment: *const libc::c_void) -> i32;
    }
    // SAFETY: these are the modes that Rust code assumes.
    unsafe { fesetenv(DEFAULT) };
}

/// The stack that the C library gives a thread, which is usually more than Rust does.
pub(crate) fn default_stack_bytes() -> usize {
    let mut bytes = 0;
    // SAFETY: the attributes are initialised before they are read, and the result has a place.
    unsafe {
        let mut attributes = std::mem::zeroed();
        libc::pthread_attr_init(&raw mut attributes);
        libc::pthread_attr_getstacksize(&raw const attributes, &raw mut bytes);
        libc::pthread_attr_destroy(&raw mut attributes);
    }
    bytes
}

/// Ends the process without running its exit handlers, or a library that stands in front of `_exit`.
pub(crate) fn exit_at_once(status: i32) -> ! {
    // SAFETY: this has no preconditions.
    unsafe { libc::syscall(libc::SYS_exit_group, status) };
    std::process::abort()
}

pub(crate) fn at_exit(handler: extern "C" fn()) {
    // SAFETY: the C library runs it before this library is unloaded.
    unsafe { libc::atexit(handler) };
}

/// Has Ctrl-C call `handler`, unless the program handles or ignores it itself.
pub(crate) fn catch_interrupt(handler: extern "C" fn(i32)) {
    // SAFETY: zeros are a valid `sigaction`, and the handler has the type that the flags imply.
    unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        libc::sigaction(libc::SIGINT, std::ptr::null(), &raw mut action);
        if action.sa_sigaction == libc::SIG_DFL {
            action.sa_sigaction = handler as usize;
            // A second Ctrl-C always ends the process.
            action.sa_flags = libc::SA_RESETHAND | libc::SA_RESTART;
            libc::sigaction(libc::SIGINT, &raw const action, std::ptr::null_mut());
        }
    }
}

/// Ends the process as an uncaught Ctrl-C does. May be called from a signal handler.
pub(crate) fn die_of_interrupt() {
    // SAFETY: these have no preconditions.
    unsafe {
        libc::signal(libc::SIGINT, libc::SIG_DFL);
        libc::kill(libc::getpid(), libc::SIGINT);
    }
}

/// Waits where stderr is non-blocking and full.
pub(crate) fn write_to_stderr(mut bytes: &[u8]) -> io::Result<()> {
    while !bytes.is_empty() {
        match without_size_signal(|| io::stderr().write(bytes)) {
            Ok(0) => break,
            Ok(written) => bytes = &bytes[written..],
            Err(error)
                if matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::Interrupted) =>
            {
                let mut stderr = libc::pollfd {
                    fd: libc::STDERR_FILENO,
                    events: libc::POLLOUT,
                    revents: 0,
                };
                // SAFETY: there is one entry.
                unsafe { libc::poll(&raw mut stderr, 1, -1) };
            }
            Err(error) => return Err(error),
        }
    }
    Ok(())
}

/// Has a write beyond `ulimit -f` only fail, where SIGXFSZ would end the process.
pub(crate) fn without_size_signal<T>(write: impl FnOnce() -> io::Result<T>) -> io::Result<T> {
    // SAFETY: zeros are a valid set and a valid time, and only this thread's signals are touched.
    unsafe {
        let (mut signal, mut before, no_time) = std::mem::zeroed();
        libc::sigaddset(&raw mut signal, libc::SIGXFSZ);
        libc::pthread_sigmask(libc::SIG_BLOCK, &raw const signal, &raw mut before);
        let result = write();
        if result
            .as_ref()
            .is_err_and(|error| error.kind() == ErrorKind::FileTooLarge)
        {
            libc::sigtimedwait(&raw const signal, std::ptr::null_mut(), &raw const no_time);
        }
        libc::pthread_sigmask(libc::SIG_SETMASK, &raw const before, std::ptr::null_mut());
        result
    }
}
