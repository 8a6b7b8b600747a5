//! Keeps red zones and the quarantine out of what HIP says about pointers and memory.
#![allow(
    unsafe_code,
    reason = "repeats the program's calls with other addresses"
)]

use hip_sys::hiprt::hipPointer_attribute::HIP_POINTER_ATTRIBUTE_RANGE_SIZE;
use hipsan_host::Space;

use super::real::LIBRARIES;
use super::vendor::Hip;
use crate::interpose::{In, Out, interpose};
use crate::objects::{Block, Layer, PAGE, Source};
use crate::process::with_session;
use crate::vendor::{SUCCESS, Status, Vendor, on_success};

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

    fn correct(&self, size: Out<u64>) {
        if let Some(own) = self.size {
            size.set(own);
        }
    }

    /// HIP gives a range's size as 32 bits, though its header speaks of a `size_t`.
    fn correct_attribute(&self, attribute: u32, value: Out<u32>) {
        if attribute == HIP_POINTER_ATTRIBUTE_RANGE_SIZE as u32
            && let Some(own) = self.size
        {
            value.set(own as u32);
        }
    }
}

interpose! {
    from LIBRARIES, giving Status;

    fn [hipMemGetAddressRange](base: u64, size: Out<u64>, address: u64) |_, real| {
        let subject = Subject::of(address);
        // SAFETY: HIP only looks the address up.
        on_success(unsafe { real(base, size, subject.address) }, || subject.correct(size))
    };

    fn [hipMemPtrGetInfo](address: u64, size: Out<u64>) |_, real| {
        let subject = Subject::of(address);
        // SAFETY: HIP only looks the address up.
        on_success(unsafe { real(subject.address, size) }, || subject.correct(size))
    };

    fn [hipPointerGetAttributes](attributes: u64, address: u64) |_, real| {
        // SAFETY: HIP only looks the address up.
        unsafe { real(attributes, Subject::of(address).address) }
    };

    fn [hipPointerGetAttribute](value: Out<u32>, attribute: u32, address: u64) |_, real| {
        let subject = Subject::of(address);
        // SAFETY: HIP only looks the address up.
        let status = unsafe { real(value, attribute, subject.address) };
        on_success(status, || subject.correct_attribute(attribute, value))
    };

    fn [hipDrvPointerGetAttributes](count: u32, attributes: In<u32>, values: In<Out<u32>>, address: u64) |_, real| {
        let subject = Subject::of(address);
        // SAFETY: HIP only looks the address up.
        on_success(unsafe { real(count, attributes, values, subject.address) }, || {
            // SAFETY: HIP has just used this many of each.
            let (attributes, values) = unsafe { (attributes.read_all(count as usize), values.read_all(count as usize)) };
            for (attribute, value) in attributes.into_iter().zip(values) {
                subject.correct_attribute(attribute, value);
            }
        })
    };

    fn [hipMemGetInfo](free: Out<u64>, total: Out<u64>) |call, real| {
        if free.is_null() {
            return call();
        }
        let mut own_total = 0;
        let total = if total.is_null() { Out::from(&mut own_total) } else { total };
        // SAFETY: both results have a place.
        let status = unsafe { real(free, total) };
        if status == SUCCESS {
            free.set(free_for_program(Hip::current_device(), free.get(), total.get()));
        }
        status
    };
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
