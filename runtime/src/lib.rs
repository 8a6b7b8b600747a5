//! The library inside the checked process: it follows allocations, code objects and launches,
//! keeps each device's tables, and reports what the device finds.
//!
//! Its modules lie in layers, and none uses one of a later layer:
//!
//! | Layer | Modules |
//! |---|---|
//! | The system | `stack`, `os`, `interpose` |
//! | Objects, code and devices | `objects`, `memory`, `table`, `arena`, `uploads`, `directory`, `device`, `modules`, `launches`, `launch_limits`, `rows`, `vendor` |
//! | The vendor's lower level, behind safe types | `hsa`, `cuda` |
//! | The state, as plain data | `queues`, `answered`, `ordering`, `watched_pages`, `session`, `registry` |
//! | Its owner, with the locks and their order | `process` |
//! | What the program's calls mean, for either vendor | `allocator`, `copies`, `refusals`, `testing`, `heap_service` |
//! | What frameworks say of their arrays | `frameworks` |
//! | The functions that the program calls | `amd`, `nvidia`, `entry` |
//!
//! `unsafe` is allowed only on the items and small modules that call C or are called from it.
#![cfg_attr(
    feature = "cuda",
    allow(dead_code, reason = "only AMD's runtime tells of every mapping")
)]

mod allocator;
#[cfg(not(feature = "cuda"))]
mod amd;
#[cfg(not(feature = "cuda"))]
mod answered;
mod arena;
mod copies;
#[cfg(feature = "cuda")]
mod cuda;
mod device;
#[cfg(any(test, feature = "cuda"))]
mod directory;
mod entry;
mod frameworks;
#[cfg(not(feature = "cuda"))]
mod heap_service;
#[cfg(not(feature = "cuda"))]
mod hsa;
mod interpose;
mod launch_limits;
mod launches;
mod memory;
mod modules;
#[cfg(feature = "cuda")]
mod nvidia;
mod objects;
#[cfg(not(feature = "cuda"))]
mod ordering;
mod os;
mod process;
#[cfg(not(feature = "cuda"))]
mod queues;
mod refusals;
mod registry;
mod rows;
mod session;
mod stack;
mod table;
mod testing;
mod uploads;
mod vendor;
#[cfg(not(feature = "cuda"))]
mod watched_pages;
