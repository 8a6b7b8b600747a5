//! What the workgroups of a launch share: the shadow of global memory, and the sites of accesses.

use std::ops::Range;
use std::sync::Mutex;
use std::sync::atomic::AtomicBool;

use hipsan_abi::checks::{Act, Problem};
use hipsan_abi::footprint::Manner;
use rustc_hash::FxHashMap;

use super::excuses::Excuses;
use super::order::Released;
use super::plain_flags::Role;
use super::reaches::Reaches;
use super::shadow::{LINE, Line, Stamp};
use crate::checks::launch::{CheckedLaunch, Kernel};
use crate::finding::Finding;
use crate::lock;
use crate::side_table::Hidden;

/// Global shadow memory is made in pieces for this many bytes.
pub(super) const PAGE: u64 = 1024;
pub(super) const STRIPES: usize = 16;
pub(super) const STRIPE_WIDTH: u64 = 4096;

pub(super) type Page = [Line; (PAGE / LINE) as usize];
/// By an instruction, its context, its stride, and its role and manner.
pub(super) type SiteNumbers = FxHashMap<[u64; 4], u16>;
/// By the address of a word, or of a smaller flag.
pub(super) type Flags = FxHashMap<u64, Released>;

/// A part of global memory. A wave holds its lock from before an access until after it, so the
/// shadow sees accesses in the order in which memory does.
#[derive(Default)]
pub(super) struct Stripe {
    pub(super) pages: FxHashMap<u64, Box<Page>>,
    pub(super) flags: Flags,
}

pub(super) fn stripe_of(address: u64) -> usize {
    (address / STRIPE_WIDTH) as usize % STRIPES
}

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
    pub(super) stripes: [Mutex<Stripe>; STRIPES],
    /// The first stands for all that find no room.
    pub(super) sites: Mutex<(Vec<Site>, SiteNumbers)>,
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

    /// In bytes.
    pub(in crate::checks) fn shadow_size(&self) -> usize {
        let of_page =
            |page: &Page| size_of::<Page>() + page.iter().map(Line::spilled_size).sum::<usize>();
        let of_stripe = |stripe: &Mutex<Stripe>| {
            let pages = &lock(stripe).pages;
            pages.capacity() * size_of::<(u64, usize)>()
                + pages.values().map(|page| of_page(page)).sum::<usize>()
        };
        self.stripes.iter().map(of_stripe).sum()
    }
}
