//! The agents and memory pools that the emulator presents.

use std::sync::LazyLock;

use hipsan_machine::{Arch, Gpus};

use crate::failure;
use crate::model::Model;
use crate::status::{Outcome, Status};

pub(crate) const DEVICE_MEMORY_SIZE: u64 = 16 << 30;
const MAX_GPUS: u64 = 16;

/// Whether kernels reach pageable host memory. Radeon GPUs cannot.
pub(crate) static XNACK: LazyLock<bool> = LazyLock::new(|| Model::current().has_xnack);

pub(crate) static ARCH: LazyLock<Arch> = LazyLock::new(|| Model::current().arch);

static GPU_COUNT: LazyLock<u64> = LazyLock::new(|| {
    let Some(text) = setting("HIPSAN_EMULATOR_GPUS") else {
        return 1;
    };
    text.parse()
        .ok()
        .filter(|count| (1..=MAX_GPUS).contains(count))
        .unwrap_or_else(|| {
            failure::give_up(&format_args!(
                "cannot emulate `{text}` GPUs; ask for 1 to {MAX_GPUS}"
            ))
        })
});

pub(crate) fn setting(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}

/// `hsa_agent_t`: the CPU, followed by the GPUs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[repr(transparent)]
pub(crate) struct Agent(pub(crate) u64);

impl Agent {
    pub(crate) const CPU: Self = Self(1);

    pub(crate) fn all() -> impl Iterator<Item = Self> {
        (0..=*GPU_COUNT).map(|node| Self(Self::CPU.0 + node))
    }

    pub(crate) fn checked(self) -> Outcome<Self> {
        Self::all()
            .find(|&agent| agent == self)
            .ok_or(Status::INVALID_AGENT)
    }

    pub(crate) fn node(self) -> u32 {
        (self.0 - Self::CPU.0) as u32
    }

    pub(crate) fn is_gpu(self) -> bool {
        self != Self::CPU
    }

    /// The set that has only this agent, or is empty for the CPU.
    pub(crate) fn as_gpus(self) -> Gpus {
        self.node().checked_sub(1).map_or(Gpus::NONE, Gpus::only)
    }

    pub(crate) fn pools(self) -> impl Iterator<Item = Pool> {
        let kinds: &[PoolKind] = if self.is_gpu() {
            &[
                PoolKind::Coarse,
                PoolKind::Fine,
                PoolKind::ExtendedFine,
                PoolKind::Group,
            ]
        } else {
            &[PoolKind::Fine, PoolKind::Kernarg, PoolKind::Coarse]
        };
        kinds.iter().map(move |&kind| Pool { owner: self, kind })
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum PoolKind {
    Coarse,
    Fine,
    ExtendedFine,
    Kernarg,
    /// LDS, from which nothing can be allocated.
    Group,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Pool {
    pub(crate) owner: Agent,
    pub(crate) kind: PoolKind,
}

impl Pool {
    pub(crate) fn handle(self) -> u64 {
        self.owner.0 << 8 | self.kind as u64
    }

    pub(crate) fn from_handle(handle: u64) -> Outcome<Self> {
        Agent::all()
            .flat_map(Agent::pools)
            .find(|pool| pool.handle() == handle)
            .ok_or(Status::INVALID_MEMORY_POOL)
    }

    pub(crate) fn size(self) -> u64 {
        match self.kind {
            PoolKind::Group => 64 << 10,
            _ if self.owner.is_gpu() => DEVICE_MEMORY_SIZE,
            _ => 4 * DEVICE_MEMORY_SIZE,
        }
    }

    /// `hsa_amd_memory_pool_global_flag_t`.
    pub(crate) fn flags(self) -> u32 {
        match self.kind {
            PoolKind::Group => 0,
            PoolKind::Fine => 2,
            PoolKind::Kernarg => 3,
            PoolKind::Coarse => 4,
            PoolKind::ExtendedFine => 8,
        }
    }
}
