//! The library inside the checked process: it follows allocations, code objects and launches,
//! keeps each device's tables, and reports what the device finds.
//!
//! `amd` intercepts the vendor's calls and tells `session`. Nothing else knows the vendor.

mod allocator;
mod amd;
mod copies;
mod device;
mod interpose;
mod launches;
mod memory;
mod modules;
mod objects;
mod process;
mod session;
mod table;
