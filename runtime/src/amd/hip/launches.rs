//! The launches that HIP refuses, which never reach HSA, and the calls that tell a program so.
//!
//! Every call of HIP 6 replaces the thread's last error. In HIP 7 only one that fails does.

use hip_sys::hiprt::hipDeviceAttribute_t as Attribute;
use hip_sys::hiprt::{dim3, hipFuncAttributes};
use hipsan_host::LaunchShape;

use super::order::{launching, meant};
use super::real::{self, LIBRARIES};
use super::{images, limits};
use crate::interpose::{Text, interpose};
use crate::launch_limits::Limits;
use crate::process::with_session;
use crate::refusals::{self, Refusal};
use crate::stack::capture_stack;
use crate::vendor::{SUCCESS, Status, Stream, outcome};

/// Whether the status of a launch reaches the program.
#[derive(Clone, Copy)]
enum Caller {
    Program,
    /// The stub that the compiler makes for `<<<>>>`, which drops it.
    Stub,
    /// The program, or HIP's inline function of this name, which drops it.
    ProgramOr(&'static str),
}

interpose! {
    from LIBRARIES, giving Status;

    fn [__hipPushCallConfiguration](grid: dim3, block: dim3, shared: u64, stream: Stream) |call| {
        refusals::report_if_replaced(peek_at_last_error);
        call()
    };

    fn [__hipPopCallConfiguration](grid: u64, block: u64, shared: u64, stream: u64) |call| {
        refusals::enter_stub();
        call()
    };

    fn [hipLaunchKernel, hipLaunchKernel_spt](
        stub: u64, grid: dim3, block: dim3, arguments: u64, shared: u64, stream: Stream
    ) |call| {
        let caller = if refusals::take_stub() { Caller::Stub } else { Caller::Program };
        let request = Request { stub, grid, block, shared, stream };
        launching(meant(CALLED, stream), [0; 2], || request.make(caller, call))
    };

    fn [hipExtLaunchKernel](
        stub: u64, grid: dim3, block: dim3, arguments: u64, shared: u64, stream: Stream,
        start: u64, stop: u64, flags: i32
    ) |call| {
        refusals::report_if_replaced(peek_at_last_error);
        let request = Request { stub, grid, block, shared, stream };
        launching(stream, [start, stop], || request.make(Caller::ProgramOr("hipExtLaunchKernelGGL"), call))
    };

    fn [hipGetLastError, hipPeekAtLastError]() |call| {
        let status = call();
        refusals::answered(status);
        status
    };

    /// It gives the last call's status, also in HIP 7.
    fn [hipExtGetLastError]() |call| {
        let status = call();
        refusals::forgive_if(status);
        status
    };
}

#[allow(unsafe_code, reason = "calls HIP")]
fn peek_at_last_error() -> Status {
    // SAFETY: it takes no arguments.
    unsafe { real::hipPeekAtLastError() }
}

struct Request {
    /// The address of the kernel's stub.
    stub: u64,
    grid: dim3,
    block: dim3,
    shared: u64,
    stream: Stream,
}

#[allow(unsafe_code, reason = "calls HIP")]
impl Request {
    fn make(&self, caller: Caller, call: impl Fn() -> Status) -> Status {
        limits::raise_stack_once();
        let status = images::refusal_ahead(self.stub).unwrap_or_else(&call);
        if status == SUCCESS || images::report_lack_of_code(self.stub, status) {
            return status;
        }
        let stack = capture_stack();
        let is_dropped = match caller {
            Caller::Program => false,
            Caller::Stub => true,
            Caller::ProgramOr(name) => {
                with_session(|session| Ok(session.is_called_by(&stack, name)))
            }
        };
        if !is_dropped {
            return status;
        }
        // SAFETY: HIP only looks the stub up, and keeps the name while the kernel is registered.
        let symbol =
            unsafe { Text::new(real::hipKernelNameRefByPtr(self.stub, self.stream)) }.read();
        let limits = self.limits();
        // Asking for the limits has replaced the last error. Being refused again puts it back.
        let status = call();
        if status != SUCCESS {
            refusals::note(Refusal {
                status,
                // SAFETY: the name is a literal.
                error: unsafe { Text::new(real::hipGetErrorName(status)) }
                    .read()
                    .unwrap_or_default(),
                symbol,
                shape: LaunchShape {
                    grid: [self.grid.x, self.grid.y, self.grid.z],
                    block: [self.block.x, self.block.y, self.block.z],
                },
                dynamic_shared: self.shared,
                limits,
                stack,
            });
        }
        status
    }

    fn limits(&self) -> Limits {
        let mut kernel = hipFuncAttributes::default();
        // SAFETY: HIP checks the stream and the stub, and the result has a place.
        let (device, status) = unsafe {
            (
                real::hipGetStreamDeviceId(self.stream),
                real::hipFuncGetAttributes(&mut kernel, self.stub),
            )
        };
        let of_device = |attribute: Attribute| {
            let mut value = 0;
            // SAFETY: the result has a place.
            let status =
                unsafe { real::hipDeviceGetAttribute(&mut value, attribute as u32, device) };
            outcome(status, || u64::from(value)).ok()
        };
        Limits {
            threads_per_block: of_device(Attribute::hipDeviceAttributeMaxThreadsPerBlock),
            kernel_threads_per_block: outcome(status, || kernel.maxThreadsPerBlock as u64).ok(),
            block: [
                Attribute::hipDeviceAttributeMaxBlockDimX,
                Attribute::hipDeviceAttributeMaxBlockDimY,
                Attribute::hipDeviceAttributeMaxBlockDimZ,
            ]
            .map(of_device),
            grid: [
                Attribute::hipDeviceAttributeMaxGridDimX,
                Attribute::hipDeviceAttributeMaxGridDimY,
                Attribute::hipDeviceAttributeMaxGridDimZ,
            ]
            .map(of_device),
            // A dispatch packet counts threads, in 32 bits.
            threads_per_axis: Some(u32::MAX.into()),
            shared_per_block: of_device(Attribute::hipDeviceAttributeMaxSharedMemoryPerBlock),
            static_shared: kernel.sharedSizeBytes as u64,
        }
    }
}
