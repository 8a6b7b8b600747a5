//! Runs a grid of workgroups on all cores.
//!
//! Each worker thread normally runs one workgroup to its end and then takes the next, so memory
//! does not grow with the grid. A workgroup that sleeps or takes long may be waiting for one that
//! has not started, so the worker then takes on another and runs them in turn.
//!
//! Neighbouring workgroups use neighbouring memory, so a worker claims several at once. It stops that
//! when one has waited, since they may each wait for the one before.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{LazyLock, Mutex, OnceLock};
use std::thread;
use std::time::{Duration, Instant};

use super::code::CodeMap;
use super::core::{Core, Grid};
use super::workgroup::{Turn, Workgroup};
use crate::checks::{Checks, Kernel};
use crate::descriptor::KernelDescriptor;
use crate::fault::{Cause, Fault};
use crate::grid::{Dispatch, Host, Progress};
use crate::lock;
use crate::memory::AddressSpace;
use crate::statistics::Statistics;
use crate::target::Arch;
use crate::wave::Start;

/// More waves than the device that we present can hold, so a cooperative grid always fits.
const RESIDENT_WAVES_PER_WORKER: usize = 1024;
/// Instructions without a workgroup ending after which a worker suspects a spin wait.
const PATIENCE: u64 = 500_000;
/// Instructions after which a dispatch is worth starting threads for.
const WORTH_THREADS: u64 = 4_000;
/// Instructions between calls of `Host::keep_going`.
const SUPERVISION_INTERVAL: u64 = 100_000;
/// Rounds in which every wave only slept, after which a worker gives up its core for a moment.
const IDLE_ROUNDS: u32 = 64;
/// Instructions without a workgroup ending after which a worker first looks for a deadlock.
const FIRST_WATCH: u64 = 1_000_000;
/// How long all waves must have spun on device memory that nothing else seems able to write. The
/// other workers and the host's threads are only seen now and then.
const GRACE: Duration = Duration::from_secs(5);
const MAX_CLAIMED: u64 = 32;
const MAX_WORKGROUP_SIZE: u64 = 1024;

static CORES: LazyLock<usize> =
    LazyLock::new(|| thread::available_parallelism().map_or(1, usize::from));

/// Runs every workgroup, or stops them all at the first fault. Adds what ran to `statistics`.
pub(crate) fn launch(
    dispatch: &Dispatch,
    arch: Arch,
    memory: &AddressSpace,
    code: &CodeMap,
    checks: Option<&Checks>,
    host: &dyn Host,
    statistics: &mut Statistics,
) -> Result<(), Fault> {
    let descriptor = &KernelDescriptor::read(memory, dispatch.kernel_object)?;
    require_runnable(dispatch, descriptor, arch)?;
    let address = descriptor.entry();
    let entry = code.at(address).ok_or(Fault {
        pc: address,
        ..Cause::BadJump { address }.into()
    })?;
    let kernel = Kernel {
        arch,
        dispatch,
        descriptor,
        memory,
        table: &entry.side_table,
    };
    let grid = Grid {
        kernel,
        code,
        host,
        start: Start::new(
            address,
            descriptor.mode(),
            &descriptor.user_sgprs(dispatch, memory)?,
        ),
        checks: checks.and_then(|checks| checks.of_launch(kernel)),
        arrivals: AtomicU64::new(0),
    };
    Launch::new(&grid).run(statistics)
}

fn require_runnable(
    dispatch: &Dispatch,
    descriptor: &KernelDescriptor,
    arch: Arch,
) -> Result<(), Cause> {
    let unsupported = |what| Err(Cause::Unsupported { what });
    let work_items = dispatch
        .workgroup_size
        .iter()
        .fold(1u64, |all, &n| all.saturating_mul(n.into()));
    if !(1..=MAX_WORKGROUP_SIZE).contains(&work_items) {
        return unsupported(format!("workgroups of {work_items} threads"));
    }
    if dispatch.group_segment_size > arch.features().lds_size {
        return Err(Cause::TooMuchLds {
            size: dispatch.group_segment_size,
            fixed: descriptor.group_segment_size,
            limit: arch.features().lds_size,
        });
    }
    if descriptor.wave_size() != arch.wave_size() {
        return unsupported(format!(
            "waves of {} lanes on {arch}",
            descriptor.wave_size()
        ));
    }
    if !descriptor.mode().rounds_to_nearest() {
        return unsupported("rounding modes other than to nearest".to_owned());
    }
    Ok(())
}

/// What the workers of one dispatch share.
struct Launch<'a> {
    grid: &'a Grid<'a>,
    total: u64,
    next_workgroup: AtomicU64,
    /// Some workgroup may have waited for another.
    has_waited: AtomicBool,
    /// How many the host has been told to have started.
    told_started: AtomicU64,
    start_time: Instant,
    /// When a worker was last not known to be stuck, and how often one has been found so since.
    last_progress: Mutex<(Instant, u32)>,
    stopped: AtomicBool,
    fault: OnceLock<Fault>,
    /// Once stopped, the number of waves at each address.
    unfinished: Mutex<BTreeMap<u64, usize>>,
    statistics: Mutex<Statistics>,
}

impl<'a> Launch<'a> {
    fn new(grid: &'a Grid<'a>) -> Self {
        Self {
            grid,
            total: grid.kernel.dispatch.workgroup_count(),
            last_progress: Mutex::new((Instant::now(), 0)),
            next_workgroup: AtomicU64::new(0),
            has_waited: AtomicBool::new(false),
            told_started: AtomicU64::new(0),
            start_time: Instant::now(),
            stopped: AtomicBool::new(false),
            fault: OnceLock::new(),
            unfinished: Mutex::default(),
            statistics: Mutex::default(),
        }
    }

    fn run(&self, statistics: &mut Statistics) -> Result<(), Fault> {
        thread::scope(|scope| {
            self.work(Some(&|| {
                let helpers = (*CORES as u64 - 1).min(self.unclaimed());
                for _ in 0..helpers {
                    // If a thread cannot start, the others do its share.
                    let _ = thread::Builder::new().spawn_scoped(scope, || self.work(None));
                }
            }));
        });
        if let Some(checks) = &self.grid.checks {
            *statistics += Statistics {
                shadow: checks.finish(),
                ..Statistics::default()
            };
        }
        *statistics += *lock(&self.statistics);
        if let Some(fault) = self.fault.get() {
            return Err(fault.clone());
        }
        if self.stopped.load(Ordering::Relaxed) {
            let waves = lock(&self.unfinished).clone();
            return Err(Cause::Stopped { waves }.into());
        }
        Ok(())
    }

    fn unclaimed(&self) -> u64 {
        self.total
            .saturating_sub(self.next_workgroup.load(Ordering::Relaxed))
    }

    /// Takes the next workgroups of the grid, and so few that the workers end together.
    fn claim(&self) -> Range<u64> {
        let count = match self.has_waited.load(Ordering::Relaxed) {
            true => 1,
            false => (self.unclaimed() / (16 * *CORES as u64)).clamp(1, MAX_CLAIMED),
        };
        let first = self.next_workgroup.fetch_add(count, Ordering::Relaxed);
        first..(first + count).min(self.total)
    }

    /// `untold` counts the workgroups that this worker has started since it last called this.
    fn supervise(&self, untold: &mut u64) {
        let new = std::mem::take(untold);
        let progress = Progress {
            elapsed: self.start_time.elapsed(),
            workgroups_started: self.told_started.fetch_add(new, Ordering::Relaxed) + new,
            workgroups: self.total,
            has_advanced: new > 0,
        };
        if !self
            .grid
            .host
            .keep_going(self.grid.kernel.dispatch, progress)
        {
            self.stopped.store(true, Ordering::Relaxed);
        }
    }

    fn note_unfinished(&self, workgroups: &[Box<Workgroup<'_>>]) {
        let mut unfinished = lock(&self.unfinished);
        for pc in workgroups.iter().flat_map(|it| it.positions()) {
            *unfinished.entry(pc).or_default() += 1;
        }
    }

    fn work(&self, start_helpers: Option<&dyn Fn()>) {
        let mut core = Core::new(self.grid.kernel.memory);
        if let Err(fault) = self.run_workgroups(&mut core, start_helpers) {
            self.fault.get_or_init(|| fault);
            self.stopped.store(true, Ordering::Relaxed);
        }
        *lock(&self.statistics) += core.statistics;
    }

    fn note_progress(&self) {
        *lock(&self.last_progress) = (Instant::now(), 0);
    }

    /// Says whether all of `resident` only spin. It is a fault if one of them always will.
    fn are_stuck(
        &self,
        resident: &mut [Box<Workgroup<'a>>],
        core: &mut Core<'a>,
    ) -> Result<bool, Fault> {
        let deadlock = |workgroup: &Workgroup<'_>| Err(workgroup.deadlock());
        let mut awaits_outside = false;
        for workgroup in &mut *resident {
            let Some(seen) = workgroup.watch_for_spin(self.grid, core)? else {
                return Ok(false);
            };
            if seen.polled.is_empty() && !seen.awaits_other_workgroups {
                return deadlock(workgroup);
            }
            awaits_outside |= seen
                .polled
                .into_iter()
                .any(|it| self.grid.host.may_be_written(it));
        }
        if awaits_outside {
            self.note_progress();
        }
        let (since, times_stuck) = &mut *lock(&self.last_progress);
        *times_stuck += 1;
        // Time also passes while the process is suspended.
        let is_final = since.elapsed() > GRACE && *times_stuck > 16 * *CORES as u32;
        resident
            .first()
            .filter(|_| is_final)
            .map_or(Ok(true), |it| deadlock(it))
    }

    fn run_workgroups(
        &self,
        core: &mut Core<'a>,
        mut start_helpers: Option<&dyn Fn()>,
    ) -> Result<(), Fault> {
        // Boxed, since each moves between the two whenever one starts or ends.
        let (mut resident, mut spare) = (Vec::<Box<Workgroup<'a>>>::new(), Vec::new());
        let (mut last_change, mut last_supervised, mut idle_rounds) = (0, 0, 0);
        let (mut last_end, mut next_watch, mut are_stuck) = (0, FIRST_WATCH, false);
        let (mut claimed, mut untold) = (0..0, 0);
        while !self.stopped.load(Ordering::Relaxed) {
            let executed = core.statistics.instructions();
            if let Some(start) = start_helpers.take_if(|_| executed >= WORTH_THREADS) {
                start();
            }
            if executed - last_supervised > SUPERVISION_INTERVAL {
                last_supervised = executed;
                self.supervise(&mut untold);
                if !are_stuck {
                    self.note_progress();
                }
            }
            if are_stuck || executed - last_end > next_watch {
                are_stuck = self.are_stuck(&mut resident, core)?;
                // So that watching takes an ever smaller share of a kernel that is only slow.
                next_watch = 2 * (executed - last_end);
            }
            let waves: usize = resident.iter().map(|it| it.wave_count()).sum();
            let may_be_waiting = are_stuck || idle_rounds > 0 || executed - last_change > PATIENCE;
            let had = resident.len();
            if resident.is_empty() || (may_be_waiting && waves < RESIDENT_WAVES_PER_WORKER) {
                last_change = executed;
                if !resident.is_empty() {
                    self.has_waited.store(true, Ordering::Relaxed);
                }
                if claimed.is_empty() {
                    claimed = self.claim();
                }
                if let Some(index) = claimed.next() {
                    let mut workgroup: Box<Workgroup<'a>> = spare.pop().unwrap_or_default();
                    workgroup.start(self.grid, index);
                    core.statistics.waves += workgroup.wave_count() as u64;
                    resident.push(workgroup);
                    untold += 1;
                } else if resident.is_empty() {
                    break;
                }
            }
            if are_stuck && resident.len() == had {
                self.supervise(&mut untold);
                thread::sleep(Duration::from_millis(1));
            } else if are_stuck {
                self.note_progress();
            }

            let (mut index, mut all_asleep) = (0, true);
            while let Some(workgroup) = resident.get_mut(index) {
                let turn = workgroup.take_turn(self.grid, core)?;
                all_asleep &= turn == Turn::Asleep;
                if turn == Turn::Finished {
                    spare.push(resident.remove(index));
                    (last_change, last_end, next_watch) = (executed, executed, FIRST_WATCH);
                    are_stuck = false;
                } else {
                    index += 1;
                }
            }
            if let Some(checks) = &self.grid.checks {
                checks.may_go_on()?;
            }
            idle_rounds = if all_asleep { idle_rounds + 1 } else { 0 };
            if idle_rounds > IDLE_ROUNDS {
                thread::sleep(Duration::from_micros(20));
                idle_rounds = 1;
            }
        }
        self.note_unfinished(&resident);
        Ok(())
    }
}
