//! A GPU agent's memory, reached through `hsa_memory_copy`.
//!
//! That call runs a kernel on a queue of HSA's own. The asynchronous copies would be no better:
//! they share their engines with the program's, which may be waiting for a kernel or for us.
//!
//! With `HSA_ENABLE_SDMA=0` the program's copies to the host go to that very queue. The object table
//! then lies in the host's memory, which is written directly.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::sync::atomic::Ordering::{Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Mutex, mpsc};
use std::time::Duration;

use anyhow::{Result, ensure};

use super::hsa::{self, Handle, check};
use crate::memory::{DeviceMemory, Stopped};
use crate::process::{fail_early, lock};

const AGENT_MEMORY_AVAILABLE: u32 = 0xa015;
const STAGING_BYTES: usize = 256 << 10;
/// A device that has not copied one word by then is taken to have stopped.
const PROBE_TIME: Duration = Duration::from_secs(3);
/// How long the report may then take.
const LAST_WORDS_TIME: Duration = Duration::from_secs(20);

/// A word of each open device's memory.
static PROBES: Mutex<Vec<u64>> = Mutex::new(Vec::new());
static HAS_STOPPED: AtomicBool = AtomicBool::new(false);

/// One of HSA's pools, and the flags to allocate from it with.
#[derive(Clone, Copy)]
pub(super) struct Pool {
    pub(super) handle: Handle,
    pub(super) flags: u32,
}

pub(super) struct Pools {
    /// Fine-grained device memory.
    pub(super) tables: Pool,
    /// Coarse-grained device memory, as HIP's own heap is.
    pub(super) heap: Pool,
    /// Fine-grained host memory.
    pub(super) host: Pool,
}

pub(super) struct AgentMemory {
    agent: Handle,
    pools: Pools,
    /// Pinned. HSA would have the driver pin and unpin any other memory for each copy.
    staging: u64,
    /// The end of each allocation in the host's memory, by its start.
    pinned: RefCell<BTreeMap<u64, u64>>,
    shares_queue_with_program: bool,
}

/// Call it after a device's error, before anything else reads the device. The driver takes all of a
/// process's queues off the GPU after a page fault, and a copy would then wait for ever.
pub(super) fn notice_if_stopped() {
    let probes = lock(&PROBES).clone();
    let (done, wait) = mpsc::channel();
    let _ = std::thread::Builder::new().spawn(move || {
        for probe in probes {
            let mut word = 0u64;
            // SAFETY: both are words that outlast the call.
            unsafe { hsa::hsa_memory_copy(&raw mut word as u64, probe, size_of::<u64>()) };
        }
        done.send(())
    });
    if wait.recv_timeout(PROBE_TIME).is_ok() {
        return;
    }
    HAS_STOPPED.store(true, Relaxed);
    // Another thread may be caught in such a copy, with the session locked.
    let _ = std::thread::Builder::new().spawn(|| {
        std::thread::sleep(LAST_WORDS_TIME);
        fail_early("a kernel has faulted, and the GPU no longer answers");
    });
}

impl Pool {
    fn allocate(self, bytes: u64) -> Result<u64> {
        let mut address = 0;
        // SAFETY: the pool is one of HSA's, and the result has a place.
        let status = unsafe {
            hsa::hsa_amd_memory_pool_allocate(self.handle, bytes, self.flags, &mut address)
        };
        check(status, "allocate memory").map(|()| address)
    }
}

/// # Safety
/// Both ranges are allocated.
unsafe fn copy(to: u64, from: u64, bytes: usize) -> Result<()> {
    ensure!(!HAS_STOPPED.load(Relaxed), Stopped);
    // SAFETY: passed on from the caller.
    let status = unsafe { hsa::hsa_memory_copy(to, from, bytes) };
    check(status, "copy to or from the GPU")
}

impl AgentMemory {
    pub(super) fn new(agent: Handle, pools: Pools) -> Result<Self> {
        let mut memory = Self {
            agent,
            pools,
            staging: 0,
            pinned: RefCell::default(),
            shares_queue_with_program: std::env::var("HSA_ENABLE_SDMA").is_ok_and(|it| it == "0"),
        };
        memory.staging = memory.allocate_pinned(STAGING_BYTES as u64)?;
        let probe = memory.allocate(size_of::<u64>() as u64);
        // Where the device has no room for this, nothing else of ours lies on it either.
        lock(&PROBES).extend(probe);
        Ok(memory)
    }

    /// These bytes as words, if they are whole words of our pinned memory.
    fn pinned_words(&self, address: u64, bytes: usize) -> Option<&[AtomicU64]> {
        let (_, &end) = self.pinned.borrow().range(..=address).next_back()?;
        let fits = address + bytes as u64 <= end && (address | bytes as u64).is_multiple_of(8);
        // SAFETY: they are aligned and allocated, and stay so while the session is locked.
        fits.then(|| unsafe { std::slice::from_raw_parts(address as *const _, bytes / 8) })
    }

    /// For when HSA shuts down, and takes all memory along.
    pub(super) fn forget_all() {
        lock(&PROBES).clear();
    }
}

impl DeviceMemory for AgentMemory {
    fn allocate(&self, bytes: u64) -> Result<u64> {
        self.pools.tables.allocate(bytes)
    }

    fn allocate_table(&self, bytes: u64) -> Result<u64> {
        match self.shares_queue_with_program {
            true => self.allocate_pinned(bytes),
            false => self.allocate(bytes),
        }
    }

    fn free_bytes(&self) -> Option<u64> {
        let get = |value| {
            // SAFETY: the result has a place.
            unsafe { hsa::hsa_agent_get_info(self.agent, AGENT_MEMORY_AVAILABLE, value) }
        };
        // SAFETY: the attribute is a `u64`.
        unsafe { hsa::attribute(get) }.ok()
    }

    fn allocate_heap(&self, bytes: u64) -> Result<u64> {
        self.pools.heap.allocate(bytes)
    }

    fn release(&self, address: u64) {
        self.pinned.borrow_mut().remove(&address);
        // SAFETY: HSA refuses an address that it did not hand out.
        unsafe { hsa::hsa_amd_memory_pool_free(address) };
    }

    fn allocate_pinned(&self, bytes: u64) -> Result<u64> {
        let address = self.pools.host.allocate(bytes)?;
        // SAFETY: there is one agent, and the flags are reserved.
        let status =
            unsafe { hsa::hsa_amd_agents_allow_access(1, &self.agent, std::ptr::null(), address) };
        self.pinned.borrow_mut().insert(address, address + bytes);
        check(status, "share host memory with the GPU").map(|()| address)
    }

    fn write_bytes(&self, address: u64, bytes: &[u8]) -> Result<()> {
        if let Some(words) = self.pinned_words(address, bytes.len()) {
            for (word, value) in words.iter().zip(bytes.as_chunks().0) {
                word.store(u64::from_ne_bytes(*value), Release);
            }
            return Ok(());
        }
        let addresses = (address..).step_by(STAGING_BYTES);
        for (address, part) in addresses.zip(bytes.chunks(STAGING_BYTES)) {
            // SAFETY: the part fits the staging buffer, which is only used with the session locked.
            unsafe {
                (self.staging as *mut u8).copy_from(part.as_ptr(), part.len());
                copy(address, self.staging, part.len())?;
            }
        }
        Ok(())
    }

    fn read_bytes(&self, address: u64, bytes: &mut [u8]) -> Result<()> {
        let addresses = (address..).step_by(STAGING_BYTES);
        for (address, part) in addresses.zip(bytes.chunks_mut(STAGING_BYTES)) {
            // SAFETY: as above.
            unsafe {
                copy(self.staging, address, part.len())?;
                (self.staging as *const u8).copy_to(part.as_mut_ptr(), part.len());
            }
        }
        Ok(())
    }
}
