//! The calls into HIP that the shared code makes of its own accord.
#![allow(unsafe_code, reason = "calls HIP")]

use std::ffi::c_void;

use hipsan_host::Space;

use super::real;
use crate::amd::emulator::waiting;
use crate::amd::mappings::{Purpose, with_purpose};
use crate::objects::Block;
use crate::os::loader::is_loaded;
use crate::vendor::{OUT_OF_MEMORY, SUCCESS, Status, Stream, Vendor};

/// `hipStreamCaptureModeRelaxed`: the thread may allocate and free while another captures.
const RELAXED_CAPTURE_MODE: u32 = 2;

pub(crate) struct Hip;

impl Hip {
    pub(in crate::amd) fn wait_for_all_devices() {
        if Self::is_in_use() {
            // SAFETY: it takes no arguments.
            Self::on_each_device(|| unsafe { real::hipDeviceSynchronize() });
        }
    }

    /// A program may use OpenMP or HSA alone, and has no HIP to wait with then.
    fn is_in_use() -> bool {
        real::LIBRARIES.iter().any(|library| is_loaded(library))
    }

    /// For a thread of our own.
    pub(in crate::amd) fn wait_beside_program() {
        if !Self::is_in_use() {
            return;
        }
        let mut mode = RELAXED_CAPTURE_MODE;
        // SAFETY: the mode has a place.
        unsafe { real::hipThreadExchangeStreamCaptureMode(&mut mode) };
        Self::on_each_device(Self::wait_before_free);
    }

    fn on_each_device(call: impl Fn() -> Status) {
        let mut count = 0;
        // SAFETY: the result has a place.
        unsafe { real::hipGetDeviceCount(&mut count) };
        for device in 0..count {
            Self::set_device(device);
            call();
        }
    }
}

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
        let free = || unsafe {
            match real::hipMalloc(&mut byte, 1) {
                SUCCESS => real::hipFree(byte),
                OUT_OF_MEMORY => {
                    Self::clear_error();
                    real::hipDeviceSynchronize()
                }
                status => status,
            }
        };
        with_purpose(Purpose::Followed, || waiting(free))
    }

    fn release(base: u64, block: &Block, stream: Option<Stream>) -> Status {
        // SAFETY: the program has freed the block, and HIP still has it.
        unsafe {
            match (stream, block.space) {
                (Some(stream), _) => real::hipFreeAsync(base, stream),
                (None, Space::Pinned) => real::hipHostFree(base),
                (None, _) => real::hipFree(base),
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
