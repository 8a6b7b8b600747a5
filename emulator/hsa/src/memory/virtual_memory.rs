//! Virtual memory management: reserved addresses, physical memory, and mappings between them.

use std::collections::BTreeMap;
use std::fs::File;
use std::ops::Range;
use std::sync::{Arc, Mutex};

use hipsan_machine::Machine;

use super::allocations::{Allocations, Charge};
use super::pages::{Access, Reservation, whole_pages};
use super::shared::SharedMemory;
use crate::lock;
use crate::status::{Outcome, Status};
use crate::topology::{Agent, Pool};

/// What new physical memory holds. As with other device memory, it is not zero.
const FRESH_BYTE: u8 = 0xbe;
/// Only this much of it is filled, so that a large buffer costs nothing until it is used.
const FRESH_BYTES: u64 = 2 << 20;

/// It lasts until its handle and its last mapping are gone.
#[derive(Clone)]
struct Physical(Arc<Parts>);

struct Parts {
    contents: SharedMemory,
    /// Its handle is the first of these, since HIP files the handle among its pointers.
    _addresses: Reservation<SharedMemory>,
    /// Imported memory is counted by its own process.
    _charge: Option<Charge>,
}

impl AsRef<SharedMemory> for Physical {
    fn as_ref(&self) -> &SharedMemory {
        &self.0.contents
    }
}

pub(crate) struct VirtualMemory {
    machine: Arc<Machine>,
    /// By handle.
    physical: Mutex<BTreeMap<u64, Physical>>,
    /// By first address.
    reserved: Mutex<BTreeMap<u64, Reservation<Physical>>>,
}

impl VirtualMemory {
    pub(super) fn new(machine: &Arc<Machine>) -> Self {
        Self {
            machine: Arc::clone(machine),
            physical: Mutex::default(),
            reserved: Mutex::default(),
        }
    }

    fn register(&self, contents: SharedMemory, charge: Option<Charge>) -> Outcome<u64> {
        let addresses = Reservation::new(&self.machine, 0, contents.size(), 0)?;
        let handle = addresses.range().start;
        let parts = Parts {
            contents,
            _addresses: addresses,
            _charge: charge,
        };
        lock(&self.physical).insert(handle, Physical(Arc::new(parts)));
        Ok(handle)
    }

    /// The memory counts among `allocations`.
    pub(crate) fn create(&self, allocations: &Allocations, pool: Pool, size: u64) -> Outcome<u64> {
        let charge = allocations.charge(pool, whole_pages(0, size)?.end)?;
        let contents = SharedMemory::new(size)?;
        contents.write_start(&vec![FRESH_BYTE; size.min(FRESH_BYTES) as usize])?;
        self.register(contents, Some(charge))
    }

    pub(crate) fn release(&self, handle: u64) -> Outcome {
        let memory = lock(&self.physical).remove(&handle);
        memory.map(drop).ok_or(Status::INVALID_ALLOCATION)
    }

    /// A file for the program to pass on and close.
    pub(crate) fn share(&self, handle: u64) -> Outcome<File> {
        let memory = lock(&self.physical).get(&handle).cloned();
        memory.ok_or(Status::INVALID_ALLOCATION)?.as_ref().to_file()
    }

    pub(crate) fn import(&self, file: File) -> Outcome<u64> {
        let contents = SharedMemory::from_file(file);
        self.register(contents.ok_or(Status::INVALID_ARGUMENT)?, None)
    }

    pub(crate) fn reserve(&self, hint: u64, size: u64, alignment: u64) -> Outcome<u64> {
        let reservation = Reservation::new(&self.machine, hint, size, alignment)?;
        let address = reservation.range().start;
        lock(&self.reserved).insert(address, reservation);
        Ok(address)
    }

    pub(crate) fn unreserve(&self, address: u64, size: u64) -> Outcome {
        let (range, mut reserved) = (whole_pages(address, size)?, lock(&self.reserved));
        let is_free = |it: &&Reservation<_>| it.range() == range && !it.has_mappings();
        reserved
            .get(&address)
            .filter(is_free)
            .ok_or(Status::INVALID_ALLOCATION)?;
        reserved.remove(&address);
        Ok(())
    }

    /// Acts on the one reservation that may have `address`.
    fn around<T>(
        &self,
        address: u64,
        action: impl FnOnce(&mut Reservation<Physical>) -> T,
    ) -> Option<T> {
        let mut reserved = lock(&self.reserved);
        Some(action(reserved.range_mut(..=address).next_back()?.1))
    }

    pub(crate) fn map(&self, address: u64, size: u64, offset: u64, handle: u64) -> Outcome {
        let memory = lock(&self.physical).get(&handle).cloned();
        let memory = memory.ok_or(Status::INVALID_ARGUMENT)?;
        self.around(address, |it| it.map(address, size, memory, offset))
            .ok_or(Status::INVALID_ARGUMENT)?
    }

    /// The mappings may lie in several reservations that touch.
    pub(crate) fn unmap(&self, address: u64, size: u64) -> Outcome {
        self.for_each_part(address, size, Reservation::unmap)
    }

    pub(crate) fn set_access(
        &self,
        address: u64,
        size: u64,
        agent: Agent,
        access: Access,
    ) -> Outcome {
        self.for_each_part(address, size, |it, address, size| {
            it.set_access(address, size, agent, access)
        })
    }

    fn for_each_part(
        &self,
        address: u64,
        size: u64,
        action: impl Fn(&mut Reservation<Physical>, u64, u64) -> Outcome,
    ) -> Outcome {
        let mut rest = whole_pages(address, size)?;
        while !rest.is_empty() {
            let done = self.around(rest.start, |it| {
                let end = it.range().end.min(rest.end);
                (rest.start < end).then(|| action(it, rest.start, end - rest.start).map(|()| end))
            });
            rest.start = done.flatten().ok_or(Status::INVALID_ALLOCATION)??;
        }
        Ok(())
    }

    /// The addresses of the mapping that `address` is in, and what `agent` may do there.
    pub(crate) fn mapping_at(&self, address: u64, agent: Agent) -> Option<(Range<u64>, Access)> {
        self.around(address, |it| it.mapping_at(address, agent))?
    }
}
