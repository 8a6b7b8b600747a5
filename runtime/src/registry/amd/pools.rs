//! A pool's statistics and its size limit, as they would be without red zones and the quarantine.
//!
//! HIP's own figures count both, so each pool has a ledger here that follows HIP's rules: a freed
//! block stays reserved and serves any request that fits, until a wait or a trim releases it.

use std::collections::BTreeMap;

/// By the pool's handle.
#[derive(Default)]
pub(crate) struct Pools(BTreeMap<u64, Ledger>);

#[derive(Default)]
pub(crate) struct Ledger {
    device: i32,
    /// Zero for no limit.
    max_size: u64,
    pub(crate) release_threshold: u64,
    /// For each address, the bytes that were asked for and those that the block has.
    live: BTreeMap<u64, (u64, u64)>,
    /// How many freed blocks of each size are still reserved.
    spare: BTreeMap<u64, u64>,
    spare_bytes: u64,
    pub(crate) used: Gauge,
    pub(crate) reserved: Gauge,
}

#[derive(Default)]
pub(crate) struct Gauge {
    pub(crate) now: u64,
    pub(crate) most: u64,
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

    pub(crate) fn trim(&mut self, bytes_to_keep: u64) {
        while self.spare_bytes > bytes_to_keep
            && let Some(size) = self.take_spare(0)
        {
            self.reserved.now -= size;
        }
    }
}

impl Pools {
    pub(crate) fn create(&mut self, pool: u64, device: i32, max_size: u64) {
        let ledger = Ledger {
            device,
            max_size,
            ..Ledger::default()
        };
        self.0.insert(pool, ledger);
    }

    pub(crate) fn destroy(&mut self, pool: u64) {
        self.0.remove(&pool);
    }

    /// A device's default pool is never created.
    pub(crate) fn ledger(&mut self, pool: u64) -> &mut Ledger {
        self.0.entry(pool).or_default()
    }

    pub(crate) fn has_room_for(&self, pool: u64, size: u64) -> bool {
        self.0.get(&pool).is_none_or(|it| it.has_room_for(size))
    }

    pub(crate) fn allocated(&mut self, pool: u64, device: i32, address: u64, size: u64) {
        let ledger = self.ledger(pool);
        ledger.device = device;
        ledger.allocate(address, size);
    }

    /// Call it before the free, after which another thread may be given the address.
    pub(crate) fn freeing(&mut self, address: u64) {
        self.0.values_mut().for_each(|it| it.free(address));
    }

    /// The program has waited for a stream, an event or the device.
    pub(crate) fn waited(&mut self) {
        let trim = |ledger: &mut Ledger| ledger.trim(ledger.release_threshold);
        self.0.values_mut().for_each(trim);
    }

    pub(crate) fn reset(&mut self, device: i32) {
        self.0.retain(|_, ledger| ledger.device != device);
    }
}
