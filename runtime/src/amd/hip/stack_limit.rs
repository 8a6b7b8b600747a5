//! Has HIP give larger stacks to kernels that recurse, and hides that from the program.
//!
//! A launch's packet holds the size, but the device may have read it before the runtime gets to see it.

use std::collections::BTreeMap;
use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use super::{Hip, real};
use crate::launches::STACK_GROWTH;
use crate::process::lock;
use crate::vendor::{SUCCESS, Vendor};

/// `hipLimitStackSize`
pub(super) const LIMIT: u32 = 0;
/// Within what every GPU since gfx9 allows a work-item.
const MAX_GROWN: u64 = 64 << 10;

/// By device: the limit as the program knows it, once HIP's has been raised.
static OWN: Mutex<BTreeMap<i32, u64>> = Mutex::new(BTreeMap::new());
/// The most that any of those has been, or zero. A graph keeps the sizes that it was made with.
static LARGEST: AtomicU64 = AtomicU64::new(0);

fn grown(bytes: u64) -> u64 {
    bytes
        .saturating_mul(STACK_GROWTH.into())
        .min(MAX_GROWN)
        .max(bytes)
}

/// For the current device. Call it where a call of the program's is about to replace the thread's
/// last error, or has just succeeded.
pub(super) fn raise_once() {
    let (device, mut own) = (Hip::current_device(), lock(&OWN));
    if own.contains_key(&device) {
        return;
    }
    let mut bytes = 0;
    // SAFETY: the result has a place.
    if unsafe { real::hipDeviceGetLimit(&mut bytes, LIMIT) } == SUCCESS {
        own.insert(device, raise(bytes));
    }
}

/// HIP has accepted this limit from the program.
pub(super) fn set(bytes: u64) {
    lock(&OWN).insert(Hip::current_device(), raise(bytes));
}

pub(super) fn own() -> Option<u64> {
    lock(&OWN).get(&Hip::current_device()).copied()
}

fn raise(bytes: u64) -> u64 {
    LARGEST.fetch_max(bytes, Relaxed);
    // SAFETY: it takes no pointer.
    if unsafe { real::hipDeviceSetLimit(LIMIT, grown(bytes)) } != SUCCESS {
        Hip::clear_error();
    }
    bytes
}

/// The stack that a kernel should have, whose size is only known at run time. HIP has `given` it
/// one, and the compiler has counted `fixed` bytes.
///
/// It differs from HIP's for a kernel that is not checked, and beyond the 16 KiB at which HIP 6 stops.
pub(in crate::amd) fn stack_for(given: u32, fixed: u32, is_checked: bool) -> u32 {
    let plain = match LARGEST.load(Relaxed) {
        0 => given.into(),
        limit => limit.max(fixed.into()).min(given.into()),
    };
    (if is_checked { grown(plain) } else { plain }) as u32
}
