//! Device memory as the runtime uses it: through the vendor's copy calls, never through a pointer.
#![allow(
    unsafe_code,
    reason = "views ABI structures as bytes, and reads pinned memory"
)]

use std::sync::atomic::{AtomicU32, Ordering};

use anyhow::Result;
use hipsan_abi::finding::{CAPACITY, Record, Tally};
use hipsan_abi::state::{Binding, DeviceState, ModuleState};
use hipsan_abi::table::{self, CacheEntry};

/// One device's memory. No method may wait for a running kernel, or use one of the program's streams.
pub(crate) trait DeviceMemory: Send {
    /// Memory whose changes running kernels can see.
    fn allocate(&self, bytes: u64) -> Result<u64>;

    fn release(&self, address: u64);

    /// Coherent host memory, at the same address for host and device. It is never released.
    fn allocate_pinned(&self, bytes: u64) -> Result<u64>;

    /// Complete when it returns, so that writes take effect in the order of the calls.
    fn write_bytes(&self, address: u64, bytes: &[u8]) -> Result<()>;

    fn read_bytes(&self, address: u64, bytes: &mut [u8]) -> Result<()>;
}

/// The error of a read from a device that a trap or a fault has stopped for good.
/// Only pinned memory can still be read.
#[derive(Debug)]
pub(crate) struct Stopped;

impl std::fmt::Display for Stopped {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("the device has stopped")
    }
}

impl std::error::Error for Stopped {}

/// `None` in place of [`Stopped`].
pub(crate) fn unless_stopped<T>(result: Result<T>) -> Result<Option<T>> {
    match result {
        Err(error) if error.is::<Stopped>() => Ok(None),
        result => result.map(Some),
    }
}

/// # Safety
/// The type has no padding, and any bytes are a value of it.
pub(crate) unsafe trait Plain: Copy + Default {}

macro_rules! plain {
    ($($ty:ty)*) => {$(
        // SAFETY: an integer, or a `repr(C)` structure of integers that leave no gaps.
        unsafe impl Plain for $ty {}
    )*};
}
plain!(u8 u32 u64 Binding CacheEntry DeviceState ModuleState Tally table::Record);

impl dyn DeviceMemory + '_ {
    pub(crate) fn write<T: Plain>(&self, address: u64, values: &[T]) -> Result<()> {
        // SAFETY: `Plain` values have no padding.
        let bytes =
            unsafe { std::slice::from_raw_parts(values.as_ptr().cast(), size_of_val(values)) };
        self.write_bytes(address, bytes)
    }

    pub(crate) fn read<T: Plain>(&self, address: u64, count: usize) -> Result<Vec<T>> {
        let mut values = vec![T::default(); count];
        let size = size_of_val(values.as_slice());
        if size > 0 {
            // SAFETY: any bytes are `Plain` values.
            self.read_bytes(address, unsafe {
                std::slice::from_raw_parts_mut(values.as_mut_ptr().cast(), size)
            })?;
        }
        Ok(values)
    }

    pub(crate) fn read_one<T: Plain>(&self, address: u64) -> Result<T> {
        Ok(self.read(address, 1)?[0])
    }

    pub(crate) fn zero(&self, address: u64, bytes: u64) -> Result<()> {
        self.write_bytes(address, &vec![0; bytes as usize])
    }

    pub(crate) fn allocate_zeroed(&self, bytes: u64) -> Result<u64> {
        let address = self.allocate(bytes)?;
        self.zero(address, bytes)?;
        Ok(address)
    }
}

/// The pinned buffer that the device writes its records to.
pub(crate) struct Records {
    address: u64,
}

impl Records {
    pub(crate) fn new(memory: &dyn DeviceMemory) -> Result<Self> {
        let records = Self {
            address: memory.allocate_pinned(CAPACITY * size_of::<Record>() as u64)?,
        };
        (0..CAPACITY).for_each(|index| records.ready(index).store(0, Ordering::Release));
        Ok(records)
    }

    pub(crate) fn address(&self) -> u64 {
        self.address
    }

    fn slot(&self, index: u64) -> *mut Record {
        (self.address as *mut Record).wrapping_add((index % CAPACITY) as usize)
    }

    fn ready(&self, index: u64) -> &AtomicU32 {
        // SAFETY: the slot lies in the buffer, and both sides only access this field atomically.
        unsafe { AtomicU32::from_ptr(&raw mut (*self.slot(index)).ready) }
    }

    /// The record, once the device has finished it.
    pub(crate) fn get(&self, index: u64) -> Option<Record> {
        let is_ready = index < CAPACITY && self.ready(index).load(Ordering::Acquire) != 0;
        // SAFETY: the slot lies in the buffer, and any bytes are a `Record`.
        is_ready.then(|| unsafe { self.slot(index).read_volatile() })
    }
}
