//! The two structures through which instrumented code reaches everything else.

/// One per code object, in its data segment, under the name [`MODULE`](crate::symbols::MODULE).
#[repr(C)]
#[derive(Clone, Copy, Debug, Default)]
pub struct ModuleState {
    /// [`VERSION`](crate::VERSION). It stays first in every version.
    pub version: u32,
    /// The length of `info` in bytes.
    pub info_size: u32,
    /// The encoded `info::ModuleInfo`.
    pub info: u64,
    /// The address of each of `ModuleInfo::globals`, as `u64`s.
    pub globals: u64,
    /// The part that the runtime writes.
    pub binding: Binding,
}

/// Ties a code object to a device's tables. Until it is written, the code runs unchecked.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default)]
pub struct Binding {
    /// The [base cache](crate::table::CacheEntry). It starts as the address of one empty entry, so
    /// that the inline lookup needs no test for null.
    pub cache: u64,
    /// Masks the byte offset into the cache.
    pub cache_mask: u32,
    /// All ones when every declared alignment is checked, else zero.
    pub declared_alignment_mask: u32,
    /// The [`DeviceState`], or zero.
    pub device: u64,
    /// Tells this code object's site numbers from those of others.
    pub module: u32,
    /// Non-zero where kernels may use any host memory, so that no address is wild.
    pub any_address_is_legal: u32,
    /// Non-zero if a jump is recorded from anywhere in an object, and not only from its start.
    pub records_every_jump: u64,
    /// On NVIDIA, the `directory` of answers. It starts as `cache` does.
    pub directory: u64,
    /// Masks the byte offset into that.
    pub directory_mask: u64,
}

/// One per device, in fine-grained device memory.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default)]
pub struct DeviceState {
    /// The root node of the [object table](crate::table).
    pub table: u64,
    /// A [`Buffer`](crate::finding::Buffer) in pinned host memory.
    pub records: u64,
    /// [`TALLIES`](crate::finding::TALLIES) tallies in device memory.
    pub tallies: u64,
    /// [`BUDGETS`](crate::finding::BUDGETS) words in device memory, which start as zero.
    pub budgets: u64,
    /// The [device heap](crate::heap), or zero.
    pub heap: u64,
    /// The size of the heap's arena in bytes.
    pub heap_size: u64,
    /// How many records have been claimed. It may exceed their number.
    pub claimed: u64,
    /// How many errors found no tally.
    pub lost: u64,
}
