//! The two ways in which HIP gives a device up: a reset, and the end of the process.

use hipsan_host::Space;

use super::order;
use super::real::{self, LIBRARIES};
use super::vendor::Hip;
use super::waits::waited;
use crate::allocator::quarantine;
use crate::amd::emulator::waiting;
use crate::amd::mappings::{Purpose, with_purpose};
use crate::interpose::interpose;
use crate::objects::{Layer, Source};
use crate::process::{limit_last_wait, with_registry, with_session};
use crate::vendor::{SUCCESS, Status, Vendor};

interpose! {
    from LIBRARIES, giving Status;

    /// HIP frees the device's blocks through HSA, where they go into quarantine instead. It does
    /// not wait for kernels first, and those that still run would find their memory freed.
    fn [hipDeviceReset]() |call| {
        Hip::wait_before_free();
        let status = order::giving_up(|| with_purpose(Purpose::Reset, call));
        forget_unmapped_blocks();
        let device = Hip::current_device();
        with_registry(|it| it.amd.pools.reset(device));
        with_session(|session| session.excuse_blocks_of_kernels());
        quarantine::trim::<Hip>(None);
        waited(status)
    };
}

interpose! {
    from LIBRARIES, giving ();

    /// HIP waits for all kernels here, for ever if one never ends. To a forked child, none of its
    /// parent's ever does.
    fn [__hipUnregisterFatBinary](binary: u64) |call| {
        let (is_exiting, is_inherited) = with_registry(|it| (it.amd.is_exiting, it.amd.is_inherited));
        if is_exiting && is_inherited {
            return;
        }
        if !with_registry(|it| it.amd.fat_binaries.get(&binary).is_some_and(|it| it.is_unloadable)) {
            let _limit = is_exiting.then(limit_last_wait);
            order::giving_up(|| {
                with_purpose(Purpose::Unregister, || waiting(call));
                SUCCESS
            });
        }
        with_registry(|it| {
            it.amd.fat_binaries.remove(&binary);
            it.amd.managed_variables.retain(|&(owner, _)| owner != binary);
        });
    };
}

/// Where the driver has HMM, a managed block is memory that HIP has mapped itself. A reset unmaps it
/// unseen, and the program's next `malloc` may get its addresses.
#[allow(unsafe_code, reason = "calls HIP")]
fn forget_unmapped_blocks() {
    let blocks: Vec<_> = with_session(|session| {
        let unseen = session.objects.iter().filter(|(_, object)| {
            object
                .block()
                .is_some_and(|it| (it.source, it.space) == (Source::Direct, Space::Managed))
                && session.objects.at(Layer::Coarse, object.base).is_none()
        });
        Ok(unseen.map(|(id, object)| (id, object.extent())).collect())
    });
    for (id, extent) in blocks {
        let mut size = 0;
        // SAFETY: HIP only looks the address up, and the result has a place.
        unsafe { real::hipMemPtrGetInfo(extent.start, &mut size) };
        if size != extent.end - extent.start {
            Hip::clear_error();
            with_session(|session| session.remove(id));
        }
    }
}
