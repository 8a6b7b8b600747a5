//! The pointers that the program has copied to a device, such as a batch's table.
//!
//! Under a pool they point into an allocation, so the base cache knows none of them, and each wave
//! would walk the table of objects. They become seeds at the next launch.

use std::collections::VecDeque;
use std::ops::Range;

use hipsan_host::Space;

use crate::objects::{Kind, Objects};
use crate::os::pages::read_bytes;

const WORD: u64 = size_of::<u64>() as u64;
/// Only a copy with a pointer among its first few words is read to its end.
const SAMPLED_WORDS: u64 = 16;
/// With more, too many would share a slot of the cache.
const MAX_POINTERS: usize = 1 << 13;
/// A longer copy is taken for data.
const MAX_BYTES: u64 = 256 << 10;

#[derive(Default)]
pub(crate) struct Uploads {
    /// The newest are last.
    pointers: VecDeque<u64>,
    /// How many there have ever been.
    count: u64,
}

/// How far one device has read.
#[derive(Default)]
pub(crate) struct Bookmark(u64);

impl Uploads {
    /// Call it with the source of a copy.
    pub(crate) fn note(&mut self, objects: &Objects, source: Range<u64>) {
        let object_at = |address| objects.get(objects.owner(address)?);
        let is_on_host = object_at(source.start).is_none_or(|it| match &it.kind {
            Kind::Block(block) => block.space == Space::Pinned,
            kind => matches!(kind, Kind::Pinned | Kind::Zone),
        });
        if !is_on_host || !(WORD..=MAX_BYTES).contains(&(source.end - source.start)) {
            return;
        }
        let is_inner = |&word: &u64| {
            object_at(word).is_some_and(|it| it.base != word && !matches!(it.kind, Kind::Zone))
        };
        let middle = source.end.min(source.start + SAMPLED_WORDS * WORD);
        let sample = words(source.start..middle);
        if sample.iter().any(is_inner) {
            let rest = words(middle..source.end);
            for pointer in sample.into_iter().chain(rest).filter(is_inner) {
                self.pointers.push_back(pointer);
                self.count += 1;
            }
            let surplus = self.pointers.len().saturating_sub(MAX_POINTERS);
            self.pointers.drain(..surplus);
        }
    }

    /// Those that have come since the last call with this bookmark.
    pub(crate) fn since(&self, bookmark: &mut Bookmark) -> impl Iterator<Item = u64> {
        let new = self.count - std::mem::replace(&mut bookmark.0, self.count);
        let first = self.pointers.len().saturating_sub(new as usize);
        self.pointers.range(first..).copied()
    }
}

fn words(range: Range<u64>) -> Vec<u64> {
    let bytes = read_bytes(range).unwrap_or_default();
    Vec::from_iter(bytes.as_chunks().0.iter().map(|it| u64::from_ne_bytes(*it)))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::objects::Object;

    const POOL: u64 = 1 << 32;

    fn upload(uploads: &mut Uploads, words: &[u64]) {
        let mut objects = Objects::default();
        objects.insert(Object::new(POOL, 1 << 24, Kind::Coarse));
        let Range { start, end } = words.as_ptr_range();
        uploads.note(&objects, start as u64..end as u64);
    }

    #[test]
    fn each_device_gets_the_pointers_into_objects_once() {
        let (mut uploads, [mut early, mut late]) = Default::default();
        upload(&mut uploads, &[7, POOL, POOL + 16, POOL - 16]);
        assert_eq!(Vec::from_iter(uploads.since(&mut early)), [POOL + 16]);
        upload(&mut uploads, &[POOL + 32]);
        assert_eq!(Vec::from_iter(uploads.since(&mut early)), [POOL + 32]);
        assert_eq!(uploads.since(&mut early).count(), 0);
        assert_eq!(uploads.since(&mut late).count(), 2);
    }

    #[test]
    fn only_the_newest_are_kept_and_data_is_not_searched() {
        let (mut uploads, mut bookmark) = Default::default();
        let table = Vec::from_iter((1..=10_000).map(|row| POOL + 16 * row));
        upload(&mut uploads, &table);
        upload(&mut uploads, &[&[0; 16][..], &[POOL + 8]].concat());
        let kept = Vec::from_iter(uploads.since(&mut bookmark));
        assert_eq!(kept, table[table.len() - MAX_POINTERS..]);
    }

    #[test]
    fn a_zone_may_hold_the_source_but_makes_no_word_a_pointer() {
        let mut objects = Objects::default();
        objects.insert(Object::new(1, 1 << 47, Kind::Zone));
        objects.insert(Object::new(POOL, 1 << 24, Kind::Coarse));
        let (words, mut uploads) = ([7, POOL + 16], Uploads::default());
        let Range { start, end } = words.as_ptr_range();
        uploads.note(&objects, start as u64..end as u64);
        let noted = Vec::from_iter(uploads.since(&mut Bookmark::default()));
        assert_eq!(noted, [POOL + 16]);
    }
}
