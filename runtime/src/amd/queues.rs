//! Follows launches.
//!
//! A launch is seen when its queue's doorbell rings. That is the one place that chevrons, modules,
//! cooperative launches and graph replays all pass. But streams share queues, and a doorbell starts
//! every earlier packet too, whichever thread wrote it. So a launch's stack is taken when its slot
//! is reserved, and a thread that rings first waits for the earlier packets to be written.

use std::collections::{BTreeMap, VecDeque};
use std::ffi::c_void;
use std::ops::{Range, RangeInclusive};
use std::sync::Mutex;
use std::time::{Duration, Instant};

use hipsan_host::LaunchShape;

use super::errors::queue_failed;
use super::hsa::{
    self, DispatchPacket, Handle, Queue, QueueCallback, QueueDescription, SUCCESS, Status,
};
use super::{executables, hip};
use crate::interpose::exports;
use crate::launches::Launch;
use crate::process::{lock, with_session};
use crate::stack::{Stack, capture_stack};

const PACKET_TYPE_MASK: u16 = 0xff;
const INVALID_PACKET: u16 = 1;
const DISPATCH_PACKET: u16 = 2;

const DESCRIPTION_VERSION: u16 = 1;
const COMPUTE_ENGINE: u8 = 0;

/// How long a doorbell waits for another thread to write its packet. The device would have to wait
/// for it too, but nothing says that the writer cannot be waiting for this thread.
const WAIT_FOR_WRITER: Duration = Duration::from_secs(1);

struct Watched {
    queue: usize,
    /// The index of the first packet that has not been looked at.
    next: u64,
    /// Earlier packets that were not written in time.
    unwritten: Vec<u64>,
    /// The latest reservations, in order, and who made them.
    reserved: VecDeque<(Range<u64>, Stack)>,
    users: u32,
}

/// By doorbell.
static QUEUES: Mutex<BTreeMap<Handle, Watched>> = Mutex::new(BTreeMap::new());

exports! {
    fn hsa_queue_create(
        agent: Handle, size: u32, kind: u32, _callback: Option<QueueCallback>, data: *mut c_void,
        private_size: u32, group_size: u32, queue: *mut *mut Queue,
    ) -> Status {
        let status = hsa::hsa_queue_create(
            agent, size, kind, Some(queue_failed), data, private_size, group_size, queue,
        );
        if status == SUCCESS {
            // All who ask for a cooperative queue are given the same one.
            watch(*queue, |users| users + 1);
        }
        status
    }

    /// Each of its queues is made or not by itself.
    fn hsa_amd_queue_create(agent: Handle, descriptions: *mut QueueDescription, count: u32) -> Status {
        if descriptions.is_null() || count == 0 {
            return hsa::hsa_amd_queue_create(agent, descriptions, count);
        }
        // Another version may have another size.
        if (*descriptions).version != DESCRIPTION_VERSION {
            refuse_unknown_queue();
        }
        let all = (0..count as usize).map(|index| descriptions.add(index));
        let compute = all.filter(|&description| (*description).engine == COMPUTE_ENGINE);
        let callbacks: Vec<_> = compute.map(|it| {
            (*it).queue = std::ptr::null_mut();
            (it, (*it).callback.replace(queue_failed))
        }).collect();
        let status = hsa::hsa_amd_queue_create(agent, descriptions, count);
        for (description, callback) in callbacks {
            (*description).callback = callback;
            if !(*description).queue.is_null() {
                watch((*description).queue, |users| users + 1);
            }
        }
        status
    }

    /// HIP calls this for each new queue, however it was made.
    fn hsa_amd_profiling_set_profiler_enabled(queue: *mut Queue, enable: i32) -> Status {
        let status = hsa::hsa_amd_profiling_set_profiler_enabled(queue, enable);
        if status == SUCCESS {
            watch(queue, |users| users.max(1));
        }
        status
    }

    fn hsa_queue_destroy(queue: *mut Queue) -> Status {
        lock(&QUEUES).retain(|_, watched| {
            watched.users -= u32::from(watched.queue == queue as usize);
            watched.users > 0
        });
        hsa::hsa_queue_destroy(queue)
    }

    /// Of its four forms, HIP uses only this one.
    fn hsa_queue_add_write_index_screlease(queue: *const Queue, count: u64) -> u64 {
        let stack = capture_stack();
        let mut queues = lock(&QUEUES);
        let first = hsa::hsa_queue_add_write_index_screlease(queue, count);
        match queues.get_mut(&(*queue).doorbell) {
            Some(watched) => watched.reserve(first..first + count, stack),
            None => refuse_unknown_queue(),
        }
        first
    }

    fn hsa_signal_store_screlease(signal: Handle, value: i64) {
        ringing(signal, value as u64);
        hsa::hsa_signal_store_screlease(signal, value)
    }

    fn hsa_signal_store_relaxed(signal: Handle, value: i64) {
        ringing(signal, value as u64);
        hsa::hsa_signal_store_relaxed(signal, value)
    }
}

/// Its launches or its traps would pass unseen.
fn refuse_unknown_queue() {
    with_session(|_| {
        anyhow::bail!(
            "a queue was made in a way that hipsan does not know, so its kernels cannot be checked"
        )
    })
}

/// `count` gives the queue's new number of users from its old one.
///
/// # Safety
/// The queue has not been destroyed.
unsafe fn watch(queue: *mut Queue, count: impl FnOnce(u32) -> u32) {
    // SAFETY: passed on from the caller.
    let (doorbell, next) = unsafe {
        (
            (*queue).doorbell,
            hsa::hsa_queue_load_write_index_relaxed(queue),
        )
    };
    let mut queues = lock(&QUEUES);
    let watched = queues.entry(doorbell).or_insert(Watched {
        queue: queue as usize,
        next,
        unwritten: Vec::new(),
        reserved: VecDeque::new(),
        users: 0,
    });
    watched.users = count(watched.users);
}

/// Looks at the new packets up to index `last`, if `signal` is a doorbell.
fn ringing(signal: Handle, last: u64) {
    let mut waiting_since = None;
    loop {
        // The real store comes after this returns, but another thread's may come sooner. Holding
        // the lock until the launches are known keeps that one from starting them.
        let mut queues = lock(&QUEUES);
        let Some(watched) = queues.get_mut(&signal) else {
            return;
        };
        let is_ready = watched
            .new_indices(last)
            .all(|it| watched.has_been_written(it));
        if is_ready || waiting_since.get_or_insert_with(Instant::now).elapsed() > WAIT_FOR_WRITER {
            return watched.take_packets(last);
        }
        drop(queues);
        std::thread::yield_now();
    }
}

impl Watched {
    fn queue(&self) -> &Queue {
        // SAFETY: a queue is watched only between its creation and its destruction.
        unsafe { &*(self.queue as *const Queue) }
    }

    fn reserve(&mut self, indices: Range<u64>, stack: Stack) {
        if self.reserved.len() > self.queue().size as usize {
            self.reserved.pop_front();
        }
        self.reserved.push_back((indices, stack));
    }

    /// The stack of the call that reserved this index. Failing that, of the one that rings.
    fn author(&self, index: u64) -> Stack {
        let at = self.reserved.partition_point(|it| it.0.end <= index);
        let reservation = self.reserved.get(at).filter(|it| it.0.contains(&index));
        reservation.map_or_else(capture_stack, |(_, stack)| stack.clone())
    }

    /// The first index whose slot has not been used again by `last`.
    fn oldest(&self, last: u64) -> u64 {
        last.saturating_sub(u64::from(self.queue().size) - 1)
    }

    fn new_indices(&self, last: u64) -> RangeInclusive<u64> {
        self.next.max(self.oldest(last))..=last
    }

    fn packet(&self, index: u64) -> (*mut DispatchPacket, DispatchPacket) {
        let Queue { ring, size, .. } = *self.queue();
        let slot = ring.wrapping_add((index % u64::from(size)) as usize);
        // SAFETY: the slot is in the ring.
        (slot, unsafe { slot.read_volatile() })
    }

    /// A packet that was submitted past us may have been executed, and be invalid again.
    fn has_been_written(&self, index: u64) -> bool {
        self.packet(index).1.header & PACKET_TYPE_MASK != INVALID_PACKET
            // SAFETY: the queue is live.
            || index < unsafe { hsa::hsa_queue_load_read_index_relaxed(self.queue as *const Queue) }
    }

    fn take_packets(&mut self, last: u64) {
        let mut indices = std::mem::take(&mut self.unwritten);
        indices.retain(|&index| index >= self.oldest(last));
        indices.extend(self.new_indices(last));
        self.next = self.next.max(last.saturating_add(1));
        for index in indices {
            let (slot, packet) = self.packet(index);
            match packet.header & PACKET_TYPE_MASK {
                INVALID_PACKET => self.unwritten.push(index),
                DISPATCH_PACKET => launching(slot, &packet, self.author(index)),
                _ => {}
            }
        }
    }
}

fn launching(slot: *mut DispatchPacket, packet: &DispatchPacket, stack: Stack) {
    let Some(loaded) = executables::kernel(packet.kernel_object) else {
        return;
    };
    let is_checked = loaded.kernel.module.is_some();
    let given = packet.private_segment_size;
    let wanted = loaded
        .least_stack
        .map(|least| hip::stack_for(given, least, is_checked));
    // If the device has read the packet already, the kernel keeps the stack that HIP gave it.
    if let Some(wanted) = wanted.filter(|&wanted| wanted != given) {
        // SAFETY: the slot is in the ring, and its doorbell has not rung yet.
        unsafe { (&raw mut (*slot).private_segment_size).write_volatile(wanted) };
    }
    let block = packet.workgroup.map(|size| u32::from(size).max(1));
    let grid = [0, 1, 2].map(|axis| packet.grid[axis].div_ceil(block[axis]));
    let arguments = match loaded.kernel.argument_bytes() {
        // SAFETY: HIP has just written the kernel's arguments there, through this pointer.
        size @ 1.. if !packet.arguments.is_null() => unsafe {
            std::slice::from_raw_parts(packet.arguments, size)
        },
        _ => &[],
    };
    let launch = Launch {
        arguments: arguments.into(),
        kernel: loaded.kernel,
        shape: LaunchShape { grid, block },
        stack: if is_checked { stack } else { Stack::default() },
    };
    with_session(|session| session.launch(slot as u64, launch));
}
