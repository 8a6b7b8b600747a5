//! Keeps red zones and the quarantine out of what HIP says about pointers and memory.

use hipsan_host::Space;

use super::Hip;
use crate::objects::{Block, Layer, PAGE, Source};
use crate::process::with_session;
use crate::vendor::{SUCCESS, Vendor};

const POINTER_RANGE_SIZE: u32 = 12;
/// The reserve is this, and one part in `RESERVE_SHARE` of the device's memory.
const FIXED_RESERVE: u64 = 64 << 20;
const RESERVE_SHARE: u64 = 128;

/// Host memory that HIP does not know.
static STRANGER: u8 = 0;

/// What to ask HIP about in the place of one of the program's pointers.
struct Subject {
    address: u64,
    /// The size that the program asked for, if HIP was asked for another.
    size: Option<u64>,
}

impl Subject {
    fn of(address: u64) -> Self {
        with_session(|session| {
            let block = session
                .objects
                .at(Layer::Exact, address)
                .map(|(_, found)| found);
            let block = block.filter(|object| match object.block() {
                Some(block) => block.is_quarantinable() || block.source == Source::Imported,
                None => false,
            });
            Ok(match block {
                Some(block) if block.is_freed() && !block.is_freeing() => Self {
                    address: &raw const STRANGER as u64,
                    size: None,
                },
                _ => Self {
                    address,
                    size: block.map(|block| block.size),
                },
            })
        })
    }

    /// # Safety
    /// HIP has just written the range's size to `size`, unless that is null.
    unsafe fn correct(&self, size: *mut u64) {
        // SAFETY: passed on from the caller.
        if let (Some(size), Some(own)) = (unsafe { size.as_mut() }, self.size) {
            *size = own;
        }
    }

    /// # Safety
    /// HIP has just written the attribute to `value`.
    unsafe fn correct_attribute(&self, attribute: u32, value: *mut u32) {
        if let (POINTER_RANGE_SIZE, Some(size)) = (attribute, self.size) {
            // SAFETY: HIP gives this attribute as 32 bits, though its header speaks of a `size_t`.
            unsafe { value.write(size as u32) };
        }
    }
}

hooks! {
    fn [hipMemGetAddressRange](base: u64, size: *mut u64, address: u64) |real| {
        let subject = Subject::of(address);
        let status = real(base, size, subject.address);
        if status == SUCCESS {
            subject.correct(size);
        }
        status
    }

    fn [hipMemPtrGetInfo](address: u64, size: *mut u64) |real| {
        let subject = Subject::of(address);
        let status = real(subject.address, size);
        if status == SUCCESS {
            subject.correct(size);
        }
        status
    }

    fn [hipPointerGetAttributes](attributes: u64, address: u64) |real| {
        real(attributes, Subject::of(address).address)
    }

    fn [hipPointerGetAttribute](value: *mut u32, attribute: u32, address: u64) |real| {
        let subject = Subject::of(address);
        let status = real(value, attribute, subject.address);
        if status == SUCCESS {
            subject.correct_attribute(attribute, value);
        }
        status
    }

    fn [hipDrvPointerGetAttributes](count: u32, attributes: *const u32, values: *const *mut u32, address: u64) |real| {
        let subject = Subject::of(address);
        let status = real(count, attributes, values, subject.address);
        if status == SUCCESS {
            for index in 0..count as usize {
                subject.correct_attribute(*attributes.add(index), *values.add(index));
            }
        }
        status
    }

    fn [hipMemGetInfo](free: *mut u64, total: *mut u64) |real| {
        let mut own_total = 0;
        let total = if total.is_null() && !free.is_null() { &raw mut own_total } else { total };
        let status = real(free, total);
        if let (SUCCESS, Some(free)) = (status, free.as_mut()) {
            *free = free_for_program(Hip::current_device(), *free, *total);
        }
        status
    }
}

/// The quarantine counts as free, since it is given up as soon as the program needs its memory.
///
/// Red zones and tables come out of a reserve, which does not count. So the answer changes only by what
/// the program allocates, and the program can allocate all of it, for as long as the reserve lasts.
fn free_for_program(device: i32, free: u64, total: u64) -> u64 {
    with_session(|session| {
        let (mut free, mut ours) = (free, session.table_bytes());
        let is_only_device = session.devices().count() == 1;
        let is_here = |block: &Block| {
            if block.space == Space::DeviceHeap {
                return is_only_device;
            }
            let has_memory = block.is_quarantinable() && block.source != Source::Fenced;
            block.device == device && block.space == Space::Device && has_memory
        };
        let objects = session.objects.iter().map(|(_, object)| object);
        for object in objects.filter(|object| object.block().is_some_and(is_here)) {
            match object.is_freed() && !object.is_freeing() {
                true => free += object.footprint(),
                false => ours += object.footprint() - object.size.next_multiple_of(PAGE),
            }
        }
        let unused_reserve = (FIXED_RESERVE + total / RESERVE_SHARE).saturating_sub(ours);
        // A program that has taken the reserve too is told what is really left.
        Ok(free.checked_sub(unused_reserve).unwrap_or(free))
    })
}
