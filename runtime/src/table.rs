//! Writes one device's object table and base cache. `hipsan_abi::table` describes them.
//!
//! Kernels may be reading meanwhile, so a record or a node is always written before the entry that
//! points to it. The host keeps a copy of the nodes, and never reads the device's.

use std::collections::{BTreeMap, HashMap, VecDeque};
use std::ops::Range;

use anyhow::Result;
use hipsan_abi::table::{
    ADDRESS_BITS, CACHE_ALIGNMENT, CACHE_BYTES, CacheEntry, Class, NODE_BITS, NODE_TAG, ROOT_BITS,
    ROOT_SHIFT, Record, cache_offset,
};

use crate::memory::DeviceMemory;
use crate::objects::ObjectId;

/// Nodes and records are cut from device allocations of this size.
const CHUNK_BYTES: u64 = 1 << 20;
/// A record's place is only reused once this many others are free, by when no kernel holds it.
const RESTING_RECORDS: usize = 4096;

pub(crate) struct Table {
    root: u64,
    cache: u64,
    nodes: BTreeMap<u64, Box<[u64]>>,
    /// The device address of each object's record.
    records: HashMap<ObjectId, u64>,
    free_records: VecDeque<u64>,
    /// The object that holds each occupied slot of the cache.
    cached: HashMap<u32, ObjectId>,
    chunks: Vec<u64>,
    /// What is left of the last one.
    chunk: Range<u64>,
}

impl Table {
    pub(crate) fn new(memory: &dyn DeviceMemory) -> Result<Self> {
        let root = memory.allocate_zeroed(8 << ROOT_BITS)?;
        Ok(Self {
            root,
            cache: memory.allocate_zeroed(CACHE_BYTES.into())?,
            nodes: BTreeMap::from([(root, vec![0; 1 << ROOT_BITS].into())]),
            records: HashMap::new(),
            free_records: VecDeque::new(),
            cached: HashMap::new(),
            chunks: Vec::new(),
            chunk: 0..0,
        })
    }

    pub(crate) fn root(&self) -> u64 {
        self.root
    }

    pub(crate) fn cache(&self) -> u64 {
        self.cache
    }

    /// Whether the device's nodes are still as they were written.
    pub(crate) fn is_intact(&self, memory: &dyn DeviceMemory) -> Result<bool> {
        let parts = self.chunks.iter().map(|&chunk| (chunk, CHUNK_BYTES));
        for (start, bytes) in parts.chain([(self.root, 8 << ROOT_BITS)]) {
            let words: Vec<u64> = memory.read(start, bytes as usize / 8)?;
            let mut nodes = self.nodes.range(start..start + bytes);
            if !nodes.all(|(at, node)| words[(at - start) as usize / 8..].starts_with(node)) {
                return Ok(false);
            }
        }
        Ok(true)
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
        memory.write(address, &[record])
    }

    /// Has the cache answer for the object's start, or else not for any object that starts there.
    pub(crate) fn cache_start(
        &mut self,
        memory: &dyn DeviceMemory,
        id: ObjectId,
        record: Record,
    ) -> Result<()> {
        let slot = cache_offset(record.base);
        if !matches!(record.class(), Class::Live | Class::Coarse)
            || !record.base.is_multiple_of(CACHE_ALIGNMENT)
        {
            return self.uncache(memory, slot);
        }
        self.cached.insert(slot, id);
        memory.write(
            self.cache + u64::from(slot),
            &[CacheEntry {
                base: record.base,
                size: record.size(),
            }],
        )
    }

    /// Call it once no address is assigned to the object.
    pub(crate) fn forget(
        &mut self,
        memory: &dyn DeviceMemory,
        id: ObjectId,
        base: u64,
    ) -> Result<()> {
        self.free_records.extend(self.records.remove(&id));
        let slot = cache_offset(base);
        if self.cached.get(&slot) == Some(&id) {
            self.uncache(memory, slot)
        } else {
            Ok(())
        }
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
        self.assign_in(memory, self.root, ROOT_SHIFT, range, entry)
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
        let mut changed: Option<Range<usize>> = None;
        for index in (range.start >> shift) as usize..=((range.end - 1) >> shift) as usize {
            let old = self.nodes[&node][index];
            let first = (index as u64) << shift;
            let part = range.start.saturating_sub(first)..(range.end - first).min(1 << shift);
            let new = if old & NODE_TAG == 0 && (old == entry || part == (0..1 << shift)) {
                entry
            } else {
                let child = if old & NODE_TAG == 0 {
                    self.new_node(memory, old)?
                } else {
                    old - NODE_TAG
                };
                self.assign_in(memory, child, shift - NODE_BITS, part, entry)?;
                child + NODE_TAG
            };
            if new != old {
                self.nodes
                    .entry(node)
                    .and_modify(|entries| entries[index] = new);
                changed = Some(changed.map_or(index, |changed| changed.start)..index + 1);
            }
        }
        changed.map_or(Ok(()), |changed| {
            memory.write(node + changed.start as u64 * 8, &self.nodes[&node][changed])
        })
    }

    fn new_node(&mut self, memory: &dyn DeviceMemory, fill: u64) -> Result<u64> {
        let entries = vec![fill; 1 << NODE_BITS];
        let address = self.cut(memory, 8 << NODE_BITS)?;
        memory.write(address, &entries)?;
        self.nodes.insert(address, entries.into());
        Ok(address)
    }

    fn uncache(&mut self, memory: &dyn DeviceMemory, slot: u32) -> Result<()> {
        if self.cached.remove(&slot).is_none() {
            return Ok(());
        }
        memory.write(self.cache + u64::from(slot), &[CacheEntry::default()])
    }

    fn cut(&mut self, memory: &dyn DeviceMemory, bytes: u64) -> Result<u64> {
        if self.chunk.end - self.chunk.start < bytes {
            // Slower to read, but the program may have a use for the device's last byte.
            let start = memory
                .allocate(CHUNK_BYTES)
                .or_else(|_| memory.allocate_pinned(CHUNK_BYTES))?;
            self.chunks.push(start);
            self.chunk = start..start + CHUNK_BYTES;
        }
        self.chunk.start += bytes;
        Ok(self.chunk.start - bytes)
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Mutex;

    use hipsan_device_lib::table::{find, read};
    use proptest::prelude::*;

    use super::*;

    /// Starts as garbage, and grows as it is allocated.
    #[derive(Default)]
    struct FakeMemory(Mutex<Vec<u8>>);

    impl DeviceMemory for FakeMemory {
        fn allocate(&self, bytes: u64) -> Result<u64> {
            let mut all = self.0.lock().unwrap();
            let address = all.len() + 256;
            all.resize(address + bytes as usize, 0xa5);
            Ok(address as u64)
        }

        fn release(&self, _: u64) {}

        fn allocate_pinned(&self, _: u64) -> Result<u64> {
            anyhow::bail!("a table has no pinned memory")
        }

        fn write_bytes(&self, address: u64, bytes: &[u8]) -> Result<()> {
            self.0.lock().unwrap()[address as usize..][..bytes.len()].copy_from_slice(bytes);
            Ok(())
        }

        fn read_bytes(&self, address: u64, bytes: &mut [u8]) -> Result<()> {
            bytes.copy_from_slice(&self.0.lock().unwrap()[address as usize..][..bytes.len()]);
            Ok(())
        }
    }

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
        assert_eq!(memory.read::<u64>(slot, 2).unwrap(), [base, 40]);
        table
            .cache_start(memory, ObjectId(1), Record::new(base, 40, Class::Freed))
            .unwrap();
        assert_eq!(memory.read::<u64>(slot, 2).unwrap(), [0, 0]);
    }
}
