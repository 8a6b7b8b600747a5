//! A `libhsa-runtime64.so.1` whose GPU is the emulated machine.
//!
//! `api` has the exported C functions, which check and unpack their arguments and then call on one
//! `Platform`. That owns all the state. No function here calls an exported one, because another
//! library may interpose them.
//!
//! Besides `api`'s way to the platform, only what belongs to the whole process is static: Ctrl-C
//! (`interrupt`) and the changes to a loaded HIP 6 (`hip6`).

mod api;
mod client;
mod clock;
mod executables;
mod execution;
mod hip6;
mod host_threads;
mod interrupt;
mod memory;
mod os;
mod platform;
mod settings;
mod signals;
mod status;
#[cfg(test)]
mod tests;
mod topology;

use std::sync::{Mutex, MutexGuard, PoisonError};

/// Locks `mutex` even if a thread panicked with it: that panic was already reported.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
