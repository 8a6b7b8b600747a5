//! Memory pools, allocation and locking.

use std::ops::Range;

use hipsan_machine::{PAGE_SIZE, Permit};

use super::{List, Out, UserData, Visitor, platform, visit};
use crate::memory::Pin;
use crate::status::{Outcome, Status};
use crate::topology::{Agent, AgentHandle, Pool, PoolKind, gpus_among};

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

impl PointerInfo {
    fn at(address: u64) -> Self {
        let of = |kind, range: Range<u64>, owner: Agent, flags| Self {
            kind,
            device_base: range.start,
            host_base: range.start,
            size: range.end - range.start,
            user_data: 0,
            owner: owner.handle(),
            flags,
        };
        let allocated = platform().memory.allocations.at(address).map(|it| {
            of(
                POINTER_ALLOCATED,
                it.range.clone(),
                it.pool.owner,
                it.pool.flags(),
            )
        });
        let locked = || {
            Some(of(
                POINTER_LOCKED,
                platform().memory.allocations.locked_range_at(address)?,
                Agent::CPU,
                0,
            ))
        };
        allocated.or_else(locked).unwrap_or_default()
    }
}

fn lock_pages(address: u64, size: u64, agents: &[Agent], device_address: Out) -> Outcome {
    let end = address
        .checked_add(size)
        .filter(|_| address != 0 && size != 0)
        .ok_or(Status::INVALID_ARGUMENT)?;
    let permit = Permit {
        gpus: gpus_among(agents),
        writable: true,
    };
    device_address.put(address)?;
    // SAFETY: HSA has the program keep locked memory mapped until it unlocks it.
    platform()
        .memory
        .allocations
        .keep_locked(unsafe { Pin::new(&platform().machine, address..end, permit) });
    Ok(())
}

export! {
    fn hsa_amd_agent_iterate_memory_pools(agent: AgentHandle, visitor: Visitor, data: UserData) {
        let topology = platform().topology;
        visit(topology.pools(topology.agent(agent)?).map(Pool::handle), visitor, data)
    }

    fn hsa_amd_memory_pool_get_info(pool: u64, attribute: u32, value: Out) {
        let pool = platform().topology.pool(pool)?;
        match attribute {
            0 => value.put(if pool.kind == PoolKind::Group { 3u32 } else { 0 }), // SEGMENT
            1 => value.put(pool.flags()), // GLOBAL_FLAGS
            2 | 16 => value.put(pool.size), // SIZE, ALLOC_MAX_SIZE
            5 => value.put(pool.kind != PoolKind::Group), // RUNTIME_ALLOC_ALLOWED
            6 | 7 | 18 => value.put(PAGE_SIZE), // granules and alignment
            15 => value.put(!pool.owner.is_gpu()), // ACCESSIBLE_BY_ALL
            17 => value.put(u32::from(pool.owner.is_gpu())), // LOCATION
            _ => Err(Status::INVALID_ARGUMENT),
        }
    }

    fn hsa_amd_agent_memory_pool_get_info(agent: AgentHandle, pool: u64, attribute: u32, value: Out) {
        let is_own = platform().topology.pool(pool)?.owner == platform().topology.agent(agent)?;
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
        address.put(platform().memory.allocations.allocate(platform().topology.pool(pool)?, size)?)
    }

    fn hsa_amd_memory_pool_free(address: u64) {
        if address == 0 { Ok(()) } else { platform().memory.allocations.free(address) }
    }

    fn hsa_amd_agents_allow_access(count: u32, agents: List<AgentHandle>, flags: usize, address: u64) {
        if count == 0 || flags != 0 {
            return Err(Status::INVALID_ARGUMENT);
        }
        platform().memory.allow_access(&agents.agents(count)?, address)
    }

    fn hsa_amd_memory_lock(address: u64, size: u64, agents: List<AgentHandle>, count: u32, device_address: Out) {
        lock_pages(address, size, &agents.agents(count)?, device_address)
    }

    fn hsa_amd_memory_lock_to_pool(
        address: u64, size: u64, agents: List<AgentHandle>, count: u32, pool: u64, flags: u32, device_address: Out,
    ) {
        if flags != 0 {
            return Err(Status::INVALID_ARGUMENT);
        }
        if platform().topology.pool(pool)?.owner.is_gpu() {
            return Err(Status::INVALID_MEMORY_POOL);
        }
        lock_pages(address, size, &agents.agents(count)?, device_address)
    }

    fn hsa_amd_memory_unlock(address: u64) {
        platform().memory.allocations.unlock(address)
    }

    // No engine is preferred.
    fn hsa_amd_memory_get_preferred_copy_engine(_to: AgentHandle, _from: AgentHandle, engines: Out) {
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
        if info.is_null() {
            return Err(Status::INVALID_ARGUMENT);
        }
        let found = PointerInfo::at(address);
        // SAFETY: the caller's structure opens with its size, and we write no further than that.
        unsafe {
            let length = (*info as usize).saturating_sub(4).min(size_of::<PointerInfo>());
            info.add(1).cast::<u8>().copy_from((&raw const found).cast(), length);
        }
        agent_count.put_if_wanted(0u32)?;
        agents.put_if_wanted(0usize)
    }
}
