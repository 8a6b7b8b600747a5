//! The entry points that say why a kernel or a workgroup is about to end.

use hipsan_abi::finding::{Fault, Location};
use hipsan_abi::frame::Frame;

use super::{frameless_view, report, site_location, view, with_module};
use crate::judge::Ruling;
use crate::object::Object;
use crate::report::Event;
use crate::view::View;

#[inline(always)]
fn report_without_access(view: View<true>, fault: Fault, location: Location, length: u64) {
    let ruling = Ruling::against(fault, Object::NONE);
    let counted = report(
        view,
        ruling,
        Event {
            location,
            address: 0,
            length,
        },
        |_| Object::NONE,
    );
    if fault == Fault::Trap {
        view.findings().await_record(counted);
    }
}

#[allow(
    unsafe_code,
    reason = "is called by instrumented code, and trusts its arguments"
)]
#[unsafe(no_mangle)]
extern "unadjusted" fn __offload_san_trap_info(location: u64) {
    if let Some(view) = frameless_view() {
        report_without_access(view, Fault::Trap, with_module(location), 0);
    }
}

#[allow(
    unsafe_code,
    reason = "is called by instrumented code, and trusts its arguments"
)]
#[unsafe(no_mangle)]
unsafe extern "unadjusted" fn __hipsan_trap(site: u32, frame: *const Frame) {
    // SAFETY: passed on from the caller.
    if let Some(view) = unsafe { view(frame) } {
        report_without_access(view, Fault::Trap, site_location(site), 0);
    }
}

#[allow(
    unsafe_code,
    reason = "is called by instrumented code, and trusts its arguments"
)]
#[unsafe(no_mangle)]
extern "unadjusted" fn __hipsan_out_of_memory(size: u64, site: u32) {
    match frameless_view() {
        Some(view) => report_without_access(view, Fault::OutOfMemory, site_location(site), size),
        // With nobody to tell, a workgroup that did not run must not pass for one that did.
        None => core::intrinsics::abort(),
    }
}
