//! Every object that a kernel may legally touch, and which of them owns each address.
//!
//! Objects lie in three layers. Exact ones, such as a `hipMalloc` or a global, hide the coarse
//! allocations that they are part of, and those hide pinned ranges.

use std::collections::{BTreeMap, HashMap};
use std::ops::Range;

use hipsan_abi::info;
use hipsan_abi::table::{Class, Record};
use hipsan_host::Space;

use crate::process::Stack;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) struct ObjectId(pub(crate) u64);

#[derive(Clone, Debug)]
pub(crate) enum Kind {
    /// Host memory made visible to devices. Such ranges may overlap.
    Pinned,
    /// From an allocator that is not followed, or a loaded code object.
    Coarse,
    Allocation {
        space: Space,
        device: i32,
        allocated: Stack,
        freed: Option<Stack>,
    },
    Variable {
        module: u32,
        object: info::ObjectId,
    },
    /// The arena of a device heap.
    Heap,
}

#[derive(Clone, Debug)]
pub(crate) struct Object {
    pub(crate) base: u64,
    pub(crate) size: u64,
    pub(crate) red_zone: u64,
    pub(crate) kind: Kind,
}

impl Object {
    pub(crate) fn new(base: u64, size: u64, kind: Kind) -> Self {
        Self {
            base,
            size,
            red_zone: 0,
            kind,
        }
    }

    /// The addresses that it owns.
    pub(crate) fn extent(&self) -> Range<u64> {
        self.base
            ..self
                .base
                .saturating_add(self.size)
                .saturating_add(self.red_zone)
    }

    pub(crate) fn record(&self) -> Record {
        let class = match self.kind {
            Kind::Pinned | Kind::Coarse => Class::Coarse,
            Kind::Allocation { freed: Some(_), .. } => Class::Freed,
            Kind::Allocation { .. } | Kind::Variable { .. } => Class::Live,
            Kind::Heap => Class::Heap,
        };
        Record::new(self.base, self.size, class)
    }
}

#[derive(Default)]
pub(crate) struct Objects {
    all: HashMap<ObjectId, Object>,
    /// By base. The objects of one map do not overlap.
    exact: BTreeMap<u64, ObjectId>,
    coarse: BTreeMap<u64, ObjectId>,
    pinned: Vec<ObjectId>,
    count: u64,
}

impl Objects {
    pub(crate) fn get(&self, id: ObjectId) -> Option<&Object> {
        self.all.get(&id)
    }

    /// The caller must leave the object's extent and its layer as they are.
    pub(crate) fn get_mut(&mut self, id: ObjectId) -> Option<&mut Object> {
        self.all.get_mut(&id)
    }

    /// The lower layers first, and in each the older objects first.
    pub(crate) fn iter(&self) -> impl Iterator<Item = (ObjectId, &Object)> {
        let ids = self
            .pinned
            .iter()
            .chain(self.coarse.values())
            .chain(self.exact.values());
        ids.map(|id| (*id, &self.all[id]))
    }

    /// The objects of its own layer that `object` would overlap. They must be removed first.
    pub(crate) fn displaced_by(&self, object: &Object) -> Vec<ObjectId> {
        match object.kind {
            Kind::Pinned => Vec::new(),
            Kind::Coarse => self.overlapping(&self.coarse, object.extent()),
            _ => self.exact_in(object.extent()),
        }
    }

    pub(crate) fn insert(&mut self, object: Object) -> ObjectId {
        self.count += 1;
        let id = ObjectId(self.count);
        match object.kind {
            Kind::Pinned => self.pinned.push(id),
            Kind::Coarse => drop(self.coarse.insert(object.base, id)),
            _ => drop(self.exact.insert(object.base, id)),
        }
        self.all.insert(id, object);
        id
    }

    pub(crate) fn remove(&mut self, id: ObjectId) -> Option<Object> {
        let object = self.all.remove(&id)?;
        match object.kind {
            Kind::Pinned => self.pinned.retain(|&other| other != id),
            Kind::Coarse => drop(self.coarse.remove(&object.base)),
            _ => drop(self.exact.remove(&object.base)),
        }
        Some(object)
    }

    /// Ids are not used again even so, since the quarantine may still hold some.
    pub(crate) fn clear(&mut self) {
        *self = Self {
            count: self.count,
            ..Self::default()
        };
    }

    pub(crate) fn exact_in(&self, range: Range<u64>) -> Vec<ObjectId> {
        self.overlapping(&self.exact, range)
    }

    pub(crate) fn coarse_in(&self, range: Range<u64>) -> Vec<ObjectId> {
        self.overlapping(&self.coarse, range)
    }

    /// The topmost object that owns `address`.
    pub(crate) fn owner(&self, address: u64) -> Option<ObjectId> {
        let here = address..address.saturating_add(1);
        let pinned = || {
            self.pinned
                .iter()
                .copied()
                .rfind(|id| self.all[id].extent().contains(&address))
        };
        self.exact_in(here.clone())
            .pop()
            .or_else(|| self.coarse_in(here).pop())
            .or_else(pinned)
    }

    /// `range` cut into parts that each have one owner, or none.
    pub(crate) fn owners(&self, range: Range<u64>) -> Vec<(Range<u64>, Option<ObjectId>)> {
        let ids = [
            self.exact_in(range.clone()),
            self.coarse_in(range.clone()),
            self.pinned.clone(),
        ];
        let extents = ids.iter().flatten().map(|id| self.all[id].extent());
        let mut edges: Vec<_> = extents
            .flat_map(|extent| [extent.start, extent.end])
            .collect();
        edges.retain(|edge| range.contains(edge));
        edges.extend([range.start, range.end]);
        edges.sort_unstable();
        edges.dedup();
        edges
            .windows(2)
            .map(|pair| (pair[0]..pair[1], self.owner(pair[0])))
            .collect()
    }

    fn overlapping(&self, layer: &BTreeMap<u64, ObjectId>, range: Range<u64>) -> Vec<ObjectId> {
        let downwards = layer.range(..range.end).rev().map(|(_, &id)| id);
        downwards
            .take_while(|id| self.all[id].extent().end > range.start)
            .collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn exact_objects_hide_coarse_ones_and_those_hide_pinned_ranges() {
        let mut objects = Objects::default();
        let pinned = objects.insert(Object::new(0, 500, Kind::Pinned));
        let exact = objects.insert(Object {
            red_zone: 20,
            ..Object::new(200, 30, Kind::Heap)
        });
        let coarse = objects.insert(Object::new(100, 300, Kind::Coarse));
        let [pinned, exact, coarse] = [pinned, exact, coarse].map(Some);
        let parts = [
            (50..100, pinned),
            (100..200, coarse),
            (200..250, exact),
            (250..400, coarse),
        ];
        assert_eq!(objects.owners(50..400), parts);
        assert_eq!(
            objects.owners(450..600),
            [(450..500, pinned), (500..600, None)]
        );
        objects.remove(exact.unwrap());
        assert_eq!(objects.owners(200..250), [(200..250, coarse)]);
    }
}
