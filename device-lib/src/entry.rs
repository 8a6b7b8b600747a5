//! The functions that instrumented code calls. `hipsan_abi::symbols` states their contracts.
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
use hipsan_abi::state::{Alignment, ModuleState};

use crate::frames::Frames;
use crate::heap::{FreeError, Heap};
use crate::judge::{Memory, judge, look_up};
use crate::object::{Object, State};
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
    safe static __hipsan_module: ModuleState;
}

/// # Safety
/// Here and below, `frame` is null or the calling thread's innermost frame record.
#[inline(always)]
unsafe fn world<const FRESH: bool>(frame: *const Frame) -> Option<World<FRESH>> {
    // SAFETY: the caller vouches for the frame, and the binding is this module's own.
    unsafe { World::new(&__hipsan_module.binding, Frames::new(frame)) }
}

#[inline(always)]
fn frameless_world() -> Option<World<true>> {
    // SAFETY: the binding is this module's own.
    unsafe { World::new(&__hipsan_module.binding, Frames::EMPTY) }
}

fn site_location(site: u32) -> Location {
    Location::site(__hipsan_module.binding.module, site)
}

fn with_module(location: u64) -> Location {
    Location(location)
        .as_site()
        .map_or(Location(location), |(_, site)| site_location(site))
}

#[inline(always)]
fn report(world: World<true>, error: Error) {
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

/// Reports `verdict`, or else a bad alignment, and says whether the access may go ahead.
#[inline(always)]
fn conclude(
    world: World<true>,
    verdict: Option<(Fault, Object)>,
    (address, length): (u64, u64),
    site: u32,
    alignment: Alignment,
) -> u32 {
    let declared = alignment.declared_mask() & world.binding.declared_alignment_mask;
    let misaligned = length != 0 && address as u32 & (alignment.required_mask() | declared) != 0;
    let (fault, object) = match verdict {
        Some(verdict) => verdict,
        None if misaligned => (Fault::Misaligned, Object::NONE),
        None => return 1,
    };
    report(
        world,
        Error {
            fault,
            location: site_location(site),
            address,
            length,
            object,
        },
    );
    u32::from(verdict.is_none() && address as u32 & alignment.required_mask() == 0)
}

#[unsafe(no_mangle)]
unsafe extern "unadjusted" fn __hipsan_lookup(root: u64, frame: *const Frame) -> u128 {
    // SAFETY: passed on from the caller.
    let object = match unsafe { world::<false>(frame) } {
        None => Object::ANYTHING,
        Some(world) => look_up(&world, root),
    };
    let size = if object.state == State::Dead {
        0
    } else {
        object.size
    };
    u128::from(size) << 64 | u128::from(object.base)
}

#[unsafe(no_mangle)]
unsafe extern "unadjusted" fn __hipsan_check_pointer(
    address: u64,
    length: u64,
    root: u64,
    site: u32,
    alignment: u32,
    frame: *const Frame,
) -> u32 {
    // SAFETY: passed on from the caller.
    let Some(world) = (unsafe { world(frame) }) else {
        return 1;
    };
    if is_near_stand_in(root) {
        return 0;
    }
    let verdict = judge(&world, root, address, length);
    conclude(
        world,
        verdict,
        (address, length),
        site,
        Alignment(alignment),
    )
}

#[unsafe(no_mangle)]
unsafe extern "unadjusted" fn __hipsan_check_object(
    base: u64,
    offset: u64,
    length: u64,
    size: u32,
    number: u32,
    site: u32,
    alignment: u32,
    frame: *const Frame,
) -> u32 {
    // SAFETY: passed on from the caller.
    let Some(world) = (unsafe { world(frame) }) else {
        return 1;
    };
    let object = Object {
        base,
        size: size.into(),
        state: State::Live,
        origin: Origin::Declared,
        number,
    };
    let address = base.wrapping_add(offset);
    let outside = length != 0 && !object.spans(address, length);
    let verdict = outside.then_some((Fault::OutOfBounds, object));
    conclude(
        world,
        verdict,
        (address, length),
        site,
        Alignment(alignment),
    )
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
