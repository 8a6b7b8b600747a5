//! The checked code objects that have been loaded.

use std::mem::offset_of;
use std::ops::Range;

use anyhow::{Context, Result, ensure};
use hipsan_abi::info::{Global, ModuleInfo};
use hipsan_abi::state::{Binding, ModuleState};

use crate::device::DeviceId;
use crate::memory::DeviceMemory;
use crate::objects::{Kind, Object};

/// Far above any real module's, and small enough to read at once.
const MAX_INFO_BYTES: u32 = 1 << 30;

/// It outlives its code object, since a heap block remembers the site that allocated it.
pub(crate) struct Module {
    pub(crate) device: DeviceId,
    pub(crate) info: ModuleInfo,
    /// The globals that are not in the table yet, with the addresses that the module lists.
    unplaced: Vec<(Global, u64)>,
    /// Where its binding lies, and what was written there. `None` once the code object is gone.
    binding: Option<(u64, Binding)>,
}

impl Module {
    /// Reads the module whose `ModuleState` is at `state`, and turns its checks on.
    pub(crate) fn bind(
        device: DeviceId,
        memory: &dyn DeviceMemory,
        state: u64,
        binding: Binding,
    ) -> Result<Self> {
        let binding_address = state + offset_of!(ModuleState, binding) as u64;
        let version: u32 = memory.read_one(state)?;
        ensure!(
            version == hipsan_abi::VERSION,
            "it was built for version {version} of hipsan's ABI, and this is version {}; build it again",
            hipsan_abi::VERSION
        );
        let state: ModuleState = memory.read_one(state)?;
        ensure!(
            state.info_size <= MAX_INFO_BYTES,
            "its table of sites is larger than {MAX_INFO_BYTES} bytes, which is the limit"
        );
        let bytes = memory.read(state.info, state.info_size as usize)?;
        let info = ModuleInfo::decode(&bytes).context("a code object's site table is damaged")?;
        let addresses: Vec<u64> = memory.read(state.globals, info.globals.len())?;
        memory.write(binding_address, &[binding])?;
        Ok(Self {
            device,
            binding: Some((binding_address, binding)),
            unplaced: info.globals.iter().cloned().zip(addresses).collect(),
            info,
        })
    }

    pub(crate) fn binding(&self) -> Option<Binding> {
        self.binding.map(|(_, binding)| binding)
    }

    pub(crate) fn lies_in(&self, addresses: &Range<u64>) -> bool {
        self.binding
            .is_some_and(|(address, _)| addresses.contains(&address))
    }

    /// From now on its memory is left alone. Gives its binding, with the address.
    pub(crate) fn unload(&mut self) -> Option<(u64, Binding)> {
        self.unplaced.clear();
        self.binding.take()
    }

    /// The globals whose addresses have become known. Those of managed ones only are by the time
    /// of the first launch.
    pub(crate) fn take_placed_globals(
        &mut self,
        number: u32,
        memory: &dyn DeviceMemory,
    ) -> Result<Vec<Object>> {
        let mut placed = Vec::new();
        for (global, listed) in std::mem::take(&mut self.unplaced) {
            let base = if global.is_managed {
                memory.read_one(listed)?
            } else {
                listed
            };
            if base == 0 {
                self.unplaced.push((global, listed));
                continue;
            }
            let kind = Kind::Variable {
                module: number,
                object: global.object,
            };
            placed.push(Object {
                red_zone: global.red_zone,
                ..Object::new(base, global.size, kind)
            });
        }
        Ok(placed)
    }
}
