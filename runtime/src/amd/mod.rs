//! Stands in front of AMD's HIP and HSA runtimes, through their public interfaces alone. It does
//! not know whether a GPU or the emulator is below.
//!
//! Allocations are followed at the level of HIP, which knows what the program asked for. All else
//! is followed at the level of HSA, through which every kind of load and launch must pass.
//!
//! All of this module is an edge. It trusts the pointers that HIP and HSA accept or give out, and
//! nothing that a kernel can write.
#![allow(unsafe_code, reason = "is called from C, and calls C")]

mod agent;
mod agent_memory;
mod checks;
mod errors;
mod executables;
mod hip;
mod hsa;
mod mappings;
mod queues;
mod signals;
mod stops;
mod targets;
mod unseen_memory;
mod virtual_memory;

pub(crate) use hip::Hip;
