//! Loads and unloads modules, gives them their variables and their heap, and notes their launches.

use std::ops::Range;

use anyhow::{Context, Result};
use hipsan_abi::state::Binding;
use hipsan_host::Checking;

use super::{Session, tables};
use crate::arena::Arena;
use crate::device::{Device, DeviceId};
use crate::launches::{Kernel, Launch};
use crate::memory::unless_stopped;
use crate::modules::Module;
use crate::objects::{Kind, Layer, Object};
use crate::vendor::HAS_LOWER_LEVEL;

impl Session {
    /// Binds a checked code object, whose `ModuleState` is at `state`, to its device's tables.
    /// `open` is called for a device's first. Returns the module's number.
    pub(crate) fn load_module(
        &mut self,
        id: DeviceId,
        state: u64,
        open: impl FnOnce() -> Result<Device>,
    ) -> Result<u32> {
        self.open_device(id, open)?;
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

    /// The root node of some device's object table. If none has one yet, this device gets one.
    #[cfg_attr(
        feature = "cuda",
        expect(dead_code, reason = "only the emulator needs it")
    )]
    pub(crate) fn any_table(
        &mut self,
        id: DeviceId,
        open: impl FnOnce() -> Result<Device>,
    ) -> Result<u64> {
        let id = self.devices.keys().next().copied().unwrap_or(id);
        self.open_device(id, open)?;
        Ok(self.devices[&id].table.root())
    }

    fn open_device(&mut self, id: DeviceId, open: impl FnOnce() -> Result<Device>) -> Result<()> {
        if !self.devices.contains_key(&id) {
            let mut device = open().context("cannot set up the device's tables")?;
            tables::assign(&self.objects, &mut device, 0..u64::MAX)?;
            self.devices.insert(id, device);
        }
        Ok(())
    }

    /// Call it before the code objects at these addresses go. A binding lies among the program's
    /// variables, and a kernel that writes over it turns the module's checks off.
    pub(crate) fn unload_modules(&mut self, addresses: Range<u64>) -> Result<()> {
        let mut is_intact = true;
        for module in self.modules.iter_mut().filter(|it| it.lies_in(&addresses)) {
            if let Some((address, binding)) = module.unload()
                && let Some(device) = self.devices.get(&module.device)
                && HAS_LOWER_LEVEL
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
        let questions = info.map(|info| info.questions.clone()).unwrap_or_default();
        let parameters = info.map_or(&[][..], |info| &info.parameters);
        Kernel {
            unasked: Kernel::unasked(parameters, &questions),
            symbol: symbol.into(),
            module: info.and(module),
            checking: match info.is_some_and(|info| !info.is_partly_checked) {
                true => Checking::Instrumented,
                false => Checking::None,
            },
            parameters: parameters.into(),
            arguments: info.map_or(&[][..], |info| &info.arguments).into(),
            #[cfg(feature = "cuda")]
            hash: hipsan_abi::directory::Hash::of(&questions).into(),
            questions: questions.into(),
        }
    }

    pub(super) fn binding(&self, module: u32) -> Option<Binding> {
        self.modules.get(module as usize)?.binding()
    }

    /// Call it before the kernel can start. `token` is what its records will hold as `launch`.
    pub(crate) fn launch(&mut self, token: u64, launch: Launch) -> Result<()> {
        // The launch that had this token before is about to be forgotten. Others may still be running.
        self.poll()?;
        if self.overlaps.holds_one_of(token) {
            self.drain(false)?;
        }
        self.publish()?;
        if let Some(module) = launch.kernel.module {
            self.place_globals(module)?;
        }
        self.reporter
            .count_launch(&launch.kernel.symbol, launch.kernel.checking);
        self.seed(&launch.kernel, &launch.arguments)?;
        self.pools
            .note(&self.objects, launch.kernel.pointers(&launch.arguments));
        self.launches.insert(token, launch);
        Ok(())
    }

    /// Puts the pointers that the kernel may look up in its device's base cache.
    pub(crate) fn seed(&mut self, kernel: &Kernel, arguments: &[u8]) -> Result<()> {
        let module = kernel.module.and_then(|it| self.modules.get(it as usize));
        let Some(device) = module.and_then(|it| self.devices.get_mut(&it.device)) else {
            return Ok(());
        };
        let uploaded = self.uploads.since(&mut device.seeded);
        let pointers = kernel.unanswered_pointers(arguments).chain(uploaded);
        let room = |pointer| self.objects.room(pointer);
        device.table.seed(&*device.memory, pointers, room)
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
            } else if !HAS_LOWER_LEVEL {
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
            .create_heap(self.heap_limit, HAS_LOWER_LEVEL)?
            .extent();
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
