//! The blocks that the program's own allocators describe through `hipsan.h`.

use std::ops::Range;
use std::sync::Arc;

use anyhow::Result;
use hipsan_host::{Finding, Space};

use super::stream_ordered::{queue_free, wait_until};
use crate::copies::{self, Span};
use crate::objects::{Block, Kind, Layer, Object, ObjectId, Source};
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

/// For a framework that tells of its arrays, but not of when it uses their memory for others. Arrays
/// that overlap become one block, so that work which is still queued keeps within its bounds.
pub(crate) fn add_named(base: u64, size: u64, capacity: u64, name: Option<Arc<str>>) {
    let below = with_started_session(|session| Ok(session.objects.below_marks(base)));
    let Some(below) = below.flatten().filter(|_| size > 0) else {
        return;
    };
    let stack = capture_stack();
    with_session(|session| {
        let Some(memory) = session.objects.get(below).filter(|it| !it.is_freed()) else {
            return Ok(());
        };
        let (mut start, mut end) = (base, base.saturating_add(size));
        let limit = memory.base + memory.size;
        if end > limit {
            return Ok(());
        }
        let mut padded_end = base.saturating_add(capacity).clamp(end, limit);
        let overlapped = session.objects.within(Layer::Marked, base..padded_end);
        let mut name = name;
        for old in overlapped.iter().filter_map(|&id| session.objects.get(id)) {
            (start, end) = (start.min(old.base), end.max(old.base + old.size));
            padded_end = padded_end.max(old.extent().end);
            name = shared_name(old.name.clone(), name);
        }
        if let [id] = overlapped[..]
            && session
                .objects
                .get(id)
                .is_some_and(|old| (old.base, old.size) == (start, end - start) && !old.is_freed())
        {
            session.objects.set_name(id, name);
            return Ok(());
        }
        let object = Object {
            name,
            ..block_in(
                session,
                below,
                start,
                end - start,
                padded_end - start,
                stack,
            )
        };
        session.replace(overlapped, vec![object])
    });
}

fn shared_name(old: Option<Arc<str>>, new: Option<Arc<str>>) -> Option<Arc<str>> {
    const OTHERS: &str = " and others";
    match old {
        Some(old) if new.as_ref() != Some(&old) && !old.ends_with(OTHERS) => {
            Some(format!("{old}{OTHERS}").into())
        }
        _ => old.or(new),
    }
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
    session
        .add(block_in(session, below, base, size, capacity, stack))
        .map(drop)
}

fn block_in(
    session: &Session,
    below: ObjectId,
    base: u64,
    size: u64,
    capacity: u64,
    stack: Stack,
) -> Object {
    let space = match session.objects.get(below).map(|object| &object.kind) {
        Some(Kind::Block(block)) => block.space,
        Some(Kind::Pinned) => Space::Pinned,
        _ => Space::Device,
    };
    let kind = Kind::Block(Block::new(Source::Marked, space, 0));
    let size = size.min(capacity);
    Object {
        red_zone: capacity - size,
        allocated: stack,
        ..Object::new(base, size, kind)
    }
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
