//! The pages of this process that kernels can reach, behind types that own them.
//!
//! Nothing in the emulator holds a reference into these pages, so mapping them anew is safe for it.
//! As HSA demands, the program must wait for the kernels that use memory before it gives that up.
//!
//! memmap2 cannot map at a given address, which is the point of a reservation.

#![allow(unsafe_code, reason = "maps memory, and opens it to kernels")]

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::{Arc, OnceLock};

use hipsan_machine::{FarRange, Fill, Gpus, Machine, PAGE_SIZE, Permit};

use super::shared::SharedMemory;
use crate::status::{Outcome, Status};
use crate::topology::{Agent, Pool};

/// Whole pages from the machine, which stay mapped until it is dropped.
pub(crate) struct Block {
    machine: Arc<Machine>,
    range: Range<u64>,
    /// Holds its contents once they can be shared.
    shared: OnceLock<SharedMemory>,
}

impl Block {
    /// Zeros that are open to every GPU, for structures of HSA's own.
    pub(crate) fn zeroed(machine: &Arc<Machine>, size: u64) -> Outcome<Self> {
        let block = Self::new(machine, Gpus::ALL, None, size, Fill::Zero)?;
        machine.memory().set_unlisted(block.address());
        Ok(block)
    }

    /// Only the pool's owner has access at first. So no GPU has any to the host's memory.
    pub(super) fn of_pool(machine: &Arc<Machine>, pool: Pool, size: u64) -> Outcome<Self> {
        // The operating system clears host pages, and HIP counts on that.
        let (on_gpu, fill) = match pool.owner.is_gpu() {
            true => (Some(pool.handle()), Fill::Pattern),
            false => (None, Fill::Zero),
        };
        Self::new(machine, pool.owner.as_gpus(), on_gpu, size, fill)
    }

    fn new(
        machine: &Arc<Machine>,
        gpus: Gpus,
        pool: Option<u64>,
        size: u64,
        fill: Fill,
    ) -> Outcome<Self> {
        let address = machine.allocate_for(gpus, pool, size, fill);
        let address = address.map_err(|_| Status::OUT_OF_RESOURCES)?;
        Ok(Self {
            machine: Arc::clone(machine),
            range: address..address + size.next_multiple_of(PAGE_SIZE),
            shared: OnceLock::new(),
        })
    }

    pub(crate) fn address(&self) -> u64 {
        self.range.start
    }

    pub(super) fn shared(&self) -> Option<&SharedMemory> {
        self.shared.get()
    }

    /// Moves its contents into shared memory, which takes its place. What a kernel or a copy writes
    /// meanwhile is lost.
    pub(super) fn share(&self) -> Outcome<&SharedMemory> {
        if let Some(memory) = self.shared() {
            return Ok(memory);
        }
        let Range { start, end } = self.range;
        let memory = SharedMemory::new(end - start)?;
        // SAFETY: the pages are ours, and keep their contents.
        unsafe {
            memory.write_start(std::slice::from_raw_parts(
                start as _,
                (end - start) as usize,
            ))?;
            memory.map(start..end, 0)?;
        }
        Ok(self.shared.get_or_init(|| memory))
    }
}

impl Drop for Block {
    fn drop(&mut self) {
        self.machine.unmap(self.address());
    }
}

/// Keeps pages open to some GPUs until it is dropped.
pub(crate) struct Pin {
    machine: Arc<Machine>,
    range: Range<u64>,
    permit: Permit,
}

impl Pin {
    /// # Safety
    /// The pages stay mapped for as long as kernels use them.
    pub(crate) unsafe fn new(machine: &Arc<Machine>, range: Range<u64>, permit: Permit) -> Self {
        // SAFETY: the caller's promise.
        unsafe { machine.memory().pin(range.clone(), permit) };
        let machine = Arc::clone(machine);
        Self {
            machine,
            range,
            permit,
        }
    }

    pub(super) fn range(&self) -> Range<u64> {
        self.range.clone()
    }
}

impl Drop for Pin {
    fn drop(&mut self) {
        self.machine.memory().unpin(self.range(), self.permit);
    }
}

/// Addresses that nothing else has, and the memory that is mapped there. The rest cannot be touched.
pub(super) struct Reservation<M> {
    machine: Arc<Machine>,
    /// By start. They come before the addresses, so that they are dropped first.
    mappings: BTreeMap<u64, Mapping<M>>,
    addresses: Addresses,
    _far: Option<FarRange>,
}

struct Mapping<M> {
    end: u64,
    /// One for each agent that has access.
    pins: BTreeMap<Agent, Pin>,
    _memory: M,
}

impl<M: AsRef<SharedMemory>> Reservation<M> {
    /// Takes whole pages, at `hint` if it can. Without one, the layout says where.
    pub(super) fn new(
        machine: &Arc<Machine>,
        hint: u64,
        size: u64,
        alignment: u64,
    ) -> Outcome<Self> {
        let (size, alignment) = (
            whole_pages(alignment, size).map(|_| size)?,
            alignment.max(PAGE_SIZE),
        );
        let far = (hint == 0).then(|| machine.memory().far_range(size, alignment));
        let far = far.flatten();
        let hint = far.as_ref().map_or(hint, |far| far.addresses().start);
        let roomy = size + (alignment - PAGE_SIZE);
        // SAFETY: without `MAP_FIXED`, nothing is replaced.
        let start = unsafe { map_nothing(hint, roomy, 0) }?;
        let address = start.next_multiple_of(alignment);
        drop([start..address, address + size..start + roomy].map(Addresses));
        Ok(Self {
            machine: Arc::clone(machine),
            mappings: BTreeMap::new(),
            addresses: Addresses(address..address + size),
            _far: far,
        })
    }

    pub(super) fn range(&self) -> Range<u64> {
        self.addresses.0.clone()
    }

    pub(super) fn has_mappings(&self) -> bool {
        !self.mappings.is_empty()
    }

    /// Puts `memory` there from an offset on. Kernels fault on it until they are given access.
    pub(super) fn map(&mut self, address: u64, size: u64, memory: M, offset: u64) -> Outcome {
        let (part, all) = (whole_pages(address, size)?, self.range());
        let last = self.mappings.range(..part.end).next_back();
        let is_taken = last.is_some_and(|(_, mapping)| mapping.end > part.start);
        let fits = whole_pages(offset, size)?.end <= memory.as_ref().size();
        if is_taken || !fits || part.start < all.start || all.end < part.end {
            return Err(Status::INVALID_ARGUMENT);
        }
        // SAFETY: the pages are ours and unused, and the memory has as many.
        unsafe { memory.as_ref().map(part.clone(), offset) }?;
        let mapping = Mapping {
            end: part.end,
            pins: BTreeMap::new(),
            _memory: memory,
        };
        self.mappings.insert(address, mapping);
        Ok(())
    }

    pub(super) fn unmap(&mut self, address: u64, size: u64) -> Outcome {
        let part = self.whole_mappings(address, size)?;
        self.mappings.extract_if(part, |_, _| true).for_each(drop);
        // SAFETY: the pages are ours, and are pinned no more.
        unsafe { map_nothing(address, size, libc::MAP_FIXED) }.map(drop)
    }

    /// The other agents keep the access that they have.
    pub(super) fn set_access(
        &mut self,
        address: u64,
        size: u64,
        agent: Agent,
        access: Access,
    ) -> Outcome {
        let part = self.whole_mappings(address, size)?;
        let permit = Permit {
            gpus: agent.as_gpus(),
            writable: access == Access::ReadWrite,
        };
        for (&start, Mapping { end, pins, .. }) in self.mappings.range_mut(part) {
            match access {
                Access::None => pins.remove(&agent),
                // SAFETY: the pin goes before the mapping does.
                _ => pins.insert(agent, unsafe {
                    Pin::new(&self.machine, start..*end, permit)
                }),
            };
        }
        Ok(())
    }

    /// The addresses of the mapping that `address` is in, and what `agent` may do there.
    pub(super) fn mapping_at(&self, address: u64, agent: Agent) -> Option<(Range<u64>, Access)> {
        let (&start, mapping) = self.mappings.range(..=address).next_back()?;
        let access = match mapping.pins.get(&agent).map(|pin| pin.permit.writable) {
            None => Access::None,
            Some(false) => Access::Read,
            Some(true) => Access::ReadWrite,
        };
        (address < mapping.end).then_some((start..mapping.end, access))
    }

    /// The pages, if they are made up of whole mappings.
    fn whole_mappings(&self, address: u64, size: u64) -> Outcome<Range<u64>> {
        let (part, mut next) = (whole_pages(address, size)?, address);
        while next < part.end {
            next = self
                .mappings
                .get(&next)
                .ok_or(Status::INVALID_ALLOCATION)?
                .end;
        }
        (next == part.end)
            .then_some(part)
            .ok_or(Status::INVALID_ARGUMENT)
    }
}

/// With the numbers of `hsa_access_permission_t`.
#[derive(Clone, Copy, PartialEq, Eq)]
#[repr(u32)]
pub(crate) enum Access {
    None = 0,
    Read = 1,
    ReadWrite = 3,
}

pub(super) fn whole_pages(address: u64, size: u64) -> Outcome<Range<u64>> {
    let is_whole = size != 0 && (address | size).is_multiple_of(PAGE_SIZE);
    let end = address.checked_add(size).filter(|_| is_whole);
    Ok(address..end.ok_or(Status::INVALID_ARGUMENT)?)
}

/// They go back to the system when it is dropped.
struct Addresses(Range<u64>);

impl Drop for Addresses {
    fn drop(&mut self) {
        let Range { start, end } = self.0;
        // SAFETY: the pages are ours.
        unsafe { libc::munmap(start as *mut _, (end - start) as usize) };
    }
}

/// Maps pages that cannot be touched.
///
/// # Safety
/// With `MAP_FIXED`, the pages must be the caller's to replace.
unsafe fn map_nothing(address: u64, size: u64, flags: i32) -> Outcome<u64> {
    let flags = flags | libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_NORESERVE;
    // SAFETY: the caller's promise.
    let mapped = unsafe {
        libc::mmap(
            address as *mut _,
            size as usize,
            libc::PROT_NONE,
            flags,
            -1,
            0,
        )
    };
    (mapped != libc::MAP_FAILED)
        .then_some(mapped as u64)
        .ok_or(Status::OUT_OF_RESOURCES)
}
