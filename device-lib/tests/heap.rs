//! The device heap, driven by host threads.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use hipsan_abi::finding::Location;
use hipsan_abi::heap::{ALLOCATED_AT, FREED_AT, Layout};
use hipsan_device_lib::heap::{Block, FreeError, Heap};
use proptest::prelude::*;

const RED_ZONE: u64 = 16;
const HERE: Location = Location(1);
const THERE: Location = Location(2);

/// Memory for a heap. Its arena is not zero, as on a device.
fn memory(arena_bytes: u64) -> Vec<AtomicU64> {
    let layout = Layout::new(arena_bytes);
    (0..layout.end)
        .map(|word| AtomicU64::new(if word < layout.arena { 0 } else { !0 }))
        .collect()
}

#[test]
fn bad_frees_are_told_apart() {
    let words = memory(1 << 20);
    let heap = Heap::new(&words, 1 << 20).unwrap();
    let address = heap.allocate(40, RED_ZONE, HERE, 0).unwrap();
    assert_eq!(heap.free(address + 8, THERE, 0), Err(FreeError::NotABlock));
    assert_eq!(heap.free(8, THERE, 0), Err(FreeError::NotABlock));
    assert_eq!(heap.free(address, THERE, 0), Ok(()));
    let freed = Block {
        address,
        size: 40,
        live: false,
    };
    assert_eq!(
        heap.free(address, Location(3), 0),
        Err(FreeError::AlreadyFree(freed))
    );
    assert_eq!(
        [ALLOCATED_AT, FREED_AT].map(|word| heap.history(address, word)),
        [HERE, THERE]
    );
    assert_ne!(
        heap.allocate(40, RED_ZONE, HERE, 0),
        Some(address),
        "it rests in quarantine"
    );
}

#[test]
fn a_full_heap_gives_nothing_until_a_block_is_freed() {
    let words = memory(1 << 16);
    let heap = Heap::new(&words, 1 << 16).unwrap();
    assert_eq!(heap.allocate(u64::MAX, RED_ZONE, HERE, 0), None);
    let blocks: Vec<u64> = std::iter::from_fn(|| heap.allocate(976, RED_ZONE, HERE, 0)).collect();
    assert_eq!(blocks.len(), 64);
    assert_eq!(heap.allocate(1, RED_ZONE, HERE, 0), None);
    heap.free(blocks[5], THERE, 3).unwrap();
    assert_eq!(
        heap.allocate(1, RED_ZONE, HERE, 9),
        Some(blocks[5]),
        "a larger class serves"
    );
}

#[test]
fn a_million_pairs_from_ten_thousand_owners_fit_8_mib_and_never_overlap() {
    let words = memory(8 << 20);
    let heap = Heap::new(&words, 8 << 20).unwrap();
    let contents = |address: u64, size: u64| {
        &words[(address - words.as_ptr() as u64) as usize / 8..][..size as usize / 8]
    };
    let work = |owners: std::ops::Range<u64>| {
        for round in 0..100 {
            let take = |owner: u64| {
                let size = 8 + 8 * ((owner * 7 + round * 13) % 48);
                let address = heap.allocate(size, RED_ZONE, HERE, owner).expect("room");
                contents(address, size)
                    .iter()
                    .for_each(|word| word.store(owner, Relaxed));
                (owner, address, size)
            };
            for (owner, address, size) in owners.clone().map(take).collect::<Vec<_>>() {
                assert!(
                    contents(address, size)
                        .iter()
                        .all(|word| word.load(Relaxed) == owner)
                );
                heap.free(address, THERE, owner).unwrap();
            }
        }
    };
    std::thread::scope(|scope| {
        for thread in 0..8 {
            scope.spawn(move || work(thread * 1250..(thread + 1) * 1250));
        }
    });
}

proptest! {
    #[test]
    fn live_blocks_are_disjoint_and_found_from_any_of_their_bytes(
        steps in prop::collection::vec((1..20_000u64, any::<bool>()), 1..200),
    ) {
        let words = memory(1 << 18);
        let heap = Heap::new(&words, 1 << 18).unwrap();
        let mut live = BTreeMap::new();
        for (number, free) in steps {
            if free && !live.is_empty() {
                let address = *live.keys().nth(number as usize % live.len()).unwrap();
                live.remove(&address);
                prop_assert_eq!(heap.free(address, THERE, number), Ok(()));
            } else if let Some(address) = heap.allocate(number, RED_ZONE, HERE, number) {
                prop_assert_eq!(live.insert(address, number), None);
            }
            let mut end = 0;
            for (&address, &size) in &live {
                prop_assert!(address > end);
                end = address + size + RED_ZONE - 1;
                for inside in [address, address + size / 2, end] {
                    prop_assert_eq!(heap.block_at(inside), Some(Block { address, size, live: true }));
                }
            }
        }
    }
}
