//! CUDA's allocators. Stream-ordered blocks are left alone: a later block may take the address of
//! one that kernels in the queue have yet to use, so no one table describes both.
#![allow(unsafe_code, reason = "repeats the program's calls with other sizes")]

use hipsan_host::Space;

use super::errors::observe;
use super::real::LIBRARIES;
use super::vendor::Cuda;
use super::{lifetime, neighbours};
use crate::allocator::{self, stream_ordered::hand_back};
use crate::interpose::{Out, interpose};
use crate::objects::{Block, Source};
use crate::process::with_session;
use crate::vendor::{Status, Vendor, on_success, outcome};

interpose! {
    from LIBRARIES, giving Status;

    fn [cudaMalloc](address: Out<u64>, size: u64) |_, real| {
        // SAFETY: only the size differs.
        allocate(address, size, Space::Device, |size| unsafe { real(address, size) })
    };

    fn [cudaMallocManaged](address: Out<u64>, size: u64, flags: u32) |_, real| {
        // SAFETY: only the size differs.
        allocate(address, size, Space::Managed, |size| unsafe { real(address, size, flags) })
    };

    fn [cudaMallocHost](address: Out<u64>, size: u64) |_, real| {
        // SAFETY: only the size differs.
        allocate(address, size, Space::Pinned, |size| unsafe { real(address, size) })
    };

    fn [cudaHostAlloc](address: Out<u64>, size: u64, flags: u32) |_, real| {
        // SAFETY: only the size differs.
        allocate(address, size, Space::Pinned, |size| unsafe { real(address, size, flags) })
    };

    fn [cudaMallocPitch](address: Out<u64>, pitch: Out<u64>, width: u64, height: u64) |_, real| {
        // SAFETY: only the height differs.
        let call = |height| outcome(unsafe { real(address, pitch, width, height) }, || (address.get(), pitch.get()));
        allocated(allocator::allocate_rows::<Cuda>([width, height], call, || block(Space::Device)), address)
    };

    fn [cudaFree, cudaFreeHost](address: u64) |call| observe(allocator::free::<Cuda>(address, call));

    /// The quarantine would have to wait for the device, which a stream-ordered free must not.
    fn [cudaFreeAsync, cudaFreeAsync_ptsz](address: u64, stream: usize) |call| {
        observe(if hand_back(address) { call() } else { allocator::free::<Cuda>(address, call) })
    };
}

fn block(space: Space) -> Block {
    Block::new(Source::Direct, space, Cuda::current_device())
}

fn allocate(address: Out<u64>, size: u64, space: Space, call: impl Fn(u64) -> Status) -> Status {
    let call = |size| outcome(call(size), || address.get());
    allocated(
        allocator::allocate::<Cuda>(size, call, || block(space)),
        address,
    )
}

fn allocated(status: Status, address: Out<u64>) -> Status {
    observe(on_success(status, || {
        lifetime::begin();
        with_session(|session| neighbours::look_before(session, address.get()));
    }))
}
