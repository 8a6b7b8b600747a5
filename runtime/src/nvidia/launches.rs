//! Every way to launch a kernel through the runtime API.

use cust::sys;
use hipsan_abi::finding::shape_token;
use hipsan_host::LaunchShape;

use super::driver::{Context, query};
use super::functions::{Function, Loaded};
use super::in_flight::{self, Flight, Stream};
use super::{Cuda, address_space, lifetime, refusals, wrap};
use crate::launches::{Kernel, Launch};
use crate::memory::unless_stopped;
use crate::process::with_session;
use crate::stack::{Stack, capture_stack};
use crate::vendor::{SUCCESS, Status, Vendor};

/// What the summary calls kernels that could not be looked up. They count as unchecked.
const UNKNOWN_KERNEL: &str = "(unknown kernel)";

mod real {
    use super::Status;

    crate::interpose::imports! {
        from crate::nvidia::CUDA_RUNTIME;
        fn cudaGetFuncBySymbol(function: *mut usize, symbol: usize) -> Status;
    }
}

#[repr(C)]
#[derive(Clone, Copy)]
pub(super) struct Dim3(pub(super) [u32; 3]);

/// How `cudaLaunchConfig_t` begins.
#[repr(C)]
struct Configuration {
    grid: Dim3,
    block: Dim3,
    shared_bytes: usize,
    stream: usize,
}

/// `cudaLaunchParams`
#[repr(C)]
struct OnOneDevice {
    symbol: usize,
    grid: Dim3,
    block: Dim3,
    arguments: usize,
    shared_bytes: usize,
    stream: usize,
}

/// One kernel that a call starts.
#[derive(Clone, Copy)]
pub(super) struct Dispatch {
    pub(super) function: Option<Function>,
    pub(super) shape: LaunchShape,
    /// The address of the program's array of pointers to the arguments, or zero.
    arguments: usize,
}

impl Dispatch {
    pub(super) const UNKNOWN: Self = Self::new(None, Dim3([0; 3]), Dim3([0; 3]));

    pub(super) const fn new(function: Option<Function>, grid: Dim3, block: Dim3) -> Self {
        let (Dim3(grid), Dim3(block)) = (grid, block);
        let shape = LaunchShape { grid, block };
        Self {
            function,
            shape,
            arguments: 0,
        }
    }

    /// # Safety
    /// `arguments` is what a launch of this kernel was given, and the result does not outlive it.
    unsafe fn with_arguments(self, arguments: usize) -> Self {
        Self { arguments, ..self }
    }

    fn copy_arguments(&self, kernel: &Kernel) -> Box<[u8]> {
        let mut block = vec![0; kernel.argument_bytes()];
        let pointers = self.arguments as *const *const u8;
        for (index, place) in kernel.parameters.iter().enumerate() {
            let Some(copy) = block.get_mut(place.start as usize..place.end as usize) else {
                continue;
            };
            // SAFETY: the array has a pointer for each parameter, to a value of its size.
            unsafe {
                if !pointers.is_null() && !(*pointers.add(index)).is_null() {
                    copy.copy_from_slice(std::slice::from_raw_parts(
                        *pointers.add(index),
                        copy.len(),
                    ));
                }
            }
        }
        block.into()
    }

    /// `symbol` is the address of the kernel's host stub.
    pub(super) fn of_symbol(symbol: usize, grid: Dim3, block: Dim3) -> Self {
        let mut function = 0;
        // SAFETY: CUDA only looks the address up, and the result has a place.
        let status = lifetime::observe(unsafe { real::cudaGetFuncBySymbol(&mut function, symbol) });
        if status != SUCCESS {
            Cuda::clear_error();
        }
        let function = (status == SUCCESS).then_some(Function(function));
        Self::new(function, grid, block)
    }
}

macro_rules! launchers {
    ($stream:path: $plain:ident, $cooperative:ident, $extended:ident, $by_handle:ident) => {
        wrap! {
            fn [$plain, $cooperative](
                symbol: usize, grid: Dim3, block: Dim3, arguments: usize, shared: usize, stream: usize
            ) |call| {
                let dispatch = Dispatch::of_symbol(symbol, grid, block);
                launch_one(dispatch.with_arguments(arguments), shared, $stream(stream), call)
            }
        }
        wrap! {
            fn [$extended](config: *const Configuration, symbol: usize, arguments: usize) |call| {
                let Some(&Configuration { grid, block, stream, .. }) = config.as_ref() else {
                    return call();
                };
                let dispatch = Dispatch::of_symbol(symbol, grid, block);
                launch(&[dispatch.with_arguments(arguments)], $stream(stream), call)
            }
        }
        // What the stubs of newer versions of nvcc call.
        wrap! {
            fn [$by_handle](
                kernel: usize, grid: Dim3, block: Dim3, arguments: usize, shared: usize, stream: usize
            ) |call| {
                let dispatch = Dispatch::new(Function::of_kernel(kernel), grid, block);
                launch_one(dispatch.with_arguments(arguments), shared, $stream(stream), call)
            }
        }
    };
}
launchers!(Stream::legacy:
    cudaLaunchKernel, cudaLaunchCooperativeKernel, cudaLaunchKernelExC, __cudaLaunchKernel);
launchers!(Stream::per_thread:
    cudaLaunchKernel_ptsz, cudaLaunchCooperativeKernel_ptsz, cudaLaunchKernelExC_ptsz,
    __cudaLaunchKernel_ptsz);

// Deprecated, and it does not say which devices it runs on.
wrap! {
    fn [cudaLaunchCooperativeKernelMultiDevice](all: *const OnOneDevice, count: u32, flags: u32) |call| {
        let stream = Stream::legacy(all.as_ref().map_or(0, |first| first.stream));
        launch(&vec![Dispatch::UNKNOWN; count as usize], stream, call)
    }
}

/// For the calls that the stub of a `<<<>>>` makes.
fn launch_one(
    dispatch: Dispatch,
    shared: usize,
    stream: Stream,
    call: impl FnOnce() -> Status,
) -> Status {
    let drops_status = refusals::take_stub();
    let status = launch(&[dispatch], stream, call);
    if drops_status && status != SUCCESS {
        refusals::note(&dispatch, shared, status);
    }
    status
}

/// Gets these kernels ready, has `call` start them, and counts them.
pub(super) fn launch(
    dispatches: &[Dispatch],
    stream: Stream,
    call: impl FnOnce() -> Status,
) -> Status {
    // A captured kernel runs, and is counted, when its graph is launched.
    if is_capturing(stream) {
        return lifetime::observe(call());
    }
    let context = Context::current();
    let loaded = context.map_or_else(
        || vec![None; dispatches.len()],
        |context| prepare(dispatches, context),
    );
    let flights = context.map_or_else(Vec::new, |context| {
        flights(dispatches, &loaded, context, stream)
    });
    let status = in_flight::start(&flights, call);
    // With CUDA_LAUNCH_BLOCKING, a kernel that ran and trapped fails its own launch.
    if status == SUCCESS || lifetime::is_kernel_error(status) {
        count(dispatches, loaded);
    }
    lifetime::observe(status)
}

fn is_capturing(stream: Stream) -> bool {
    // SAFETY: the program is about to use this stream, and the result has a place.
    let status = query::<u32>("look at a stream", |out| unsafe {
        sys::cuStreamIsCapturing(stream.0 as _, out.cast())
    });
    status.is_ok_and(|status| status != 0)
}

fn prepare(dispatches: &[Dispatch], context: Context) -> Vec<Option<Loaded>> {
    lifetime::begin();
    let loaded: Vec<_> = with_session(|session| {
        // If an earlier kernel has stopped the device, the launch itself will say so.
        unless_stopped(address_space::update(session))?;
        let load = |dispatch: &Dispatch| match dispatch.function {
            Some(function) => unless_stopped(function.load(session, context)),
            None => Ok(None),
        };
        let loaded: Vec<_> = dispatches.iter().map(load).collect::<anyhow::Result<_>>()?;
        for (dispatch, loaded) in dispatches.iter().zip(&loaded) {
            let Some(Loaded { kernel, .. }) = loaded else {
                continue;
            };
            let launch = Launch {
                arguments: dispatch.copy_arguments(kernel),
                kernel: kernel.clone(),
                shape: dispatch.shape,
                stack: Stack::default(),
            };
            session.remember_launch(
                shape_token(dispatch.shape.grid, dispatch.shape.block),
                launch,
            );
        }
        Ok(loaded)
    });
    loaded
        .iter()
        .flatten()
        .for_each(Loaded::make_room_for_frames);
    loaded
}

/// Those of the launches that a finding could come from.
fn flights(
    dispatches: &[Dispatch],
    loaded: &[Option<Loaded>],
    context: Context,
    stream: Stream,
) -> Vec<Flight> {
    let mut stack = None;
    let flight = |(dispatch, loaded): (&Dispatch, &Option<Loaded>)| {
        let LaunchShape { grid, block } = dispatch.shape;
        let kernel = match loaded {
            Some(Loaded { kernel, .. }) if kernel.module.is_none() => return None,
            Some(Loaded { kernel, .. }) => Some((kernel.symbol.clone(), grid, block)),
            None => None,
        };
        Some(Flight {
            context,
            stream,
            kernel,
            stack: stack.get_or_insert_with(capture_stack).clone(),
        })
    };
    dispatches.iter().zip(loaded).filter_map(flight).collect()
}

fn count(dispatches: &[Dispatch], loaded: Vec<Option<Loaded>>) {
    with_session(|session| {
        dispatches
            .iter()
            .zip(loaded)
            .try_for_each(|(dispatch, loaded)| {
                let launch = Launch {
                    kernel: loaded.map_or_else(
                        || session.kernel(None, UNKNOWN_KERNEL),
                        |loaded| loaded.kernel,
                    ),
                    arguments: Box::default(),
                    shape: dispatch.shape,
                    stack: Stack::default(),
                };
                // Findings are matched with launches by `in_flight`, so one token serves for all.
                session.launch(0, launch)
            })
    });
}
