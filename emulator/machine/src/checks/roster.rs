//! Which checkers there are, and what each keeps for a process and for a launch.

use std::collections::BTreeSet;
use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Mutex, OnceLock};

use hipsan_abi::checks::Selection;

use super::checker::Checker;
use super::launch::{CheckedLaunch, HeapBlocks, Kernel, Listener};
use super::observer::Observer;
use super::race::FootprintListener;
use super::{bounds, init, race, sync};
use crate::fault::Fault;
use crate::lock;
use crate::memory::AddressSpace;

/// What the checks keep from one launch to the next.
pub(crate) struct Checks {
    selection: Selection,
    listener: Listener,
    footprint_listener: OnceLock<FootprintListener>,
    /// The root node of the runtime's object table, or zero.
    table: AtomicU64,
    /// The descriptors of the kernels whose bounds are not checked.
    left_out: Mutex<BTreeSet<u64>>,
    heap: HeapBlocks,
    /// `None` unless `init` is on.
    unwritten: Option<init::Unwritten>,
    sources: init::Sources,
}

impl Checks {
    pub(crate) fn new(selection: Selection, listener: Listener) -> Self {
        Self {
            selection,
            listener,
            footprint_listener: OnceLock::new(),
            table: AtomicU64::new(0),
            left_out: Mutex::default(),
            heap: HeapBlocks::default(),
            unwritten: selection.init.then(init::Unwritten::default),
            sources: init::Sources::default(),
        }
    }

    pub(crate) fn follow_footprints(&self, listener: FootprintListener) {
        self.footprint_listener.get_or_init(|| listener);
    }

    pub(crate) fn use_table(&self, root: u64) {
        self.table.store(root, Ordering::Release);
    }

    pub(crate) fn leave_out(&self, kernel_object: u64) {
        lock(&self.left_out).insert(kernel_object);
    }

    /// Whether fresh memory must be recognisable, and [`Self::allocated`] be told of it.
    pub(crate) fn follows_writes(&self) -> bool {
        self.unwritten.is_some()
    }

    pub(crate) fn allocated(&self, pages: Range<u64>) {
        if let Some(unwritten) = &self.unwritten {
            unwritten.track(pages);
        }
    }

    pub(crate) fn written_by_host(&self, memory: &AddressSpace, to: Range<u64>, from: Option<u64>) {
        if let Some(unwritten) = &self.unwritten {
            unwritten.written_by_host(memory, to, from);
        }
    }

    pub(crate) fn unmapped(&self, pages: &Range<u64>) {
        self.heap.forget(pages);
        lock(&self.left_out)
            .extract_if(pages.clone(), |_| true)
            .for_each(drop);
        if let Some(unwritten) = &self.unwritten {
            unwritten.forget(pages.start);
        }
    }

    /// `None` if there is nothing to check.
    pub(crate) fn of_launch<'a>(&'a self, kernel: Kernel<'a>) -> Option<LaunchChecks<'a>> {
        // Values are followed through HIP's copy kernels, which have nothing else to show.
        if kernel.table.is_of_runtime && !self.selection.init {
            return None;
        }
        let table = self.table.load(Ordering::Acquire);
        let judges_bounds = table != 0
            && kernel.table.has_unchecked_code()
            && !lock(&self.left_out).contains(&kernel.dispatch.kernel_object);
        let Selection {
            race, init, sync, ..
        } = self.selection;
        if !(judges_bounds || race || init || sync) {
            return None;
        }
        if let Some(unwritten) = &self.unwritten {
            // HIP writes arguments through a pointer, and they may be equal to the fill.
            let arguments = kernel.memory.extent_of(kernel.dispatch.kernarg);
            unwritten.forget(arguments.unwrap_or_default().start);
        }
        // hipsan's runtime says so.
        let hides_openmps_state = kernel.table.is_of_openmp && !kernel.table.is_exact;
        let looks_for_races =
            self.selection.race && !kernel.table.is_of_runtime && !hides_openmps_state;
        Some(LaunchChecks {
            checks: self,
            bounds: judges_bounds.then(|| bounds::Shared::new(&kernel, table)),
            race: looks_for_races.then(|| race::Shared::new(&kernel)),
            launch: CheckedLaunch::new(kernel, self.selection, &self.heap, &self.listener),
        })
    }
}

/// What the checkers of one launch share.
pub(crate) struct LaunchChecks<'a> {
    checks: &'a Checks,
    launch: CheckedLaunch<'a>,
    bounds: Option<bounds::Shared>,
    race: Option<race::Shared>,
}

impl<'a> LaunchChecks<'a> {
    /// For one workgroup at a time.
    pub(crate) fn observer(&'a self) -> Observer<'a> {
        let (launch, mut checkers) = (&self.launch, Vec::<Box<dyn Checker + 'a>>::new());
        if let Some(shared) = &self.bounds {
            checkers.push(Box::new(bounds::Bounds::new(launch, shared)));
        }
        if let Some(shared) = &self.race {
            checkers.push(Box::new(race::Race::new(launch, shared)));
        }
        if let Some(unwritten) = &self.checks.unwritten {
            checkers.push(Box::new(init::Init::new(
                launch,
                unwritten,
                &self.checks.sources,
            )));
        }
        if launch.selection.sync && !launch.kernel.table.is_of_runtime {
            // In OpenMP's runtime, a team's first thread and its workers meet from different places.
            if !launch.kernel.table.is_of_openmp {
                checkers.push(Box::new(sync::Barriers::new(launch)));
            }
            checkers.push(Box::new(sync::Scoreboard::new(launch)));
            if launch.kernel.table.is_exact {
                checkers.push(Box::new(sync::LaneMasks(launch)));
            }
        }
        Observer::new(launch.kernel.arch, Some(launch), checkers)
    }

    /// Fails once the launch has skipped too many accesses.
    pub(crate) fn may_go_on(&self) -> Result<(), Fault> {
        let fault = self.bounds.as_ref().and_then(|it| it.over_budget.get());
        fault.cloned().map_or(Ok(()), Err)
    }

    /// Returns how many bytes of shadow global memory has, for races and for undefined values.
    pub(crate) fn finish(&self) -> [u64; 2] {
        if let Some(race) = &self.race {
            race.report_held(&self.launch);
        }
        self.launch.findings.report_recurrences();
        if let Some((race, listener)) = self.race.as_ref().zip(self.checks.footprint_listener.get())
        {
            listener(self.launch.kernel.dispatch, &race.footprint());
        }
        let race = self.race.as_ref().map(race::Shared::shadow_size);
        let init = self
            .checks
            .unwritten
            .as_ref()
            .map(init::Unwritten::shadow_size);
        [race, init].map(|size| size.unwrap_or(0) as u64)
    }
}
