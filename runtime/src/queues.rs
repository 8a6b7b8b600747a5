//! AMD's queues: which of their packets have been looked at, and who wrote them.
//!
//! Streams share queues, and a doorbell starts every earlier packet too, whichever thread wrote it.
//! So a launch's stack is taken when its slot is reserved.

use std::collections::{BTreeMap, VecDeque};
use std::ops::{Range, RangeInclusive};

use crate::hsa::{Handle, Packet, QueuePointer, Ring, Slot};
use crate::ordering::CallId;
use crate::stack::{Stack, capture_stack};

/// The call that has written a packet.
#[derive(Clone)]
pub(crate) struct Author {
    pub(crate) stack: Stack,
    /// If the order of its work is followed.
    pub(crate) call: Option<CallId>,
}

/// By doorbell.
pub(crate) struct Queues(BTreeMap<Handle, Watched>);

pub(crate) struct Watched {
    ring: Ring,
    /// The index of the first packet that has not been looked at.
    next: u64,
    /// Earlier packets that were not written in time.
    unwritten: Vec<u64>,
    /// The latest reservations, in order, and who made them.
    reserved: VecDeque<(Range<u64>, Author)>,
    users: u32,
}

impl Queues {
    pub(crate) const fn new() -> Self {
        Self(BTreeMap::new())
    }

    /// `count` gives the queue's new number of users from its old one.
    pub(crate) fn watch(&mut self, ring: Ring, count: impl FnOnce(u32) -> u32) {
        let watched = self.0.entry(ring.doorbell()).or_insert(Watched {
            next: ring.write_index(),
            ring,
            unwritten: Vec::new(),
            reserved: VecDeque::new(),
            users: 0,
        });
        watched.users = count(watched.users);
    }

    /// Call it before one of the queue's users destroys it. Says if that was the last.
    pub(crate) fn release(&mut self, queue: QueuePointer) -> bool {
        self.0.retain(|_, watched| {
            watched.users -= u32::from(watched.ring.is(queue));
            watched.users > 0
        });
        self.find(queue).is_none()
    }

    pub(crate) fn find(&mut self, queue: QueuePointer) -> Option<&mut Watched> {
        self.0.values_mut().find(|watched| watched.ring.is(queue))
    }

    pub(crate) fn with_doorbell(&mut self, signal: Handle) -> Option<&mut Watched> {
        self.0.get_mut(&signal)
    }
}

impl Watched {
    pub(crate) fn reserve(&mut self, indices: Range<u64>, author: Author) {
        if self.reserved.len() as u64 > self.ring.size() {
            self.reserved.pop_front();
        }
        self.reserved.push_back((indices, author));
    }

    /// Whether every new packet up to index `last` has been written.
    pub(crate) fn is_written_up_to(&self, last: u64) -> bool {
        // A packet that was submitted past us may have been executed, and be invalid again.
        self.new_indices(last).all(|index| {
            !matches!(self.ring.packet(index), Packet::Invalid) || index < self.ring.read_index()
        })
    }

    /// Gives `launching` each dispatch up to index `last` that it has not had, with its author.
    pub(crate) fn take_dispatches(&mut self, last: u64, launching: impl Fn(&Slot<'_>, Author)) {
        let mut indices = std::mem::take(&mut self.unwritten);
        indices.retain(|&index| index >= self.oldest(last));
        indices.extend(self.new_indices(last));
        self.next = self.next.max(last.saturating_add(1));
        for index in indices {
            match self.ring.packet(index) {
                Packet::Invalid => self.unwritten.push(index),
                Packet::Dispatch(slot) => launching(&slot, self.author(index)),
                Packet::Other => {}
            }
        }
    }

    /// Who reserved this index. Failing that, who rings.
    fn author(&self, index: u64) -> Author {
        let at = self.reserved.partition_point(|it| it.0.end <= index);
        let reservation = self.reserved.get(at).filter(|it| it.0.contains(&index));
        let ringer = || Author {
            stack: capture_stack(),
            call: None,
        };
        reservation.map_or_else(ringer, |(_, author)| author.clone())
    }

    /// The first index whose slot has not been used again by `last`.
    fn oldest(&self, last: u64) -> u64 {
        last.saturating_sub(self.ring.size() - 1)
    }

    fn new_indices(&self, last: u64) -> RangeInclusive<u64> {
        self.next.max(self.oldest(last))..=last
    }
}
