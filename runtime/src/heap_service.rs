//! The thread that answers kernels' requests. Its blocks are objects of the table, like `hipMalloc`'s.
//!
//! HIP's own heap has no limit. `hipLimitMallocHeapSize` only says what it starts with, and it gets
//! the rest from the host. So does ours, where the host can allocate while a kernel runs.

use std::thread;
use std::time::Duration;

use anyhow::{Context, Result};
use hipsan_abi::finding::Location;
use hipsan_abi::heap::{ALLOCATED_AT, GRANULE, LIVE, Message, STATUS};
use hipsan_host::Space;

use crate::allocator::quarantine;
use crate::device::DeviceId;
use crate::memory::Request;
use crate::objects::{Block, Kind, Layer, Object, PAGE, Source};
use crate::process::{spawn, with_session};
use crate::session::Session;
use crate::stack::Stack;

/// The time between two looks doubles from the one to the other while no request comes.
const SHORTEST_PAUSE: Duration = Duration::from_micros(10);
const LONGEST_PAUSE: Duration = Duration::from_millis(10);
const RED_ZONE: u64 = 256;

/// Call it once a module has been loaded, which may have given its device a heap.
pub(crate) fn start_if_needed(session: &mut Session) -> Result<()> {
    let is_needed = session
        .devices()
        .any(|(_, device)| device.requests.is_some());
    if is_needed && !std::mem::replace(&mut session.is_serving_heap, true) {
        spawn(serve).context("cannot start the device heap's thread")?;
    }
    Ok(())
}

fn serve() {
    let mut pause = SHORTEST_PAUSE;
    loop {
        if with_session(answer_one_each) {
            pause = SHORTEST_PAUSE;
        } else {
            thread::sleep(pause);
            pause = LONGEST_PAUSE.min(2 * pause);
        }
    }
}

/// Says if any device had a request.
fn answer_one_each(session: &mut Session) -> Result<bool> {
    let pending = session.devices().filter_map(|(id, device)| {
        let (request, at) = device.requests.as_ref()?.pending()?;
        Some((id, request, at))
    });
    let pending = Vec::from_iter(pending);
    for &(device, request, at) in &pending {
        let answer = match request {
            Request::Allocate { size } => allocate(session, device, size, at)?,
            Request::Free { address } => free(session, address, at)?,
        };
        if let Some(requests) = session.device(device).and_then(|it| it.requests.as_ref()) {
            requests.answer(answer);
        }
    }
    Ok(!pending.is_empty())
}

fn allocate(session: &mut Session, device: DeviceId, size: u64, at: Location) -> Result<u64> {
    let bytes = (Source::KERNEL_HEADER + size + RED_ZONE).next_multiple_of(PAGE);
    let attempt = |session: &Session| session.device(device)?.memory.allocate_heap(bytes).ok();
    let mut start = attempt(session);
    if start.is_none() && quarantine::give_up_below(session)? {
        start = attempt(session);
    }
    let (Some(start), Some(device)) = (start, session.device(device)) else {
        return Ok(0);
    };
    let base = start + Source::KERNEL_HEADER;
    // The emulator's checks learn of a new block from its header.
    let mut header = [0; (GRANULE / 8) as usize];
    (header[STATUS as usize], header[ALLOCATED_AT as usize]) = (LIVE | size, at.0);
    device.memory.write(base - GRANULE, &header)?;
    let source = Source::Kernel {
        allocated: at,
        freed: Location::default(),
    };
    let kind = Kind::Block(Block::new(source, Space::DeviceHeap, Block::NO_DEVICE));
    session.add(Object {
        red_zone: start + bytes - (base + size),
        ..Object::new(base, size, kind)
    })?;
    Ok(base)
}

fn free(session: &mut Session, address: u64, freed: Location) -> Result<u64> {
    let block = session.objects.at(Layer::Exact, address);
    let Some((id, object)) = block.filter(|(_, object)| object.base == address) else {
        return Ok(Message::NO_BLOCK);
    };
    let Some(Source::Kernel { allocated, .. }) = object.source() else {
        return Ok(Message::NO_BLOCK);
    };
    if object.is_freed() {
        return Ok(Message::WAS_FREE);
    }
    session.drain(false)?;
    let source = Source::Kernel { allocated, freed };
    session.objects.set_source(id, source);
    quarantine::admit(session, id, Stack::default())?;
    quarantine::trim_below(session)?;
    Ok(Message::FREED)
}
