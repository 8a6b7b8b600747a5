//! All that the runtime knows about this process, kept in step with every device's tables.

mod reporting;

use std::collections::BTreeMap;
use std::mem::offset_of;
use std::ops::Range;

use anyhow::{Context, Result};
use hipsan_abi::finding::Record;
use hipsan_abi::state::ModuleState;
use hipsan_host::symbolize::Process;
use hipsan_host::{Check, Finding, Options, Reporter};

use crate::allocator::Quarantine;
use crate::device::{Device, DeviceId};
use crate::launches::{Launch, Launches};
use crate::modules::Module;
use crate::objects::{Kind, Object, ObjectId, Objects};

pub(crate) struct Session {
    pub(crate) options: Options,
    pub(crate) reporter: Reporter,
    /// For the summary: the first device's architecture.
    pub(crate) arch: String,
    pub(crate) objects: Objects,
    pub(crate) quarantine: Quarantine,
    /// Whether a trap or a failed assertion has been reported.
    pub(crate) has_reported_trap: bool,
    /// Names a finding's launch, where a record's token alone does not.
    pub(crate) identify_launch: Option<fn(&Self, &Record, &mut Finding)>,
    devices: BTreeMap<DeviceId, Device>,
    modules: Vec<Module>,
    launches: Launches,
    heap_limit: Option<u64>,
    symbols: Process,
    lost: u64,
    finished: bool,
}

impl Session {
    pub(crate) fn new() -> Result<Self> {
        let options = Options::from_env()?;
        Ok(Self {
            reporter: Reporter::new(&options)?,
            options,
            arch: String::new(),
            objects: Objects::default(),
            quarantine: Quarantine::default(),
            has_reported_trap: false,
            identify_launch: None,
            devices: BTreeMap::new(),
            modules: Vec::new(),
            launches: Launches::default(),
            heap_limit: None,
            symbols: Process::new(),
            lost: 0,
            finished: false,
        })
    }

    /// Makes `object` legal on every device.
    pub(crate) fn add(&mut self, object: Object) -> Result<ObjectId> {
        for stale in self.objects.displaced_by(&object) {
            self.remove(stale)?;
        }
        let (base, extent) = (object.base, object.extent());
        let id = self.objects.insert(object);
        self.describe(id)?;
        if let Some(above) = self.objects.owner(base).filter(|&owner| owner != id) {
            self.describe(above)?;
        }
        self.assign(extent)?;
        Ok(id)
    }

    /// Tells every device of an object that is new or has been freed.
    pub(crate) fn describe(&mut self, id: ObjectId) -> Result<()> {
        let Some(record) = self.objects.get(id).map(Object::record) else {
            return Ok(());
        };
        self.devices
            .values_mut()
            .try_for_each(|device| device.table.describe(&*device.memory, id, record))
    }

    /// Forgets an object. Memory that is given back takes the objects in it along.
    pub(crate) fn remove(&mut self, id: ObjectId) -> Result<()> {
        // A record names its object by an address that may soon be another's.
        self.drain(false)?;
        let Some(object) = self.objects.remove(id) else {
            return Ok(());
        };
        let inside = match object.kind {
            Kind::Coarse => self.objects.exact_in(object.extent()),
            _ => Vec::new(),
        };
        self.assign(object.extent())?;
        for device in self.devices.values_mut() {
            device.table.forget(&*device.memory, id, object.base)?;
        }
        inside.into_iter().try_for_each(|id| self.remove(id))
    }

    pub(crate) fn remove_coarse(&mut self, range: Range<u64>) -> Result<()> {
        self.objects
            .coarse_in(range)
            .into_iter()
            .try_for_each(|id| self.remove(id))
    }

    fn assign(&mut self, range: Range<u64>) -> Result<()> {
        if self.devices.is_empty() {
            return Ok(());
        }
        for (part, owner) in self.objects.owners(range) {
            for device in self.devices.values_mut() {
                device.table.assign(&*device.memory, part.clone(), owner)?;
            }
        }
        Ok(())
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
            for (id, object) in self.objects.iter() {
                device
                    .table
                    .describe(&*device.memory, id, object.record())?;
                device
                    .table
                    .assign(&*device.memory, object.extent(), Some(id))?;
            }
            self.devices.insert(id, device);
        }
        let device = &self.devices[&id];
        let number = self.modules.len() as u32;
        let module = Module::read(id, &*device.memory, state)?;
        let binding = device.binding(number, self.options.check.contains(&Check::Align));
        device
            .memory
            .write(state + offset_of!(ModuleState, binding) as u64, &[binding])?;
        if module.info.uses_heap && device.arena().is_none() {
            self.create_heap(id)?;
        }
        self.modules.push(module);
        self.place_globals(number)?;
        Ok(number)
    }

    /// Whether the kernel of this name, in the module of this number, was built with checks.
    pub(crate) fn is_checked(&self, module: u32, symbol: &str) -> bool {
        let kernels = self
            .modules
            .get(module as usize)
            .map(|module| &module.info.kernels);
        kernels.is_some_and(|kernels| kernels.iter().any(|kernel| kernel == symbol))
    }

    /// Call it before the kernel can start. `token` is what its records will hold as `launch`.
    pub(crate) fn launch(&mut self, token: u64, launch: Launch) -> Result<()> {
        // The launch that had this token before is about to be forgotten.
        self.drain(false)?;
        if let Some(module) = launch.kernel.module {
            self.place_globals(module)?;
        }
        self.launches.add(token, launch);
        Ok(())
    }

    pub(crate) fn set_heap_limit(&mut self, bytes: u64) -> Result<()> {
        self.heap_limit = Some(bytes);
        let with_heap = self
            .devices
            .iter()
            .filter(|(_, device)| device.arena().is_some());
        for id in with_heap.map(|(&id, _)| id).collect::<Vec<_>>() {
            if self.devices[&id].heap_is_in_use()? {
                self.reporter
                    .warn("the device heap is in use, so it keeps its size");
            } else {
                self.create_heap(id)?;
            }
        }
        Ok(())
    }

    fn create_heap(&mut self, id: DeviceId) -> Result<()> {
        let Some(device) = self.devices.get_mut(&id) else {
            return Ok(());
        };
        let old = device
            .arena()
            .map(|arena| self.objects.exact_in(arena))
            .unwrap_or_default();
        device.create_heap(self.heap_limit)?;
        let arena = device.arena().unwrap_or_default();
        old.into_iter().try_for_each(|old| self.remove(old))?;
        self.add(Object::new(
            arena.start,
            arena.end - arena.start,
            Kind::Heap,
        ))
        .map(drop)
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
