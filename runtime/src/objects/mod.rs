//! Every object that a kernel may legally touch, and which of them owns each address.
//!
//! Objects lie in four layers. Blocks that the program has marked hide the exact objects that they
//! are part of, such as a `hipMalloc`. Those hide coarse allocations, and those hide pinned ranges and zones.

mod bounds;
mod object;
mod overlapping;
mod pools;
mod strays;

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use rustc_hash::FxHashMap;

pub(crate) use self::bounds::Bounds;
#[cfg(not(feature = "cuda"))]
pub(crate) use self::object::Section;
pub(crate) use self::object::{Block, Kind, Life, Object, PAGE, Source};
use self::overlapping::Overlapping;
pub(crate) use self::pools::PoolWatch;

/// Each allocation and each free makes several such lists, which are seldom long.
pub(crate) type Few<T> = smallvec::SmallVec<[T; 4]>;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) struct ObjectId(pub(crate) u64);

/// The layers whose objects do not overlap, from the bottom. Pinned ranges lie below them all.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Layer {
    Coarse,
    Exact,
    Marked,
}

impl Layer {
    const ALL: [Self; 3] = [Self::Coarse, Self::Exact, Self::Marked];

    fn of(object: &Object) -> Option<Self> {
        match object.kind {
            Kind::Pinned | Kind::Zone => None,
            Kind::Coarse | Kind::Mapped => Some(Self::Coarse),
            _ if object.source() == Some(Source::Marked) => Some(Self::Marked),
            _ => Some(Self::Exact),
        }
    }
}

/// The bytes in the pages that live, padded blocks take.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Usage {
    /// What they would take without red zones.
    pub(crate) own: u64,
    /// What their red zones add to that.
    pub(crate) red_zones: u64,
}

#[derive(Default)]
pub(crate) struct Objects {
    all: FxHashMap<ObjectId, Object>,
    /// Each by base.
    layers: [BTreeMap<u64, ObjectId>; Layer::ALL.len()],
    pinned: Overlapping,
    usage: Usage,
    count: u64,
}

impl Objects {
    pub(crate) fn get(&self, id: ObjectId) -> Option<&Object> {
        self.all.get(&id)
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = (ObjectId, &Object)> {
        self.all.iter().map(|(&id, object)| (id, object))
    }

    pub(crate) fn usage(&self) -> Usage {
        self.usage
    }

    pub(crate) fn set_name(&mut self, id: ObjectId, name: Option<Arc<str>>) {
        self.all.entry(id).and_modify(|object| object.name = name);
    }

    pub(crate) fn set_source(&mut self, id: ObjectId, source: Source) {
        if let Some(Kind::Block(block)) = self.all.get_mut(&id).map(|object| &mut object.kind) {
            block.source = source;
        }
    }

    pub(crate) fn set_life(&mut self, id: ObjectId, life: Life) {
        let Some(object) = self.all.get_mut(&id) else {
            return;
        };
        self.usage.count(object, u64::wrapping_sub);
        if let Kind::Block(block) = &mut object.kind {
            block.life = life;
        }
        self.usage.count(object, u64::wrapping_add);
    }

    /// The objects of its own layer that `object` would overlap. They must be removed first.
    pub(crate) fn displaced_by(&self, object: &Object) -> Few<ObjectId> {
        Layer::of(object).map_or(Few::new(), |layer| self.within(layer, object.extent()))
    }

    /// The objects of higher layers that lie in `object`'s memory.
    pub(crate) fn resting_on(&self, object: &Object) -> Few<ObjectId> {
        let above = Layer::ALL
            .into_iter()
            .filter(|&layer| match Layer::of(object) {
                Some(own) => layer > own,
                // Another pin, or an allocation, may well cover the same addresses.
                None => layer == Layer::Marked && self.below_marks(object.base).is_none(),
            });
        above
            .flat_map(|layer| self.within(layer, object.extent()))
            .collect()
    }

    pub(crate) fn insert(&mut self, object: Object) -> ObjectId {
        self.count += 1;
        let id = ObjectId(self.count);
        match Layer::of(&object) {
            Some(layer) => drop(self.layers[layer as usize].insert(object.base, id)),
            None => self.pinned.insert(object.extent(), id),
        }
        self.usage.count(&object, u64::wrapping_add);
        self.all.insert(id, object);
        id
    }

    pub(crate) fn remove(&mut self, id: ObjectId) -> Option<Object> {
        let object = self.all.remove(&id)?;
        match Layer::of(&object) {
            Some(layer) => drop(self.layers[layer as usize].remove(&object.base)),
            None => self.pinned.remove(object.extent(), id),
        }
        self.usage.count(&object, u64::wrapping_sub);
        Some(object)
    }

    /// Ids are not used again even so, since the quarantine may still hold some.
    pub(crate) fn clear(&mut self) {
        *self = Self {
            count: self.count,
            ..Self::default()
        };
    }

    /// The objects of one layer that overlap `range`, from the highest address down.
    pub(crate) fn within(&self, layer: Layer, range: Range<u64>) -> Few<ObjectId> {
        let downwards = self.layers[layer as usize].range(..range.end).rev();
        downwards
            .map(|(_, &id)| id)
            .take_while(|id| self.all[id].extent().end > range.start)
            .collect()
    }

    /// The object of one layer that owns `address`.
    pub(crate) fn at(&self, layer: Layer, address: u64) -> Option<(ObjectId, &Object)> {
        let by_base = &self.layers[layer as usize];
        // Most questions are about a base, which is quicker to find than a range.
        let below = || by_base.range(..address).next_back().map(|it| it.1);
        let &id = by_base.get(&address).or_else(below)?;
        let object = &self.all[&id];
        object.extent().contains(&address).then_some((id, object))
    }

    /// The topmost object that owns `address`.
    pub(crate) fn owner(&self, address: u64) -> Option<ObjectId> {
        let marked = self.at(Layer::Marked, address).map(|(id, _)| id);
        marked.or_else(|| self.below_marks(address))
    }

    /// The same, as if the program had marked no blocks.
    pub(crate) fn below_marks(&self, address: u64) -> Option<ObjectId> {
        let found = self
            .at(Layer::Exact, address)
            .or_else(|| self.at(Layer::Coarse, address));
        found
            .map(|(id, _)| id)
            .or_else(|| self.pinned.owner(address))
    }

    /// `range` cut into parts that each have one owner, or none.
    pub(crate) fn owners(&self, range: Range<u64>) -> Few<(Range<u64>, Option<ObjectId>)> {
        let ids = Layer::ALL.map(|layer| self.within(layer, range.clone()));
        let extents = ids.iter().flatten().map(|id| self.all[id].extent());
        let mut edges: Few<_> = extents
            .flat_map(|extent| [extent.start, extent.end])
            .filter(|edge| range.contains(edge))
            .chain(self.pinned.edges_in(range.clone()))
            .chain([range.start, range.end])
            .collect();
        edges.sort_unstable();
        edges.dedup();
        let among = |layer: &Few<ObjectId>, address| {
            let &id = layer.get(layer.partition_point(|id| self.all[id].base > address))?;
            self.all[&id].extent().contains(&address).then_some(id)
        };
        let owner = |address| {
            let topmost = ids.iter().rev().find_map(|layer| among(layer, address));
            topmost.or_else(|| self.pinned.owner(address))
        };
        edges
            .windows(2)
            .map(|pair| (pair[0]..pair[1], owner(pair[0])))
            .collect()
    }
}

impl Usage {
    fn count(&mut self, object: &Object, apply: fn(u64, u64) -> u64) {
        if object.block().is_some_and(Block::is_quarantinable) && !object.is_freed() {
            let own = object.size.next_multiple_of(PAGE);
            self.own = apply(self.own, own);
            self.red_zones = apply(self.red_zones, object.footprint() - own);
        }
    }
}

#[cfg(test)]
mod tests {
    use hipsan_host::Space;
    use proptest::prelude::*;

    use super::*;
    use crate::stack::Stack;

    fn block(source: Source, base: u64, size: u64, red_zone: u64) -> Object {
        let kind = Kind::Block(Block::new(source, Space::Device, 0));
        Object {
            red_zone,
            ..Object::new(base, size, kind)
        }
    }

    #[test]
    fn each_layer_hides_those_below() {
        let mut objects = Objects::default();
        let pinned = objects.insert(Object::new(0, 500, Kind::Pinned));
        let marked = objects.insert(block(Source::Marked, 210, 5, 5));
        let exact = objects.insert(block(Source::Direct, 200, 30, 20));
        let coarse = objects.insert(Object::new(100, 300, Kind::Coarse));
        let coarse_object = objects.get(coarse).unwrap();
        assert_eq!(objects.resting_on(coarse_object)[..], [exact, marked]);
        let [pinned, marked, exact, coarse] = [pinned, marked, exact, coarse].map(Some);
        let parts = [
            (50..100, pinned),
            (100..200, coarse),
            (200..210, exact),
            (210..220, marked),
            (220..250, exact),
            (250..400, coarse),
        ];
        assert_eq!(objects.owners(50..400)[..], parts);
        assert_eq!(
            objects.owners(450..600)[..],
            [(450..500, pinned), (500..600, None)]
        );
        objects.remove(exact.unwrap());
        assert_eq!(objects.owners(220..250)[..], [(220..250, coarse)]);
    }

    proptest! {
        #[test]
        fn each_address_belongs_to_the_topmost_object_that_holds_it(
            wanted in prop::collection::vec((0..3, 0..100u64, 1..20u64), 0..30),
            (start, length) in (0..120u64, 1..120u64),
        ) {
            let (mut objects, mut model) = (Objects::default(), Vec::new());
            for (layer, base, size) in wanted {
                let object = match layer {
                    0 => Object::new(base, size, Kind::Coarse),
                    1 => block(Source::Direct, base, size, 0),
                    _ => block(Source::Marked, base, size, 0),
                };
                if objects.displaced_by(&object).is_empty() {
                    model.push((layer, objects.insert(object), base..base + size));
                }
            }
            let parts = objects.owners(start..start + length);
            prop_assert!(parts.iter().flat_map(|it| it.0.clone()).eq(start..start + length));
            for (part, owner) in parts {
                for address in part {
                    let holders = model.iter().filter(|it| it.2.contains(&address));
                    let topmost = holders.max_by_key(|it| it.0).map(|it| it.1);
                    prop_assert_eq!((owner, objects.owner(address)), (topmost, topmost));
                }
            }
        }
    }

    #[test]
    fn usage_counts_the_pages_of_live_blocks() {
        let mut objects = Objects::default();
        let whole_page = objects.insert(block(Source::Direct, 1 << 20, PAGE, 256));
        let small = objects.insert(block(Source::Direct, 2 << 20, 100, 412));
        let usage = |own, red_zones| Usage { own, red_zones };
        assert_eq!(objects.usage(), usage(2 * PAGE, PAGE));
        objects.set_life(whole_page, Life::Freed(Stack::default()));
        assert_eq!(objects.usage(), usage(PAGE, 0));
        objects.remove(whole_page);
        objects.remove(small);
        assert_eq!(objects.usage(), usage(0, 0));
    }
}
