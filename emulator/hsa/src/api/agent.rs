//! What agents and their instruction sets say about themselves.

use hipsan_machine::CLOCK_MHZ;

use super::{Out, UserData, Visitor, platform, visit};
use crate::execution::QUEUE_SIZES;
use crate::hip6;
use crate::status::{Outcome, Status};
use crate::topology::{Agent, AgentHandle, DEVICE_MEMORY_SIZE};

/// Few, because HIP sizes its hostcall buffers by it.
const COMPUTE_UNITS: u32 = 4;
/// The handle of the generic instruction set follows.
const OWN_ISA: u64 = 1;
/// Without this bit HIP's pitch alignment is 0. The image limits are all 0, so none can be made.
const EXTENSION_IMAGES: u8 = 1 << 1;

fn standard_attribute(agent: Agent, attribute: u32, value: Out) -> Outcome {
    let arch = platform().topology.model.arch;
    match attribute {
        0 => value.put_text(if agent.is_gpu() { arch.name() } else { "CPU" }, 64), // NAME
        1 => value.put_text("AMD", 64),                                            // VENDOR_NAME
        2 | 0x11 => value.put(u32::from(agent.is_gpu())), // FEATURE, DEVICE
        3 => value.put(1u32),                             // MACHINE_MODEL: large
        4 => value.put(u32::from(!agent.is_gpu())),       // PROFILE: base for a GPU
        6 => value.put(arch.wave_size() as u32),          // WAVEFRONT_SIZE
        7 => value.put([1024u16; 3]),                     // WORKGROUP_MAX_DIM
        8 => value.put(1024u32),                          // WORKGROUP_MAX_SIZE
        9 => value.put([u32::MAX; 3]),                    // GRID_MAX_DIM
        0xa => value.put(u32::MAX),                       // GRID_MAX_SIZE
        0xc => value.put(64u32),                          // QUEUES_MAX
        0xd => value.put(*QUEUE_SIZES.start()),           // QUEUE_MIN_SIZE
        0xe => value.put(*QUEUE_SIZES.end()),             // QUEUE_MAX_SIZE
        0xf => value.put(0u32),                           // QUEUE_TYPE: many producers
        0x10 => value.put(agent.node()),                  // NODE
        0x12 => value.put([32u32 << 10, 4 << 20, 0, 0]),  // CACHE_SIZE
        0x13 => value.put(OWN_ISA),                       // ISA
        0x14 => value.put::<[u8; 128]>(std::array::from_fn(|byte| {
            if byte == 0 { EXTENSION_IMAGES } else { 0 }
        })),
        0x15 | 0x16 => value.put(1u16), // VERSION_MAJOR, VERSION_MINOR
        0x3003..=0x3006 => value.put([0u32; 2]), // 2D image limits
        0x3007 => value.put([0u32; 3]), // 3D image limits
        0x3000..=0x300c => value.put(0u32), // other image limits
        _ => Err(Status::INVALID_ARGUMENT),
    }
}

fn amd_attribute(agent: Agent, attribute: u32, value: Out) -> Outcome {
    let arch = platform().topology.model.arch;
    let (features, used) = (arch.features(), || {
        platform().memory.allocations.used_by(agent)
    });
    match attribute {
        0xa000 => value.put(arch.row().chip_id),
        0xa001 => value.put(64u32),                  // CACHELINE_SIZE
        0xa002 | 0xa014 => value.put(COMPUTE_UNITS), // and COOPERATIVE_COMPUTE_UNIT_COUNT
        0xa003 => value.put(CLOCK_MHZ),              // MAX_CLOCK_FREQUENCY
        0xa008 => value.put(1000u32),                // MEMORY_MAX_FREQUENCY
        0xa004 => value.put(agent.node()),           // DRIVER_NODE_ID
        0xa006 => value.put(agent.node() << 8),      // BDFID
        0xa007 => value.put(256u32),                 // MEMORY_WIDTH
        0xa009 => value.put_text(&format!("hipsan emulator ({arch})"), 64), // PRODUCT_NAME
        0xa00a => value.put(features.simds_per_compute_unit * features.waves_per_simd), // MAX_WAVES_PER_CU
        0xa00b => value.put(features.simds_per_compute_unit), // NUM_SIMDS_PER_CU
        0xa00c | 0xa00d | 0xa012 | 0xa111 => value.put(1u32), // shader engines and arrays, revision, XCCs
        0xa00e => value.put([0usize; 2]),                     // HDP_FLUSH
        0xa00f | 0xa10b => value.put(0u32),                   // DOMAIN, NUM_SDMA_XGMI_ENG
        0xa010 => value.put(true),                            // COOPERATIVE_QUEUES
        0xa011 => value.put_text(&format!("GPU-{:016x}", agent.node()), 21), // UUID
        0xa013 => value.put(false),                           // SVM_DIRECT_HOST_ACCESS
        0xa015 => value.put(DEVICE_MEMORY_SIZE.saturating_sub(used())), // MEMORY_AVAIL
        0xa016 => value.put(u64::from(CLOCK_MHZ) * 1_000_000), // TIMESTAMP_FREQUENCY
        0xa10a => value.put(2u32),                            // NUM_SDMA_ENG
        0xa113 => value.put(Agent::CPU),                      // NEAREST_CPU
        0xa114 => value.put(0u64),                            // MEMORY_PROPERTIES
        0xa116 | 0xa117 => value.put(1u64 << 32),             // SCRATCH_LIMIT_MAX and _CURRENT
        _ => standard_attribute(agent, attribute, value),
    }
}

export! {
    fn hsa_iterate_agents(visitor: Visitor, data: UserData) {
        visit(platform().topology.agents().map(Agent::handle), visitor, data)
    }

    fn hsa_agent_get_info(agent: AgentHandle, attribute: u32, value: Out) {
        amd_attribute(platform().topology.agent(agent)?, attribute, value)
    }

    fn hsa_agent_extension_supported(_extension: u16, agent: AgentHandle, _major: u16, _minor: u16, result: Out) {
        platform().topology.agent(agent)?;
        result.put(false)
    }

    fn hsa_agent_iterate_isas(agent: AgentHandle, visitor: Visitor, data: UserData) {
        let topology = platform().topology;
        let count = match topology.agent(agent)?.is_gpu() {
            false => 0,
            // HIP 6.3 refuses a device that has more.
            true if hip6::is_in_use() => 1,
            true => topology.model.isas().count(),
        };
        visit((OWN_ISA..).take(count), visitor, data)
    }

    fn hsa_isa_get_info_alt(isa: u64, attribute: u32, value: Out) {
        let mut isas = (OWN_ISA..).zip(platform().topology.model.isas());
        let (_, name) = isas.find(|(handle, _)| *handle == isa).ok_or(Status::INVALID_ISA)?;
        match attribute {
            0 => value.put(name.len() as u32 + 1), // NAME_LENGTH
            1 => value.put_text(&name, name.len() + 1), // NAME
            _ => Err(Status::INVALID_ARGUMENT),
        }
    }
}
