//! Loads code objects, and runs their kernels.

mod block;
mod code;
mod core;
mod launch;
mod loader;
mod workgroup;

pub(crate) use code::CodeMap;
pub(crate) use launch::launch;
pub(crate) use loader::load;
pub use loader::{CodeObject, LoadError, Symbol, unsupported_instructions};
