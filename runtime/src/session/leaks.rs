//! `--check leak`: the blocks that are still live when the process ends.

use std::collections::{BTreeMap, HashMap, HashSet};

use anyhow::Result;
use hipsan_abi::finding::Location;
use hipsan_host::{Check, Finding, Kind, Space, decode};

use super::Session;
use crate::arena::LiveBlock;
use crate::memory::unless_stopped;
use crate::objects::{Layer, Object, ObjectId, Objects, Source};

/// The blocks that were live when the vendor's runtime went down.
#[derive(Default)]
pub(crate) struct Leaks {
    /// By base. A destructor may still try to free them.
    of_host: BTreeMap<u64, (ObjectId, Object)>,
    of_kernels: Vec<LiveBlock>,
    /// The addresses of kernels' blocks that were live at a reset.
    reset: HashSet<u64>,
}

impl Leaks {
    pub(crate) fn forget(&mut self, base: u64) {
        self.of_host.remove(&base);
    }

    /// A reset frees everything.
    #[cfg(feature = "cuda")]
    pub(crate) fn clear(&mut self) {
        *self = Self::default();
    }
}

fn is_leak(objects: &Objects, object: &Object) -> bool {
    !object.is_freed()
        && match object.source() {
            Some(Source::Direct | Source::Pool(_)) => true,
            Some(Source::Offload) => object.section().is_none_or(|it| !it.is_of_mapper),
            // It has memory only once its graph has run.
            Some(Source::Graph) => objects.at(Layer::Coarse, object.base).is_some(),
            _ => false,
        }
}

impl Session {
    pub(super) fn note_leaks(&mut self) -> Result<()> {
        if self.options.wants(Check::Leak) {
            let leaks = self.objects.iter();
            let leaks = leaks.filter(|(_, object)| is_leak(&self.objects, object));
            let leaks = leaks.map(|(id, object)| (object.base, (id, object.clone())));
            self.leaks.of_host.extend(leaks);
            let mut blocks = self.blocks_of_kernels()?;
            blocks.retain(|block| !self.leaks.reset.contains(&block.address));
            self.leaks.of_kernels.extend(blocks);
        }
        Ok(())
    }

    /// A reset would have freed them, though our heap outlasts it.
    pub(crate) fn excuse_blocks_of_kernels(&mut self) -> Result<()> {
        if self.options.wants(Check::Leak) {
            let blocks = self.blocks_of_kernels()?;
            self.leaks.reset = blocks.iter().map(|block| block.address).collect();
        }
        Ok(())
    }

    /// The live ones that checked code has allocated.
    fn blocks_of_kernels(&self) -> Result<Vec<LiveBlock>> {
        let mut blocks = Vec::new();
        for (_, device) in self.devices() {
            if let Some(arena) = device.arena() {
                blocks.extend(
                    unless_stopped(arena.live_blocks(&*device.memory))?.unwrap_or_default(),
                );
            }
        }
        blocks.extend(
            self.objects
                .iter()
                .filter_map(|(_, object)| match object.source()? {
                    Source::Kernel { allocated, .. } if !object.is_freed() => Some(LiveBlock {
                        address: object.base,
                        size: object.size,
                        allocated,
                    }),
                    _ => None,
                }),
        );
        blocks.retain(|block| block.allocated != Location::default());
        blocks.sort_by_key(|block| (block.allocated.0, block.address));
        Ok(blocks)
    }

    /// One finding for each stack that allocated, in the order of their first blocks. Call it only
    /// when the program has had every chance to free, and the devices are closed.
    pub(crate) fn report_leaks(&mut self) {
        let all = std::mem::take(&mut self.leaks);
        let mut leaks = Vec::from_iter(all.of_host.into_values());
        leaks.sort_by_key(|&(id, _)| id);
        let mut totals = HashMap::<_, (u64, u64)>::new();
        for (_, object) in &leaks {
            let (count, bytes) = totals.entry(&object.allocated).or_default();
            (*count, *bytes) = (*count + 1, *bytes + object.size);
        }
        for (_, first) in &leaks {
            let Some((count, bytes)) = totals.remove(&first.allocated) else {
                continue;
            };
            let object = self.describe_object(first, first.base);
            self.report_leak(object, count, bytes);
        }
        for alike in all.of_kernels.chunk_by(|a, b| a.allocated == b.allocated) {
            let object = hipsan_host::Object {
                allocated: decode::frames(alike[0].allocated, self),
                ..hipsan_host::Object::new(Space::DeviceHeap, alike[0].size, 0)
            };
            let bytes = alike.iter().map(|block| block.size).sum();
            self.report_leak(Some(object), alike.len() as u64, bytes);
        }
    }

    fn report_leak(&mut self, first: Option<hipsan_host::Object>, count: u64, bytes: u64) {
        let finding = Finding {
            stack: first.as_ref().map_or(Vec::new(), |it| it.allocated.clone()),
            message: (count > 1)
                .then(|| format!("{count} blocks from here, of {bytes} bytes in all")),
            object: first,
            ..Finding::new(Kind::Leak)
        };
        let id = self.reporter.report(finding);
        self.reporter.add_count(id, count);
    }
}
