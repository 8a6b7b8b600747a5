//! NVIDIA's driver behind safe types. It knows nothing of the session.
//!
//! `cust`'s owning types would free what belongs to the program, so this uses its plain bindings.

mod context;
mod function;
mod graph;
mod status;

pub(crate) use self::context::{Context, Stream, allocation_at};
pub(crate) use self::function::{Dim3, Dispatch, Function, KernelHandle};
pub(crate) use self::graph::{Graph, Node};
pub(crate) use self::status::sticky;

pub(crate) const LIBRARIES: &[&std::ffi::CStr] = &[c"libcuda.so.1"];
