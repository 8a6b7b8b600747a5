//! An amdgcn machine: it loads code objects and executes their machine code.
//!
//! A [`CodeObject`] is loaded into an [`AddressSpace`], and a [`Dispatch`] runs one of its kernels.
//! Each instruction is disassembled by LLVM when a wave first reaches it (`decode`) and turned into
//! a closure (`isa`) that every later wave calls.

mod arch;
mod checks;
mod decode;
mod descriptor;
mod dispatch;
mod fault;
mod flow;
mod isa;
mod lanes;
mod launch;
mod loader;
mod memory;
pub mod side_table;
mod simd;
mod statistics;
mod wave;
mod workgroup;

use std::sync::{Mutex, MutexGuard, PoisonError};

pub use arch::{Arch, CLOCK_MHZ, UnknownArch};
pub use checks::{Finding, Listener, Moment};
pub use decode::unsupported_instructions;
pub use descriptor::KernelDescriptor;
pub use dispatch::{Dispatch, Host, Progress};
pub use fault::{Cause, Fault};
pub use loader::{CodeObject, LoadError, Symbol};
pub use memory::{
    AddressSpace, FarRange, Fill, Gpus, Layout, PAGE_SIZE, PRIVATE_APERTURE, Permit,
    SHARED_APERTURE, UnknownLayout, copy_words, memory_file,
};
pub use statistics::Statistics;

/// A panic on another thread has been reported already.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
