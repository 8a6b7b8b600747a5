//! Memory pools, allocation and locking.

use hipsan_machine::PAGE_SIZE;

use super::{Out, UserData, Visitor, visit};
use crate::device::{ADDRESS_SPACE, Agent, Pool, PoolKind};
use crate::memory;
use crate::status::{Outcome, Status};

const ACCESS_BY_DEFAULT: u32 = 1;
const ACCESS_ON_REQUEST: u32 = 2;
const LINK_PCIE: u32 = 2;
const POINTER_ALLOCATED: u32 = 1;
const POINTER_LOCKED: u32 = 2;

/// `hsa_amd_memory_pool_link_info_t`.
#[derive(Clone, Copy)]
#[repr(C)]
struct Link {
    latency_and_bandwidth: [u32; 4],
    /// 32-bit atomics, 64-bit atomics, coherence, and padding.
    supports: [bool; 4],
    kind: u32,
    numa_distance: u32,
}

/// `hsa_amd_pointer_info_t`, after its size.
#[derive(Clone, Copy, Default)]
#[repr(C, packed(4))]
struct PointerInfo {
    kind: u32,
    device_base: u64,
    host_base: u64,
    size: u64,
    user_data: u64,
    owner: u64,
    flags: u32,
}

fn lock_pages(address: u64, size: u64, device_address: Out) -> Outcome {
    let end = address
        .checked_add(size)
        .filter(|_| address != 0 && size != 0)
        .ok_or(Status::INVALID_ARGUMENT)?;
    device_address.put(address)?;
    // SAFETY: HSA has the program keep locked memory mapped until it unlocks it.
    unsafe { ADDRESS_SPACE.pin(address..end) };
    memory::note_locked(address..end);
    Ok(())
}

export! {
    fn hsa_amd_agent_iterate_memory_pools(agent: Agent, visitor: Visitor, data: UserData) {
        visit(agent.checked()?.pools().map(Pool::handle), visitor, data)
    }

    fn hsa_amd_memory_pool_get_info(pool: u64, attribute: u32, value: Out) {
        let pool = Pool::from_handle(pool)?;
        match attribute {
            0 => value.put(if pool.kind == PoolKind::Group { 3u32 } else { 0 }), // SEGMENT
            1 => value.put(pool.flags()), // GLOBAL_FLAGS
            2 | 16 => value.put(pool.size()), // SIZE, ALLOC_MAX_SIZE
            5 => value.put(pool.kind != PoolKind::Group), // RUNTIME_ALLOC_ALLOWED
            6 | 7 | 18 => value.put(PAGE_SIZE), // granules and alignment
            15 => value.put(!pool.owner.is_gpu()), // ACCESSIBLE_BY_ALL
            17 => value.put(u32::from(pool.owner.is_gpu())), // LOCATION
            _ => Err(Status::INVALID_ARGUMENT),
        }
    }

    fn hsa_amd_agent_memory_pool_get_info(agent: Agent, pool: u64, attribute: u32, value: Out) {
        let is_own = Pool::from_handle(pool)?.owner == agent.checked()?;
        let link = Link { latency_and_bandwidth: [0; 4], supports: [true, true, false, false], kind: LINK_PCIE, numa_distance: 20 };
        match attribute {
            0 => value.put(if is_own { ACCESS_BY_DEFAULT } else { ACCESS_ON_REQUEST }),
            1 => value.put(u32::from(!is_own)), // NUM_LINK_HOPS
            2 => value.put(link),
            _ => Err(Status::INVALID_ARGUMENT),
        }
    }

    fn hsa_amd_memory_pool_allocate(pool: u64, size: u64, _flags: u32, address: Out) {
        address.put(0u64)?;
        address.put(memory::allocate(Pool::from_handle(pool)?, size)?)
    }

    fn hsa_amd_memory_pool_free(address: u64) {
        if address == 0 { Ok(()) } else { memory::free(address) }
    }

    // Every agent can already reach every allocation.
    fn hsa_amd_agents_allow_access(_count: u32, _agents: usize, _flags: usize, address: u64) {
        if address == 0 { Err(Status::INVALID_ARGUMENT) } else { Ok(()) }
    }

    fn hsa_amd_memory_lock(address: u64, size: u64, _agents: usize, _count: i32, device_address: Out) {
        lock_pages(address, size, device_address)
    }

    fn hsa_amd_memory_lock_to_pool(address: u64, size: u64, _agents: usize, _count: i32, _pool: u64, _flags: u32, device_address: Out) {
        lock_pages(address, size, device_address)
    }

    fn hsa_amd_memory_unlock(address: u64) {
        memory::unlock(address)
    }

    // No engine is preferred.
    fn hsa_amd_memory_get_preferred_copy_engine(_to: Agent, _from: Agent, engines: Out) {
        engines.put(0u32)
    }

    // The emulator has nothing to log.
    fn hsa_amd_enable_logging(_flags: usize, _file: usize) {
        Ok(())
    }

    // Registering is only a hint.
    fn hsa_memory_register(_address: u64, _size: u64) {
        Ok(())
    }

    fn hsa_memory_deregister(_address: u64, _size: u64) {
        Ok(())
    }

    fn hsa_amd_pointer_info(address: u64, info: *mut u32, _allocate: usize, agent_count: Out, agents: Out) {
        let found = memory::block_at(address).map(|block| PointerInfo {
            kind: if block.pool.is_some() { POINTER_ALLOCATED } else { POINTER_LOCKED },
            device_base: block.range.start,
            host_base: block.range.start,
            size: block.range.end - block.range.start,
            user_data: 0,
            owner: block.pool.map_or(Agent::CPU, |pool| pool.owner).0,
            flags: block.pool.map_or(0, Pool::flags),
        });
        if info.is_null() {
            return Err(Status::INVALID_ARGUMENT);
        }
        let found = found.unwrap_or_default();
        // SAFETY: the caller's structure opens with its size, and we write no further than that.
        unsafe {
            let length = (*info as usize).saturating_sub(4).min(size_of::<PointerInfo>());
            info.add(1).cast::<u8>().copy_from((&raw const found).cast(), length);
        }
        agent_count.put_if_wanted(0u32)?;
        agents.put_if_wanted(0usize)
    }
}
