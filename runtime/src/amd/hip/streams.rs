//! The calls that matter only for the order of work: streams, events, host functions, and the launches
//! that nothing else needs to see before their packets.

use std::cell::Cell;
use std::ffi::c_void;

use hip_sys::hiprt::{dim3, hipStreamNonBlocking};

use super::order::{self, Wait, launching, meant, running, unfollowed, with_ordering};
use super::real::LIBRARIES;
use crate::amd::races;
use crate::interpose::{In, Out, interpose};
use crate::ordering::Clock;
use crate::process::with_registry;
use crate::vendor::{SUCCESS, Status, Stream, on_success};

thread_local! {
    /// That of the last `hipConfigureCall`.
    static CONFIGURED: Cell<Stream> = const { Cell::new(0) };
}

/// The start of `hipLaunchConfig_t`, and of `HIP_LAUNCH_CONFIG`.
#[repr(C)]
#[derive(Clone, Copy)]
struct Configuration {
    shape_and_shared_bytes: [u32; 8],
    stream: Stream,
}

impl Configuration {
    fn stream(given: In<Self>) -> Stream {
        given.read().map_or(0, |it| it.stream)
    }
}

fn created(status: Status, stream: Out<Stream>, flags: u32) -> Status {
    if status == SUCCESS && races::is_on() {
        let id = order::identify(stream.get());
        with_ordering(|it| it.streams.create(id, flags & hipStreamNonBlocking == 0));
    }
    status
}

fn recording(event: u64, stream: Stream, call: impl FnOnce() -> Status) -> Status {
    let is_exported = races::is_on() && with_registry(|it| it.amd.exported_events.contains(&event));
    let (handle, stream) = (stream, running(stream));
    let status = if is_exported {
        signalling(handle, call)
    } else {
        call()
    };
    on_success(status, || {
        if let Some(stream) = stream {
            with_ordering(|it| it.streams.record(event, stream));
        }
    })
}

/// For a call after which another process or API may hear how far the stream has come.
fn signalling(stream: Stream, call: impl FnOnce() -> Status) -> Status {
    if let Some(stream) = running(stream) {
        with_ordering(|it| {
            let clock = it.streams.advance(stream, &Clock::default());
            it.publish(&clock);
        });
    }
    call()
}

type HostFunction = unsafe extern "C" fn(*mut c_void);
type Callback = unsafe extern "C" fn(Stream, Status, *mut c_void);

/// A function of the program's that a stream is to call. It may tell any thread that it has been.
struct Called<F> {
    function: F,
    data: *mut c_void,
    after: Clock,
}

#[allow(unsafe_code, reason = "hands a box to HIP and takes it back")]
impl<F> Called<F> {
    /// `call` queues the function that takes the data which it is given. `None` if nothing is followed.
    fn queue(
        stream: Stream,
        function: Option<F>,
        data: *mut c_void,
        call: impl FnOnce(*mut c_void) -> Status,
    ) -> Option<Status> {
        let (function, stream) = (function?, running(stream)?);
        let after = with_ordering(|it| it.streams.advance(stream, &Clock::default()));
        let own = Box::into_raw(Box::new(Self {
            function,
            data,
            after,
        }));
        let status = call(own.cast());
        match status {
            SUCCESS => races::host::await_callback(),
            // SAFETY: HIP has refused it.
            _ => drop(unsafe { Box::from_raw(own) }),
        }
        Some(status)
    }

    /// # Safety
    /// It is the data that [`Self::queue`] has given out, and is taken once.
    unsafe fn arrive(own: *mut c_void) -> Self {
        // SAFETY: passed on from the caller.
        let own = *unsafe { Box::from_raw(own.cast::<Self>()) };
        order::host_knows(&own.after, Wait::Query);
        own
    }
}

#[allow(unsafe_code, reason = "is called from C")]
unsafe extern "C" fn run_function(own: *mut c_void) {
    // SAFETY: HIP calls it once, with the data that was queued with it.
    unsafe {
        let own = Called::<HostFunction>::arrive(own);
        (own.function)(own.data)
    }
}

#[allow(unsafe_code, reason = "is called from C")]
unsafe extern "C" fn run_callback(stream: Stream, status: Status, own: *mut c_void) {
    // SAFETY: as above.
    unsafe {
        let own = Called::<Callback>::arrive(own);
        (own.function)(stream, status, own.data)
    }
}

interpose! {
    from LIBRARIES, giving Status;

    fn [hipStreamCreate](stream: Out<Stream>) |call| created(call(), stream, 0);

    fn [hipStreamCreateWithFlags](stream: Out<Stream>, flags: u32) |call| created(call(), stream, flags);

    fn [hipStreamCreateWithPriority](stream: Out<Stream>, flags: u32, priority: i32) |call| created(call(), stream, flags);

    fn [hipExtStreamCreateWithCUMask](stream: Out<Stream>, words: u32, mask: u64) |call| created(call(), stream, 0);

    fn [hipEventRecord, hipEventRecord_spt](event: u64, stream: Stream) |call| recording(event, meant(CALLED, stream), call);

    fn [hipEventRecordWithFlags](event: u64, stream: Stream, flags: u32) |call| recording(event, stream, call);

    fn [hipStreamWaitEvent, hipStreamWaitEvent_spt](stream: Stream, event: u64, flags: u32) |call| {
        let stream = running(meant(CALLED, stream));
        on_success(call(), || {
            if let Some(stream) = stream {
                with_ordering(|it| it.streams.advance(stream, &it.streams.of_event(event)));
            }
        })
    };

    fn [hipEventDestroy](event: u64) |call| {
        if races::is_on() {
            with_ordering(|it| it.streams.events.remove(&event));
            with_registry(|it| it.amd.exported_events.remove(&event));
        }
        call()
    };

    fn [hipIpcGetEventHandle](handle: u64, event: u64) |call| {
        if races::is_on() {
            with_registry(|it| it.amd.exported_events.insert(event));
        }
        call()
    };

    fn [hipSignalExternalSemaphoresAsync](semaphores: u64, parameters: u64, count: u32, stream: Stream) |call| {
        signalling(stream, call)
    };

    #[allow(unsafe_code, reason = "calls HIP")]
    fn [hipLaunchHostFunc, hipLaunchHostFunc_spt](stream: Stream, function: Option<HostFunction>, data: *mut c_void) |call, real| {
        // SAFETY: our function calls the program's with its data.
        let queue = |own| unsafe { real(stream, Some(run_function), own) };
        Called::queue(meant(CALLED, stream), function, data, queue).unwrap_or_else(call)
    };

    #[allow(unsafe_code, reason = "calls HIP")]
    fn [hipStreamAddCallback, hipStreamAddCallback_spt](
        stream: Stream, function: Option<Callback>, data: *mut c_void, flags: u32
    ) |call, real| {
        // SAFETY: as above.
        let queue = |own| unsafe { real(stream, Some(run_callback), own, flags) };
        Called::queue(meant(CALLED, stream), function, data, queue).unwrap_or_else(call)
    };

    fn [hipModuleLaunchKernel](
        function: u64, x: u32, y: u32, z: u32, width: u32, height: u32, depth: u32, shared: u32,
        stream: Stream, arguments: u64, extra: u64
    ) |call| launching(stream, [0; 2], call);

    fn [hipModuleLaunchCooperativeKernel](
        function: u64, x: u32, y: u32, z: u32, width: u32, height: u32, depth: u32, shared: u32,
        stream: Stream, arguments: u64
    ) |call| launching(stream, [0; 2], call);

    fn [
        hipExtModuleLaunchKernel,
        _Z24hipExtModuleLaunchKernelP18ihipModuleSymbol_tjjjjjjmP12ihipStream_tPPvS4_P11ihipEvent_tS6_j,
    ](
        function: u64, x: u32, y: u32, z: u32, width: u32, height: u32, depth: u32, shared: u64,
        stream: Stream, arguments: u64, extra: u64, start: u64, stop: u64, flags: u32
    ) |call| launching(stream, [start, stop], call);

    fn [
        hipHccModuleLaunchKernel,
        _Z24hipHccModuleLaunchKernelP18ihipModuleSymbol_tjjjjjjmP12ihipStream_tPPvS4_P11ihipEvent_tS6_,
    ](
        function: u64, x: u32, y: u32, z: u32, width: u32, height: u32, depth: u32, shared: u64,
        stream: Stream, arguments: u64, extra: u64, start: u64, stop: u64
    ) |call| launching(stream, [start, stop], call);

    fn [hipLaunchCooperativeKernel, hipLaunchCooperativeKernel_spt](
        stub: u64, grid: dim3, block: dim3, arguments: u64, shared: u32, stream: Stream
    ) |call| launching(meant(CALLED, stream), [0; 2], call);

    fn [hipLaunchKernelExC](configuration: In<Configuration>, stub: u64, arguments: u64) |call| {
        launching(Configuration::stream(configuration), [0; 2], call)
    };

    fn [hipDrvLaunchKernelEx](configuration: In<Configuration>, function: u64, arguments: u64, extra: u64) |call| {
        launching(Configuration::stream(configuration), [0; 2], call)
    };

    fn [hipConfigureCall](grid: dim3, block: dim3, shared: u64, stream: Stream) |call| {
        CONFIGURED.set(stream);
        call()
    };

    fn [hipLaunchByPtr](stub: u64) |call| launching(CONFIGURED.get(), [0; 2], call);

    fn [
        hipExtLaunchMultiKernelMultiDevice, hipLaunchCooperativeKernelMultiDevice,
        hipModuleLaunchCooperativeKernelMultiDevice,
    ](launches: u64, count: u32, flags: u32) |call| unfollowed(call);

    fn [hipStreamBatchMemOp](stream: Stream, count: u32, operations: u64, flags: u32) |call| unfollowed(call);

    fn [hipIpcCloseMemHandle, hipFreeArray, hipFreeMipmappedArray, hipHostUnregister](address: u64) |call| {
        order::releasing(address, call)
    };
}

interpose! {
    from LIBRARIES, giving ();

    fn [__hipRegisterManagedVar](binary: u64, address: Out<u64>, value: u64, name: u64, size: u64, alignment: u32) |call| {
        call();
        if let start @ 1.. = address.get() {
            with_registry(|it| it.amd.managed_variables.push((binary, start..start.saturating_add(size))));
        }
    };
}
