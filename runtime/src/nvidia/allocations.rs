//! CUDA's allocators. Stream-ordered blocks are left alone: a later block may take the address of
//! one that kernels in the queue have yet to use, so no one table describes both.

use hipsan_host::Space;

use super::{in_flight, lifetime, wrap};
use crate::allocator::{self, stream_ordered::hand_back};
use crate::interpose::exports;
use crate::objects::{Block, Source};
use crate::vendor::{SUCCESS, Status, Stream, Vendor};

mod real {
    use super::Status;

    crate::interpose::imports! {
        from crate::nvidia::CUDA_RUNTIME;
        fn cudaMalloc(address: *mut u64, size: u64) -> Status;
        fn cudaMallocManaged(address: *mut u64, size: u64, flags: u32) -> Status;
        fn cudaMallocHost(address: *mut u64, size: u64) -> Status;
        fn cudaHostAlloc(address: *mut u64, size: u64, flags: u32) -> Status;
        fn cudaMallocPitch(address: *mut u64, pitch: *mut u64, width: u64, height: u64) -> Status;
        fn cudaFree(address: u64) -> Status;
        fn cudaFreeHost(address: u64) -> Status;
        fn cudaGetDevice(device: *mut i32) -> Status;
        fn cudaSetDevice(device: i32) -> Status;
        fn cudaDeviceSynchronize() -> Status;
        fn cudaStreamIsCapturing(stream: u64, status: *mut u32) -> Status;
        fn cudaStreamSynchronize(stream: u64) -> Status;
        fn cudaGetLastError() -> Status;
    }
}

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

    fn release(base: u64, block: &Block, _: Option<Stream>) {
        // SAFETY: the program has freed the block, and CUDA still has it.
        unsafe {
            if block.space == Space::Pinned {
                real::cudaFreeHost(base)
            } else {
                real::cudaFree(base)
            }
        };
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
        let status = lifetime::observe(unsafe { real::cudaStreamSynchronize(stream) });
        if status == SUCCESS {
            work();
        }
        status
    }
}

exports! {
    fn cudaMalloc(address: *mut u64, size: u64) -> Status {
        allocate(address, size, Space::Device, |size| real::cudaMalloc(address, size))
    }

    fn cudaMallocManaged(address: *mut u64, size: u64, flags: u32) -> Status {
        allocate(address, size, Space::Managed, |size| real::cudaMallocManaged(address, size, flags))
    }

    fn cudaMallocHost(address: *mut u64, size: u64) -> Status {
        allocate(address, size, Space::Pinned, |size| real::cudaMallocHost(address, size))
    }

    fn cudaHostAlloc(address: *mut u64, size: u64, flags: u32) -> Status {
        allocate(address, size, Space::Pinned, |size| real::cudaHostAlloc(address, size, flags))
    }

    fn cudaMallocPitch(address: *mut u64, pitch: *mut u64, width: u64, height: u64) -> Status {
        let call = |height| match real::cudaMallocPitch(address, pitch, width, height) {
            SUCCESS => Ok((*address, *pitch)),
            status => Err(status),
        };
        allocated(allocator::allocate_rows::<Cuda>([width, height], call, || block(Space::Device)))
    }
}

wrap! {
    fn [cudaFree, cudaFreeHost](address: u64) |call| {
        lifetime::observe(allocator::free::<Cuda>(address, call))
    }
}

wrap! {
    fn [cudaFreeAsync, cudaFreeAsync_ptsz](address: u64, stream: usize) |call| {
        // The quarantine would have to wait for the device, which a stream-ordered free must not.
        lifetime::observe(if hand_back(address) {
            call()
        } else {
            allocator::free::<Cuda>(address, call)
        })
    }
}

fn block(space: Space) -> Block {
    Block::new(Source::Direct, space, Cuda::current_device())
}

/// # Safety
/// When `call` succeeds, it has written the block's address to `address`.
unsafe fn allocate(
    address: *mut u64,
    size: u64,
    space: Space,
    call: impl Fn(u64) -> Status,
) -> Status {
    let call = |size| match call(size) {
        // SAFETY: passed on from the caller.
        SUCCESS => Ok(unsafe { *address }),
        status => Err(status),
    };
    allocated(allocator::allocate::<Cuda>(size, call, || block(space)))
}

fn allocated(status: Status) -> Status {
    if status == SUCCESS {
        lifetime::begin();
    }
    lifetime::observe(status)
}
