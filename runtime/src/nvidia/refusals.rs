//! The `<<<>>>` launches that CUDA refuses, and the calls that tell a program so.

use std::cell::Cell;
use std::ffi::{CStr, c_char};

use cust::sys::{self, CUdevice_attribute as OfDevice, CUfunction_attribute as OfKernel};

use super::driver::query;
use super::functions::Function;
use super::launches::Dispatch;
use super::lifetime::observe;
use super::wrap;
use crate::launch_limits::Limits;
use crate::session::refusals::{self, Refusal};
use crate::stack::capture_stack;
use crate::vendor::Status;

mod real {
    use super::{Status, c_char};

    crate::interpose::imports! {
        from crate::nvidia::CUDA_RUNTIME;
        fn cudaGetErrorName(status: Status) -> *const c_char;
    }
}

thread_local! {
    /// The stub that the compiler makes for `<<<>>>` takes its configuration and launches at once.
    static IS_IN_STUB: Cell<bool> = const { Cell::new(false) };
}

wrap! {
    fn [__cudaPopCallConfiguration](grid: usize, block: usize, shared: usize, stream: usize) |call| {
        IS_IN_STUB.set(true);
        call()
    }
}

wrap! {
    fn [cudaGetLastError, cudaPeekAtLastError]() |call| {
        let status = observe(call());
        refusals::answered(status);
        status
    }
}

/// Whether the launch that is being made comes from a stub, which drops its status.
pub(super) fn take_stub() -> bool {
    IS_IN_STUB.take()
}

pub(super) fn note(dispatch: &Dispatch, dynamic_shared: usize, status: Status) {
    refusals::note(Refusal {
        status,
        // SAFETY: every status has a name, which is a literal.
        error: unsafe { CStr::from_ptr(real::cudaGetErrorName(status)) }
            .to_string_lossy()
            .into_owned(),
        symbol: dispatch.function.and_then(|function| function.name().ok()),
        shape: dispatch.shape,
        dynamic_shared: dynamic_shared as u64,
        limits: dispatch.function.map(limits).unwrap_or_default(),
        stack: capture_stack(),
    });
}

/// It asks the driver, which leaves the program's last error alone.
fn limits(function: Function) -> Limits {
    const ACTION: &str = "tell a limit";
    // SAFETY: the result has a place.
    let device = query(ACTION, |out| unsafe { sys::cuCtxGetDevice(out) }).ok();
    let of_device = |which| {
        let device = device?;
        // SAFETY: as above.
        let value = query(ACTION, |out| unsafe {
            sys::cuDeviceGetAttribute(out, which, device)
        });
        u64::try_from(value.ok()?).ok()
    };
    let of_kernel = |which| {
        // SAFETY: as above, and the program has just used the function.
        let value = query(ACTION, |out| unsafe {
            sys::cuFuncGetAttribute(out, which, function.0 as _)
        });
        u64::try_from(value.ok()?).ok()
    };
    let static_shared = of_kernel(OfKernel::CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES).unwrap_or(0);
    let dynamic_shared = of_kernel(OfKernel::CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES);
    Limits {
        threads_per_block: of_device(OfDevice::CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK),
        kernel_threads_per_block: of_kernel(OfKernel::CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK),
        block: [
            OfDevice::CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_X,
            OfDevice::CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_Y,
            OfDevice::CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_Z,
        ]
        .map(of_device),
        grid: [
            OfDevice::CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_X,
            OfDevice::CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_Y,
            OfDevice::CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_Z,
        ]
        .map(of_device),
        threads_per_axis: None,
        shared_per_block: dynamic_shared.map(|dynamic| dynamic + static_shared),
        static_shared,
    }
}
