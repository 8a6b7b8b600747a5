//! All that the runtime knows about this process, kept in step with every device's tables.

mod jumps;
mod leaks;
pub(crate) mod refusals;
mod reporting;
mod tables;

use std::cell::RefCell;
use std::collections::{BTreeMap, HashMap, VecDeque};
use std::ops::Range;

use anyhow::{Context, Result};
use hipsan_abi::finding::Record;
use hipsan_host::symbolize::Process;
use hipsan_host::{Finding, Frame, Options, Reporter};

use self::leaks::Leaks;
use crate::Gpu;
use crate::allocator::quarantine::Quarantine;
use crate::device::{Device, DeviceId};
use crate::heap::{Arena, start_serving};
use crate::launches::{Kernel, Launch};
use crate::memory::unless_stopped;
use crate::modules::Module;
use crate::objects::{Kind, Layer, Object, Objects};
use crate::stack::Stack;
use crate::vendor::Vendor;

pub(crate) struct Session {
    pub(crate) options: Options,
    pub(crate) reporter: Reporter,
    /// For the summary: the first device's architecture.
    pub(crate) arch: String,
    pub(crate) objects: Objects,
    pub(crate) quarantine: Quarantine,
    pub(crate) leaks: Leaks,
    /// Whether the cause of a trap has been told.
    pub(crate) has_reported_trap: bool,
    /// Names a finding's launch, where a record's token alone does not.
    pub(crate) identify_launch: Option<fn(&Self, &Record, &mut Finding)>,
    /// Says whether an address that is in no object is valid all the same.
    pub(crate) excuse_wild_access: Option<fn(&mut Self, u64) -> bool>,
    devices: BTreeMap<DeviceId, Device>,
    /// Addresses whose owners have changed since the tables were written.
    unpublished: Vec<Range<u64>>,
    modules: Vec<Module>,
    /// The latest for each value of a record's `launch` field.
    launches: HashMap<u64, Launch>,
    refusals: refusals::Refusals,
    /// The last few, where several with one value may be running.
    recent_launches: VecDeque<(u64, Launch)>,
    heap_limit: Option<u64>,
    symbols: Process,
    symbolized: RefCell<HashMap<Stack, Vec<Frame>>>,
    lost: u64,
    is_damaged: bool,
    has_closed: bool,
    finished: bool,
}

impl Session {
    pub(crate) fn new(is_forked: bool) -> Result<Self> {
        let options = Options::from_env()?;
        if !Gpu::HAS_LOWER_LEVEL {
            options.refuse_emulator_checks()?;
        }
        let reporter = match is_forked {
            true => Reporter::for_forked_child(&options)?,
            false => Reporter::new(&options)?,
        };
        Ok(Self {
            reporter,
            options,
            arch: String::new(),
            objects: Objects::default(),
            quarantine: Quarantine::default(),
            leaks: Leaks::default(),
            has_reported_trap: false,
            identify_launch: None,
            excuse_wild_access: None,
            devices: BTreeMap::new(),
            unpublished: Vec::new(),
            modules: Vec::new(),
            launches: HashMap::new(),
            refusals: refusals::Refusals::default(),
            recent_launches: VecDeque::new(),
            heap_limit: None,
            symbols: Process::new(),
            symbolized: RefCell::default(),
            lost: 0,
            is_damaged: false,
            has_closed: false,
            finished: false,
        })
    }

    /// Whether the objects are known. They are not once the vendor's runtime has gone down, nor in
    /// the child of a fork.
    pub(crate) fn is_following(&self) -> bool {
        self.objects.iter().next().is_some() || !self.has_closed
    }

    /// Whether any device has checked code, and the vendor's runtime is still up.
    pub(crate) fn has_devices(&self) -> bool {
        !self.devices.is_empty()
    }

    pub(crate) fn devices(&self) -> impl Iterator<Item = (DeviceId, &Device)> {
        self.devices.iter().map(|(&id, device)| (id, device))
    }

    pub(crate) fn device(&self, id: DeviceId) -> Option<&Device> {
        self.devices.get(&id)
    }

    /// In the child of a fork. The devices and what was found on them are the parent's.
    pub(crate) fn disown(&mut self) {
        self.devices.clear();
        self.objects.clear();
        self.leaks.clear();
        self.refusals = refusals::Refusals::default();
        (self.has_closed, self.finished) = (true, true);
    }

    /// Binds a checked code object, whose `ModuleState` is at `state`, to its device's tables.
    /// `open` is called for a device's first. Returns the module's number.
    pub(crate) fn load_module(
        &mut self,
        id: DeviceId,
        state: u64,
        open: impl FnOnce() -> Result<Device>,
    ) -> Result<u32> {
        if !self.devices.contains_key(&id) {
            let mut device = open().context("cannot set up the device's tables")?;
            tables::assign(&self.objects, &mut device, 0..u64::MAX)?;
            self.devices.insert(id, device);
        }
        let device = &self.devices[&id];
        let number = self.modules.len() as u32;
        let binding = device.binding(number, &self.options);
        let module = Module::bind(id, &*device.memory, state, binding)?;
        if module.info.uses_heap && device.arena().is_none() {
            self.create_heap(id)?;
        }
        self.modules.push(module);
        self.place_globals(number)?;
        Ok(number)
    }

    /// Call it before the code objects at these addresses go. A binding lies among the program's
    /// variables, and a kernel that writes over it turns the module's checks off.
    pub(crate) fn unload_modules(&mut self, addresses: Range<u64>) -> Result<()> {
        let mut is_intact = true;
        for module in self.modules.iter_mut().filter(|it| it.lies_in(&addresses)) {
            if let Some((address, binding)) = module.unload()
                && let Some(device) = self.devices.get(&module.device)
                && Gpu::HAS_LOWER_LEVEL
            {
                is_intact &=
                    unless_stopped(device.memory.holds(address, &[binding]))? != Some(false);
            }
        }
        if !is_intact {
            self.report_damage("hipsan's tables");
        }
        Ok(())
    }

    /// The kernel of this name, in a code object that has the module of this number or none.
    pub(crate) fn kernel(&self, module: Option<u32>, symbol: &str) -> Kernel {
        let info = module.and_then(|number| self.modules.get(number as usize)?.info.kernel(symbol));
        Kernel {
            symbol: symbol.into(),
            module: info.and(module),
            is_checked: info.is_some_and(|info| !info.is_partly_checked),
            parameters: info.map_or(&[][..], |info| &info.parameters).into(),
        }
    }

    /// Call it before the kernel can start. `token` is what its records will hold as `launch`.
    pub(crate) fn launch(&mut self, token: u64, launch: Launch) -> Result<()> {
        // The launch that had this token before is about to be forgotten.
        self.drain(false)?;
        self.publish()?;
        if let Some(module) = launch.kernel.module {
            self.place_globals(module)?;
        }
        self.reporter
            .count_launch(&launch.kernel.symbol, launch.kernel.is_checked);
        self.launches.insert(token, launch);
        Ok(())
    }

    pub(crate) fn set_heap_limit(&mut self, bytes: u64) -> Result<()> {
        self.heap_limit = Some(bytes);
        let arenas = self
            .devices()
            .filter_map(|(id, it)| Some((id, it.arena()?)));
        let too_small = arenas.filter(|(_, arena)| arena.bytes < Arena::wanted_bytes(Some(bytes)));
        for (id, arena) in Vec::from_iter(too_small) {
            if !arena.is_in_use(&*self.devices[&id].memory)? {
                self.create_heap(id)?;
            } else if !Gpu::HAS_LOWER_LEVEL {
                self.reporter
                    .warn("the device heap is in use, so it keeps its size");
            }
        }
        Ok(())
    }

    fn create_heap(&mut self, id: DeviceId) -> Result<()> {
        let Some(device) = self.devices.get_mut(&id) else {
            return Ok(());
        };
        let old = device.arena().map_or(0..0, Arena::extent);
        let new = device
            .create_heap(self.heap_limit, Gpu::HAS_LOWER_LEVEL)?
            .extent();
        if device.requests.is_some() {
            start_serving().context("cannot start the device heap's thread")?;
        }
        self.remove_within(Layer::Exact, old)?;
        let arena = Object::new(new.start, new.end - new.start, Kind::Heap);
        self.add(arena).map(drop)
    }

    /// Adds the managed variables that no launch has needed yet.
    pub(crate) fn place_all_globals(&mut self) -> Result<()> {
        (0..self.modules.len() as u32).try_for_each(|number| self.place_globals(number))
    }

    fn place_globals(&mut self, number: u32) -> Result<()> {
        let Some(module) = self.modules.get_mut(number as usize) else {
            return Ok(());
        };
        let Some(device) = self.devices.get(&module.device) else {
            return Ok(());
        };
        for global in module.take_placed_globals(number, &*device.memory)? {
            self.add(global)?;
        }
        Ok(())
    }
}
