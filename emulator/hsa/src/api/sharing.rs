//! Sharing between processes, and virtual memory management.

use std::os::fd::{BorrowedFd, IntoRawFd};

use super::{List, Out, platform, starter};
use crate::memory::{Access, IpcHandle};
use crate::status::Status;
use crate::topology::AgentHandle;

/// The last of `hsa_amd_memory_type_t`.
const MEMORY_PINNED: u32 = 1;

/// `hsa_amd_memory_access_desc_t`.
#[derive(Clone, Copy)]
#[repr(C)]
struct Grant {
    permission: u32,
    agent: AgentHandle,
}

impl Grant {
    fn access(self) -> Access {
        match self.permission {
            0 => Access::None,
            1 => Access::Read,
            _ => Access::ReadWrite,
        }
    }
}

export! {
    fn hsa_amd_ipc_memory_create(address: u64, size: u64, handle: Out) {
        let memory = &platform().memory;
        // Only a whole allocation can be exported.
        let allocation = memory.allocations.at(address).filter(|it| it.range == (address..address.saturating_add(size)));
        handle.put(memory.ipc.export(&*allocation.ok_or(Status::INVALID_ARGUMENT)?, &starter().client)?)
    }

    fn hsa_amd_ipc_memory_attach(handle: Option<&IpcHandle>, _size: u64, count: u32, agents: List<AgentHandle>, address: Out) {
        let agents = if count == 0 { platform().topology.agents().collect() } else { agents.agents(count)? };
        address.put(platform().memory.ipc.attach(*handle.ok_or(Status::INVALID_ARGUMENT)?, &agents)?)
    }

    fn hsa_amd_ipc_memory_detach(address: u64) {
        platform().memory.ipc.detach(address)
    }

    fn hsa_amd_vmem_address_reserve(address: Out, size: u64, hint: u64, _flags: u64) {
        address.put(platform().memory.virtual_memory.reserve(hint, size, 0)?)
    }

    fn hsa_amd_vmem_address_reserve_align(address: Out, size: u64, hint: u64, alignment: u64, _flags: u64) {
        address.put(platform().memory.virtual_memory.reserve(hint, size, alignment)?)
    }

    fn hsa_amd_vmem_address_free(address: u64, size: u64) {
        platform().memory.virtual_memory.unreserve(address, size)
    }

    fn hsa_amd_vmem_handle_create(pool: u64, size: u64, kind: u32, _flags: u64, handle: Out) {
        if kind > MEMORY_PINNED {
            return Err(Status::INVALID_ARGUMENT);
        }
        let memory = &platform().memory;
        handle.put(memory.virtual_memory.create(&memory.allocations, platform().topology.pool(pool)?, size)?)
    }

    fn hsa_amd_vmem_handle_release(handle: u64) {
        platform().memory.virtual_memory.release(handle)
    }

    fn hsa_amd_vmem_export_shareable_handle(descriptor: Out, handle: u64, _flags: u64) {
        descriptor.put(platform().memory.virtual_memory.share(handle)?.into_raw_fd())
    }

    fn hsa_amd_vmem_import_shareable_handle(descriptor: i32, handle: Out) {
        if descriptor < 0 {
            return Err(Status::INVALID_ARGUMENT);
        }
        // SAFETY: the caller keeps the descriptor open during the call.
        let own = unsafe { BorrowedFd::borrow_raw(descriptor) }.try_clone_to_owned();
        handle.put(platform().memory.virtual_memory.import(own.map_err(|_| Status::INVALID_ARGUMENT)?.into())?)
    }

    fn hsa_amd_vmem_map(address: u64, size: u64, offset: u64, handle: u64, _flags: u64) {
        platform().memory.virtual_memory.map(address, size, offset, handle)
    }

    fn hsa_amd_vmem_unmap(address: u64, size: u64) {
        platform().memory.virtual_memory.unmap(address, size)
    }

    fn hsa_amd_vmem_set_access(address: u64, size: u64, accesses: List<Grant>, count: usize) {
        if count == 0 {
            return Err(Status::INVALID_ARGUMENT);
        }
        let set = |it: Grant| platform().memory.virtual_memory.set_access(address, size, platform().topology.agent(it.agent)?, it.access());
        accesses.read(count)?.into_iter().try_for_each(set)
    }

    fn hsa_amd_vmem_get_access(address: u64, permission: Out, agent: AgentHandle) {
        let found = platform().memory.virtual_memory.mapping_at(address, platform().topology.agent(agent)?);
        permission.put(found.ok_or(Status::INVALID_ALLOCATION)?.1)
    }
}
