//! Writes one device's object table and base cache. `hipsan_abi::table` describes them.
//!
//! Kernels may be reading meanwhile, so a record or a node is always written before the entry that
//! points to it. The host works from a copy, and reads the device's only to look for damage.

mod cache;
mod host_copy;

use std::collections::VecDeque;
use std::ops::Range;

use anyhow::Result;
use hipsan_abi::table::{
    ADDRESS_BITS, CACHE_BYTES, NODE_BITS, NODE_TAG, ROOT_BITS, ROOT_SHIFT, Record,
};
use rustc_hash::FxHashMap;

use self::cache::Cached;
use self::host_copy::{HostCopy, WORD};
use crate::memory::DeviceMemory;
use crate::objects::ObjectId;

/// Nodes and records are cut from device allocations of this size.
const CHUNK_BYTES: u64 = 1 << 20;
/// A record's place is only reused once this many others are free, by when no kernel holds it.
const RESTING_RECORDS: usize = 4096;
/// The same for nodes. Empty ones are looked for when this many more are in use, or twice as many.
const RESTING_NODES: usize = 256;

pub(crate) struct Table {
    root: u64,
    cache: u64,
    host_copy: HostCopy,
    /// The device address of each object's record.
    records: FxHashMap<ObjectId, u64>,
    free_records: VecDeque<u64>,
    /// They hold zeros.
    free_nodes: VecDeque<u64>,
    nodes_in_use: usize,
    /// How many were in use after the last search for empty ones.
    nodes_kept: usize,
    cached: Cached,
    /// What is left of the newest chunk.
    chunk: Range<u64>,
}

impl Table {
    pub(crate) fn new(memory: &dyn DeviceMemory) -> Result<Self> {
        let mut host_copy = HostCopy::default();
        let mut allocate = |bytes| {
            let start = memory.allocate_anywhere(bytes, DeviceMemory::allocate_table)?;
            host_copy.adopt(memory, start, bytes).map(|()| start)
        };
        Ok(Self {
            root: allocate(WORD << ROOT_BITS)?,
            cache: allocate(CACHE_BYTES.into())?,
            host_copy,
            records: FxHashMap::default(),
            free_records: VecDeque::new(),
            free_nodes: VecDeque::new(),
            nodes_in_use: 0,
            nodes_kept: 0,
            cached: Cached::default(),
            chunk: 0..0,
        })
    }

    pub(crate) fn root(&self) -> u64 {
        self.root
    }

    pub(crate) fn cache(&self) -> u64 {
        self.cache
    }

    /// Whether the device's nodes, records and cache are still as they were written.
    pub(crate) fn is_intact(&self, memory: &dyn DeviceMemory) -> Result<bool> {
        self.host_copy.is_intact(memory)
    }

    pub(crate) fn bytes(&self) -> u64 {
        self.host_copy.bytes()
    }

    pub(crate) fn knows(&self, id: ObjectId) -> bool {
        self.records.contains_key(&id)
    }

    /// Writes an object's record, for the first time or again.
    pub(crate) fn describe(
        &mut self,
        memory: &dyn DeviceMemory,
        id: ObjectId,
        record: Record,
    ) -> Result<()> {
        let address = match self.records.get(&id) {
            Some(&address) => address,
            None if self.free_records.len() > RESTING_RECORDS => {
                self.free_records.pop_front().unwrap_or(0)
            }
            None => self.cut(memory, size_of::<Record>() as u64)?,
        };
        self.records.insert(id, address);
        let Record {
            base,
            size_and_class,
        } = record;
        self.host_copy
            .write(memory, address, &[base, size_and_class])
    }

    /// Call it once no address is assigned to the object.
    pub(crate) fn forget(
        &mut self,
        memory: &dyn DeviceMemory,
        id: ObjectId,
        base: u64,
    ) -> Result<()> {
        self.free_records.extend(self.records.remove(&id));
        self.uncache_start(memory, id, base)
    }

    /// Gives the addresses to an object that has been described, or to none.
    pub(crate) fn assign(
        &mut self,
        memory: &dyn DeviceMemory,
        range: Range<u64>,
        to: Option<ObjectId>,
    ) -> Result<()> {
        let entry = to
            .and_then(|id| self.records.get(&id).copied())
            .unwrap_or(0);
        let range = range.start..range.end.min(1 << ADDRESS_BITS);
        if range.is_empty() {
            return Ok(());
        }
        if self.nodes_in_use > 2 * self.nodes_kept + RESTING_NODES {
            self.take_back_empty_nodes(memory, self.root, 1 << ROOT_BITS)?;
            self.nodes_kept = self.nodes_in_use;
        }
        self.assign_in(memory, self.root, ROOT_SHIFT, range, entry)
    }

    /// Otherwise the table would grow for ever where addresses are seldom used twice. Returns
    /// whether `node`, which has `length` entries, is now empty itself.
    fn take_back_empty_nodes(
        &mut self,
        memory: &dyn DeviceMemory,
        node: u64,
        length: usize,
    ) -> Result<bool> {
        // Most nodes have no children, and are not copied.
        let entries = &self.host_copy.words(node)[..length];
        let all = entries.iter().fold(0, |all, entry| all | entry);
        if all & NODE_TAG == 0 {
            return Ok(all == 0);
        }
        let children = (0..)
            .zip(entries)
            .filter(|(_, entry)| *entry & NODE_TAG != 0);
        let children = Vec::from_iter(children.map(|(index, entry)| (index, entry - NODE_TAG)));
        let mut emptied = Vec::new();
        for (index, child) in children {
            if self.take_back_empty_nodes(memory, child, 1 << NODE_BITS)? {
                self.free_nodes.push_back(child);
                self.nodes_in_use -= 1;
                emptied.push(index);
            }
        }
        let (Some(&first), Some(&last)) = (emptied.first(), emptied.last()) else {
            return Ok(false);
        };
        let mut new = self.host_copy.words(node)[first..=last].to_vec();
        emptied.iter().for_each(|index| new[index - first] = 0);
        self.host_copy
            .write(memory, node + first as u64 * WORD, &new)?;
        Ok(self.host_copy.words(node)[..length]
            .iter()
            .all(|&entry| entry == 0))
    }

    /// `range` is relative to the node's first address, and each entry covers `1 << shift` bytes.
    fn assign_in(
        &mut self,
        memory: &dyn DeviceMemory,
        node: u64,
        shift: u32,
        range: Range<u64>,
        entry: u64,
    ) -> Result<()> {
        let touched = range.start >> shift..range.end.div_ceil(1 << shift);
        let covered = range.start.div_ceil(1 << shift)..range.end >> shift;
        let mut entries = self.host_copy.words(node);
        let mut changed = touched.end..touched.start;
        // A red zone has up to hundreds of entries, which are all alike.
        let whole = entries.get_mut(covered.start as usize..covered.end as usize);
        let is_plain = |it: &&mut [u64]| it.iter().fold(0, |all, old| all | old) & NODE_TAG == 0;
        let mut done = touched.end..touched.end;
        if let Some(whole) = whole.filter(is_plain) {
            if whole.iter().any(|&old| old != entry) {
                whole.fill(entry);
                changed = covered.clone();
            }
            done = covered.clone();
        }
        for index in (touched.start..done.start).chain(done.end..touched.end) {
            let old = entries[index as usize];
            let is_node = old & NODE_TAG != 0;
            let mut new = entry;
            if is_node || old != entry && !covered.contains(&index) {
                let child = match is_node {
                    true => old - NODE_TAG,
                    false => self.new_node(memory, old)?,
                };
                let first = index << shift;
                let part = range.start.saturating_sub(first)..(range.end - first).min(1 << shift);
                self.assign_in(memory, child, shift - NODE_BITS, part, entry)?;
                new = child + NODE_TAG;
                entries = self.host_copy.words(node);
            }
            if new != old {
                entries[index as usize] = new;
                changed = changed.start.min(index)..changed.end.max(index + 1);
            }
        }
        if changed.is_empty() {
            return Ok(());
        }
        let addresses = node + changed.start * WORD..node + changed.end * WORD;
        self.host_copy.send(memory, &[addresses])
    }

    fn new_node(&mut self, memory: &dyn DeviceMemory, fill: u64) -> Result<u64> {
        let has_rested = self.free_nodes.len() > RESTING_NODES;
        let address = match self.free_nodes.pop_front_if(|_| has_rested) {
            Some(address) => address,
            None => self.cut(memory, WORD << NODE_BITS)?,
        };
        self.nodes_in_use += 1;
        // Either holds zeros already.
        if fill != 0 {
            self.host_copy
                .write(memory, address, &[fill; 1 << NODE_BITS])?;
        }
        Ok(address)
    }

    fn cut(&mut self, memory: &dyn DeviceMemory, bytes: u64) -> Result<u64> {
        if self.chunk.end - self.chunk.start < bytes {
            let start = memory.allocate_anywhere(CHUNK_BYTES, DeviceMemory::allocate_table)?;
            self.host_copy.adopt(memory, start, CHUNK_BYTES)?;
            self.chunk = start..start + CHUNK_BYTES;
        }
        self.chunk.start += bytes;
        Ok(self.chunk.start - bytes)
    }
}

#[cfg(test)]
mod tests {
    use hipsan_abi::table::{Class, cache_offset};
    use hipsan_device_lib::table::{find, read};
    use proptest::prelude::*;

    use super::*;
    use crate::memory::FakeMemory;

    /// Near a boundary of every level, so that ranges overlap and split nodes.
    fn address() -> impl Strategy<Value = u64> {
        (0..36u32, any::<u64>()).prop_map(|(bits, low)| (1 << 40) - (1 << bits) + low % (2 << bits))
    }

    proptest! {
        #![proptest_config(ProptestConfig::with_cases(64))]

        #[test]
        fn the_device_finds_whatever_was_assigned_last(
            steps in prop::collection::vec((address(), address(), any::<bool>()), 1..24),
        ) {
            let memory: &dyn DeviceMemory = &FakeMemory::default();
            let mut table = Table::new(memory).unwrap();
            let mut assigned = Vec::new();
            for (number, (a, b, is_owned)) in (1..).zip(steps) {
                let (id, record) = (ObjectId(number), Record::new(number, 0, Class::Live));
                table.describe(memory, id, record).unwrap();
                table.assign(memory, a.min(b)..a.max(b), is_owned.then_some(id)).unwrap();
                assigned.push((a.min(b)..a.max(b), is_owned.then_some(record)));
            }
            let edges = assigned.iter().flat_map(|(r, _)| [r.start - 1, r.start, r.end - 1, r.end]);
            for edge in edges {
                let last = assigned.iter().rfind(|(range, _)| range.contains(&edge));
                let load = |at| memory.read_one(at).unwrap();
                let record = find(table.root(), edge, load);
                let found = (record != 0).then(|| read(record, load));
                prop_assert_eq!(found, last.and_then(|(_, record)| *record));
            }
        }
    }

    #[test]
    fn objects_that_come_and_go_at_ever_new_addresses_do_not_grow_the_table() {
        let fake = FakeMemory::default();
        let memory: &dyn DeviceMemory = &fake;
        let mut table = Table::new(memory).unwrap();
        let base = |number: u64| number * 0x1_2345_7000;
        let found = |table: &Table, address| {
            let load = |at| memory.read_one(at).unwrap();
            let record = find(table.root(), address, load);
            (record != 0).then(|| read(record, load).base)
        };
        for number in 1..=5000 {
            let (id, extent) = (ObjectId(number), base(number)..base(number) + 512);
            let record = Record::new(extent.start, 40, Class::Live);
            table.describe(memory, id, record).unwrap();
            table.assign(memory, extent.clone(), Some(id)).unwrap();
            assert_eq!(found(&table, extent.end - 1), Some(extent.start));
            if number % 500 != 0 {
                table.assign(memory, extent.clone(), None).unwrap();
                table.forget(memory, id, extent.start).unwrap();
            }
        }
        for number in 1..=5000 {
            let expected = (number % 500 == 0).then_some(base(number));
            assert_eq!(found(&table, base(number)), expected);
        }
        assert!(fake.0.lock().unwrap().len() < 5 << 20);
    }

    #[test]
    fn only_whole_lines_are_written() {
        let fake = FakeMemory::default();
        let mut table = Table::new(&fake).unwrap();
        for number in 1..40 {
            let (id, base) = (ObjectId(number), number * 0x1_2340);
            let record = Record::new(base, number, Class::Live);
            table.describe(&fake, id, record).unwrap();
            table.cache_start(&fake, id, record).unwrap();
            table.assign(&fake, base..base + number, Some(id)).unwrap();
        }
        let writes = fake.1.lock().unwrap().clone();
        assert!(writes.len() > 120 && table.is_intact(&fake).unwrap());
        assert!(writes.iter().all(|it| (it.start | it.end) % 256 == 0));
    }

    #[test]
    fn what_lies_beside_a_record_is_zero_and_a_change_to_any_word_is_damage() {
        let memory: &dyn DeviceMemory = &FakeMemory::default();
        let mut table = Table::new(memory).unwrap();
        let (id, record) = (ObjectId(1), Record::new(0x7f00_1000, 40, Class::Live));
        table.describe(memory, id, record).unwrap();
        table.cache_start(memory, id, record).unwrap();
        let (at, slot) = (table.records[&id], u64::from(cache_offset(record.base)));
        assert_eq!(memory.read::<u64>(at + 16, 30).unwrap(), [0; 30]);
        for word in [table.root(), at + 8, table.cache() + slot + 8] {
            assert!(table.is_intact(memory).unwrap());
            let old: u64 = memory.read_one(word).unwrap();
            memory.write(word, &[old + 1]).unwrap();
            assert!(!table.is_intact(memory).unwrap());
            memory.write(word, &[old]).unwrap();
        }
    }

    #[test]
    fn a_seed_is_written_once_and_displaces_only_the_seeds_of_other_launches() {
        let fake = FakeMemory::default();
        let memory: &dyn DeviceMemory = &fake;
        let mut table = Table::new(memory).unwrap();
        // The hash takes only the low half.
        let [a, b, c] = [1, 2, 3].map(|high| (high << 32) + 0x1000);
        let slot = table.cache() + u64::from(cache_offset(a));
        let launch = |table: &mut Table, pointers: &[u64]| {
            fake.1.lock().unwrap().clear();
            table
                .seed(memory, pointers.iter().copied(), |_| 40)
                .unwrap();
            let writes = fake.1.lock().unwrap().len();
            (memory.read_one::<u64>(slot + 8).unwrap(), writes)
        };
        assert_eq!(launch(&mut table, &[a, b, a + 8]), (a, 1));
        assert_eq!(launch(&mut table, &[b, a]), (a, 0));
        assert_eq!(launch(&mut table, &[b]), (b, 1));
        table.weed(memory, a..b, |_| 0).unwrap();
        table.weed(memory, a..c, |_| 40).unwrap();
        assert_eq!(memory.read::<u64>(slot, 3).unwrap(), [40, b, 5 << 32 | 10]);
        table.weed(memory, a..c, |_| 39).unwrap();
        assert_eq!(launch(&mut table, &[]), (0, 0));
        assert_eq!(launch(&mut table, &[b]), (b, 1));
        let record = Record::new(c, 40, Class::Live);
        table.cache_start(memory, ObjectId(1), record).unwrap();
        table.weed(memory, a..c, |_| 0).unwrap();
        assert_eq!(launch(&mut table, &[a]), (c, 0));
    }

    #[test]
    fn many_seeds_come_and_go_in_one_write() {
        let fake = FakeMemory::default();
        let mut table = Table::new(&fake).unwrap();
        let pointers = (1..=100).map(|number| (1 << 32) + number * 256);
        let (cache, memory): (_, &dyn DeviceMemory) = (table.cache(), &fake);
        let slot = |pointer| cache + u64::from(cache_offset(pointer));
        let is_cached = |&it: &u64| memory.read::<u64>(slot(it), 2).unwrap() == [40, it];
        let cached_and_writes = || {
            let writes = std::mem::take(&mut *fake.1.lock().unwrap());
            (pointers.clone().filter(is_cached).count(), writes.len())
        };
        cached_and_writes();
        table.seed(memory, pointers.clone(), |_| 40).unwrap();
        assert_eq!(cached_and_writes(), (100, 1));
        table.weed(memory, 0..u64::MAX, |_| 0).unwrap();
        assert_eq!(cached_and_writes(), (0, 1));
    }

    #[test]
    fn a_freed_object_also_takes_the_allocation_below_it_out_of_the_cache() {
        let memory: &dyn DeviceMemory = &FakeMemory::default();
        let mut table = Table::new(memory).unwrap();
        let (base, slot) = (
            0x7f00_1000,
            table.cache() + u64::from(cache_offset(0x7f00_1000)),
        );
        table
            .cache_start(memory, ObjectId(2), Record::new(base, 40, Class::Coarse))
            .unwrap();
        assert_eq!(memory.read::<u64>(slot, 2).unwrap(), [40, base]);
        table
            .cache_start(memory, ObjectId(1), Record::new(base, 40, Class::Freed))
            .unwrap();
        assert_eq!(memory.read::<u64>(slot, 2).unwrap(), [0, 0]);
    }
}
