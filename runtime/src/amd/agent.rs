//! HSA's start and end, and a GPU agent's memory.

use std::ffi::CStr;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use anyhow::{Context, Result};

use super::hsa::{self, Handle, SUCCESS, Status, attribute, check};
use super::queues;
use crate::device::Device;
use crate::interpose::exports;
use crate::memory::DeviceMemory;
use crate::process::with_session;

const AGENT_NAME: u32 = 0;
const AGENT_PROFILE: u32 = 4;
const AGENT_DEVICE: u32 = 17;
const PROFILE_FULL: u32 = 1;
const DEVICE_CPU: u32 = 0;
const DEVICE_GPU: u32 = 1;
const POOL_SEGMENT: u32 = 0;
const POOL_FLAGS: u32 = 1;
const POOL_ALLOWS_ALLOCATION: u32 = 5;
const SEGMENT_GLOBAL: u32 = 0;
const FINE_GRAINED: u32 = 2;
const COARSE_GRAINED: u32 = 4;
const SYSTEM_SVM_ACCESSIBLE_BY_DEFAULT: u32 = 0x202;

/// HSA counts its users, and only the last one's `hsa_shut_down` ends it.
static USERS: AtomicU32 = AtomicU32::new(0);

exports! {
    fn hsa_init() -> Status {
        let status = hsa::hsa_init();
        if status == SUCCESS && USERS.fetch_add(1, Relaxed) == 0 {
            with_session(|session| {
                session.arch = agents(DEVICE_GPU)?.first().map_or(Ok(String::new()), |&gpu| name(gpu))?;
                queues::watch_for_page_faults()
            });
        }
        status
    }

    fn hsa_shut_down() -> Status {
        if USERS.fetch_update(Relaxed, Relaxed, |users| users.checked_sub(1)) == Ok(1) {
            with_session(|session| session.close_devices());
        }
        hsa::hsa_shut_down()
    }
}

fn number(agent: Handle, which: u32) -> Result<u32> {
    // SAFETY: only asked for attributes that are enums.
    unsafe { attribute(|value| hsa::hsa_agent_get_info(agent, which, value)) }
}

fn name(agent: Handle) -> Result<String> {
    // SAFETY: the name has 64 bytes.
    let name: [[u8; 32]; 2] =
        unsafe { attribute(|value| hsa::hsa_agent_get_info(agent, AGENT_NAME, value)) }?;
    Ok(CStr::from_bytes_until_nul(name.as_flattened())?
        .to_string_lossy()
        .into_owned())
}

fn agents(kind: u32) -> Result<Vec<Handle>> {
    // SAFETY: the visitor and its data belong together.
    let mut agents = hsa::handles(|visit, data| unsafe { hsa::hsa_iterate_agents(visit, data) })?;
    agents.retain(|&agent| number(agent, AGENT_DEVICE).is_ok_and(|found| found == kind));
    Ok(agents)
}

/// A pool of the agent's global memory that has `flag` and can be allocated from.
fn pool(agent: Handle, flag: u32) -> Option<Handle> {
    // SAFETY: the visitor and its data belong together.
    let pools = hsa::handles(|visit, data| unsafe {
        hsa::hsa_amd_agent_iterate_memory_pools(agent, visit, data)
    });
    pools.ok()?.into_iter().find(|&pool| {
        let get = |which| {
            // SAFETY: none of these attributes is wider than a `u32`, and the rest of it stays zero.
            unsafe {
                attribute::<u32>(|value| hsa::hsa_amd_memory_pool_get_info(pool, which, value))
            }
            .ok()
        };
        get(POOL_SEGMENT) == Some(SEGMENT_GLOBAL)
            && get(POOL_FLAGS).is_some_and(|flags| flags & flag != 0)
            && get(POOL_ALLOWS_ALLOCATION).is_some_and(|allowed| allowed != 0)
    })
}

pub(super) fn open(agent: Handle) -> Result<Device> {
    // Some cards on PCIe show no fine-grained pool. There, what the host changes while a kernel
    // runs may only be seen by the next kernel.
    let device_pool = pool(agent, FINE_GRAINED).or_else(|| pool(agent, COARSE_GRAINED));
    let host_pool = agents(DEVICE_CPU)?
        .into_iter()
        .find_map(|cpu| pool(cpu, FINE_GRAINED));
    let memory = AgentMemory {
        agent,
        device_pool: device_pool.context("the GPU has no memory pool")?,
        host_pool: host_pool.context("the host has no fine-grained memory pool")?,
    };
    // SAFETY: the attribute is a C `bool`.
    let has_xnack = unsafe {
        attribute::<u8>(|value| hsa::hsa_system_get_info(SYSTEM_SVM_ACCESSIBLE_BY_DEFAULT, value))
    };
    let is_apu = number(agent, AGENT_PROFILE)? == PROFILE_FULL;
    Device::new(
        Box::new(memory),
        is_apu || has_xnack.is_ok_and(|has| has != 0),
    )
}

struct AgentMemory {
    agent: Handle,
    device_pool: Handle,
    host_pool: Handle,
}

fn allocate(pool: Handle, bytes: u64) -> Result<u64> {
    let mut address = 0;
    check(
        // SAFETY: the pool is one of HSA's, and the result has a place.
        unsafe { hsa::hsa_amd_memory_pool_allocate(pool, bytes, 0, &mut address) },
        "allocate memory",
    )?;
    Ok(address)
}

impl DeviceMemory for AgentMemory {
    fn allocate(&self, bytes: u64) -> Result<u64> {
        allocate(self.device_pool, bytes)
    }

    fn release(&self, address: u64) {
        // SAFETY: HSA refuses an address that it did not hand out.
        unsafe { hsa::hsa_amd_memory_pool_free(address) };
    }

    fn allocate_pinned(&self, bytes: u64) -> Result<u64> {
        let address = allocate(self.host_pool, bytes)?;
        // SAFETY: there is one agent, and the flags are reserved.
        let status =
            unsafe { hsa::hsa_amd_agents_allow_access(1, &self.agent, std::ptr::null(), address) };
        check(status, "share host memory with the GPU").map(|()| address)
    }

    fn write_bytes(&self, address: u64, bytes: &[u8]) -> Result<()> {
        check(
            // SAFETY: the source is a slice of this length.
            unsafe { hsa::hsa_memory_copy(address, bytes.as_ptr() as u64, bytes.len()) },
            "copy to the GPU",
        )
    }

    fn read_bytes(&self, address: u64, bytes: &mut [u8]) -> Result<()> {
        check(
            // SAFETY: the destination is a slice of this length.
            unsafe { hsa::hsa_memory_copy(bytes.as_mut_ptr() as u64, address, bytes.len()) },
            "copy from the GPU",
        )
    }
}
