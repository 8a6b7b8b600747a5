//! Decides whether an access that failed the inline comparison is an error, and which.
//!
//! The comparison was against the object of the pointer's root. That settles the matter only if
//! the root is the object's start. Any other root may be biased, as in `array - first_index`, so
//! the access is then let through if it lies inside any live object.

use hipsan_abi::finding::{Fault, Origin};

use crate::object::{Object, State};

/// Addresses below this are taken for a member or an element of a null pointer.
const NULL_PAGES: u64 = 1 << 16;

/// What is known of the memory that a thread can address.
pub(crate) trait Memory {
    /// The object that holds `address` or has it in its red zone, else [`Object::NONE`].
    fn owner(&self, address: u64) -> Object;

    /// Where the coarse range that holds `address` ends, if there is one.
    fn coarse_end(&self, address: u64) -> Option<u64>;

    /// What an access to `address` is if it has no owner: a fault, or `None` if it may be legal.
    fn unowned(&self, address: u64) -> Option<Fault>;
}

/// The object that accesses through `root` are compared with.
#[inline(always)]
pub(crate) fn look_up(memory: &impl Memory, root: u64) -> Object {
    let owner = memory.owner(root);
    let unlisted = !owner.exists() && root >= NULL_PAGES && memory.unowned(root).is_none();
    if unlisted { Object::ANYTHING } else { owner }
}

/// The fault and the object to blame it on, or `None` if the access is within bounds.
#[inline(always)]
pub(crate) fn judge(
    memory: &impl Memory,
    root: u64,
    address: u64,
    length: u64,
) -> Option<(Fault, Object)> {
    // As a loop, the search is inlined only once.
    let (mut rooted, mut reached) = (Object::NONE, Object::NONE);
    let mut searches = 2;
    while searches > 0 {
        (rooted, reached) = (
            reached,
            memory.owner(if searches == 2 { root } else { address }),
        );
        if length == 0 || reached.permits(address, length) && searches == 2 {
            return None;
        }
        searches -= 1;
    }
    if rooted.exists() && rooted.base == root && rooted.state != State::Coarse {
        // Where no red zone separates them, one object's start is also another's end.
        let root_ends_reached = reached.base.wrapping_add(reached.size) == root;
        let legal = root_ends_reached && reached.permits(address, length);
        return (!legal).then(|| blame(rooted, address, length));
    }
    // A variable whose address travels is listed, so no pointer into one leads to an unlisted
    // neighbour, whether in LDS or in the heap block that LDS was lowered to.
    let listed = rooted.origin == Origin::Declared;
    let permitted = reached.permits(address, length) && !(listed && reached.origin == Origin::Heap);
    if permitted || crosses_coarse_seam(memory, reached, address, length) {
        return None;
    }
    if rooted.exists() && (rooted.spans(root, 0) || !reached.exists()) {
        let may_be_unlisted = !listed && !reached.exists() && memory.unowned(address).is_none();
        return (!may_be_unlisted).then(|| blame(rooted, address, length));
    }
    if reached.exists() {
        return Some(blame(reached, address, length));
    }
    if address < NULL_PAGES {
        return Some((Fault::Null, Object::NONE));
    }
    let fault = memory.unowned(address)?;
    Some((if root == 0 { Fault::Null } else { fault }, Object::NONE))
}

fn blame(object: Object, address: u64, length: u64) -> (Fault, Object) {
    let dead = object.state == State::Dead && object.spans(address, length.min(1));
    (
        if dead {
            Fault::Dead
        } else {
            Fault::OutOfBounds
        },
        object,
    )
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
mod tests {
    use super::*;

    const A: u64 = 0x10_0000;
    const B: u64 = 0x20_0000;
    const FREED: u64 = 0x30_0000;
    const COARSE: u64 = 0x40_0000;
    /// Starts where the second coarse range ends.
    const AFTER_COARSE: u64 = COARSE + 200;

    struct Objects {
        unowned: Option<Fault>,
    }

    impl Memory for Objects {
        fn owner(&self, address: u64) -> Object {
            let objects = [
                (A, State::Live, 256),
                (B, State::Live, 256),
                (FREED, State::Dead, 256),
                (COARSE, State::Coarse, 100),
                (COARSE + 100, State::Coarse, 100),
                (AFTER_COARSE, State::Live, 256),
            ];
            let found = objects
                .iter()
                .find(|(base, _, owned)| address.wrapping_sub(*base) < *owned);
            found.map_or(Object::NONE, |&(base, state, _)| Object {
                base,
                size: 100,
                state,
                origin: Origin::Table,
                number: 0,
            })
        }

        fn coarse_end(&self, address: u64) -> Option<u64> {
            let owner = self.owner(address);
            (owner.state == State::Coarse).then_some(owner.base + owner.size)
        }

        fn unowned(&self, _: u64) -> Option<Fault> {
            self.unowned
        }
    }

    fn verdict(root: u64, address: u64) -> Option<(Fault, u64)> {
        let memory = Objects {
            unowned: Some(Fault::Wild),
        };
        judge(&memory, root, address, 4).map(|(fault, object)| (fault, object.base))
    }

    #[test]
    fn a_start_pointer_is_held_to_its_object() {
        assert_eq!(verdict(A, A + 96), None);
        assert_eq!(verdict(A, A + 97), Some((Fault::OutOfBounds, A)));
        assert_eq!(verdict(A, A - 4), Some((Fault::OutOfBounds, A)));
        assert_eq!(verdict(A, B + 8), Some((Fault::OutOfBounds, A)));
    }

    #[test]
    fn any_other_pointer_may_be_biased() {
        assert_eq!(verdict(A + 8, B + 8), None);
        assert_eq!(verdict(B - 8, B), None);
        assert_eq!(verdict(FREED + 8, B), None);
        assert_eq!(verdict(0, B), None);
        assert_eq!(verdict(B - 8, B + 100), Some((Fault::OutOfBounds, B)));
        assert_eq!(verdict(A + 200, B + 100), Some((Fault::OutOfBounds, B)));
        assert_eq!(verdict(B + 8, A + 200), Some((Fault::OutOfBounds, B)));
    }

    #[test]
    fn an_end_pointer_that_is_also_a_start_reaches_back() {
        assert_eq!(verdict(AFTER_COARSE, AFTER_COARSE - 4), None);
        assert_eq!(
            verdict(AFTER_COARSE, A),
            Some((Fault::OutOfBounds, AFTER_COARSE))
        );
    }

    #[test]
    fn adjacent_coarse_ranges_are_one() {
        assert_eq!(verdict(COARSE, COARSE + 98), None);
        assert_eq!(verdict(COARSE, COARSE + 150), None);
        assert_eq!(
            verdict(COARSE, COARSE + 198),
            Some((Fault::OutOfBounds, COARSE))
        );
    }

    #[test]
    fn freed_null_and_wild_are_told_apart() {
        assert_eq!(verdict(FREED, FREED + 8), Some((Fault::Dead, FREED)));
        assert_eq!(verdict(0, 40), Some((Fault::Null, 0)));
        assert_eq!(verdict(0, 0x900_0000), Some((Fault::Null, 0)));
        assert_eq!(verdict(0x900_0000, 0x900_0000), Some((Fault::Wild, 0)));
    }

    #[test]
    fn where_any_address_is_legal_only_known_objects_and_null_count() {
        let memory = Objects { unowned: None };
        let fault = |root, address| judge(&memory, root, address, 4).map(|(fault, _)| fault);
        assert_eq!(fault(0x900_0000, 0x900_0000), None);
        assert_eq!(fault(A + 8, 0x900_0000), None);
        assert_eq!(fault(A, 0x900_0000), Some(Fault::OutOfBounds));
        assert_eq!(fault(A + 8, A + 100), Some(Fault::OutOfBounds));
        assert_eq!(fault(0, 8), Some(Fault::Null));
    }
}
