//! Every layout and symbol name that compiler, device and host share, stated once.
//!
//! Addresses are `u64`, not pointers: the host handles these structures too, and there they name
//! memory that it must not touch.
#![no_std]

#[cfg(feature = "info")]
extern crate alloc;

pub mod access;
pub mod checks;
pub mod finding;
pub mod frame;
pub mod heap;
#[cfg(feature = "info")]
pub mod info;
pub mod marks;
pub mod state;
pub mod stop;
pub mod symbols;
pub mod table;

/// Changes whenever anything in this crate does. The runtime refuses code built for another.
pub const VERSION: u32 = 1;
