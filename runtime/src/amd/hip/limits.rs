//! The device's limits. HIP is made to give larger stacks to kernels that recurse, which the program
//! does not see.
//!
//! A launch's packet holds the size, but the device may have read it before the runtime gets to see it.

use hip_sys::hiprt::hipLimit_t::{hipLimitMallocHeapSize, hipLimitStackSize};

use super::real::{self, LIBRARIES};
use super::vendor::Hip;
use crate::interpose::{Out, interpose};
use crate::process::{with_registry, with_session};
use crate::registry::amd::stack_limits::{Limit, grown};
use crate::vendor::{SUCCESS, Status, Vendor, on_success};

const STACK_SIZE: u32 = hipLimitStackSize as u32;
const HEAP_SIZE: u32 = hipLimitMallocHeapSize as u32;

interpose! {
    from LIBRARIES, giving Status;

    fn [hipDeviceSetLimit](limit: u32, value: u64) |call| on_success(call(), || match limit {
        HEAP_SIZE => with_session(|session| session.set_heap_limit(value)),
        STACK_SIZE => {
            let device = Hip::current_device();
            with_registry(|it| it.amd.stack_limits.set(device, value));
            raise_stack(device);
        }
        _ => {}
    });

    fn [hipDeviceGetLimit](value: Out<u64>, limit: u32) |call| on_success(call(), || {
        if limit == STACK_SIZE && let Some(own) = stack_limit(Hip::current_device()) {
            value.set(own.bytes);
        }
    });
}

fn stack_limit(device: i32) -> Option<Limit> {
    with_registry(|it| it.amd.stack_limits.get(device))
}

/// For the current device. Call it where a call of the program's is about to replace the thread's
/// last error, or has just succeeded.
#[allow(unsafe_code, reason = "calls HIP")]
pub(super) fn raise_stack_once() {
    let (device, mut bytes) = (Hip::current_device(), 0);
    match stack_limit(device) {
        Some(limit) if limit.is_raised => return,
        Some(_) => {}
        // SAFETY: the result has a place.
        None if unsafe { real::hipDeviceGetLimit(&mut bytes, STACK_SIZE) } != SUCCESS => return,
        None => with_registry(|it| it.amd.stack_limits.learn(device, bytes)),
    }
    raise_stack(device);
}

/// No lock is held over the call into HIP, so it is repeated if another thread has set a new limit.
#[allow(unsafe_code, reason = "calls HIP")]
fn raise_stack(device: i32) {
    while let Some(Limit { bytes, .. }) = stack_limit(device) {
        // SAFETY: it takes no pointer.
        if unsafe { real::hipDeviceSetLimit(STACK_SIZE, grown(bytes)) } != SUCCESS {
            Hip::clear_error();
        }
        if with_registry(|it| it.amd.stack_limits.confirm(device, bytes)) {
            return;
        }
    }
}
