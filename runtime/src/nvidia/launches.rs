//! Every way to launch a kernel through the runtime API.

use hipsan_abi::finding::shape_token;
use hipsan_host::LaunchShape;

use super::errors::{is_kernel_error, observe};
use super::real::{self, LIBRARIES};
use super::vendor::Cuda;
use super::{address_space, functions, in_flight, lifetime, neighbours, refusals};
use crate::cuda::{Context, Dim3, Dispatch, KernelHandle, Stream};
use crate::interpose::{In, interpose};
use crate::launches::{Kernel, Launch};
use crate::memory::unless_stopped;
use crate::process::with_session;
use crate::refusals::take_stub;
use crate::registry::nvidia::{Flight, GraphNode, Loaded};
use crate::stack::{Stack, capture_stack};
use crate::vendor::{SUCCESS, Status, Vendor};

/// What the summary calls kernels that could not be looked up. They count as unchecked.
const UNKNOWN_KERNEL: &str = "(unknown kernel)";

/// How `cudaLaunchConfig_t` begins.
#[repr(C)]
#[derive(Clone, Copy)]
struct Configuration {
    grid: Dim3,
    block: Dim3,
    shared_bytes: usize,
    stream: Stream,
}

/// `cudaLaunchParams`
#[repr(C)]
#[derive(Clone, Copy)]
struct OnOneDevice {
    symbol: usize,
    grid: Dim3,
    block: Dim3,
    arguments: usize,
    shared_bytes: usize,
    stream: Stream,
}

/// The program's array of pointers to a launch's arguments.
#[repr(transparent)]
#[derive(Clone, Copy)]
pub(super) struct Arguments<'call>(In<'call, In<'call, u8>>);

impl Arguments<'_> {
    pub(super) const NONE: Self = Self(In::NULL);

    /// # Safety
    /// The address is zero, or that of such an array, which outlasts the result.
    #[allow(unsafe_code, reason = "follows the driver's pointer")]
    pub(super) unsafe fn at(address: usize) -> Self {
        // SAFETY: passed on from the caller, and the type is a transparent pointer.
        unsafe { std::mem::transmute(address as *const u8) }
    }

    /// As the kernel's parameters lay them out. What is not known is zero.
    ///
    /// # Safety
    /// They are the arguments of this kernel.
    #[allow(unsafe_code, reason = "reads the launch's arguments")]
    pub(super) unsafe fn copy(self, kernel: &Kernel) -> Box<[u8]> {
        let mut block = vec![0; kernel.argument_bytes()];
        // SAFETY: the array has a pointer for each parameter.
        let pointers = unsafe { self.0.read_all(kernel.parameters.len()) };
        for (place, pointer) in kernel.parameters.iter().zip(pointers) {
            if let Some(copy) = block.get_mut(place.start as usize..place.end as usize) {
                // SAFETY: the value has its parameter's size.
                let value = unsafe { pointer.read_all(copy.len()) };
                copy[..value.len()].copy_from_slice(&value);
            }
        }
        block.into()
    }
}

/// Where the arguments of a launch's kernels are.
#[derive(Clone, Copy)]
pub(super) enum Given<'call> {
    /// They are those of the only kernel, or none.
    InCall(Arguments<'call>),
    InNodes(&'call [GraphNode]),
}

/// `symbol` is the address of the kernel's host stub.
pub(super) fn dispatch_of_symbol(symbol: usize, grid: Dim3, block: Dim3) -> Dispatch {
    let mut function = None;
    #[allow(unsafe_code, reason = "calls CUDA")]
    // SAFETY: CUDA only looks the address up, and the result has a place.
    let status = observe(unsafe { real::cudaGetFuncBySymbol(&mut function, symbol) });
    if status != SUCCESS {
        Cuda::clear_error();
    }
    Dispatch::new(function.filter(|_| status == SUCCESS), grid, block)
}

macro_rules! launchers {
    ($or_default:ident: $plain:ident, $cooperative:ident, $extended:ident, $by_handle:ident) => {
        interpose! {
            from LIBRARIES, giving Status;

            fn [$plain, $cooperative](
                symbol: usize, grid: Dim3, block: Dim3, arguments: Arguments, shared: usize, stream: Stream
            ) |call| {
                launch_one(dispatch_of_symbol(symbol, grid, block), arguments, shared, stream.$or_default(), call)
            };

            fn [$extended](config: In<Configuration>, symbol: usize, arguments: Arguments) |call| {
                let Some(Configuration { grid, block, stream, .. }) = config.read() else {
                    return call();
                };
                launch(&[dispatch_of_symbol(symbol, grid, block)], Given::InCall(arguments), stream.$or_default(), call)
            };

            /// What the stubs of newer versions of nvcc call.
            fn [$by_handle](
                kernel: KernelHandle, grid: Dim3, block: Dim3, arguments: Arguments, shared: usize, stream: Stream
            ) |call| {
                launch_one(Dispatch::new(kernel.function(), grid, block), arguments, shared, stream.$or_default(), call)
            };
        }
    };
}
launchers!(or_legacy:
    cudaLaunchKernel, cudaLaunchCooperativeKernel, cudaLaunchKernelExC, __cudaLaunchKernel);
launchers!(or_per_thread:
    cudaLaunchKernel_ptsz, cudaLaunchCooperativeKernel_ptsz, cudaLaunchKernelExC_ptsz,
    __cudaLaunchKernel_ptsz);

interpose! {
    from LIBRARIES, giving Status;

    /// Deprecated, and it does not say which devices it runs on.
    fn [cudaLaunchCooperativeKernelMultiDevice](all: In<OnOneDevice>, count: u32, flags: u32) |call| {
        let stream = all.read().map(|first| first.stream).unwrap_or_default();
        launch(&vec![Dispatch::UNKNOWN; count as usize], Given::InCall(Arguments::NONE), stream.or_legacy(), call)
    };
}

/// For the calls that the stub of a `<<<>>>` makes.
fn launch_one(
    dispatch: Dispatch,
    arguments: Arguments,
    shared: usize,
    stream: Stream,
    call: impl FnOnce() -> Status,
) -> Status {
    let drops_status = take_stub();
    let status = launch(&[dispatch], Given::InCall(arguments), stream, call);
    if drops_status && status != SUCCESS {
        refusals::note(&dispatch, shared, status);
    }
    status
}

/// Gets these kernels ready, has `call` start them, and counts them.
pub(super) fn launch(
    dispatches: &[Dispatch],
    given: Given,
    stream: Stream,
    call: impl FnOnce() -> Status,
) -> Status {
    // A captured kernel runs, and is counted, when its graph is launched.
    if stream.is_capturing() {
        return observe(call());
    }
    let context = Context::current();
    let loaded = context.map_or_else(
        || vec![None; dispatches.len()],
        |context| prepare(dispatches, given, context, stream),
    );
    let flights = context.map_or_else(Vec::new, |context| {
        flights(dispatches, &loaded, context, stream)
    });
    let status = in_flight::start(&flights, call);
    // With CUDA_LAUNCH_BLOCKING, a kernel that ran and trapped fails its own launch.
    if status == SUCCESS || is_kernel_error(status) {
        count(dispatches, loaded);
    }
    observe(status)
}

fn prepare(
    dispatches: &[Dispatch],
    given: Given,
    context: Context,
    stream: Stream,
) -> Vec<Option<Loaded>> {
    lifetime::begin();
    let reader = in_flight::next_reader(context, stream);
    let loaded: Vec<_> = with_session(|session| {
        // If an earlier kernel has stopped the device, the launch itself will say so.
        unless_stopped(address_space::update(session))?;
        let load = |dispatch: &Dispatch| match dispatch.function {
            Some(function) => unless_stopped(functions::load(session, function, context)),
            None => Ok(None),
        };
        let loaded: Vec<_> = dispatches.iter().map(load).collect::<anyhow::Result<_>>()?;
        for (index, (dispatch, loaded)) in dispatches.iter().zip(&loaded).enumerate() {
            let Some(Loaded { kernel, .. }) = loaded else {
                continue;
            };
            let arguments = match given {
                #[allow(unsafe_code, reason = "reads the launch's arguments")]
                // SAFETY: they come from the call that named the kernel.
                Given::InCall(arguments) => unsafe { arguments.copy(kernel) },
                Given::InNodes(nodes) => {
                    nodes[index].arguments.as_deref().unwrap_or_default().into()
                }
            };
            unless_stopped(neighbours::note(session, kernel.pointers(&arguments)))?;
            unless_stopped(session.file_answers(kernel, &arguments, reader))?;
            let launch = Launch {
                arguments,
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
        .for_each(functions::make_room_for_frames);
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
