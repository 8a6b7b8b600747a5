//! The parts of HSA that the runtime calls, as `hsa.h`, `hsa_ext_amd.h` and `hsa_ven_amd_loader.h`
//! declare them. Handles are structures of one `u64`, and addresses that are only passed on are
//! integers too: the C ABI treats them alike.

use std::ffi::{CStr, c_void};

use crate::interpose::imports;

pub(crate) const LIBRARIES: &[&CStr] = &[c"libhsa-runtime64.so.1"];

pub(crate) type Status = u32;
pub(crate) const SUCCESS: Status = 0;
pub(crate) const MEMORY_APERTURE_VIOLATION: Status = 41;
pub(crate) const ILLEGAL_INSTRUCTION: Status = 42;
pub(crate) const INVALID_ALLOCATION: Status = 0x1003;
pub(crate) const OUT_OF_RESOURCES: Status = 0x1008;
pub(crate) const EXCEPTION: Status = 0x1016;

pub(crate) type Handle = u64;
pub(crate) type Visitor = unsafe extern "C" fn(Handle, *mut c_void) -> Status;
pub(crate) type SymbolVisitor = unsafe extern "C" fn(Handle, Handle, *mut c_void) -> Status;
pub(crate) type QueueCallback = extern "C" fn(Status, QueuePointer, u64);

/// An `hsa_queue_t*`, which is only compared.
#[repr(transparent)]
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(crate) struct QueuePointer(pub(super) usize);

impl QueuePointer {
    pub(crate) fn is_null(self) -> bool {
        self.0 == 0
    }
}

#[repr(C)]
pub(crate) struct Queue {
    kind: u32,
    features: u32,
    pub(crate) ring: *mut DispatchPacket,
    pub(crate) doorbell: Handle,
    /// In packets.
    pub(crate) size: u32,
}

/// `hsa_amd_queue_create_desc_t`
#[repr(C)]
pub(crate) struct QueueDescription {
    pub(crate) version: u16,
    flags: u16,
    pub(crate) engine: u8,
    bytes_and_priority: [u32; 2],
    pub(crate) callback: Option<QueueCallback>,
    data: *mut c_void,
    pub(crate) queue: QueuePointer,
    rest: [u64; 7],
}

/// The start of `hsa_amd_pointer_info_t`.
#[repr(C)]
#[derive(Default)]
pub(crate) struct PointerInfo {
    pub(crate) own_size: u32,
    pub(crate) kind: u32,
    pub(crate) base: u64,
    pub(crate) host_base: u64,
    pub(crate) size: u64,
}

/// Every packet has this size and this header.
#[repr(C)]
#[derive(Clone, Copy)]
pub(crate) struct DispatchPacket {
    pub(crate) header: u16,
    setup: u16,
    pub(crate) workgroup: [u16; 3],
    reserved: u16,
    /// In work-items.
    pub(crate) grid: [u32; 3],
    pub(crate) private_segment_size: u32,
    group_segment_size: u32,
    pub(crate) kernel_object: u64,
    pub(crate) arguments: *const u8,
    rest: [u64; 2],
}

/// `hsa_amd_event_t`, as it is for a memory fault, which is the largest kind.
#[repr(C)]
pub(crate) struct MemoryFault {
    pub(crate) kind: u32,
    agent: Handle,
    pub(crate) address: u64,
    pub(crate) reasons: u32,
}

/// `hsa_ven_amd_loader_1_01_pfn_t`
#[repr(C)]
#[derive(Default)]
pub(crate) struct LoaderTable {
    others: [usize; 4],
    pub(crate) loaded_code_object_get_info:
        Option<unsafe extern "C" fn(Handle, u32, *mut c_void) -> Status>,
}

imports! {
    from LIBRARIES;
    fn hsa_system_get_info(attribute: u32, value: *mut c_void) -> Status;
    fn hsa_system_get_major_extension_table(extension: u16, major: u16, size: usize, table: *mut c_void) -> Status;
    fn hsa_amd_register_system_event_handler(handler: extern "C" fn(&MemoryFault, u64) -> Status, data: u64) -> Status;
    fn hsa_iterate_agents(visit: Visitor, data: *mut c_void) -> Status;
    fn hsa_agent_get_info(agent: Handle, attribute: u32, value: *mut c_void) -> Status;
    fn hsa_agent_iterate_isas(agent: Handle, visit: Visitor, data: *mut c_void) -> Status;
    fn hsa_isa_get_info_alt(isa: Handle, attribute: u32, value: *mut c_void) -> Status;
    fn hsa_amd_agent_iterate_memory_pools(agent: Handle, visit: Visitor, data: *mut c_void) -> Status;
    fn hsa_amd_memory_pool_get_info(pool: Handle, attribute: u32, value: *mut c_void) -> Status;
    fn hsa_amd_memory_pool_allocate(pool: Handle, size: u64, flags: u32, address: *mut u64) -> Status;
    fn hsa_amd_memory_pool_free(address: u64) -> Status;
    fn hsa_amd_agents_allow_access(count: u32, agents: *const Handle, flags: *const u32, address: u64) -> Status;
    fn hsa_memory_copy(to: u64, from: u64, size: usize) -> Status;
    fn hsa_amd_pointer_info(address: u64, info: *mut PointerInfo, allocate: u64, count: u64, agents: u64) -> Status;
    fn hsa_executable_iterate_symbols(executable: Handle, visit: SymbolVisitor, data: *mut c_void) -> Status;
    fn hsa_executable_symbol_get_info(symbol: Handle, attribute: u32, value: *mut c_void) -> Status;
    fn hsa_queue_load_read_index_relaxed(queue: *const Queue) -> u64;
    fn hsa_queue_load_write_index_relaxed(queue: *const Queue) -> u64;
}
