//! A GPU agent's memory, reached through `hsa_memory_copy`.
//!
//! That call runs a kernel on a queue of HSA's own. The asynchronous copies would be no better:
//! they share their engines with the program's, which may be waiting for a kernel or for us.
//!
//! With `HSA_ENABLE_SDMA=0` the program's copies to the host go to that very queue. The object table
//! then lies in the host's memory, which is written directly.
#![allow(unsafe_code, reason = "copies through HSA, and writes pinned memory")]

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::sync::atomic::{AtomicU64, Ordering::Release};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use crossbeam::channel;

use crate::device::Device;
use crate::hsa::{self, Agent, Grain, Pool, api, check};
use crate::memory::{DeviceMemory, Stopped};
use crate::os::exit::fail_now;
use crate::process::with_registry;

const STAGING_BYTES: usize = 256 << 10;
/// A device that has not copied one word by then is taken to have stopped.
const TEST_COPY_TIME: Duration = Duration::from_secs(3);
/// How long the report may then take.
const LAST_WORDS_TIME: Duration = Duration::from_secs(20);

struct Pools {
    /// Fine-grained device memory.
    tables: Pool,
    /// Coarse-grained device memory, as HIP's own heap is.
    heap: Pool,
    /// Fine-grained host memory.
    host: Pool,
}

struct AgentMemory {
    agent: Agent,
    pools: Pools,
    /// Pinned. HSA would have the driver pin and unpin any other memory for each copy.
    staging: u64,
    /// The end of each allocation in the host's memory, by its start.
    pinned: RefCell<BTreeMap<u64, u64>>,
    shares_queue_with_program: bool,
}

pub(super) fn open(agent: Agent) -> Result<Device> {
    let heap = agent
        .pool(Grain::Coarse)
        .context("the GPU has no memory pool")?;
    // Without XGMI, HSA hides the fine-grained pool, and gfx120x has no extended one.
    let tables = agent
        .pool(Grain::Fine)
        .or_else(|| agent.pool(Grain::ExtendedFine))
        .unwrap_or(heap.for_pcie());
    let host = Agent::cpus()?
        .into_iter()
        .find_map(|cpu| cpu.pool(Grain::Fine))
        .context("the host has no fine-grained memory pool")?;
    let memory = AgentMemory::new(agent, Pools { tables, heap, host })?;
    Device::new(Box::new(memory), agent.is_apu()? || hsa::has_xnack())
}

/// Call it after a device's error, before anything else reads the device. The driver takes all of a
/// process's queues off the GPU after a page fault, and a copy would then wait for ever.
pub(super) fn notice_if_stopped() {
    let words = with_registry(|it| it.amd.test_words.clone());
    let (done, wait) = channel::bounded(1);
    let _ = std::thread::Builder::new().spawn(move || {
        for address in words {
            let mut word = 0u64;
            // SAFETY: both are words that outlast the call.
            unsafe { api::hsa_memory_copy(&raw mut word as u64, address, size_of::<u64>()) };
        }
        done.send(())
    });
    if wait.recv_timeout(TEST_COPY_TIME).is_ok() {
        return;
    }
    with_registry(|it| it.amd.has_stopped = true);
    // Another thread may be caught in such a copy, with the session locked.
    let _ = std::thread::Builder::new().spawn(|| {
        std::thread::sleep(LAST_WORDS_TIME);
        fail_now("a kernel has faulted, and the GPU no longer answers");
    });
}

/// # Safety
/// Both ranges are allocated.
unsafe fn copy(to: u64, from: u64, bytes: usize) -> Result<()> {
    ensure!(!with_registry(|it| it.amd.has_stopped), Stopped);
    // SAFETY: passed on from the caller.
    let status = unsafe { api::hsa_memory_copy(to, from, bytes) };
    check(status, "copy to or from the GPU")
}

impl AgentMemory {
    fn new(agent: Agent, pools: Pools) -> Result<Self> {
        let mut memory = Self {
            agent,
            pools,
            staging: 0,
            pinned: RefCell::default(),
            shares_queue_with_program: std::env::var("HSA_ENABLE_SDMA").is_ok_and(|it| it == "0"),
        };
        memory.staging = memory.allocate_pinned(STAGING_BYTES as u64)?;
        let test_word = memory.allocate(size_of::<u64>() as u64);
        // Where the device has no room for this, nothing else of ours lies on it either.
        with_registry(|it| it.amd.test_words.extend(test_word));
        Ok(memory)
    }

    /// These bytes as words, if they are whole words of our pinned memory.
    fn pinned_words(&self, address: u64, bytes: usize) -> Option<&[AtomicU64]> {
        let (_, &end) = self.pinned.borrow().range(..=address).next_back()?;
        let fits = address + bytes as u64 <= end && (address | bytes as u64).is_multiple_of(8);
        // SAFETY: they are aligned and allocated, and nothing is released during a copy.
        fits.then(|| unsafe { std::slice::from_raw_parts(address as *const _, bytes / 8) })
    }
}

// SAFETY: the host's pool gives whole pages that the host can use.
unsafe impl DeviceMemory for AgentMemory {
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
        self.agent.free_bytes()
    }

    fn allocate_heap(&self, bytes: u64) -> Result<u64> {
        self.pools.heap.allocate(bytes)
    }

    unsafe fn release(&self, address: u64) {
        self.pinned.borrow_mut().remove(&address);
        // SAFETY: the caller's promise, and our own copies follow only what is in `pinned`.
        unsafe { hsa::free(address) };
    }

    fn allocate_pinned(&self, bytes: u64) -> Result<u64> {
        let address = self.pools.host.allocate(bytes)?;
        self.pinned.borrow_mut().insert(address, address + bytes);
        self.agent.allow_access(address).map(|()| address)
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
