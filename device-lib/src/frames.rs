//! Reads the calling thread's list of frame records.

use hipsan_abi::frame::{Frame, FrameObject, HAS_UNLISTED_OBJECTS, IS_KERNEL, NO_CALL};

use crate::target::{StackAddress, from_stack, settle_word, to_stack};

/// Ends the walk should unchecked code have bent the list into a ring.
const MAX_DEPTH: u32 = 1 << 14;

const NOWHERE: StackAddress = StackAddress::MAX;

/// The records from the innermost outwards.
#[derive(Clone, Copy)]
pub(crate) struct Frames {
    innermost: StackAddress,
}

impl Frames {
    pub(crate) const EMPTY: Self = Self { innermost: NOWHERE };

    /// # Safety
    /// `innermost` is null, or heads a list of records that outlives the result.
    #[allow(
        unsafe_code,
        reason = "records are reached through addresses in other records"
    )]
    #[inline(always)]
    pub(crate) unsafe fn new(innermost: *const Frame) -> Self {
        Self {
            innermost: to_stack(innermost as u64),
        }
    }

    pub(crate) fn is_empty(self) -> bool {
        self.innermost == NOWHERE
    }

    /// Shows `visit` each record and its address, until it says that it has seen enough.
    #[allow(
        unsafe_code,
        reason = "records are reached through addresses in other records"
    )]
    #[inline(always)]
    fn walk(self, mut visit: impl FnMut(&Frame, StackAddress) -> bool) {
        if self.is_empty() {
            return;
        }
        let (mut at, mut depth) = (self.innermost, 0);
        loop {
            // SAFETY: `new`'s caller vouches for every record of the list.
            let frame: &Frame = unsafe { &*from_stack(at) };
            let is_enough = visit(frame, at);
            (at, depth) = (to_stack(frame.parent), depth + 1);
            if is_enough | (at == NOWHERE) | (depth == MAX_DEPTH) {
                return;
            }
        }
    }

    /// Folds the sites of up to `most` calls in progress, innermost first. `add` is also told how
    /// many came before. Gives their number too.
    #[inline(always)]
    pub(crate) fn fold_calls<T: Copy>(
        self,
        most: u32,
        mut sum: T,
        mut add: impl FnMut(T, u32, u32) -> T,
    ) -> (T, u32) {
        let mut count = 0;
        self.walk(|frame, _| {
            if frame.call != NO_CALL {
                (sum, count) = (add(sum, count, frame.call), count + 1);
            }
            count == most
        });
        (sum, count)
    }

    /// Whether every stack object that a pointer can legally lead to is listed.
    #[inline(always)]
    pub(crate) fn list_every_object(self) -> bool {
        let mut flags = 0;
        self.walk(|frame, _| {
            flags = frame.flags;
            flags & HAS_UNLISTED_OBJECTS != 0
        });
        flags & (IS_KERNEL | HAS_UNLISTED_OBJECTS) == IS_KERNEL
    }

    /// The object that holds `address`, else one that ends less than `slack` bytes before it.
    #[allow(unsafe_code, reason = "a record's objects follow its head")]
    #[inline(always)]
    pub(crate) fn find(self, address: u64, slack: u32) -> Option<FrameObject> {
        const STEP: StackAddress = size_of::<FrameObject>() as _;
        /// Added to the address of the best so far.
        const HOLDS: StackAddress = 1;
        // SAFETY: it is only given addresses that a record's count covers.
        let listed = |at| unsafe { &*from_stack::<FrameObject>(at) };
        let mut best = NOWHERE - HOLDS;
        self.walk(|frame, at| {
            let mut at = at + size_of::<Frame>() as StackAddress;
            let end = at + StackAddress::from(frame.object_count) * STEP;
            while (at != end) & (best & HOLDS == 0) {
                let offset = settle_word(address.wrapping_sub(listed(at).base));
                let size = listed(at).size;
                let found = at + StackAddress::from(offset < size.into());
                best = if offset < (size + slack).into() {
                    found
                } else {
                    best
                };
                at += STEP;
            }
            best & HOLDS != 0
        });
        (best != NOWHERE - HOLDS).then(|| *listed(best & !HOLDS))
    }
}

#[cfg(test)]
mod tests {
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
        assert_eq!(frames.fold_calls(8, 0, |sum, _, call| sum + call), (7, 1));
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
