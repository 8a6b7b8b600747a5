//! The changes that are made to the IR. `pipeline` says when each is.

pub(crate) mod amdgcn;
mod bounds;
pub(crate) mod choices;
pub(crate) mod constants;
pub(crate) mod dangling;
pub(crate) mod debug_records;
pub(crate) mod dynamic_stack;
mod frames;
pub(crate) mod functions;
pub(crate) mod gc_roots;
pub(crate) mod globals;
pub(crate) mod heap;
pub(crate) mod intrinsics;
pub(crate) mod lane_masks;
pub(crate) mod lds_heap;
pub(crate) mod members;
pub(crate) mod nvptx;
pub(crate) mod openmp;
mod passed_roots;
pub(crate) mod pointer_slots;
pub(crate) mod preserve;
pub(crate) mod side_table;
pub(crate) mod trap;
pub(crate) mod undefined;
pub(crate) mod wholes;
pub(crate) mod witness;
