//! All that the runtime knows about this process, kept in step with every device's tables.
//!
//! It takes no lock and starts no thread. Its methods lie in files that each call only those before:
//! `describing`, `jumps`, `reporting`, `counting`, `tables`, `code`, `answers`, `filing`, `leaks`,
//! `refusals`, `ending`.

#[cfg(not(feature = "cuda"))]
mod answers;
mod code;
mod counting;
mod describing;
mod ending;
#[cfg(feature = "cuda")]
mod filing;
pub(crate) mod held;
mod jumps;
mod leaks;
mod overlaps;
pub(crate) mod refusals;
mod reporting;
mod tables;

use std::cell::RefCell;
use std::collections::{BTreeMap, HashMap, VecDeque};
use std::ops::Range;
use std::sync::Arc;

use anyhow::Result;
use crossbeam::channel::Receiver;
use hipsan_abi::finding::Record;
use hipsan_abi::info::Argument;
use hipsan_host::symbolize::{Process, Symbolizer};
use hipsan_host::{Finding, Frame, Options, Reporter};

use self::held::{Fences, Quarantine};
use self::leaks::Leaks;
use crate::device::{Device, DeviceId};
use crate::launches::Launch;
use crate::modules::Module;
use crate::objects::{Objects, PoolWatch};
use crate::stack::Stack;
use crate::uploads::Uploads;
use crate::vendor::HAS_LOWER_LEVEL;

/// What the session needs of the vendor's side. All but the waits are called with the session locked.
pub(crate) trait Backend: Sync {
    /// Adds the kernel and the launch that a record came from.
    fn name_launch(&self, session: &Session, record: &Record, finding: &mut Finding) {
        session.name_launch(record.launch, finding);
    }

    /// Whether an address that is in no object is valid all the same.
    fn excuses_wild_access(&self, _session: &mut Session, _address: u64) -> bool {
        false
    }

    /// The program has copied to or from this address, or filled it.
    fn note_copy(&self, _session: &mut Session, _pointer: u64) -> Result<()> {
        Ok(())
    }

    /// Frees an allocation of the level below the vendor's, if there is one. It waits for nothing.
    fn release_below(&self, _base: u64) {}

    /// The objects are about to be forgotten, and findings that were held back are due.
    fn report_held(&self, _session: &mut Session) {}

    /// The tables are about to fall out of date.
    fn stop_sharing_tables(&self) {}

    /// For a thread of our own, at the end of the process.
    fn wait_for_all_devices(&self) {}

    /// The same while the program goes on, and may be capturing a stream.
    fn wait_beside_program(&self) {
        self.wait_for_all_devices();
    }
}

/// Before the vendor's runtime has started, when there is no device and no block.
struct NotStarted;

impl Backend for NotStarted {}

pub(crate) struct Session {
    pub(crate) options: Options,
    pub(crate) reporter: Reporter,
    /// For the summary: the first device's architecture.
    pub(crate) arch: String,
    pub(crate) objects: Objects,
    pub(crate) quarantine: Quarantine,
    pub(crate) fences: Fences,
    pub(crate) leaks: Leaks,
    pub(crate) uploads: Uploads,
    /// Whether the cause of a trap has been told.
    pub(crate) has_reported_trap: bool,
    pub(crate) backend: &'static dyn Backend,
    /// Whether the thread that answers kernels' requests for blocks has been started.
    pub(crate) is_serving_heap: bool,
    /// How many blocks the program has asked for.
    pub(crate) allocations: u64,
    /// A wait for the devices that has been given up. It is disconnected when that ends.
    pub(crate) overdue_wait: Option<Receiver<()>>,
    #[cfg(not(feature = "cuda"))]
    pub(crate) answered: crate::answered::Answered,
    #[cfg(not(feature = "cuda"))]
    pub(crate) ordering: crate::ordering::Ordering,
    #[cfg(not(feature = "cuda"))]
    pub(crate) watched: crate::watched_pages::WatchedPages,
    devices: BTreeMap<DeviceId, Device>,
    /// Addresses whose owners have changed since the tables were written.
    unpublished: Vec<Range<u64>>,
    modules: Vec<Module>,
    /// The latest for each value of a record's `launch` field.
    launches: HashMap<u64, Launch>,
    refusals: refusals::Refusals,
    /// The last few, where several with one value may be running.
    recent_launches: VecDeque<(u64, Launch)>,
    pools: PoolWatch,
    overlaps: overlaps::Overlaps,
    heap_limit: Option<u64>,
    symbols: Process,
    symbolized: RefCell<HashMap<Stack, Vec<Frame>>>,
    /// By the number that the device has for a code object.
    symbolizers: BTreeMap<u64, Option<Symbolizer>>,
    /// The arguments of the kernels that others built, by that number and the kernel's symbol.
    binary_arguments: HashMap<(u64, Arc<str>), Vec<Argument>>,
    lost: u64,
    is_damaged: bool,
    has_closed: bool,
    finished: bool,
}

impl Session {
    pub(crate) fn new(is_forked: bool) -> Result<Self> {
        let options = Options::from_env()?;
        if !HAS_LOWER_LEVEL {
            options.refuse_emulator_checks()?;
        }
        let reporter = match is_forked {
            true => Reporter::for_forked_child(&options)?,
            false => Reporter::new(&options)?,
        };
        Ok(Self::with(options, reporter))
    }

    /// For the child of a process that was using the devices. It knows no object, opens none of the
    /// parent's files, and writes no summary.
    pub(crate) fn of_bystander() -> Result<Self> {
        let options = Options::default();
        let reporter = Reporter::for_forked_child(&options)?;
        Ok(Self {
            has_closed: true,
            finished: true,
            ..Self::with(options, reporter)
        })
    }

    fn with(options: Options, reporter: Reporter) -> Self {
        Self {
            reporter,
            options,
            arch: String::new(),
            objects: Objects::default(),
            quarantine: Quarantine::default(),
            fences: Fences::default(),
            leaks: Leaks::default(),
            has_reported_trap: false,
            backend: &NotStarted,
            is_serving_heap: false,
            allocations: 0,
            overdue_wait: None,
            #[cfg(not(feature = "cuda"))]
            answered: Default::default(),
            #[cfg(not(feature = "cuda"))]
            ordering: Default::default(),
            #[cfg(not(feature = "cuda"))]
            watched: Default::default(),
            devices: BTreeMap::new(),
            unpublished: Vec::new(),
            modules: Vec::new(),
            launches: HashMap::new(),
            refusals: refusals::Refusals::default(),
            recent_launches: VecDeque::new(),
            uploads: Uploads::default(),
            pools: PoolWatch::default(),
            overlaps: Default::default(),
            heap_limit: None,
            symbols: Process::new(),
            symbolized: RefCell::default(),
            symbolizers: BTreeMap::new(),
            binary_arguments: HashMap::new(),
            lost: 0,
            is_damaged: false,
            has_closed: false,
            finished: false,
        }
    }

    /// Whether the objects are known. They are not once the vendor's runtime has gone down, nor in
    /// the child of a fork.
    pub(crate) fn is_following(&self) -> bool {
        self.objects.iter().next().is_some() || !self.has_closed
    }

    /// Whether any device has tables, and the vendor's runtime is still up.
    pub(crate) fn has_devices(&self) -> bool {
        !self.devices.is_empty()
    }

    pub(crate) fn devices(&self) -> impl Iterator<Item = (DeviceId, &Device)> {
        self.devices.iter().map(|(&id, device)| (id, device))
    }

    pub(crate) fn device(&self, id: DeviceId) -> Option<&Device> {
        self.devices.get(&id)
    }
}
