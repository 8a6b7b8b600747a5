//! Decides whether an access that failed the inline comparison is an error, and which.
//!
//! The comparison was against the object of the pointer's root. But a root may be biased, as in
//! `array - first_index`, and then lies anywhere, even at another object's start. So an access that
//! lands in a live object goes ahead, unless its root is certain. Whether it is also reported
//! depends on the root:
//!
//! | The root is | The access is |
//! |---|---|
//! | Not an object's start | No error |
//! | The start of an allocation or a global | A [`Fault::Jump`], for the host to decide |
//! | The start of a stack or LDS variable | An error, unless what it hit may have biased pointers |

use hipsan_abi::finding::{Fault, Origin, is_near_stand_in};

use crate::object::{Object, State};

/// Addresses below this are taken for a member or an element of a null pointer.
const NULL_PAGES: u64 = 1 << 16;

/// What is known of the memory that a thread can address.
pub trait Memory {
    type Handle: Copy + Default;

    /// Finds the object that holds `address` or has it in its red zone.
    fn search(&self, address: u64) -> Self::Handle;

    /// [`Object::NONE`] if the search found nothing.
    fn describe(&self, handle: Self::Handle) -> Object;

    #[inline(always)]
    fn owner(&self, address: u64) -> Object {
        self.describe(self.search(address))
    }

    /// Where the coarse range that holds `address` ends, if there is one.
    fn coarse_end(&self, address: u64) -> Option<u64>;

    /// What an access to `address` is if it has no owner: a fault, or `None` if it may be legal.
    fn unowned(&self, address: u64) -> Option<Fault>;

    /// Whether this is the image of the running code, which holds hipsan's own variables too.
    fn is_own_image(&self, object: Object) -> bool;

    /// Whether a jump from inside an object is recorded, as one from its start is.
    fn records_every_jump(&self) -> bool;
}

/// The pointer that an access was derived from.
#[derive(Clone, Copy)]
pub struct Root {
    pub address: u64,
    /// The compiler has traced it to a variable.
    pub is_certain: bool,
}

/// What is wrong with an access.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Verdict {
    pub fault: Fault,
    /// The object to blame it on.
    pub object: Object,
    /// For a jump: from the root to the start of the object that was hit.
    pub distance: u64,
    pub goes_ahead: bool,
}

impl Verdict {
    pub(crate) fn skip(fault: Fault, object: Object) -> Self {
        Self {
            fault,
            object,
            distance: 0,
            goes_ahead: false,
        }
    }
}

/// The object that accesses through `root` are compared with.
#[inline(always)]
pub(crate) fn look_up(memory: &impl Memory, root: u64) -> Object {
    let owner = memory.owner(root);
    let may_be_memory = root >= NULL_PAGES && !is_near_stand_in(root);
    let unlisted = !owner.exists() && may_be_memory && memory.unowned(root).is_none();
    if unlisted { Object::ANYTHING } else { owner }
}

/// `None` if nothing is wrong with the access.
#[inline(always)]
pub fn judge(
    memory: &impl Memory,
    Root {
        address: root,
        is_certain,
    }: Root,
    address: u64,
    length: u64,
) -> Option<Verdict> {
    let (at_root, at_address) = (memory.search(root), memory.search(address));
    // Each answer below takes two scalar registers, so the walk to a seam comes before there are many.
    let reached = memory.describe(at_address);
    let fits =
        reached.permits(address, length) || crosses_coarse_seam(memory, reached, address, length);
    let rooted = memory.describe(at_root);
    if length == 0 || rooted.permits(address, length) {
        return None;
    }
    let has_owner = rooted.exists();
    let is_exact = has_owner & (rooted.state != State::Coarse);
    let is_start = is_exact & (rooted.base == root);
    let is_inside = has_owner & rooted.spans(root, 0);
    let is_listed = rooted.origin == Origin::Declared;
    let is_suspect = is_start | is_exact & is_inside & !is_listed & memory.records_every_jump();

    // A variable whose address travels is listed, so no pointer into one leads to an unlisted
    // neighbour, whether in LDS or in the heap block that LDS was lowered to.
    let is_unlisted = is_listed & (reached.origin == Origin::Heap);
    // What lies around a block, such as the rest of its pool, is that block's red zone.
    let is_around = is_suspect & reached.spans(root, 1);
    let is_forbidden = is_start & (is_certain | memory.is_own_image(reached));
    let has_landed = fits & !(is_unlisted | is_around | is_forbidden);
    // Where no red zone separates them, one object's start is also another's end.
    let is_end = reached.may_have_end_pointer & (reached.base.wrapping_add(reached.size) == root);
    if has_landed & (!is_suspect | reached.may_be_biased | is_end) {
        return None;
    }
    if !(is_start || is_listed || reached.exists()) {
        let is_near_null = !has_owner && address < NULL_PAGES;
        let unowned = if is_near_null {
            Fault::Null
        } else {
            memory.unowned(address)?
        };
        if !has_owner {
            let fault = if root == 0 { Fault::Null } else { unowned };
            return Some(Verdict::skip(fault, Object::NONE));
        }
    }
    let is_jump = has_landed & !is_listed;
    let distance = if is_jump {
        reached.base.wrapping_sub(root)
    } else {
        0
    };
    let blamed = if is_inside || !reached.exists() {
        rooted
    } else {
        reached
    };
    let fault = if is_jump {
        Fault::Jump
    } else if blamed.state == State::Dead && blamed.spans(address, 1) {
        Fault::Dead
    } else {
        Fault::OutOfBounds
    };
    Some(Verdict {
        fault,
        object: blamed,
        distance,
        goes_ahead: has_landed,
    })
}

/// Adjacent mappings can be one buffer, so an access may begin in one and end in the next.
#[inline(always)]
fn crosses_coarse_seam(memory: &impl Memory, first: Object, address: u64, length: u64) -> bool {
    if first.state != State::Coarse || !first.spans(address, 1) {
        return false;
    }
    memory
        .coarse_end(first.base.wrapping_add(first.size))
        .is_some_and(|end| length <= end.wrapping_sub(address))
}

#[cfg(test)]
mod tests;
