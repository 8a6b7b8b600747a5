//! The calls about pools, which are answered from the registry's ledgers.

use hip_sys::hiprt::hipMemPoolAttr as Attribute;

use super::layouts::PoolProperties;
use super::real::LIBRARIES;
use super::vendor::Hip;
use crate::allocator::quarantine;
use crate::interpose::{In, Out, interpose};
use crate::process::with_registry;
use crate::registry::amd::pools::Ledger;
use crate::vendor::{Status, on_success};

const RELEASE_THRESHOLD: u32 = Attribute::hipMemPoolAttrReleaseThreshold as u32;
const RESERVED_NOW: u32 = Attribute::hipMemPoolAttrReservedMemCurrent as u32;
const RESERVED_MOST: u32 = Attribute::hipMemPoolAttrReservedMemHigh as u32;
const USED_NOW: u32 = Attribute::hipMemPoolAttrUsedMemCurrent as u32;
const USED_MOST: u32 = Attribute::hipMemPoolAttrUsedMemHigh as u32;

interpose! {
    from LIBRARIES, giving Status;

    #[allow(unsafe_code, reason = "calls HIP")]
    fn [hipMemPoolCreate](pool: Out<u64>, properties: In<PoolProperties>) |call, real| {
        let Some(asked) = properties.read() else {
            return call();
        };
        let mut unlimited = asked;
        unlimited.max_size = 0;
        // SAFETY: only the limit differs.
        on_success(unsafe { real(pool, (&unlimited).into()) }, || {
            let pool = pool.get();
            with_registry(|it| it.amd.pools.create(pool, asked.device, asked.max_size));
        })
    };

    fn [hipMemPoolDestroy](pool: u64) |call| {
        on_success(call(), || with_registry(|it| it.amd.pools.destroy(pool)))
    };

    fn [hipMemPoolTrimTo](pool: u64, bytes_to_keep: u64) |call| {
        quarantine::empty::<Hip>(true);
        on_success(call(), || with_ledger(pool, |ledger| ledger.trim(bytes_to_keep)))
    };

    /// The other attributes have 32 bits.
    fn [hipMemPoolSetAttribute](pool: u64, attribute: u32, value: In<u64>) |call| {
        on_success(call(), || match attribute {
            RELEASE_THRESHOLD => {
                let threshold = value.read().unwrap_or(0);
                with_ledger(pool, |ledger| ledger.release_threshold = threshold);
            }
            RESERVED_MOST => with_ledger(pool, |ledger| ledger.reserved.most = 0),
            USED_MOST => with_ledger(pool, |ledger| ledger.used.most = 0),
            _ => {}
        })
    };

    fn [hipMemPoolGetAttribute](pool: u64, attribute: u32, value: Out<u64>) |call| {
        on_success(call(), || {
            let own = with_ledger(pool, |ledger| match attribute {
                RESERVED_NOW => Some(ledger.reserved.now),
                RESERVED_MOST => Some(ledger.reserved.most),
                USED_NOW => Some(ledger.used.now),
                USED_MOST => Some(ledger.used.most),
                _ => None,
            });
            if let Some(own) = own {
                value.set(own);
            }
        })
    };
}

fn with_ledger<T>(pool: u64, work: impl FnOnce(&mut Ledger) -> T) -> T {
    with_registry(|it| work(it.amd.pools.ledger(pool)))
}
