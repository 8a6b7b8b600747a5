//! A set of ranges that may overlap, in which the newest owns an address.

use std::collections::BTreeMap;
use std::ops::Range;

use super::ObjectId;

#[derive(Default)]
pub(super) struct Overlapping {
    /// For each address at which it changes, the objects that cover it, oldest first.
    edges: BTreeMap<u64, Vec<ObjectId>>,
}

impl Overlapping {
    pub(super) fn insert(&mut self, range: Range<u64>, id: ObjectId) {
        self.change(range, |covering| covering.push(id));
    }

    pub(super) fn remove(&mut self, range: Range<u64>, id: ObjectId) {
        self.change(range, |covering| covering.retain(|&other| other != id));
    }

    pub(super) fn owner(&self, address: u64) -> Option<ObjectId> {
        self.covering(address).last().copied()
    }

    pub(super) fn edges_in(&self, range: Range<u64>) -> impl DoubleEndedIterator<Item = u64> {
        self.edges.range(range).map(|(&edge, _)| edge)
    }

    fn covering(&self, address: u64) -> &[ObjectId] {
        let below = self.edges.range(..=address).next_back();
        below.map_or(&[], |(_, covering)| covering)
    }

    fn change(&mut self, range: Range<u64>, change: impl Fn(&mut Vec<ObjectId>)) {
        let ends = [range.start, range.end];
        for end in ends {
            self.edges.insert(end, self.covering(end).to_vec());
        }
        self.edges
            .range_mut(range)
            .for_each(|(_, covering)| change(covering));
        for end in ends {
            let before = end.checked_sub(1).map_or(&[][..], |at| self.covering(at));
            if self.covering(end) == before {
                self.edges.remove(&end);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn the_newest_range_owns_an_address_and_nothing_is_left_behind(
            ranges in prop::collection::vec((0..20u64, 0..8u64), 1..8),
            removed_first in any::<prop::sample::Index>(),
        ) {
            let mut live: Vec<_> = (0..)
                .zip(ranges)
                .map(|(id, (start, size))| (start..start + size, ObjectId(id)))
                .collect();
            let mut set = Overlapping::default();
            live.iter().for_each(|(range, id)| set.insert(range.clone(), *id));
            while !live.is_empty() {
                for address in 0..30 {
                    let newest = live.iter().rfind(|(range, _)| range.contains(&address));
                    prop_assert_eq!(set.owner(address), newest.map(|&(_, id)| id));
                }
                let (range, id) = live.remove(removed_first.index(live.len()));
                set.remove(range, id);
            }
            prop_assert!(set.edges.is_empty());
        }
    }
}
