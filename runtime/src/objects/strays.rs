//! Names the object that an address outside all objects has strayed from, where no root is known.

use super::{Layer, Object, Objects, PAGE};

/// How far an index is taken to stray from an object that the kernel was given: half the distance
/// at which the emulator keeps allocations.
const REACH_OF_ARGUMENT: u64 = 2 << 30;
/// And from any other.
const REACH: u64 = 256 << 20;

impl Objects {
    /// The nearest of OpenMP's sections that a launch was given a biased pointer to, and that an index
    /// from that pointer may have missed. A root that lies outside its object cannot name it.
    pub(crate) fn section_missed(&self, address: u64, arguments: &[u8]) -> Option<&Object> {
        let is_missed = |object: &&Object| {
            let bias = object.section().map_or(0, |it| it.bias);
            let root = object.base.wrapping_sub(bias);
            bias > 0
                && !object.is_freed()
                && address.wrapping_sub(root) < bias + object.size + REACH
                && words(arguments).any(|it| it == root)
        };
        let missed = self.iter().map(|(_, object)| object).filter(is_missed);
        missed.min_by_key(|object| object.distance_to(address))
    }

    /// The object that follows the red zone that `address` is in, if that is the likelier one to have
    /// been meant than the zone's own, which starts at `base`.
    pub(crate) fn underflowed(&self, base: u64, address: u64, arguments: &[u8]) -> Option<&Object> {
        let before = self
            .get(self.owner(address)?)
            .filter(|it| it.base == base)?;
        let after = self.get(self.owner(before.extent().end)?)?;
        let is_passed = |object: &Object| words(arguments).any(|it| object.extent().contains(&it));
        let overflow = address.checked_sub(before.base + before.size)?;
        let is_likelier =
            after.base.wrapping_sub(address) < overflow && (is_passed(after) || !is_passed(before));
        (after.base == before.extent().end && is_likelier).then_some(after)
    }

    /// `arguments` is the launch's block of them. `None` if the pointer itself looks wild.
    pub(crate) fn strayed_from(&self, address: u64, arguments: &[u8]) -> Option<&Object> {
        let distance = |object: &&Object| object.distance_to(address);
        // What HIP has allocated for itself has no stack.
        let passed = words(arguments).filter_map(|word| self.get(self.owner(word)?));
        let passed = passed.filter(|it| !it.allocated.addresses.is_empty());
        if let Some(large) = passed.clone().find(|it| has_wrapped(it, address)) {
            return Some(large);
        }
        let passed = passed.filter(|it| distance(it) < REACH_OF_ARGUMENT);
        let around = address.saturating_sub(REACH)..address.saturating_add(REACH);
        let others = self.within(Layer::Exact, around).into_iter();
        let nearest = others.filter_map(|id| self.get(id)).min_by_key(distance);
        let blamed = (nearest.filter(|it| distance(it) < PAGE))
            .or(passed.min_by_key(distance))
            .or(nearest)?;
        let is_nearer = |word: u64| address.wrapping_sub(word) < distance(&blamed);
        let has_wild_argument =
            words(arguments).any(|word| is_nearer(word) && self.owner(word).is_none());
        (distance(&blamed) < PAGE || !has_wild_argument).then_some(blamed)
    }
}

/// Whether an element of the object lies at `address` if its index is cut to 32 bits with a sign.
fn has_wrapped(object: &Object, address: u64) -> bool {
    [1, 2, 4, 8, 16].into_iter().any(|element: u64| {
        let meant = address
            .wrapping_sub(object.base)
            .wrapping_add(element << 32);
        address < object.base && (element << 31..object.size).contains(&meant)
    })
}

fn words(arguments: &[u8]) -> impl Iterator<Item = u64> + Clone {
    arguments
        .as_chunks()
        .0
        .iter()
        .copied()
        .map(u64::from_le_bytes)
}

#[cfg(test)]
mod tests {
    use hipsan_host::Space;

    use super::*;
    use crate::objects::{Block, Kind, Source};

    #[test]
    fn an_address_is_blamed_on_a_near_object_unless_its_pointer_was_wild() {
        const FIRST: u64 = 1 << 40;
        const SECOND: u64 = FIRST + (1 << 20);
        let mut objects = Objects::default();
        for base in [FIRST, SECOND] {
            let kind = Kind::Block(Block::new(Source::Direct, Space::Device, 0));
            objects.insert(Object {
                allocated: crate::stack::capture_stack(),
                ..Object::new(base, 100, kind)
            });
        }
        let blamed = |address, argument: u64| {
            let object = objects.strayed_from(address, &argument.to_le_bytes());
            object.map(|object| object.base)
        };
        assert_eq!(blamed(FIRST - 50_000, 0), Some(FIRST));
        assert_eq!(blamed(SECOND - 50_000, 0), Some(SECOND));
        assert_eq!(blamed(SECOND - 50_000, FIRST + 8), Some(FIRST));
        assert_eq!(blamed(SECOND - 4, FIRST), Some(SECOND));
        assert_eq!(blamed(SECOND + (1 << 30), SECOND), Some(SECOND));
        assert_eq!(blamed(SECOND + (1 << 30), 0), None);
        // A pointer to the host's memory, and one that is biased by an element.
        assert_eq!(blamed(FIRST - 50_000, FIRST - 50_016), None);
        assert_eq!(blamed(FIRST - 4, FIRST - 4), Some(FIRST));
    }

    #[test]
    fn an_index_that_has_wrapped_is_blamed_on_the_array_that_is_large_enough() {
        const BASE: u64 = 1 << 40;
        let array = |size| Object::new(BASE, size, Kind::Coarse);
        let first_wrapped_float = BASE - (4 << 31);
        assert!(has_wrapped(&array((4 << 31) + 4), first_wrapped_float));
        assert!(!has_wrapped(&array(4 << 31), first_wrapped_float));
        assert!(!has_wrapped(&array((4 << 31) + 4), first_wrapped_float - 4));
    }
}
