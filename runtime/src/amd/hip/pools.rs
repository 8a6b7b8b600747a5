//! A pool's statistics and its size limit, as they would be without red zones and the quarantine.
//!
//! HIP's own figures count both, so each pool has a ledger here that follows HIP's rules: a freed
//! block stays reserved and serves any request that fits, until a wait or a trim releases it.

use std::collections::BTreeMap;
use std::sync::Mutex;

use super::Hip;
use crate::allocator::quarantine;
use crate::process::lock;
use crate::vendor::{SUCCESS, Status};

const RELEASE_THRESHOLD: u32 = 4;
const RESERVED_NOW: u32 = 5;
const RESERVED_MOST: u32 = 6;
const USED_NOW: u32 = 7;
const USED_MOST: u32 = 8;

/// By the pool's handle.
static LEDGERS: Mutex<BTreeMap<u64, Ledger>> = Mutex::new(BTreeMap::new());

/// `hipMemPoolProps`
#[repr(C)]
#[derive(Clone, Copy)]
struct Properties {
    before: [u64; 3],
    /// Zero for no limit.
    max_size: u64,
    reserved: [u8; 56],
}

#[derive(Default)]
struct Ledger {
    device: i32,
    max_size: u64,
    release_threshold: u64,
    /// For each address, the bytes that were asked for and those that the block has.
    live: BTreeMap<u64, (u64, u64)>,
    /// How many freed blocks of each size are still reserved.
    spare: BTreeMap<u64, u64>,
    spare_bytes: u64,
    used: Gauge,
    reserved: Gauge,
}

#[derive(Default)]
struct Gauge {
    now: u64,
    most: u64,
}

impl Gauge {
    fn add(&mut self, bytes: u64) {
        self.now += bytes;
        self.most = self.most.max(self.now);
    }
}

impl Ledger {
    fn has_room_for(&self, size: u64) -> bool {
        self.max_size == 0 || self.used.now.saturating_add(size) <= self.max_size
    }

    fn allocate(&mut self, address: u64, size: u64) {
        let reused = self.take_spare(size);
        self.reserved.add(reused.map_or(size, |_| 0));
        self.used.add(size);
        self.live.insert(address, (size, reused.unwrap_or(size)));
    }

    fn free(&mut self, address: u64) {
        if let Some((asked, size)) = self.live.remove(&address) {
            self.used.now -= asked;
            self.spare_bytes += size;
            *self.spare.entry(size).or_default() += 1;
        }
    }

    /// The size of the smallest spare block that has at least this many bytes.
    fn take_spare(&mut self, least: u64) -> Option<u64> {
        let (&size, count) = self.spare.range_mut(least..).next()?;
        *count -= 1;
        if *count == 0 {
            self.spare.remove(&size);
        }
        self.spare_bytes -= size;
        Some(size)
    }

    fn trim(&mut self, bytes_to_keep: u64) {
        while self.spare_bytes > bytes_to_keep
            && let Some(size) = self.take_spare(0)
        {
            self.reserved.now -= size;
        }
    }
}

fn with_ledger<T>(pool: u64, work: impl FnOnce(&mut Ledger) -> T) -> T {
    work(lock(&LEDGERS).entry(pool).or_default())
}

pub(super) fn has_room_for(pool: u64, size: u64) -> bool {
    let ledgers = lock(&LEDGERS);
    ledgers.get(&pool).is_none_or(|it| it.has_room_for(size))
}

pub(super) fn allocated(pool: u64, device: i32, address: u64, size: u64) {
    with_ledger(pool, |ledger| {
        ledger.device = device;
        ledger.allocate(address, size);
    });
}

/// Call it before the free, after which another thread may be given the address.
pub(super) fn freeing(address: u64) {
    lock(&LEDGERS).values_mut().for_each(|it| it.free(address));
}

/// The program has waited for a stream, an event or the device.
pub(super) fn waited() {
    let mut ledgers = lock(&LEDGERS);
    let trim = |ledger: &mut Ledger| ledger.trim(ledger.release_threshold);
    ledgers.values_mut().for_each(trim);
}

pub(super) fn reset(device: i32) {
    lock(&LEDGERS).retain(|_, ledger| ledger.device != device);
}

fn on_success(status: Status, work: impl FnOnce()) -> Status {
    if status == SUCCESS {
        work();
    }
    status
}

hooks! {
    fn [hipMemPoolCreate](pool: *mut u64, properties: *const Properties) |real| {
        let Some(&asked) = properties.as_ref() else {
            return real(pool, properties);
        };
        let unlimited = Properties { max_size: 0, ..asked };
        on_success(real(pool, &unlimited), || {
            let [_, location, _] = asked.before;
            let ledger = Ledger { device: (location >> 32) as i32, max_size: asked.max_size, ..Ledger::default() };
            lock(&LEDGERS).insert(*pool, ledger);
        })
    }

    fn [hipMemPoolDestroy](pool: u64) |real| {
        on_success(real(pool), || drop(lock(&LEDGERS).remove(&pool)))
    }

    fn [hipMemPoolTrimTo](pool: u64, bytes_to_keep: u64) |real| {
        quarantine::empty::<Hip>(true);
        on_success(real(pool, bytes_to_keep), || with_ledger(pool, |ledger| ledger.trim(bytes_to_keep)))
    }

    fn [hipMemPoolSetAttribute](pool: u64, attribute: u32, value: *const u64) |real| {
        on_success(real(pool, attribute, value), || with_ledger(pool, |ledger| match attribute {
            RELEASE_THRESHOLD => ledger.release_threshold = *value,
            RESERVED_MOST => ledger.reserved.most = 0,
            USED_MOST => ledger.used.most = 0,
            _ => {}
        }))
    }

    fn [hipMemPoolGetAttribute](pool: u64, attribute: u32, value: *mut u64) |real| {
        on_success(real(pool, attribute, value), || with_ledger(pool, |ledger| match attribute {
            RESERVED_NOW => *value = ledger.reserved.now,
            RESERVED_MOST => *value = ledger.reserved.most,
            USED_NOW => *value = ledger.used.now,
            USED_MOST => *value = ledger.used.most,
            _ => {}
        }))
    }
}
