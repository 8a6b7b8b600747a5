//! HSA's agents and their memory.
#![allow(unsafe_code, reason = "calls HSA")]

use std::ops::Range;

use anyhow::Result;
use hipsan_host::Target;

use super::api::{self, Handle, PointerInfo, SUCCESS};
use super::info::{attribute, check, handles, name};

const AGENT_NAME: u32 = 0;
const AGENT_NAME_BYTES: usize = 64;
const AGENT_PROFILE: u32 = 4;
const AGENT_DEVICE: u32 = 17;
const AGENT_MEMORY_AVAILABLE: u32 = 0xa015;
const PROFILE_FULL: u64 = 1;
const DEVICE_CPU: u64 = 0;
const DEVICE_GPU: u64 = 1;
const ISA_NAME_LENGTH: u32 = 0;
const ISA_NAME: u32 = 1;
const POOL_SEGMENT: u32 = 0;
const POOL_FLAGS: u32 = 1;
const POOL_ALLOWS_ALLOCATION: u32 = 5;
const SEGMENT_GLOBAL: u32 = 0;
const ALLOCATE_FOR_PCIE: u32 = 1;
const SYSTEM_SVM_ACCESSIBLE_BY_DEFAULT: u32 = 0x202;
/// The kinds of `hsa_amd_pointer_type_t` for memory from elsewhere: locked, graphics and IPC.
const IMPORTED: [u32; 3] = [2, 3, 4];

#[repr(transparent)]
#[derive(Clone, Copy)]
pub(crate) struct Agent(Handle);

/// `hsa_amd_memory_pool_global_flag_t`
#[derive(Clone, Copy)]
pub(crate) enum Grain {
    Fine = 2,
    Coarse = 4,
    ExtendedFine = 8,
}

/// One of HSA's pools, and the flags to allocate from it with.
#[derive(Clone, Copy)]
pub(crate) struct Pool {
    handle: Handle,
    flags: u32,
}

impl Agent {
    pub(crate) fn gpus() -> Result<Vec<Self>> {
        Self::all(DEVICE_GPU)
    }

    pub(crate) fn cpus() -> Result<Vec<Self>> {
        Self::all(DEVICE_CPU)
    }

    fn all(kind: u64) -> Result<Vec<Self>> {
        // SAFETY: the visitor and its data belong together.
        let all = handles(|visit, data| unsafe { api::hsa_iterate_agents(visit, data) })?;
        // SAFETY: the attribute is an enum.
        let is_wanted = |agent: &Self| unsafe { agent.number(AGENT_DEVICE) }.ok() == Some(kind);
        Ok(all.into_iter().map(Self).filter(is_wanted).collect())
    }

    pub(crate) fn handle(self) -> Handle {
        self.0
    }

    /// # Safety
    /// The attribute is an integer.
    unsafe fn number(self, which: u32) -> Result<u64> {
        // SAFETY: passed on from the caller.
        unsafe { attribute(|value| api::hsa_agent_get_info(self.0, which, value)) }
    }

    pub(crate) fn name(self) -> Result<String> {
        // SAFETY: the name has this many bytes.
        let name = unsafe {
            name(
                api::hsa_agent_get_info,
                self.0,
                AGENT_NAME,
                AGENT_NAME_BYTES,
            )
        }?;
        Ok(String::from_utf8_lossy(&name).into_owned())
    }

    pub(crate) fn is_apu(self) -> Result<bool> {
        // SAFETY: the attribute is an enum.
        Ok(unsafe { self.number(AGENT_PROFILE) }? == PROFILE_FULL)
    }

    pub(crate) fn free_bytes(self) -> Option<u64> {
        // SAFETY: the attribute is a `u64`.
        unsafe { self.number(AGENT_MEMORY_AVAILABLE) }.ok()
    }

    /// The processor's own, and not the generic one that follows it.
    pub(crate) fn target(self) -> Result<Option<Target>> {
        // SAFETY: the visitor and its data belong together.
        let isas =
            handles(|visit, data| unsafe { api::hsa_agent_iterate_isas(self.0, visit, data) })?;
        let Some(&isa) = isas.first() else {
            return Ok(None);
        };
        // SAFETY: the length is a `u32`, and is that of the name.
        let name = unsafe {
            let length: u32 = attribute(|to| api::hsa_isa_get_info_alt(isa, ISA_NAME_LENGTH, to))?;
            name(api::hsa_isa_get_info_alt, isa, ISA_NAME, length as usize)?
        };
        Ok(Target::named_in(&name))
    }

    /// A pool of its global memory that can be allocated from.
    pub(crate) fn pool(self, grain: Grain) -> Option<Pool> {
        // SAFETY: the visitor and its data belong together.
        let pools = handles(|visit, data| unsafe {
            api::hsa_amd_agent_iterate_memory_pools(self.0, visit, data)
        });
        let handle = pools.ok()?.into_iter().find(|&pool| {
            // SAFETY: none of these attributes is wider than a `u32`.
            let [segment, flags, allows_allocation] =
                [POOL_SEGMENT, POOL_FLAGS, POOL_ALLOWS_ALLOCATION].map(|which| unsafe {
                    attribute::<u32>(|to| api::hsa_amd_memory_pool_get_info(pool, which, to)).ok()
                });
            segment == Some(SEGMENT_GLOBAL)
                && flags.is_some_and(|flags| flags & grain as u32 != 0)
                && allows_allocation.is_some_and(|allows| allows != 0)
        })?;
        Some(Pool { handle, flags: 0 })
    }

    /// Lets it use an allocation from another agent's pool.
    pub(crate) fn allow_access(self, address: u64) -> Result<()> {
        // SAFETY: there is one agent, the flags are reserved, and HSA looks the address up.
        let status =
            unsafe { api::hsa_amd_agents_allow_access(1, &self.0, std::ptr::null(), address) };
        check(status, "share host memory with the GPU")
    }
}

impl Pool {
    pub(crate) fn handle(self) -> Handle {
        self.handle
    }

    /// Makes the allocations from a coarse-grained pool fine-grained.
    pub(crate) fn for_pcie(self) -> Self {
        let flags = ALLOCATE_FOR_PCIE;
        Self { flags, ..self }
    }

    pub(crate) fn allocate(self, bytes: u64) -> Result<u64> {
        let mut address = 0;
        // SAFETY: the pool is one of HSA's, and the result has a place.
        let status = unsafe {
            api::hsa_amd_memory_pool_allocate(self.handle, bytes, self.flags, &mut address)
        };
        check(status, "allocate memory").map(|()| address)
    }
}

/// # Safety
/// The host no longer uses the allocation.
pub(crate) unsafe fn free(address: u64) {
    // SAFETY: passed on from the caller. HSA refuses an address that it did not hand out.
    unsafe { api::hsa_amd_memory_pool_free(address) };
}

/// Whether kernels can use pageable memory, since the GPU retries after a page fault.
pub(crate) fn has_xnack() -> bool {
    let which = SYSTEM_SVM_ACCESSIBLE_BY_DEFAULT;
    // SAFETY: the attribute is a C `bool`.
    unsafe { attribute::<u8>(|value| api::hsa_system_get_info(which, value)) }
        .is_ok_and(|it| it != 0)
}

/// The pages around `address`, if they are memory from elsewhere that HSA has mapped for the GPU.
pub(crate) fn imported_range(address: u64) -> Option<Range<u64>> {
    let mut info = PointerInfo {
        own_size: size_of::<PointerInfo>() as u32,
        ..PointerInfo::default()
    };
    // SAFETY: HSA only looks the address up, and writes no more than the stated size.
    let status = unsafe { api::hsa_amd_pointer_info(address, &mut info, 0, 0, 0) };
    let range = info.base..info.base.saturating_add(info.size);
    (status == SUCCESS && IMPORTED.contains(&info.kind) && range.contains(&address))
        .then_some(range)
}
