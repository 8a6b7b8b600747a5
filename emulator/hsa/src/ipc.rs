//! Allocations that processes share.
//!
//! An exported allocation moves into shared memory, whose name is in the handle.

use std::collections::BTreeMap;
use std::sync::{Mutex, PoisonError, RwLock, RwLockReadGuard, RwLockWriteGuard};
use std::time::{Duration, Instant};

use hipsan_machine::{Gpus, Permit};

use crate::address_space::{Pin, Reservation, move_into_shared_memory};
use crate::shared_memory::{Name, SharedMemory};
use crate::status::{Outcome, Status};
use crate::{failure, lock, memory};

const WAIT_FOR_KERNELS: Duration = Duration::from_secs(60);
const POLL_INTERVAL: Duration = Duration::from_micros(200);

/// `hsa_amd_ipc_memory_t`.
#[derive(Clone, Copy)]
#[repr(C, packed(4))]
pub(crate) struct Handle {
    name: Name,
    unused: u64,
}

/// By address. The pin comes first, so that it is dropped first.
static ATTACHED: Mutex<BTreeMap<u64, (Pin, Reservation)>> = Mutex::new(BTreeMap::new());
static MOVING: RwLock<()> = RwLock::new(());

/// Held while a kernel or a copy runs, so that no allocation moves meanwhile.
pub(crate) fn keep_in_place() -> RwLockReadGuard<'static, ()> {
    MOVING.read().unwrap_or_else(PoisonError::into_inner)
}

/// Waiting in line would keep back new kernels, which a running one may be waiting for.
fn wait_for_quiet() -> Outcome<RwLockWriteGuard<'static, ()>> {
    let start = Instant::now();
    while start.elapsed() < WAIT_FOR_KERNELS {
        match MOVING.try_write() {
            Ok(guard) => return Ok(guard),
            Err(_) => std::thread::sleep(POLL_INTERVAL),
        }
    }
    failure::refuse(&"the emulator cannot export memory while a kernel runs; use a GPU");
    Err(Status::ERROR)
}

/// Only a whole allocation can be exported.
pub(crate) fn export(address: u64, size: u64) -> Outcome<Handle> {
    let allocation = memory::allocation_at(address)
        .filter(|it| it.range() == (address..address.saturating_add(size)));
    let allocation = allocation.ok_or(Status::INVALID_ARGUMENT)?;
    if allocation.shared.get().is_none() {
        let _quiet = wait_for_quiet()?;
        // Another thread may have come first.
        if allocation.shared.get().is_none() {
            let memory = move_into_shared_memory(&allocation)?;
            allocation.shared.get_or_init(|| memory);
        }
    }
    Ok(Handle {
        name: allocation.shared.get().ok_or(Status::ERROR)?.name()?,
        unused: 0,
    })
}

/// The memory lasts until [`detach`], even if its exporter frees it.
pub(crate) fn attach(handle: Handle, gpus: Gpus) -> Outcome<u64> {
    let memory = SharedMemory::open(handle.name).ok_or(Status::INVALID_ARGUMENT)?;
    let pages = Reservation::new(0, memory.size(), 0)?;
    pages.back(pages.range(), Some((&memory, 0)))?;
    let pin = pages.pin(
        pages.range(),
        Permit {
            gpus,
            writable: true,
        },
    );
    let address = pages.range().start;
    lock(&ATTACHED).insert(address, (pin, pages));
    Ok(address)
}

pub(crate) fn is_attached(address: u64) -> bool {
    lock(&ATTACHED).contains_key(&address)
}

pub(crate) fn detach(address: u64) -> Outcome {
    let attached = lock(&ATTACHED).remove(&address);
    attached.map(drop).ok_or(Status::INVALID_ARGUMENT)
}
