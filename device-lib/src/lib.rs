//! The checks that run on the GPU: bounds lookup, reporting and the device heap.
//!
//! The compiler crate builds this to bitcode for amdgcn and nvptx64 and links it into each code
//! object. Everything but `entry` also builds for the host, for tests and for the emulator's verdicts.
//! Device code cannot panic:
//! `core`'s panic functions are not there to link against.
//!
//! Every atomic and fence here has system scope, the only one that Rust can ask for.
#![no_std]
#![cfg_attr(
    any(target_arch = "amdgpu", target_arch = "nvptx64"),
    feature(link_llvm_intrinsics, abi_unadjusted, core_intrinsics)
)]
#![cfg_attr(
    not(any(target_arch = "amdgpu", target_arch = "nvptx64")),
    allow(dead_code, reason = "the entry points that use it exist only on a GPU")
)]

#[cfg(test)]
extern crate std;

mod budget;
#[cfg(any(target_arch = "amdgpu", target_arch = "nvptx64"))]
mod entry;
mod frames;
pub mod heap;
pub mod judge;
pub mod object;
mod report;
mod requests;
pub mod table;
mod target;
mod view;
