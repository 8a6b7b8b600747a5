//! Reads that race in the machine code and not in its source, in code that has no side table.
//!
//! Nothing marks such a read, and what gives it away may come after its race. So a race that could
//! be one of these is held back until the launch ends.

use std::collections::BTreeMap;
use std::sync::Mutex;
use std::sync::atomic::{AtomicU8, Ordering::Relaxed};

use super::shadow::Stamp;
use crate::finding::Finding;
use crate::lock;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Excuse {
    /// An atomic that the GPU lacks becomes a plain load, and a loop of compare-and-swap that starts
    /// from its value. That is a guess, and other atomics may outdate it. It shows when a wave's
    /// compare-and-swap meets the wave's own last read of those bytes.
    Guess = 1,
    /// Triton gives a block with fewer elements than threads to several waves. All load it, and one
    /// stores, so an update in place overtakes loads whose values are dropped. It shows when two
    /// waves of a workgroup read the same bytes by one instruction. A store before it is not excused.
    Copy = 2,
}

/// Two sites.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Pair {
    pub(super) read: usize,
    pub(super) write: usize,
}

pub(super) struct Excuses {
    /// For each site, a bit for each excuse that it has shown.
    shown: Vec<AtomicU8>,
    held: Mutex<BTreeMap<(Pair, Excuse), Finding>>,
}

impl Excuses {
    pub(super) fn new() -> Self {
        Self {
            shown: Vec::from_iter((0..Stamp::SITES).map(|_| AtomicU8::new(0))),
            held: Mutex::default(),
        }
    }

    pub(super) fn show(&self, site: usize, excuse: Excuse) {
        if !self.has_shown(site, excuse) {
            self.shown[site].fetch_or(excuse as u8, Relaxed);
        }
    }

    fn has_shown(&self, site: usize, excuse: Excuse) -> bool {
        self.shown[site].load(Relaxed) & excuse as u8 != 0
    }

    pub(super) fn hold(&self, pair: Pair, excuse: Excuse, describe: impl FnOnce() -> Finding) {
        let mut held = lock(&self.held);
        held.entry((pair, excuse)).or_insert_with(describe);
    }

    /// The held races that stand. `pcs` has the instruction of each site, and one may have several.
    pub(super) fn unexcused(&self, pcs: &[Option<u64>]) -> Vec<(Pair, Finding)> {
        let is_excused = |Pair { read, write }, excuse| {
            let mut twins = (0..pcs.len()).filter(|&site| pcs[site] == pcs[read]);
            twins.any(|site| self.has_shown(site, excuse))
                && (excuse == Excuse::Guess || pcs[read] < pcs[write])
        };
        let held = std::mem::take(&mut *lock(&self.held)).into_iter();
        held.filter(|&((pair, excuse), _)| !is_excused(pair, excuse))
            .map(|((pair, _), finding)| (pair, finding))
            .collect()
    }
}
