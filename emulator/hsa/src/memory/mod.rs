//! All the ways in which a program gets memory that kernels can reach.

mod allocations;
mod ipc;
mod pages;
mod shared;
mod virtual_memory;

use std::sync::Arc;

use hipsan_machine::Machine;

use self::allocations::Allocations;
use self::ipc::Ipc;
pub(crate) use self::ipc::IpcHandle;
pub(crate) use self::pages::{Access, Block, Pin};
use self::virtual_memory::VirtualMemory;
use crate::status::{Outcome, Status};
use crate::topology::{Agent, gpus_among};

pub(crate) struct Memory {
    machine: Arc<Machine>,
    pub(crate) allocations: Allocations,
    pub(crate) ipc: Ipc,
    pub(crate) virtual_memory: VirtualMemory,
}

impl Memory {
    pub(crate) fn new(machine: &Arc<Machine>) -> Self {
        Self {
            machine: Arc::clone(machine),
            allocations: Allocations::new(machine),
            ipc: Ipc::new(machine),
            virtual_memory: VirtualMemory::new(machine),
        }
    }

    /// Agents that had access keep it, as they do in ROCr for memory that shares a block with other.
    pub(crate) fn allow_access(&self, agents: &[Agent], address: u64) -> Outcome {
        if self.machine.memory().grant(address, gpus_among(agents)) || self.ipc.is_attached(address)
        {
            return Ok(());
        }
        let mapped = &self.virtual_memory;
        agents.iter().try_for_each(|&agent| {
            let (pages, _) = mapped
                .mapping_at(address, agent)
                .ok_or(Status::INVALID_ARGUMENT)?;
            mapped.set_access(
                pages.start,
                pages.end - pages.start,
                agent,
                Access::ReadWrite,
            )
        })
    }
}
