//! The library inside the checked process: it follows allocations, code objects and launches,
//! keeps each device's tables, and reports what the device finds.
//!
//! `amd` or `nvidia` intercepts the vendor's calls and tells `session`. Nothing else knows the vendor.
//! Outside those two, only `header`, `interpose`, `loaded`, `os`, `stack` and the files below `memory` have `unsafe` code.
#![cfg_attr(
    feature = "cuda",
    allow(dead_code, reason = "only AMD's runtime tells of every mapping")
)]

mod allocator;
#[cfg(not(feature = "cuda"))]
mod amd;
mod copies;
mod device;
mod header;
mod heap;
mod interpose;
mod launch_limits;
mod launches;
#[cfg(not(feature = "cuda"))]
mod loaded;
mod memory;
mod modules;
#[cfg(feature = "cuda")]
mod nvidia;
mod objects;
mod os;
mod process;
mod session;
mod stack;
mod table;
mod vendor;
mod watcher;

#[cfg(not(feature = "cuda"))]
use amd::Hip as Gpu;
#[cfg(feature = "cuda")]
use nvidia::Cuda as Gpu;
