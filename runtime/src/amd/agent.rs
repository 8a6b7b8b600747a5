//! HSA's start and end, and the choice of a GPU agent's memory.

use std::ffi::CStr;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering::Relaxed};

use anyhow::{Context, Result};

use super::agent_memory::{AgentMemory, Pool, Pools};
use super::hsa::{self, Handle, SUCCESS, Status, attribute};
use super::{errors, hip, stops, targets, unseen_memory};
use crate::device::Device;
use crate::interpose::exports;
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
const EXTENDED_FINE_GRAINED: u32 = 8;
/// Makes an allocation from a coarse-grained pool fine-grained.
const ALLOCATE_FOR_PCIE: u32 = 1;
const SYSTEM_SVM_ACCESSIBLE_BY_DEFAULT: u32 = 0x202;

/// HSA counts its users, and only the last one's `hsa_shut_down` ends it.
static USERS: AtomicU32 = AtomicU32::new(0);
static HAS_STARTED: AtomicBool = AtomicBool::new(false);

/// Call it once HIP has done something that needs HSA. If HIP gets there without passing us, no
/// code object is bound, and the run would pass in silence.
pub(super) fn ensure_in_front_of_hsa() {
    if !HAS_STARTED.load(Relaxed) {
        with_session::<()>(|_| {
            anyhow::bail!(
                "HIP calls HSA without passing hipsan, so no kernel can be checked; load hipsan's \
                 runtime before libhsa-runtime64, and use a HIP that links that library dynamically"
            )
        });
    }
}

exports! {
    fn hsa_init() -> Status {
        HAS_STARTED.store(true, Relaxed);
        targets::choose_model();
        let status = hsa::hsa_init();
        let is_wanted = !hip::is_unregistering();
        if status == SUCCESS && USERS.fetch_add(1, Relaxed) == 0 {
            let gpus = with_session(|session| {
                let gpus = agents(DEVICE_GPU)?;
                session.arch = gpus.first().map_or(Ok(String::new()), |&gpu| name(gpu))?;
                targets::learn_devices(&gpus)?;
                stops::look_for_extension(&session.options)?;
                session.excuse_wild_access = Some(unseen_memory::excuses);
                errors::watch_for_page_faults()?;
                Ok(gpus)
            });
            if is_wanted {
                note_obstacle(if gpus.is_empty() { Some(targets::NO_GPU.to_owned()) } else { targets::obstacle() });
            }
        } else if status != SUCCESS && is_wanted {
            note_obstacle(Some(targets::NO_GPU.to_owned()));
        }
        status
    }

    fn hsa_shut_down() -> Status {
        if USERS.fetch_update(Relaxed, Relaxed, |users| users.checked_sub(1)) == Ok(1) {
            with_session(|session| session.close_devices());
            AgentMemory::forget_all();
        }
        hsa::hsa_shut_down()
    }
}

fn note_obstacle(obstacle: Option<String>) {
    if let Some(obstacle) = obstacle {
        with_session(|session| {
            session.reporter.set_obstacle(obstacle);
            Ok(())
        });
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
fn pool(agent: Handle, flag: u32) -> Option<Pool> {
    // SAFETY: the visitor and its data belong together.
    let pools = hsa::handles(|visit, data| unsafe {
        hsa::hsa_amd_agent_iterate_memory_pools(agent, visit, data)
    });
    let handle = pools.ok()?.into_iter().find(|&pool| {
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
    })?;
    Some(Pool { handle, flags: 0 })
}

pub(super) fn open(agent: Handle) -> Result<Device> {
    let heap = pool(agent, COARSE_GRAINED).context("the GPU has no memory pool")?;
    // Without XGMI, HSA hides the fine-grained pool, and gfx120x has no extended one.
    let tables = pool(agent, FINE_GRAINED)
        .or_else(|| pool(agent, EXTENDED_FINE_GRAINED))
        .unwrap_or(Pool {
            flags: ALLOCATE_FOR_PCIE,
            ..heap
        });
    let host = agents(DEVICE_CPU)?
        .into_iter()
        .find_map(|cpu| pool(cpu, FINE_GRAINED))
        .context("the host has no fine-grained memory pool")?;
    let memory = AgentMemory::new(agent, Pools { tables, heap, host })?;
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
