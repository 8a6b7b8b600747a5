//! What the workgroups of a launch share: the shadow of global memory, and the sites of accesses.

use std::ops::Range;
use std::sync::Mutex;
use std::sync::atomic::AtomicBool;

use hipsan_abi::checks::{Act, Problem};
use hipsan_abi::footprint::Manner;
use rustc_hash::FxHashMap;

use super::excuses::{Excuse, Excuses};
use super::global::StripeLock;
use super::issues::GlobalIssues;
use super::ledger::STRIPES;
use super::order::Released;
use super::plain_flags::Role;
use super::reaches::Reaches;
use super::shadow::{Entry, Kind, Line, Stamp};
use crate::checks::launch::{CheckedLaunch, Kernel};
use crate::finding::Finding;
use crate::lock;
use crate::side_table::Hidden;

/// By an instruction with its stride, role and manner, and by its context.
pub(super) type SiteKey = [u64; 2];

/// An instruction, and the calls that led to it.
#[derive(Clone, Default)]
pub(super) struct Site {
    pub(super) stack: Vec<u64>,
    pub(super) size: u64,
    /// Between the addresses of neighbouring lanes.
    pub(super) stride: u64,
    pub(super) act: Option<Act>,
    pub(super) role: Option<Role>,
    pub(super) manner: Manner,
    pub(super) stays_on_device: bool,
}

/// What the workgroups of a launch share.
pub(in crate::checks) struct Shared {
    pub(super) stripes: [StripeLock; STRIPES],
    pub(super) issues: GlobalIssues,
    /// The first stands for all that find no room.
    pub(super) sites: Mutex<(Vec<Site>, FxHashMap<SiteKey, u16>)>,
    pub(super) reaches: Reaches,
    pub(super) grid_barrier: Mutex<Released>,
    pub(super) grid_counter: Range<u64>,
    /// The code shows no release fences, so each atomic write is taken to have one.
    pub(super) assumes_fences: bool,
    /// Some wave has released to the device.
    pub(super) has_fenced: AtomicBool,
    /// The fewer workgroups there are, the more epochs each can have.
    pub(super) epoch_bits: u32,
    /// Memory in which the program cannot have a race: what the launch is described in, and the
    /// buffer of `printf` and `malloc`, whose protocol involves the host.
    pub(super) ignored: [Range<u64>; 3],
    /// `None` where the side table says what each access is.
    pub(super) excuses: Option<Excuses>,
}

/// How often two accesses meet in the shadow does depend on the order, so it is not counted.
pub(super) fn report(
    launch: &CheckedLaunch<'_>,
    sites: [usize; 2],
    describe: impl FnOnce() -> Finding,
) {
    let pair = [sites[0].min(sites[1]), sites[0].max(sites[1])];
    let key = (Problem::Race, pair.map(|site| site as u64));
    launch.findings.add(key, 0, describe);
}

impl Shared {
    pub(in crate::checks) fn new(kernel: &Kernel<'_>) -> Self {
        let [arguments, packet] = kernel.description();
        let buffer = kernel.hidden_argument(Hidden::HostcallBuffer);
        let buffer = buffer.and_then(|address| kernel.memory.extent_of(address));
        let group_bits = u64::BITS
            - kernel
                .dispatch
                .workgroup_count()
                .saturating_sub(1)
                .leading_zeros();
        Self {
            stripes: Default::default(),
            issues: GlobalIssues::default(),
            sites: Mutex::new((vec![Site::default()], FxHashMap::default())),
            reaches: Reaches::new(kernel.table),
            grid_barrier: Mutex::default(),
            grid_counter: kernel.grid_barrier(),
            assumes_fences: !kernel.table.is_exact && !kernel.arch.features().shows_releases,
            has_fenced: AtomicBool::new(false),
            epoch_bits: Stamp::TIME_BITS.saturating_sub(group_bits).min(31),
            ignored: [buffer.unwrap_or_default(), arguments, packet],
            excuses: (!kernel.table.is_exact).then(Excuses::new),
        }
    }

    pub(in crate::checks) fn report_held(&self, launch: &CheckedLaunch<'_>) {
        let Some(excuses) = &self.excuses else {
            return;
        };
        let pcs = Vec::from_iter(
            lock(&self.sites)
                .0
                .iter()
                .map(|it| it.stack.first().copied()),
        );
        for (pair, finding) in excuses.unexcused(&pcs) {
            report(launch, [pair.read, pair.write], || finding);
        }
    }

    /// Notes [`Excuse::Copy`], if a read that a ledger leaves to `line` shows it.
    pub(super) fn show_copies(&self, line: &Line, new: Entry) {
        let instruction = |it: Stamp| (it.kind(), it.site(), it.time() >> self.epoch_bits);
        let is_copy = |old: &Entry| {
            old.bytes & new.bytes != 0
                && old.stamp.wave() != new.stamp.wave()
                && instruction(old.stamp) == instruction(new.stamp)
        };
        if let Some(excuses) = &self.excuses
            && new.stamp.kind() == Kind::Read
            && line.entries().iter().any(is_copy)
        {
            excuses.show(new.stamp.site(), Excuse::Copy);
        }
    }

    /// In bytes.
    pub(in crate::checks) fn shadow_size(&self) -> usize {
        self.issues.size()
            + self
                .stripes
                .iter()
                .map(|it| it.lock().size())
                .sum::<usize>()
    }
}
