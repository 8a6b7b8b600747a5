//! The functions of `hipsan.h`, with which the program's own allocators describe their blocks.
#![allow(unsafe_code, reason = "is called from C")]

use std::ffi::{CStr, c_char};

use anyhow::Result;
use hipsan_host::{Finding, Space};

use super::stream_ordered::{queue_free, wait_until};
use crate::Gpu;
use crate::copies::{self, Span};
use crate::objects::{Block, Kind, Layer, Object, Source};
use crate::process::with_session;
use crate::session::Session;
use crate::stack::{Stack, capture_stack};
use crate::vendor::{Stream, Vendor};

#[unsafe(no_mangle)]
extern "C" fn hipsan_mark_allocated(base: u64, size: u64, capacity: u64) {
    let extent = base..base.saturating_add(size.max(capacity));
    if extent.is_empty() {
        return;
    }
    // Queued kernels still count on the bounds of the blocks that were here.
    wait_until(|session| {
        let old = session.objects.within(Layer::Marked, extent.clone());
        let mut old = old.iter().filter_map(|&id| session.objects.get(id));
        !old.any(Object::is_freeing)
    });
    let stack = capture_stack();
    with_session(|session| mark(session, base, size, extent.end - base, stack));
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

#[unsafe(no_mangle)]
extern "C" fn hipsan_mark_freed(address: u64, stream: Stream) {
    let marked = with_session(|session| {
        let marked = session.objects.at(Layer::Marked, address);
        Ok(marked.map(|(id, _)| id))
    });
    match marked {
        // A graph uses the block again in each replay, so it goes back to the memory below.
        Some(id) if Gpu::is_capturing(stream) => with_session(|session| session.remove(id)),
        Some(id) => drop(queue_free::<Gpu>(stream, id, address)),
        None => {}
    }
}

/// # Safety
/// `name` is null or a C string.
#[unsafe(no_mangle)]
unsafe extern "C" fn hipsan_set_name(address: u64, name: *const c_char) {
    // SAFETY: passed on from the caller.
    let name = (!name.is_null()).then(|| unsafe { CStr::from_ptr(name) }.to_string_lossy().into());
    with_session(|session| {
        // Errors so far are told with the name that the object had then.
        session.drain(false)?;
        if let Some(id) = session.objects.owner(address) {
            session.objects.set_name(id, name);
        }
        Ok(())
    });
}
