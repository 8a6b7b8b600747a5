//! One thread's view of the runtime's tables, the device heap and its own frames.

use core::hint::select_unpredictable as select;
use core::mem::offset_of;
use core::sync::atomic::{AtomicU64, Ordering::Relaxed};

use hipsan_abi::finding::{BUDGETS, Buffer, Fault, Origin, TALLIES};
use hipsan_abi::frame::{
    MAY_BE_BIASED, MAY_HAVE_END_POINTER, OBJECT_FLAGS, OUT_OF_SCOPE, STACK_RED_ZONE,
};
use hipsan_abi::heap::Layout;
use hipsan_abi::state::{Binding, DeviceState, ModuleState};
use hipsan_abi::table::{Class, Record};

use crate::budget::Budgets;
use crate::frames::Frames;
use crate::heap::Heap;
use crate::judge::Memory;
use crate::object::{Object, State};
use crate::report::Findings;
use crate::table;
use crate::target::{self, Aperture, settle, settle_uniform, settle_word};

#[allow(
    unsafe_code,
    reason = "reads the state that the compiler and the runtime wrote"
)]
unsafe extern "C" {
    /// Written before any kernel of the code object runs, and never again.
    safe static __hipsan_module: ModuleState;
}

#[allow(unsafe_code, reason = "hides the address")]
#[inline(always)]
pub(crate) fn binding() -> &'static Binding {
    let address = settle_uniform(&raw const __hipsan_module.binding as u64);
    // SAFETY: the address is unchanged.
    unsafe { &*target::in_constant_memory(address as *const Binding) }
}

/// With `FRESH`, the tables are read with system-scope loads, past any cache that may be stale.
/// A verdict needs that. A lookup does not, since a wrong answer only leads to a verdict.
#[derive(Clone, Copy)]
pub(crate) struct View<const FRESH: bool> {
    pub(crate) frames: Frames,
    device: u64,
}

impl<const FRESH: bool> View<FRESH> {
    /// `None` in a process without the runtime.
    #[inline(always)]
    pub(crate) fn new(frames: Frames) -> Option<Self> {
        let device = __hipsan_module.binding.device;
        (device != 0).then_some(Self { frames, device })
    }

    /// The word that lies `offset` bytes after `address`.
    ///
    /// # Safety
    /// It is one of the runtime's tables.
    #[allow(unsafe_code, reason = "follows addresses that the runtime wrote")]
    #[inline(always)]
    unsafe fn load(address: u64, offset: u32) -> u64 {
        let start = address as *const u64;
        // SAFETY: the tables are never unmapped.
        unsafe {
            if FRESH {
                AtomicU64::from_ptr(start.byte_add(offset as usize).cast_mut()).load(Relaxed)
            } else {
                *target::in_constant_memory(start).byte_add(offset as usize)
            }
        }
    }

    /// A field of the `DeviceState`.
    #[allow(unsafe_code, reason = "follows addresses that the runtime wrote")]
    #[inline(always)]
    fn field<const OFFSET: usize>(&self) -> u64 {
        const { assert!(OFFSET < size_of::<DeviceState>() && OFFSET.is_multiple_of(8)) };
        // SAFETY: the binding names a state, and the field is in it.
        let word = unsafe { Self::load(self.device, OFFSET as u32) };
        if FRESH { settle_uniform(word) } else { word }
    }

    #[allow(unsafe_code, reason = "follows addresses that the runtime wrote")]
    #[inline(always)]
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
        let device = settle_uniform(self.device);
        let counter = |offset| (device + offset as u64) as *const AtomicU64;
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
        // SAFETY: from the table's root, this follows only what the runtime wrote.
        let load = |address, offset| unsafe { Self::load(address, offset) };
        let entry = table::root_entry(
            table,
            address,
            target::aperture(address) == Aperture::Global,
            load,
        );
        match FRESH {
            true => table::descend(entry, address, load),
            false => table::descend_quickly(entry, address, load),
        }
    }

    #[allow(unsafe_code, reason = "follows addresses that the runtime wrote")]
    #[inline(always)]
    fn in_table(&self, address: u64) -> Packed {
        let record = self.record(address);
        let is_there = record != 0;
        // Reading something else instead saves a branch.
        let record = select(is_there, record, self.device);
        // SAFETY: both have two words.
        let load = |offset| unsafe { Self::load(record, offset) };
        Packed::of_record(load(0), load(8)).or_none(is_there)
    }

    /// The owner of `address`, if the table alone tells it.
    #[allow(unsafe_code, reason = "follows addresses that the runtime wrote")]
    #[inline(always)]
    pub(crate) fn owner_in_table(&self, address: u64) -> Option<Object> {
        let record = Some(self.record(address)).filter(|&record| record != 0)?;
        // SAFETY: it was just found.
        let record = table::read(record, |at| unsafe {
            Self::load(record, (at - record) as u32)
        });
        (record.class() != Class::Heap).then(|| record.into())
    }

    pub(crate) fn cached(self) -> View<false> {
        View {
            frames: self.frames,
            device: self.device,
        }
    }
}

/// An object in as few registers as will hold it.
#[derive(Clone, Copy)]
struct Packed {
    base: u64,
    /// The size, below a byte with the [`Origin`] and two bits of state. Zero if there is no object.
    size_and_kind: u64,
    /// As in `FrameObject::object`.
    listed: u32,
}

impl Packed {
    const KIND_SHIFT: u32 = 56;
    /// The states are the [`Class`]es with their low bit flipped, which makes the dead one zero.
    const FLIP: u32 = 1;
    const NONE: Self = Self {
        base: 0,
        size_and_kind: 0,
        listed: 0,
    };

    fn kind_of(origin: Origin, class: Class) -> u32 {
        (origin as u32) << 2 | class as u32 ^ Self::FLIP
    }

    fn new(origin: Origin, base: u64, size: u64, is_live: bool) -> Self {
        let kind = Self::kind_of(origin, if is_live { Class::Live } else { Class::Freed });
        let size_and_kind = size | u64::from(kind) << Self::KIND_SHIFT;
        Self {
            base,
            size_and_kind,
            listed: 0,
        }
    }

    fn of_record(base: u64, size_and_class: u64) -> Self {
        const _: () =
            assert!(Record::new(0, 0, Class::Freed).size_and_class == 1 << Packed::KIND_SHIFT);
        let size_and_kind = size_and_class ^ Self::new(Origin::Table, 0, 0, true).size_and_kind;
        Self {
            base,
            size_and_kind,
            listed: 0,
        }
    }

    fn or_none(self, is_there: bool) -> Self {
        Self {
            base: select(is_there, self.base, 0),
            size_and_kind: select(is_there, self.size_and_kind, 0),
            listed: 0,
        }
    }

    fn kind(self) -> u32 {
        (self.size_and_kind >> Self::KIND_SHIFT) as u32
    }

    fn settled_kind(self) -> u32 {
        settle(self.kind())
    }

    fn of_class(class: Class) -> u32 {
        Self::kind_of(Origin::Table, class)
    }

    fn end(self) -> u64 {
        self.base
            .wrapping_add(self.size_and_kind & ((1 << Self::KIND_SHIFT) - 1))
    }

    /// `end` and `kind` are its own, as the caller wants them held.
    #[inline(always)]
    fn unpack(self, end: u64, kind: u32) -> Object {
        let origin = match kind >> 2 & 3 {
            0 => Origin::None,
            1 => Origin::Table,
            2 => Origin::Declared,
            _ => Origin::Heap,
        };
        Object {
            base: self.base,
            size: end.wrapping_sub(self.base),
            state: match kind & 3 {
                0 => State::Dead,
                1 => State::Live,
                _ => State::Coarse,
            },
            origin,
            number: self.listed & !OBJECT_FLAGS,
            may_be_biased: self.listed & MAY_BE_BIASED != 0,
            may_have_end_pointer: (origin != Origin::Declared)
                | (self.listed & MAY_HAVE_END_POINTER != 0),
        }
    }
}

impl<const FRESH: bool> Memory for View<FRESH> {
    // CUDA's allocations are not all seen, so the runtime lists all addresses near a mapping as coarse.
    const RED_ZONE_BEFORE: u64 = if cfg!(target_arch = "nvptx64") {
        hipsan_abi::table::RED_ZONE_BEFORE
    } else {
        0
    };

    #[inline(always)]
    fn owner(&self, address: u64) -> Object {
        let is_global = target::aperture(address) == Aperture::Global;
        let mut found = self.in_table(address);
        let is_in_heap = found.settled_kind() == Packed::of_class(Class::Heap);
        if is_in_heap {
            found = Packed::NONE;
            if let Some(heap) = self.heap() {
                let (block, is_there) = heap.nearest_block(address);
                found = Packed::new(Origin::Heap, block.address, block.size, block.live)
                    .or_none(is_there);
            }
        }
        // Lowered LDS lives in a heap block, and the frames list the variables in it.
        if !self.frames.is_empty() & (is_in_heap | !is_global) {
            let on_stack = target::aperture(address) == Aperture::Stack;
            if let Some(listed) = self
                .frames
                .find(address, if on_stack { STACK_RED_ZONE } else { 1 })
            {
                let is_live = listed.object & OUT_OF_SCOPE == 0;
                found = Packed {
                    listed: listed.object,
                    ..Packed::new(Origin::Declared, listed.base, listed.size.into(), is_live)
                };
            }
        }
        found.size_and_kind = settle_word(found.size_and_kind);
        let kind = found.settled_kind();
        found.unpack(settle_word(found.end()), kind)
    }

    #[inline(always)]
    fn coarse_end(&self, address: u64) -> Option<u64> {
        let found = self.in_table(address);
        (found.settled_kind() == Packed::of_class(Class::Coarse)).then_some(found.end())
    }

    #[inline(always)]
    fn unowned(&self, address: u64) -> Option<Fault> {
        let aperture = target::aperture(address);
        let is_wild = (aperture == Aperture::Global) & (binding().any_address_is_legal == 0);
        let lacks_frame = aperture == Aperture::Stack && self.frames.list_every_object();
        (is_wild | lacks_frame).then_some(if is_wild { Fault::Wild } else { Fault::NoFrame })
    }

    #[inline(always)]
    fn is_own_image(&self, object: Object) -> bool {
        object.holds(settle_uniform(&raw const __hipsan_module as u64))
    }

    #[inline(always)]
    fn records_every_jump(&self) -> bool {
        binding().records_every_jump != 0
    }
}
