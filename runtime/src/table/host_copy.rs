//! The host's copy of a table's memory. Every write to the device goes through it.

use std::collections::BTreeMap;
use std::ops::Range;

use anyhow::Result;

use crate::memory::DeviceMemory;

pub(super) const WORD: u64 = size_of::<u64>() as u64;
/// ROCr copies single bytes up to the first multiple of this, and only then whole words.
const LINE: u64 = 256;
/// Each write is a round trip, so more than this many are merged into one. The number is a guess.
const MAX_WRITES: usize = 8;

/// The words of each allocation, by its address.
#[derive(Default)]
pub(super) struct HostCopy(BTreeMap<u64, Vec<u64>>);

impl HostCopy {
    /// Takes a new allocation in, and clears it. A kernel may have cached the words beside one that
    /// it read, and must not find garbage there once they are in use.
    pub(super) fn adopt(
        &mut self,
        memory: &dyn DeviceMemory,
        start: u64,
        bytes: u64,
    ) -> Result<()> {
        self.0.insert(start, vec![0; (bytes / WORD) as usize]);
        memory.zero(start, bytes)
    }

    pub(super) fn bytes(&self) -> u64 {
        self.0.values().map(|words| words.len() as u64 * WORD).sum()
    }

    /// The words from `address` to the end of its allocation.
    pub(super) fn words(&mut self, address: u64) -> &mut [u64] {
        let below = self.0.range_mut(..=address).next_back();
        let (start, words) = below.expect("the table uses only memory that was adopted");
        &mut words[((address - start) / WORD) as usize..]
    }

    pub(super) fn write(
        &mut self,
        memory: &dyn DeviceMemory,
        address: u64,
        words: &[u64],
    ) -> Result<()> {
        let changed = self.change(address, words);
        self.send(memory, &[changed])
    }

    /// Returns what must then be sent.
    pub(super) fn change(&mut self, address: u64, words: &[u64]) -> Range<u64> {
        self.words(address)[..words.len()].copy_from_slice(words);
        address..address + words.len() as u64 * WORD
    }

    /// Brings the device up to date with changes to one allocation, in any order. It writes whole
    /// lines, so that a running kernel never sees an entry change byte by byte.
    pub(super) fn send(&mut self, memory: &dyn DeviceMemory, changed: &[Range<u64>]) -> Result<()> {
        let send_one = |part: Range<u64>| {
            let (start, end) = (
                part.start - part.start % LINE,
                part.end.next_multiple_of(LINE),
            );
            memory.write(start, &self.words(start)[..((end - start) / WORD) as usize])
        };
        let mut parts = changed.iter().cloned();
        if changed.len() <= MAX_WRITES {
            return parts.try_for_each(send_one);
        }
        let all = parts.reduce(|a, b| a.start.min(b.start)..a.end.max(b.end));
        all.map_or(Ok(()), send_one)
    }

    /// Whether the device still has what was written.
    pub(super) fn is_intact(&self, memory: &dyn DeviceMemory) -> Result<bool> {
        for (&start, words) in &self.0 {
            if !memory.holds(start, words)? {
                return Ok(false);
            }
        }
        Ok(true)
    }
}
