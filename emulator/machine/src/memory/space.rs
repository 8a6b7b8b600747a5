//! The device's page table: which of the process's addresses a kernel may touch.

use std::collections::BTreeMap;
use std::io;
use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, OnceLock, PoisonError, RwLock, RwLockReadGuard, RwLockWriteGuard};

use hipsan_abi::checks::Selection;

use super::mapping::{Fill, Mapping};
use super::{GlobalView, PAGE_SIZE, host};
use crate::checks::{Checks, Listener};
use crate::decode::Code;
use crate::fault::Cause;

/// Whole pages that the device may touch. Holding one keeps an allocation's pages mapped.
pub(super) struct Region {
    pub(super) range: Range<u64>,
    pub(super) writable: bool,
    _backing: Option<Mapping>,
}

#[derive(Default)]
struct Tables {
    allocations: BTreeMap<u64, Arc<Region>>,
    /// The program's own memory. These may overlap, and the same range may be pinned twice.
    pinned: Vec<Arc<Region>>,
    code: Vec<Arc<Code>>,
}

/// Global memory. A device address is the same as the host address.
#[derive(Default)]
pub struct AddressSpace {
    tables: RwLock<Tables>,
    /// How often something was unmapped, so that views know when to drop what they remember.
    removals: AtomicU64,
    reaches_host: bool,
    checks: OnceLock<Checks>,
}

fn pages_of(range: Range<u64>) -> Range<u64> {
    range.start & !(PAGE_SIZE - 1)..range.end.saturating_add(PAGE_SIZE - 1) & !(PAGE_SIZE - 1)
}

impl AddressSpace {
    /// A space in which kernels may also touch whatever the process has mapped, as with XNACK.
    ///
    /// # Safety
    /// Memory that a running kernel uses must stay mapped, and kernels must be trusted with all of it.
    #[allow(unsafe_code, reason = "kernels will dereference any address")]
    pub unsafe fn with_host_memory() -> Self {
        Self {
            reaches_host: true,
            ..Self::default()
        }
    }

    /// Checks the memory that is allocated and the code that is loaded from now on. Only the first
    /// call counts.
    pub fn start_checks(&self, selection: Selection, listener: Listener) {
        if selection.any() {
            self.checks.get_or_init(|| Checks::new(selection, listener));
        }
    }

    pub(crate) fn checks(&self) -> Option<&Checks> {
        self.checks.get()
    }

    /// Tells the checks that the host is about to write `to`, with a copy of `from` if that is given.
    pub fn note_written(&self, to: Range<u64>, from: Option<u64>) {
        if let Some(unwritten) = self.checks().and_then(|checks| checks.unwritten.as_ref()) {
            unwritten.written_by_host(self, to, from);
        }
    }

    /// The pages of the allocation or the pinned range that `address` is in.
    pub(crate) fn extent_of(&self, address: u64) -> Option<Range<u64>> {
        Some(self.device_region_at(address)?.range.clone())
    }

    /// Maps whole pages for `size` bytes and returns their address.
    pub fn allocate(&self, size: u64, fill: Fill) -> io::Result<u64> {
        let size = pages_of(0..size.max(1)).end;
        let mapping = Mapping::new(size as usize, fill)?;
        let start = mapping.address();
        let region = Region {
            range: start..start + size,
            writable: true,
            _backing: Some(mapping),
        };
        self.tables_mut()
            .allocations
            .insert(start, Arc::new(region));
        let unwritten = self.checks().and_then(|checks| checks.unwritten.as_ref());
        if let Some(unwritten) = unwritten.filter(|_| fill == Fill::Pattern) {
            unwritten.track(start..start + size);
        }
        Ok(start)
    }

    /// Frees what [`Self::allocate`] returned, with any code in it. False if there is no such thing.
    pub fn unmap(&self, address: u64) -> bool {
        let mut tables = self.tables_mut();
        let Some(region) = tables.allocations.remove(&address) else {
            return false;
        };
        if let Some(checks) = self.checks() {
            checks.unmapped(&region.range);
        }
        tables
            .code
            .retain(|code| !region.range.contains(&code.start()));
        self.removals.fetch_add(1, Ordering::Release);
        true
    }

    /// Lets the device touch the pages of `range`.
    ///
    /// # Safety
    /// They must stay mapped in this process until they are unpinned and no kernel is running.
    #[allow(unsafe_code, reason = "kernels will dereference these addresses")]
    pub unsafe fn pin(&self, range: Range<u64>) {
        self.tables_mut().pinned.push(Arc::new(Region {
            range: pages_of(range),
            writable: true,
            _backing: None,
        }));
    }

    /// Undoes one [`Self::pin`] of the same range.
    pub fn unpin(&self, range: Range<u64>) {
        let (mut tables, pages) = (self.tables_mut(), pages_of(range));
        if let Some(index) = tables
            .pinned
            .iter()
            .position(|region| region.range == pages)
        {
            tables.pinned.swap_remove(index);
            self.removals.fetch_add(1, Ordering::Release);
        }
    }

    pub fn read(&self, address: u64, bytes: &mut [u8]) -> Result<(), Cause> {
        GlobalView::new(self).read(address, bytes)
    }

    pub fn write(&self, address: u64, bytes: &[u8]) -> Result<(), Cause> {
        self.note_written(address..address.saturating_add(bytes.len() as u64), None);
        GlobalView::new(self).write(address, bytes)
    }

    pub(crate) fn add_code(&self, code: Arc<Code>) {
        self.tables_mut().code.push(code);
    }

    pub(crate) fn code_at(&self, pc: u64) -> Option<Arc<Code>> {
        self.tables()
            .code
            .iter()
            .find(|code| code.contains(pc))
            .cloned()
    }

    pub(super) fn region_at(&self, address: u64) -> Option<Arc<Region>> {
        self.device_region_at(address).or_else(|| {
            let mapping = self.reaches_host.then(|| host::mapping_at(address))??;
            Some(Arc::new(Region {
                range: mapping.range,
                writable: mapping.writable,
                _backing: None,
            }))
        })
    }

    pub(super) fn reaches_host(&self) -> bool {
        self.reaches_host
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
            .find(|region| region.range.contains(&address))
            .cloned()
    }

    pub(super) fn removals(&self) -> u64 {
        self.removals.load(Ordering::Acquire)
    }

    fn tables(&self) -> RwLockReadGuard<'_, Tables> {
        self.tables.read().unwrap_or_else(PoisonError::into_inner)
    }

    fn tables_mut(&self) -> RwLockWriteGuard<'_, Tables> {
        self.tables.write().unwrap_or_else(PoisonError::into_inner)
    }
}
