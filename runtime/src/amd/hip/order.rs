//! Tells `crate::ordering` what a call queues or waits for. Without `--check race` each only makes its call.
//!
//! Work is entered when its call has returned, and a wait covers what was there when it began. So what
//! another thread queues meanwhile is never taken for complete.

use std::cell::Cell;
use std::ops::Range;
use std::thread;

use hipsan_host::Space;

use super::vendor::Hip;
use crate::amd::races::{self, host};
use crate::objects::{Layer, Object, Source};
use crate::ordering::{CallId, Clock, Effect, Maker, Ordering, StreamId, Task, Usage};
use crate::process::{with_registry, with_session};
use crate::session::Session;
use crate::stack::capture_stack;
use crate::vendor::{SUCCESS, Status, Stream, Vendor, on_success};

const STREAM_LEGACY: Stream = 1;
const STREAM_PER_THREAD: Stream = 2;

pub(super) fn is_on() -> bool {
    races::will_be_on(|| {
        Hip::current_device();
    })
}

/// What the function of this name means by `stream`.
pub(super) fn meant(function: &str, stream: Stream) -> Stream {
    match stream {
        0 if function.ends_with("_spt") => STREAM_PER_THREAD,
        _ => stream,
    }
}

pub(super) fn identify(stream: Stream) -> StreamId {
    let device = Hip::current_device();
    match stream {
        0 | STREAM_LEGACY => StreamId::Null { device },
        STREAM_PER_THREAD => StreamId::PerThread {
            device,
            thread: thread::current().id(),
        },
        handle => StreamId::Created { handle, device },
    }
}

pub(super) fn is_captured(stream: Stream) -> bool {
    stream > STREAM_LEGACY && Hip::is_capturing(stream)
}

/// `None` if nothing is followed, or what the stream is given goes into a graph.
pub(super) fn running(stream: Stream) -> Option<StreamId> {
    (is_on() && !is_captured(stream)).then(|| identify(stream))
}

pub(super) fn with_ordering<T>(work: impl FnOnce(&mut Ordering) -> T) -> T {
    with_session(|session| Ok(work(&mut session.ordering)))
}

/// Makes a call that may give the device work. After a success, `enter` tells the session of it, and
/// says whether it could use the host's memory. `prepare` runs while that memory is open.
pub(super) fn queueing<T>(
    prepare: impl FnOnce(&mut Session) -> T,
    call: impl FnOnce() -> Status,
    enter: impl FnOnce(&mut Session, CallId, T) -> bool,
) -> Status {
    let (id, prepared) = with_session(|session| {
        host::begin_call(session);
        Ok((session.ordering.schedule.begin_call(), prepare(session)))
    });
    let status = races::during(id, call);
    let has_ended = with_session(|session| {
        let may_expose = status == SUCCESS && enter(session, id, prepared);
        session.ordering.schedule.end_call(id);
        races::judge(session);
        Ok(host::try_end_call(session, may_expose))
    });
    if !has_ended {
        host::end_call_once_idle();
    }
    status
}

/// `events` are recorded before and after it, unless they are null.
pub(super) fn launching(stream: Stream, events: [u64; 2], call: impl FnOnce() -> Status) -> Status {
    let Some(stream) = running(stream) else {
        return call();
    };
    let enter = |session: &mut Session, id, ()| {
        let ordering = &mut session.ordering;
        let record = |ordering: &mut Ordering, event| {
            if event != 0 {
                ordering.streams.record(event, stream);
            }
        };
        record(ordering, events[0]);
        ordering.queue_launches(id, stream);
        record(ordering, events[1]);
        true
    };
    queueing(|_| (), call, enter)
}

/// For a call whose work is not followed, and which may order anything.
pub(super) fn unfollowed(call: impl FnOnce() -> Status) -> Status {
    if !is_on() {
        return call();
    }
    let enter = |session: &mut Session, _, ()| {
        session.ordering.publish(&session.ordering.everything());
        false
    };
    queueing(|_| (), call, enter)
}

/// For a call that waits for all work and then frees memory, and must not start HSA.
pub(super) fn giving_up(call: impl FnOnce() -> Status) -> Status {
    if !races::is_on() {
        return call();
    }
    let enter = |session: &mut Session, _, clock: Clock| {
        host::waited(session, &clock, false);
        false
    };
    queueing(|session| session.ordering.everything(), call, enter)
}

/// Whether a success may come of a loop that polls.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Wait {
    Blocking,
    Query,
}

/// A success of `call` shows that all is complete which `awaited` gives beforehand.
pub(super) fn awaiting(
    wait: Wait,
    awaited: impl FnOnce() -> Clock,
    call: impl FnOnce() -> Status,
) -> Status {
    if !is_on() {
        return call();
    }
    let clock = awaited();
    on_success(call(), || host_knows(&clock, wait))
}

pub(super) fn host_knows(clock: &Clock, wait: Wait) {
    with_session(|session| {
        if races::is_on() {
            host::waited(session, clock, wait == Wait::Query);
        }
        Ok(())
    });
}

pub(super) fn of_stream(stream: Stream) -> Clock {
    let stream = identify(stream);
    with_ordering(|it| it.streams.of_stream(stream))
}

pub(super) fn of_current_device() -> Clock {
    let device = Hip::current_device();
    with_ordering(|it| it.streams.of_device(device))
}

/// For a call that frees or unregisters the memory at `address`, and waits for its device first.
pub(super) fn releasing(address: u64, call: impl FnOnce() -> Status) -> Status {
    if address == 0 || !is_on() {
        return call();
    }
    let current = Hip::current_device();
    let awaited = |session: &mut Session| {
        let block = session
            .objects
            .at(Layer::Exact, address)
            .and_then(|(_, it)| it.block());
        // HIP waits for the block's own device. Where memory was registered is not kept.
        match block.map(|block| block.device) {
            Some(device) => {
                let mut clock = session.ordering.streams.of_device(device);
                clock.join(&session.ordering.streams.of_device(current));
                clock
            }
            None => session.ordering.everything(),
        }
    };
    let enter = |session: &mut Session, _, clock: Clock| {
        with_registry(|it| {
            it.amd.host_memory.remove(&address);
            it.amd.fine_grained.remove(&address);
        });
        if !races::is_own_free(address) {
            host::waited(session, &clock, false);
        }
        false
    };
    queueing(awaited, call, enter)
}

/// Call it once the block at `base` has been allocated.
pub(super) fn allocated(base: u64) {
    if !races::is_on() {
        return;
    }
    let block = with_session(|session| {
        let block = session.objects.at(Layer::Exact, base);
        let block = block.and_then(|(_, it)| Some((it.extent(), it.block()?.space)));
        Ok(block.inspect(|(extent, _)| session.ordering.renew(extent.clone())))
    });
    if let Some((extent, Space::Pinned | Space::Managed)) = block {
        host::add_host_memory(extent);
    }
}

/// The bytes of the live block of a pool that starts at `base`.
pub(super) fn pooled_block(base: u64) -> Option<Range<u64>> {
    with_session(|session| {
        let block = session.objects.at(Layer::Exact, base).map(|(_, it)| it);
        let is_pooled = |it: &&Object| matches!(it.source(), Some(Source::Pool(_) | Source::Graph));
        Ok(block.filter(is_pooled).map(|it| it.base..it.base + it.size))
    })
}

/// Makes the call `name`, which allocates or frees in the order of a stream. `block` is asked after it.
pub(super) fn in_stream(
    (name, usage): (&'static str, Usage),
    stream: Stream,
    call: impl FnOnce() -> Status,
    block: impl FnOnce() -> Option<Range<u64>>,
) -> Status {
    let Some(stream) = running(stream) else {
        return call();
    };
    let (found, stack) = (Cell::new(None), capture_stack());
    let call = || on_success(call(), || found.set(block()));
    let enter = |session: &mut Session, id, ()| {
        if let Some(block) = found.take() {
            let (maker, effect) = (Maker::Call { name, stack }, Effect::Whole(usage, block));
            session.ordering.queue(id, stream, Task { maker, effect });
        }
        false
    };
    queueing(|_| (), call, enter)
}
