//! The entry points behind `malloc`, `free` and lowered LDS.

use core::sync::atomic::AtomicU64;

use hipsan_abi::finding::{Fault, Location, is_near_stand_in};
use hipsan_abi::frame::Frame;
use hipsan_abi::heap::{HOST_SERVES_FROM, Layout, Message};

use super::{frameless_view, report, view, with_module};
use crate::heap::{FreeError, Heap};
use crate::judge::{Memory, Ruling};
use crate::report::Event;
use crate::requests::Host;
use crate::target;
use crate::view::View;

/// The least that follows a checked heap block, before the header of the next.
const HEAP_RED_ZONE: u64 = 16;

/// Serves `malloc` in a process without the runtime. It has HIP's default size.
const FALLBACK_BYTES: u64 = 8 << 20;

#[repr(align(256))]
struct FallbackHeap([AtomicU64; Layout::new(FALLBACK_BYTES).end as usize]);

static FALLBACK_HEAP: FallbackHeap = FallbackHeap([const { AtomicU64::new(0) }; _]);

#[inline(always)]
fn heap() -> Option<Heap<'static>> {
    match frameless_view() {
        Some(view) => view.heap(),
        None => Heap::new(&FALLBACK_HEAP.0, FALLBACK_BYTES),
    }
}

fn thread_number() -> u64 {
    u64::from(target::thread()[0].wrapping_add(target::block()[0]))
}

#[inline(always)]
fn allocate(size: u64, red_zone: u64, at: Location) -> u64 {
    let Some(heap) = heap().filter(|_| size != 0) else {
        return 0;
    };
    let host = Host::of(heap);
    if (size < HOST_SERVES_FROM || host.is_none())
        && let Some(address) = heap.allocate(size, red_zone, at, thread_number())
    {
        return address;
    }
    host.and_then(|host| host.ask(Message::ALLOCATE, size, at))
        .unwrap_or(0)
}

#[inline(always)]
fn fault_of_free(heap: Heap<'_>, address: u64, location: Location) -> Option<Fault> {
    if let FreeError::AlreadyFree(_) = heap.free(address, location, thread_number()).err()? {
        return Some(Fault::DoubleFree);
    }
    let answer = match Host::of(heap) {
        Some(host) => host.ask(Message::FREE, address, location)?,
        None => Message::NO_BLOCK,
    };
    match answer {
        Message::FREED => None,
        Message::WAS_FREE => Some(Fault::DoubleFree),
        _ => Some(Fault::BadFree),
    }
}

#[inline(always)]
fn free(view: Option<View<true>>, address: u64, location: Location) {
    if address == 0 || is_near_stand_in(address) {
        return;
    }
    let fault = match heap() {
        Some(heap) => fault_of_free(heap, address, location),
        None => Some(Fault::BadFree),
    };
    let (Some(fault), Some(view)) = (fault, view) else {
        return;
    };
    let object = view.owner(address);
    report(
        view,
        Ruling::against(fault, object),
        Event {
            location,
            address,
            length: 0,
        },
        |_| object,
    );
}

#[allow(
    unsafe_code,
    reason = "is called by instrumented code, and trusts its arguments"
)]
#[unsafe(no_mangle)]
extern "unadjusted" fn __ockl_dm_alloc(size: u64) -> u64 {
    allocate(size, 0, Location::default())
}

#[allow(
    unsafe_code,
    reason = "is called by instrumented code, and trusts its arguments"
)]
#[unsafe(no_mangle)]
extern "unadjusted" fn __ockl_dm_dealloc(address: u64) {
    free(None, address, Location::default());
}

#[allow(
    unsafe_code,
    reason = "is called by instrumented code, and trusts its arguments"
)]
#[unsafe(no_mangle)]
extern "unadjusted" fn __asan_malloc_impl(size: u64, location: u64) -> u64 {
    allocate(size, HEAP_RED_ZONE, with_module(location))
}

#[allow(
    unsafe_code,
    reason = "is called by instrumented code, and trusts its arguments"
)]
#[unsafe(no_mangle)]
extern "unadjusted" fn __asan_free_impl(address: u64, location: u64) {
    free(frameless_view(), address, with_module(location));
}

#[allow(
    unsafe_code,
    reason = "is called by instrumented code, and trusts its arguments"
)]
#[unsafe(no_mangle)]
unsafe extern "unadjusted" fn __hipsan_free(address: u64, location: u64, frame: *const Frame) {
    // SAFETY: passed on from the caller.
    free(unsafe { view(frame) }, address, with_module(location));
}
