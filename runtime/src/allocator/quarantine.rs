//! Keeps the addresses of freed blocks unused, so that a stale pointer does not reach a new block.
//!
//! At first the memory itself is held back. Where the runtime stands in front of the level below the
//! vendor's, it does so there: the vendor has freed the block, and it can be given up at any moment,
//! with no wait for the device. Large blocks and the host's memory are [fenced](super::fences) instead.

use anyhow::Result;
use hipsan_host::Space;

use super::fences;
use crate::objects::{Block, Kind, Layer, Life, Object, ObjectId, Source};
use crate::process::with_session;
use crate::session::Session;
use crate::session::held::Taker;
use crate::stack::Stack;
use crate::vendor::{HAS_LOWER_LEVEL, Stream, Vendor};

/// From now on, kernels that use the block are reported.
pub(crate) fn admit(session: &mut Session, id: ObjectId, freed: Stack) -> Result<()> {
    session.set_life(id, Life::Freed(freed))?;
    enqueue(session, id);
    Ok(())
}

fn enqueue(session: &mut Session, id: ObjectId) {
    let Some(object) = session.objects.get(id) else {
        return;
    };
    let taker = match object.source() {
        Some(Source::Direct) => Taker::Vendor,
        Some(Source::Pool(_)) => Taker::Pool,
        Some(Source::Below | Source::Kernel { .. }) => Taker::Below,
        _ => return,
    };
    let gets_fence = object.source() == Some(Source::Below) && fences::suits(object);
    session
        .quarantine
        .push(id, object.footprint(), taker, gets_fence);
}

/// The same for a block that the device has finished with, and that the vendor is not to free yet.
pub(super) fn hold_back(session: &mut Session, id: ObjectId, freed: Stack) -> Result<()> {
    let block = session.objects.get(id).and_then(Object::block);
    if HAS_LOWER_LEVEL
        && block.is_some_and(|it| (it.source, it.space) == (Source::Direct, Space::Managed))
    {
        fences::close_to_host(session, id);
    }
    admit(session, id, freed)
}

/// Gives the live block at `base` if the vendor can free it at once, since the level below will then
/// pass it to [`take_from_vendor`]. It stays live until [`end_return`].
pub(super) fn begin_return(session: &mut Session, id: ObjectId, base: u64) -> Option<Block> {
    let object = session
        .objects
        .get(id)
        .filter(|it| it.base == base && !it.is_freed())?;
    let block = object
        .block()
        .filter(|it| HAS_LOWER_LEVEL && it.source == Source::Direct)?
        .clone();
    allocation_below(session, object)?;
    session.objects.set_source(id, Source::Returned);
    Some(block)
}

/// `freed` is `None` if the vendor has refused.
pub(super) fn end_return(session: &mut Session, id: ObjectId, freed: Option<Stack>) -> Result<()> {
    let has_arrived = session.objects.get(id).and_then(Object::source) == Some(Source::Below);
    if freed.is_none() && !has_arrived {
        session.objects.set_source(id, Source::Direct);
        return Ok(());
    }
    session.set_life(id, Life::Freed(freed.unwrap_or_default()))?;
    match has_arrived {
        true => hold_below(session, id),
        false => Ok(()),
    }
}

/// Call it when the vendor frees the allocation at `base` through the level below. Says if that is a
/// block, which the quarantine has then taken. `reset` is where a reset was called, if one is the cause.
pub(crate) fn take_from_vendor(
    session: &mut Session,
    base: u64,
    reset: Option<Stack>,
) -> Result<bool> {
    let block = session.objects.at(Layer::Exact, base);
    let Some((mut id, object)) = block.filter(|(_, object)| object.base == base) else {
        return Ok(false);
    };
    let is_live = object.block().is_some_and(Block::is_quarantinable) && !object.is_freed();
    match (object.source(), reset) {
        (Some(Source::Returned), _) if is_live => {
            session.objects.set_source(id, Source::Below);
            return Ok(true);
        }
        (Some(Source::Returned), _) => {}
        (_, Some(freed)) if is_live => {
            id = as_new_object(session, id)?;
            session.set_life(id, Life::Freed(freed))?;
        }
        _ => return Ok(false),
    }
    session.objects.set_source(id, Source::Below);
    hold_below(session, id).map(|()| true)
}

/// The block of OpenMP's that starts at `base`.
pub(crate) fn offloaded_at(session: &Session, base: u64) -> Option<ObjectId> {
    let (id, object) = session.objects.at(Layer::Exact, base)?;
    (object.base == base && object.source() == Some(Source::Offload)).then_some(id)
}

/// Call it when OpenMP's runtime frees such a block, by when its kernels have ended.
pub(crate) fn take_offloaded(session: &mut Session, id: ObjectId, freed: Stack) -> Result<()> {
    session.drain(false)?;
    session.set_life(id, Life::Freed(freed))?;
    session.objects.set_source(id, Source::Below);
    hold_below(session, id)
}

/// For a freed block that only the level below the vendor's still has.
fn hold_below(session: &mut Session, id: ObjectId) -> Result<()> {
    let Some(object) = session.objects.get(id) else {
        return Ok(());
    };
    let is_large = object.footprint() > session.options.quarantine;
    let is_on_host = object.block().is_some_and(|it| it.space != Space::Device);
    if is_on_host || is_large && fences::suits(object) {
        return let_go(session, id);
    }
    enqueue(session, id);
    trim_below(session)
}

/// Gives a block another id, which a free that waits in a stream cannot have.
fn as_new_object(session: &mut Session, old: ObjectId) -> Result<ObjectId> {
    let Some(object) = session.objects.get(old).cloned() else {
        return Ok(old);
    };
    let base = object.base;
    session.replace(vec![old], vec![object])?;
    Ok(session.objects.below_marks(base).unwrap_or(old))
}

/// Really frees the oldest blocks until the quarantine is within its limit. With a stream, only
/// those that can be freed without a wait for the device.
pub(crate) fn trim<V: Vendor>(stream: Option<Stream>) {
    let takers = stream.map_or(Taker::ALL, |_| &[Taker::Pool, Taker::Below]);
    let evicted = with_session(|session| evict(session, room(session), takers));
    release::<V>(&evicted, stream);
}

/// The same for the blocks that the vendor does not know.
pub(crate) fn trim_below(session: &mut Session) -> Result<()> {
    evict(session, room(session), &[Taker::Below]).map(drop)
}

/// Really frees every block, or every block of a pool. Says if there were any.
pub(crate) fn empty<V: Vendor>(only_pooled: bool) -> bool {
    let takers = if only_pooled {
        &[Taker::Pool]
    } else {
        Taker::ALL
    };
    let evicted = with_session(|session| evict(session, 0, takers));
    release::<V>(&evicted, None);
    !evicted.is_empty()
}

/// The same for the blocks that the vendor does not know.
pub(crate) fn give_up_below(session: &mut Session) -> Result<bool> {
    Ok(!evict(session, 0, &[Taker::Below])?.is_empty())
}

fn room(session: &Session) -> u64 {
    let limit = session.options.quarantine;
    limit.saturating_sub(session.quarantine.on_their_way)
}

fn release<V: Vendor>(blocks: &[(u64, Block)], stream: Option<Stream>) {
    for (base, block) in blocks {
        if matches!(block.source, Source::Direct | Source::Pool(_)) {
            V::release(*base, block, stream);
        }
    }
}

/// Returns the blocks that have left. Those that the vendor knows are still to be released.
fn evict(session: &mut Session, room: u64, takers: &[Taker]) -> Result<Vec<(u64, Block)>> {
    let mut evicted = Vec::new();
    while let Some(id) = session.quarantine.take_excess(room, takers) {
        // The block is gone already if the device was reset.
        if let Some(object) = session.objects.get(id)
            && let Kind::Block(block) = &object.kind
        {
            evicted.push((object.base, block.clone()));
            let_go(session, id)?;
        }
    }
    Ok(evicted)
}

/// Forgets a block or fences it, and frees it unless that is for the vendor to do.
fn let_go(session: &mut Session, id: ObjectId) -> Result<()> {
    let Some(object) = session.objects.get(id) else {
        return Ok(());
    };
    let (base, gets_fence) = (object.base, fences::suits(object));
    match object.source() {
        Some(Source::Below) => {
            let below = session.objects.at(Layer::Coarse, base).map(|(id, _)| id);
            if gets_fence {
                session.replace(below, Vec::new())?;
                session.backend.release_below(base);
                return fences::raise(session, id);
            }
            // One change of the tables does for both.
            session.remove(below.unwrap_or(id))?;
            session.backend.release_below(base);
        }
        Some(Source::Kernel { .. }) => {
            session.remove(id)?;
            session.backend.release_below(base - Source::KERNEL_HEADER);
        }
        _ => {
            fences::forget(base);
            session.remove(id)?;
        }
    }
    Ok(())
}

fn allocation_below(session: &Session, block: &Object) -> Option<ObjectId> {
    let (id, below) = session.objects.at(Layer::Coarse, block.base)?;
    (below.extent() == block.extent()).then_some(id)
}
