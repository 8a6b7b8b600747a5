//! The registry's part for HIP and HSA.

pub(crate) mod pools;
pub(crate) mod programs;
pub(crate) mod stack_limits;

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use hipsan_abi::stop;
use hipsan_host::Target;

use self::pools::Pools;
use self::programs::Program;
use self::stack_limits::StackLimits;
use crate::hsa::{Agent, Executable, Handle};
use crate::launches::Kernel;
use crate::objects::ObjectId;

#[derive(Default)]
pub(crate) struct Amd {
    /// Whether a call to start HSA has passed us.
    pub(crate) has_started: bool,
    /// HSA counts them, and only the last one's `hsa_shut_down` ends it.
    pub(crate) users: u32,
    /// Whether it was an ancestor that started HSA, and has its queues and threads.
    pub(crate) is_inherited: bool,
    /// Whether the exit handlers have begun to run.
    pub(crate) is_exiting: bool,

    /// The first GPU's name, or nothing.
    pub(crate) arch: String,
    pub(crate) devices: Vec<Target>,
    /// The models that the devices could have been. Hardware has none.
    pub(crate) offer: Option<Vec<Target>>,
    /// The one that was chosen from it.
    pub(crate) model: Option<Target>,
    /// The functions that only the emulator has.
    pub(crate) emulator: Option<stop::Table>,
    /// A word of each open device's memory, to try a copy with.
    pub(crate) test_words: Vec<u64>,
    /// Whether such a copy has failed to finish.
    pub(crate) has_stopped: bool,

    /// By HIP's handle.
    pub(crate) fat_binaries: BTreeMap<u64, FatBinary>,
    /// The stubs of the kernels that HIP may be asked to launch.
    pub(crate) launchable: BTreeSet<u64>,
    /// By hiprtc's handle.
    pub(crate) programs: BTreeMap<u64, Program>,
    pub(crate) code_objects: Vec<CodeObject>,
    /// By the address of their descriptors.
    pub(crate) kernels: BTreeMap<u64, LoadedKernel>,
    pub(crate) stack_limits: StackLimits,

    /// The objects of each, oldest first: a range can be locked many times.
    pub(crate) mapped: BTreeMap<Mapping, Vec<ObjectId>>,
    pub(crate) pools: Pools,
    /// By the handle of the executable graph.
    pub(crate) graphs: BTreeMap<u64, GraphBlocks>,
    /// For each address of a graph's block, how often a launch has allocated it.
    pub(crate) graph_lives: BTreeMap<u64, u64>,

    /// Each with the handle of its fat binary.
    pub(crate) managed_variables: Vec<(u64, Range<u64>)>,
    /// The rest is kept only under `--check race`. The end of all that is pinned, managed or registered,
    /// by its start.
    pub(crate) host_memory: BTreeMap<u64, u64>,
    /// Those of its pages that may be protected.
    pub(crate) watched_pages: Vec<Range<u64>>,
    /// The blocks from `hipExtMallocWithFlags` that are not coarse-grained.
    pub(crate) fine_grained: BTreeSet<u64>,
    /// The events that other processes can wait for.
    pub(crate) exported_events: BTreeSet<u64>,
}

pub(crate) struct FatBinary {
    /// The address of its bundle.
    pub(crate) image: usize,
    /// What HIP was given instead, which it reads until the binary is unregistered.
    pub(crate) _copy: Option<Box<dyn Send>>,
    /// The address of each kernel's stub on the host, and of its name.
    pub(crate) kernels: Vec<(u64, usize)>,
    /// HIP has failed to load it. HIP 6 would then crash when it unregisters it.
    pub(crate) is_unloadable: bool,
    /// Why its SPIR-V could not be compiled.
    pub(crate) spirv_error: Option<String>,
}

#[derive(Clone)]
pub(crate) struct CodeObject {
    pub(crate) executable: Executable,
    pub(crate) agent: Agent,
    pub(crate) addresses: Range<u64>,
}

#[derive(Clone)]
pub(crate) struct LoadedKernel {
    pub(crate) kernel: Kernel,
    /// If it may recurse, so that its launches choose the size of its stack: the least that it needs.
    pub(crate) least_stack: Option<u32>,
    /// Of its block of arguments.
    pub(crate) segment_bytes: u32,
}

/// Memory that HSA takes back by something other than the GPU's address for it.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Mapping {
    Locked {
        host: u64,
    },
    /// The value of this signal, whose address has been given out.
    Signal(Handle),
}

/// The addresses that a graph's nodes allocate and free.
#[derive(Clone, Default)]
pub(crate) struct GraphBlocks {
    pub(crate) allocated: Vec<u64>,
    pub(crate) freed: Vec<u64>,
}

impl Amd {
    /// The newest object of a mapping, which is about to end.
    pub(crate) fn take_mapped(&mut self, mapping: Mapping) -> Option<ObjectId> {
        let objects = self.mapped.get_mut(&mapping)?;
        let newest = objects.pop();
        if objects.is_empty() {
            self.mapped.remove(&mapping);
        }
        newest
    }
}
