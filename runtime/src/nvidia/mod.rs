//! Stands in front of the shared CUDA runtime, and keeps the device's tables through the driver.
//!
//! CUDA has no lower level through which everything must pass. So modules are found when one of
//! their kernels is first launched, and memory from other allocators is not seen at all.

mod address_space;
mod allocations;
mod errors;
mod functions;
mod graphs;
mod in_flight;
mod launches;
mod lifetime;
mod neighbours;
mod real;
mod refusals;
mod vendor;
mod waits;

pub(crate) use vendor::Cuda;
