//! Device memory as the runtime uses it: through the vendor's copy calls, never through a pointer.

#[cfg(test)]
mod fake;
mod plain;
mod records;
mod requests;

use anyhow::Result;

#[cfg(test)]
pub(crate) use self::fake::FakeMemory;
use self::plain::Plain;
pub(crate) use self::records::Records;
#[cfg(not(feature = "cuda"))]
pub(crate) use self::requests::Request;
pub(crate) use self::requests::Requests;

/// Less free memory than this is left to the program, and to the vendor's own needs at a launch.
const MARGIN: u64 = 32 << 20;

/// One device's memory. No method may wait for a running kernel, or use one of the program's streams.
///
/// # Safety
/// What `allocate_pinned` gives is aligned to a page, has the size that was asked for, and can be
/// read and written by the host until it is released or the vendor's runtime goes down.
#[allow(
    unsafe_code,
    reason = "the host follows the addresses of pinned memory"
)]
pub(crate) unsafe trait DeviceMemory: Send {
    /// Memory whose changes running kernels can see.
    fn allocate(&self, bytes: u64) -> Result<u64>;

    /// The same for the object table, which is written while the program's work is queued.
    fn allocate_table(&self, bytes: u64) -> Result<u64> {
        self.allocate(bytes)
    }

    /// Whether one of its live allocations starts here.
    #[cfg(feature = "cuda")]
    fn gave(&self, _address: u64) -> bool {
        false
    }

    /// `None` if that is not known.
    fn free_bytes(&self) -> Option<u64> {
        None
    }

    /// Memory of the kind that kernels get from the vendor's own `malloc`. Some atomics work on no other.
    fn allocate_heap(&self, bytes: u64) -> Result<u64> {
        self.allocate(bytes)
    }

    /// # Safety
    /// If it is pinned memory, the host holds no reference into it.
    unsafe fn release(&self, address: u64);

    /// Coherent host memory, at the same address for host and device.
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

impl dyn DeviceMemory + '_ {
    pub(crate) fn write<T: Plain>(&self, address: u64, values: &[T]) -> Result<()> {
        self.write_bytes(address, plain::bytes(values))
    }

    pub(crate) fn read<T: Plain>(&self, address: u64, count: usize) -> Result<Vec<T>> {
        let mut values = vec![T::default(); count];
        if count > 0 {
            self.read_bytes(address, plain::bytes_mut(&mut values))?;
        }
        Ok(values)
    }

    /// Whether these values lie at `address`.
    pub(crate) fn holds<T: Plain>(&self, address: u64, values: &[T]) -> Result<bool> {
        let expected = plain::bytes(values);
        Ok(self.read::<u8>(address, expected.len())? == expected)
    }

    pub(crate) fn read_one<T: Plain>(&self, address: u64) -> Result<T> {
        Ok(self.read(address, 1)?[0])
    }

    pub(crate) fn zero(&self, address: u64, bytes: u64) -> Result<()> {
        self.write_bytes(address, &vec![0; bytes as usize])
    }

    /// Calls `allocate`, unless the device is nearly full. Pinned memory is slower to read, but the
    /// program may have a use for the device's last byte.
    pub(crate) fn allocate_anywhere(
        &self,
        bytes: u64,
        allocate: impl FnOnce(&Self, u64) -> Result<u64>,
    ) -> Result<u64> {
        let has_room = self.free_bytes().is_none_or(|free| free > bytes + MARGIN);
        let on_device = has_room.then(|| allocate(self, bytes).ok()).flatten();
        on_device.map_or_else(|| self.allocate_pinned(bytes), Ok)
    }

    pub(crate) fn allocate_zeroed(&self, bytes: u64) -> Result<u64> {
        let address = self.allocate_anywhere(bytes, Self::allocate)?;
        self.zero(address, bytes)?;
        Ok(address)
    }
}
