//! Keeps track of pool allocations and locked host memory.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::{Arc, Mutex, OnceLock};

use hipsan_machine::{Fill, PAGE_SIZE};

use crate::address_space::{MACHINE, Pin};
use crate::device::{Agent, Pool, PoolKind};
use crate::lock;
use crate::shared_memory::SharedMemory;
use crate::status::{Outcome, Status};

/// Bytes, by the agent that owns them.
static USED: Mutex<BTreeMap<Agent, u64>> = Mutex::new(BTreeMap::new());
static ALLOCATIONS: Mutex<BTreeMap<u64, Arc<Allocation>>> = Mutex::new(BTreeMap::new());
/// Oldest first. A range may be locked many times.
static LOCKED: Mutex<Vec<Pin>> = Mutex::new(Vec::new());

/// Pages that count as used until it is dropped.
pub(crate) struct Charge {
    pool: Pool,
    bytes: u64,
}

impl Charge {
    pub(crate) fn new(pool: Pool, size: u64) -> Outcome<Self> {
        if pool.kind == PoolKind::Group || size > pool.size() {
            return Err(Status::INVALID_ALLOCATION);
        }
        let (mut all, bytes) = (lock(&USED), size.next_multiple_of(PAGE_SIZE));
        let used = all.entry(pool.owner).or_default();
        if *used + bytes > pool.size() {
            return Err(Status::OUT_OF_RESOURCES);
        }
        *used += bytes;
        Ok(Self { pool, bytes })
    }
}

impl Drop for Charge {
    fn drop(&mut self) {
        *lock(&USED).entry(self.pool.owner).or_default() -= self.bytes;
    }
}

pub(crate) fn used_by(agent: Agent) -> u64 {
    lock(&USED).get(&agent).copied().unwrap_or(0)
}

/// Its pages stay mapped until it is dropped.
pub(crate) struct Allocation {
    range: Range<u64>,
    charge: Charge,
    /// Holds its contents once it has been exported.
    pub(crate) shared: OnceLock<SharedMemory>,
}

impl Allocation {
    pub(crate) fn address(&self) -> u64 {
        self.range.start
    }

    /// The bytes that were asked for.
    pub(crate) fn range(&self) -> Range<u64> {
        self.range.clone()
    }

    /// The size of its pages.
    pub(crate) fn footprint(&self) -> u64 {
        self.charge.bytes
    }

    pub(crate) fn pool(&self) -> Pool {
        self.charge.pool
    }
}

impl Drop for Allocation {
    fn drop(&mut self) {
        MACHINE.unmap(self.address());
    }
}

/// Only the pool's owner has access at first. So no GPU has any to the host's memory.
pub(crate) fn allocate(pool: Pool, size: u64) -> Outcome<u64> {
    if size == 0 {
        return Err(Status::INVALID_ARGUMENT);
    }
    let charge = Charge::new(pool, size)?;
    // The operating system clears host pages, and HIP counts on that.
    let fill = if pool.owner.is_gpu() {
        Fill::Pattern
    } else {
        Fill::Zero
    };
    let on_gpu = pool.owner.is_gpu().then(|| pool.handle());
    let address = MACHINE.allocate_for(pool.owner.as_gpus(), on_gpu, size, fill);
    let address = address.map_err(|_| Status::OUT_OF_RESOURCES)?;
    let allocation = Allocation {
        range: address..address + size,
        charge,
        shared: OnceLock::new(),
    };
    lock(&ALLOCATIONS).insert(address, Arc::new(allocation));
    Ok(address)
}

pub(crate) fn free(address: u64) -> Outcome {
    let allocation = lock(&ALLOCATIONS).remove(&address);
    allocation.map(drop).ok_or(Status::INVALID_ALLOCATION)
}

pub(crate) fn allocation_at(address: u64) -> Option<Arc<Allocation>> {
    let allocations = lock(&ALLOCATIONS);
    let (_, below) = allocations.range(..=address).next_back()?;
    below.range.contains(&address).then(|| Arc::clone(below))
}

pub(crate) fn keep_locked(pin: Pin) {
    lock(&LOCKED).push(pin);
}

/// Undoes the newest lock that starts at `address`.
pub(crate) fn unlock(address: u64) -> Outcome {
    let mut locked = lock(&LOCKED);
    let index = locked.iter().rposition(|pin| pin.range().start == address);
    locked.remove(index.ok_or(Status::INVALID_ARGUMENT)?);
    Ok(())
}

pub(crate) fn locked_range_at(address: u64) -> Option<Range<u64>> {
    let locked = lock(&LOCKED);
    locked
        .iter()
        .map(Pin::range)
        .find(|range| range.contains(&address))
}
