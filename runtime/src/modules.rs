//! The checked code objects that have been loaded.

use anyhow::{Context, Result, ensure};
use hipsan_abi::info::{Global, ModuleInfo};
use hipsan_abi::state::ModuleState;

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
}

impl Module {
    /// `state` is the address of the module's `ModuleState`.
    pub(crate) fn read(device: DeviceId, memory: &dyn DeviceMemory, state: u64) -> Result<Self> {
        let version: u32 = memory.read_one(state)?;
        ensure!(
            version == hipsan_abi::VERSION,
            "it was built for version {version} of hipsan's ABI, and this is version {}; build it again",
            hipsan_abi::VERSION
        );
        let state: ModuleState = memory.read_one(state)?;
        let bytes = memory.read(state.info, state.info_size.min(MAX_INFO_BYTES) as usize)?;
        let info = ModuleInfo::decode(&bytes).context("a code object's site table is damaged")?;
        let addresses: Vec<u64> = memory.read(state.globals, info.globals.len())?;
        Ok(Self {
            device,
            unplaced: info.globals.iter().cloned().zip(addresses).collect(),
            info,
        })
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
