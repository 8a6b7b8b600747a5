//! The device's page table: which of the process's addresses a kernel on each GPU may touch.

use std::collections::BTreeMap;
use std::io;
use std::ops::Range;
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64, Ordering};
use std::sync::{Arc, PoisonError, RwLock, RwLockReadGuard, RwLockWriteGuard};

use super::placement::{Place, Placer};
use super::{FarRange, Fill, Gpus, Layout, PAGE_SIZE, Permit, host};

/// Whole pages that the device may touch. Holding one keeps an allocation's pages mapped.
pub(super) struct Region {
    pub(super) range: Range<u64>,
    pub(super) writable: bool,
    /// [`Gpus`]. They only ever become more, so views need not hear of a change.
    gpus: AtomicU32,
    /// See [`AddressSpace::set_unlisted`].
    pub(super) is_unlisted: AtomicBool,
    _backing: Option<Place>,
}

impl Region {
    fn new(range: Range<u64>, permit: Permit, backing: Option<Place>) -> Arc<Self> {
        Arc::new(Self {
            range,
            writable: permit.writable,
            gpus: AtomicU32::new(permit.gpus.0),
            is_unlisted: AtomicBool::new(false),
            _backing: backing,
        })
    }

    fn permit(&self) -> Permit {
        Permit {
            gpus: Gpus(self.gpus.load(Ordering::Acquire)),
            writable: self.writable,
        }
    }
}

#[derive(Default)]
struct Tables {
    allocations: BTreeMap<u64, Arc<Region>>,
    /// The program's own memory. These may overlap, and the same range may be pinned twice.
    pinned: Vec<Arc<Region>>,
}

#[derive(Default)]
struct Shared {
    tables: RwLock<Tables>,
    /// How often something was unmapped, so that views know when to drop what they remember.
    removals: AtomicU64,
    placer: Placer,
    reaches_host: bool,
}

/// Global memory, as the host or as one GPU sees it. A device address is the same as the host address.
#[derive(Default)]
pub struct AddressSpace {
    shared: Arc<Shared>,
    /// Only regions that are open to this GPU exist. The host, which is none, sees them all.
    viewer: Gpus,
    has_read_only_pages: bool,
}

fn pages_of(range: Range<u64>) -> Range<u64> {
    range.start & !(PAGE_SIZE - 1)..range.end.saturating_add(PAGE_SIZE - 1) & !(PAGE_SIZE - 1)
}

impl AddressSpace {
    pub fn new(layout: Layout) -> Self {
        Self {
            shared: Arc::new(Shared {
                placer: Placer::new(layout),
                ..Shared::default()
            }),
            ..Self::default()
        }
    }

    /// A space in which kernels may also touch whatever the process has mapped, as with XNACK.
    ///
    /// # Safety
    /// Memory that a running kernel uses must stay mapped, and kernels must be trusted with all of it.
    #[allow(unsafe_code, reason = "kernels will dereference any address")]
    pub unsafe fn with_host_memory(layout: Layout) -> Self {
        Self {
            shared: Arc::new(Shared {
                placer: Placer::new(layout),
                reaches_host: true,
                ..Shared::default()
            }),
            viewer: Gpus::NONE,
            has_read_only_pages: true,
        }
    }

    /// The same memory, as far as it is open to `gpu`. Take it anew for each dispatch.
    pub fn seen_by(&self, gpu: Gpus) -> Self {
        let has_read_only_pin = self.tables().pinned.iter().any(|pin| !pin.writable);
        Self {
            shared: Arc::clone(&self.shared),
            viewer: gpu,
            has_read_only_pages: self.shared.reaches_host || has_read_only_pin,
        }
    }

    /// The first address of `range` that would fault.
    pub fn first_fault(&self, range: Range<u64>) -> Option<u64> {
        let mut next = range.start;
        while next < range.end {
            match self.region_at(next) {
                Some(region) => next = region.range.end,
                None => return Some(next),
            }
        }
        None
    }

    /// The pages of the allocation or the pinned range that `address` is in.
    pub(crate) fn extent_of(&self, address: u64) -> Option<Range<u64>> {
        Some(self.device_region_at(address)?.range.clone())
    }

    /// Maps whole pages for `size` bytes, open to `gpus`. `pool` is the number of the GPU's pool that
    /// they are from, if any.
    pub(crate) fn allocate(
        &self,
        gpus: Gpus,
        pool: Option<u64>,
        size: u64,
        fill: Fill,
    ) -> io::Result<Range<u64>> {
        let size = pages_of(0..size.max(1)).end;
        let place = self.shared.placer.place(pool, size, fill)?;
        let start = place.address();
        let permit = Permit {
            gpus,
            writable: true,
        };
        let region = Region::new(start..start + size, permit, Some(place));
        self.tables_mut().allocations.insert(start, region);
        Ok(start..start + size)
    }

    /// Where memory that the caller maps itself should lie, unless any place will do.
    pub fn far_range(&self, size: u64, alignment: u64) -> Option<FarRange> {
        self.shared.placer.far_range(size, alignment)
    }

    /// Opens the allocation that starts at `address` to more GPUs. False if there is no such thing.
    pub fn grant(&self, address: u64, gpus: Gpus) -> bool {
        let open = |region: &Arc<Region>| region.gpus.fetch_or(gpus.0, Ordering::Release);
        self.tables().allocations.get(&address).map(open).is_some()
    }

    /// Says that the allocation that starts at `address` is for kernels to use, though no object
    /// table lists it. Queues and signals are.
    pub fn set_unlisted(&self, address: u64) {
        if let Some(region) = self.tables().allocations.get(&address) {
            region.is_unlisted.store(true, Ordering::Release);
        }
    }

    /// Frees an allocation, and calls `forget` before its pages can be given out again. False if
    /// there is no such thing.
    pub(crate) fn unmap(&self, address: u64, forget: impl FnOnce(&Range<u64>)) -> bool {
        let Some(region) = self.tables_mut().allocations.remove(&address) else {
            return false;
        };
        forget(&region.range);
        self.shared.removals.fetch_add(1, Ordering::Release);
        true
    }

    /// Lets GPUs touch the pages of `range`.
    ///
    /// # Safety
    /// They must stay mapped in this process until they are unpinned and no kernel is running.
    #[allow(unsafe_code, reason = "kernels will dereference these addresses")]
    pub unsafe fn pin(&self, range: Range<u64>, permit: Permit) {
        let region = Region::new(pages_of(range), permit, None);
        self.tables_mut().pinned.push(region);
    }

    /// Undoes one [`Self::pin`] with the same arguments.
    pub fn unpin(&self, range: Range<u64>, permit: Permit) {
        let (mut tables, pages) = (self.tables_mut(), pages_of(range));
        if let Some(index) = tables
            .pinned
            .iter()
            .position(|region| region.range == pages && region.permit() == permit)
        {
            tables.pinned.swap_remove(index);
            self.shared.removals.fetch_add(1, Ordering::Release);
        }
    }

    pub(super) fn region_at(&self, address: u64) -> Option<Arc<Region>> {
        self.device_region_at(address).or_else(|| {
            let mapping = self
                .shared
                .reaches_host
                .then(|| host::mapping_at(address))??;
            let permit = Permit {
                gpus: Gpus::ALL,
                writable: mapping.writable,
            };
            Some(Region::new(mapping.range, permit, None))
        })
    }

    pub(super) fn reaches_host(&self) -> bool {
        self.shared.reaches_host
    }

    pub(super) fn has_read_only_pages(&self) -> bool {
        self.has_read_only_pages
    }

    fn device_region_at(&self, address: u64) -> Option<Arc<Region>> {
        let tables = self.tables();
        let below = tables
            .allocations
            .range(..=address)
            .next_back()
            .map(|(_, region)| region);
        below
            .into_iter()
            .chain(&tables.pinned)
            .filter(|region| region.range.contains(&address))
            .find(|region| region.permit().gpus.includes(self.viewer))
            .cloned()
    }

    pub(super) fn removals(&self) -> u64 {
        self.shared.removals.load(Ordering::Acquire)
    }

    fn tables(&self) -> RwLockReadGuard<'_, Tables> {
        self.shared
            .tables
            .read()
            .unwrap_or_else(PoisonError::into_inner)
    }

    fn tables_mut(&self) -> RwLockWriteGuard<'_, Tables> {
        self.shared
            .tables
            .write()
            .unwrap_or_else(PoisonError::into_inner)
    }
}
