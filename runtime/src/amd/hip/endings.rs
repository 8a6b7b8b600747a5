//! The two ways in which HIP gives a device up: a reset, and the end of the process.

use std::cell::Cell;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use hipsan_host::Space;

use super::{Hip, images, real, waited};
use crate::allocator::quarantine;
use crate::amd::mappings::{Purpose, with_purpose};
use crate::interpose::exports;
use crate::objects::{Layer, Source};
use crate::os;
use crate::process::{limit_last_wait, with_session};
use crate::vendor::Vendor;

static IS_EXITING: AtomicBool = AtomicBool::new(false);

thread_local! {
    static IS_UNREGISTERING: Cell<bool> = const { Cell::new(false) };
}

hooks! {
    /// HIP frees the device's blocks through HSA, where they go into quarantine instead. It does
    /// not wait for kernels first, and those that still run would find their memory freed.
    fn [hipDeviceReset]() |real| {
        Hip::wait_before_free();
        let status = with_purpose(Purpose::Reset, || real());
        forget_unmapped_blocks();
        super::pools::reset(Hip::current_device());
        with_session(|session| session.excuse_blocks_of_kernels());
        quarantine::trim::<Hip>(None);
        waited(status)
    }
}

exports! {
    /// HIP waits for all kernels here, for ever if one never ends.
    fn __hipUnregisterFatBinary(binary: u64) {
        let _limit = IS_EXITING.load(Relaxed).then(limit_last_wait);
        IS_UNREGISTERING.set(true);
        super::waiting(|| real::__hipUnregisterFatBinary(binary));
        IS_UNREGISTERING.set(false);
        images::forget_fat_binary(binary);
    }
}

/// HIP 6 starts HSA to unregister code, even in a process that never asked for a GPU.
pub(in crate::amd) fn is_unregistering() -> bool {
    IS_UNREGISTERING.get()
}

/// Where the driver has HMM, a managed block is memory that HIP has mapped itself. A reset unmaps it
/// unseen, and the program's next `malloc` may get its addresses.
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

/// Call it when a code object is loaded. Its library has registered its destructor by then, so ours
/// runs first, and an exit can be told from a `dlclose`.
pub(in crate::amd) fn notice_exit_early() {
    os::at_exit(|| IS_EXITING.store(true, Relaxed));
}
