//! HIP's allocators.
#![allow(unsafe_code, reason = "repeats the program's calls with other sizes")]

use hip_sys::hiprt::{hipExtent, hipMallocSignalMemory, hipPitchedPtr};
use hipsan_host::Space;

use super::layouts::{AllocationNode, GraphNode, spans_of};
use super::order;
use super::ordered_copies::Transfer;
use super::real::{self, LIBRARIES};
use super::vendor::Hip;
use super::waits::through_hsa;
use crate::allocator::{self, stream_ordered};
use crate::amd::emulator::waiting;
use crate::amd::mappings::{Purpose, with_purpose};
use crate::amd::races;
use crate::amd::virtual_memory::add_graph_block;
use crate::copies;
use crate::interpose::{Out, interpose};
use crate::objects::{Block, Source};
use crate::ordering::Usage;
use crate::process::with_registry;
use crate::vendor::{SUCCESS, Status, Stream, Vendor, on_success, outcome};

const MORE_THAN_ANY_DEVICE: u64 = 1 << 60;

interpose! {
    from LIBRARIES, giving Status;

    fn [hipMalloc](address: Out<u64>, size: u64) |_, real| {
        // SAFETY: only the size differs.
        allocate(address, size, direct(Space::Device), |size| unsafe { real(address, size) })
    };

    fn [hipExtMallocWithFlags](address: Out<u64>, size: u64, flags: u32) |call, real| {
        // A signal has one legal size.
        if flags == hipMallocSignalMemory {
            return call();
        }
        // SAFETY: only the size differs.
        let status = allocate(address, size, direct(Space::Device), |size| unsafe { real(address, size, flags) });
        if status == SUCCESS && flags != 0 && races::is_on() {
            with_registry(|it| it.amd.fine_grained.insert(address.get()));
        }
        status
    };

    fn [hipMallocManaged](address: Out<u64>, size: u64, flags: u32) |_, real| {
        // SAFETY: only the size differs.
        allocate(address, size, direct(Space::Managed), |size| unsafe { real(address, size, flags) })
    };

    fn [hipHostMalloc, hipHostAlloc](address: Out<u64>, size: u64, flags: u32) |_, real| {
        // SAFETY: only the size differs.
        allocate(address, size, direct(Space::Pinned), |size| unsafe { real(address, size, flags) })
    };

    fn [hipMallocHost, hipMemAllocHost](address: Out<u64>, size: u64) |_, real| {
        // SAFETY: only the size differs.
        allocate(address, size, direct(Space::Pinned), |size| unsafe { real(address, size) })
    };

    fn [hipMallocPitch](address: Out<u64>, pitch: Out<u64>, width: u64, height: u64) |_, real| {
        // SAFETY: only the height differs.
        let call = |height| unsafe { real(address, pitch, width, height) };
        allocate_rows([width, height], call, || (address.get(), pitch.get()))
    };

    fn [hipMemAllocPitch](address: Out<u64>, pitch: Out<u64>, width: u64, height: u64, element: u32) |_, real| {
        // SAFETY: only the height differs.
        let call = |height| unsafe { real(address, pitch, width, height, element) };
        allocate_rows([width, height], call, || (address.get(), pitch.get()))
    };

    fn [hipMalloc3D](memory: Out<hipPitchedPtr>, extent: hipExtent) |_, real| {
        // SAFETY: only the depth differs.
        let call = |depth| unsafe { real(memory, hipExtent { depth: depth as usize, ..extent }) };
        let result = || (memory.get().ptr as u64, (memory.get().pitch * extent.height) as u64);
        let slice = extent.width.saturating_mul(extent.height);
        allocate_rows([slice as u64, extent.depth as u64], call, result)
    };

    fn [hipFree, hipHostFree, hipFreeHost](address: u64) |call| {
        with_registry(|it| it.amd.pools.freeing(address));
        order::releasing(address, || waiting(|| allocator::free::<Hip>(address, call)))
    };

    fn [hipMallocAsync](address: Out<u64>, size: u64, stream: Stream) |_, real| {
        // SAFETY: only the size differs.
        allocate_on((CALLED, stream), None, address, size, |size| unsafe { real(address, size, stream) })
    };

    fn [hipMallocFromPoolAsync](address: Out<u64>, size: u64, pool: u64, stream: Stream) |_, real| {
        // SAFETY: only the size differs.
        allocate_on((CALLED, stream), Some(pool), address, size, |size| unsafe { real(address, size, pool, stream) })
    };

    fn [hipFreeAsync](address: u64, stream: Stream) |call| {
        with_registry(|it| it.amd.pools.freeing(address));
        let free = || stream_ordered::free_on::<Hip>(stream, address, call);
        match order::running(stream).map(|_| order::pooled_block(address)) {
            None => free(),
            Some(None) => order::releasing(address, free),
            Some(block) => order::in_stream((CALLED, Usage::Free), stream, free, || block),
        }
    };

    fn [hipGraphAddMemAllocNode](node: u64, graph: u64, after: u64, count: u64, allocation: Out<AllocationNode>) |call| {
        on_success(call(), || add_node(allocation.read()))
    };

    fn [hipGraphAddNode](node: Out<u64>, graph: u64, after: u64, count: u64, parameters: Out<GraphNode>) |call| {
        let spans = &spans_of(parameters.read());
        on_success(copies::checked(spans, || true, call), || {
            Transfer { name: CALLED, spans }.keep_for(node.get());
            add_node(parameters.read().and_then(|it| it.allocation()))
        })
    };

    fn [hipHostRegister](address: u64, size: u64, flags: u32) |call| {
        on_success(with_purpose(Purpose::Requested, call), || {
            if races::is_on() {
                races::host::add_host_memory(address..address.saturating_add(size));
            }
        })
    };

    fn [hipMemCreate](handle: u64, size: u64, properties: u64, flags: u64) |call| {
        allocator::with_all_memory::<Hip, ()>(|| outcome(call(), || ())).err().unwrap_or(SUCCESS)
    };

    fn [hipMemMap](address: u64, size: u64, offset: u64, handle: u64, flags: u64) |call| {
        with_purpose(Purpose::Requested, call)
    };
}

/// Makes a call whose memory will get an exact object.
fn followed(call: impl FnOnce() -> Status) -> Status {
    through_hsa(with_purpose(Purpose::Followed, call))
}

fn direct(space: Space) -> impl FnOnce() -> Block {
    move || Block::new(Source::Direct, space, Hip::current_device())
}

fn add_node(node: Option<AllocationNode>) {
    if let Some(node) = node.filter(|node| node.address != 0) {
        add_graph_block(node.address, node.size, node.pool.device);
    }
}

fn allocate(
    address: Out<u64>,
    size: u64,
    block: impl FnOnce() -> Block,
    call: impl Fn(u64) -> Status,
) -> Status {
    let call = |size| outcome(followed(|| call(size)), || address.get());
    on_success(allocator::allocate::<Hip>(size, call, block), || {
        order::allocated(address.get())
    })
}

/// `result` gives the address, and the bytes from one row or slice to the next.
fn allocate_rows(
    shape: [u64; 2],
    call: impl Fn(u64) -> Status,
    result: impl Fn() -> (u64, u64),
) -> Status {
    let call = |count| outcome(followed(|| call(count)), &result);
    on_success(
        allocator::allocate_rows::<Hip>(shape, call, direct(Space::Device)),
        || order::allocated(result().0),
    )
}

/// `pool` is `None` for the current one of the stream's device.
fn allocate_on(
    (name, stream): (&'static str, Stream),
    pool: Option<u64>,
    address: Out<u64>,
    size: u64,
    call: impl Fn(u64) -> Status,
) -> Status {
    // SAFETY: HIP checks the stream.
    let device = || unsafe { real::hipGetStreamDeviceId(stream) };
    if Hip::is_capturing(stream) {
        return on_success(call(size), || {
            if let base @ 1.. = address.get() {
                add_graph_block(base, size, device());
            }
        });
    }
    stream_ordered::make_room::<Hip>(stream);
    let device = device();
    let pool = pool.unwrap_or_else(|| {
        let mut current = 0;
        // SAFETY: the result has a place.
        unsafe { real::hipDeviceGetMemPool(&mut current, device) };
        current
    });
    if !with_registry(|it| it.amd.pools.has_room_for(pool, size)) {
        // HIP must be the one to refuse, so that the program can ask it for the error.
        return call(MORE_THAN_ANY_DEVICE);
    }
    let block = || Block::new(Source::Pool(pool), Space::Device, device);
    let call = || allocate(address, size, block, call);
    let status = order::in_stream((name, Usage::Allocate), stream, call, || {
        order::pooled_block(address.get())
    });
    if status == SUCCESS && size > 0 {
        let base = address.get();
        with_registry(|it| it.amd.pools.allocated(pool, device, base, size));
    }
    status
}
