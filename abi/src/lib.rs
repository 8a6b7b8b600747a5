//! Every layout and symbol name that compiler, device and host share, stated once.
//!
//! Addresses are `u64`, not pointers: the host handles these structures too, and there they name
//! memory that it must not touch.
#![no_std]

#[cfg(feature = "info")]
extern crate alloc;

pub mod access;
#[cfg(feature = "info")]
pub mod answers;
mod array;
pub mod checks;
#[cfg(feature = "info")]
pub mod directory;
pub mod finding;
pub mod footprint;
pub mod frame;
pub mod gpus;
pub mod heap;
#[cfg(feature = "info")]
pub mod info;
pub mod models;
pub mod side_table;
pub mod state;
pub mod stop;
pub mod symbols;
pub mod table;

/// Of all that is built into a code object. The runtime refuses code built for another version, and
/// a test notices when a change calls for a new one.
pub const VERSION: u32 = 6;
