//! The agents and memory pools that the emulator presents.

use hipsan_machine::Gpus;

use crate::settings::Model;
use crate::status::{Outcome, Status};

pub(crate) const DEVICE_MEMORY_SIZE: u64 = 16 << 30;

/// One CPU, and GPUs that are all alike.
#[derive(Clone, Copy)]
pub(crate) struct Topology {
    pub(crate) model: Model,
    pub(crate) gpus: u32,
}

impl Topology {
    pub(crate) fn agents(self) -> impl Iterator<Item = Agent> {
        (0..=self.gpus).map(|node| Agent(Agent::CPU.0 + u64::from(node)))
    }

    pub(crate) fn agent(self, handle: AgentHandle) -> Outcome<Agent> {
        let found = self.agents().find(|agent| agent.0 == handle);
        found.ok_or(Status::INVALID_AGENT)
    }

    pub(crate) fn pools(self, owner: Agent) -> impl Iterator<Item = Pool> {
        use PoolKind::{Coarse, ExtendedFine, Fine, Group, Kernarg};
        let (kinds, memory): (&[_], _) = match owner.is_gpu() {
            true => (&[Coarse, Fine, ExtendedFine, Group], DEVICE_MEMORY_SIZE),
            false => (&[Fine, Kernarg, Coarse], 4 * DEVICE_MEMORY_SIZE),
        };
        let lds = self.model.arch.features().lds_size.into();
        kinds.iter().map(move |&kind| Pool {
            owner,
            kind,
            size: if kind == Group { lds } else { memory },
        })
    }

    pub(crate) fn pool(self, handle: u64) -> Outcome<Pool> {
        let mut pools = self.agents().flat_map(|agent| self.pools(agent));
        let found = pools.find(|pool| pool.handle() == handle);
        found.ok_or(Status::INVALID_MEMORY_POOL)
    }
}

/// `hsa_agent_t`, as a program passes it.
pub(crate) type AgentHandle = u64;

/// One that exists: the CPU, followed by the GPUs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[repr(transparent)]
pub(crate) struct Agent(AgentHandle);

impl Agent {
    pub(crate) const CPU: Self = Self(1);

    pub(crate) fn handle(self) -> AgentHandle {
        self.0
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
}

pub(crate) fn gpus_among(agents: &[Agent]) -> Gpus {
    agents
        .iter()
        .fold(Gpus::NONE, |gpus, agent| gpus | agent.as_gpus())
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
    pub(crate) size: u64,
}

impl Pool {
    pub(crate) fn handle(self) -> u64 {
        self.owner.0 << 8 | self.kind as u64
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
