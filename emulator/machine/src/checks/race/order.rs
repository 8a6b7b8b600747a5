//! Happens-before, as the waves of one workgroup know it.
//!
//! The workgroup counts its barriers and fences. That count is the *epoch* with which a wave stamps
//! its accesses. A fence makes a snapshot of what the wave knows, an atomic or volatile write leaves
//! the snapshot at its address, and an atomic or volatile read picks up what is there.
//!
//! A read leaves nothing in a cache that others need, so a flag passes reads on without any fence. That
//! is how rocPRIM selects in place: a block's count says that it has read its part of the input.
//!
//! To know of a write is enough for all but a plain read, which may find an old line in a cache. That
//! takes an invalidation too, which serves the whole workgroup, since its waves share their caches.
//!
//! A barrier usually orders all before it with all after it. Where a wave makes accesses between its
//! signal and its wait, the signal is a release and the wait an acquire instead.

use rustc_hash::FxHashMap;

use super::clock::{Clock, Epochs, join_epochs};
use crate::lanes::{has_lane, lanes_of, low_bits};
use crate::side_table::Scope;

/// What has been released at one address.
#[derive(Clone, Default)]
pub(super) struct Released {
    device: Clock,
    reads: Clock,
    /// To the waves of one workgroup only.
    workgroup: Option<(u64, Box<Epochs>)>,
}

/// By the address of a word, or of a smaller flag.
pub(super) type Flags = FxHashMap<u64, Released>;

#[derive(Clone, Default)]
struct WaveOrder {
    epoch: u32,
    /// What it knows to have been released to the whole device.
    device: Clock,
    /// Further epochs, of which it knows only the reads to be done.
    reads: Clock,
    /// What it has acquired from its own workgroup since the last barrier.
    acquired: Option<Box<Epochs>>,
    /// What it has released to its own workgroup since then.
    released: Option<Box<Epochs>>,
}

impl WaveOrder {
    /// Whether it has met no fence or flag.
    #[inline(always)]
    fn is_blank(&self) -> bool {
        self.device.is_empty()
            && self.reads.is_empty()
            && self.acquired.is_none()
            && self.released.is_none()
    }
}

#[derive(Default)]
pub(super) struct Order {
    group: u64,
    now: u32,
    /// The epoch that the last barrier began.
    floor: u32,
    waves: Vec<WaveOrder>,
    barrier: SplitBarrier,
    /// What its waves knew when they last invalidated the caches.
    visible: Clock,
}

#[derive(Default)]
struct SplitBarrier {
    /// A bit for each wave that has signalled, and has done nothing since.
    signalled: u64,
    /// A bit for each wave whose signal is in `gathered`.
    released: u64,
    gathered: Released,
    /// What the barrier that completed last has gathered.
    completed: Released,
}

impl Order {
    pub(super) fn start(&mut self, group: u64, waves: usize) {
        (self.group, self.now, self.floor) = (group, 0, 0);
        self.barrier = SplitBarrier::default();
        self.visible = Clock::default();
        self.waves.clear();
        self.waves.resize(waves, WaveOrder::default());
    }

    pub(super) fn epoch(&self, wave: usize) -> u32 {
        self.waves[wave].epoch
    }

    /// Whether only barriers order `wave` after others.
    #[inline(always)]
    pub(super) fn is_blank(&self, wave: usize) -> bool {
        self.waves[wave].is_blank()
    }

    /// Whether what another wave did in `epoch` happens before what `wave` does now.
    #[inline]
    pub(super) fn knows(&self, wave: usize, group: u64, other: usize, epoch: u32) -> bool {
        let WaveOrder {
            device, acquired, ..
        } = &self.waves[wave];
        let is_acquired = || acquired.as_ref().is_some_and(|known| epoch < known[other]);
        group == self.group && (epoch < self.floor || is_acquired())
            || !device.is_empty() && epoch < device.get(group, other)
    }

    /// The same, for what it has only read.
    #[inline]
    pub(super) fn knows_reads(&self, wave: usize, group: u64, other: usize, epoch: u32) -> bool {
        epoch < self.waves[wave].reads.get(group, other)
    }

    /// Whether a plain read is sure to see what a wave did in `epoch`, given that it is ordered after.
    #[inline]
    pub(super) fn sees(&self, group: u64, other: usize, epoch: u32) -> bool {
        group == self.group || epoch < self.visible.get(group, other)
    }

    pub(super) fn invalidate(&mut self, wave: usize) {
        self.visible.join(&self.waves[wave].device);
    }

    fn begin_epoch(&mut self, wave: usize) {
        self.now = self.now.saturating_add(1);
        self.waves[wave].epoch = self.now;
    }

    /// Of the wave's own workgroup.
    fn known_epochs(&self, wave: usize) -> Epochs {
        let order = &self.waves[wave];
        let mut known: Epochs = order.acquired.as_deref().copied().unwrap_or_default();
        known[..self.waves.len()]
            .iter_mut()
            .for_each(|epoch| *epoch = self.floor.max(*epoch));
        known[wave] = order.epoch;
        known
    }

    pub(super) fn fence(&mut self, wave: usize, scope: Scope) {
        self.begin_epoch(wave);
        if scope == Scope::Wave {
            return;
        }
        let (known, order) = (self.known_epochs(wave), &mut self.waves[wave]);
        **order.released.get_or_insert_default() = known;
        if scope == Scope::Device {
            order.device.raise(self.group, &known);
        }
    }

    /// The wave is about to raise a flag, which then releases the reads before the last barrier, and its
    /// own since if `with_own`. Says whether there are any.
    pub(super) fn finish_reads(&mut self, wave: usize, with_own: bool) -> bool {
        if with_own {
            self.begin_epoch(wave);
        }
        if with_own || self.waves[wave].reads.get(self.group, wave) < self.floor {
            let known = self.known_epochs(wave);
            self.waves[wave].reads.raise(self.group, &known);
        }
        !self.waves[wave].reads.is_empty()
    }

    pub(super) fn signal(&mut self, wave: usize) {
        self.barrier.signalled |= 1 << wave;
    }

    #[inline]
    pub(super) fn before_access(&mut self, wave: usize) {
        if has_lane(self.barrier.signalled, wave) {
            self.release_to_barrier(wave);
        }
    }

    #[cold]
    fn release_to_barrier(&mut self, wave: usize) {
        self.barrier.signalled &= !(1 << wave);
        self.barrier.released |= 1 << wave;
        self.fence(wave, Scope::Workgroup);
        let mut gathered = std::mem::take(&mut self.barrier.gathered);
        self.release(wave, &mut gathered);
        self.barrier.gathered = gathered;
    }

    /// The waves of `running` have yet to wait. Says whether all earlier accesses are now in the past
    /// of every wave.
    pub(super) fn complete_barrier(&mut self, running: u64) -> bool {
        if self.barrier.released | running == 0 {
            self.barrier.signalled = 0;
            self.order_all();
            return true;
        }
        let all = low_bits(self.waves.len() as u32);
        lanes_of(all & !self.barrier.released).for_each(|wave| self.release_to_barrier(wave));
        self.barrier = SplitBarrier {
            completed: std::mem::take(&mut self.barrier.gathered),
            ..SplitBarrier::default()
        };
        lanes_of(all & !running).for_each(|wave| self.pass_barrier(wave));
        false
    }

    pub(super) fn pass_barrier(&mut self, wave: usize) {
        let completed = self.barrier.completed.clone();
        self.acquire(wave, &completed);
        self.acquire_reads(wave, &completed);
    }

    fn order_all(&mut self) {
        self.now = self.now.saturating_add(1);
        self.floor = self.now;
        if self.waves.iter().all(WaveOrder::is_blank) {
            return self.waves.iter_mut().for_each(|wave| wave.epoch = self.now);
        }
        let (mut device, mut reads) = (Clock::default(), Clock::default());
        for wave in &self.waves {
            device.join(&wave.device);
            reads.join(&wave.reads);
        }
        self.waves.fill(WaveOrder {
            epoch: self.now,
            device,
            reads,
            ..WaveOrder::default()
        });
    }

    pub(super) fn has_released(&self, wave: usize) -> bool {
        self.waves[wave].released.is_some() || !self.waves[wave].device.is_empty()
    }

    pub(super) fn release(&self, wave: usize, to: &mut Released) {
        let order = &self.waves[wave];
        to.device.join(&order.device);
        to.reads.join(&order.reads);
        match (&mut to.workgroup, &order.released) {
            (Some((group, known)), Some(released)) if *group == self.group => {
                join_epochs(known, released)
            }
            (slot, Some(released)) => *slot = Some((self.group, released.clone())),
            (_, None) => {}
        }
    }

    /// For a wave that has seen the value of the flag.
    pub(super) fn acquire_reads(&mut self, wave: usize, from: &Released) {
        self.waves[wave].reads.join(&from.reads);
    }

    pub(super) fn acquire(&mut self, wave: usize, from: &Released) {
        let order = &mut self.waves[wave];
        order.device.join(&from.device);
        if let Some((_, known)) = from
            .workgroup
            .as_ref()
            .filter(|(group, _)| *group == self.group)
        {
            join_epochs(order.acquired.get_or_insert_default(), known);
        }
    }
}
