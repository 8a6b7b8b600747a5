//! Keeps the addresses of blocks whose memory has really been freed.
//!
//! Such a block stays a freed object, at no cost in memory, since its addresses are mapped as pages
//! that cannot be touched. The host faults there as it would unchecked, and that is reported too.

use std::collections::{BTreeMap, VecDeque};
use std::ops::Range;
use std::sync::{Mutex, TryLockError};

use anyhow::Result;
use hipsan_host::{Access, Finding, Space};

use crate::memory::closed::{self, ClosedPages, HostFault};
use crate::objects::{Layer, Object, ObjectId, PAGE, Source};
use crate::process::{end_after_device_error, lock, owns_session};
use crate::session::Session;

/// ROCr cuts smaller device memory from blocks that stay mapped.
const LEAST_DEVICE_BYTES: u64 = 2 << 20;
/// Each fence is a mapping, of which a process may have 65,530.
const MAX_COUNT: usize = 4096;
const MAX_BYTES: u64 = 1 << 40;
/// Fences take at most one part in this of `ulimit -v`.
const SHARE_OF_LIMIT: u64 = 16;
const LOCK_ATTEMPTS: usize = 10_000;

/// The end of each closed block, by its start. Faults elsewhere must not wait for the session.
static CLOSED: Mutex<BTreeMap<u64, u64>> = Mutex::new(BTreeMap::new());

#[derive(Default)]
pub(crate) struct Fences {
    /// Oldest first.
    raised: VecDeque<(ObjectId, ClosedPages)>,
    bytes: u64,
}

pub(super) fn suits(object: &Object) -> bool {
    is_hosts(object) || object.footprint() >= LEAST_DEVICE_BYTES
}

fn is_hosts(object: &Object) -> bool {
    object.block().is_some_and(|it| it.space != Space::Device)
}

fn pages(object: &Object) -> Range<u64> {
    object.base..object.base + object.footprint()
}

/// Call it as soon as the block's memory is gone. If its addresses cannot be had, it is forgotten.
pub(super) fn raise(session: &mut Session, id: ObjectId) -> Result<()> {
    let Some(object) = session.objects.get(id) else {
        return Ok(());
    };
    let is_wanted = session.options.quarantine > 0;
    let Some(closed) = is_wanted
        .then(|| ClosedPages::take(pages(object)))
        .flatten()
    else {
        return session.remove(id);
    };
    if is_hosts(object) {
        watch(pages(object));
    }
    session.objects.set_source(id, Source::Fenced);
    session.quarantine.fences.bytes += closed.bytes();
    session.quarantine.fences.raised.push_back((id, closed));
    let most_bytes = MAX_BYTES.min(closed::address_space_limit() / SHARE_OF_LIMIT);
    loop {
        let fences = &mut session.quarantine.fences;
        let is_over = fences.raised.len() > MAX_COUNT || fences.bytes > most_bytes;
        let Some((oldest, closed)) = fences.raised.pop_front_if(|_| is_over) else {
            return Ok(());
        };
        fences.bytes -= closed.bytes();
        lock(&CLOSED).remove(&closed.start());
        session.remove(oldest)?;
    }
}

/// For a managed block that the vendor has mapped itself, and unmaps when it leaves the quarantine.
pub(super) fn close_to_host(session: &Session, id: ObjectId) {
    let object = session.objects.get(id);
    if let Some(object) = object.filter(|it| it.base.is_multiple_of(PAGE))
        && session.objects.at(Layer::Coarse, object.base).is_none()
    {
        closed::close(pages(object));
        watch(pages(object));
    }
}

/// Call it before a block leaves the quarantine without a fence.
pub(super) fn forget(object: &Object) {
    lock(&CLOSED).remove(&object.base);
}

fn watch(pages: Range<u64>) {
    lock(&CLOSED).insert(pages.start, pages.end);
    closed::catch_faults(is_closed, report);
}

/// Runs in a signal handler, which may have interrupted the holder of the lock.
fn is_closed(address: u64) -> bool {
    let closed = (0..LOCK_ATTEMPTS).find_map(|_| match CLOSED.try_lock() {
        Ok(closed) => Some(closed),
        Err(TryLockError::Poisoned(closed)) => Some(closed.into_inner()),
        Err(TryLockError::WouldBlock) => {
            std::thread::yield_now();
            None
        }
    });
    let below = closed.and_then(|all| all.range(..=address).next_back().map(|(_, &end)| end));
    below.is_some_and(|end| address < end) && owns_session()
}

fn report(fault: HostFault) -> ! {
    end_after_device_error(|session| {
        let owner = session.objects.below_marks(fault.address);
        let finding = Finding {
            access: fault.kind.map(|kind| Access {
                kind,
                size: 1,
                address: fault.address,
            }),
            object: owner.and_then(|id| session.report_of(id, fault.address)),
            message: Some("host code touched it, from this byte on".to_owned()),
            stack: session.frames(&fault.stack),
            ..Finding::new(hipsan_host::Kind::HeapUseAfterFree)
        };
        session.report_fatal(finding);
        Ok(())
    })
}
