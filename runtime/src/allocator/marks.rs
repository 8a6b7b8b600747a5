//! The blocks that the program's own allocators describe through `hipsan.h`.

use std::ops::Range;
use std::sync::Arc;

use anyhow::Result;
use hipsan_host::{Finding, Space};

use super::stream_ordered::{queue_free, wait_until};
use crate::copies::{self, Span};
use crate::objects::{Block, Kind, Layer, Object, Source};
use crate::process::{with_session, with_started_session};
use crate::session::Session;
use crate::stack::{Stack, capture_stack};
use crate::vendor::{Stream, Vendor};

pub(crate) fn allocated(base: u64, size: u64, capacity: u64) {
    let extent = base..base.saturating_add(size.max(capacity));
    if extent.is_empty() || with_started_session(|_| Ok(())).is_none() {
        return;
    }
    wait_for_frees(&extent);
    let stack = capture_stack();
    with_session(|session| mark(session, base, size, extent.end - base, stack));
}

/// Gives the blocks that reach into `extent` back to the memory below.
pub(crate) fn remove(extent: Range<u64>) {
    if with_started_session(|_| Ok(())).is_some() {
        wait_for_frees(&extent);
        with_session(|session| session.remove_within(Layer::Marked, extent));
    }
}

/// Queued kernels still count on the bounds of the blocks that were here.
fn wait_for_frees(extent: &Range<u64>) {
    wait_until(|session| {
        let old = session.objects.within(Layer::Marked, extent.clone());
        let mut old = old.iter().filter_map(|&id| session.objects.get(id));
        !old.any(Object::is_freeing)
    });
}

fn mark(session: &mut Session, base: u64, size: u64, capacity: u64, stack: Stack) -> Result<()> {
    // One allocator may serve both pageable and pinned memory, and only the latter is of interest.
    let Some(below) = session.objects.below_marks(base) else {
        return Ok(());
    };
    if let Some(error) = copies::judge(session, below, Span::write(base, capacity)) {
        let finding = Finding {
            access: None,
            message: Some(format!("a block of {capacity} bytes was marked there")),
            stack: session.frames(&stack),
            ..error
        };
        session.report(finding);
        return Ok(());
    }
    let space = match session.objects.get(below).map(|object| &object.kind) {
        Some(Kind::Block(block)) => block.space,
        Some(Kind::Pinned) => Space::Pinned,
        _ => Space::Device,
    };
    let kind = Kind::Block(Block::new(Source::Marked, space, 0));
    let size = size.min(capacity);
    let object = Object {
        red_zone: capacity - size,
        allocated: stack,
        ..Object::new(base, size, kind)
    };
    session.add(object).map(drop)
}

pub(crate) fn freed<V: Vendor>(address: u64, stream: Stream) {
    let marked = with_started_session(|session| {
        let marked = session.objects.at(Layer::Marked, address);
        Ok(marked.map(|(id, _)| id))
    });
    match marked.flatten() {
        // A graph uses the block again in each replay, so it goes back to the memory below.
        Some(id) if V::is_capturing(stream) => with_session(|session| session.remove(id)),
        Some(id) => drop(queue_free::<V>(stream, id, address)),
        None => {}
    }
}

pub(crate) fn set_name(address: u64, name: Option<Arc<str>>) {
    with_started_session(|session| {
        // Errors so far are told with the name that the object had then.
        session.drain(false)?;
        if let Some(id) = session.objects.owner(address) {
            session.objects.set_name(id, name);
        }
        Ok(())
    });
}
