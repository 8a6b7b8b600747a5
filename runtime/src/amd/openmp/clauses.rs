//! Reads a directive's `map` clauses, and tells which of them an allocation is for.
//!
//! libomptarget goes through them in order, and allocates for each that is not present yet.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;

use crate::objects::Section;

/// Bits of a clause's type.
const POINTER_AND_OBJECT: u64 = 0x10;
const PRIVATE: u64 = 0x80;
const LITERAL: u64 = 0x100;
const ATTACH: u64 = 0x4000;
const MEMBER_OF: u64 = 0xffff << 48;
/// A part of a structure gets less than this before it, to keep its alignment.
const ALIGNMENT: u64 = 16;

/// One item of a clause.
pub(super) struct Item {
    host: Range<u64>,
    kind: u64,
    pub(super) section: Section,
    /// As the clause spells it. Empty without debug information.
    pub(super) name: Arc<str>,
}

/// Those that are yet to get their memory.
#[derive(Default)]
pub(super) struct Sections {
    pending: VecDeque<Item>,
    /// How many at the front are from the mapper that has run last.
    from_mapper: usize,
}

impl Item {
    /// `base` is the address that a region indexes from. `text` is `;NAME;FILE;LINE;COLUMN;;`.
    pub(super) fn new([base, start, size, kind]: [u64; 4], text: &str) -> Self {
        let mut fields = text.trim_start_matches(';').split(';');
        // flang has the file first.
        let name = fields
            .find(|it| !it.starts_with('/'))
            .filter(|&it| it != "unknown");
        let base = if kind & POINTER_AND_OBJECT == 0 {
            base
        } else {
            start
        };
        Self {
            host: start..start.saturating_add(size),
            kind,
            section: Section {
                bias: start.saturating_sub(base),
                is_of_mapper: false,
            },
            name: name.unwrap_or_default().into(),
        }
    }

    fn takes_memory(&self) -> bool {
        let is_member = self.kind & MEMBER_OF != 0 && self.kind & POINTER_AND_OBJECT == 0;
        !self.host.is_empty() && !is_member && self.kind & (LITERAL | ATTACH | PRIVATE) == 0
    }
}

impl Sections {
    /// `is_present` says whether a host address is mapped already.
    pub(super) fn new(items: impl Iterator<Item = Item>, is_present: impl Fn(u64) -> bool) -> Self {
        let pending = items.filter(|it| it.takes_memory() && !is_present(it.host.start));
        Self {
            pending: pending.collect(),
            from_mapper: 0,
        }
    }

    /// Adds those of a user-defined mapper, which come next.
    pub(super) fn put_first(&mut self, others: Self) {
        for mut item in others.pending {
            item.section.is_of_mapper = true;
            self.pending.insert(self.from_mapper, item);
            self.from_mapper += 1;
        }
    }

    /// The one that `size` bytes are for.
    pub(super) fn take(&mut self, size: u64) -> Option<Item> {
        let fits = |item: &Item| {
            let padding = size.checked_sub(item.host.end - item.host.start);
            padding.is_some_and(|it| it <= item.host.start % ALIGNMENT)
        };
        let taken = self.pending.remove(self.pending.iter().position(fits)?)?;
        self.pending
            .retain(|it| !taken.host.contains(&it.host.start));
        self.from_mapper = 0;
        Some(taken)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn item(name: &str, host: Range<u64>, kind: u64) -> Item {
        let text = format!(";{name};a.c;3;7;;");
        Item::new([0, host.start, host.end - host.start, kind], &text)
    }

    #[test]
    fn an_item_has_the_clauses_words_and_its_distance_from_the_base() {
        let name = |text| Item::new([0; 4], text).name.to_string();
        assert_eq!(name(";y[0:n - 1];a.c;3;7;;"), "y[0:n - 1]");
        assert_eq!([";unknown;unknown;0;0;;", ""].map(name), ["", ""]);
        assert_eq!(name(";/src/a.f90;y(1:n-1);3;7;;"), "y(1:n-1)");
        let bias = |kind| Item::new([1000, 1040, 80, kind], "").section.bias;
        assert_eq!([1, POINTER_AND_OBJECT].map(bias), [40, 0]);
    }

    #[test]
    fn each_allocation_is_for_the_next_item_that_needs_one() {
        let items = [
            item("present", 0..400, 1),
            item("n", 7..407, LITERAL),
            item("x", 1000..1400, 1),
            item("x again", 1000..1400, 2),
            item("s", 2004..2044, 0),
            item("s.a", 2004..2044, 1 << 48),
            item("y", 3000..3400, 1),
        ];
        let mut sections = Sections::new(items.into_iter(), |at| at == 0);
        let mut next = |size| sections.take(size).map(|it| it.name.to_string());
        let names = [400, 44, 400, 400].map(&mut next);
        assert_eq!(
            names.each_ref().map(Option::as_deref),
            [Some("x"), Some("s"), Some("y"), None]
        );
    }

    #[test]
    fn a_mappers_items_come_before_the_later_clauses() {
        let absent =
            |name, start| Sections::new([item(name, start..start + 64, 1)].into_iter(), |_| false);
        let mut sections = absent("later", 0);
        sections.put_first(absent("v", 100));
        sections.put_first(absent("v.data", 200));
        let names = [64; 3].map(|size| sections.take(size).unwrap().name.to_string());
        assert_eq!(names, ["v", "v.data", "later"]);
    }
}
