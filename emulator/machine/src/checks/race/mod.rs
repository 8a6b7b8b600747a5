//! `--check race`: two accesses to a byte, one of them a write, that nothing orders.
//!
//! This is happens-before with vector clocks, as in FastTrack (Flanagan and Freund, 2009), with a
//! wave in the place of a thread. `order` has the clocks and `store` the earlier accesses. The
//! verdict follows from the synchronisation that was seen, not from which wave ran first.
//!
//! It departs from the C++ memory model where working GPU code does:
//!
//! - Every atomic read orders what follows. Only a plain read of global memory needs an acquire too.
//! - An atomic that comes right after a fence and returns its result has that acquire, since the wave's
//!   caches are empty. CUDA's own last-block reduction has no other. `--strict` does not accept it.
//! - So does a grid's `sync()`, although that of ROCm 6.3 has no fence after its wait.
//! - A fence releases through any later atomic write of a wave that knows of it, as in
//!   `__threadfence(); __syncthreads(); if (first) atomicInc(...)`.
//! - A flag releases earlier reads with no fence, except under `--strict`.
//! - Whoever has seen an atomic's result may overwrite it, as the last block resets its counter.
//! - Volatile accesses carry releases as atomics do, and never race with them.
//! - Without a side table, so do some plain ones. `plain_flags` says which.
//! - Reads that a compiler has added are forgiven, as far as `excuses` can tell them.
//!
//! It misses what is hidden by a flag that happened to be read. Races between launches are the runtime's
//! to find, from each one's `footprint`.

mod clock;
mod excuses;
mod footprint;
mod global;
mod issues;
mod ledger;
mod listing;
mod local;
mod lost_updates;
mod order;
mod page_map;
mod piece;
mod plain_flags;
mod reaches;
mod runs;
mod shadow;
mod shared;
mod store;
#[cfg(test)]
mod tests;
mod unlisted;
mod view;
#[cfg(test)]
mod wave_tests;

use std::ops::Range;
use std::sync::atomic::Ordering::Relaxed;

use hipsan_abi::checks::Act;
use hipsan_abi::footprint::Manner;
use hipsan_abi::side_table::Tag;

use super::checker::{Checker, Hook, Position};
use super::launch::{CheckedLaunch, Kernel};
use crate::decode::{Atomic, Transfer};
use crate::execute::{Brief, Event, Moved};
use crate::lanes::{LANES, Row, has_lane, lanes_of};
use crate::lock;
use crate::memory::{Access, Data, Space};
use crate::side_table::Scope;
use excuses::Excuse;
pub use footprint::{Footprint, FootprintListener};
use global::{Global, stripe_of, stripes_of};
use issues::{Issue, IssuesHandle};
use ledger::page_of;
use listing::KnownSites;
use local::Local;
use order::{Flags, Order};
use plain_flags::Role;
use runs::{LEDGER_PAGE, Run, Runs};
use shadow::{Kind, Policy};
pub(super) use shared::Shared;

pub(super) struct Race<'a> {
    launch: &'a CheckedLaunch<'a>,
    shared: &'a Shared,
    order: Order,
    policy: Policy,
    /// Not where a side table says what is a flag, nor under `--strict`.
    has_plain_flags: bool,
    /// A bit for each wave that has at most read single words of global memory since it last released
    /// to the device, and since it last acquired.
    just_released: u64,
    just_acquired: u64,
    lds: Local,
    lds_issues: Vec<Issue>,
    lds_flags: Flags,
    global: Global<'a>,
    global_issues: IssuesHandle<'a>,
    sites: KnownSites,
    /// The runs of this access that no ledger has taken, each with the page in which it counts.
    unlisted: Vec<(u64, Run)>,
    /// What the memory held before a store, once that is needed.
    old: Box<Data>,
}

/// What an access is taken for.
#[derive(Clone, Copy)]
struct Class {
    kind: Kind,
    role: Option<Role>,
    manner: Manner,
}

impl<'a> Race<'a> {
    pub(super) fn new(launch: &'a CheckedLaunch<'a>, shared: &'a Shared) -> Self {
        let Kernel {
            dispatch, table, ..
        } = launch.kernel;
        Self {
            launch,
            shared,
            order: Order::default(),
            policy: Policy {
                is_lenient: !launch.selection.strict,
                two_suffice: !table.may_release(),
                is_local: false,
                observes: false,
                minds_reads: false,
                is_cached: false,
                minds_scopes: false,
            },
            has_plain_flags: !table.is_exact && !launch.selection.strict,
            just_released: 0,
            just_acquired: 0,
            lds: Local::new(dispatch.group_segment_size),
            lds_issues: Vec::new(),
            lds_flags: Flags::default(),
            global: Global::new(&shared.stripes),
            global_issues: shared.issues.handle(),
            sites: KnownSites::default(),
            unlisted: Vec::new(),
            old: Box::new([Row::ZERO; 4]),
        }
    }

    #[inline(always)]
    fn kind(&self, at: &Position, space: Space, act: Act) -> Kind {
        let [read, write] = match at.tag {
            Some(Tag::Atomic | Tag::NarrowAtomic) => [Kind::AtomicRead, Kind::AtomicWrite],
            Some(Tag::Volatile | Tag::VolatileUpdate) => [Kind::VolatileRead, Kind::VolatileWrite],
            None if at.is_coherent => [Kind::AtomicRead, Kind::AtomicWrite],
            // There an atomic store looks like any other.
            None if self.shared.assumes_fences && space == Space::Global => {
                [Kind::Read, Kind::VolatileWrite]
            }
            _ => [Kind::Read, Kind::Write],
        };
        match act {
            Act::Read => read,
            Act::Write => write,
            _ => Kind::AtomicWrite,
        }
    }

    /// `first` is the first lane's address.
    #[inline(always)]
    fn is_exempt(&self, at: &Position, space: Space, first: u64) -> bool {
        let is_ignored = || self.shared.ignored.iter().any(|it| it.contains(&first));
        space == Space::Scratch
            || at.exec == 0
            || at.own.is_some()
            || at.tag == Some(Tag::Own)
            || space == Space::Global && is_ignored()
    }

    /// The excuse that this access could show an earlier read to have.
    fn may_show(&self, event: &Event<'_>, kind: Kind) -> Option<Excuse> {
        self.shared.excuses.as_ref()?;
        match event.moved {
            Moved::Vector(Transfer::Atomic {
                atomic: Atomic::CompareAndSwap,
                ..
            }) => Some(Excuse::Guess),
            _ => (kind == Kind::Read && self.has_copies(event.space)).then_some(Excuse::Copy),
        }
    }

    fn has_copies(&self, space: Space) -> bool {
        self.launch.kernel.table.is_of_triton && self.policy.is_lenient && space == Space::Global
    }

    /// What the access is to other launches.
    fn manner(&self, at: &Position, event: &Event<'_>, kind: Kind) -> Manner {
        let Access {
            lanes,
            addresses,
            size,
        } = event.access;
        let is_one_word = || {
            let first = addresses[lanes.trailing_zeros() as usize % LANES];
            size <= 8 && lanes_of(lanes).all(|lane| addresses[lane] == first)
        };
        match event.moved {
            _ if event.space != Space::Global => Manner::default(),
            Moved::Vector(Transfer::Atomic { atomic, .. }) => match atomic {
                Atomic::Swap => Manner::Raise,
                _ => Manner::Update,
            },
            _ if kind == Kind::Read => Manner::Read,
            _ if event.act() == Act::Read => Manner::Poll,
            _ if kind != Kind::Write && (at.tag.is_some() || at.is_coherent) => Manner::Raise,
            _ if is_one_word() => match has_lane(self.just_released, at.wave) {
                true => Manner::Raise,
                false => Manner::WriteWord,
            },
            _ => Manner::Write,
        }
    }

    fn forget_lds(&mut self) {
        self.lds.clear();
        self.lds_issues.clear();
    }

    /// Acquires what was released at the addresses of an atomic or volatile access, and releases.
    fn synchronize(&mut self, at: &Position, event: &Event<'_>) {
        let Access {
            lanes,
            addresses,
            size,
        } = event.access;
        let (act, mut previous) = (event.act(), None);
        let observes = act == Act::Read || returns_result(event);
        // A flag is raised by one lane, and most updates are none. Each word would take its own clock.
        let passes_reads = act != Act::Read
            && lanes.is_power_of_two()
            && event.space == Space::Global
            && self.policy.is_lenient
            && self.order.finish_reads(at.wave, act == Act::Write);
        // Any byte of a widened atomic's word may be the flag.
        let step = if at.tag == Some(Tag::NarrowAtomic) {
            1
        } else {
            4
        };
        for address in lanes_of(lanes).map(|lane| event.space.flat(addresses[lane])) {
            if previous.replace(address) == Some(address) {
                continue;
            }
            for word in (0..size as u64)
                .step_by(step)
                .map(|offset| address.wrapping_add(offset))
            {
                let flags = match self.global.stripe(word) {
                    Some(stripe) => &mut stripe.flags,
                    None => &mut self.lds_flags,
                };
                if flags.is_empty() {
                    // Nothing has been released here.
                } else if act == Act::Write {
                    flags.remove(&word);
                } else if let Some(released) = flags.get(&word) {
                    self.order.acquire(at.wave, released);
                    if observes {
                        self.order.acquire_reads(at.wave, released);
                    }
                }
                if passes_reads || act != Act::Read && self.order.has_released(at.wave) {
                    self.order.release(at.wave, flags.entry(word).or_default());
                }
            }
        }
    }

    fn leave_fence_behind(&mut self, at: &Position, event: &Event<'_>) {
        if has_lane(self.just_acquired, at.wave) && returns_result(event) && self.policy.is_lenient
        {
            self.order.invalidate(at.wave);
        }
        // Scalar loads fetch arguments, such as the flag's address, and count as one lane's.
        let is_poll = event.act() == Act::Read && event.access.lanes.is_power_of_two();
        if !is_poll {
            self.just_released &= !(1 << at.wave);
            self.just_acquired &= !(1 << at.wave);
        }
    }
}

fn returns_result(event: &Event<'_>) -> bool {
    matches!(
        event.moved,
        Moved::Vector(Transfer::Atomic {
            old_to: Some(_),
            ..
        })
    )
}

impl Checker for Race<'_> {
    fn start(&mut self, waves: &[Position]) {
        self.order.start(waves[0].group.index, waves.len());
        self.forget_lds();
        self.lds_flags.clear();
        (self.just_released, self.just_acquired) = (0, 0);
    }

    fn hooks(&self) -> &'static [Hook] {
        &[Hook::Access, Hook::Accessed]
    }

    fn admits(&mut self, at: &Position, brief: &Brief<'_>) -> bool {
        let is_admitted =
            self.is_exempt(at, brief.space, brief.first()) || self.list_briefly(at, brief);
        if !brief.is_store {
            self.global.unlock();
        }
        is_admitted
    }

    fn stored(&mut self) {
        self.global.unlock();
    }

    fn access(&mut self, at: &Position, event: &Event<'_>, peek: &mut dyn FnMut(&mut Data)) {
        let Access {
            lanes,
            addresses,
            size,
        } = event.access;
        let first = addresses[lanes.trailing_zeros() as usize % LANES];
        if self.is_exempt(at, event.space, first)
            || event.brief().is_some_and(|it| self.list_briefly(at, &it))
        {
            return;
        }
        self.order.before_access(at.wave);
        let may_have_role = self.has_plain_flags && !at.is_coherent;
        let is_fenced = has_lane(self.just_released, at.wave);
        let role = plain_flags::role(event, is_fenced).filter(|_| may_have_role);
        let kind = match role {
            Some(Role::Raises) => Kind::AtomicWrite,
            _ => self.kind(at, event.space, event.act()),
        };
        let runs = Runs::new(
            event.shape.filter(|_| self.policy.is_lenient),
            lanes,
            size,
            kind.is_store(),
        );
        if event.space == Space::Global {
            self.global.lock(stripes_of(event, runs));
        }
        // A flag is raised by one lane. To follow all stores so would take a clock for each word.
        let may_be_flag = kind == Kind::VolatileWrite && event.access.lanes.is_power_of_two();
        if self.shared.assumes_fences && (kind == Kind::AtomicWrite || may_be_flag) {
            self.order.fence(at.wave, Scope::Device);
        }
        if !matches!(kind, Kind::Read | Kind::Write) || role.is_some() {
            self.synchronize(at, event);
            if self.shared.grid_counter.contains(&first) {
                self.order.invalidate(at.wave);
            }
        }
        let step = event.shape.and_then(|it| it.step);
        let are_apart = lanes.is_power_of_two() || step.is_some_and(|it| it > 0);
        if kind.is_store() && self.policy.is_lenient && !are_apart {
            lost_updates::check(self.launch, at, event, peek);
        }
        let manner = self.manner(at, event, kind);
        self.record(at, event, Class { kind, role, manner }, runs, peek);
        if event.space == Space::Global && self.just_released | self.just_acquired != 0 {
            self.leave_fence_behind(at, event);
        }
    }

    fn accessed(&mut self, _: &Position, _: &Event<'_>, _: Option<&[Row]>) {
        self.global.unlock();
    }

    fn fence(&mut self, at: &Position, scope: Scope) {
        self.order.fence(at.wave, scope);
        if scope == Scope::Device {
            self.just_released |= 1 << at.wave;
            self.shared.has_fenced.store(true, Relaxed);
        }
    }

    fn acquired(&mut self, at: &Position) {
        self.order.invalidate(at.wave);
        self.just_acquired |= 1 << at.wave;
    }

    fn signalled(&mut self, at: &Position) {
        self.order.signal(at.wave);
    }

    fn barrier(&mut self, _: &[&Position], running: u64) {
        if self.order.complete_barrier(running) {
            self.forget_lds();
        }
    }

    fn passed(&mut self, at: &Position) {
        self.order.pass_barrier(at.wave);
    }

    fn grid_barrier(&mut self, at: &Position) {
        let released = &mut *lock(&self.shared.grid_barrier);
        self.order.release(at.wave, released);
        self.order.acquire(at.wave, released);
        self.order.invalidate(at.wave);
    }

    fn allocated(&mut self, block: Range<u64>) {
        for page in (page_of(block.start)..block.end).step_by(LEDGER_PAGE as usize) {
            self.shared.stripes[stripe_of(page)]
                .lock()
                .forget(page, &block, &self.global_issues);
        }
    }
}
