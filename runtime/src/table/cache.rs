//! Writes one device's base cache.
//!
//! A slot holds the start of an object, or a *seed*: a pointer into an object that a kernel was
//! given or that was copied to the device, with the room ahead of it. A seed saves each wave a walk of the table.

use std::collections::BTreeMap;
use std::ops::Range;

use anyhow::Result;
use hipsan_abi::table::{CACHE_ALIGNMENT, CacheEntry, Class, Record, cache_offset};
use rustc_hash::{FxHashMap, FxHashSet};

use super::Table;
use crate::memory::DeviceMemory;
use crate::objects::ObjectId;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Occupant {
    Start(ObjectId),
    Seed(u64),
}

/// What the device's cache holds.
#[derive(Default)]
pub(super) struct Cached {
    slots: FxHashMap<u32, Occupant>,
    /// The room ahead of each.
    seeds: BTreeMap<u64, u64>,
}

impl Table {
    /// Has the cache answer for the object's start, or else not for any object that starts there.
    pub(crate) fn cache_start(
        &mut self,
        memory: &dyn DeviceMemory,
        id: ObjectId,
        record: Record,
    ) -> Result<()> {
        let (base, size) = (record.base, record.size());
        let is_cacheable = matches!(record.class(), Class::Live | Class::Coarse)
            && base.is_multiple_of(CACHE_ALIGNMENT);
        let new = is_cacheable.then_some((Occupant::Start(id), CacheEntry::new(base, size)));
        let changed = self.set_slot(cache_offset(base), new);
        self.host_copy.send(memory, changed.as_slice())
    }

    pub(super) fn uncache_start(
        &mut self,
        memory: &dyn DeviceMemory,
        id: ObjectId,
        base: u64,
    ) -> Result<()> {
        let slot = cache_offset(base);
        if self.cached.slots.get(&slot) != Some(&Occupant::Start(id)) {
            return Ok(());
        }
        let changed = self.set_slot(slot, None);
        self.host_copy.send(memory, changed.as_slice())
    }

    /// Has the cache answer for those of one launch's `pointers` that have `room` ahead of them. A seed
    /// displaces no start, nor a seed of the same launch, which would cost two writes each time.
    pub(crate) fn seed(
        &mut self,
        memory: &dyn DeviceMemory,
        pointers: impl Iterator<Item = u64>,
        room: impl Fn(u64) -> u64,
    ) -> Result<()> {
        let aligned = Vec::from_iter(pointers.filter(|it| it.is_multiple_of(CACHE_ALIGNMENT)));
        let own = FxHashSet::from_iter(aligned.iter().copied());
        let mut changed = Vec::new();
        for base in aligned {
            let slot = cache_offset(base);
            let is_taken = self.cached.slots.get(&slot).is_some_and(|it| match it {
                Occupant::Start(_) => true,
                Occupant::Seed(old) => own.contains(old),
            });
            let size = if is_taken { 0 } else { room(base) };
            if size > 0 {
                let new = (Occupant::Seed(base), CacheEntry::new(base, size));
                changed.extend(self.set_slot(slot, Some(new)));
                self.cached.seeds.insert(base, size);
            }
        }
        self.host_copy.send(memory, &changed)
    }

    /// Takes out the seeds in `range` that no longer have their room.
    pub(crate) fn weed(
        &mut self,
        memory: &dyn DeviceMemory,
        range: Range<u64>,
        room: impl Fn(u64) -> u64,
    ) -> Result<()> {
        let seeds = self.cached.seeds.range(range);
        let stale = seeds.filter(|&(&pointer, &old)| room(pointer) != old);
        let slots = Vec::from_iter(stale.map(|(&pointer, _)| cache_offset(pointer)));
        let changed = Vec::from_iter(slots.into_iter().filter_map(|it| self.set_slot(it, None)));
        self.host_copy.send(memory, &changed)
    }

    /// Changes the host's copy. Returns the addresses that the device has yet to be sent.
    fn set_slot(&mut self, slot: u32, new: Option<(Occupant, CacheEntry)>) -> Option<Range<u64>> {
        let old = match new {
            Some((occupant, _)) => self.cached.slots.insert(slot, occupant),
            None => self.cached.slots.remove(&slot),
        };
        if let Some(Occupant::Seed(pointer)) = old {
            self.cached.seeds.remove(&pointer);
        }
        let words = new.map(|(_, entry)| entry).unwrap_or_default().words();
        let address = self.cache + u64::from(slot);
        (old.is_some() || new.is_some()).then(|| self.host_copy.change(address, &words))
    }
}
