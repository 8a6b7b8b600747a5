//! The parts of HSA that the runtime calls, as `hsa.h`, `hsa_ext_amd.h` and `hsa_ven_amd_loader.h`
//! declare them. Handles are structures of one `u64`, and addresses that are only passed on are
//! integers too: the C ABI treats them alike.

use std::ffi::{c_char, c_void};

use anyhow::{Result, ensure};

use crate::interpose::imports;

pub(super) type Status = u32;
pub(super) const SUCCESS: Status = 0;
pub(super) const MEMORY_APERTURE_VIOLATION: Status = 41;
pub(super) const ILLEGAL_INSTRUCTION: Status = 42;
pub(super) const INVALID_ALLOCATION: Status = 0x1003;
pub(super) const OUT_OF_RESOURCES: Status = 0x1008;
pub(super) const EXCEPTION: Status = 0x1016;

pub(super) type Handle = u64;
pub(super) type Visitor = unsafe extern "C" fn(Handle, *mut c_void) -> Status;
pub(super) type SymbolVisitor = unsafe extern "C" fn(Handle, Handle, *mut c_void) -> Status;
pub(super) type QueueCallback = unsafe extern "C" fn(Status, *mut Queue, *mut c_void);

#[repr(C)]
pub(super) struct Queue {
    kind: u32,
    features: u32,
    pub(super) ring: *mut DispatchPacket,
    pub(super) doorbell: Handle,
    /// In packets.
    pub(super) size: u32,
}

/// `hsa_amd_queue_create_desc_t`
#[repr(C)]
pub(super) struct QueueDescription {
    pub(super) version: u16,
    flags: u16,
    pub(super) engine: u8,
    bytes_and_priority: [u32; 2],
    pub(super) callback: Option<QueueCallback>,
    data: *mut c_void,
    pub(super) queue: *mut Queue,
    rest: [u64; 7],
}

/// The start of `hsa_amd_pointer_info_t`.
#[repr(C)]
#[derive(Default)]
pub(super) struct PointerInfo {
    pub(super) own_size: u32,
    pub(super) kind: u32,
    pub(super) base: u64,
    pub(super) host_base: u64,
    pub(super) size: u64,
}

/// Every packet has this size and this header.
#[repr(C)]
#[derive(Clone, Copy)]
pub(super) struct DispatchPacket {
    pub(super) header: u16,
    setup: u16,
    pub(super) workgroup: [u16; 3],
    reserved: u16,
    /// In work-items.
    pub(super) grid: [u32; 3],
    pub(super) private_segment_size: u32,
    group_segment_size: u32,
    pub(super) kernel_object: u64,
    pub(super) arguments: *const u8,
    rest: [u64; 2],
}

/// `hsa_amd_event_t`, as it is for a memory fault, which is the largest kind.
#[repr(C)]
pub(super) struct Event {
    pub(super) kind: u32,
    agent: Handle,
    pub(super) address: u64,
    pub(super) reasons: u32,
}

/// `hsa_ven_amd_loader_1_01_pfn_t`
#[repr(C)]
#[derive(Default)]
pub(super) struct LoaderTable {
    others: [usize; 4],
    pub(super) loaded_code_object_get_info:
        Option<unsafe extern "C" fn(Handle, u32, *mut c_void) -> Status>,
}

imports! {
    from &[c"libhsa-runtime64.so.1"];
    fn hsa_init() -> Status;
    fn hsa_shut_down() -> Status;
    fn hsa_system_get_info(attribute: u32, value: *mut c_void) -> Status;
    fn hsa_system_get_major_extension_table(extension: u16, major: u16, size: usize, table: *mut LoaderTable) -> Status;
    fn hsa_amd_register_system_event_handler(handler: extern "C" fn(&Event, *mut c_void) -> Status, data: *mut c_void) -> Status;
    fn hsa_iterate_agents(visit: Visitor, data: *mut c_void) -> Status;
    fn hsa_agent_get_info(agent: Handle, attribute: u32, value: *mut c_void) -> Status;
    fn hsa_amd_agent_iterate_memory_pools(agent: Handle, visit: Visitor, data: *mut c_void) -> Status;
    fn hsa_amd_memory_pool_get_info(pool: Handle, attribute: u32, value: *mut c_void) -> Status;
    fn hsa_amd_memory_pool_allocate(pool: Handle, size: u64, flags: u32, address: *mut u64) -> Status;
    fn hsa_amd_memory_pool_free(address: u64) -> Status;
    fn hsa_amd_agents_allow_access(count: u32, agents: *const Handle, flags: *const u32, address: u64) -> Status;
    fn hsa_memory_allocate(region: Handle, size: u64, address: *mut u64) -> Status;
    fn hsa_memory_free(address: u64) -> Status;
    fn hsa_memory_copy(to: u64, from: u64, size: usize) -> Status;
    fn hsa_amd_memory_lock(host: u64, size: u64, agents: u64, count: i32, address: *mut u64) -> Status;
    fn hsa_amd_memory_lock_to_pool(host: u64, size: u64, agents: u64, count: i32, pool: Handle, flags: u32, address: *mut u64) -> Status;
    fn hsa_amd_memory_unlock(host: u64) -> Status;
    fn hsa_amd_ipc_memory_attach(handle: u64, size: u64, count: u32, agents: u64, address: *mut u64) -> Status;
    fn hsa_amd_ipc_memory_detach(address: u64) -> Status;
    fn hsa_amd_interop_map_buffer(count: u32, agents: u64, handle: i32, flags: u32, size: *mut u64, address: *mut u64, metadata_size: u64, metadata: u64) -> Status;
    fn hsa_amd_interop_map_buffer_with_size(count: u32, agents: u64, handle: i32, flags: u32, size_hint: u64, size: *mut u64, address: *mut u64, metadata_size: u64, metadata: u64) -> Status;
    fn hsa_amd_pointer_info(address: u64, info: *mut PointerInfo, allocate: u64, count: u64, agents: u64) -> Status;
    fn hsa_amd_interop_unmap_buffer(address: u64) -> Status;
    fn hsa_amd_vmem_map(address: u64, size: u64, offset: u64, memory: Handle, flags: u64) -> Status;
    fn hsa_amd_vmem_unmap(address: u64, size: u64) -> Status;
    fn hsa_amd_vmem_address_free(address: u64, size: u64) -> Status;
    fn hsa_amd_svm_attributes_set(address: u64, size: u64, attributes: u64, count: usize) -> Status;
    fn hsa_executable_load_agent_code_object(executable: Handle, agent: Handle, reader: Handle, options: *const c_char, loaded: *mut Handle) -> Status;
    fn hsa_executable_freeze(executable: Handle, options: *const c_char) -> Status;
    fn hsa_executable_destroy(executable: Handle) -> Status;
    fn hsa_executable_iterate_symbols(executable: Handle, visit: SymbolVisitor, data: *mut c_void) -> Status;
    fn hsa_executable_symbol_get_info(symbol: Handle, attribute: u32, value: *mut c_void) -> Status;
    fn hsa_queue_create(agent: Handle, size: u32, kind: u32, callback: Option<QueueCallback>, data: *mut c_void, private_size: u32, group_size: u32, queue: *mut *mut Queue) -> Status;
    fn hsa_amd_queue_create(agent: Handle, descriptions: *mut QueueDescription, count: u32) -> Status;
    fn hsa_queue_load_read_index_relaxed(queue: *const Queue) -> u64;
    fn hsa_queue_load_write_index_relaxed(queue: *const Queue) -> u64;
    fn hsa_queue_add_write_index_screlease(queue: *const Queue, count: u64) -> u64;
    fn hsa_amd_profiling_set_profiler_enabled(queue: *mut Queue, enable: i32) -> Status;
    fn hsa_queue_destroy(queue: *mut Queue) -> Status;
    fn hsa_amd_signal_value_pointer(signal: Handle, address: *mut u64) -> Status;
    fn hsa_signal_destroy(signal: Handle) -> Status;
    fn hsa_signal_store_relaxed(signal: Handle, value: i64);
    fn hsa_signal_store_screlease(signal: Handle, value: i64);
}

pub(super) fn check(status: Status, action: &str) -> Result<()> {
    ensure!(
        status == SUCCESS,
        "HSA could not {action} (status {status:#x})"
    );
    Ok(())
}

/// Calls one of the `get_info` functions.
///
/// # Safety
/// The attribute that `get` asks for has type `T`.
pub(super) unsafe fn attribute<T: Default>(get: impl FnOnce(*mut c_void) -> Status) -> Result<T> {
    let mut value = T::default();
    check(get((&raw mut value).cast()), "give an attribute")?;
    Ok(value)
}

/// Collects the handles that one of the `iterate` functions visits.
pub(super) fn handles(iterate: impl FnOnce(Visitor, *mut c_void) -> Status) -> Result<Vec<Handle>> {
    let mut handles = Vec::new();
    check(
        iterate(push_handle, (&raw mut handles).cast()),
        "list its objects",
    )?;
    Ok(handles)
}

/// # Safety
/// `handles` points to a `Vec<Handle>`.
pub(super) unsafe extern "C" fn push_handle(handle: Handle, handles: *mut c_void) -> Status {
    // SAFETY: passed on from the caller.
    unsafe { (*handles.cast::<Vec<Handle>>()).push(handle) };
    SUCCESS
}
