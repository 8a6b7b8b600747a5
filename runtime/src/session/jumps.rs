//! Gathers what the process knows about a jump from one object into another, for the verdict on it.

use hipsan_abi::finding::{Origin, Record};
use hipsan_host::jump::{self, Doubt};

use super::Session;
use crate::launches::Launch;
use crate::objects::Layer;

/// An allocation with no other this close is not in a crowd.
const ELBOW_ROOM: u64 = 16 << 20;
/// More launches than CUDA lets a program queue.
const MAX_RECENT: usize = 4096;

impl Session {
    /// For a vendor whose launches share tokens. Call it before the kernel can start.
    #[cfg_attr(
        not(feature = "cuda"),
        expect(dead_code, reason = "AMD's have their own")
    )]
    pub(crate) fn remember_launch(&mut self, token: u64, launch: Launch) {
        if self.recent_launches.len() == MAX_RECENT {
            self.recent_launches.pop_front();
        }
        self.recent_launches.push_back((token, launch));
    }

    pub(super) fn is_meant(&self, record: &Record) -> bool {
        let recent = self.recent_launches.iter();
        let launches: Vec<_> = recent
            .filter_map(|(token, launch)| (*token == record.launch).then_some(launch))
            .chain(self.launches.get(&record.launch))
            .map(|launch| jump::Launch {
                shape: launch.shape,
                arguments: &launch.arguments,
            })
            .collect();
        let doubt = match self.options.strict {
            true => Doubt::Strict,
            false if self.is_crowded(record) => Doubt::Crowded,
            false => Doubt::Some,
        };
        jump::is_meant(record, &launches, doubt)
    }

    /// Whether the root is the start of an allocation that has others close by.
    fn is_crowded(&self, record: &Record) -> bool {
        let (base, size) = (record.object_base, record.object_size);
        let owner = self.objects.owner(base).and_then(|id| self.objects.get(id));
        let is_allocation = record.origin == Origin::Table as u32
            && owner.is_some_and(|owner| owner.block().is_some());
        let end = base.saturating_add(size);
        let around = base.saturating_sub(ELBOW_ROOM)..end.saturating_add(ELBOW_ROOM);
        is_allocation
            && (around.contains(&record.address)
                || self.objects.within(Layer::Exact, around).len() > 1)
    }
}
