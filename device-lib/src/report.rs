//! Counts an error, and writes a record for the host if it is the first of its kind.

use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicU32, AtomicU64, fence};

use hipsan_abi::finding::{
    Buffer, CAPACITY, CAPACITY_FOR_JUMPS, Fault, Location, MAX_CALLERS, PUBLISHED, Record, TALLIES,
    mix,
};

use crate::frames::Frames;
use crate::object::Object;
use crate::target;

/// How many callers tell errors apart. Unoptimised code reaches one site in `atomicAdd` from many
/// lines, but each depth of a recursion should not be an error of its own.
const CALLERS_IN_KEY: usize = 8;
const MAX_STEPS: u64 = 256;
/// Bounds the wait for a record, whose writer may be a lane that cannot run until we go on.
const MAX_POLLS: u32 = 1 << 14;

#[derive(Clone, Copy)]
pub(crate) struct Error {
    pub(crate) fault: Fault,
    pub(crate) location: Location,
    pub(crate) address: u64,
    pub(crate) length: u64,
    pub(crate) object: Object,
    /// As in [`Record`].
    pub(crate) distance: u64,
}

pub(crate) struct Findings<'a> {
    /// Each is a key and a count.
    tallies: &'a [[AtomicU64; 2]; TALLIES as usize],
    buffer: *mut Buffer,
    claimed: &'a AtomicU64,
    lost: &'a AtomicU64,
}

impl<'a> Findings<'a> {
    /// # Safety
    /// `buffer` is valid for `'a`, and its records are written only through claims on `claimed`.
    #[allow(unsafe_code, reason = "writes to the host's buffer")]
    pub(crate) unsafe fn new(
        tallies: &'a [[AtomicU64; 2]; TALLIES as usize],
        buffer: *mut Buffer,
        claimed: &'a AtomicU64,
        lost: &'a AtomicU64,
    ) -> Self {
        Self {
            tallies,
            buffer,
            claimed,
            lost,
        }
    }

    /// `history` gives where the object was allocated and freed; only a first error asks.
    #[allow(unsafe_code, reason = "writes to the host's buffer")]
    #[inline(always)]
    pub(crate) fn add(
        &self,
        error: Error,
        module: u32,
        frames: Frames,
        history: impl FnOnce() -> [Location; 2],
    ) {
        if error.fault == Fault::Jump && self.claimed.load(Relaxed) >= CAPACITY_FOR_JUMPS {
            return;
        }
        let Some((tally, first)) = self.tally(key(error, frames)) else {
            self.lost.fetch_add(1, Relaxed);
            return;
        };
        let count = &self.tallies[(tally % TALLIES) as usize][1];
        count.fetch_add(1, Relaxed);
        if first {
            let index = self.claimed.fetch_add(1, Relaxed);
            if index < CAPACITY {
                // SAFETY: the index is in range, and nobody else has claimed it.
                let record = unsafe { &mut (*self.buffer).records[index as usize] };
                [record.allocated, record.freed] = history();
                record.module = module;
                record.tally = tally as u32;
                publish(record, error, frames);
            }
            fence(Release);
            count.fetch_add(PUBLISHED, Relaxed);
        }
        if error.fault == Fault::Trap {
            // A trap ends every wave, the one that is writing the record included.
            let mut polls = 0;
            while count.load(Relaxed) & PUBLISHED == 0 && polls < MAX_POLLS {
                target::pause();
                polls += 1;
            }
            fence(Acquire);
        }
    }

    /// Tells the host why a trap is about to follow.
    #[allow(unsafe_code, reason = "writes to the host's buffer")]
    #[inline(always)]
    pub(crate) fn end_run_at(&self, location: Location) {
        // SAFETY: the field is an aligned `u64`, which is only ever accessed atomically.
        unsafe { AtomicU64::from_ptr(&raw mut (*self.buffer).over_budget_at.0) }
            .store(location.0, Relaxed);
        fence(Release);
    }

    /// The index of `key`'s tally, and whether this call made it.
    #[inline(always)]
    fn tally(&self, key: u64) -> Option<(u64, bool)> {
        let mut step = 0;
        // Each further exit from the loop would keep a mask in registers.
        let (index, held) = loop {
            let index = (key >> 8).wrapping_add(step) % TALLIES;
            let slot = &self.tallies[index as usize][0];
            let mut held = slot.load(Relaxed);
            if held == 0 {
                let (Ok(before) | Err(before)) = slot.compare_exchange(0, key, Relaxed, Relaxed);
                held = before;
            }
            step += 1;
            if (held == 0) | (held == key) | (step == MAX_STEPS) {
                break (index, held);
            }
        };
        ((held == 0) | (held == key)).then_some((index, held == 0))
    }
}

#[inline(always)]
fn key(error: Error, frames: Frames) -> u64 {
    let object = u64::from(error.object.number) << 16 | (error.object.origin as u64) << 8;
    // A jump that the host finds meant must not hide one to elsewhere.
    let own = mix(mix(0, error.location.0), object | error.fault as u64)
        .wrapping_add(error.distance << 8);
    frames
        .calls()
        .take(CALLERS_IN_KEY)
        .fold(own, |hash, call| mix(hash, call.into()))
        | 1
}

#[allow(unsafe_code, reason = "writes to the host's buffer")]
#[inline(always)]
fn publish(record: &mut Record, error: Error, frames: Frames) {
    record.fault = error.fault as u32;
    record.location = error.location;
    record.address = error.address;
    record.length = error.length;
    record.origin = error.object.origin as u32;
    record.object = error.object.number;
    record.object_base = error.object.base;
    record.object_size = error.object.size;
    record.distance = error.distance;
    record.launch = target::launch();
    record.thread = target::thread();
    record.block = target::block();
    let mut depth = 0;
    for call in frames.calls() {
        // The last slot is written over until it holds the kernel's own call.
        record.callers[depth.min(MAX_CALLERS - 1)] = call;
        depth += 1;
    }
    record.caller_count = depth.min(MAX_CALLERS) as u64;
    // SAFETY: the field is an aligned `u32`, which the host only reads atomically.
    unsafe { AtomicU32::from_ptr(&raw mut record.ready) }.store(1, Release);
}

#[cfg(test)]
mod tests {
    use std::boxed::Box;

    use super::*;

    struct Device {
        tallies: Box<[[AtomicU64; 2]; TALLIES as usize]>,
        buffer: Box<Buffer>,
        claimed: AtomicU64,
        lost: AtomicU64,
    }

    #[allow(unsafe_code, reason = "writes to the host's buffer")]
    impl Device {
        fn new() -> Self {
            // SAFETY: both hold only integers.
            let (tallies, buffer) = unsafe {
                (
                    Box::new_zeroed().assume_init(),
                    Box::new_zeroed().assume_init(),
                )
            };
            Self {
                tallies,
                buffer,
                claimed: AtomicU64::new(0),
                lost: AtomicU64::new(0),
            }
        }

        fn add(&mut self, site: u32, address: u64) {
            let buffer = &raw mut *self.buffer;
            // SAFETY: the buffer is borrowed for as long as `findings` lives.
            let findings =
                unsafe { Findings::new(&self.tallies, buffer, &self.claimed, &self.lost) };
            let location = Location::site(1, site);
            let error = Error {
                fault: Fault::Wild,
                location,
                address,
                length: 4,
                object: Object::NONE,
                distance: 0,
            };
            findings.add(error, 1, Frames::EMPTY, Default::default);
        }

        fn count(&self, tally: usize) -> u64 {
            self.tallies[tally][1].load(Relaxed) & !PUBLISHED
        }
    }

    #[test]
    fn the_first_error_at_a_site_is_recorded_and_all_are_counted() {
        let mut device = Device::new();
        for (site, address) in [(5, 100), (5, 104), (6, 200), (5, 108)] {
            device.add(site, address);
        }
        let seen = |index: usize| {
            let record = device.buffer.records[index];
            (
                record.ready,
                record.address,
                device.count(record.tally as usize),
            )
        };
        assert_eq!([seen(0), seen(1)], [(1, 100, 3), (1, 200, 1)]);
        assert_eq!(device.buffer.records[2].ready, 0);
    }

    #[test]
    fn more_sites_than_fit_are_still_counted() {
        let mut device = Device::new();
        (0..50_000).for_each(|site| device.add(site, 0));
        let tallied: u64 = (0..TALLIES as usize).map(|tally| device.count(tally)).sum();
        assert_eq!(tallied + device.lost.load(Relaxed), 50_000);
        assert!(device.buffer.records.iter().all(|record| record.ready == 1));
    }
}
