//! Checked access to global memory, which other threads may be using at the same time.
//!
//! Aligned words are read and written with host atomics, so they never tear. Loads acquire and
//! stores release, which costs nothing on x86 and is at least what any amdgcn cache policy gives.

#![allow(
    unsafe_code,
    reason = "device addresses are host addresses, dereferenced after a check"
)]

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Release, SeqCst};
use std::sync::atomic::{AtomicU8, AtomicU16, AtomicU32, AtomicU64};

use super::space::Region;
use super::{
    Access, AddressSpace, Data, Memory, Space, Window, lane_bytes, set_lane_bytes, with_size,
};
use crate::fault::{Cause, Step};
use crate::lanes::{LANES, for_each_lane, lanes_of, lanes_where, split};

const REMEMBERED_REGIONS: usize = 16;

/// One thread's way into an [`AddressSpace`]. It remembers regions, as a TLB does.
pub(crate) struct GlobalView<'a> {
    space: &'a AddressSpace,
    /// Newest last. The range is repeated here to save a pointer chase.
    recent: Vec<(Range<u64>, Arc<Region>)>,
    removals_seen: u64,
    /// Parts of regions in which the bounds check has nothing to say.
    cleared: Vec<(Range<u64>, Arc<Region>)>,
}

impl<'a> GlobalView<'a> {
    pub(crate) fn new(space: &'a AddressSpace) -> Self {
        Self {
            space,
            recent: Vec::new(),
            cleared: Vec::new(),
            removals_seen: space.removals(),
        }
    }

    pub(crate) fn forget_unmapped(&mut self) {
        let removals = self.space.removals();
        if removals != self.removals_seen {
            self.removals_seen = removals;
            self.recent.clear();
            self.cleared.clear();
        }
    }

    /// Takes in that any access to `range` is good. `address` is one that has just been made there.
    pub(crate) fn note_cleared(&mut self, address: u64, range: Range<u64>) {
        let holds = |it: &&(Range<u64>, Arc<Region>)| it.0.contains(&address);
        let is_new = !self.cleared.iter().any(|it| holds(&it));
        if let Some((pages, region)) = self
            .recent
            .iter()
            .find(holds)
            .filter(|it| is_new && it.1.writable)
        {
            if self.cleared.len() == REMEMBERED_REGIONS {
                self.cleared.remove(0);
            }
            let both = pages.start.max(range.start)..pages.end.min(range.end);
            self.cleared.push((both, Arc::clone(region)));
        }
    }

    /// Like [`Memory::window`], within what is cleared. A scalar `base` must lie there too, or it could be another object's.
    #[inline(always)]
    pub(crate) fn cleared_window(&mut self, address: u64, base: Option<u64>) -> Option<Window<'_>> {
        let (range, _) = self.cleared.iter().find(|it| it.0.contains(&address))?;
        // SAFETY: the entry keeps its writable region mapped, and the window borrows it.
        base.is_none_or(|it| range.contains(&it))
            .then(|| unsafe { Window::around(address, range.clone()) })
    }

    /// The region around `address`. Its pages stay mapped until the next call.
    #[inline(always)]
    fn region(&mut self, address: u64) -> Result<Range<u64>, Cause> {
        match self
            .recent
            .iter()
            .find(|(range, _)| range.contains(&address))
        {
            Some((range, _)) => Ok(range.clone()),
            None => self.look_up(address),
        }
    }

    #[cold]
    fn look_up(&mut self, address: u64) -> Result<Range<u64>, Cause> {
        let region = self
            .space
            .region_at(address)
            .ok_or(Cause::PageFault { address })?;
        if self.recent.len() == REMEMBERED_REGIONS {
            self.recent.remove(0);
        }
        let range = region.range.clone();
        self.recent.push((range.clone(), region));
        Ok(range)
    }

    /// The pages around `address`, if a kernel may use them without their being in any object.
    pub(crate) fn unlisted_around(&mut self, address: u64) -> Option<Range<u64>> {
        let pages = self.region(address).ok()?;
        let mut regions = self.recent.iter();
        let is_unlisted =
            regions.any(|(range, it)| *range == pages && it.is_unlisted.load(Acquire));
        (is_unlisted || self.space.reaches_host()).then_some(pages)
    }

    /// Few spaces have read-only pages, so only those pay for this.
    #[cold]
    fn require_writable(&mut self, access: Access<'_>) -> Step {
        for lane in lanes_of(access.lanes) {
            let first = access.addresses[lane];
            for address in [first, first.wrapping_add(access.size as u64 - 1)] {
                self.region(address).map_err(|cause| cause.in_lane(lane))?;
                let mut regions = self.recent.iter();
                if regions.any(|(range, region)| range.contains(&address) && !region.writable) {
                    return Err(Cause::PageFault { address }.in_lane(lane));
                }
            }
        }
        Ok(())
    }

    /// Calls `copy(address, offset, length)` for each piece that lies in one region.
    fn for_each_piece(
        &mut self,
        address: u64,
        length: usize,
        mut copy: impl FnMut(u64, usize, usize),
    ) -> Result<(), Cause> {
        let mut done = 0;
        while done < length {
            let next = address + done as u64;
            let piece = (length - done).min((self.region(next)?.end - next) as usize);
            copy(next, done, piece);
            done += piece;
        }
        Ok(())
    }

    pub(crate) fn read(&mut self, address: u64, bytes: &mut [u8]) -> Result<(), Cause> {
        self.for_each_piece(address, bytes.len(), |from, offset, length| {
            // SAFETY: the piece lies in a mapped region, and inside `bytes`.
            unsafe { copy_words(bytes[offset..].as_mut_ptr(), from as *const u8, length) }
        })
    }

    pub(crate) fn write(&mut self, address: u64, bytes: &[u8]) -> Result<(), Cause> {
        self.for_each_piece(address, bytes.len(), |to, offset, length| {
            // SAFETY: the piece lies in a mapped region, and inside `bytes`.
            unsafe { copy_words(to as *mut u8, bytes[offset..].as_ptr(), length) }
        })
    }

    pub(crate) fn read_words(&mut self, address: u64, words: &mut [u32]) -> Result<(), Cause> {
        let length = size_of_val(words);
        if self.region(address)?.end - address < length as u64 || !address.is_multiple_of(4) {
            // SAFETY: the same memory, and any bytes make a `u32`.
            let bytes =
                unsafe { std::slice::from_raw_parts_mut(words.as_mut_ptr().cast(), length) };
            return self.read(address, bytes);
        }
        let (pairs, rest) = if address.is_multiple_of(8) {
            words.as_chunks_mut::<2>()
        } else {
            (&mut [][..], words)
        };
        let mut next = address;
        // SAFETY: every word is aligned and lies in the region found above.
        unsafe {
            for pair in pairs {
                *pair = split(AtomicU64::from_ptr(next as _).load(Acquire));
                next += 8;
            }
            for word in rest {
                *word = AtomicU32::from_ptr(next as _).load(Acquire);
                next += 4;
            }
        }
        Ok(())
    }

    /// Splits off the lanes whose accesses are aligned and lie in the same region as the first
    /// lane's. Usually that is all of them. The region stays mapped until the next lookup.
    #[inline(always)]
    fn direct_lanes(&mut self, access: Access<'_>) -> u64 {
        let first = access.addresses[access.lanes.trailing_zeros() as usize % LANES];
        let Ok(region) = self.region(first) else {
            return 0;
        };
        let last_offset = region.end - region.start - access.size as u64;
        let misalignment = unit(access.size) as u64 - 1;
        lanes_where(access.lanes, |lane| {
            let offset = access.addresses[lane].wrapping_sub(region.start);
            (offset <= last_offset) & (offset & misalignment == 0)
        })
    }

    /// Loads the `direct` lanes, which `direct_lanes` has just returned, and then the rest.
    fn load_sized<const SIZE: usize>(
        &mut self,
        access: Access<'_>,
        direct: u64,
        data: &mut Data,
    ) -> Step {
        for_each_lane(
            direct,
            #[inline(always)]
            |lane| {
                // SAFETY: direct lanes are aligned and mapped.
                set_lane_bytes(data, lane, unsafe {
                    load_aligned::<SIZE>(access.addresses[lane])
                });
            },
        );
        for lane in lanes_of(access.lanes & !direct) {
            let mut bytes = [0; SIZE];
            self.read(access.addresses[lane], &mut bytes)
                .map_err(|cause| cause.in_lane(lane))?;
            set_lane_bytes(data, lane, bytes);
        }
        Ok(())
    }

    fn store_sized<const SIZE: usize>(
        &mut self,
        access: Access<'_>,
        direct: u64,
        data: &Data,
    ) -> Step {
        // Where lanes overlap the highest one wins, so they cannot be taken out of order.
        if direct == access.lanes {
            for_each_lane(
                direct,
                #[inline(always)]
                |lane| {
                    // SAFETY: direct lanes are aligned and mapped.
                    unsafe {
                        store_aligned(access.addresses[lane], lane_bytes::<SIZE>(data, lane))
                    };
                },
            );
            return Ok(());
        }
        for lane in lanes_of(access.lanes) {
            let bytes = lane_bytes::<SIZE>(data, lane);
            self.write(access.addresses[lane], &bytes)
                .map_err(|cause| cause.in_lane(lane))?;
        }
        Ok(())
    }
}

/// For the host, which makes few accesses.
impl AddressSpace {
    pub fn read(&self, address: u64, bytes: &mut [u8]) -> Result<(), Cause> {
        GlobalView::new(self).read(address, bytes)
    }

    pub(crate) fn write(&self, address: u64, bytes: &[u8]) -> Result<(), Cause> {
        GlobalView::new(self).write(address, bytes)
    }
}

impl Memory for GlobalView<'_> {
    const SPACE: Space = Space::Global;

    #[inline(always)]
    fn window(&mut self, address: u64, is_written: bool) -> Option<Window<'_>> {
        if is_written && self.space.has_read_only_pages() {
            return None;
        }
        let region = self.region(address).ok()?;
        // SAFETY: the region stays mapped until the next lookup, which the window's borrow prevents.
        Some(unsafe { Window::around(address, region) })
    }

    #[inline(always)]
    fn load(&mut self, access: Access<'_>, data: &mut Data) -> Step {
        let direct = self.direct_lanes(access);
        with_size!(access.size, self.load_sized(access, direct, data))
    }

    #[inline(always)]
    fn store(&mut self, access: Access<'_>, data: &Data) -> Step {
        if self.space.has_read_only_pages() {
            self.require_writable(access)?;
        }
        let direct = self.direct_lanes(access);
        with_size!(access.size, self.store_sized(access, direct, data))
    }

    fn update(
        &mut self,
        access: Access<'_>,
        change: &dyn Fn(usize, u64) -> u64,
        old: &mut Data,
    ) -> Step {
        if self.space.has_read_only_pages() {
            self.require_writable(access)?;
        }
        for lane in lanes_of(access.lanes) {
            let address = access.addresses[lane];
            self.region(address).map_err(|cause| cause.in_lane(lane))?;
            if !address.is_multiple_of(access.size as u64) {
                return Err(Cause::MisalignedAtomic { address }.in_lane(lane));
            }
            // SAFETY: the address is aligned, so the whole word lies in the region just found.
            let value = unsafe {
                if access.size == 8 {
                    AtomicU64::from_ptr(address as _)
                        .update(SeqCst, SeqCst, |old| change(lane, old))
                } else {
                    let word = AtomicU32::from_ptr(address as _);
                    word.update(SeqCst, SeqCst, |old| change(lane, old.into()) as u32)
                        .into()
                }
            };
            [old[0][lane], old[1][lane]] = split(value);
        }
        Ok(())
    }
}

/// The widest host access that divides one of `size` bytes.
#[inline(always)]
const fn unit(size: usize) -> usize {
    match size {
        12 => 4,
        16 => 8,
        _ => size,
    }
}

/// # Safety
/// `SIZE` bytes at `address` must be mapped, and aligned to `unit(SIZE)`.
#[inline(always)]
unsafe fn load_aligned<const SIZE: usize>(address: u64) -> [u8; SIZE] {
    let mut bytes = [0; SIZE];
    for index in 0..SIZE / unit(SIZE) {
        let from = address as usize + index * unit(SIZE);
        // SAFETY: the caller's promise.
        let value: u64 = unsafe {
            match unit(SIZE) {
                1 => AtomicU8::from_ptr(from as _).load(Acquire).into(),
                2 => AtomicU16::from_ptr(from as _).load(Acquire).into(),
                4 => AtomicU32::from_ptr(from as _).load(Acquire).into(),
                _ => AtomicU64::from_ptr(from as _).load(Acquire),
            }
        };
        bytes[index * unit(SIZE)..][..unit(SIZE)]
            .copy_from_slice(&value.to_le_bytes()[..unit(SIZE)]);
    }
    bytes
}

/// # Safety
/// `SIZE` bytes at `address` must be mapped, and aligned to `unit(SIZE)`.
#[inline(always)]
unsafe fn store_aligned<const SIZE: usize>(address: u64, bytes: [u8; SIZE]) {
    for index in 0..SIZE / unit(SIZE) {
        let (to, mut value) = (address as usize + index * unit(SIZE), [0; 8]);
        value[..unit(SIZE)].copy_from_slice(&bytes[index * unit(SIZE)..][..unit(SIZE)]);
        let value = u64::from_le_bytes(value);
        // SAFETY: the caller's promise.
        unsafe {
            match unit(SIZE) {
                1 => AtomicU8::from_ptr(to as _).store(value as u8, Release),
                2 => AtomicU16::from_ptr(to as _).store(value as u16, Release),
                4 => AtomicU32::from_ptr(to as _).store(value as u32, Release),
                _ => AtomicU64::from_ptr(to as _).store(value, Release),
            }
        }
    }
}

/// Copies in rising order without tearing a word of up to 8 bytes that is aligned on both sides,
/// so that a running kernel sees each word either old or new.
///
/// # Safety
/// `from` must be readable and `to` writable for `length` bytes.
pub unsafe fn copy_words(to: *mut u8, from: *const u8, length: usize) {
    let (to, from, mut done) = (to as u64, from as u64, 0);
    // The usual copy is aligned on both sides, and then needs no test at each step.
    while (to | from).is_multiple_of(8) && done + 8 <= length as u64 {
        // SAFETY: the word is aligned, and lies within `length`.
        unsafe { store_aligned(to + done, load_aligned::<8>(from + done)) };
        done += 8;
    }
    while done < length as u64 {
        let (to, from, left) = (to + done, from + done, length as u64 - done);
        // Where only one side is aligned, that side is the shared one: the other is a local buffer.
        let fits =
            |size: u64| left >= size && (to.is_multiple_of(size) || from.is_multiple_of(size));
        // SAFETY: each step stays within `length`.
        done += unsafe {
            if fits(8) {
                copy_word::<8>(to, from)
            } else if fits(4) {
                copy_word::<4>(to, from)
            } else {
                copy_word::<1>(to, from)
            }
        };
    }
}

/// # Safety
/// `from` must be readable and `to` writable for `SIZE` bytes.
#[inline(always)]
unsafe fn copy_word<const SIZE: usize>(to: u64, from: u64) -> u64 {
    // SAFETY: the caller's promise, and each atomic access follows a test of its alignment.
    unsafe {
        let bytes = if from.is_multiple_of(SIZE as u64) {
            load_aligned::<SIZE>(from)
        } else {
            *(from as *const [u8; SIZE])
        };
        if to.is_multiple_of(SIZE as u64) {
            store_aligned(to, bytes)
        } else {
            *(to as *mut [u8; SIZE]) = bytes
        }
    }
    SIZE as u64
}
