//! A queue's ring of packets.
#![allow(unsafe_code, reason = "reads and writes HSA's queues")]

use std::marker::PhantomData;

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
    ring: PhantomData<&'ring Ring>,
}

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
        // SAFETY: the queue is live.
        unsafe { api::hsa_queue_load_read_index_relaxed(self.0.0 as _) }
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
                ring: PhantomData,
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
}
