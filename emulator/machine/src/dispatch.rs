//! Runs a grid of workgroups on all cores.
//!
//! Each worker thread normally runs one workgroup to its end and then takes the next, so memory
//! does not grow with the grid. A workgroup that sleeps or takes long may be waiting for one that
//! has not started, so the worker then takes on another and runs them in turn.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{LazyLock, Mutex, OnceLock, PoisonError};
use std::thread;
use std::time::{Duration, Instant};

use crate::arch::Arch;
use crate::descriptor::KernelDescriptor;
use crate::fault::{Cause, Fault};
use crate::memory::AddressSpace;
use crate::statistics::Statistics;
use crate::workgroup::{Core, Turn, Workgroup};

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
}

/// How far a dispatch has come.
#[derive(Clone, Copy, Debug)]
pub struct Progress {
    pub elapsed: Duration,
    pub workgroups_started: u64,
    pub workgroups: u64,
}

impl Dispatch {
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
    workgroups: [u64; 3],
    next_workgroup: AtomicU64,
    start_time: Instant,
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
            descriptor,
            workgroups: [0, 1, 2].map(|d| {
                dispatch.grid_size[d]
                    .div_ceil(dispatch.workgroup_size[d])
                    .into()
            }),
            grid_arrivals: AtomicU64::new(0),
            next_workgroup: AtomicU64::new(0),
            start_time: Instant::now(),
            stopped: AtomicBool::new(false),
            fault: OnceLock::new(),
            unfinished: Mutex::default(),
            statistics: Mutex::default(),
        })
    }

    fn total(&self) -> u64 {
        self.workgroups.into_iter().fold(1, u64::saturating_mul)
    }

    fn unclaimed(&self) -> u64 {
        self.total()
            .saturating_sub(self.next_workgroup.load(Ordering::Relaxed))
    }

    /// Takes the next workgroup of the grid, x first.
    fn claim(&self) -> Option<[u32; 3]> {
        let index = self.next_workgroup.fetch_add(1, Ordering::Relaxed);
        let [width, height, _] = self.workgroups;
        (index < self.total()).then(|| {
            [
                index % width,
                index / width % height,
                index / width / height,
            ]
            .map(|n| n as u32)
        })
    }

    fn supervise(&self) {
        let progress = Progress {
            elapsed: self.start_time.elapsed(),
            workgroups_started: self.total() - self.unclaimed(),
            workgroups: self.total(),
        };
        if !(self.dispatch.keep_going)(self.dispatch, progress) {
            self.stopped.store(true, Ordering::Relaxed);
        }
    }

    fn note_unfinished(&self, workgroups: &[Workgroup]) {
        let mut unfinished = self
            .unfinished
            .lock()
            .unwrap_or_else(PoisonError::into_inner);
        for pc in workgroups.iter().flat_map(Workgroup::positions) {
            *unfinished.entry(pc).or_default() += 1;
        }
    }

    fn work(&self, start_helpers: Option<&dyn Fn()>) {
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

    fn run_workgroups(
        &self,
        core: &mut Core<'_>,
        mut start_helpers: Option<&dyn Fn()>,
    ) -> Result<(), Fault> {
        let (mut resident, mut spare) = (Vec::<Workgroup>::new(), Vec::new());
        let (mut last_change, mut last_supervised, mut idle_rounds) = (0, 0, 0);
        while !self.stopped.load(Ordering::Relaxed) {
            let executed = core.statistics.instructions();
            if let Some(start) = start_helpers.take_if(|_| executed >= WORTH_THREADS) {
                start();
            }
            if executed - last_supervised > SUPERVISION_INTERVAL {
                last_supervised = executed;
                self.supervise();
            }
            let waves: usize = resident.iter().map(Workgroup::wave_count).sum();
            let may_be_waiting = idle_rounds > 0 || executed - last_change > PATIENCE;
            if resident.is_empty() || (may_be_waiting && waves < RESIDENT_WAVES_PER_WORKER) {
                last_change = executed;
                if let Some(id) = self.claim() {
                    let mut workgroup: Workgroup = spare.pop().unwrap_or_default();
                    workgroup.start(self, id);
                    core.statistics.waves += workgroup.wave_count() as u64;
                    resident.push(workgroup);
                } else if resident.is_empty() {
                    break;
                }
            }

            let (mut index, mut all_asleep) = (0, true);
            while let Some(workgroup) = resident.get_mut(index) {
                let turn = workgroup.take_turn(self, core)?;
                all_asleep &= turn == Turn::Asleep;
                if turn == Turn::Finished {
                    spare.push(resident.remove(index));
                    last_change = executed;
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
