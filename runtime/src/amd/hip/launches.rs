//! The launches that HIP refuses, which never reach HSA, and the calls that tell a program so.
//!
//! Every call of HIP 6 replaces the thread's last error. In HIP 7 only one that fails does.

use std::cell::Cell;
use std::ffi::{CStr, c_char};

use hipsan_host::LaunchShape;

use super::{images, real, stack_limit};
use crate::launch_limits::Limits;
use crate::process::with_session;
use crate::session::refusals::{self, Refusal};
use crate::stack::capture_stack;
use crate::vendor::{SUCCESS, Status, Stream, outcome};

// Of `hipDeviceAttribute_t`. The dimensions along y and z follow that along x.
const MAX_BLOCK_X: u32 = 26;
const MAX_GRID_X: u32 = 29;
const MAX_THREADS_PER_BLOCK: u32 = 56;
const MAX_SHARED_PER_BLOCK: u32 = 74;

#[repr(C)]
#[derive(Clone, Copy)]
struct Dim3([u32; 3]);

/// `hipFuncAttributes`
#[repr(C)]
#[derive(Default)]
pub(crate) struct KernelAttributes {
    before: [u32; 7],
    max_threads_per_block: u32,
    between: [u32; 4],
    static_shared: u64,
}

/// Whether the status of a launch reaches the program.
#[derive(Clone, Copy)]
enum Caller {
    Program,
    /// The stub that the compiler makes for `<<<>>>`, which drops it.
    Stub,
    /// The program, or HIP's inline function of this name, which drops it.
    ProgramOr(&'static str),
}

thread_local! {
    /// A stub takes its configuration and launches at once.
    static NEXT_CALLER: Cell<Caller> = const { Cell::new(Caller::Program) };
}

hooks! {
    fn [__hipPushCallConfiguration](grid: Dim3, block: Dim3, shared: u64, stream: Stream) |real| {
        refusals::report_if_replaced(|| real::hipPeekAtLastError());
        real(grid, block, shared, stream)
    }

    fn [__hipPopCallConfiguration](grid: u64, block: u64, shared: u64, stream: u64) |real| {
        NEXT_CALLER.set(Caller::Stub);
        real(grid, block, shared, stream)
    }

    fn [hipLaunchKernel, hipLaunchKernel_spt](
        stub: u64, grid: Dim3, block: Dim3, arguments: u64, shared: u64, stream: Stream
    ) |real| {
        let request = Request { stub, grid, block, shared, stream };
        request.make(NEXT_CALLER.replace(Caller::Program), || real(stub, grid, block, arguments, shared, stream))
    }

    fn [hipExtLaunchKernel](
        stub: u64, grid: Dim3, block: Dim3, arguments: u64, shared: u64, stream: Stream,
        start: u64, stop: u64, flags: i32
    ) |real| {
        refusals::report_if_replaced(|| real::hipPeekAtLastError());
        let call = || real(stub, grid, block, arguments, shared, stream, start, stop, flags);
        Request { stub, grid, block, shared, stream }.make(Caller::ProgramOr("hipExtLaunchKernelGGL"), call)
    }

    fn [hipGetLastError, hipPeekAtLastError]() |real| {
        let status = real();
        refusals::answered(status);
        status
    }

    /// It gives the last call's status, also in HIP 7.
    fn [hipExtGetLastError]() |real| {
        let status = real();
        refusals::forgive_if(status);
        status
    }
}

struct Request {
    /// The address of the kernel's stub.
    stub: u64,
    grid: Dim3,
    block: Dim3,
    shared: u64,
    stream: Stream,
}

impl Request {
    fn make(&self, caller: Caller, call: impl Fn() -> Status) -> Status {
        stack_limit::raise_once();
        let status = call();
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
        let symbol = unsafe { text(real::hipKernelNameRefByPtr(self.stub, self.stream)) };
        let limits = self.limits();
        // Asking for the limits has replaced the last error. Being refused again puts it back.
        let status = call();
        if status != SUCCESS {
            refusals::note(Refusal {
                status,
                // SAFETY: the name is a literal.
                error: unsafe { text(real::hipGetErrorName(status)) }.unwrap_or_default(),
                symbol,
                shape: LaunchShape {
                    grid: self.grid.0,
                    block: self.block.0,
                },
                dynamic_shared: self.shared,
                limits,
                stack,
            });
        }
        status
    }

    fn limits(&self) -> Limits {
        let mut kernel = KernelAttributes::default();
        // SAFETY: HIP checks the stream and the stub, and the result has a place.
        let (device, status) = unsafe {
            (
                real::hipGetStreamDeviceId(self.stream),
                real::hipFuncGetAttributes(&mut kernel, self.stub),
            )
        };
        let of_device = |attribute| {
            let mut value = 0;
            // SAFETY: the result has a place.
            let status = unsafe { real::hipDeviceGetAttribute(&mut value, attribute, device) };
            outcome(status, || u64::from(value)).ok()
        };
        Limits {
            threads_per_block: of_device(MAX_THREADS_PER_BLOCK),
            kernel_threads_per_block: outcome(status, || kernel.max_threads_per_block.into()).ok(),
            block: [0, 1, 2].map(|axis| of_device(MAX_BLOCK_X + axis)),
            grid: [0, 1, 2].map(|axis| of_device(MAX_GRID_X + axis)),
            // A dispatch packet counts threads, in 32 bits.
            threads_per_axis: Some(u32::MAX.into()),
            shared_per_block: of_device(MAX_SHARED_PER_BLOCK),
            static_shared: kernel.static_shared,
        }
    }
}

/// # Safety
/// The pointer is null, or to a C string.
unsafe fn text(pointer: *const c_char) -> Option<String> {
    // SAFETY: passed on from the caller.
    let text = (!pointer.is_null()).then(|| unsafe { CStr::from_ptr(pointer) })?;
    Some(text.to_string_lossy().into_owned())
}
