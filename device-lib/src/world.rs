//! One thread's view of the runtime's tables, the device heap and its own frames.
#![allow(
    unsafe_code,
    reason = "turns the addresses that the runtime wrote into references"
)]

use core::mem::offset_of;
use core::sync::atomic::{AtomicU64, Ordering::Relaxed};

use hipsan_abi::finding::{CAPACITY, Fault, Origin, Record, TALLIES};
use hipsan_abi::frame::STACK_RED_ZONE;
use hipsan_abi::heap::Layout;
use hipsan_abi::state::{Binding, DeviceState};
use hipsan_abi::table::Class;

use crate::frames::Frames;
use crate::heap::Heap;
use crate::judge::Memory;
use crate::object::{Object, State};
use crate::report::Findings;
use crate::table;
use crate::target::{self, Aperture};

/// With `FRESH`, the tables are read with system-scope loads, past any cache that may be stale.
/// A verdict needs that. A lookup does not, since a wrong answer only leads to a verdict.
#[derive(Clone, Copy)]
pub(crate) struct World<const FRESH: bool> {
    pub(crate) binding: &'static Binding,
    pub(crate) frames: Frames,
    device: u64,
}

impl<const FRESH: bool> World<FRESH> {
    /// `None` in a process without the runtime.
    ///
    /// # Safety
    /// `binding` is as the compiler or the runtime wrote it.
    pub(crate) unsafe fn new(binding: &'static Binding, frames: Frames) -> Option<Self> {
        let device = target::uniform(binding.device);
        (device != 0).then_some(Self {
            binding,
            frames,
            device,
        })
    }

    fn load(address: u64) -> u64 {
        // SAFETY: only called with addresses in the runtime's tables, which are never unmapped.
        unsafe {
            if FRESH {
                AtomicU64::from_ptr(address as *mut u64).load(Relaxed)
            } else {
                *(address as *const u64)
            }
        }
    }

    /// A field of the `DeviceState`.
    fn field(&self, offset: usize) -> u64 {
        target::uniform(Self::load(self.device + offset as u64))
    }

    pub(crate) fn heap(&self) -> Option<Heap<'static>> {
        let address = self.field(offset_of!(DeviceState, heap));
        let size = self.field(offset_of!(DeviceState, heap_size));
        if address == 0 {
            return None;
        }
        let words = Layout::new(size).end as usize;
        // SAFETY: the runtime allocated the heap with this layout.
        Heap::new(
            unsafe { core::slice::from_raw_parts(address as *const _, words) },
            size,
        )
    }

    pub(crate) fn findings(&self) -> Findings<'static> {
        let counter = |offset| (self.device + offset as u64) as *const AtomicU64;
        let tallies = self.field(offset_of!(DeviceState, tallies));
        let records = self.field(offset_of!(DeviceState, records));
        // SAFETY: the runtime allocated each of these with the size that the ABI gives it.
        unsafe {
            Findings::new(
                &*(tallies as *const [[AtomicU64; 2]; TALLIES as usize]),
                records as *mut [Record; CAPACITY as usize],
                &*counter(offset_of!(DeviceState, claimed)),
                &*counter(offset_of!(DeviceState, lost)),
            )
        }
    }

    #[inline(always)]
    fn record(&self, address: u64) -> Option<hipsan_abi::table::Record> {
        table::find(
            self.field(offset_of!(DeviceState, table)),
            address,
            Self::load,
        )
    }

    #[inline(always)]
    fn global_owner(&self, address: u64) -> Object {
        let Some(record) = self.record(address) else {
            return Object::NONE;
        };
        let (base, size, origin) = (record.base, record.size(), Origin::Table);
        let state = match record.class() {
            Class::Live => State::Live,
            Class::Freed => State::Dead,
            Class::Coarse => State::Coarse,
            Class::Heap => return self.heap_owner(address),
        };
        Object {
            base,
            size,
            state,
            origin,
            number: 0,
        }
    }

    #[inline(always)]
    fn heap_owner(&self, address: u64) -> Object {
        self.heap()
            .and_then(|heap| heap.block_at(address))
            .map_or(Object::NONE, Object::from)
    }
}

impl<const FRESH: bool> Memory for World<FRESH> {
    #[inline(always)]
    fn owner(&self, address: u64) -> Object {
        let aperture = target::aperture(address);
        let mut global = Object::NONE;
        if aperture == Aperture::Global {
            global = self.global_owner(address);
            // Lowered LDS lives in a heap block, and the frames list the variables in it.
            if global.origin != Origin::Heap {
                return global;
            }
        }
        let slack = if aperture == Aperture::Stack {
            STACK_RED_ZONE
        } else {
            1
        };
        let listed = self.frames.find(address, slack);
        if listed.exists() { listed } else { global }
    }

    #[inline(always)]
    fn coarse_end(&self, address: u64) -> Option<u64> {
        let record = self
            .record(address)
            .filter(|record| record.class() == Class::Coarse)?;
        Some(record.base.wrapping_add(record.size()))
    }

    #[inline(always)]
    fn unowned(&self, address: u64) -> Option<Fault> {
        match target::aperture(address) {
            Aperture::Global => (self.binding.any_address_is_legal == 0).then_some(Fault::Wild),
            Aperture::Stack => self.frames.list_every_object().then_some(Fault::NoFrame),
            Aperture::Other => None,
        }
    }
}
