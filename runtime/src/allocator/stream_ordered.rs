//! Frees that take effect in the order of a stream.
//!
//! Kernels queued before such a free may use the block, and those queued after it may not. So the
//! stream itself calls back to free the block, and the pool gets it only from the quarantine.

use std::time::{Duration, Instant};

use super::frees::{free, free_other, is_refused, to_hold};
use super::quarantine;
use crate::objects::{Life, Object, ObjectId, Source};
use crate::process::with_session;
use crate::session::Session;
use crate::stack::capture_stack;
use crate::vendor::{INVALID_VALUE, SUCCESS, Status, Stream, Vendor};

/// How long an allocation waits for queued frees when the quarantine is full, and when the device
/// is. Both are limited, because the stream may itself be waiting for the calling thread.
const WAIT_FOR_ROOM: Duration = Duration::from_secs(1);
pub(super) const WAIT_FOR_MEMORY: Duration = Duration::from_secs(60);
const POLL_INTERVAL: Duration = Duration::from_micros(100);

/// Call it before allocating from a pool. A host that runs far ahead of its streams would have one
/// block reused over and over, and must not now get a new one each time.
pub(crate) fn make_room<V: Vendor>(stream: Stream) {
    let limit = with_session(|session| Ok(session.options.quarantine));
    wait_for_frees(limit, WAIT_FOR_ROOM);
    quarantine::trim::<V>(Some(stream));
}

pub(super) fn wait_for_frees(at_most: u64, patience: Duration) {
    let start = Instant::now();
    wait_until(|session| session.quarantine.on_their_way <= at_most || start.elapsed() > patience);
}

pub(super) fn wait_until(holds: impl Fn(&Session) -> bool) {
    while !with_session(|session| Ok(holds(session))) {
        std::thread::sleep(POLL_INTERVAL);
    }
}

/// `call` makes the program's call as it was.
pub(crate) fn free_on<V: Vendor>(
    stream: Stream,
    address: u64,
    call: impl FnOnce() -> Status,
) -> Status {
    if V::is_capturing(stream) {
        let status = call();
        if status == SUCCESS {
            hand_back(address);
        }
        return status;
    }
    let held = with_session(|session| {
        let id = to_hold(session, address).map(|(id, _)| id);
        Ok(id.and_then(|id| Some((id, session.objects.get(id)?.source()?))))
    });
    match held {
        Some((id, Source::Pool(_))) => {
            let status = queue_free::<V>(stream, id, address);
            quarantine::trim::<V>(Some(stream));
            status
        }
        // HIP itself waits for the device before it frees a block that is not a pool's.
        Some(_) => free::<V>(address, call),
        None => free_other(address, call),
    }
}

/// Stops following the live block at `address`, if there is one, so that the vendor may free it.
pub(crate) fn hand_back(address: u64) -> bool {
    with_session(|session| {
        let is_live = |object: &Object| object.base == address && !object.is_freed();
        let id = to_hold(session, address).map(|(id, _)| id);
        match id.filter(|&id| session.objects.get(id).is_some_and(is_live)) {
            Some(id) => session.remove(id).map(|()| true),
            None => Ok(false),
        }
    })
}

/// Frees the block that owns `address` when the stream gets there, unless that is an error.
pub(super) fn queue_free<V: Vendor>(stream: Stream, id: ObjectId, address: u64) -> Status {
    let stack = capture_stack();
    let bytes = with_session(|session| {
        if is_refused(session, id, address, &stack)? {
            return Ok(None);
        }
        let object = session.objects.get(id);
        let pooled = object.filter(|object| object.source() != Some(Source::Marked));
        let bytes = pooled.map_or(0, Object::footprint);
        session.objects.set_life(id, Life::Freeing(stack.clone()));
        session.quarantine.on_their_way += bytes;
        Ok(Some(bytes))
    });
    let Some(bytes) = bytes else {
        return INVALID_VALUE;
    };
    let arrive = move || {
        with_session(|session| {
            session.quarantine.on_their_way -= bytes;
            quarantine::admit(session, id, stack)
        });
    };
    let status = V::in_stream_order(stream, Box::new(arrive));
    if status != SUCCESS {
        with_session(|session| {
            session.quarantine.on_their_way -= bytes;
            session.objects.set_life(id, Life::Live);
            Ok(())
        });
    }
    status
}
