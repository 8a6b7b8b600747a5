//! One thread's view of the runtime's tables, the device heap and its own frames.

use core::mem::offset_of;
use core::sync::atomic::{AtomicU64, Ordering::Relaxed};

use hipsan_abi::finding::{BUDGETS, Buffer, Fault, TALLIES};
use hipsan_abi::frame::{FrameObject, STACK_RED_ZONE};
use hipsan_abi::heap::Layout;
use hipsan_abi::state::{Binding, DeviceState};
use hipsan_abi::table::{Class, Record};

use crate::budget::Budgets;
use crate::frames::Frames;
use crate::heap::Heap;
use crate::judge::Memory;
use crate::object::Object;
use crate::report::Findings;
use crate::table;
use crate::target::{self, Aperture};

/// With `FRESH`, the tables are read with system-scope loads, past any cache that may be stale.
/// A verdict needs that. A lookup does not, since a wrong answer only leads to a verdict.
#[derive(Clone, Copy)]
pub(crate) struct View<const FRESH: bool> {
    pub(crate) binding: &'static Binding,
    pub(crate) frames: Frames,
    device: u64,
}

impl<const FRESH: bool> View<FRESH> {
    /// `None` in a process without the runtime.
    ///
    /// # Safety
    /// `binding` is as the compiler or the runtime wrote it.
    #[allow(unsafe_code, reason = "follows addresses that the runtime wrote")]
    pub(crate) unsafe fn new(binding: &'static Binding, frames: Frames) -> Option<Self> {
        let device = target::uniform(binding.device);
        (device != 0).then_some(Self {
            binding,
            frames,
            device,
        })
    }

    /// # Safety
    /// `address` is that of a word in the runtime's tables.
    #[allow(unsafe_code, reason = "follows addresses that the runtime wrote")]
    unsafe fn load(address: u64) -> u64 {
        // SAFETY: the tables are never unmapped.
        unsafe {
            if FRESH {
                AtomicU64::from_ptr(address as *mut u64).load(Relaxed)
            } else {
                *(address as *const u64)
            }
        }
    }

    /// A field of the `DeviceState`.
    #[allow(unsafe_code, reason = "follows addresses that the runtime wrote")]
    fn field<const OFFSET: usize>(&self) -> u64 {
        const { assert!(OFFSET < size_of::<DeviceState>() && OFFSET.is_multiple_of(8)) };
        // SAFETY: `new`'s caller vouches for the state, and the field is in it.
        target::uniform(unsafe { Self::load(self.device + OFFSET as u64) })
    }

    #[allow(unsafe_code, reason = "follows addresses that the runtime wrote")]
    pub(crate) fn heap(&self) -> Option<Heap<'static>> {
        let address = self.field::<{ offset_of!(DeviceState, heap) }>();
        let size = self.field::<{ offset_of!(DeviceState, heap_size) }>();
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

    #[allow(unsafe_code, reason = "follows addresses that the runtime wrote")]
    #[inline(always)]
    pub(crate) fn findings(&self) -> Findings<'static> {
        let counter = |offset| (self.device + offset as u64) as *const AtomicU64;
        let tallies = self.field::<{ offset_of!(DeviceState, tallies) }>();
        let records = self.field::<{ offset_of!(DeviceState, records) }>();
        // SAFETY: the runtime allocated each of these with the size that the ABI gives it.
        unsafe {
            Findings::new(
                &*(tallies as *const [[AtomicU64; 2]; TALLIES as usize]),
                records as *mut Buffer,
                &*counter(offset_of!(DeviceState, claimed)),
                &*counter(offset_of!(DeviceState, lost)),
            )
        }
    }

    #[allow(unsafe_code, reason = "follows addresses that the runtime wrote")]
    #[inline(always)]
    pub(crate) fn budgets(&self) -> Budgets<'static> {
        let address = self.field::<{ offset_of!(DeviceState, budgets) }>();
        // SAFETY: the runtime allocated them with the size that the ABI gives.
        Budgets(unsafe { &*(address as *const [AtomicU64; BUDGETS as usize]) })
    }

    /// The address of the table's record for `address`, or zero.
    #[allow(unsafe_code, reason = "follows addresses that the runtime wrote")]
    #[inline(always)]
    fn record(&self, address: u64) -> u64 {
        let table = self.field::<{ offset_of!(DeviceState, table) }>();
        // SAFETY: from the table's root, `find` follows only what the runtime wrote.
        table::find(table, address, |at| unsafe { Self::load(at) })
    }

    /// # Safety
    /// `record` is one that [`Self::record`] has found.
    #[allow(unsafe_code, reason = "follows addresses that the runtime wrote")]
    #[inline(always)]
    unsafe fn read(record: u64) -> Record {
        // SAFETY: `read` loads only the record's words.
        table::read(record, |at| unsafe { Self::load(at) })
    }
}

/// The address of what describes an object, with its kind in the low bits; or zero. A search keeps
/// no more than this, because every register that it uses is taken from the kernel's occupancy.
#[derive(Clone, Copy, Default)]
pub(crate) struct Handle(u64);

impl Handle {
    const KIND: u64 = 3;
    const RECORD: u64 = 1;
    /// Above the kind is a block's number.
    const BLOCK: u64 = 2;
    const LISTED: u64 = 3;
}

impl<const FRESH: bool> Memory for View<FRESH> {
    type Handle = Handle;

    #[allow(unsafe_code, reason = "follows addresses that the runtime wrote")]
    #[inline(always)]
    fn search(&self, address: u64) -> Handle {
        let aperture = target::aperture(address);
        let mut found = Handle(0);
        if aperture == Aperture::Global {
            let record = self.record(address);
            if record == 0 {
                return found;
            }
            // SAFETY: it was just found.
            if unsafe { Self::read(record) }.class() != Class::Heap {
                return Handle(record | Handle::RECORD);
            }
            // Lowered LDS lives in a heap block, and the frames list the variables in it.
            if let Some(block) = self.heap().and_then(|heap| heap.locate(address)) {
                found = Handle(block << 2 | Handle::BLOCK);
            }
        }
        let slack = if aperture == Aperture::Stack {
            STACK_RED_ZONE
        } else {
            1
        };
        let listed = self.frames.find(address, slack);
        listed.map_or(found, |listed| {
            Handle(core::ptr::from_ref(listed) as u64 | Handle::LISTED)
        })
    }

    #[allow(unsafe_code, reason = "follows addresses that the runtime wrote")]
    #[inline(always)]
    fn describe(&self, handle: Handle) -> Object {
        let address = handle.0 & !Handle::KIND;
        match handle.0 & Handle::KIND {
            // SAFETY: `search` made the handle from a record that it found.
            Handle::RECORD => unsafe { Self::read(address) }.into(),
            Handle::BLOCK => self
                .heap()
                .map_or(Object::NONE, |heap| heap.describe(address >> 2).into()),
            // The test drops this arm from the entry points that take no frame.
            Handle::LISTED if !self.frames.is_empty() => {
                // SAFETY: `search` made the handle from a reference.
                unsafe { &*(address as *const FrameObject) }.into()
            }
            _ => Object::NONE,
        }
    }

    #[allow(unsafe_code, reason = "follows addresses that the runtime wrote")]
    #[inline(always)]
    fn coarse_end(&self, address: u64) -> Option<u64> {
        let record = Some(self.record(address)).filter(|&record| record != 0)?;
        // SAFETY: it was just found.
        let record = unsafe { Self::read(record) };
        (record.class() == Class::Coarse).then(|| record.base.wrapping_add(record.size()))
    }

    #[inline(always)]
    fn unowned(&self, address: u64) -> Option<Fault> {
        match target::aperture(address) {
            Aperture::Global => (self.binding.any_address_is_legal == 0).then_some(Fault::Wild),
            Aperture::Stack => self.frames.list_every_object().then_some(Fault::NoFrame),
            Aperture::Other => None,
        }
    }

    #[inline(always)]
    fn is_own_image(&self, object: Object) -> bool {
        object.spans(core::ptr::from_ref(self.binding) as u64, 1)
    }

    #[inline(always)]
    fn records_every_jump(&self) -> bool {
        self.binding.records_every_jump != 0
    }
}
