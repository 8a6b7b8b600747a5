//! Which of the host's own memory queued work uses, and has not been waited for.

use std::collections::VecDeque;
use std::ops::Range;

use hipsan_abi::footprint::TILE;
use hipsan_host::Space;

use super::clock::{Clock, Tick};
use crate::objects::{Kind, Objects, PAGE};

/// The host's accesses are only seen in the last so many parts.
const MAX_PARTS: usize = 256;

/// A block, a registered range or a variable that both the host's code and kernels may use.
#[derive(Clone, PartialEq, Eq)]
pub(crate) struct HostMemory {
    pub(crate) extent: Range<u64>,
    /// Those that hold nothing else.
    pub(crate) own_pages: Range<u64>,
}

/// The part of one such memory from the first to the last tile that one work reads, or writes.
pub(crate) struct ExposedPart {
    pub(crate) bytes: Range<u64>,
    pub(crate) is_written: bool,
    tick: Tick,
}

#[derive(Default)]
pub(crate) struct Exposure {
    /// The program has pinned, managed or registered memory.
    pub(crate) is_possible: bool,
    pub(crate) managed_variables: Vec<Range<u64>>,
    /// Oldest first.
    parts: VecDeque<ExposedPart>,
    /// Those of the work in hand, and the last object that it has touched.
    new: Vec<(HostMemory, ExposedPart)>,
    last: (Range<u64>, Option<HostMemory>),
}

impl Exposure {
    pub(crate) fn memory_at(&self, objects: &Objects, address: u64) -> Option<HostMemory> {
        let object = objects.get(objects.below_marks(address)?)?;
        let variable = self
            .managed_variables
            .iter()
            .find(|it| it.contains(&address));
        let (extent, is_allocated) = match (&object.kind, variable) {
            (_, Some(variable)) => (variable.clone(), true),
            (Kind::Block(block), _) if block.space != Space::Device && !object.is_freed() => {
                (object.extent(), true)
            }
            // HIP pins pageable memory too, for the length of a copy.
            (Kind::Pinned, _) if !object.allocated.addresses.is_empty() => (object.extent(), false),
            _ => return None,
        };
        let start = extent.start.next_multiple_of(PAGE);
        let end = match is_allocated && start == extent.start {
            true => extent.end.next_multiple_of(PAGE),
            false => extent.end / PAGE * PAGE,
        };
        let own_pages = start..end.max(start);
        Some(HostMemory { extent, own_pages })
    }

    /// Whether the host's code may use this byte, which the work in hand touches.
    pub(super) fn is_hosts(&mut self, objects: &Objects, address: u64) -> bool {
        if !self.last.0.contains(&address) {
            let memory = self.memory_at(objects, address);
            let block = objects.below_marks(address).and_then(|id| objects.get(id));
            let block = block
                .filter(|it| it.block().is_some())
                .map(|it| it.extent());
            let extent = memory.as_ref().map(|it| it.extent.clone()).or(block);
            self.last = (extent.unwrap_or_default(), memory);
        }
        self.last.1.is_some()
    }

    /// Comes after [`Self::is_hosts`] has said yes to a byte of this tile.
    pub(super) fn add(&mut self, tile: u64, is_written: bool, tick: Tick) {
        let Some(memory) = &self.last.1 else { return };
        let bytes = tile.max(memory.extent.start)..(tile + TILE).min(memory.extent.end);
        let mut known = self.new.iter_mut().rev();
        match known.find(|(of, it)| of == memory && it.is_written == is_written) {
            Some((_, it)) => {
                it.bytes = it.bytes.start.min(bytes.start)..it.bytes.end.max(bytes.end)
            }
            None => self.new.push((
                memory.clone(),
                ExposedPart {
                    bytes,
                    is_written,
                    tick,
                },
            )),
        }
    }

    pub(super) fn end_work(&mut self) {
        self.last = Default::default();
        for (_, new) in self.new.drain(..) {
            self.parts.retain(|old| {
                (old.tick.track, &old.bytes, old.is_written)
                    != (new.tick.track, &new.bytes, new.is_written)
            });
            self.parts.push_back(new);
            if self.parts.len() > MAX_PARTS {
                self.parts.pop_front();
            }
        }
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.parts.is_empty()
    }

    /// Those that `host` does not know. The others are dropped.
    pub(crate) fn parts(&mut self, host: &Clock) -> &VecDeque<ExposedPart> {
        self.parts.retain(|it| !host.knows(it.tick));
        &self.parts
    }

    /// One mistake is reported once.
    pub(crate) fn drop_around(&mut self, address: u64) {
        self.parts.retain(|it| !it.bytes.contains(&address));
    }
}
