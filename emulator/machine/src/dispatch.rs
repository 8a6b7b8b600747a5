//! Runs a grid of workgroups on all cores.
//!
//! Each worker thread normally runs one workgroup to its end and then takes the next, so memory
//! does not grow with the grid. A workgroup that sleeps or takes long may be waiting for one that
//! has not started, so the worker then takes on another and runs them in turn.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{LazyLock, Mutex, OnceLock, PoisonError};
use std::thread;
use std::time::{Duration, Instant};

use crate::arch::Arch;
use crate::checks::LaunchChecks;
use crate::descriptor::KernelDescriptor;
use crate::fault::{Cause, Fault};
use crate::memory::AddressSpace;
use crate::statistics::Statistics;
use crate::workgroup::{Core, Group, Turn, Workgroup};

/// More waves than the device that we present can hold, so a cooperative grid always fits.
const RESIDENT_WAVES_PER_WORKER: usize = 1024;
/// Instructions without a workgroup ending after which a worker suspects a spin wait.
const PATIENCE: u64 = 500_000;
/// Instructions after which a dispatch is worth starting threads for.
const WORTH_THREADS: u64 = 4_000;
/// Instructions between calls of `Dispatch::keep_going`.
const SUPERVISION_INTERVAL: u64 = 100_000;
/// Rounds in which every wave only slept, after which a worker gives up its core for a moment.
const IDLE_ROUNDS: u32 = 64;
/// Instructions without a workgroup ending after which a worker first looks for a deadlock.
const FIRST_PROBE: u64 = 1_000_000;
/// How long all waves must have spun on device memory before it is taken that the host will not
/// come to their rescue, with a copy or another kernel.
const GRACE: Duration = Duration::from_secs(5);
const MAX_WORKGROUP_SIZE: u64 = 1024;
const MAX_LDS_SIZE: u32 = 65536;

static CORES: LazyLock<usize> =
    LazyLock::new(|| thread::available_parallelism().map_or(1, usize::from));

/// One launch of a kernel: an AQL dispatch packet and where it came from.
#[derive(Clone, Debug)]
pub struct Dispatch {
    /// The address of the kernel descriptor.
    pub kernel_object: u64,
    pub kernarg: u64,
    /// In work-items. The last workgroup of a dimension may be partial.
    pub grid_size: [u32; 3],
    pub workgroup_size: [u32; 3],
    pub group_segment_size: u32,
    pub private_segment_size: u32,
    /// The address that the kernel sees as its dispatch pointer.
    pub packet: u64,
    /// The address that the kernel sees as its queue pointer.
    pub queue: u64,
    pub id: u64,
    /// Called when a wave sends the host an interrupt.
    pub interrupt: fn(),
    /// Called now and then while a long dispatch runs, on any of its threads. False stops it.
    pub keep_going: fn(&Dispatch, Progress) -> bool,
    /// Whether something outside the dispatch may be about to write this address, on which it spins.
    pub may_be_written: fn(u64) -> bool,
}

/// How far a dispatch has come.
#[derive(Clone, Copy, Debug)]
pub struct Progress {
    pub elapsed: Duration,
    pub workgroups_started: u64,
    pub workgroups: u64,
}

impl Dispatch {
    fn workgroups(&self) -> [u64; 3] {
        [0, 1, 2].map(|d| self.grid_size[d].div_ceil(self.workgroup_size[d]).into())
    }

    pub(crate) fn workgroup_count(&self) -> u64 {
        self.workgroups().into_iter().fold(1, u64::saturating_mul)
    }

    /// The workgroup of this number, counting x first.
    pub(crate) fn group(&self, index: u64, lanes: usize) -> Group {
        let [width, height, _] = self.workgroups();
        let id = [
            index % width,
            index / width % height,
            index / width / height,
        ]
        .map(|n| n as u32);
        let size = [0, 1, 2].map(|d| {
            let full = self.workgroup_size[d];
            full.min(self.grid_size[d] - id[d] * full)
        });
        Group {
            index,
            id,
            size,
            lanes,
        }
    }

    /// The arguments and the packet, which nobody writes while the kernel runs.
    pub(crate) fn description(&self, descriptor: &KernelDescriptor) -> [Range<u64>; 2] {
        let parts = [
            (self.kernarg, descriptor.kernarg_size.into()),
            (self.packet, 64),
        ];
        parts.map(|(start, size)| start..start.saturating_add(size))
    }

    /// Runs every workgroup, or stops them all at the first fault. Adds what ran to `statistics`.
    pub fn run(
        &self,
        arch: Arch,
        memory: &AddressSpace,
        statistics: &mut Statistics,
    ) -> Result<(), Fault> {
        let launch = Launch::new(self, arch, memory)?;
        thread::scope(|scope| {
            launch.work(Some(&|| {
                let helpers = (*CORES as u64 - 1).min(launch.unclaimed());
                for _ in 0..helpers {
                    // If a thread cannot start, the others do its share.
                    let _ = thread::Builder::new().spawn_scoped(scope, || launch.work(None));
                }
            }));
        });
        if let Some(checks) = &launch.checks {
            *statistics += Statistics {
                shadow: checks.finish(),
                ..Statistics::default()
            };
        }
        *statistics += launch
            .statistics
            .into_inner()
            .unwrap_or_else(PoisonError::into_inner);
        let waves = launch
            .unfinished
            .into_inner()
            .unwrap_or_else(PoisonError::into_inner);
        let stopped = launch
            .stopped
            .into_inner()
            .then(|| Cause::Stopped { waves }.into());
        launch.fault.into_inner().or(stopped).map_or(Ok(()), Err)
    }
}

/// What the workers of one dispatch share.
pub(crate) struct Launch<'a> {
    pub(crate) dispatch: &'a Dispatch,
    pub(crate) arch: Arch,
    pub(crate) memory: &'a AddressSpace,
    pub(crate) descriptor: KernelDescriptor,
    pub(crate) user_sgprs: Vec<u32>,
    pub(crate) grid_arrivals: AtomicU64,
    pub(crate) checks: Option<LaunchChecks<'a>>,
    total: u64,
    next_workgroup: AtomicU64,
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
    fn new(dispatch: &'a Dispatch, arch: Arch, memory: &'a AddressSpace) -> Result<Self, Cause> {
        let descriptor = KernelDescriptor::read(memory, dispatch.kernel_object)?;
        let unsupported = |what| Err(Cause::Unsupported { what });
        let work_items = dispatch
            .workgroup_size
            .iter()
            .fold(1u64, |all, &n| all.saturating_mul(n.into()));
        if !(1..=MAX_WORKGROUP_SIZE).contains(&work_items) {
            return unsupported(format!("workgroups of {work_items} threads"));
        }
        if dispatch.group_segment_size > MAX_LDS_SIZE {
            return unsupported(format!("{} bytes of LDS", dispatch.group_segment_size));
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
        Ok(Self {
            dispatch,
            arch,
            memory,
            user_sgprs: descriptor.user_sgprs(dispatch, memory)?,
            checks: LaunchChecks::new(dispatch, &descriptor, memory),
            descriptor,
            total: dispatch.workgroup_count(),
            last_progress: Mutex::new((Instant::now(), 0)),
            grid_arrivals: AtomicU64::new(0),
            next_workgroup: AtomicU64::new(0),
            start_time: Instant::now(),
            stopped: AtomicBool::new(false),
            fault: OnceLock::new(),
            unfinished: Mutex::default(),
            statistics: Mutex::default(),
        })
    }

    fn unclaimed(&self) -> u64 {
        self.total
            .saturating_sub(self.next_workgroup.load(Ordering::Relaxed))
    }

    /// Takes the next workgroup of the grid.
    fn claim(&self) -> Option<u64> {
        Some(self.next_workgroup.fetch_add(1, Ordering::Relaxed))
            .filter(|&index| index < self.total)
    }

    fn supervise(&self) {
        let progress = Progress {
            elapsed: self.start_time.elapsed(),
            workgroups_started: self.total - self.unclaimed(),
            workgroups: self.total,
        };
        if !(self.dispatch.keep_going)(self.dispatch, progress) {
            self.stopped.store(true, Ordering::Relaxed);
        }
    }

    fn note_unfinished(&self, workgroups: &[Workgroup<'_>]) {
        let mut unfinished = self
            .unfinished
            .lock()
            .unwrap_or_else(PoisonError::into_inner);
        for pc in workgroups.iter().flat_map(Workgroup::positions) {
            *unfinished.entry(pc).or_default() += 1;
        }
    }

    fn work(&'a self, start_helpers: Option<&dyn Fn()>) {
        let mut core = Core::new(self.memory);
        if let Err(fault) = self.run_workgroups(&mut core, start_helpers) {
            self.fault.get_or_init(|| fault);
            self.stopped.store(true, Ordering::Relaxed);
        }
        *self
            .statistics
            .lock()
            .unwrap_or_else(PoisonError::into_inner) += core.statistics;
    }

    fn note_progress(&self) {
        *self
            .last_progress
            .lock()
            .unwrap_or_else(PoisonError::into_inner) = (Instant::now(), 0);
    }

    /// Says whether all of `resident` only spin. It is a fault if one of them always will.
    fn are_stuck(
        &'a self,
        resident: &mut [Workgroup<'a>],
        core: &mut Core<'a>,
    ) -> Result<bool, Fault> {
        let description = self.dispatch.description(&self.descriptor);
        let deadlock =
            |workgroup: &Workgroup<'_>| Err(Cause::Deadlock(Box::new(workgroup.deadlock())).into());
        let mut awaits_outside = false;
        for workgroup in &mut *resident {
            let Some(mut probe) = workgroup.probe(self, core)? else {
                return Ok(false);
            };
            probe
                .polled
                .retain(|address| !description.iter().any(|part| part.contains(address)));
            if probe.polled.is_empty() && !probe.awaits_other_workgroups {
                return deadlock(workgroup);
            }
            awaits_outside |= probe.polled.into_iter().any(self.dispatch.may_be_written);
        }
        if awaits_outside {
            self.note_progress();
        }
        let (since, probes) = &mut *self
            .last_progress
            .lock()
            .unwrap_or_else(PoisonError::into_inner);
        *probes += 1;
        // Time also passes while the process is suspended.
        let is_final = since.elapsed() > GRACE && *probes > 16 * *CORES as u32;
        resident
            .first()
            .filter(|_| is_final)
            .map_or(Ok(true), deadlock)
    }

    fn run_workgroups(
        &'a self,
        core: &mut Core<'a>,
        mut start_helpers: Option<&dyn Fn()>,
    ) -> Result<(), Fault> {
        let (mut resident, mut spare) = (Vec::<Workgroup<'a>>::new(), Vec::new());
        let (mut last_change, mut last_supervised, mut idle_rounds) = (0, 0, 0);
        let (mut last_end, mut next_probe, mut are_stuck) = (0, FIRST_PROBE, false);
        while !self.stopped.load(Ordering::Relaxed) {
            let executed = core.statistics.instructions();
            if let Some(start) = start_helpers.take_if(|_| executed >= WORTH_THREADS) {
                start();
            }
            if executed - last_supervised > SUPERVISION_INTERVAL {
                last_supervised = executed;
                self.supervise();
                if !are_stuck {
                    self.note_progress();
                }
            }
            if are_stuck || executed - last_end > next_probe {
                are_stuck = self.are_stuck(&mut resident, core)?;
                // So that probing takes an ever smaller share of a kernel that is only slow.
                next_probe = 2 * (executed - last_end);
            }
            let waves: usize = resident.iter().map(Workgroup::wave_count).sum();
            let may_be_waiting = are_stuck || idle_rounds > 0 || executed - last_change > PATIENCE;
            let had = resident.len();
            if resident.is_empty() || (may_be_waiting && waves < RESIDENT_WAVES_PER_WORKER) {
                last_change = executed;
                if let Some(index) = self.claim() {
                    let mut workgroup: Workgroup<'a> = spare.pop().unwrap_or_default();
                    workgroup.start(self, index);
                    core.statistics.waves += workgroup.wave_count() as u64;
                    resident.push(workgroup);
                } else if resident.is_empty() {
                    break;
                }
            }
            if are_stuck && resident.len() == had {
                self.supervise();
                thread::sleep(Duration::from_millis(1));
            } else if are_stuck {
                self.note_progress();
            }

            let (mut index, mut all_asleep) = (0, true);
            while let Some(workgroup) = resident.get_mut(index) {
                let turn = workgroup.take_turn(self, core)?;
                all_asleep &= turn == Turn::Asleep;
                if turn == Turn::Finished {
                    spare.push(resident.remove(index));
                    (last_change, last_end, next_probe) = (executed, executed, FIRST_PROBE);
                    are_stuck = false;
                } else {
                    index += 1;
                }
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
