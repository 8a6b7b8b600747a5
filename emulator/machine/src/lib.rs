//! An amdgcn machine: it loads code objects and executes their machine code.
//!
//! A [`Machine`] owns the memory, the code and the checks. Its modules form layers, each of which
//! uses only those before it:
//!
//! 1. The target: what a GPU is, and what a launch asks of it.
//! 2. `decode` makes a typed `Op` of each instruction, once, when a wave first reaches it.
//! 3. The state of waves and memory.
//! 4. `execute` makes closures of an `Op`, which every later wave calls.
//! 5. `checks` are told of each `Op` and each access.
//! 6. `dispatch` loads code, and runs a grid's workgroups on the host's threads.

mod barrier;
mod checks;
mod decode;
mod descriptor;
mod dispatch;
mod execute;
mod fault;
mod finding;
mod grid;
mod lanes;
mod machine;
mod memory;
mod number;
pub mod side_table;
mod simd;
mod statistics;
mod target;
mod wave;

use std::sync::{Mutex, MutexGuard, PoisonError};

#[cfg(feature = "bench")]
pub use checks::table_writer::TableWriter;
pub use checks::{Footprint, FootprintListener, Listener};
pub use descriptor::KernelDescriptor;
pub use dispatch::{CodeObject, LoadError, Symbol, unsupported_instructions};
pub use fault::{Cause, Fault};
pub use finding::{Finding, Moment};
pub use grid::{Dispatch, Host, Progress};
pub use machine::Machine;
pub use memory::{
    AddressSpace, FarRange, Fill, Gpus, Layout, PAGE_SIZE, Permit, UnknownLayout, copy_words,
    memory_file,
};
pub use statistics::Statistics;
pub use target::{Arch, CLOCK_MHZ, PRIVATE_APERTURE, SHARED_APERTURE};

/// A panic on another thread has been reported already.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
