//! Virtual memory mappings, and the allocations of graphs, which HIP builds on them.
//!
//! Adjacent mappings are one object, so that a buffer can grow in place. An unmapped range counts
//! as freed for as long as its addresses stay reserved, since nothing else can come to lie there.

use std::ops::Range;

use anyhow::Result;
use hipsan_host::Space;

use super::mappings::new_object;
use crate::hsa::{self, Handle, SUCCESS, Status};
use crate::interpose::interpose;
use crate::objects::{Block, Kind, Layer, Life, Object, ObjectId, PAGE, Source};
use crate::process::with_session;
use crate::session::Session;
use crate::stack::{Stack, capture_stack};

interpose! {
    from hsa::LIBRARIES, giving Status;

    fn [hsa_amd_vmem_map](address: u64, size: u64, offset: u64, memory: Handle, flags: u64) |call| {
        let status = call();
        if status == SUCCESS {
            let mapping = new_object(address, size, Kind::Mapped);
            with_session(|session| map(session, mapping));
        }
        status
    };

    /// The addresses stay reserved, so no other thread is given them before this is done.
    fn [hsa_amd_vmem_unmap](address: u64, size: u64) |call| {
        let status = call();
        if status == SUCCESS {
            let stack = capture_stack();
            with_session(|session| unmap(session, address..address + size, stack));
        }
        status
    };

    fn [hsa_amd_vmem_address_free](address: u64, size: u64) |call| {
        let range = address..address.saturating_add(size);
        with_session(|session| session.remove_within(Layer::Exact, range));
        call()
    };
}

/// Follows the block that a graph's node will allocate. The rest of its last page is its red zone.
pub(super) fn add_graph_block(base: u64, size: u64, device: i32) {
    let kind = Kind::Block(Block::new(Source::Graph, Space::Device, device));
    let block = Object {
        red_zone: size.next_multiple_of(PAGE) - size,
        allocated: capture_stack(),
        ..Object::new(base, size, kind)
    };
    with_session(|session| {
        // Where HIP does without virtual memory, the nodes of a graph share blocks out of sight.
        if session.objects.at(Layer::Coarse, base).is_none() {
            session.add(block)?;
        }
        Ok(())
    });
}

fn graph_block(session: &Session, base: u64) -> Option<ObjectId> {
    let (id, object) = session.objects.at(Layer::Exact, base)?;
    (object.source() == Some(Source::Graph)).then_some(id)
}

/// The runs of mappings that overlap `range`.
fn runs(session: &Session, range: Range<u64>) -> (Vec<ObjectId>, Vec<Object>) {
    let coarse = session.objects.within(Layer::Coarse, range).into_iter();
    coarse
        .filter_map(|id| Some((id, session.objects.get(id)?.clone())))
        .filter(|(_, object)| matches!(object.kind, Kind::Mapped))
        .unzip()
}

fn spanning(range: Range<u64>, like: &Object) -> Object {
    Object {
        base: range.start,
        size: range.end - range.start,
        ..like.clone()
    }
}

fn map(session: &mut Session, mapping: Object) -> Result<()> {
    let Range { start, end } = mapping.extent();
    match graph_block(session, start) {
        Some(id) => session.set_life(id, Life::Live)?,
        None => session.remove_within(Layer::Exact, start..end)?,
    }
    let (ids, mut parts) = runs(session, start.saturating_sub(1)..end + 1);
    parts.push(mapping);
    parts.sort_by_key(|part| part.base);
    let end = parts
        .iter()
        .fold(end, |end, part| end.max(part.extent().end));
    session.replace(ids, vec![spanning(parts[0].base..end, &parts[0])])
}

fn unmap(session: &mut Session, range: Range<u64>, stack: Stack) -> Result<()> {
    let (ids, old) = runs(session, range.clone());
    let rests = old.iter().flat_map(|run| {
        let rests = [run.base..range.start, range.end..run.extent().end];
        let rests = rests.into_iter().filter(|rest| !rest.is_empty());
        rests.map(move |rest| spanning(rest, run))
    });
    let rests = rests.collect();
    if let Some(id) = graph_block(session, range.start) {
        session.set_life(id, Life::Freed(stack))?;
    } else if let Some(run) = old.last() {
        session.remove_within(Layer::Marked, range.clone())?;
        let kind = Kind::Block(Block {
            life: Life::Freed(stack),
            ..Block::new(Source::Mapping, Space::Device, 0)
        });
        session.add(Object {
            kind,
            ..spanning(range, run)
        })?;
    }
    session.replace(ids, rests)
}
