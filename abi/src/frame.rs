//! Frame records: a linked list on each thread's stack that gives call stacks, and the bounds of
//! stack and LDS objects whose addresses travel.

/// The head of a record. `object_count` [`FrameObject`]s follow it.
#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct Frame {
    /// The caller's record, or zero.
    pub parent: u64,
    /// The site of the call in progress, or [`NO_CALL`].
    pub call: u32,
    pub object_count: u16,
    pub flags: u16,
}

pub const NO_CALL: u32 = u32::MAX;

/// In [`Frame::flags`]: the record is a kernel's, so the list is whole.
pub const IS_KERNEL: u16 = 1;
/// In [`Frame::flags`]: the function has stack objects that the record does not list.
pub const HAS_UNLISTED_OBJECTS: u16 = 2;

#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct FrameObject {
    /// A flat address.
    pub base: u64,
    pub size: u32,
    /// The object's number, below the bits of [`OBJECT_FLAGS`].
    pub object: u32,
}

pub const OBJECT_FLAGS: u32 = OUT_OF_SCOPE | MAY_BE_BIASED | MAY_HAVE_END_POINTER;
/// Set outside the object's lifetime.
pub const OUT_OF_SCOPE: u32 = 1 << 31;
/// A pointer that is meant for the object may lie outside it, as `tile - first` does.
pub const MAY_BE_BIASED: u32 = 1 << 30;
/// One may lie just after it, where the next object can start.
pub const MAY_HAVE_END_POINTER: u32 = 1 << 29;

/// Added to the address of the frame that [`CHECK_POINTER`](crate::symbols::CHECK_POINTER) is given:
/// the root is the address of a variable, and does not merely equal it.
pub const CERTAIN_ROOT: u32 = 1;

/// At least this many unused bytes follow each listed stack object.
pub const STACK_RED_ZONE: u32 = 32;
