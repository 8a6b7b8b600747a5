//! `--check leak`: the blocks that are still live when the process ends.

use std::collections::{BTreeMap, HashMap};

use anyhow::Result;
use hipsan_host::{Check, Finding, Kind};

use super::Session;
use crate::objects::{Layer, Object, ObjectId, Objects, Source};

/// The blocks that were live when the vendor's runtime went down, by base. A destructor may still
/// try to free them.
#[derive(Default)]
pub(crate) struct Leaks(BTreeMap<u64, (ObjectId, Object)>);

impl Leaks {
    pub(crate) fn forget(&mut self, base: u64) {
        self.0.remove(&base);
    }

    /// A reset frees everything.
    pub(crate) fn clear(&mut self) {
        self.0.clear();
    }
}

fn is_leak(objects: &Objects, object: &Object) -> bool {
    !object.is_freed()
        && match object.source() {
            Some(Source::Direct | Source::Pool(_)) => true,
            // It has memory only once its graph has run.
            Some(Source::Graph) => objects.at(Layer::Coarse, object.base).is_some(),
            Some(Source::Reset | Source::Imported | Source::Mapping | Source::Marked) | None => {
                false
            }
        }
}

impl Session {
    pub(super) fn note_leaks(&mut self) {
        if self.options.check.contains(&Check::Leak) {
            let leaks = self.objects.iter();
            let leaks = leaks.filter(|(_, object)| is_leak(&self.objects, object));
            let leaks = leaks.map(|(id, object)| (object.base, (id, object.clone())));
            self.leaks.0.extend(leaks);
        }
    }

    /// One finding for each stack that allocated, in the order of their first blocks. Call it only
    /// when the program has had every chance to free.
    pub(crate) fn report_leaks(&mut self) -> Result<()> {
        self.close_devices()?;
        let mut leaks = Vec::from_iter(std::mem::take(&mut self.leaks).0.into_values());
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
            let finding = Finding {
                stack: self.frames(&first.allocated),
                message: (count > 1)
                    .then(|| format!("{count} blocks from here, of {bytes} bytes in all")),
                object,
                ..Finding::new(Kind::Leak)
            };
            let id = self.reporter.report(finding);
            self.reporter.add_count(id, count);
        }
        Ok(())
    }
}
