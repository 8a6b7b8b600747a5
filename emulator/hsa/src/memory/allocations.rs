//! Keeps track of pool allocations, of how much each agent has in use, and of locked host memory.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

use hipsan_machine::{Machine, PAGE_SIZE};

use super::pages::{Block, Pin};
use crate::lock;
use crate::status::{Outcome, Status};
use crate::topology::{Agent, Pool, PoolKind};

pub(crate) struct Allocations {
    machine: Arc<Machine>,
    /// Bytes, by the agent that owns them.
    used: Mutex<BTreeMap<Agent, Arc<AtomicU64>>>,
    by_address: Mutex<BTreeMap<u64, Arc<Allocation>>>,
    /// Oldest first. A range may be locked many times.
    locked: Mutex<Vec<Pin>>,
}

pub(crate) struct Allocation {
    /// The bytes that were asked for.
    pub(crate) range: Range<u64>,
    pub(crate) pool: Pool,
    pub(super) block: Block,
    _charge: Charge,
}

impl Allocation {
    /// Whether it is device memory that no other process has.
    pub(crate) fn is_private_to_device(&self) -> bool {
        self.pool.owner.is_gpu() && self.block.shared().is_none()
    }
}

/// Pages that count as used until it is dropped.
pub(super) struct Charge {
    used: Arc<AtomicU64>,
    bytes: u64,
}

impl Drop for Charge {
    fn drop(&mut self) {
        self.used.fetch_sub(self.bytes, Relaxed);
    }
}

impl Allocations {
    pub(super) fn new(machine: &Arc<Machine>) -> Self {
        Self {
            machine: Arc::clone(machine),
            used: Mutex::default(),
            by_address: Mutex::default(),
            locked: Mutex::default(),
        }
    }

    pub(super) fn charge(&self, pool: Pool, size: u64) -> Outcome<Charge> {
        if pool.kind == PoolKind::Group || size > pool.size {
            return Err(Status::INVALID_ALLOCATION);
        }
        let used = Arc::clone(lock(&self.used).entry(pool.owner).or_default());
        let bytes = size.next_multiple_of(PAGE_SIZE);
        let add = |before| Some(before + bytes).filter(|&after| after <= pool.size);
        used.fetch_update(Relaxed, Relaxed, add)
            .map_err(|_| Status::OUT_OF_RESOURCES)?;
        Ok(Charge { used, bytes })
    }

    pub(crate) fn used_by(&self, agent: Agent) -> u64 {
        lock(&self.used)
            .get(&agent)
            .map_or(0, |it| it.load(Relaxed))
    }

    pub(crate) fn allocate(&self, pool: Pool, size: u64) -> Outcome<u64> {
        if size == 0 {
            return Err(Status::INVALID_ARGUMENT);
        }
        let _charge = self.charge(pool, size)?;
        let block = Block::of_pool(&self.machine, pool, size)?;
        let address = block.address();
        let allocation = Allocation {
            range: address..address + size,
            pool,
            block,
            _charge,
        };
        lock(&self.by_address).insert(address, Arc::new(allocation));
        Ok(address)
    }

    pub(crate) fn free(&self, address: u64) -> Outcome {
        let allocation = lock(&self.by_address).remove(&address);
        allocation.map(drop).ok_or(Status::INVALID_ALLOCATION)
    }

    pub(crate) fn at(&self, address: u64) -> Option<Arc<Allocation>> {
        let allocations = lock(&self.by_address);
        let (_, below) = allocations.range(..=address).next_back()?;
        below.range.contains(&address).then(|| Arc::clone(below))
    }

    pub(crate) fn keep_locked(&self, pin: Pin) {
        lock(&self.locked).push(pin);
    }

    /// Undoes the newest lock that starts at `address`.
    pub(crate) fn unlock(&self, address: u64) -> Outcome {
        let mut locked = lock(&self.locked);
        let index = locked.iter().rposition(|pin| pin.range().start == address);
        locked.remove(index.ok_or(Status::INVALID_ARGUMENT)?);
        Ok(())
    }

    pub(crate) fn locked_range_at(&self, address: u64) -> Option<Range<u64>> {
        let locked = lock(&self.locked);
        locked
            .iter()
            .map(Pin::range)
            .find(|range| range.contains(&address))
    }
}
