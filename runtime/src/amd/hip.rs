//! HIP's allocators, and its limit on the device heap.

use std::ffi::CStr;

use hipsan_host::Space;

use crate::allocator::{self, SUCCESS, Status, Vendor};
use crate::interpose::exports;
use crate::process::with_session;

pub(super) const LIBRARIES: &[&CStr] = &[c"libamdhip64.so.6", c"libamdhip64.so.7"];
const LIMIT_MALLOC_HEAP_SIZE: u32 = 2;

mod real {
    use super::Status;

    crate::interpose::imports! {
        from super::LIBRARIES;
        fn hipMalloc(address: *mut u64, size: u64) -> Status;
        fn hipExtMallocWithFlags(address: *mut u64, size: u64, flags: u32) -> Status;
        fn hipMallocManaged(address: *mut u64, size: u64, flags: u32) -> Status;
        fn hipHostMalloc(address: *mut u64, size: u64, flags: u32) -> Status;
        fn hipFree(address: u64) -> Status;
        fn hipHostFree(address: u64) -> Status;
        fn hipFreeHost(address: u64) -> Status;
        fn hipGetDevice(device: *mut i32) -> Status;
        fn hipSetDevice(device: i32) -> Status;
        fn hipDeviceSynchronize() -> Status;
        fn hipGetLastError() -> Status;
        fn hipDeviceSetLimit(limit: u32, value: u64) -> Status;
    }
}

struct Hip;

impl Vendor for Hip {
    fn current_device() -> i32 {
        let mut device = 0;
        // SAFETY: the result has a place.
        unsafe { real::hipGetDevice(&mut device) };
        device
    }

    fn synchronize(device: i32) -> Status {
        let current = Self::current_device();
        // SAFETY: none of these takes a pointer.
        unsafe {
            if device == current {
                return real::hipDeviceSynchronize();
            }
            real::hipSetDevice(device);
            let status = real::hipDeviceSynchronize();
            real::hipSetDevice(current);
            status
        }
    }

    fn release(base: u64, space: Space) {
        // SAFETY: the program has freed the block, and HIP still has it.
        unsafe {
            if space == Space::Pinned {
                real::hipHostFree(base)
            } else {
                real::hipFree(base)
            }
        };
    }

    fn clear_error() {
        // SAFETY: it takes no arguments.
        unsafe { real::hipGetLastError() };
    }
}

exports! {
    fn hipMalloc(address: *mut u64, size: u64) -> Status {
        allocate(address, size, Space::Device, |size| real::hipMalloc(address, size))
    }

    fn hipExtMallocWithFlags(address: *mut u64, size: u64, flags: u32) -> Status {
        const SIGNAL_MEMORY: u32 = 2;
        let call = |size| real::hipExtMallocWithFlags(address, size, flags);
        // A signal has one legal size.
        if flags == SIGNAL_MEMORY { call(size) } else { allocate(address, size, Space::Device, call) }
    }

    fn hipMallocManaged(address: *mut u64, size: u64, flags: u32) -> Status {
        allocate(address, size, Space::Managed, |size| real::hipMallocManaged(address, size, flags))
    }

    fn hipHostMalloc(address: *mut u64, size: u64, flags: u32) -> Status {
        allocate(address, size, Space::Pinned, |size| real::hipHostMalloc(address, size, flags))
    }

    fn hipFree(address: u64) -> Status {
        allocator::free::<Hip>(address, || real::hipFree(address))
    }

    fn hipHostFree(address: u64) -> Status {
        allocator::free::<Hip>(address, || real::hipHostFree(address))
    }

    fn hipFreeHost(address: u64) -> Status {
        allocator::free::<Hip>(address, || real::hipFreeHost(address))
    }

    fn hipDeviceSetLimit(limit: u32, value: u64) -> Status {
        let status = real::hipDeviceSetLimit(limit, value);
        if status == SUCCESS && limit == LIMIT_MALLOC_HEAP_SIZE {
            with_session(|session| session.set_heap_limit(value));
        }
        status
    }
}

/// # Safety
/// When `call` succeeds, it has written the block's address to `address`.
unsafe fn allocate(
    address: *mut u64,
    size: u64,
    space: Space,
    call: impl Fn(u64) -> Status,
) -> Status {
    allocator::allocate::<Hip>(size, space, |size| match call(size) {
        // SAFETY: passed on from the caller.
        SUCCESS => Ok(unsafe { *address }),
        status => Err(status),
    })
}
