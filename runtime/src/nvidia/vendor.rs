//! The calls into CUDA that the shared code makes of its own accord.
#![allow(unsafe_code, reason = "calls CUDA")]

use hipsan_host::Space;

use super::errors::observe;
use super::{in_flight, real};
use crate::objects::Block;
use crate::vendor::{SUCCESS, Status, Stream, Vendor, on_success};

pub(crate) struct Cuda;

impl Vendor for Cuda {
    fn current_device() -> i32 {
        let mut device = 0;
        // SAFETY: the result has a place.
        unsafe { real::cudaGetDevice(&mut device) };
        device
    }

    fn set_device(device: i32) {
        // SAFETY: it takes no pointer.
        unsafe { real::cudaSetDevice(device) };
    }

    fn wait_before_free() -> Status {
        // SAFETY: it takes no arguments.
        in_flight::wait(None, || unsafe { real::cudaDeviceSynchronize() })
    }

    fn release(base: u64, block: &Block, _: Option<Stream>) -> Status {
        // SAFETY: the program has freed the block, and CUDA still has it.
        unsafe {
            if block.space == Space::Pinned {
                real::cudaFreeHost(base)
            } else {
                real::cudaFree(base)
            }
        }
    }

    fn clear_error() {
        // SAFETY: it takes no arguments.
        unsafe { real::cudaGetLastError() };
    }

    fn is_capturing(stream: Stream) -> bool {
        let mut capture = 0;
        // SAFETY: the stream is the program's, and the result has a place.
        unsafe { real::cudaStreamIsCapturing(stream, &mut capture) != SUCCESS || capture != 0 }
    }

    /// A host function may not call CUDA, as writing the tables does, so this waits instead.
    fn in_stream_order(stream: Stream, work: Box<dyn FnOnce() + Send>) -> Status {
        // SAFETY: the stream is the program's.
        on_success(
            observe(unsafe { real::cudaStreamSynchronize(stream) }),
            work,
        )
    }
}
