//! Holds freed blocks back from the vendor's allocator, so that their addresses stay unused.

use std::collections::VecDeque;

use anyhow::Result;

use crate::objects::{Block, Kind, Layer, Life, Object, ObjectId, Source};
use crate::process::with_session;
use crate::session::Session;
use crate::stack::Stack;
use crate::vendor::{Stream, Vendor};

#[derive(Default)]
pub(crate) struct Quarantine {
    /// Each oldest first. Only pools take blocks back without waiting for the device.
    direct: VecDeque<Held>,
    pooled: VecDeque<Held>,
    /// How many blocks have ever come in.
    arrivals: u64,
    bytes: u64,
    /// The bytes of the blocks whose frees wait in streams.
    pub(super) on_their_way: u64,
}

struct Held {
    id: ObjectId,
    bytes: u64,
    arrival: u64,
}

impl Quarantine {
    fn take_oldest(&mut self, only_pooled: bool) -> Option<ObjectId> {
        let age = |queue: &VecDeque<Held>| queue.front().map_or(u64::MAX, |held| held.arrival);
        let held = if only_pooled || age(&self.pooled) < age(&self.direct) {
            self.pooled.pop_front()
        } else {
            self.direct.pop_front()
        }?;
        self.bytes -= held.bytes;
        Some(held.id)
    }
}

/// From now on, kernels that use the block are reported.
pub(super) fn admit(session: &mut Session, id: ObjectId, freed: Stack) -> Result<()> {
    session.set_life(id, Life::Freed(freed))?;
    let Some(object) = session.objects.get(id) else {
        return Ok(());
    };
    let quarantine = &mut session.quarantine;
    let queue = match object.source() {
        Some(Source::Direct | Source::Reset) => &mut quarantine.direct,
        Some(Source::Pool(_)) => &mut quarantine.pooled,
        _ => return Ok(()),
    };
    quarantine.arrivals += 1;
    quarantine.bytes += object.footprint();
    queue.push_back(Held {
        id,
        bytes: object.footprint(),
        arrival: quarantine.arrivals,
    });
    Ok(())
}

/// Takes in the live block at `base`, if there is one, whose whole allocation a reset is freeing.
pub(crate) fn admit_after_reset(session: &mut Session, base: u64, freed: Stack) -> Result<bool> {
    let Some((old, object)) = session.objects.at(Layer::Exact, base) else {
        return Ok(false);
    };
    let is_live = object.base == base && !object.is_freed();
    let Some(block) = object.block().filter(|it| is_live && it.is_quarantinable()) else {
        return Ok(false);
    };
    let kind = Kind::Block(Block::new(Source::Reset, block.space, block.device));
    let new = Object {
        kind,
        ..object.clone()
    };
    session.replace(vec![old], vec![new])?;
    let new = session.objects.below_marks(base);
    new.map_or(Ok(false), |new| admit(session, new, freed).map(|()| true))
}

/// Really frees the oldest blocks until the quarantine is within its limit. With a stream, only
/// those that can be freed in its order.
pub(crate) fn trim<V: Vendor>(stream: Option<Stream>) {
    let evicted = with_session(|session| {
        let limit = session.options.quarantine;
        let room = limit.saturating_sub(session.quarantine.on_their_way);
        evict(session, room, stream.is_some())
    });
    release::<V>(&evicted, stream);
}

/// Really frees every block, or every block of a pool. Says if there were any.
pub(crate) fn empty<V: Vendor>(only_pooled: bool) -> bool {
    let evicted = with_session(|session| evict(session, 0, only_pooled));
    release::<V>(&evicted, None);
    !evicted.is_empty()
}

fn release<V: Vendor>(blocks: &[(u64, Block)], stream: Option<Stream>) {
    for (base, block) in blocks {
        V::release(*base, block, stream);
    }
}

fn evict(session: &mut Session, limit: u64, only_pooled: bool) -> Result<Vec<(u64, Block)>> {
    let mut evicted = Vec::new();
    while session.quarantine.bytes > limit
        && let Some(id) = session.quarantine.take_oldest(only_pooled)
    {
        // The block is gone already if the device was reset.
        if let Some(object) = session.objects.get(id)
            && let Some(block) = object.block()
        {
            evicted.push((object.base, block.clone()));
            // The memory below is about to go too, and one change of the tables does for both.
            let goes_too = |below: &Object| match block.source {
                Source::Direct => below.extent() == object.extent(),
                source => source == Source::Reset,
            };
            let below = session.objects.at(Layer::Coarse, object.base);
            let below = below.filter(|(_, below)| goes_too(below));
            session.remove(below.map_or(id, |(below, _)| below))?;
        }
    }
    Ok(evicted)
}
