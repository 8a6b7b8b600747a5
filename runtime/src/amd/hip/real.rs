//! HIP's libraries, and the functions in them that the runtime calls of its own accord.
//!
//! `hip-sys` gives the constants and structures that are the same in HIP 6 and 7. Its functions
//! would link one HIP into every process, and its enums cannot hold a newer HIP's values, so both
//! are declared here, with integers.

use std::ffi::{CStr, c_char, c_void};

use hip_sys::hiprt::hipFuncAttributes;

use super::layouts::{AllocationNode, KernelNode};
use crate::interpose::imports;
use crate::vendor::{Status, Stream};

/// HIP 6 has a second copy of hiprtc in itself. A program that loads both means the first. PyTorch's
/// own copies have no number.
pub(in crate::amd) const LIBRARIES: &[&CStr] = &[
    c"libhiprtc.so.6",
    c"libhiprtc.so.7",
    c"libamdhip64.so.6",
    c"libamdhip64.so.7",
    c"libhiprtc.so",
    c"libamdhip64.so",
];

imports! {
    from LIBRARIES;
    fn hipMalloc(address: *mut u64, size: u64) -> Status;
    fn hipFree(address: u64) -> Status;
    fn hipFreeAsync(address: u64, stream: Stream) -> Status;
    fn hipHostFree(address: u64) -> Status;
    fn hipGetDevice(device: *mut i32) -> Status;
    fn hipGetDeviceCount(count: *mut i32) -> Status;
    fn hipSetDevice(device: i32) -> Status;
    fn hipGetStreamDeviceId(stream: Stream) -> i32;
    fn hipDeviceGetMemPool(pool: *mut u64, device: i32) -> Status;
    fn hipDeviceSynchronize() -> Status;
    fn hipRuntimeGetVersion(version: *mut i32) -> Status;
    fn hipModuleLoadData(module: u64, image: usize) -> Status;
    fn hipGetLastError() -> Status;
    fn hipDeviceGetLimit(value: *mut u64, limit: u32) -> Status;
    fn hipDeviceSetLimit(limit: u32, value: u64) -> Status;
    fn hipPeekAtLastError() -> Status;
    fn hipGetErrorName(status: Status) -> *const c_char;
    fn hipKernelNameRefByPtr(stub: u64, stream: Stream) -> *const c_char;
    fn hipFuncGetAttributes(attributes: *mut hipFuncAttributes, stub: u64) -> Status;
    fn hipDeviceGetAttribute(value: *mut u32, attribute: u32, device: i32) -> Status;
    fn hipGetSymbolAddress(address: *mut u64, symbol: u64) -> Status;
    fn hipMemPtrGetInfo(address: u64, size: *mut u64) -> Status;
    fn hipStreamIsCapturing(stream: Stream, capture: *mut u32) -> Status;
    fn hipThreadExchangeStreamCaptureMode(mode: *mut u32) -> Status;
    fn hipLaunchHostFunc(stream: Stream, function: unsafe extern "C" fn(*mut c_void), data: *mut c_void) -> Status;
    fn hipGraphGetNodes(graph: u64, nodes: *mut u64, count: *mut usize) -> Status;
    fn hipGraphNodeGetDependencies(node: u64, nodes: *mut u64, count: *mut usize) -> Status;
    fn hipGraphChildGraphNodeGetGraph(node: u64, graph: *mut u64) -> Status;
    fn hipGraphEventRecordNodeGetEvent(node: u64, event: *mut u64) -> Status;
    fn hipGraphEventWaitNodeGetEvent(node: u64, event: *mut u64) -> Status;
    fn hipGraphKernelNodeGetParams(node: u64, parameters: *mut KernelNode) -> Status;
    fn hipKernelNameRef(function: u64) -> *const c_char;
    fn hipStreamGetCaptureInfo_v2(
        stream: Stream, state: *mut u32, id: *mut u64, graph: *mut u64, last: *mut *const u64, count: *mut usize,
    ) -> Status;
    fn hipGraphNodeGetType(node: u64, kind: *mut u32) -> Status;
    fn hipGraphMemAllocNodeGetParams(node: u64, parameters: *mut AllocationNode) -> Status;
    fn hipGraphMemFreeNodeGetParams(node: u64, address: *mut u64) -> Status;
    fn hiprtcGetLoweredName(program: u64, expression: *const c_char, symbol: *mut *const c_char) -> Status;
}
