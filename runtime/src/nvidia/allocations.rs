//! CUDA's allocators. Stream-ordered blocks are left alone: a later block may take the address of
//! one that kernels in the queue have yet to use, so no one table describes both.

use hipsan_host::Space;

use super::{in_flight, lifetime, wrap};
use crate::allocator::{self, SUCCESS, Status, Vendor};
use crate::interpose::exports;
use crate::objects::{Kind, Object};
use crate::process::{capture_stack, with_session};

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
        fn cudaGetLastError() -> Status;
    }
}

pub(super) struct Cuda;

impl Vendor for Cuda {
    fn current_device() -> i32 {
        let mut device = 0;
        // SAFETY: the result has a place.
        unsafe { real::cudaGetDevice(&mut device) };
        device
    }

    fn synchronize(device: i32) -> Status {
        let current = Self::current_device();
        // SAFETY: none of these takes a pointer.
        unsafe {
            let wait = || in_flight::wait(None, || real::cudaDeviceSynchronize());
            if device == current {
                return wait();
            }
            real::cudaSetDevice(device);
            let status = wait();
            real::cudaSetDevice(current);
            status
        }
    }

    fn release(base: u64, space: Space) {
        // SAFETY: the program has freed the block, and CUDA still has it.
        unsafe {
            if space == Space::Pinned {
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

    /// CUDA chooses the pitch, so the red zone is one more row.
    fn cudaMallocPitch(address: *mut u64, pitch: *mut u64, width: u64, height: u64) -> Status {
        if width == 0 || height == 0 {
            return real::cudaMallocPitch(address, pitch, width, height);
        }
        let status = real::cudaMallocPitch(address, pitch, width, height.saturating_add(1));
        if status == SUCCESS {
            lifetime::begin();
            let kind = Kind::Allocation {
                space: Space::Device,
                device: Cuda::current_device(),
                allocated: capture_stack(),
                freed: None,
            };
            let block = Object { red_zone: *pitch, ..Object::new(*address, *pitch * height, kind) };
            with_session(|session| session.add(block));
        }
        lifetime::observe(status)
    }
}

wrap! {
    fn [cudaFree, cudaFreeHost](address: u64) |call| {
        lifetime::observe(allocator::free::<Cuda>(address, call))
    }
}

wrap! {
    fn [cudaFreeAsync, cudaFreeAsync_ptsz](address: u64, stream: usize) |call| {
        lifetime::observe(if hand_back(address) {
            call()
        } else {
            allocator::free::<Cuda>(address, call)
        })
    }
}

/// Stops following the live block at `address`, if there is one. The quarantine would have to wait
/// for the device, which a stream-ordered free must not.
fn hand_back(address: u64) -> bool {
    with_session(|session| {
        let is_live_block = |object: &Object| {
            object.base == address && matches!(object.kind, Kind::Allocation { freed: None, .. })
        };
        let owner = session.objects.owner(address);
        match owner.filter(|&id| session.objects.get(id).is_some_and(is_live_block)) {
            Some(id) => session.remove(id).map(|()| true),
            None => Ok(false),
        }
    })
}

/// # Safety
/// When `call` succeeds, it has written the block's address to `address`.
unsafe fn allocate(
    address: *mut u64,
    size: u64,
    space: Space,
    call: impl Fn(u64) -> Status,
) -> Status {
    let status = allocator::allocate::<Cuda>(size, space, |size| match call(size) {
        // SAFETY: passed on from the caller.
        SUCCESS => Ok(unsafe { *address }),
        status => Err(status),
    });
    if status == SUCCESS {
        lifetime::begin();
    }
    lifetime::observe(status)
}
