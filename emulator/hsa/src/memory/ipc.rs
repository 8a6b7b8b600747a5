//! Allocations that processes share.
//!
//! An exported allocation moves into shared memory, whose name is in the handle.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, PoisonError, RwLock, RwLockReadGuard, RwLockWriteGuard};
use std::time::{Duration, Instant};

use hipsan_machine::Machine;

use super::allocations::Allocation;
use super::pages::{Access, Reservation};
use super::shared::{Name, SharedMemory};
use crate::client::Client;
use crate::lock;
use crate::status::{Outcome, Status};
use crate::topology::Agent;

const WAIT_FOR_KERNELS: Duration = Duration::from_secs(60);
const POLL_INTERVAL: Duration = Duration::from_micros(200);

/// `hsa_amd_ipc_memory_t`.
#[derive(Clone, Copy)]
#[repr(C, packed(4))]
pub(crate) struct IpcHandle {
    name: Name,
    unused: u64,
}

pub(crate) struct Ipc {
    machine: Arc<Machine>,
    /// By address.
    attached: Mutex<BTreeMap<u64, Reservation<SharedMemory>>>,
    moving: RwLock<()>,
}

impl Ipc {
    pub(super) fn new(machine: &Arc<Machine>) -> Self {
        Self {
            machine: Arc::clone(machine),
            attached: Mutex::default(),
            moving: RwLock::default(),
        }
    }

    /// Held while a kernel or a copy runs, so that no allocation moves meanwhile.
    pub(crate) fn keep_in_place(&self) -> RwLockReadGuard<'_, ()> {
        self.moving.read().unwrap_or_else(PoisonError::into_inner)
    }

    /// Waiting in line would keep back new kernels, which a running one may be waiting for.
    fn wait_for_quiet(&self, client: &Client) -> Outcome<RwLockWriteGuard<'_, ()>> {
        let start = Instant::now();
        while start.elapsed() < WAIT_FOR_KERNELS {
            match self.moving.try_write() {
                Ok(guard) => return Ok(guard),
                Err(_) => std::thread::sleep(POLL_INTERVAL),
            }
        }
        client.refuse(&"the emulator cannot export memory while a kernel runs; use a GPU");
        Err(Status::ERROR)
    }

    pub(crate) fn export(&self, allocation: &Allocation, client: &Client) -> Outcome<IpcHandle> {
        let must_move = allocation.block.shared().is_none();
        let _quiet = must_move.then(|| self.wait_for_quiet(client)).transpose()?;
        Ok(IpcHandle {
            name: allocation.block.share()?.name()?,
            unused: 0,
        })
    }

    /// The memory lasts until it is detached, even if its exporter frees it.
    pub(crate) fn attach(&self, handle: IpcHandle, agents: &[Agent]) -> Outcome<u64> {
        let memory = SharedMemory::open(handle.name).ok_or(Status::INVALID_ARGUMENT)?;
        let size = memory.size();
        let mut pages = Reservation::new(&self.machine, 0, size, 0)?;
        let address = pages.range().start;
        pages.map(address, size, memory, 0)?;
        for &agent in agents {
            pages.set_access(address, size, agent, Access::ReadWrite)?;
        }
        lock(&self.attached).insert(address, pages);
        Ok(address)
    }

    pub(super) fn is_attached(&self, address: u64) -> bool {
        lock(&self.attached).contains_key(&address)
    }

    pub(crate) fn detach(&self, address: u64) -> Outcome {
        let attached = lock(&self.attached).remove(&address);
        attached.map(drop).ok_or(Status::INVALID_ARGUMENT)
    }
}
