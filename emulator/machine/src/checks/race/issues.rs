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

    /// Gives its number.
    fn add(&mut self, issue: Issue) -> usize;
}

/// Those to one workgroup's LDS.
impl Issues for Vec<Issue> {
    #[inline(always)]
    fn get(&self, number: usize) -> Issue {
        self[number]
    }

    #[inline(always)]
    fn add(&mut self, issue: Issue) -> usize {
        self.push(issue);
        self.len() - 1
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
        IssuesHandle { all: self, next: 0 }
    }

    /// In bytes.
    pub(super) fn size(&self) -> usize {
        self.0.count() * (size_of::<Chunk>() + size_of::<[usize; 2]>())
    }
}

/// Takes numbers by the chunk, so that threads seldom meet.
pub(super) struct IssuesHandle<'a> {
    all: &'a GlobalIssues,
    next: usize,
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

    fn add(&mut self, Issue { stamp, spacing }: Issue) -> usize {
        if self.next.is_multiple_of(CHUNK) {
            self.next = CHUNK
                * self.all.0.push(Box::new(Chunk {
                    stamps: [const { AtomicU64::new(0) }; _],
                    spacings: [const { AtomicU16::new(0) }; _],
                }));
        }
        let number = self.next;
        let (chunk, index) = (&self.all.0[number / CHUNK], number % CHUNK);
        chunk.stamps[index].store(stamp.0, Relaxed);
        chunk.spacings[index].store(u16::from_le_bytes([spacing.size, spacing.stride]), Relaxed);
        self.next += 1;
        number
    }
}
