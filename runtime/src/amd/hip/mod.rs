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
mod ipc;
mod layouts;
mod queries;
mod rtc;
mod rtc_build;

use std::ffi::{CStr, c_char, c_void};

use hipsan_host::Space;

use super::hsa;
use super::mappings::{Purpose, with_purpose};
use crate::allocator::quarantine;
use crate::interpose::own_definition;
use crate::objects::{Block, Source};
use crate::process::with_session;
use crate::vendor::{OUT_OF_MEMORY, SUCCESS, Status, Stream, Vendor};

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
        fn hipSetDevice(device: i32) -> Status;
        fn hipGetStreamDeviceId(stream: Stream) -> i32;
        fn hipDeviceGetMemPool(pool: *mut u64, device: i32) -> Status;
        fn hipDeviceSynchronize() -> Status;
        fn hipGetLastError() -> Status;
        fn hipGetSymbolAddress(address: *mut u64, symbol: u64) -> Status;
        fn hipMemPtrGetInfo(address: u64, size: *mut u64) -> Status;
        fn hipStreamIsCapturing(stream: Stream, capture: *mut u32) -> Status;
        fn hiprtcGetLoweredName(program: u64, expression: *const c_char, symbol: *mut *const c_char) -> Status;
        fn hipLaunchHostFunc(stream: Stream, function: unsafe extern "C" fn(*mut c_void), data: *mut c_void) -> Status;
    }
}

pub(crate) struct Hip;

impl Vendor for Hip {
    fn current_device() -> i32 {
        let mut device = 0;
        // SAFETY: the result has a place.
        unsafe { real::hipGetDevice(&mut device) };
        device
    }

    fn set_device(device: i32) {
        // SAFETY: it takes no pointer.
        unsafe { real::hipSetDevice(device) };
    }

    /// By freeing a byte. `hipDeviceSynchronize` would ruin the graphs that other threads are
    /// capturing, even in the modes that let this one free.
    fn wait_before_free() -> Status {
        let mut byte = 0;
        // SAFETY: the result has a place, and nobody else knows the block.
        with_purpose(Purpose::Followed, || unsafe {
            match real::hipMalloc(&mut byte, 1) {
                SUCCESS => real::hipFree(byte),
                OUT_OF_MEMORY => {
                    Self::clear_error();
                    real::hipDeviceSynchronize()
                }
                status => status,
            }
        })
    }

    fn release(base: u64, block: &Block, stream: Option<Stream>) {
        // SAFETY: the program has freed the block, and HIP, or after a reset HSA, still has it.
        unsafe {
            match (block.source, stream, block.space) {
                (Source::Reset, ..) => drop(hsa::hsa_amd_memory_pool_free(base)),
                (_, Some(stream), _) => drop(real::hipFreeAsync(base, stream)),
                (_, None, Space::Pinned) => drop(real::hipHostFree(base)),
                (_, None, _) => drop(real::hipFree(base)),
            }
        }
    }

    fn clear_error() {
        // SAFETY: it takes no arguments.
        unsafe { real::hipGetLastError() };
    }

    fn is_capturing(stream: Stream) -> bool {
        let mut capture = 0;
        // SAFETY: HIP checks the stream, and the result has a place.
        unsafe { real::hipStreamIsCapturing(stream, &mut capture) != SUCCESS || capture != 0 }
    }

    fn in_stream_order(stream: Stream, work: Box<dyn FnOnce() + Send>) -> Status {
        type Work = Box<dyn FnOnce() + Send>;
        unsafe extern "C" fn run(work: *mut c_void) {
            // SAFETY: HIP calls it once, with the data given below.
            let work = unsafe { Box::from_raw(work.cast::<Work>()) };
            work();
        }
        // SAFETY: the function and its data belong together.
        unsafe { real::hipLaunchHostFunc(stream, run, Box::into_raw(Box::new(work)).cast()) }
    }
}

/// The program has waited for kernels, and should not get past their errors before the reports.
fn waited(status: Status) -> Status {
    with_session(|session| session.drain(false));
    status
}

/// HIP looks functions up in its own library, which would take the program's calls past us.
fn looked_up(status: Status, function: Option<&mut usize>) -> Status {
    if let (SUCCESS, Some(function)) = (status, function) {
        *function = own_definition(*function).unwrap_or(*function);
    }
    status
}

hooks! {
    fn [hipDeviceSynchronize]() |real| { waited(real()) }

    fn [hipStreamSynchronize, hipStreamSynchronize_spt, hipEventSynchronize](handle: u64) |real| {
        waited(real(handle))
    }

    /// HIP frees the device's blocks through HSA, where they go into quarantine instead. It does
    /// not wait for kernels first, and those that still run would find their memory freed.
    fn [hipDeviceReset]() |real| {
        Hip::wait_before_free();
        let status = with_purpose(Purpose::Reset, || real());
        quarantine::trim::<Hip>(None);
        waited(status)
    }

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
        }
        status
    }
}
