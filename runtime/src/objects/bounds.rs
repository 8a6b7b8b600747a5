//! The addresses that a kernel may reach through a pointer without asking device-lib.
//!
//! They are those of the pointer's object. A biased pointer, such as `array - first`, lies outside
//! its object, which is then guessed. The verdict lets such a pointer reach any live object, so a
//! wrong guess costs only time.

use std::ops::Range;

use hipsan_abi::finding::{NULL_PAGES, is_near_stand_in};
use hipsan_abi::state::Binding;
use hipsan_abi::table::Class;

use super::{Object, Objects};

/// How many freed objects a guess looks past.
const MAX_SKIPPED: usize = 8;
/// Pointers are mostly biased downwards, so an object below has to be this many times nearer.
const ODDS_OF_ABOVE: u64 = 16;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Bounds {
    pub(crate) addresses: Range<u64>,
    /// They hold for as long as the objects that own these addresses stay as they are.
    pub(crate) grounds: Range<u64>,
}

impl Objects {
    /// `binding` is that of the kernel's module.
    pub(crate) fn bounds(&self, pointer: u64, binding: &Binding) -> Bounds {
        if pointer < NULL_PAGES || is_near_stand_in(pointer) {
            return Bounds::default();
        }
        let own = |addresses| Bounds {
            addresses,
            grounds: pointer..pointer.saturating_add(1),
        };
        let Some(owner) = self.owner(pointer).and_then(|id| self.get(id)) else {
            return match binding.any_address_is_legal {
                0 => self.guess(pointer).unwrap_or_default(),
                _ => own(0..i64::MAX as u64),
            };
        };
        let is_inside = pointer - owner.base <= owner.size;
        if is_inside && is_usable(owner) {
            return own(owner.base..owner.base.saturating_add(owner.size));
        }
        // From such a root, the verdict takes an access to another object for a jump.
        let is_suspect = pointer == owner.base || is_inside && binding.records_every_jump != 0;
        match is_suspect || owner.record().class() == Class::Heap {
            true => Bounds::default(),
            false => self.guess(pointer).unwrap_or_default(),
        }
    }

    /// The bytes from `pointer` to the end of the object that it lies in. It guesses nothing.
    pub(crate) fn room(&self, pointer: u64) -> u64 {
        let owner = self.owner(pointer).and_then(|id| self.get(id));
        let owner = owner.filter(|owner| is_usable(owner));
        owner.map_or(0, |owner| owner.size.saturating_sub(pointer - owner.base))
    }

    fn guess(&self, pointer: u64) -> Option<Bounds> {
        let starts = std::iter::successors(self.start_above(pointer), |&it| self.start_above(it));
        let above = starts.take(MAX_SKIPPED + 1).find_map(|it| self.front(it));
        let below = self.start_below(pointer).and_then(|it| self.front(it));
        let distance = |front: &Range<u64>| match front.start.checked_sub(pointer) {
            Some(ahead) => ahead,
            None => (pointer.saturating_sub(front.end)).saturating_mul(ODDS_OF_ABOVE),
        };
        let addresses = above.into_iter().chain(below).min_by_key(distance)?;
        let grounds = pointer.min(addresses.start)..pointer.saturating_add(1).max(addresses.end);
        Some(Bounds { addresses, grounds })
    }

    /// The usable object that starts here, up to where another may hide it.
    fn front(&self, start: u64) -> Option<Range<u64>> {
        let object = self.get(self.owner(start)?)?;
        let end = start.saturating_add(object.size);
        (object.base == start && is_usable(object))
            .then(|| start..self.start_above(start).map_or(end, |next| next.min(end)))
    }

    fn start_above(&self, address: u64) -> Option<u64> {
        let after = address.checked_add(1)?;
        let layers = self.layers.iter();
        let starts = layers.filter_map(|layer| Some(*layer.range(after..).next()?.0));
        let pinned = self.pinned.edges_in(after..u64::MAX).next();
        starts.chain(pinned).min()
    }

    fn start_below(&self, address: u64) -> Option<u64> {
        let layers = self.layers.iter();
        let starts = layers.filter_map(|layer| Some(*layer.range(..address).next_back()?.0));
        let pinned = self.pinned.edges_in(0..address).next_back();
        starts.chain(pinned).max()
    }
}

/// A block whose free waits in a stream may be gone when the kernel starts.
fn is_usable(object: &Object) -> bool {
    matches!(object.record().class(), Class::Live | Class::Coarse) && !object.is_freed()
}

#[cfg(test)]
mod tests {
    use hipsan_abi::finding::Fault;
    use hipsan_device_lib::judge::{Memory, Root, judge};
    use hipsan_device_lib::object::{Object as Seen, State};
    use hipsan_host::Space;
    use proptest::prelude::*;

    use super::*;
    use crate::objects::{Block, Kind, Life, Source};
    use crate::stack::Stack;

    const FIRST: u64 = 1 << 20;
    /// The made-up objects start within this many bytes.
    const SPAN: u64 = 64;

    /// What device-lib would find in a table of these objects.
    struct Table<'a>(&'a Objects, Binding);

    impl Memory for Table<'_> {
        fn owner(&self, address: u64) -> Seen {
            let owner = self.0.owner(address).and_then(|id| self.0.get(id));
            let record = owner.map(Object::record);
            let record = record.filter(|it| it.class() != Class::Heap);
            record.map_or(Seen::NONE, Seen::from)
        }

        fn coarse_end(&self, address: u64) -> Option<u64> {
            let owner = self.owner(address);
            (owner.state == State::Coarse).then_some(owner.base + owner.size)
        }

        fn unowned(&self, _: u64) -> Option<Fault> {
            Some(Fault::Wild)
        }

        fn is_own_image(&self, _: Seen) -> bool {
            false
        }

        fn records_every_jump(&self) -> bool {
            self.1.records_every_jump != 0
        }
    }

    fn block(source: Source, life: Life, base: u64, size: u64, red_zone: u64) -> Object {
        let block = Block {
            life,
            ..Block::new(source, Space::Device, 0)
        };
        Object {
            red_zone,
            ..Object::new(base, size, Kind::Block(block))
        }
    }

    fn any_object() -> impl Strategy<Value = Object> {
        let shape = (FIRST..FIRST + SPAN, 1..24u64, 0..6u64);
        (shape, 0..9, 0..4).prop_map(|((base, size, red_zone), kind, life)| {
            let life = match life {
                0 => Life::Freed(Stack::default()),
                1 => Life::Freeing(Stack::default()),
                _ => Life::Live,
            };
            match kind {
                0 => Object::new(base, size, Kind::Pinned),
                1 => Object::new(base, size, Kind::Coarse),
                2 => Object::new(base, size, Kind::Heap),
                3..6 => block(Source::Direct, life, base, size, red_zone),
                _ => block(Source::Marked, life, base, size, red_zone),
            }
        })
    }

    /// Gives the extents of all that has changed.
    fn add(objects: &mut Objects, object: Object) -> Vec<Range<u64>> {
        let displaced = objects.displaced_by(&object).into_iter();
        let gone = displaced.filter_map(|id| Some(objects.remove(id)?.extent()));
        let changed = gone.chain([object.extent()]).collect();
        objects.insert(object);
        changed
    }

    fn is_forgiven(table: &Table, pointer: u64, addresses: Range<u64>) -> bool {
        let root = Root {
            address: pointer,
            is_certain: false,
        };
        let is_fine = |start, end| judge(table, root, start, end - start).is_none();
        (addresses.clone()).all(|at| is_fine(at, at + 1) && is_fine(at, addresses.end))
    }

    proptest! {
        #[test]
        fn the_verdict_finds_nothing_within_the_bounds_while_their_grounds_last(
            first in prop::collection::vec(any_object(), 1..7),
            later in any_object(),
            is_strict: bool,
        ) {
            let binding = Binding { records_every_jump: is_strict.into(), ..Binding::default() };
            let mut objects = Objects::default();
            first.into_iter().for_each(|object| drop(add(&mut objects, object)));
            let pointers = FIRST - 4..FIRST + SPAN + 32;
            let mut given = Vec::from_iter(pointers.map(|it| (it, objects.bounds(it, &binding))));
            for (pointer, bounds) in given.clone() {
                prop_assert!(is_forgiven(&Table(&objects, binding), pointer, bounds.addresses));
                let ahead = pointer..pointer + objects.room(pointer);
                prop_assert!(is_forgiven(&Table(&objects, binding), pointer, ahead));
            }
            for changed in add(&mut objects, later) {
                given.retain(|(_, it)| it.grounds.end <= changed.start || changed.end <= it.grounds.start);
            }
            for (pointer, bounds) in given {
                prop_assert!(is_forgiven(&Table(&objects, binding), pointer, bounds.addresses));
            }
        }
    }

    #[test]
    fn a_pointer_gets_its_own_object_or_the_one_that_it_is_likely_meant_for() {
        let [a, freed, freeing, b] = [1, 2, 3, 4].map(|number| number * FIRST);
        let mut objects = Objects::default();
        for (base, life) in [
            (a, Life::Live),
            (freed, Life::Freed(Stack::default())),
            (freeing, Life::Freeing(Stack::default())),
            (b, Life::Live),
        ] {
            objects.insert(block(Source::Direct, life, base, 1000, 256));
        }
        objects.insert(block(Source::Marked, Life::Live, b + 100, 50, 10));
        let lenient = |pointer| objects.bounds(pointer, &Binding::default()).addresses;
        for pointer in [a, a + 8, a + 1000, a + 1004, a + 2000, a - 4] {
            assert_eq!(lenient(pointer), a..a + 1000);
        }
        assert_eq!(lenient(b + 8), b..b + 1000);
        assert_eq!(lenient(b + 108), b + 100..b + 150);
        assert_eq!(lenient(b - 4), b..b + 100);
        assert_eq!(lenient(freed + 8), b..b + 100);
        assert!(
            [0, 8, freed, freeing]
                .map(lenient)
                .iter()
                .all(Range::is_empty)
        );

        let binding = Binding {
            records_every_jump: 1,
            any_address_is_legal: 1,
            ..Binding::default()
        };
        assert!(objects.bounds(freed + 8, &binding).addresses.is_empty());
        assert_eq!(objects.bounds(a - 4, &binding).addresses.start, 0);
    }
}
