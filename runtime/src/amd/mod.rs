//! Stands in front of AMD's HIP and HSA runtimes, through their public interfaces alone. It does
//! not know whether a GPU or the emulator is below.
//!
//! Allocations are followed at the level of HIP or OpenMP, which know what the program asked for. All else
//! is followed at the level of HSA, through which every kind of load and launch must pass.
//!
//! It trusts the pointers that HIP and HSA accept or give out, and nothing that a kernel can write.

mod agent_memory;
mod binaries;
mod checks;
mod dispatches;
mod emulator;
mod errors;
mod executables;
mod hip;
mod loading;
mod mappings;
mod openmp;
mod races;
mod startup;
mod stops;
mod targets;
mod virtual_memory;

pub(crate) use hip::Hip;
pub(crate) use races::{expect_own_free, look_up_system_calls};
