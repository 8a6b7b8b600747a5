//! Reads the calling thread's list of frame records.

use hipsan_abi::finding::Origin;
use hipsan_abi::frame::{
    Frame, FrameObject, HAS_UNLISTED_OBJECTS, IS_KERNEL, MAY_BE_BIASED, MAY_HAVE_END_POINTER,
    NO_CALL, OBJECT_FLAGS, OUT_OF_SCOPE,
};

use crate::object::{Object, State};

/// Ends the walk should unchecked code have bent the list into a ring.
const MAX_DEPTH: u32 = 1 << 14;

/// The records from the innermost outwards.
#[derive(Clone, Copy)]
pub(crate) struct Frames {
    next: *const Frame,
    budget: u32,
}

impl Frames {
    pub(crate) const EMPTY: Self = Self {
        next: core::ptr::null(),
        budget: 0,
    };

    /// # Safety
    /// `innermost` is null, or heads a list of records that outlives the result.
    #[allow(
        unsafe_code,
        reason = "records are reached through addresses in other records"
    )]
    pub(crate) unsafe fn new(innermost: *const Frame) -> Self {
        Self {
            next: innermost,
            budget: MAX_DEPTH,
        }
    }

    pub(crate) fn is_empty(self) -> bool {
        self.next.is_null()
    }

    /// The sites of the calls in progress, innermost first.
    pub(crate) fn calls(self) -> impl Iterator<Item = u32> {
        self.map(|(frame, _)| frame.call)
            .filter(|&call| call != NO_CALL)
    }

    /// Whether every stack object that a pointer can legally lead to is listed.
    pub(crate) fn list_every_object(self) -> bool {
        let mut reached_kernel = false;
        for (frame, _) in self {
            if frame.flags & HAS_UNLISTED_OBJECTS != 0 {
                return false;
            }
            reached_kernel = frame.flags & IS_KERNEL != 0;
        }
        reached_kernel
    }

    /// The object that holds `address`, else one that ends less than `slack` bytes before it.
    #[inline(always)]
    pub(crate) fn find(self, address: u64, slack: u32) -> Option<&'static FrameObject> {
        let mut nearby = None;
        for (_, objects) in self {
            for listed in objects {
                let offset = address.wrapping_sub(listed.base);
                if offset < u64::from(listed.size) {
                    return Some(listed);
                }
                if offset < u64::from(listed.size + slack) {
                    nearby = Some(listed);
                }
            }
        }
        nearby
    }
}

impl From<&FrameObject> for Object {
    fn from(listed: &FrameObject) -> Self {
        Self {
            base: listed.base,
            size: listed.size.into(),
            state: if listed.object & OUT_OF_SCOPE == 0 {
                State::Live
            } else {
                State::Dead
            },
            origin: Origin::Declared,
            number: listed.object & !OBJECT_FLAGS,
            may_be_biased: listed.object & MAY_BE_BIASED != 0,
            may_have_end_pointer: listed.object & MAY_HAVE_END_POINTER != 0,
        }
    }
}

impl Iterator for Frames {
    type Item = (&'static Frame, &'static [FrameObject]);

    #[allow(
        unsafe_code,
        reason = "records are reached through addresses in other records"
    )]
    fn next(&mut self) -> Option<Self::Item> {
        self.budget = self.budget.checked_sub(1)?;
        // SAFETY: `new`'s caller vouches for every record of the list.
        let frame = unsafe { self.next.as_ref() }?;
        // SAFETY: a record's objects follow its head directly.
        let objects = unsafe {
            core::slice::from_raw_parts(self.next.add(1).cast(), frame.object_count.into())
        };
        self.next = frame.parent as *const Frame;
        Some((frame, objects))
    }
}

#[cfg(test)]
mod tests {
    use std::vec::Vec;

    use super::*;

    #[repr(C)]
    struct Listing(Frame, [FrameObject; 2]);

    fn listing(parent: u64, call: u32, flags: u16, bases: [u64; 2]) -> Listing {
        let objects = bases.map(|base| FrameObject {
            base,
            size: 16,
            object: base as u32,
        });
        Listing(
            Frame {
                parent,
                call,
                object_count: 2,
                flags,
            },
            objects,
        )
    }

    #[allow(
        unsafe_code,
        reason = "records are reached through addresses in other records"
    )]
    fn frames(innermost: &Listing) -> Frames {
        // SAFETY: each test keeps its listings until it ends.
        unsafe { Frames::new(core::ptr::from_ref(innermost).cast()) }
    }

    #[test]
    fn finds_objects_and_calls_of_outer_frames() {
        let kernel = listing(0, 7, IS_KERNEL, [100, 116]);
        let callee = listing(&raw const kernel as u64, NO_CALL, 0, [200, 300]);
        let frames = frames(&callee);
        let found = |address| frames.find(address, 1).map(|listed| listed.object);
        assert_eq!(frames.calls().collect::<Vec<_>>(), [7]);
        assert_eq!(found(115), Some(100));
        assert_eq!(found(116), Some(116), "holding it beats ending at it");
        assert_eq!(found(132), Some(116));
        assert_eq!(found(133), None);
        assert!(frames.list_every_object());
    }

    #[test]
    fn a_list_that_stops_short_of_the_kernel_is_incomplete() {
        assert!(!frames(&listing(0, 7, 0, [100, 200])).list_every_object());
        let flags = IS_KERNEL | HAS_UNLISTED_OBJECTS;
        assert!(!frames(&listing(0, 7, flags, [100, 200])).list_every_object());
    }
}
