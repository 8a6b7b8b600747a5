//! The extensions of our own, through which hipsan's runtime chooses the GPU and hears of findings.

use std::ffi::c_void;
use std::time::Duration;

use hipsan_abi::checks::{self, Selection};
use hipsan_abi::stop::Array;
use hipsan_abi::{footprint, models, stop};

use super::{platform, starter};
use crate::execution::{Places, current_stop};

pub(super) fn models() -> models::Table {
    extern "C" fn offer() -> Array {
        Array::of(starter().offer().as_bytes())
    }
    extern "C" fn choose(position: usize) {
        starter().start(position);
    }
    extern "C" fn listen(listener: models::Listener) {
        starter().client.listen_for_inability(listener);
    }
    models::Table {
        offer: Some(offer),
        choose: Some(choose),
        listen: Some(listen),
    }
}

pub(super) fn stops() -> stop::Table {
    extern "C" fn start_checks(selection: Selection, listener: checks::Listener) {
        platform()
            .execution
            .kernels
            .start_checks(selection, listener);
    }
    extern "C" fn check_bounds(table: u64) {
        platform().machine.check_bounds(table);
    }
    extern "C" fn covers_kernel(kernel_object: u64) -> bool {
        platform().machine.covers_kernel(kernel_object)
    }
    extern "C" fn leave_out_kernel(kernel_object: u64) {
        platform().machine.leave_out_kernel(kernel_object);
    }
    extern "C" fn begin_wait() {
        platform().host_threads.begin_wait();
    }
    extern "C" fn end_wait(has_timed_out: bool) {
        platform().host_threads.end_wait(has_timed_out);
    }
    extern "C" fn follow_footprints(listener: footprint::Listener) {
        platform().execution.kernels.follow_footprints(listener);
    }
    extern "C" fn locate(first: *const u64, count: usize, reply: stop::Located, data: *mut c_void) {
        #[allow(unsafe_code, reason = "reads the runtime's array")]
        // SAFETY: the caller passes so many.
        let addresses = unsafe { std::slice::from_raw_parts(first, count) };
        let places = Places::of(&platform().executables, addresses.iter().map(|&pc| (pc, 1)));
        reply(places.array(), data);
    }
    extern "C" fn catch_up(milliseconds: u32) -> bool {
        let patience = Duration::from_millis(milliseconds.into());
        platform().execution.queues.catch_up(patience)
    }
    starter().client.take_over_stops();
    stop::Table {
        current_stop: Some(current_stop),
        start_checks: Some(start_checks),
        check_bounds: Some(check_bounds),
        covers_kernel: Some(covers_kernel),
        leave_out_kernel: Some(leave_out_kernel),
        begin_wait: Some(begin_wait),
        end_wait: Some(end_wait),
        follow_footprints: Some(follow_footprints),
        locate: Some(locate),
        catch_up: Some(catch_up),
    }
}
