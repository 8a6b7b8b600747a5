//! Follows the program's allocations and frees: adds red zones, and holds freed blocks back.

mod allocations;
mod fences;
mod frees;
pub(crate) mod marks;
mod padding;
pub(crate) mod quarantine;
pub(crate) mod stream_ordered;

pub(crate) use self::allocations::{allocate, allocate_rows};
#[cfg(not(feature = "cuda"))]
pub(crate) use self::allocations::{allocate_below, with_all_memory};
pub(crate) use self::frees::free;
#[cfg(not(feature = "cuda"))]
pub(crate) use self::frees::free_offloaded;
