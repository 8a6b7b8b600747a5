//! HIP's allocators.

use hipsan_host::Space;

use super::layouts::{AllocationNode, GraphNode, Pitched, Triple, spans};
use super::{Hip, pools, real, through_hsa};
use crate::allocator::{self, stream_ordered};
use crate::amd::mappings::{Purpose, with_purpose};
use crate::amd::virtual_memory::add_graph_block;
use crate::copies;
use crate::objects::{Block, Source};
use crate::vendor::{SUCCESS, Status, Stream, Vendor, outcome};

const SIGNAL_MEMORY: u32 = 2;
const MORE_THAN_ANY_DEVICE: u64 = 1 << 60;

hooks! {
    fn [hipMalloc](address: *mut u64, size: u64) |real| {
        allocate(address, size, direct(Space::Device), |size| real(address, size))
    }

    fn [hipExtMallocWithFlags](address: *mut u64, size: u64, flags: u32) |real| {
        let call = |size| real(address, size, flags);
        // A signal has one legal size.
        if flags == SIGNAL_MEMORY { call(size) } else { allocate(address, size, direct(Space::Device), call) }
    }

    fn [hipMallocManaged](address: *mut u64, size: u64, flags: u32) |real| {
        allocate(address, size, direct(Space::Managed), |size| real(address, size, flags))
    }

    fn [hipHostMalloc, hipHostAlloc](address: *mut u64, size: u64, flags: u32) |real| {
        allocate(address, size, direct(Space::Pinned), |size| real(address, size, flags))
    }

    fn [hipMallocHost, hipMemAllocHost](address: *mut u64, size: u64) |real| {
        allocate(address, size, direct(Space::Pinned), |size| real(address, size))
    }

    fn [hipMallocPitch](address: *mut u64, pitch: *mut u64, width: u64, height: u64) |real| {
        allocate_rows([width, height], |height| real(address, pitch, width, height), || (*address, *pitch))
    }

    fn [hipMemAllocPitch](address: *mut u64, pitch: *mut u64, width: u64, height: u64, element: u32) |real| {
        let call = |height| real(address, pitch, width, height, element);
        allocate_rows([width, height], call, || (*address, *pitch))
    }

    fn [hipMalloc3D](memory: *mut Pitched, extent: Triple) |real| {
        let result = || ((*memory).address, (*memory).pitch * extent.y);
        let slice = extent.x.saturating_mul(extent.y);
        allocate_rows([slice, extent.z], |z| real(memory, Triple { z, ..extent }), result)
    }

    fn [hipFree, hipHostFree, hipFreeHost](address: u64) |real| {
        pools::freeing(address);
        super::waiting(|| allocator::free::<Hip>(address, || real(address)))
    }

    fn [hipMallocAsync](address: *mut u64, size: u64, stream: Stream) |real| {
        allocate_on(stream, None, address, size, |size| real(address, size, stream))
    }

    fn [hipMallocFromPoolAsync](address: *mut u64, size: u64, pool: u64, stream: Stream) |real| {
        allocate_on(stream, Some(pool), address, size, |size| real(address, size, pool, stream))
    }

    fn [hipFreeAsync](address: u64, stream: Stream) |real| {
        pools::freeing(address);
        stream_ordered::free_on::<Hip>(stream, address, || real(address, stream))
    }

    fn [hipGraphAddMemAllocNode](node: u64, graph: u64, after: u64, count: u64, allocation: *mut AllocationNode) |real| {
        let status = real(node, graph, after, count, allocation);
        if status == SUCCESS {
            add_node(&*allocation);
        }
        status
    }

    fn [hipGraphAddNode](node: u64, graph: u64, after: u64, count: u64, parameters: *mut GraphNode) |real| {
        let status = copies::checked(&spans(parameters), || true, || real(node, graph, after, count, parameters));
        if status == SUCCESS && let Some(allocation) = (*parameters).allocation() {
            add_node(allocation);
        }
        status
    }

    fn [hipHostRegister](address: u64, size: u64, flags: u32) |real| {
        with_purpose(Purpose::Requested, || real(address, size, flags))
    }

    fn [hipMemCreate](handle: u64, size: u64, properties: u64, flags: u64) |real| {
        let call = || outcome(real(handle, size, properties, flags), || ());
        allocator::with_all_memory::<Hip, ()>(call).err().unwrap_or(SUCCESS)
    }

    fn [hipMemMap](address: u64, size: u64, offset: u64, handle: u64, flags: u64) |real| {
        with_purpose(Purpose::Requested, || real(address, size, offset, handle, flags))
    }
}

/// Makes a call whose memory will get an exact object.
fn followed(call: impl FnOnce() -> Status) -> Status {
    through_hsa(with_purpose(Purpose::Followed, call))
}

fn direct(space: Space) -> impl FnOnce() -> Block {
    move || Block::new(Source::Direct, space, Hip::current_device())
}

fn add_node(node: &AllocationNode) {
    if node.address != 0 {
        add_graph_block(node.address, node.size, node.device);
    }
}

/// # Safety
/// When `call` succeeds, it has written the block's address to `address`.
unsafe fn allocate(
    address: *mut u64,
    size: u64,
    block: impl FnOnce() -> Block,
    call: impl Fn(u64) -> Status,
) -> Status {
    let call = |size| {
        let status = followed(|| call(size));
        // SAFETY: passed on from the caller.
        outcome(status, || unsafe { *address })
    };
    allocator::allocate::<Hip>(size, call, block)
}

/// `result` gives the address, and the bytes from one row or slice to the next.
fn allocate_rows(
    shape: [u64; 2],
    call: impl Fn(u64) -> Status,
    result: impl Fn() -> (u64, u64),
) -> Status {
    let call = |count| outcome(followed(|| call(count)), &result);
    allocator::allocate_rows::<Hip>(shape, call, direct(Space::Device))
}

/// `pool` is `None` for the current one of the stream's device.
///
/// # Safety
/// As for [`allocate`].
unsafe fn allocate_on(
    stream: Stream,
    pool: Option<u64>,
    address: *mut u64,
    size: u64,
    call: impl Fn(u64) -> Status,
) -> Status {
    // SAFETY: HIP checks the stream.
    let device = || unsafe { real::hipGetStreamDeviceId(stream) };
    if Hip::is_capturing(stream) {
        // SAFETY: passed on from the caller.
        let base = outcome(call(size), || unsafe { *address });
        if let Ok(base @ 1..) = base {
            add_graph_block(base, size, device());
        }
        return base.err().unwrap_or(SUCCESS);
    }
    stream_ordered::make_room::<Hip>(stream);
    let device = device();
    let pool = pool.unwrap_or_else(|| {
        let mut current = 0;
        // SAFETY: the result has a place.
        unsafe { real::hipDeviceGetMemPool(&mut current, device) };
        current
    });
    if !pools::has_room_for(pool, size) {
        // HIP must be the one to refuse, so that the program can ask it for the error.
        return call(MORE_THAN_ANY_DEVICE);
    }
    let block = || Block::new(Source::Pool(pool), Space::Device, device);
    // SAFETY: passed on from the caller.
    unsafe {
        let status = allocate(address, size, block, call);
        if status == SUCCESS && size > 0 {
            pools::allocated(pool, device, *address, size);
        }
        status
    }
}
