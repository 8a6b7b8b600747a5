//! AQL queues. Each has a thread that executes its packets in order.

#![allow(
    unsafe_code,
    reason = "the program and the queue share a header and a ring of packets"
)]

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicBool, AtomicI64, AtomicU16, AtomicU64, Ordering};
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::Duration;

use hipsan_machine::{Dispatch, Fill, PRIVATE_APERTURE, SHARED_APERTURE, Statistics};

use crate::device::{ADDRESS_SPACE, ARCH, Agent};
use crate::os::timestamp;
use crate::signal::{self, Condition, Signal};
use crate::status::{Outcome, Status};
use crate::{failure, lock, statistics, supervision};

const PACKET_SIZE: u64 = 64;
const PACKET_VENDOR: u8 = 0;
const PACKET_INVALID: u8 = 1;
const PACKET_DISPATCH: u8 = 2;
const PACKET_BARRIER_AND: u8 = 3;
const PACKET_BARRIER_OR: u8 = 5;
const VENDOR_BARRIER_VALUE: u8 = 2;
const FEATURE_KERNEL_DISPATCH: u32 = 1;
/// How often to look at memory that can change without anyone calling [`signal::notify`].
const POLL_INTERVAL: Duration = Duration::from_millis(1);
/// How long a launch on an idle queue waits for its kernel. See [`ring`].
const HEAD_START: Duration = Duration::from_millis(100);

/// The start of `amd_queue_t`, which opens with `hsa_queue_t`.
#[repr(C)]
pub(crate) struct Header {
    kind: u32,
    features: u32,
    ring: u64,
    doorbell: &'static Signal,
    size: u32,
    id: u64,
    _reserved: [u32; 4],
    pub(crate) write_index: AtomicU64,
    shared_aperture_high: u32,
    private_aperture_high: u32,
    _unused: [u32; 14],
    pub(crate) read_index: AtomicU64,
}

/// Is told the error and the queue's address when a queue stops.
pub(crate) type ErrorCallback = Box<dyn Fn(Status, u64) + Send + Sync>;

struct Queue {
    agent: Agent,
    /// Mapped until this value is dropped.
    header: &'static Header,
    on_error: Option<ErrorCallback>,
    destroyed: AtomicBool,
    /// The index of the newest dispatch packet, or -1.
    last_kernel: AtomicI64,
}

static QUEUES: Mutex<Vec<Arc<Queue>>> = Mutex::new(Vec::new());

/// Returns the address of the new queue's [`Header`].
pub(crate) fn create(
    agent: Agent,
    size: u32,
    kind: u32,
    on_error: Option<ErrorCallback>,
) -> Outcome<u64> {
    static NEXT_ID: AtomicU64 = AtomicU64::new(0);
    const HEADER_SPACE: u64 = 4096;
    if !size.is_power_of_two() {
        return Err(Status::INVALID_ARGUMENT);
    }
    let doorbell = Signal::create_doorbell()?;
    let address = ADDRESS_SPACE.allocate(HEADER_SPACE + u64::from(size) * PACKET_SIZE, Fill::Zero);
    let address = address.map_err(|_| Status::OUT_OF_RESOURCES)?;
    let header = Header {
        kind,
        features: FEATURE_KERNEL_DISPATCH,
        ring: address + HEADER_SPACE,
        doorbell,
        size,
        id: NEXT_ID.fetch_add(1, Ordering::Relaxed),
        _reserved: [0; _],
        write_index: AtomicU64::new(0),
        shared_aperture_high: (SHARED_APERTURE >> 32) as u32,
        private_aperture_high: (PRIVATE_APERTURE >> 32) as u32,
        _unused: [0; _],
        read_index: AtomicU64::new(0),
    };
    // SAFETY: the memory is new and page-aligned, and the reference does not outlive the queue.
    let header = unsafe {
        (address as *mut Header).write(header);
        &*(address as *const Header)
    };
    let queue = Arc::new(Queue {
        agent,
        header,
        on_error,
        destroyed: AtomicBool::new(false),
        last_kernel: AtomicI64::new(-1),
    });
    for index in 0..size.into() {
        queue
            .packet_header(index)
            .store(PACKET_INVALID.into(), Ordering::Relaxed);
    }
    let processor = Arc::clone(&queue);
    let spawned = thread::Builder::new()
        .name("hipsan-queue".to_owned())
        .spawn(move || processor.serve());
    spawned.map_err(|_| Status::OUT_OF_RESOURCES)?;
    lock(&QUEUES).push(queue);
    Ok(address)
}

pub(crate) fn destroy(address: u64) -> Outcome {
    let mut queues = lock(&QUEUES);
    let index = queues
        .iter()
        .position(|queue| queue.address() == address)
        .ok_or(Status::INVALID_QUEUE)?;
    queues
        .swap_remove(index)
        .destroyed
        .store(true, Ordering::Release);
    signal::notify();
    Ok(())
}

/// Rings a doorbell. If this gives the queue its only kernel, waits briefly for it to finish.
///
/// On a GPU a small kernel is over before the host's next call gets anywhere, and some code needs
/// that: HIP 6.3 hands memory from `hipFreeAsync` back to the allocating stream at once, even when
/// another stream freed it and still has a kernel to run on it.
pub(crate) fn ring(doorbell: &Signal, value: i64) {
    let rung = |queue: &&Arc<Queue>| queue.header.doorbell.handle() == doorbell.handle();
    let queue = lock(&QUEUES).iter().find(rung).cloned();
    let Some(queue) = queue else { return };
    let has_done = |index: i64| queue.header.read_index.load(Ordering::Acquire) as i64 > index;
    let is_kernel =
        queue.packet_header(value as u64).load(Ordering::Acquire) as u8 == PACKET_DISPATCH;
    let is_free = has_done(queue.last_kernel.load(Ordering::Relaxed));
    if is_kernel {
        queue.last_kernel.fetch_max(value, Ordering::Relaxed);
    }
    doorbell.store(value);
    if is_kernel && is_free {
        signal::wait_until(Some(HEAD_START), || has_done(value));
    }
}

/// An AQL packet, as eight words.
struct Packet([u64; 8]);

impl Packet {
    fn signal(&self, word: usize) -> Option<&'static Signal> {
        // SAFETY: HSA requires the signal fields of a packet to be signals or zero.
        unsafe { Signal::from_handle(self.0[word]) }
    }

    fn dependencies(&self) -> impl Iterator<Item = &'static Signal> {
        (1..=5).filter_map(|word| self.signal(word))
    }

    fn to_dispatch(&self, packet: u64, queue: u64, id: u64) -> Dispatch {
        let [first, second, third, sizes, kernel_object, kernarg, ..] = self.0;
        Dispatch {
            kernel_object,
            kernarg,
            workgroup_size: [first >> 32, first >> 48, second].map(|size| (size as u16).into()),
            grid_size: [second >> 32, third, third >> 32].map(|size| size as u32),
            private_segment_size: sizes as u32,
            group_segment_size: (sizes >> 32) as u32,
            packet,
            queue,
            id,
            interrupt: signal::notify,
            keep_going: supervision::keep_going,
            may_be_written: supervision::may_be_written,
        }
    }
}

impl Queue {
    fn address(&self) -> u64 {
        std::ptr::from_ref(self.header) as u64
    }

    fn slot(&self, index: u64) -> u64 {
        self.header.ring + index % u64::from(self.header.size) * PACKET_SIZE
    }

    fn packet_header(&self, index: u64) -> &AtomicU16 {
        // SAFETY: the slot is in the ring, which lives as long as `self`.
        unsafe { AtomicU16::from_ptr(self.slot(index) as *mut u16) }
    }

    /// Returns false if the queue was destroyed first.
    fn wait(&self, poll: Option<Duration>, ready: impl Fn() -> bool) -> bool {
        let destroyed = || self.destroyed.load(Ordering::Acquire);
        while !signal::wait_until(poll, || destroyed() || ready()) {}
        !destroyed()
    }

    fn serve(&self) {
        let outcome = catch_unwind(AssertUnwindSafe(|| self.process_packets()));
        // As on a GPU, a queue executes nothing more after an error.
        if let Err(status) = outcome.unwrap_or_else(|_| Err(failure::internal_error())) {
            self.fail(status);
        }
    }

    fn fail(&self, status: Status) {
        match &self.on_error {
            Some(callback) => callback(status, self.address()),
            None => std::process::abort(),
        }
    }

    /// Returns when the kernel began, or `None` if it failed, which has then been reported.
    fn run(&self, dispatch: &Dispatch) -> Option<u64> {
        let (start_time, mut executed) = (timestamp(), Statistics::default());
        let in_place = crate::sharing::keep_in_place();
        let result = supervision::around(|| dispatch.run(*ARCH, &ADDRESS_SPACE, &mut executed));
        drop(in_place);
        statistics::record(dispatch.kernel_object, executed);
        if let Err(fault) = &result {
            failure::report(self.agent, dispatch, fault, |status| self.fail(status));
        }
        result.ok().map(|()| start_time)
    }

    fn process_packets(&self) -> Outcome {
        for index in 0u64.. {
            let is_written =
                || self.packet_header(index).load(Ordering::Acquire) as u8 != PACKET_INVALID;
            if !self.wait(None, || self.header.doorbell.load() >= index as i64)
                || !self.wait(Some(POLL_INTERVAL), is_written)
            {
                break;
            }
            // SAFETY: the slot is in the ring, and its producer has finished with it.
            let packet = Packet(unsafe { (self.slot(index) as *const [u64; 8]).read() });
            let Some(start_time) = self.execute(&packet, index)? else {
                break;
            };
            // Only now may the slot be reused: a running kernel reads its packet.
            self.packet_header(index)
                .store(PACKET_INVALID.into(), Ordering::Release);
            self.header.read_index.store(index + 1, Ordering::Release);
            match packet.signal(7) {
                Some(completion) => completion.complete(start_time),
                None => signal::notify(),
            }
        }
        Ok(())
    }

    /// Returns when the packet's work began, or `None` if the queue is to stop with no more said.
    fn execute(&self, packet: &Packet, index: u64) -> Outcome<Option<u64>> {
        let [kind, _, vendor_format, ..] = packet.0[0].to_le_bytes();
        let released = match kind {
            PACKET_DISPATCH => {
                return Ok(self.run(&packet.to_dispatch(self.slot(index), self.address(), index)));
            }
            PACKET_BARRIER_AND => packet
                .dependencies()
                .all(|signal| self.wait(None, || signal.load() == 0)),
            PACKET_BARRIER_OR => self.wait(None, || {
                packet.dependencies().any(|signal| signal.load() == 0)
            }),
            PACKET_VENDOR if vendor_format == VENDOR_BARRIER_VALUE => {
                let [_, _, reference, mask, condition, ..] = packet.0;
                let holds = |signal: &Signal| {
                    Condition(condition as u32).holds(signal.load() & mask as i64, reference as i64)
                };
                self.wait(Some(POLL_INTERVAL), || packet.signal(1).is_none_or(holds))
            }
            _ => return Err(Status::INVALID_PACKET_FORMAT),
        };
        Ok(released.then(timestamp))
    }
}

impl Drop for Queue {
    fn drop(&mut self) {
        self.header.doorbell.destroy();
        ADDRESS_SPACE.unmap(self.address());
    }
}
