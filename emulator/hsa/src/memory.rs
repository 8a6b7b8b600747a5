//! Keeps track of pool allocations and locked host memory.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Mutex;

use hipsan_machine::{Fill, PAGE_SIZE};

use crate::device::{ADDRESS_SPACE, Agent, Pool, PoolKind};
use crate::status::{Outcome, Status};
use crate::{lock, sharing};

#[derive(Clone)]
pub(crate) struct Block {
    pub(crate) range: Range<u64>,
    /// `None` for locked host memory.
    pub(crate) pool: Option<Pool>,
}

struct Ledger {
    allocated: BTreeMap<u64, Block>,
    locked: Vec<Block>,
    /// Bytes, by the handle of the agent that owns them.
    used: BTreeMap<u64, u64>,
}

static LEDGER: Mutex<Ledger> = Mutex::new(Ledger {
    allocated: BTreeMap::new(),
    locked: Vec::new(),
    used: BTreeMap::new(),
});

pub(crate) fn allocate(pool: Pool, size: u64) -> Outcome<u64> {
    if size == 0 {
        return Err(Status::INVALID_ARGUMENT);
    }
    if pool.kind == PoolKind::Group || size > pool.size() {
        return Err(Status::INVALID_ALLOCATION);
    }
    charge(pool, size)?;
    // The operating system clears host pages, and HIP counts on that.
    let fill = if pool.owner.is_gpu() {
        Fill::Pattern
    } else {
        Fill::Zero
    };
    let Ok(address) = ADDRESS_SPACE.allocate(size, fill) else {
        refund(pool, size);
        return Err(Status::OUT_OF_RESOURCES);
    };
    lock(&LEDGER).allocated.insert(
        address,
        Block {
            range: address..address + size,
            pool: Some(pool),
        },
    );
    Ok(address)
}

pub(crate) fn free(address: u64) -> Outcome {
    let block = lock(&LEDGER).allocated.remove(&address);
    let Some(Block {
        range,
        pool: Some(pool),
    }) = block
    else {
        return Err(Status::INVALID_ALLOCATION);
    };
    refund(pool, range.end - range.start);
    sharing::withdraw(address);
    ADDRESS_SPACE.unmap(address);
    Ok(())
}

/// Counts the pages for `size` bytes as used, if the pool has room for them.
pub(crate) fn charge(pool: Pool, size: u64) -> Outcome {
    let mut ledger = lock(&LEDGER);
    let used = ledger.used.entry(pool.owner.0).or_default();
    if size > pool.size() - *used {
        return Err(Status::OUT_OF_RESOURCES);
    }
    *used += size.next_multiple_of(PAGE_SIZE);
    Ok(())
}

pub(crate) fn refund(pool: Pool, size: u64) {
    *lock(&LEDGER).used.entry(pool.owner.0).or_default() -= size.next_multiple_of(PAGE_SIZE);
}

pub(crate) fn used_by(agent: Agent) -> u64 {
    lock(&LEDGER).used.get(&agent.0).copied().unwrap_or(0)
}

/// Records a range that has just been pinned.
pub(crate) fn note_locked(range: Range<u64>) {
    lock(&LEDGER).locked.push(Block { range, pool: None });
}

pub(crate) fn unlock(address: u64) -> Outcome {
    let mut ledger = lock(&LEDGER);
    let index = ledger
        .locked
        .iter()
        .rposition(|block| block.range.start == address);
    ADDRESS_SPACE.unpin(
        ledger
            .locked
            .remove(index.ok_or(Status::INVALID_ARGUMENT)?)
            .range,
    );
    Ok(())
}

pub(crate) fn block_at(address: u64) -> Option<Block> {
    let ledger = lock(&LEDGER);
    let below = ledger
        .allocated
        .range(..=address)
        .next_back()
        .map(|(_, block)| block);
    below
        .into_iter()
        .chain(&ledger.locked)
        .find(|block| block.range.contains(&address))
        .cloned()
}
