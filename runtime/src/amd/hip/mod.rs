//! HIP's own calls: those that know what the program asked for, which HSA below no longer does.

/// Exports functions in HIP's place. In each body, the name between the bars is HIP's own function.
macro_rules! hooks {
    ($($(#[$doc:meta])* fn [$($name:ident),+] $parameters:tt |$real:ident| $body:block)*) => {
        $($(hooks!(@one $name $parameters $real $body);)+)*
    };
    (@one $name:ident($($argument:ident: $ty:ty),* $(,)?) $real:ident $body:block) => {
        const _: () = {
            struct Real;
            impl Real {
                $crate::interpose::imports! {
                    from $crate::amd::hip::LIBRARIES;
                    fn $name($($argument: $ty),*) -> $crate::vendor::Status;
                }
            }
            $crate::interpose::exports! {
                fn $name($($argument: $ty),*) -> $crate::vendor::Status {
                    let $real = Real::$name;
                    $body
                }
            }
        };
    };
}

mod allocations;
mod copies;
mod endings;
mod graphs;
mod images;
mod ipc;
mod launches;
mod layouts;
mod pools;
mod queries;
mod rtc;
mod rtc_build;
mod stack_limit;
mod textures;
mod vendor;

use std::ffi::{CStr, c_char, c_void};

pub(super) use self::endings::{is_unregistering, notice_exit_early};
pub(super) use self::stack_limit::stack_for;
pub(crate) use self::vendor::Hip;
use super::agent::ensure_in_front_of_hsa;
use super::stops::waiting;
use crate::interpose::own_definition;
use crate::process::with_session;
use crate::vendor::{SUCCESS, Status, Stream};

const LIBRARIES: &[&CStr] = &[
    c"libamdhip64.so.6",
    c"libamdhip64.so.7",
    c"libhiprtc.so.6",
    c"libhiprtc.so.7",
];
const LIMIT_MALLOC_HEAP_SIZE: u32 = 2;

/// The functions that the runtime calls of its own accord.
mod real {
    use super::{Status, Stream, c_char, c_void};

    crate::interpose::imports! {
        from super::LIBRARIES;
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
        fn __hipUnregisterFatBinary(binary: u64);
        fn hipModuleLoadData(module: u64, image: usize) -> Status;
        fn hipGetLastError() -> Status;
        fn hipDeviceGetLimit(value: *mut u64, limit: u32) -> Status;
        fn hipDeviceSetLimit(limit: u32, value: u64) -> Status;
        fn hipPeekAtLastError() -> Status;
        fn hipGetErrorName(status: Status) -> *const c_char;
        fn hipKernelNameRefByPtr(stub: u64, stream: Stream) -> *const c_char;
        fn hipFuncGetAttributes(attributes: *mut super::launches::KernelAttributes, stub: u64) -> Status;
        fn hipDeviceGetAttribute(value: *mut u32, attribute: u32, device: i32) -> Status;
        fn hipGetSymbolAddress(address: *mut u64, symbol: u64) -> Status;
        fn hipMemPtrGetInfo(address: u64, size: *mut u64) -> Status;
        fn hipStreamIsCapturing(stream: Stream, capture: *mut u32) -> Status;
        fn hiprtcGetLoweredName(program: u64, expression: *const c_char, symbol: *mut *const c_char) -> Status;
        fn hipLaunchHostFunc(stream: Stream, function: unsafe extern "C" fn(*mut c_void), data: *mut c_void) -> Status;
    }
}

/// For a call that cannot succeed before HIP has started HSA.
fn through_hsa(status: Status) -> Status {
    if status == SUCCESS {
        ensure_in_front_of_hsa();
        stack_limit::raise_once();
    }
    status
}

/// The program has waited for kernels, and should not get past their errors before the reports.
fn waited(status: Status) -> Status {
    with_session(|session| session.drain(false));
    if status == SUCCESS {
        pools::waited();
    }
    through_hsa(status)
}

/// HIP looks functions up in its own library, which would take the program's calls past us.
fn looked_up(status: Status, function: Option<&mut usize>) -> Status {
    if let (SUCCESS, Some(function)) = (status, function) {
        *function = own_definition(*function).unwrap_or(*function);
    }
    status
}

hooks! {
    fn [hipDeviceSynchronize]() |real| { waited(waiting(|| real())) }

    fn [hipStreamSynchronize, hipStreamSynchronize_spt, hipEventSynchronize,
        hipStreamQuery, hipStreamQuery_spt, hipEventQuery](handle: u64) |real| {
        waited(waiting(|| real(handle)))
    }

    fn [hipStreamDestroy](stream: Stream) |real| { waiting(|| real(stream)) }

    fn [hipGetProcAddress, hipGetProcAddress_spt](name: u64, function: *mut usize, version: i32, flags: u64, result: u64) |real| {
        looked_up(real(name, function, version, flags, result), function.as_mut())
    }

    fn [hipGetDriverEntryPoint, hipGetDriverEntryPoint_spt](name: u64, function: *mut usize, flags: u64, result: u64) |real| {
        looked_up(real(name, function, flags, result), function.as_mut())
    }

    fn [hipDeviceSetLimit](limit: u32, value: u64) |real| {
        let status = real(limit, value);
        if status == SUCCESS && limit == LIMIT_MALLOC_HEAP_SIZE {
            with_session(|session| session.set_heap_limit(value));
        } else if status == SUCCESS && limit == stack_limit::LIMIT {
            stack_limit::set(value);
        }
        status
    }

    fn [hipDeviceGetLimit](value: *mut u64, limit: u32) |real| {
        let status = real(value, limit);
        if status == SUCCESS && limit == stack_limit::LIMIT && let Some(own) = stack_limit::own() {
            *value = own;
        }
        status
    }
}
