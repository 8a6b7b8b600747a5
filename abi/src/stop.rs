//! An HSA extension that tells where a kernel stopped. The emulator has it, and GPUs do not.
//!
//! It only adds detail to the errors that HSA delivers anyway. Whoever fetches the [`Table`]
//! takes over telling the user about them. It also starts the [checks](crate::checks) that only the
//! emulator can make.

pub use crate::array::Array;
use crate::checks::{Listener, Selection};
use crate::footprint;

/// For `hsa_system_get_major_extension_table`. Far from the standard's numbers and from AMD's.
pub const EXTENSION: u16 = 0x3f0;
pub const MAJOR_VERSION: u16 = 5;

#[repr(C)]
#[derive(Clone, Copy, Default)]
pub struct Table {
    /// For a queue's error callback or a handler of memory faults, which may use the result until
    /// it returns. Null if there is nothing to add.
    pub current_stop: Option<extern "C" fn() -> *const Stop>,
    /// Only the first call counts, and it must come before any memory is allocated or code loaded.
    pub start_checks: Option<extern "C" fn(Selection, Listener)>,
    /// Has the bounds of what is not instrumented checked against the [table](crate::table) with this
    /// root node, from the next launch on. Zero ends that.
    pub check_bounds: Option<extern "C" fn(u64)>,
    /// Whether that covers all that is not instrumented in the kernel with this descriptor.
    pub covers_kernel: Option<extern "C" fn(u64) -> bool>,
    /// Leaves that kernel's bounds unchecked, until its code object is unloaded.
    pub leave_out_kernel: Option<extern "C" fn(u64)>,
    /// These two surround a call in which HIP may wait for the device by spinning, which would look
    /// like a host that can still end a deadlock. The second is told whether the wait timed out.
    pub begin_wait: Option<extern "C" fn()>,
    pub end_wait: Option<extern "C" fn(bool)>,
    /// From the next launch on, if races are looked for. Only the first call counts.
    pub follow_footprints: Option<extern "C" fn(footprint::Listener)>,
    /// Calls back once with the [`Place`]s of these addresses, and with the last argument. Those of
    /// code that is no longer loaded are left out.
    pub locate: Option<extern "C" fn(*const u64, usize, Located, *mut core::ffi::c_void)>,
    /// Waits until all that was submitted is done, and says whether it is. It gives up after so many
    /// milliseconds in which no workgroup has started and nothing was copied.
    pub catch_up: Option<extern "C" fn(u32) -> bool>,
}

pub type Located = extern "C" fn(Array, *mut core::ffi::c_void);

#[repr(u32)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reason {
    /// One thread trapped or made a memory fault.
    Fault,
    TimeLimit,
    /// Ctrl-C. The process should end of that signal.
    Interrupt,
    /// The check of bounds has skipped more than [it may](crate::finding::skips_allowed).
    OverBudget,
}

#[repr(C)]
pub struct Stop {
    pub reason: Reason,
    /// The address of the dispatch packet.
    pub packet: u64,
    pub kernel_object: u64,
    /// Of a fault: who made it, and what it was, in UTF-8.
    pub block: [u32; 3],
    pub thread: [u32; 3],
    pub description: Array,
    /// Of [`Place`]s: the faulting instruction, or those of all unfinished waves.
    pub places: Array,
}

#[repr(C)]
pub struct Place {
    /// A number that no other code object of the process ever has.
    pub code_object: u64,
    /// The bytes of the code object.
    pub file: Array,
    /// From the code object's load address.
    pub offset: u64,
    pub waves: u64,
}
