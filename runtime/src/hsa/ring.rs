//! A queue's ring of packets.
#![allow(unsafe_code, reason = "reads and writes HSA's queues")]

use std::ops::Range;
use std::sync::atomic::{AtomicU32, Ordering::SeqCst, fence};

use hipsan_abi::answers::SEAL;
use hipsan_host::LaunchShape;

use super::api::{self, DispatchPacket, Handle, Queue, QueuePointer};

const PACKET_TYPE_MASK: u16 = 0xff;
const INVALID_PACKET: u16 = 1;
const DISPATCH_PACKET: u16 = 2;

/// A live queue.
pub(crate) struct Ring(QueuePointer);

pub(crate) enum Packet<'ring> {
    /// Not written yet, or executed already.
    Invalid,
    Dispatch(Slot<'ring>),
    Other,
}

/// A slot that holds a dispatch, and what it held when it was read.
pub(crate) struct Slot<'ring> {
    place: *mut DispatchPacket,
    packet: DispatchPacket,
    index: u64,
    ring: &'ring Ring,
}

/// Tells how far a queue has come. It is dropped before the queue is destroyed.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Progress(QueuePointer);

/// The address of the seal among a launch's arguments.
#[derive(Clone, Copy)]
pub(crate) struct Seal(u64);

impl Ring {
    /// # Safety
    /// The queue is live, and the result is dropped before it is destroyed.
    pub(crate) unsafe fn new(queue: QueuePointer) -> Self {
        Self(queue)
    }

    pub(crate) fn is(&self, queue: QueuePointer) -> bool {
        self.0 == queue
    }

    fn queue(&self) -> &Queue {
        // SAFETY: the queue is live.
        unsafe { &*(self.0.0 as *const Queue) }
    }

    pub(crate) fn doorbell(&self) -> Handle {
        self.queue().doorbell
    }

    /// In packets.
    pub(crate) fn size(&self) -> u64 {
        self.queue().size.into()
    }

    pub(crate) fn read_index(&self) -> u64 {
        Progress(self.0).read_index()
    }

    pub(crate) fn write_index(&self) -> u64 {
        // SAFETY: the queue is live.
        unsafe { api::hsa_queue_load_write_index_relaxed(self.0.0 as _) }
    }

    pub(crate) fn packet(&self, index: u64) -> Packet<'_> {
        let place = self
            .queue()
            .ring
            .wrapping_add((index % self.size()) as usize);
        // SAFETY: the slot is in the ring.
        let packet = unsafe { place.read_volatile() };
        match packet.header & PACKET_TYPE_MASK {
            INVALID_PACKET => Packet::Invalid,
            DISPATCH_PACKET => Packet::Dispatch(Slot {
                place,
                packet,
                index,
                ring: self,
            }),
            _ => Packet::Other,
        }
    }
}

impl Slot<'_> {
    /// What the kernel gets as its dispatch pointer.
    pub(crate) fn address(&self) -> u64 {
        self.place as u64
    }

    pub(crate) fn index(&self) -> u64 {
        self.index
    }

    pub(crate) fn progress(&self) -> Progress {
        Progress(self.ring.0)
    }

    /// The address of the kernel's descriptor.
    pub(crate) fn kernel(&self) -> u64 {
        self.packet.kernel_object
    }

    pub(crate) fn shape(&self) -> LaunchShape {
        let block = self.packet.workgroup.map(|size| u32::from(size).max(1));
        let grid = [0, 1, 2].map(|axis| self.packet.grid[axis].div_ceil(block[axis]));
        LaunchShape { grid, block }
    }

    pub(crate) fn stack_bytes(&self) -> u32 {
        self.packet.private_segment_size
    }

    /// If the device has read the packet already, the kernel keeps the stack that it had.
    pub(crate) fn set_stack_bytes(&self, bytes: u32) {
        if bytes != self.stack_bytes() {
            // SAFETY: the slot is in the ring.
            unsafe { (&raw mut (*self.place).private_segment_size).write_volatile(bytes) };
        }
    }

    /// # Safety
    /// The kernel's arguments take this many bytes, and it has not ended.
    pub(crate) unsafe fn arguments(&self, bytes: usize) -> &[u8] {
        if self.packet.arguments.is_null() {
            return &[];
        }
        // SAFETY: HIP has written the arguments there, through this pointer.
        unsafe { std::slice::from_raw_parts(self.packet.arguments, bytes) }
    }

    /// Writes a block that begins with the seal, and the seal last. The arguments may lie in the
    /// device's memory, where HIP too makes sure of its writes with fences and by reading one back.
    ///
    /// # Safety
    /// The launch's segment has room for the block at `offset`, and the kernel has not ended.
    pub(crate) unsafe fn write_answers(&self, offset: u32, block: &[u8]) -> Option<Seal> {
        let start = self.packet.arguments.wrapping_add(offset as usize);
        let (seal, words) = (
            start.cast_mut().cast::<u32>(),
            start.cast_mut().cast::<u64>(),
        );
        if self.packet.arguments.is_null() || !words.is_aligned() {
            return None;
        }
        let (whole, rest) = block.as_chunks();
        // SAFETY: all of it lies in the segment, and is aligned. Whole words are written, since an
        // earlier replay of the same graph may be reading them.
        unsafe {
            for (index, word) in whole.iter().enumerate().skip(1) {
                words.add(index).write_volatile(u64::from_ne_bytes(*word));
            }
            let tail = words.add(whole.len()).cast::<u8>();
            tail.copy_from_nonoverlapping(rest.as_ptr(), rest.len());
            if let Some(first) = whole.first() {
                let beside_seal = u64::from_le_bytes(*first) >> 32;
                seal.add(1).write_volatile(beside_seal as u32);
            }
            flush_writes();
            seal.write_volatile(SEAL);
            flush_writes();
            seal.read_volatile();
        }
        Some(Seal(seal as u64))
    }
}

impl Progress {
    pub(crate) fn is_of(self, queue: QueuePointer) -> bool {
        self.0 == queue
    }

    /// The index of the first packet that the device has not consumed.
    pub(crate) fn read_index(self) -> u64 {
        // SAFETY: the queue is live.
        unsafe { api::hsa_queue_load_read_index_relaxed(self.0.0 as _) }
    }
}

impl Seal {
    pub(crate) fn extent(self) -> Range<u64> {
        self.0..self.0 + size_of_val(&SEAL) as u64
    }

    /// If the kernel has just ended, HIP may be writing another's arguments here. They stay whole.
    ///
    /// # Safety
    /// The memory is still mapped.
    pub(crate) unsafe fn break_if_whole(self) {
        // SAFETY: passed on from the caller, and `write_answers` has checked the alignment.
        let word = unsafe { AtomicU32::from_ptr(self.0 as *mut u32) };
        if word.compare_exchange(SEAL, 0, SeqCst, SeqCst).is_ok() {
            flush_writes();
            // SAFETY: as above.
            unsafe { word.as_ptr().read_volatile() };
        }
    }
}

/// An ordinary fence need not order writes to write-combining memory.
fn flush_writes() {
    fence(SeqCst);
    #[cfg(target_arch = "x86_64")]
    // SAFETY: every such processor has SSE2.
    unsafe {
        std::arch::x86_64::_mm_mfence()
    };
}
