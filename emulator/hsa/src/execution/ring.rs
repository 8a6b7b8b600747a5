//! The memory that a queue shares with the program: its header, and its ring of AQL packets.
//!
//! Both last as long as their [`Ring`]. The program promises what HSA asks: that it leaves a packet
//! alone from setting its kind until that is invalid again, and that a packet's signals are ours.

#![allow(unsafe_code, reason = "the program writes this memory too")]

use std::sync::Arc;
use std::sync::atomic::{AtomicU16, AtomicU64, Ordering};

use hipsan_machine::{Machine, PAGE_SIZE, PRIVATE_APERTURE, SHARED_APERTURE};

use crate::memory::Block;
use crate::signals::{Condition, Signal, Signals};
use crate::status::Outcome;

const PACKET_SIZE: u64 = 64;
const KIND_VENDOR: u8 = 0;
const KIND_INVALID: u8 = 1;
const KIND_DISPATCH: u8 = 2;
const KIND_BARRIER_AND: u8 = 3;
const KIND_BARRIER_OR: u8 = 5;
const VENDOR_BARRIER_VALUE: u8 = 2;
const FEATURE_KERNEL_DISPATCH: u32 = 1;

/// The start of `amd_queue_t`, which opens with `hsa_queue_t`.
#[repr(C)]
pub(crate) struct Header {
    kind: u32,
    features: u32,
    ring: u64,
    doorbell: u64,
    size: u32,
    id: u64,
    _reserved: [u32; 4],
    pub(crate) write_index: AtomicU64,
    shared_aperture_high: u32,
    private_aperture_high: u32,
    _unused: [u32; 14],
    pub(crate) read_index: AtomicU64,
}

/// What a packet asks for.
pub(crate) enum Packet {
    Dispatch(DispatchPacket),
    /// Waits until each of these is 0.
    BarrierAnd(Vec<&'static Signal>),
    /// Waits until one of these is 0.
    BarrierOr(Vec<&'static Signal>),
    /// Waits until the signal's bits in `mask` meet the condition.
    BarrierValue {
        signal: Option<&'static Signal>,
        reference: i64,
        mask: i64,
        condition: Condition,
    },
    Unknown,
}

/// The start of `hsa_kernel_dispatch_packet_t`.
#[repr(C)]
pub(crate) struct DispatchPacket {
    _header: u32,
    pub(crate) workgroup_size: [u16; 3],
    pub(crate) grid_size: [u32; 3],
    pub(crate) private_segment_size: u32,
    pub(crate) group_segment_size: u32,
    pub(crate) kernel_object: u64,
    pub(crate) kernarg: u64,
}

pub(super) struct Ring {
    /// A page for the header, and then the packets.
    block: Block,
    /// The program could overwrite the header's copies of these two.
    size: u32,
    pub(super) doorbell: &'static Signal,
    signals: Arc<Signals>,
}

impl Ring {
    pub(super) fn new(
        machine: &Arc<Machine>,
        signals: &Arc<Signals>,
        id: u64,
        size: u32,
        kind: u32,
    ) -> Outcome<Self> {
        let block = Block::zeroed(machine, PAGE_SIZE + u64::from(size) * PACKET_SIZE)?;
        let (address, doorbell) = (block.address(), signals.create_doorbell()?);
        let header = Header {
            kind,
            features: FEATURE_KERNEL_DISPATCH,
            ring: address + PAGE_SIZE,
            doorbell: doorbell.handle(),
            size,
            id,
            _reserved: [0; _],
            write_index: AtomicU64::new(0),
            shared_aperture_high: (SHARED_APERTURE >> 32) as u32,
            private_aperture_high: (PRIVATE_APERTURE >> 32) as u32,
            _unused: [0; _],
            read_index: AtomicU64::new(0),
        };
        // SAFETY: the memory is new and page-aligned.
        unsafe { (address as *mut Header).write(header) };
        let ring = Self {
            block,
            size,
            doorbell,
            signals: Arc::clone(signals),
        };
        (0..size.into()).for_each(|index| ring.invalidate(index));
        Ok(ring)
    }

    pub(super) fn address(&self) -> u64 {
        self.block.address()
    }

    fn header(&self) -> &Header {
        // SAFETY: `new` wrote it, and the program changes only its atomic fields.
        unsafe { &*(self.address() as *const Header) }
    }

    /// The address of the packet with this index.
    pub(super) fn slot(&self, index: u64) -> u64 {
        self.address() + PAGE_SIZE + index % u64::from(self.size) * PACKET_SIZE
    }

    fn packet_header(&self, index: u64) -> &AtomicU16 {
        // SAFETY: the slot is in the ring.
        unsafe { AtomicU16::from_ptr(self.slot(index) as *mut u16) }
    }

    fn kind(&self, index: u64) -> u8 {
        self.packet_header(index).load(Ordering::Acquire) as u8
    }

    pub(super) fn is_written(&self, index: u64) -> bool {
        self.kind(index) != KIND_INVALID
    }

    pub(super) fn is_dispatch(&self, index: u64) -> bool {
        self.kind(index) == KIND_DISPATCH
    }

    fn invalidate(&self, index: u64) {
        self.packet_header(index)
            .store(KIND_INVALID.into(), Ordering::Release);
    }

    /// A packet that [is written](Self::is_written), and its completion signal.
    pub(super) fn read(&self, index: u64) -> (Packet, Option<&'static Signal>) {
        // SAFETY: the slot is in the ring, and its producer has finished with it.
        let words = unsafe { (self.slot(index) as *const [u64; 8]).read() };
        // SAFETY: it is used only for the words that this kind of packet has signals in.
        let signal = |word: usize| unsafe { Signal::from_handle(words[word]) };
        let dependencies = || (1..=5).filter_map(signal).collect();
        let [kind, _, vendor_format, ..] = words[0].to_le_bytes();
        let packet = match kind {
            // SAFETY: the structure is no larger than a packet, and any bytes are a value of it.
            KIND_DISPATCH => Packet::Dispatch(unsafe { std::mem::transmute_copy(&words) }),
            KIND_BARRIER_AND => Packet::BarrierAnd(dependencies()),
            KIND_BARRIER_OR => Packet::BarrierOr(dependencies()),
            KIND_VENDOR if vendor_format == VENDOR_BARRIER_VALUE => Packet::BarrierValue {
                signal: signal(1),
                reference: words[2] as i64,
                mask: words[3] as i64,
                condition: Condition(words[4] as u32),
            },
            _ => return (Packet::Unknown, None),
        };
        (packet, signal(7))
    }

    /// Gives the packet's slot back to the program.
    pub(super) fn retire(&self, index: u64) {
        self.invalidate(index);
        self.header().read_index.store(index + 1, Ordering::Release);
    }
}

impl Drop for Ring {
    fn drop(&mut self) {
        self.signals.destroy(self.doorbell);
    }
}
