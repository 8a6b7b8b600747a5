//! Virtual memory management: reserved addresses, physical memory, and mappings between them.

use std::collections::BTreeMap;
use std::fs::File;
use std::ops::Range;
use std::sync::{Arc, Mutex};

use hipsan_machine::{PAGE_SIZE, Permit};

use crate::address_space::{Pin, Reservation};
use crate::device::{Agent, Pool};
use crate::lock;
use crate::memory::Charge;
use crate::shared_memory::SharedMemory;
use crate::status::{Outcome, Status};

/// What new physical memory holds. As with other device memory, it is not zero.
const FRESH_BYTE: u8 = 0xbe;
/// Only this much of it is filled, so that a large buffer costs nothing until it is used.
const FRESH_BYTES: u64 = 2 << 20;

/// `hsa_access_permission_t`.
#[derive(Clone, Copy, PartialEq, Eq)]
#[repr(transparent)]
pub(crate) struct Permission(u32);

impl Permission {
    const NONE: Self = Self(0);
    const READ: Self = Self(1);
    pub(crate) const READ_WRITE: Self = Self(3);
}

struct Physical {
    contents: SharedMemory,
    /// Its handle is the first of these, since HIP files the handle among its pointers.
    addresses: Reservation,
    /// Imported memory is counted by its own process.
    _charge: Option<Charge>,
}

struct Mapping {
    end: u64,
    /// One for each agent that has access.
    pins: BTreeMap<Agent, Pin>,
    _memory: Arc<Physical>,
}

/// Each by its first address.
struct State {
    physical: BTreeMap<u64, Arc<Physical>>,
    reserved: BTreeMap<u64, Reservation>,
    mapped: BTreeMap<u64, Mapping>,
}

static STATE: Mutex<State> = Mutex::new(State {
    physical: BTreeMap::new(),
    reserved: BTreeMap::new(),
    mapped: BTreeMap::new(),
});

fn whole_pages(address: u64, size: u64) -> Outcome<Range<u64>> {
    let is_whole = size != 0 && (address | size).is_multiple_of(PAGE_SIZE);
    let end = address.checked_add(size).filter(|_| is_whole);
    Ok(address..end.ok_or(Status::INVALID_ARGUMENT)?)
}

fn reservation_of<'a>(
    reserved: &'a BTreeMap<u64, Reservation>,
    range: &Range<u64>,
) -> Outcome<&'a Reservation> {
    let below = reserved.range(..=range.start).next_back();
    let holder = below.map(|(_, it)| it).filter(|it| it.holds(range));
    holder.ok_or(Status::INVALID_ARGUMENT)
}

impl State {
    fn is_partly_mapped(&self, range: &Range<u64>) -> bool {
        let last = self.mapped.range(..range.end).next_back();
        last.is_some_and(|(_, mapping)| mapping.end > range.start)
    }

    /// The pages, if they are made up of whole mappings.
    fn whole_mappings(&self, address: u64, size: u64) -> Outcome<Range<u64>> {
        let (range, mut next) = (whole_pages(address, size)?, address);
        while next < range.end {
            next = self
                .mapped
                .get(&next)
                .ok_or(Status::INVALID_ALLOCATION)?
                .end;
        }
        (next == range.end)
            .then_some(range)
            .ok_or(Status::INVALID_ARGUMENT)
    }
}

fn register(contents: SharedMemory, charge: Option<Charge>) -> Outcome<u64> {
    let memory = Physical {
        addresses: Reservation::new(0, whole_pages(0, contents.size())?.end, 0)?,
        contents,
        _charge: charge,
    };
    let handle = memory.addresses.range().start;
    lock(&STATE).physical.insert(handle, Arc::new(memory));
    Ok(handle)
}

pub(crate) fn create(pool: Pool, size: u64) -> Outcome<u64> {
    let charge = Charge::new(pool, whole_pages(0, size)?.end)?;
    let contents = SharedMemory::new(size)?;
    contents.write_start(&vec![FRESH_BYTE; size.min(FRESH_BYTES) as usize])?;
    register(contents, Some(charge))
}

/// The memory lasts until its last mapping is gone too.
pub(crate) fn release(handle: u64) -> Outcome {
    let memory = lock(&STATE).physical.remove(&handle);
    memory.map(drop).ok_or(Status::INVALID_ALLOCATION)
}

/// A file for the program to pass on and close.
pub(crate) fn share(handle: u64) -> Outcome<File> {
    let state = lock(&STATE);
    let memory = state.physical.get(&handle);
    memory.ok_or(Status::INVALID_ALLOCATION)?.contents.to_file()
}

pub(crate) fn import(file: File) -> Outcome<u64> {
    let contents = SharedMemory::from_file(file);
    register(contents.ok_or(Status::INVALID_ARGUMENT)?, None)
}

pub(crate) fn reserve(hint: u64, size: u64, alignment: u64) -> Outcome<u64> {
    let reservation =
        Reservation::new(hint, whole_pages(alignment, size).map(|_| size)?, alignment)?;
    let address = reservation.range().start;
    lock(&STATE).reserved.insert(address, reservation);
    Ok(address)
}

pub(crate) fn unreserve(address: u64, size: u64) -> Outcome {
    let (range, mut state) = (whole_pages(address, size)?, lock(&STATE));
    let reserved = state.reserved.get(&address).map(Reservation::range);
    if state.is_partly_mapped(&range) || reserved != Some(range) {
        return Err(Status::INVALID_ALLOCATION);
    }
    state.reserved.remove(&address);
    Ok(())
}

/// As on a GPU, kernels fault on the mapping until [`set_access`] lets them in.
pub(crate) fn map(address: u64, size: u64, offset: u64, handle: u64) -> Outcome {
    let (range, mut state) = (whole_pages(address, size)?, lock(&STATE));
    let memory = state.physical.get(&handle).cloned();
    let memory = memory.ok_or(Status::INVALID_ARGUMENT)?;
    if state.is_partly_mapped(&range) || whole_pages(offset, size)?.end > memory.contents.size() {
        return Err(Status::INVALID_ARGUMENT);
    }
    reservation_of(&state.reserved, &range)?
        .back(range.clone(), Some((&memory.contents, offset)))?;
    let mapping = Mapping {
        end: range.end,
        pins: BTreeMap::new(),
        _memory: memory,
    };
    state.mapped.insert(address, mapping);
    Ok(())
}

pub(crate) fn unmap(address: u64, size: u64) -> Outcome {
    let state = &mut *lock(&STATE);
    let range = state.whole_mappings(address, size)?;
    for (start, Mapping { end, pins, .. }) in state.mapped.extract_if(range, |_, _| true) {
        drop(pins);
        reservation_of(&state.reserved, &(start..end))?.back(start..end, None)?;
    }
    Ok(())
}

/// The other agents keep the access that they have.
pub(crate) fn set_access(address: u64, size: u64, agent: Agent, permission: Permission) -> Outcome {
    let state = &mut *lock(&STATE);
    let range = state.whole_mappings(address, size)?;
    let reservation = reservation_of(&state.reserved, &range)?;
    let permit = Permit {
        gpus: agent.as_gpus(),
        writable: permission != Permission::READ,
    };
    for (&start, mapping) in state.mapped.range_mut(range) {
        match permission {
            Permission::NONE => mapping.pins.remove(&agent),
            _ => mapping
                .pins
                .insert(agent, reservation.pin(start..mapping.end, permit)),
        };
    }
    Ok(())
}

/// The addresses of the mapping that `address` is in.
pub(crate) fn mapping_at(address: u64) -> Option<Range<u64>> {
    let state = lock(&STATE);
    let (&start, mapping) = state.mapped.range(..=address).next_back()?;
    (address < mapping.end).then_some(start..mapping.end)
}

pub(crate) fn access(address: u64, agent: Agent) -> Outcome<Permission> {
    let start = mapping_at(address).ok_or(Status::INVALID_ALLOCATION)?.start;
    let state = lock(&STATE);
    let pin = state.mapped.get(&start).and_then(|it| it.pins.get(&agent));
    Ok(match pin.map(|pin| pin.permit().writable) {
        None => Permission::NONE,
        Some(false) => Permission::READ,
        Some(true) => Permission::READ_WRITE,
    })
}
