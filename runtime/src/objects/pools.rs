//! Notices an allocation that the program uses as a pool without marking its blocks.

use std::collections::{BTreeMap, BTreeSet};

use super::{Layer, ObjectId, Objects};

const MIN_BYTES: u64 = 1 << 20;
/// More than a program needs that only cuts an array into halves or planes.
const MIN_POINTERS: usize = 16;
/// The newest allocations are given up beyond so many, since a pool is made early.
const MAX_WATCHED: usize = 64;

#[derive(Default)]
pub(crate) struct PoolWatch {
    inner_pointers: BTreeMap<ObjectId, BTreeSet<u64>>,
    /// The size of the first pool that was noticed.
    pub(crate) noticed: Option<u64>,
}

impl PoolWatch {
    /// Call it with the pointers that a kernel is given.
    pub(crate) fn note(&mut self, objects: &Objects, pointers: impl Iterator<Item = u64>) {
        for pointer in pointers {
            if self.noticed.is_some() {
                return;
            }
            let owner = objects.owner(pointer);
            let Some((id, object)) = owner.and_then(|id| Some((id, objects.get(id)?))) else {
                continue;
            };
            if object.size < MIN_BYTES
                || pointer == object.base
                || Layer::of(object) == Some(Layer::Marked)
            {
                continue;
            }
            let seen = self.inner_pointers.entry(id).or_default();
            if seen.insert(pointer) && seen.len() == MIN_POINTERS {
                self.noticed = Some(object.size);
            }
            if self.inner_pointers.len() > MAX_WATCHED {
                let is_live = |id| objects.get(id).is_some_and(|it| !it.is_freed());
                self.inner_pointers.retain(|&id, _| is_live(id));
            }
            if self.inner_pointers.len() > MAX_WATCHED {
                self.inner_pointers.pop_last();
            }
        }
    }
}
