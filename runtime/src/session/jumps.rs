//! Gathers what the process knows about a jump from one object into another, for the verdict on it.

use hipsan_abi::finding::{Fault, Origin, Record};
use hipsan_host::decode::Program;
use hipsan_host::jump::{self, Doubt};
use hipsan_host::{Finding, demangle};

use super::Session;
use crate::launches::Launch;
use crate::objects::{Layer, Object, Source};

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

    /// Blames an error on a section with a biased pointer, if that is nearer than what the device has blamed.
    pub(super) fn blame_section(&self, record: &mut Record) {
        let is_stray = record.fault == Fault::Wild as u32
            || record.fault == Fault::OutOfBounds as u32 && record.origin == Origin::Table as u32;
        let launch = self.launches.get(&record.launch).filter(|_| is_stray);
        let Some(section) =
            launch.and_then(|it| self.objects.section_missed(record.address, &it.arguments))
        else {
            return;
        };
        let blamed = self
            .objects
            .owner(record.object_base)
            .and_then(|id| self.objects.get(id));
        if blamed
            .is_none_or(|it| section.distance_to(record.address) < it.distance_to(record.address))
        {
            (record.fault, record.origin) = (Fault::OutOfBounds as u32, Origin::Table as u32);
            (record.object_base, record.object_size) = (section.base, section.size);
        }
    }

    pub(super) fn is_meant(
        &self,
        record: &Record,
        finding: &Finding,
        arguments: Option<&[u8]>,
    ) -> bool {
        let hit = self
            .objects
            .owner(record.address)
            .and_then(|id| self.objects.get(id));
        let section = hit.and_then(Object::section);
        if section.is_some_and(|section| section.bias == record.distance) {
            return true;
        }
        let launches: Vec<_> = (self.recent_launches_of(record, finding).into_iter())
            .chain(self.launches.get(&record.launch))
            .map(|launch| jump::Launch {
                shape: launch.shape,
                arguments: arguments.unwrap_or(&launch.arguments),
            })
            .collect();
        jump::is_meant(record, hit.map(|it| it.size), &launches, self.doubt(record))
    }

    /// Another kernel's arguments excuse nothing. The finding names none, if the calls went through unchecked code.
    fn recent_launches_of(&self, record: &Record, finding: &Finding) -> Vec<&Launch> {
        let recent = self.recent_launches.iter();
        let alike =
            recent.filter_map(|(token, launch)| (*token == record.launch).then_some(launch));
        let is_named = |it: &&Launch| finding.kernel == Some(demangle(&it.kernel.symbol));
        let (named, others): (Vec<_>, _) = alike.partition(is_named);
        if named.is_empty() { others } else { named }
    }

    fn doubt(&self, record: &Record) -> Doubt {
        let owner = self.objects.owner(record.object_base);
        let owner = owner.filter(|_| record.origin == Origin::Table as u32);
        let source = owner.and_then(|id| self.objects.get(id)?.source());
        let makes_biased = self
            .module(record.module)
            .is_some_and(|info| info.biases_pointers);
        match source {
            _ if self.options.strict => Doubt::Strict,
            Some(Source::Marked) => Doubt::Some,
            Some(_) if self.is_crowded(record) => Doubt::Much,
            // A variable or a block of the device heap, whose address the host seldom has.
            None if makes_biased => Doubt::Some,
            _ => Doubt::Little,
        }
    }

    fn is_crowded(&self, record: &Record) -> bool {
        let end = record.object_base.saturating_add(record.object_size);
        let around = record.object_base.saturating_sub(ELBOW_ROOM)..end.saturating_add(ELBOW_ROOM);
        around.contains(&record.address) || self.objects.within(Layer::Exact, around).len() > 1
    }
}
