//! What the device writes when it finds an error.
//!
//! Errors are counted in a hash table of [`Tally`]s in device memory, where atomics are safe. Only
//! the first of each tally writes a [`Record`] to host memory, with plain stores.

/// The number of records.
pub const CAPACITY: u64 = 1 << 14;
/// The number of tallies. A power of two.
pub const TALLIES: u64 = 1 << 15;
/// A record keeps this many callers: the innermost ones, and the kernel last.
pub const MAX_CALLERS: usize = 64;
/// A [`Fault::Jump`] may be no error, so none is recorded once this many records are taken.
pub const CAPACITY_FOR_JUMPS: u64 = CAPACITY / 2;
/// The number of `u64`s in which launches count their failures. A power of two.
pub const BUDGETS: u64 = 1 << 12;

#[repr(C)]
#[derive(Clone, Copy, Debug, Default)]
pub struct Tally {
    /// A hash of the fault, its location and its callers. Zero while the tally is free.
    pub key: u64,
    /// How often it happened, with [`PUBLISHED`] set once its record is complete.
    pub count: u64,
}

pub const PUBLISHED: u64 = 1 << 63;

/// Addresses below this are taken for a member or an element of a null pointer.
pub const NULL_PAGES: u64 = 1 << 16;

/// What a bad load of a pointer yields. Accesses through it are skipped in silence, since they only
/// follow from the error that was reported. A pointer loaded through it is null, so that a walk
/// along a list ends.
pub const STAND_IN_POINTER: u64 = 0x6869_7073_8000_0000;

pub const fn is_near_stand_in(address: u64) -> bool {
    address >> 32 == STAND_IN_POINTER >> 32
}

/// A place in device code: a program counter, a site of a module, or zero for none.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[repr(transparent)]
pub struct Location(pub u64);

impl Location {
    /// Marks a site. With no module number in it, device-lib adds that of the calling code.
    pub const SITE_TAG: u64 = 1 << 63;

    pub const fn site(module: u32, site: u32) -> Self {
        Self(Self::SITE_TAG | (module as u64) << 32 | site as u64)
    }

    /// The module and the site, unless this is a program counter.
    pub const fn as_site(self) -> Option<(u32, u32)> {
        if self.0 & Self::SITE_TAG == 0 {
            return None;
        }
        Some((((self.0 & !Self::SITE_TAG) >> 32) as u32, self.0 as u32))
    }
}

/// Defines an enum that the host can read back from an untrusted `u32`.
macro_rules! wire_enum {
    ($(#[$doc:meta])* $name:ident { $($(#[$variant_doc:meta])* $variant:ident,)* }) => {
        $(#[$doc])*
        #[repr(u32)]
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum $name { $($(#[$variant_doc])* $variant,)* }

        impl $name {
            pub fn from_wire(value: u32) -> Option<Self> {
                [$(Self::$variant,)*].into_iter().find(|&variant| variant as u32 == value)
            }
        }
    };
}

wire_enum! {
    /// What went wrong. The host combines it with the object's space into a kind of finding.
    Fault {
        OutOfBounds,
        /// The object is freed, or out of scope.
        Dead,
        /// A stack address in no frame that is still there.
        NoFrame,
        Null,
        Wild,
        Misaligned,
        DoubleFree,
        BadFree,
        /// A trap or a failed assertion, as the site says.
        Trap,
        OutOfMemory,
        /// The access left its root's object for another live one, and went ahead. The host decides
        /// whether that was meant.
        Jump,
        /// A write to a constant.
        ReadOnly,
        /// What the site says. The record's address and length are its two numbers.
        OfSite,
    }
}

wire_enum! {
    /// Who knows more about a record's object.
    Origin {
        /// There is no object.
        None,
        /// The runtime, by the object's base.
        Table,
        /// The module's info, by the object's number.
        Declared,
        /// Nobody: it is a block of the device heap, and the record has its locations.
        Heap,
    }
}

#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct Record {
    /// Stored last, with release at system scope: non-zero once the rest is there.
    pub ready: u32,
    /// A [`Fault`].
    pub fault: u32,
    pub location: Location,
    pub address: u64,
    pub length: u64,
    /// An [`Origin`].
    pub origin: u32,
    pub object: u32,
    pub object_base: u64,
    pub object_size: u64,
    /// For a [`Fault::Jump`]: from the root to the start of the object that was hit. It may wrap.
    pub distance: u64,
    pub allocated: Location,
    pub freed: Location,
    /// Identifies the launch: the dispatch packet's address on AMD, a [`shape_token`] on NVIDIA.
    pub launch: u64,
    pub thread: [u32; 3],
    pub block: [u32; 3],
    /// The module that `object` and `callers` belong to.
    pub module: u32,
    /// The index of the [`Tally`] that counts this error.
    pub tally: u32,
    pub caller_count: u64,
    /// The sites of the calls that led here, innermost first.
    pub callers: [u32; MAX_CALLERS],
}

impl Record {
    pub const EMPTY: Self = Self {
        ready: 0,
        fault: 0,
        location: Location(0),
        address: 0,
        length: 0,
        origin: 0,
        object: 0,
        object_base: 0,
        object_size: 0,
        distance: 0,
        allocated: Location(0),
        freed: Location(0),
        launch: 0,
        thread: [0; 3],
        block: [0; 3],
        module: 0,
        tally: 0,
        caller_count: 0,
        callers: [0; MAX_CALLERS],
    };
}

/// All that the device writes to pinned host memory.
#[repr(C)]
pub struct Buffer {
    pub records: [Record; CAPACITY as usize],
    /// Where a launch skipped one access too many, and trapped. Zero until then.
    pub over_budget_at: Location,
}

/// How often the waves of a launch may skip an access. One in which all threads fail a few times
/// ends by itself.
#[inline(always)]
pub const fn skips_allowed(threads: u64) -> u64 {
    (1 << 15) + threads / 4
}

/// Stirs `value` into `hash`.
pub const fn mix(hash: u64, value: u64) -> u64 {
    let product = (hash ^ value).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    product ^ product >> 32
}

/// All that a PTX kernel can tell about its launch that the host knows too.
pub const fn shape_token(grid: [u32; 3], block: [u32; 3]) -> u64 {
    let x = mix(0, (grid[0] as u64) << 32 | block[0] as u64);
    let y = mix(x, (grid[1] as u64) << 32 | block[1] as u64);
    mix(y, (grid[2] as u64) << 32 | block[2] as u64)
}
