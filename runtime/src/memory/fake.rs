//! Device memory for tests.

use std::ops::Range;
use std::sync::Mutex;

use anyhow::Result;

use super::DeviceMemory;

/// Starts as garbage, and grows as it is allocated. It lists the writes.
#[derive(Default)]
pub(crate) struct FakeMemory(pub(crate) Mutex<Vec<u8>>, pub(crate) Mutex<Vec<Range<u64>>>);

#[allow(unsafe_code, reason = "makes the trait's promise")]
// SAFETY: it has no pinned memory.
unsafe impl DeviceMemory for FakeMemory {
    fn allocate(&self, bytes: u64) -> Result<u64> {
        let mut all = self.0.lock().unwrap();
        let address = all.len() + 256;
        all.resize(address + bytes as usize, 0xa5);
        Ok(address as u64)
    }

    unsafe fn release(&self, _: u64) {}

    fn allocate_pinned(&self, _: u64) -> Result<u64> {
        anyhow::bail!("a table has no pinned memory")
    }

    fn write_bytes(&self, address: u64, bytes: &[u8]) -> Result<()> {
        self.0.lock().unwrap()[address as usize..][..bytes.len()].copy_from_slice(bytes);
        self.1
            .lock()
            .unwrap()
            .push(address..address + bytes.len() as u64);
        Ok(())
    }

    fn read_bytes(&self, address: u64, bytes: &mut [u8]) -> Result<()> {
        bytes.copy_from_slice(&self.0.lock().unwrap()[address as usize..][..bytes.len()]);
        Ok(())
    }
}
