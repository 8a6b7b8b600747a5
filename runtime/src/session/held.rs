//! The freed blocks whose memory or addresses are held back, in the order in which they leave.

use std::collections::VecDeque;

use crate::objects::ObjectId;
use crate::os::pages::ClosedPages;

/// Each fence is a mapping, of which a process may have 65,530.
const MAX_FENCES: usize = 4096;

/// Who takes a block back.
#[derive(Clone, Copy)]
pub(crate) enum Taker {
    /// It waits for the device first.
    Vendor,
    Pool,
    /// The level below the vendor's.
    Below,
}

impl Taker {
    pub(crate) const ALL: &[Self] = &[Self::Vendor, Self::Pool, Self::Below];
}

/// The blocks that still have their memory.
#[derive(Default)]
pub(crate) struct Quarantine {
    /// For each taker, oldest first.
    queues: [VecDeque<Held>; Taker::ALL.len()],
    /// How many blocks have ever come in.
    arrivals: u64,
    bytes: u64,
    /// The bytes of the blocks whose frees wait in streams.
    pub(crate) on_their_way: u64,
}

struct Held {
    id: ObjectId,
    bytes: u64,
    arrival: u64,
    gets_fence: bool,
}

impl Quarantine {
    /// `gets_fence` if its addresses will stay unused once it has left.
    pub(crate) fn push(&mut self, id: ObjectId, bytes: u64, taker: Taker, gets_fence: bool) {
        self.arrivals += 1;
        self.bytes += bytes;
        self.queues[taker as usize].push_back(Held {
            id,
            bytes,
            arrival: self.arrivals,
            gets_fence,
        });
    }

    /// The oldest block for one of `takers`, if it has to leave so that the rest fit in `room`.
    /// However large, a block that will get no fence stays until the others fill the room.
    pub(crate) fn take_excess(&mut self, room: u64, takers: &[Taker]) -> Option<ObjectId> {
        let front = |&taker: &Taker| Some((taker, self.queues[taker as usize].front()?));
        let fronts = takers.iter().filter_map(front);
        let (taker, oldest) = fronts.min_by_key(|(_, held)| held.arrival)?;
        if self.bytes <= room || !oldest.gets_fence && self.bytes - oldest.bytes < room {
            return None;
        }
        self.bytes -= oldest.bytes;
        Some(self.queues[taker as usize].pop_front()?.id)
    }
}

/// The blocks of which only the addresses are kept.
#[derive(Default)]
pub(crate) struct Fences {
    /// Oldest first.
    raised: VecDeque<(ObjectId, ClosedPages)>,
    bytes: u64,
}

impl Fences {
    pub(crate) fn push(&mut self, id: ObjectId, pages: ClosedPages) {
        self.bytes += pages.bytes();
        self.raised.push_back((id, pages));
    }

    /// The oldest, if there are too many or they take more than `room`.
    pub(crate) fn take_excess(&mut self, room: u64) -> Option<(ObjectId, ClosedPages)> {
        let is_over = self.raised.len() > MAX_FENCES || self.bytes > room;
        let (id, pages) = self.raised.pop_front_if(|_| is_over)?;
        self.bytes -= pages.bytes();
        Some((id, pages))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_oldest_block_leaves_first_and_one_without_a_fence_only_for_a_full_room() {
        let mut quarantine = Quarantine::default();
        quarantine.push(ObjectId(1), 500, Taker::Vendor, false);
        quarantine.push(ObjectId(2), 60, Taker::Below, true);
        assert_eq!(quarantine.take_excess(100, Taker::ALL), None);
        quarantine.push(ObjectId(3), 60, Taker::Pool, false);
        let leaving = std::iter::from_fn(|| quarantine.take_excess(100, Taker::ALL));
        assert_eq!(Vec::from_iter(leaving), [ObjectId(1), ObjectId(2)]);
        assert_eq!(quarantine.take_excess(0, &[Taker::Below]), None);
        assert_eq!(quarantine.take_excess(0, &[Taker::Pool]), Some(ObjectId(3)));
    }
}
