//! Conflicts that HIP's calls do not order, and that a flag may yet explain.
//!
//! A kernel can tell another, or the host, through a flag that it has come so far. Who read the flag
//! when is not known. So once anything has polled it, the raising work is *published*, with all that it
//! comes after: it counts as ordered with everything. That may show only when the raising kernel has
//! ended, so a conflict waits for the calls that were under way when it was found.

use std::collections::VecDeque;
use std::sync::Arc;

use rustc_hash::FxHashSet;

use super::clock::Clock;
use super::schedule::Schedule;
use super::work::{Access, CallId};
use crate::stack::Stack;

pub(crate) struct Race {
    /// In the order in which they were queued.
    pub(crate) accesses: [Arc<Access>; 2],
    pub(crate) address: u64,
}

/// Both accesses' places in the source.
type Places = [(Stack, Option<u64>); 2];

impl Race {
    fn places(&self) -> Places {
        let place = |it: &Arc<Access>| (it.work.maker.stack().clone(), it.code.first().copied());
        self.accesses.each_ref().map(place)
    }
}

#[derive(Default)]
pub(crate) struct Suspects {
    pub(crate) published: Clock,
    /// Each with the first call that it does not wait for.
    held: VecDeque<(CallId, Race)>,
    held_places: FxHashSet<Places>,
    /// The pairs that the work in hand has met, by their addresses. It is asked for every tile.
    met: FxHashSet<[usize; 2]>,
}

impl Suspects {
    /// Call it before each work is judged.
    pub(super) fn start_work(&mut self) {
        self.met.clear();
    }

    /// Two accesses to the byte at `address` have no order.
    pub(super) fn meet(
        &mut self,
        new: &Arc<Access>,
        old: &Arc<Access>,
        address: u64,
        next_call: CallId,
    ) {
        if new.usage.only_reads() && old.usage.only_reads()
            || !self
                .met
                .insert([new, old].map(|it| Arc::as_ptr(it) as usize))
        {
            return;
        }
        if new.usage.conflicts(old.usage) || new.is_out_of_scope_for(old) {
            let mut accesses = [old, new].map(Arc::clone);
            accesses.sort_by_key(|it| it.work.tick.serial);
            let race = Race { accesses, address };
            if self.stands(&race) && self.held_places.insert(race.places()) {
                self.held.push_back((next_call, race));
            }
            return;
        }
        for (own, other) in [(new, old), (old, new)] {
            if own.usage.signals(other.usage) {
                self.published.join(&own.work.clock);
            }
        }
    }

    fn stands(&self, race: &Race) -> bool {
        let is_published = |it: &Arc<Access>| self.published.knows(it.work.tick);
        !race.accesses.iter().any(is_published)
    }

    /// Those that nothing can explain any more. Without a schedule, that is all that are left.
    pub(super) fn take(&mut self, schedule: Option<&Schedule>) -> Vec<Race> {
        let mut races = Vec::new();
        let is_due = |it: &mut (CallId, Race)| schedule.is_none_or(|all| all.has_reached(it.0));
        while let Some((_, race)) = self.held.pop_front_if(is_due) {
            self.held_places.remove(&race.places());
            races.extend(self.stands(&race).then_some(race));
        }
        races
    }
}
