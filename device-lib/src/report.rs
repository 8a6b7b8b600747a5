//! Counts an error, and writes a record for the host if it is the first of its kind.

use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicU32, AtomicU64, fence};

use hipsan_abi::finding::{
    Buffer, CAPACITY, CAPACITY_FOR_JUMPS, Fault, Location, MAX_CALLERS, Origin, PUBLISHED, Record,
    TALLIES, mix,
};
use hipsan_abi::heap::{ALLOCATED_AT, FREED_AT};

use crate::frames::Frames;
use crate::heap::Heap;
use crate::judge::Ruling;
use crate::object::Object;
use crate::target::{self, settle, settle_word, unshared};

/// How many callers tell errors apart. Unoptimised code reaches one site in `atomicAdd` from many
/// lines, but each depth of a recursion should not be an error of its own.
const CALLERS_IN_KEY: u32 = 8;
const MAX_STEPS: u32 = 256;
/// Bounds the wait for a record, whose writer may be a lane that cannot run until we go on.
const MAX_POLLS: u32 = 1 << 14;

/// Where an error is counted and recorded, in one register.
#[derive(Clone, Copy)]
pub(crate) struct Counted(u32);

impl Counted {
    const NOT: Self = Self(0);
    const IS_COUNTED: u32 = 1;
    /// It is the first error of its kind.
    const IS_FIRST: u32 = 2;
    const HAS_RECORD: u32 = 4;
    /// Above the flags are the tally's index, and then the record's.
    const TALLY_SHIFT: u32 = 3;
    const RECORD_SHIFT: u32 = Self::TALLY_SHIFT + TALLIES.ilog2();

    fn has(self, flag: u32) -> bool {
        settle(self.0) & flag != 0
    }

    fn tally(self) -> u32 {
        (settle(self.0) >> Self::TALLY_SHIFT) % TALLIES as u32
    }

    fn record(self) -> u32 {
        const _: () = assert!(CAPACITY << Counted::RECORD_SHIFT == 1 << 32);
        settle(self.0) >> Self::RECORD_SHIFT
    }
}

/// An access, or what stands for one.
#[derive(Clone, Copy)]
pub(crate) struct Event {
    pub(crate) location: Location,
    pub(crate) address: u64,
    pub(crate) length: u64,
}

/// Stores to a record. Merged stores would need all their values in registers at once.
#[allow(unsafe_code, reason = "writes to the host's buffer")]
#[inline(always)]
fn set<T>(field: &mut T, value: T) {
    // SAFETY: it is a reference.
    unsafe { core::ptr::write_volatile(field, value) };
    target::then_barrier(());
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

    /// Counts an error. Only the first of its kind asks for its `object`, and for the `heap`.
    ///
    /// The steps follow each other and do not nest, since each level keeps a mask in registers.
    #[allow(unsafe_code, reason = "writes to the host's buffer")]
    #[inline(always)]
    pub(crate) fn add(
        &self,
        ruling: Ruling,
        event: Event,
        (module, frames): (u32, Frames),
        object: impl FnOnce(Ruling) -> Object,
        heap: impl FnOnce() -> Option<Heap<'a>>,
    ) -> Counted {
        let mut counted = Counted::NOT;
        let is_full = unshared(self.claimed).load(Relaxed) >= CAPACITY_FOR_JUMPS;
        if !(is_full & (ruling.fault() == Fault::Jump as u32)) {
            counted = self.tally(key(ruling, event.location, frames));
            if !counted.has(Counted::IS_COUNTED) {
                unshared(self.lost).fetch_add(1, Relaxed);
            }
        }
        if counted.has(Counted::IS_COUNTED) {
            self.count(counted).fetch_add(1, Relaxed);
        }
        if counted.has(Counted::IS_FIRST) {
            let index = unshared(self.claimed).fetch_add(1, Relaxed);
            let claim = Counted::HAS_RECORD | (index as u32) << Counted::RECORD_SHIFT;
            counted.0 |= if index < CAPACITY { claim } else { 0 };
        }
        // SAFETY: below, each reference ends before the next is made, and the record is claimed.
        let record = || unsafe { self.record(counted) };
        if counted.has(Counted::HAS_RECORD) {
            describe_error(record(), ruling.settled(), event);
        }
        if counted.has(Counted::HAS_RECORD) & (ruling.settled().origin() != Origin::None as u32) {
            let object = object(ruling);
            describe_object(record(), object);
            if object.origin == Origin::Heap
                && let Some(heap) = heap()
            {
                set(
                    &mut record().allocated,
                    heap.history(object.base, ALLOCATED_AT),
                );
                set(&mut record().freed, heap.history(object.base, FREED_AT));
            }
        }
        if counted.has(Counted::HAS_RECORD) {
            set(&mut record().module, module);
            set(&mut record().tally, counted.tally());
            publish(record(), frames);
        }
        if counted.has(Counted::IS_FIRST) {
            fence(Release);
            self.count(counted).fetch_add(PUBLISHED, Relaxed);
        }
        counted
    }

    /// # Safety
    /// The error has a record, and there is no other reference to it.
    #[allow(unsafe_code, reason = "writes to the host's buffer")]
    #[inline(always)]
    unsafe fn record(&self, counted: Counted) -> &'a mut Record {
        let offset = settle(counted.record() * size_of::<Record>() as u32);
        // SAFETY: the index is in range, and nobody else has claimed it.
        unsafe {
            &mut *(&raw mut (*self.buffer).records)
                .cast::<Record>()
                .byte_add(offset as usize)
        }
    }

    /// Waits for the error's record. A trap ends every wave, the one that is writing it included.
    #[inline(always)]
    pub(crate) fn await_record(&self, counted: Counted) {
        if !counted.has(Counted::IS_COUNTED) {
            return;
        }
        let mut polls = 0;
        while self.count(counted).load(Relaxed) & PUBLISHED == 0 && polls < MAX_POLLS {
            target::pause();
            polls += 1;
        }
        fence(Acquire);
    }

    #[inline(always)]
    fn count(&self, counted: Counted) -> &AtomicU64 {
        &self.tallies[counted.tally() as usize][1]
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

    /// Finds `key`'s tally, or makes it.
    #[inline(always)]
    fn tally(&self, key: u64) -> Counted {
        let mut step = 0;
        loop {
            let index = || (settle(key as u32) >> 8).wrapping_add(step) % TALLIES as u32;
            // Where the key is there already, the exchange only reads.
            let (Ok(held) | Err(held)) = self.tallies[index() as usize][0].compare_exchange(
                settle_word(0),
                key,
                Relaxed,
                Relaxed,
            );
            let flags = if held == key { Counted::IS_COUNTED } else { 0 };
            let flags = settle(if held == 0 {
                Counted::IS_COUNTED | Counted::IS_FIRST
            } else {
                flags
            });
            let found = settle(index() << Counted::TALLY_SHIFT | flags);
            step += 1;
            if (found & Counted::IS_COUNTED != 0) | (step == MAX_STEPS) {
                return Counted(found);
            }
        }
    }
}

#[inline(always)]
fn key(ruling: Ruling, location: Location, frames: Frames) -> u64 {
    let kind = u64::from(ruling.number) << 32 | u64::from(ruling.origin() << 8 | ruling.fault());
    // A jump that the host finds meant must not hide one to elsewhere.
    let own = mix(mix(0, location.0), kind).wrapping_add(ruling.distance << 8);
    let add = |hash, _, call: u32| mix(hash, call.into());
    frames.fold_calls(CALLERS_IN_KEY, own, add).0 | 1
}

#[inline(always)]
fn describe_error(record: &mut Record, ruling: Ruling, event: Event) {
    set(&mut record.fault, ruling.fault());
    set(&mut record.address, event.address);
    set(&mut record.distance, settle_word(ruling.distance));
    set(&mut record.location, event.location);
    set(&mut record.length, event.length);
    set(&mut record.allocated, Location::default());
    set(&mut record.freed, Location::default());
    describe_object(record, Object::NONE);
}

#[inline(always)]
fn describe_object(record: &mut Record, object: Object) {
    set(&mut record.object_size, object.size);
    set(&mut record.object_base, object.base);
    set(&mut record.origin, object.origin as u32);
    set(&mut record.object, object.number);
}

#[allow(unsafe_code, reason = "writes to the host's buffer")]
#[inline(always)]
fn publish(record: &mut Record, frames: Frames) {
    set(&mut record.launch, target::launch());
    let [block_x, block_y, block_z] = target::block();
    set(&mut record.thread[0], target::thread()[0]);
    set(&mut record.thread[1], target::thread()[1]);
    set(&mut record.thread[2], target::thread()[2]);
    set(&mut record.block[0], block_x);
    set(&mut record.block[1], block_y);
    set(&mut record.block[2], block_z);
    const MOST: u32 = MAX_CALLERS as u32;
    // The last slot is written over until it holds the kernel's own call.
    let add = |(), depth: u32, call| set(&mut record.callers[depth.min(MOST - 1) as usize], call);
    let ((), depth) = frames.fold_calls(u32::MAX, (), add);
    set(&mut record.caller_count, depth.min(MOST).into());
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
            let ruling = Ruling::against(Fault::Wild, Object::NONE);
            let event = Event {
                location,
                address,
                length: 4,
            };
            findings.add(ruling, event, (1, Frames::EMPTY), |_| Object::NONE, || None);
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
