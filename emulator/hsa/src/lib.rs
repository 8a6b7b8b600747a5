//! A `libhsa-runtime64.so.1` whose GPU is the emulated machine.
//!
//! `api` has the exported C functions, which check and unpack their arguments. The other modules
//! do the work. No function here calls an exported one, because another library may interpose them.
//!
//! Besides `api`, only `address_space`, `os`, `ring`, `shared_memory` and `signal` have `unsafe` code.

mod address_space;
mod api;
mod checks;
mod device;
mod executable;
mod failure;
mod host_threads;
mod ipc;
mod memory;
mod model;
mod os;
mod queue;
mod ring;
mod seniority;
mod shared_memory;
mod signal;
mod statistics;
mod status;
mod stop;
mod supervision;
#[cfg(test)]
mod tests;
mod virtual_memory;
mod waiting;

use std::sync::{Mutex, MutexGuard, PoisonError};

/// Locks `mutex` even if a thread panicked with it: that panic was already reported.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
