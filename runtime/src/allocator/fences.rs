//! Keeps the addresses of blocks whose memory has really been freed.
//!
//! Such a block stays a freed object, at no cost in memory, since its addresses are mapped as pages
//! that cannot be touched. The host faults there as it would unchecked, and that is reported too.

use std::ops::Range;

use anyhow::Result;
use hipsan_host::{Access, Finding, Space};

use crate::objects::{Layer, Object, ObjectId, PAGE, Source};
use crate::os::faults::{HostFault, catch_faults};
use crate::os::pages::{Allowed, ClosedPages, address_space_limit, protect};
use crate::process::{end_after_device_error, peek_at_registry, with_registry};
use crate::registry::Registry;
use crate::session::Session;

/// ROCr cuts smaller device memory from blocks that stay mapped.
const LEAST_DEVICE_BYTES: u64 = 2 << 20;
const MAX_BYTES: u64 = 1 << 40;
/// Fences take at most one part in this of `ulimit -v`.
const SHARE_OF_LIMIT: u64 = 16;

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
    session.fences.push(id, closed);
    let room = MAX_BYTES.min(address_space_limit() / SHARE_OF_LIMIT);
    while let Some((oldest, closed)) = session.fences.take_excess(room) {
        forget(closed.start());
        session.remove(oldest)?;
    }
    Ok(())
}

/// For a managed block that the vendor has mapped itself, and unmaps when it leaves the quarantine.
pub(super) fn close_to_host(session: &Session, id: ObjectId) {
    let object = session.objects.get(id);
    if let Some(object) = object.filter(|it| it.base.is_multiple_of(PAGE))
        && session.objects.at(Layer::Coarse, object.base).is_none()
    {
        protect(pages(object), Allowed::Nothing);
        watch(pages(object));
    }
}

/// Call it before a block leaves the quarantine without a fence.
pub(super) fn forget(base: u64) {
    with_registry(|registry| registry.closed_to_host.remove(&base));
}

fn watch(pages: Range<u64>) {
    with_registry(|registry| registry.closed_to_host.insert(pages.start, pages.end));
    catch_faults(is_closed, report);
}

/// Runs in a signal handler, for every fault of the program's.
fn is_closed(address: u64) -> bool {
    let holds = |registry: &Registry| {
        let below = registry.closed_to_host.range(..=address).next_back();
        below.is_some_and(|(_, &end)| address < end)
    };
    peek_at_registry(holds).unwrap_or(false)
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
