//! The operating system calls that the standard library does not offer.

#![allow(unsafe_code, reason = "calls the C library")]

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

/// Ends the process without running its exit handlers.
pub(crate) fn exit_at_once(status: i32) -> ! {
    // SAFETY: this has no preconditions.
    unsafe { libc::_exit(status) }
}
