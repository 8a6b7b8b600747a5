//! Lists the unseen allocations that end just before one of our blocks.
//!
//! What lies before a block counts as its red zone, unless it is an object. So `last[-1]` would be
//! an underflow of the next block, if a library had allocated what `last` is the end of.
//!
//! Only memory that the program has given to a kernel or to a copy counts. An underflow into what a
//! library keeps to itself is still found.

use std::collections::BTreeSet;
use std::ops::Range;

use anyhow::Result;
use hipsan_abi::table::RED_ZONE_BEFORE;

use crate::objects::{Kind, Layer, Object};
use crate::process::with_registry;
use crate::session::Session;

/// Call it with the pointers of a launch or a copy. The driver is asked only about unseen memory.
pub(super) fn note(session: &mut Session, pointers: impl IntoIterator<Item = u64>) -> Result<()> {
    let mut blocks = BTreeSet::new();
    for pointer in pointers {
        if let Some((_, block)) = session.objects.at(Layer::Exact, pointer) {
            blocks.insert(block.base);
        } else if let Some(unseen) = unseen_at(session, pointer) {
            with_registry(|it| it.nvidia.unseen_ends.insert(unseen.end));
            list(session, unseen)?;
        }
    }
    blocks
        .into_iter()
        .try_for_each(|base| look_before(session, base))
}

/// Unseen memory is also freed unseen, so the driver has to confirm it each time.
pub(super) fn look_before(session: &mut Session, base: u64) -> Result<()> {
    let near = base.saturating_sub(RED_ZONE_BEFORE)..=base;
    let ends = with_registry(|it| Vec::from_iter(it.nvidia.unseen_ends.range(near).copied()));
    for end in ends {
        match unseen_at(session, end - 1).filter(|it| it.end == end) {
            Some(unseen) => list(session, unseen)?,
            None => {
                with_registry(|it| it.nvidia.unseen_ends.remove(&end));
                let listed = session.objects.at(Layer::Coarse, end - 1);
                let stale = listed.filter(|(_, it)| it.extent().end == end);
                session.replace(stale.map(|(id, _)| id), Vec::new())?;
            }
        }
    }
    Ok(())
}

fn unseen_at(session: &Session, address: u64) -> Option<Range<u64>> {
    let range = crate::cuda::allocation_at(address)?;
    let is_ours = !session
        .objects
        .within(Layer::Exact, range.clone())
        .is_empty()
        || session.devices().any(|(_, it)| it.memory.gave(range.start));
    (!is_ours).then_some(range)
}

fn list(session: &mut Session, unseen: Range<u64>) -> Result<()> {
    let objects = &session.objects;
    let after = unseen.end..unseen.end.saturating_add(RED_ZONE_BEFORE);
    let listed = objects.at(Layer::Coarse, unseen.start);
    if objects.within(Layer::Exact, after).is_empty()
        || listed.is_some_and(|(_, it)| it.extent() == unseen)
    {
        return Ok(());
    }
    let object = Object::new(unseen.start, unseen.end - unseen.start, Kind::Coarse);
    session.replace(objects.displaced_by(&object), vec![object])
}
