//! Sharing between processes, and virtual memory management.

use std::os::fd::BorrowedFd;

use super::Out;
use crate::device::{Agent, Pool};
use crate::sharing::{self, IpcHandle};
use crate::status::Status;

/// `hsa_amd_memory_access_desc_t`.
#[repr(C)]
struct Access {
    permissions: u32,
    agent: Agent,
}

export! {
    fn hsa_amd_ipc_memory_create(address: u64, _size: u64, handle: Out) {
        handle.put(sharing::export(address)?)
    }

    fn hsa_amd_ipc_memory_attach(handle: Option<&IpcHandle>, _size: u64, _count: u32, _agents: usize, address: Out) {
        address.put(sharing::attach(*handle.ok_or(Status::INVALID_ARGUMENT)?)?)
    }

    fn hsa_amd_ipc_memory_detach(address: u64) {
        sharing::detach(address)
    }

    fn hsa_amd_vmem_address_reserve(address: Out, size: u64, hint: u64, _flags: u64) {
        address.put(sharing::reserve(hint, size, 0)?)
    }

    fn hsa_amd_vmem_address_reserve_align(address: Out, size: u64, hint: u64, alignment: u64, _flags: u64) {
        address.put(sharing::reserve(hint, size, alignment)?)
    }

    fn hsa_amd_vmem_address_free(address: u64, size: u64) {
        sharing::unreserve(address, size)
    }

    fn hsa_amd_vmem_handle_create(pool: u64, size: u64, _kind: u32, _flags: u64, handle: Out) {
        handle.put(sharing::create(Pool::from_handle(pool)?, size)?)
    }

    fn hsa_amd_vmem_handle_release(handle: u64) {
        sharing::release(handle)
    }

    fn hsa_amd_vmem_export_shareable_handle(descriptor: Out, handle: u64, _flags: u64) {
        descriptor.put(sharing::share(handle)?)
    }

    fn hsa_amd_vmem_import_shareable_handle(descriptor: i32, handle: Out) {
        if descriptor < 0 {
            return Err(Status::INVALID_ARGUMENT);
        }
        // SAFETY: the caller keeps the descriptor open during the call.
        handle.put(sharing::import(unsafe { BorrowedFd::borrow_raw(descriptor) })?)
    }

    fn hsa_amd_vmem_map(address: u64, size: u64, offset: u64, handle: u64, _flags: u64) {
        sharing::map(address, size, offset, handle)
    }

    fn hsa_amd_vmem_unmap(address: u64, size: u64) {
        sharing::unmap(address, size)
    }

    fn hsa_amd_vmem_set_access(address: u64, size: u64, accesses: *const Access, count: usize) {
        // SAFETY: the caller passes `count` of them.
        let accesses = (0..count).map(|index| unsafe { &*accesses.add(index) });
        let widest = accesses.map(|access| access.permissions).max();
        sharing::set_access(address, size, widest.ok_or(Status::INVALID_ARGUMENT)?)
    }

    fn hsa_amd_vmem_get_access(address: u64, permissions: Out, _agent: Agent) {
        permissions.put(sharing::access(address)?)
    }
}
