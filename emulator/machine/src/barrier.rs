//! A workgroup's barrier.
//!
//! A wave signals it and then waits at it. Most GPUs do both in one instruction. gfx12 has one for
//! each, and a wave runs on in between. When every wave that has not ended has signalled, the barrier
//! completes, and each of them may pass one wait.

/// Each field has a bit for each wave.
#[derive(Clone, Copy, Default, PartialEq)]
pub(crate) struct Barrier {
    signalled: u64,
    may_pass: u64,
}

impl Barrier {
    /// Says whether the wave is the first.
    pub(crate) fn signal(&mut self, wave: usize) -> bool {
        let is_first = self.signalled == 0;
        self.signalled |= 1 << wave;
        is_first
    }

    /// Says whether the wave gets past its wait.
    pub(crate) fn pass(&mut self, wave: usize) -> bool {
        let passes = self.may_pass & 1 << wave != 0;
        self.may_pass &= !(1 << wave);
        passes
    }

    /// If all of `live` have signalled, completes the barrier, lets those of `waiting` pass, and returns
    /// the waves that had signalled.
    pub(crate) fn complete(&mut self, live: u64, waiting: u64) -> Option<u64> {
        (live & !self.signalled == 0).then(|| {
            self.may_pass = self.signalled & !waiting;
            std::mem::take(&mut self.signalled)
        })
    }
}
