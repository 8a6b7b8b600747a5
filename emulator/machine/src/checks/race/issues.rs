//! The accesses of waves, less their addresses, which ledgers know by number. One that is scattered is
//! in many ledgers.

use std::sync::atomic::{AtomicU16, AtomicU64, Ordering::Relaxed};

use super::runs::Spacing;
use super::shadow::Stamp;

const CHUNK: usize = 64;

#[derive(Clone, Copy)]
pub(super) struct Issue {
    pub(super) stamp: Stamp,
    pub(super) spacing: Spacing,
}

pub(super) trait Issues {
    fn get(&self, number: usize) -> Issue;

    /// The number that the next one gets.
    fn next(&mut self) -> usize;

    fn add(&mut self, issue: Issue);
}

/// Those to one workgroup's LDS.
impl Issues for Vec<Issue> {
    #[inline(always)]
    fn get(&self, number: usize) -> Issue {
        self[number]
    }

    #[inline(always)]
    fn next(&mut self) -> usize {
        self.len()
    }

    #[inline(always)]
    fn add(&mut self, issue: Issue) {
        self.push(issue);
    }
}

/// One thread writes it. Another finds an issue's number only under the lock of a ledger's stripe.
struct Chunk {
    stamps: [AtomicU64; CHUNK],
    spacings: [AtomicU16; CHUNK],
}

/// Those of a launch to global memory.
#[derive(Default)]
pub(super) struct GlobalIssues(boxcar::Vec<Box<Chunk>>);

impl GlobalIssues {
    pub(super) fn handle(&self) -> IssuesHandle<'_> {
        IssuesHandle {
            all: self,
            chunk: None,
            next: 0,
        }
    }

    /// In bytes.
    pub(super) fn size(&self) -> usize {
        self.0.count() * (size_of::<Chunk>() + size_of::<[usize; 2]>())
    }
}

/// Takes numbers by the chunk, so that threads seldom meet.
pub(super) struct IssuesHandle<'a> {
    all: &'a GlobalIssues,
    /// That of `next`, once it has been taken.
    chunk: Option<&'a Chunk>,
    next: usize,
}

impl<'a> IssuesHandle<'a> {
    #[inline(always)]
    fn chunk(&mut self) -> &'a Chunk {
        self.chunk.unwrap_or_else(|| self.take_chunk())
    }

    #[cold]
    fn take_chunk(&mut self) -> &'a Chunk {
        let number = self.all.0.push(Box::new(Chunk {
            stamps: [const { AtomicU64::new(0) }; _],
            spacings: [const { AtomicU16::new(0) }; _],
        }));
        self.next = number * CHUNK;
        self.chunk.insert(&self.all.0[number])
    }
}

impl Issues for IssuesHandle<'_> {
    #[inline(always)]
    fn get(&self, number: usize) -> Issue {
        let (chunk, index) = (&self.all.0[number / CHUNK], number % CHUNK);
        let [size, stride] = chunk.spacings[index].load(Relaxed).to_le_bytes();
        Issue {
            stamp: Stamp(chunk.stamps[index].load(Relaxed)),
            spacing: Spacing { size, stride },
        }
    }

    #[inline(always)]
    fn next(&mut self) -> usize {
        self.chunk();
        self.next
    }

    #[inline(always)]
    fn add(&mut self, Issue { stamp, spacing }: Issue) {
        let (chunk, index) = (self.chunk(), self.next % CHUNK);
        chunk.stamps[index].store(stamp.0, Relaxed);
        let spacing = u16::from_le_bytes([spacing.size, spacing.stride]);
        chunk.spacings[index].store(spacing, Relaxed);
        self.next += 1;
        self.chunk.take_if(|_| index + 1 == CHUNK);
    }
}
