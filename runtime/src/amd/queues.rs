//! Follows launches and the errors that end them.
//!
//! A launch is seen when its queue's doorbell rings. That is the one place that chevrons, modules,
//! cooperative launches and graph replays all pass, on the thread that made the call.

use std::collections::BTreeMap;
use std::ffi::c_void;
use std::sync::Mutex;

use anyhow::Result;
use hipsan_abi::stop::Reason;
use hipsan_host::{Finding, Kind, LaunchShape};

use super::agent_memory::notice_if_stopped;
use super::executables;
use super::hsa::{self, DispatchPacket, Event, Handle, Queue, QueueCallback, SUCCESS, Status};
use super::stops::Stop;
use crate::interpose::exports;
use crate::launches::Launch;
use crate::process::{end_after_device_error, end_after_interrupt, lock, with_session};
use crate::session::Session;
use crate::stack::{Stack, capture_stack};

const PACKET_TYPE_MASK: u16 = 0xff;
const INVALID_PACKET: u16 = 1;
const DISPATCH_PACKET: u16 = 2;
const MEMORY_FAULT_EVENT: u32 = 0;

/// Frame records and red zones make frames larger, and a recursion that fits without checks must
/// fit with them.
const STACK_GROWTH: u32 = 4;
/// Within what every GPU since gfx9 allows a work-item.
const MAX_GROWN_STACK: u32 = 64 << 10;

struct Watched {
    queue: usize,
    /// The index of the first packet that has not been looked at.
    next: u64,
    /// Earlier packets that their threads had reserved but not yet written.
    unwritten: Vec<u64>,
    users: u32,
    /// The owner's error callback and its data.
    callback: Option<(QueueCallback, usize)>,
}

/// By doorbell.
static QUEUES: Mutex<BTreeMap<Handle, Watched>> = Mutex::new(BTreeMap::new());

exports! {
    fn hsa_queue_create(
        agent: Handle, size: u32, kind: u32, callback: Option<QueueCallback>, data: *mut c_void,
        private_size: u32, group_size: u32, queue: *mut *mut Queue,
    ) -> Status {
        let status = hsa::hsa_queue_create(
            agent, size, kind, Some(queue_failed), data, private_size, group_size, queue,
        );
        if status == SUCCESS {
            let callback = callback.map(|callback| (callback, data as usize));
            // All who ask for a cooperative queue are given the same one.
            lock(&QUEUES).entry((**queue).doorbell).or_insert(Watched {
                queue: *queue as usize,
                next: hsa::hsa_queue_load_write_index_relaxed(*queue),
                callback,
                unwritten: Vec::new(),
                users: 0,
            }).users += 1;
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

    fn hsa_signal_store_screlease(signal: Handle, value: i64) {
        ringing(signal, value as u64);
        hsa::hsa_signal_store_screlease(signal, value)
    }

    fn hsa_signal_store_relaxed(signal: Handle, value: i64) {
        ringing(signal, value as u64);
        hsa::hsa_signal_store_relaxed(signal, value)
    }
}

/// Looks at the new packets up to index `last`, if `signal` is a doorbell.
fn ringing(signal: Handle, last: u64) {
    let mut queues = lock(&QUEUES);
    let Some(watched) = queues.get_mut(&signal) else {
        return;
    };
    // SAFETY: a queue is watched only between its creation and its destruction.
    let queue = unsafe { &*(watched.queue as *const Queue) };
    let size = u64::from(queue.size);
    let oldest = last.saturating_sub(size - 1);
    let mut indices = std::mem::take(&mut watched.unwritten);
    indices.retain(|&index| index >= oldest);
    indices.extend(watched.next.max(oldest)..=last);
    watched.next = watched.next.max(last.saturating_add(1));
    let mut dispatches = Vec::new();
    for index in indices {
        let slot = queue.ring.wrapping_add((index % size) as usize);
        // SAFETY: the slot is in the ring.
        let packet = unsafe { slot.read_volatile() };
        match packet.header & PACKET_TYPE_MASK {
            INVALID_PACKET => watched.unwritten.push(index),
            DISPATCH_PACKET => dispatches.push((slot, packet)),
            _ => {}
        }
    }
    // The real store comes after this returns, but another thread's may come sooner. Holding the
    // lock until the launches are known keeps that one from starting them.
    dispatches
        .into_iter()
        .for_each(|(slot, packet)| launching(slot, &packet));
}

fn launching(slot: *mut DispatchPacket, packet: &DispatchPacket) {
    let Some(loaded) = executables::kernel(packet.kernel_object) else {
        return;
    };
    let is_checked = loaded.kernel.module.is_some();
    if is_checked && loaded.has_dynamic_stack {
        let asked = packet.private_segment_size;
        let grown = asked
            .saturating_mul(STACK_GROWTH)
            .min(MAX_GROWN_STACK)
            .max(asked);
        // SAFETY: the slot is in the ring, and its doorbell has not rung yet.
        unsafe { (&raw mut (*slot).private_segment_size).write_volatile(grown) };
    }
    let block = packet.workgroup.map(|size| u32::from(size).max(1));
    let grid = [0, 1, 2].map(|axis| packet.grid[axis].div_ceil(block[axis]));
    let stack = if is_checked {
        capture_stack()
    } else {
        Stack::default()
    };
    let launch = Launch {
        kernel: loaded.kernel,
        shape: LaunchShape { grid, block },
        stack,
    };
    with_session(|session| session.launch(slot as u64, launch));
}

/// HIP's own callback would abort, and lose the program's buffered output.
unsafe extern "C" fn queue_failed(status: Status, queue: *mut Queue, _: *mut c_void) {
    notice_if_stopped();
    let stop = Stop::current();
    match stop.as_ref().map(|stop| (stop, stop.reason)) {
        Some((stop, Reason::TimeLimit)) => end_after_device_error(|session| {
            anyhow::bail!(stop.waves(session, "ran past the time limit"))
        }),
        Some((stop, Reason::Interrupt)) => {
            end_after_interrupt(|session| stop.waves(session, "was interrupted"))
        }
        Some((_, Reason::Fault)) | None => {}
    }
    match status {
        hsa::EXCEPTION => end_after_device_error(|session| {
            if !session.has_reported_trap {
                let message = "code that is not checked trapped".to_owned();
                session.report_fatal(fault(session, Kind::Trap, message, stop));
            }
            Ok(())
        }),
        hsa::MEMORY_APERTURE_VIOLATION => end_after_device_error(|session| {
            let message = "code that is not checked used an address beyond all memory".to_owned();
            session.report_fatal(fault(session, Kind::WildAccess, message, stop));
            Ok(())
        }),
        hsa::ILLEGAL_INSTRUCTION => end_after_device_error(|_| {
            anyhow::bail!("the device met an instruction that it cannot execute")
        }),
        _ => {
            with_session(|session| session.drain(false));
            let watched = lock(&QUEUES)
                .values()
                .find(|watched| watched.queue == queue as usize)
                .map(|w| w.callback);
            if let Some((callback, data)) = watched.flatten() {
                // SAFETY: this is the call that HSA would have made.
                unsafe { callback(status, queue, data as *mut c_void) };
            }
        }
    }
}

/// A finding of the device's own, with as much as it can say of the place.
fn fault(session: &Session, kind: Kind, message: String, stop: Option<Stop>) -> Finding {
    let mut finding = Finding {
        message: Some(message),
        ..Finding::new(kind)
    };
    if let Some(stop) = stop {
        stop.locate(session, &mut finding);
    }
    finding
}

pub(super) fn watch_for_page_faults() -> Result<()> {
    unsafe extern "C" fn handle(event: *const Event, _: *mut c_void) -> Status {
        const NOT_HANDLED: Status = 0x1000;
        // SAFETY: HSA passes an event, and every kind is at least as large as this one.
        let Event {
            kind: MEMORY_FAULT_EVENT,
            address,
            ..
        } = *(unsafe { &*event })
        else {
            return NOT_HANDLED;
        };
        notice_if_stopped();
        let stop = Stop::current();
        end_after_device_error(|session| {
            let message = match &stop {
                Some(stop) => format!("the device stopped the kernel: {}", stop.description),
                None => format!("code that is not checked made a page fault at {address:#x}"),
            };
            let object = session
                .objects
                .owner(address)
                .and_then(|id| session.report_of(id, address));
            session.report_fatal(Finding {
                object,
                ..fault(session, Kind::WildAccess, message, stop)
            });
            Ok(())
        })
    }
    // SAFETY: the handler needs no data.
    let status =
        unsafe { hsa::hsa_amd_register_system_event_handler(handle, std::ptr::null_mut()) };
    hsa::check(status, "take a handler for page faults")
}
