//! The functions that instrumented code calls for traps and the heap, and what they share with
//! `checks`. `hipsan_abi::symbols` states their contracts.
//!
//! Each is a leaf with everything inlined into it: a second level of calls would need a stack, and
//! so add scratch memory to every kernel.
#![allow(
    unsafe_code,
    reason = "exports symbols, and trusts the compiler's arguments"
)]

use core::sync::atomic::AtomicU64;

use hipsan_abi::finding::{Fault, Location, Origin, is_near_stand_in};
use hipsan_abi::frame::Frame;
use hipsan_abi::heap::Layout;
use hipsan_abi::state::ModuleState;

use crate::frames::Frames;
use crate::heap::{FreeError, Heap};
use crate::judge::Memory;
use crate::object::Object;
use crate::report::Error;
use crate::target;
use crate::world::World;

/// The least that follows a checked heap block, before the header of the next.
const HEAP_RED_ZONE: u64 = 16;

/// Serves `malloc` in a process without the runtime. It has HIP's default size.
const FALLBACK_BYTES: u64 = 8 << 20;

#[repr(align(256))]
struct FallbackHeap([AtomicU64; Layout::new(FALLBACK_BYTES).end as usize]);

static FALLBACK_HEAP: FallbackHeap = FallbackHeap([const { AtomicU64::new(0) }; _]);

unsafe extern "C" {
    /// Written before any kernel of the code object runs, and never again.
    pub(crate) safe static __hipsan_module: ModuleState;
}

/// # Safety
/// Here and below, `frame` is null or the calling thread's innermost frame record.
#[inline(always)]
pub(crate) unsafe fn world<const FRESH: bool>(frame: *const Frame) -> Option<World<FRESH>> {
    // SAFETY: the caller vouches for the frame, and the binding is this module's own.
    unsafe { World::new(&__hipsan_module.binding, Frames::new(frame)) }
}

#[inline(always)]
fn frameless_world() -> Option<World<true>> {
    // SAFETY: the binding is this module's own.
    unsafe { World::new(&__hipsan_module.binding, Frames::EMPTY) }
}

pub(crate) fn site_location(site: u32) -> Location {
    Location::site(__hipsan_module.binding.module, site)
}

fn with_module(location: u64) -> Location {
    Location(location)
        .as_site()
        .map_or(Location(location), |(_, site)| site_location(site))
}

#[inline(always)]
pub(crate) fn report(world: World<true>, error: Error) {
    let history = || match world.heap() {
        Some(heap) if error.object.origin == Origin::Heap => heap.history(error.object.base),
        _ => Default::default(),
    };
    world
        .findings()
        .add(error, world.binding.module, world.frames, history);
}

#[inline(always)]
fn report_without_access(world: World<true>, fault: Fault, location: Location, length: u64) {
    report(
        world,
        Error {
            fault,
            location,
            address: 0,
            length,
            object: Object::NONE,
        },
    );
}

#[unsafe(no_mangle)]
extern "unadjusted" fn __offload_san_trap_info(location: u64) {
    if let Some(world) = frameless_world() {
        report_without_access(world, Fault::Trap, with_module(location), 0);
    }
}

#[unsafe(no_mangle)]
unsafe extern "unadjusted" fn __hipsan_trap(site: u32, frame: *const Frame) {
    // SAFETY: passed on from the caller.
    if let Some(world) = unsafe { world(frame) } {
        report_without_access(world, Fault::Trap, site_location(site), 0);
    }
}

#[unsafe(no_mangle)]
extern "unadjusted" fn __hipsan_out_of_memory(size: u64, site: u32) {
    match frameless_world() {
        Some(world) => report_without_access(world, Fault::OutOfMemory, site_location(site), size),
        // With nobody to tell, a workgroup that did not run must not pass for one that did.
        None => core::intrinsics::abort(),
    }
}

#[inline(always)]
fn heap() -> Option<Heap<'static>> {
    match frameless_world() {
        Some(world) => world.heap(),
        None => Heap::new(&FALLBACK_HEAP.0, FALLBACK_BYTES),
    }
}

fn thread_number() -> u64 {
    u64::from(target::thread()[0].wrapping_add(target::block()[0]))
}

#[inline(always)]
fn allocate(size: u64, red_zone: u64, at: Location) -> u64 {
    heap()
        .and_then(|heap| heap.allocate(size, red_zone, at, thread_number()))
        .unwrap_or(0)
}

#[inline(always)]
fn free(world: Option<World<true>>, address: u64, location: Location) {
    if address == 0 || is_near_stand_in(address) {
        return;
    }
    let outcome = match heap() {
        Some(heap) => heap.free(address, location, thread_number()),
        None => Err(FreeError::NotABlock),
    };
    let (Err(error), Some(world)) = (outcome, world) else {
        return;
    };
    let (fault, object) = match error {
        FreeError::AlreadyFree(block) => (Fault::DoubleFree, block.into()),
        FreeError::NotABlock => (Fault::BadFree, world.owner(address)),
    };
    report(
        world,
        Error {
            fault,
            location,
            address,
            length: 0,
            object,
        },
    );
}

#[unsafe(no_mangle)]
extern "unadjusted" fn __ockl_dm_alloc(size: u64) -> u64 {
    allocate(size, 0, Location::default())
}

#[unsafe(no_mangle)]
extern "unadjusted" fn __ockl_dm_dealloc(address: u64) {
    free(None, address, Location::default());
}

#[unsafe(no_mangle)]
extern "unadjusted" fn __asan_malloc_impl(size: u64, location: u64) -> u64 {
    allocate(size, HEAP_RED_ZONE, with_module(location))
}

#[unsafe(no_mangle)]
extern "unadjusted" fn __asan_free_impl(address: u64, location: u64) {
    free(frameless_world(), address, with_module(location));
}

#[unsafe(no_mangle)]
unsafe extern "unadjusted" fn __hipsan_free(address: u64, location: u64, frame: *const Frame) {
    // SAFETY: passed on from the caller.
    free(unsafe { world(frame) }, address, with_module(location));
}
