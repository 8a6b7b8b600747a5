//! Files the answers for NVIDIA's launches in one device's directory, and takes them back.
//!
//! `hipsan_abi::directory` has the format. The answers themselves lie in a ring and are never changed,
//! since a kernel may be reading them.

mod ring;

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use anyhow::Result;
use hipsan_abi::answers::SEAL_BYTES;
use hipsan_abi::directory;
use rustc_hash::FxHashMap;

use self::ring::{FIRST_BYTES, Ring};
pub(crate) use self::ring::{Reader, Turn};
use crate::memory::DeviceMemory;
use crate::objects::Bounds;

/// What a launch's answers depend on.
#[derive(PartialEq, Eq)]
pub(crate) struct Key {
    pub(crate) tag: u64,
    pub(crate) pointers: Vec<u64>,
}

struct Entry {
    key: Key,
    /// That of its answers in the ring.
    position: u64,
}

/// A pointer that answers have been given for.
struct Pointer {
    bounds: Bounds,
    slots: BTreeSet<u32>,
}

pub(crate) struct Directory {
    slots: u64,
    ring: Ring,
    /// By the offset of their slot.
    entries: FxHashMap<u32, Entry>,
    pointers: BTreeMap<u64, Pointer>,
    /// Those of the pointers whose bounds also depend on other addresses.
    biased: BTreeSet<u64>,
}

impl Directory {
    pub(crate) fn new(memory: &dyn DeviceMemory) -> Result<Self> {
        Ok(Self {
            slots: memory.allocate_zeroed(directory::BYTES.into())?,
            ring: Ring::new(memory, FIRST_BYTES)?,
            entries: FxHashMap::default(),
            pointers: BTreeMap::new(),
            biased: BTreeSet::new(),
        })
    }

    pub(crate) fn address(&self) -> u64 {
        self.slots
    }

    /// Call it before each launch. If the answers are not there yet, `answer` makes them, seal
    /// included, and gives the bounds of the key's pointers.
    pub(crate) fn file(
        &mut self,
        memory: &dyn DeviceMemory,
        key: Key,
        reader: Reader,
        answer: impl FnOnce(&[u64]) -> (Vec<u8>, Vec<Bounds>),
    ) -> Result<()> {
        let ways = || directory::offsets(key.tag);
        let mut taken = ways().filter_map(|slot| Some((slot, self.entries.get(&slot)?)));
        let slot = match taken.find(|it| it.1.key.tag == key.tag) {
            // A launch that waits would get this one's answers. Without any, both are slow and right.
            Some((slot, entry)) if entry.key != key => return self.clear_tag(memory, slot),
            Some((_, entry)) if self.ring.is_fresh(entry.position) => {
                self.ring.add_reader(entry.position, reader.turn);
                return Ok(());
            }
            Some((slot, _)) => slot,
            // One that is free, or else the oldest.
            None => (ways().min_by_key(|slot| self.entries.get(slot).map(|it| it.position)))
                .unwrap_or(0),
        };
        let (sealed, bounds) = answer(&key.pointers);
        let answers = &sealed[SEAL_BYTES as usize..];
        let room = self.ring.take(memory, slot, answers.len() as u64, reader)?;
        for (old, slot) in room.expired {
            if self.entries.get(&slot).is_some_and(|it| it.position == old) {
                self.withdraw(memory, slot)?;
            }
        }
        let (position, address) = (room.position, room.address);
        memory.write(address, answers)?;
        // A kernel must never see one launch's tag with another's address.
        if self.entries.get(&slot).is_some_and(|it| it.key != key) {
            self.withdraw(memory, slot)?;
        }
        memory.write(self.slots + u64::from(slot), &[key.tag, address])?;
        for (&pointer, bounds) in key.pointers.iter().zip(bounds) {
            if bounds.grounds.end - bounds.grounds.start > 1 {
                self.biased.insert(pointer);
            }
            let slots = BTreeSet::new();
            let known = self
                .pointers
                .entry(pointer)
                .or_insert(Pointer { bounds, slots });
            known.slots.insert(slot);
        }
        self.entries.insert(slot, Entry { key, position });
        Ok(())
    }

    /// Call it when the objects at these addresses have changed, and before their memory goes.
    pub(crate) fn take_back(
        &mut self,
        memory: &dyn DeviceMemory,
        changed: &Range<u64>,
        bounds: impl Fn(u64) -> Bounds,
    ) -> Result<()> {
        let is_touched = |it: &Range<u64>| it.start < changed.end && changed.start < it.end;
        let biased = self
            .biased
            .iter()
            .filter_map(|it| self.pointers.get_key_value(it));
        let suspects = (self.pointers.range(changed.clone()))
            .chain(biased.filter(|it| is_touched(&it.1.bounds.grounds)));
        let stale = suspects.filter(|&(&pointer, known)| bounds(pointer) != known.bounds);
        let slots = BTreeSet::from_iter(stale.flat_map(|it| it.1.slots.iter().copied()));
        slots
            .into_iter()
            .try_for_each(|slot| self.withdraw(memory, slot))
    }

    fn withdraw(&mut self, memory: &dyn DeviceMemory, slot: u32) -> Result<()> {
        let Some(Entry { key, .. }) = self.entries.remove(&slot) else {
            return Ok(());
        };
        for pointer in key.pointers {
            let is_last = |it: &mut Pointer| it.slots.remove(&slot) && it.slots.is_empty();
            if self.pointers.get_mut(&pointer).is_some_and(is_last) {
                self.pointers.remove(&pointer);
                self.biased.remove(&pointer);
            }
        }
        self.clear_tag(memory, slot)
    }

    /// The address stays, for a kernel that has just matched the tag.
    fn clear_tag(&self, memory: &dyn DeviceMemory, slot: u32) -> Result<()> {
        const _: () = assert!(std::mem::offset_of!(directory::Slot, tag) == 0);
        memory.write(self.slots + u64::from(slot), &[0u64])
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::memory::FakeMemory;

    const POINTERS: u64 = 6;
    /// The last is biased, and its object lies here.
    const ELSEWHERE: u64 = 100;

    /// Each pointer's object has changed so many times. An answer is the sum of those.
    #[derive(Default)]
    struct Model([u64; POINTERS as usize]);

    impl Model {
        fn bounds(&self, pointer: u64) -> Bounds {
            let last = if pointer == POINTERS - 1 {
                ELSEWHERE
            } else {
                pointer
            };
            Bounds {
                addresses: 0..self.0[pointer as usize],
                grounds: pointer..last + 1,
            }
        }

        fn answer(&self, [a, b]: [u64; 2]) -> u64 {
            (a * POINTERS + b) << 32 | (self.0[a as usize] + self.0[b as usize])
        }
    }

    /// All start at one of three neighbouring slots.
    fn tag([a, b]: [u64; 2]) -> u64 {
        (a % 3 * u64::from(directory::SLOT_BYTES)) << directory::SLOT_SHIFT | (a * POINTERS + b + 1)
    }

    /// The first word of the answers, as a kernel finds them.
    fn find(directory: &Directory, memory: &dyn DeviceMemory, tag: u64) -> Option<u64> {
        let slot = |offset| {
            memory
                .read::<u64>(directory.address() + u64::from(offset), 2)
                .unwrap()
        };
        let found = directory::offsets(tag).map(slot).find(|it| it[0] == tag)?;
        Some(memory.read_one(found[1]).unwrap())
    }

    fn file(
        directory: &mut Directory,
        memory: &FakeMemory,
        model: &Model,
        tag: u64,
        pointers: [u64; 2],
    ) {
        let key = Key {
            tag,
            pointers: pointers.into(),
        };
        // Some are so long that the ring turns.
        let words = 2 + (pointers[1] % 3 * FIRST_BYTES / 100) as usize;
        let answer = |_: &[u64]| {
            let bytes = model.answer(pointers).to_le_bytes().repeat(words);
            (bytes, pointers.map(|it| model.bounds(it)).into())
        };
        let reader = Reader {
            turn: Turn {
                stream: 0,
                number: 0,
            },
            may_be_running: &|_| false,
        };
        directory.file(memory, key, reader, answer).unwrap();
    }

    proptest! {
        #![proptest_config(ProptestConfig::with_cases(32))]

        #[test]
        fn a_launch_finds_its_answers_and_none_finds_stale_ones(
            steps in prop::collection::vec(([0..POINTERS, 0..POINTERS], 0..5), 1..80),
        ) {
            let (memory, mut model) = (FakeMemory::default(), Model::default());
            let mut directory = Directory::new(&memory).unwrap();
            for (pointers @ [first, _], kind) in steps {
                if kind == 0 {
                    model.0[first as usize] += 1;
                    let end = model.bounds(first).grounds.end;
                    directory.take_back(&memory, &(end - 1..end), |it| model.bounds(it)).unwrap();
                } else {
                    file(&mut directory, &memory, &model, tag(pointers), pointers);
                    prop_assert!(find(&directory, &memory, tag(pointers)).is_some());
                }
                for each in (0..POINTERS * POINTERS).map(|it| [it / POINTERS, it % POINTERS]) {
                    let found = find(&directory, &memory, tag(each));
                    prop_assert!(found.is_none_or(|it| it == model.answer(each)));
                }
            }
        }
    }

    #[test]
    fn a_repeated_launch_writes_nothing_and_a_shared_tag_serves_neither() {
        let (memory, model) = (FakeMemory::default(), Model::default());
        let mut directory = Directory::new(&memory).unwrap();
        file(&mut directory, &memory, &model, 7, [1, 0]);
        memory.1.lock().unwrap().clear();
        file(&mut directory, &memory, &model, 7, [1, 0]);
        assert_eq!(*memory.1.lock().unwrap(), []);
        for pointers in [[2, 0], [2, 0], [1, 0]] {
            file(&mut directory, &memory, &model, 7, pointers);
            assert_eq!(find(&directory, &memory, 7), None);
        }
    }
}
