//! Verdicts on a few fixed objects.

use super::*;

const A: u64 = 0x10_0000;
const B: u64 = 0x20_0000;
const FREED: u64 = 0x30_0000;
const COARSE: u64 = 0x40_0000;
const IMAGE: u64 = 0x50_0000;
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
            (IMAGE, State::Coarse, 100),
        ];
        let found = objects
            .iter()
            .find(|(base, _, owned)| address.wrapping_sub(*base) < *owned);
        found.map_or(Object::NONE, |&(base, state, _)| Object {
            base,
            size: 100,
            state,
            origin: Origin::Table,
            ..Object::NONE
        })
    }

    fn coarse_end(&self, address: u64) -> Option<u64> {
        let owner = self.owner(address);
        (owner.state == State::Coarse).then_some(owner.base + owner.size)
    }

    fn unowned(&self, _: u64) -> Option<Fault> {
        self.unowned
    }

    fn is_own_image(&self, object: Object) -> bool {
        object.base == IMAGE
    }

    fn records_every_jump(&self) -> bool {
        false
    }
}

fn by_value(address: u64) -> Root {
    Root {
        address,
        is_certain: false,
    }
}

fn verdict(root: u64, address: u64) -> Option<(Fault, u64)> {
    let memory = Objects {
        unowned: Some(Fault::Wild),
    };
    judge(&memory, by_value(root), address, 4).map(|it| (it.fault, it.object.base))
}

#[test]
fn a_start_pointer_is_held_to_its_object() {
    assert_eq!(verdict(A, A + 96), None);
    assert_eq!(verdict(A, A + 97), Some((Fault::OutOfBounds, A)));
    assert_eq!(verdict(A, A - 4), Some((Fault::OutOfBounds, A)));
    assert_eq!(verdict(A, FREED + 8), Some((Fault::OutOfBounds, A)));
}

#[test]
fn a_jump_to_live_memory_goes_ahead_unless_its_root_is_certain_or_the_memory_is_ours() {
    let outcome = |root, address| {
        judge(&Objects { unowned: None }, root, address, 4)
            .map(|it| (it.fault, it.distance, it.goes_ahead))
    };
    let certain = Root {
        address: A,
        is_certain: true,
    };
    let skipped = Some((Fault::OutOfBounds, 0, false));
    assert_eq!(
        outcome(by_value(A), B + 8),
        Some((Fault::Jump, B - A, true))
    );
    assert_eq!(
        outcome(by_value(A), COARSE),
        Some((Fault::Jump, COARSE - A, true))
    );
    assert_eq!(outcome(certain, B + 8), skipped);
    assert_eq!(outcome(by_value(A), IMAGE), skipped);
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
    assert_eq!(verdict(AFTER_COARSE, A), Some((Fault::Jump, AFTER_COARSE)));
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
fn the_stand_in_for_a_bad_load_reaches_nothing_even_where_any_address_is_legal() {
    let memory = Objects { unowned: None };
    let room = |root| bounds(&memory, memory.owner(root), root).reach_from(root).1;
    assert_eq!(room(hipsan_abi::finding::STAND_IN_POINTER), 0);
    assert_eq!(room(A + 8), 92);
    assert!(room(0x900_0000) > 1 << 48);
}

#[test]
fn where_any_address_is_legal_only_known_objects_and_null_count() {
    let memory = Objects { unowned: None };
    let fault = |root, address| judge(&memory, by_value(root), address, 4).map(|it| it.fault);
    assert_eq!(fault(0x900_0000, 0x900_0000), None);
    assert_eq!(fault(A + 8, 0x900_0000), None);
    assert_eq!(fault(A, 0x900_0000), Some(Fault::OutOfBounds));
    assert_eq!(fault(A + 8, A + 100), Some(Fault::OutOfBounds));
    assert_eq!(fault(0, 8), Some(Fault::Null));
}

/// `A`, in a coarse range that has all other addresses.
struct Surrounded<const BEFORE: u64>;

impl<const BEFORE: u64> Memory for Surrounded<BEFORE> {
    const RED_ZONE_BEFORE: u64 = BEFORE;

    fn owner(&self, address: u64) -> Object {
        let all = Object {
            size: IMAGE,
            state: State::Coarse,
            origin: Origin::Table,
            ..Object::NONE
        };
        let listed = Objects { unowned: None }.owner(address);
        if listed.base == A { listed } else { all }
    }

    fn coarse_end(&self, _: u64) -> Option<u64> {
        None
    }

    fn unowned(&self, _: u64) -> Option<Fault> {
        None
    }

    fn is_own_image(&self, _: Object) -> bool {
        false
    }

    fn records_every_jump(&self) -> bool {
        false
    }
}

#[test]
fn coarse_memory_just_before_an_object_can_be_its_red_zone() {
    let outcome = |root, address| {
        judge(&Surrounded::<64>, by_value(root), address, 4)
            .map(|it| (it.fault, it.object.base, it.goes_ahead))
    };
    for address in [A - 1, A - 4, A - 64] {
        let skipped = Some((Fault::OutOfBounds, A, false));
        assert_eq!(outcome(A + 8, address), skipped);
        assert!(judge(&Surrounded::<0>, by_value(A + 8), address, 4).is_none());
    }
    assert_eq!(outcome(A + 8, A - 65), None);
    // These may be biased pointers into the coarse range.
    assert_eq!(outcome(A + 8, A + 256), None);
    assert_eq!(outcome(A + 200, A - 4), None);
    assert_eq!(outcome(A - 8, A - 4), None);
}
