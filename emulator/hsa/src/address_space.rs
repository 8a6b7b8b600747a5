//! The pages of this process that kernels can reach, behind types that own them.
//!
//! Nothing in the emulator holds a reference into these pages, so mapping them anew is safe for it.
//! As HSA demands, the program must wait for the kernels that use memory before it gives that up.

#![allow(unsafe_code, reason = "maps memory, and opens it to kernels")]

use std::ops::Range;
use std::sync::LazyLock;

use hipsan_machine::{AddressSpace, FarRange, Layout, Machine, PAGE_SIZE, Permit};

use crate::device::{XNACK, setting};
use crate::failure;
use crate::memory::Allocation;
use crate::shared_memory::SharedMemory;
use crate::status::{Outcome, Status};

/// As the host sees it. Each GPU sees only what has been opened to it.
pub(crate) static MACHINE: LazyLock<Machine> = LazyLock::new(|| {
    let layout = setting("HIPSAN_EMULATOR_LAYOUT").map_or(Ok(Layout::default()), |it| it.parse());
    let layout = layout
        .unwrap_or_else(|error| failure::give_up(&format_args!("HIPSAN_EMULATOR_LAYOUT: {error}")));
    let memory = if *XNACK {
        // SAFETY: the user has asked for this, and on a GPU the program has the same duties.
        unsafe { AddressSpace::with_host_memory(layout) }
    } else {
        AddressSpace::new(layout)
    };
    Machine::new(*crate::device::ARCH, memory)
});

/// Keeps pages open to some GPUs until it is dropped.
pub(crate) struct Pin {
    range: Range<u64>,
    permit: Permit,
}

impl Pin {
    /// # Safety
    /// The pages stay mapped for as long as kernels use them.
    pub(crate) unsafe fn new(range: Range<u64>, permit: Permit) -> Self {
        // SAFETY: the caller's promise.
        unsafe { MACHINE.memory().pin(range.clone(), permit) };
        Self { range, permit }
    }

    pub(crate) fn range(&self) -> Range<u64> {
        self.range.clone()
    }

    pub(crate) fn permit(&self) -> Permit {
        self.permit
    }
}

impl Drop for Pin {
    fn drop(&mut self) {
        MACHINE.memory().unpin(self.range(), self.permit);
    }
}

/// Addresses that nothing else has. They cannot be touched until memory is mapped there.
pub(crate) struct Reservation {
    range: Range<u64>,
    _far: Option<FarRange>,
}

impl Reservation {
    /// Takes whole pages, at `hint` if it can. Without one, the layout says where.
    pub(crate) fn new(hint: u64, size: u64, alignment: u64) -> Outcome<Self> {
        let far = (hint == 0).then(|| MACHINE.memory().far_range(size, alignment));
        let far = far.flatten();
        let hint = far.as_ref().map_or(hint, |far| far.addresses().start);
        let alignment = alignment.max(PAGE_SIZE);
        let roomy = size.checked_add(alignment - PAGE_SIZE);
        let roomy = roomy.ok_or(Status::OUT_OF_RESOURCES)?;
        // SAFETY: without `MAP_FIXED`, nothing is replaced.
        let start = unsafe { map_nothing(hint, roomy, 0) }?;
        let address = start.next_multiple_of(alignment);
        let unused = [start..address, address + size..start + roomy];
        drop(unused.map(|range| Self { range, _far: None }));
        Ok(Self {
            range: address..address + size,
            _far: far,
        })
    }

    pub(crate) fn range(&self) -> Range<u64> {
        self.range.clone()
    }

    pub(crate) fn holds(&self, part: &Range<u64>) -> bool {
        self.range.start <= part.start && part.end <= self.range.end
    }

    /// Puts memory there from an offset on, or else takes away what is there.
    pub(crate) fn back(&self, part: Range<u64>, memory: Option<(&SharedMemory, u64)>) -> Outcome {
        assert!(self.holds(&part));
        // SAFETY: the pages are ours.
        unsafe {
            match memory {
                Some((memory, offset)) => memory.map(part, offset),
                None => map_nothing(part.start, part.end - part.start, libc::MAP_FIXED).map(drop),
            }
        }
    }

    /// The part must have memory behind it, and keep it until the result is dropped.
    pub(crate) fn pin(&self, part: Range<u64>, permit: Permit) -> Pin {
        assert!(self.holds(&part));
        // SAFETY: the pages are ours, and the program waits for its kernels before they go.
        unsafe { Pin::new(part, permit) }
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        let Range { start, end } = self.range;
        // SAFETY: the pages are ours.
        unsafe { libc::munmap(start as *mut _, (end - start) as usize) };
    }
}

/// Moves an allocation's contents into shared memory, which takes its place. What a kernel or a copy
/// writes meanwhile is lost.
pub(crate) fn move_into_shared_memory(allocation: &Allocation) -> Outcome<SharedMemory> {
    let (address, size) = (allocation.address(), allocation.footprint());
    let memory = SharedMemory::new(size)?;
    // SAFETY: the pages are those of a live allocation, and keep their contents.
    unsafe {
        let contents = std::slice::from_raw_parts(address as *const u8, size as usize);
        memory.write_start(contents)?;
        memory.map(address..address + size, 0)?;
    }
    Ok(memory)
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
