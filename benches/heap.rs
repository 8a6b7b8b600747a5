//! The device heap's allocator, run on the host: a block's allocation and release must cost the same
//! however many others are live.

use std::hint::black_box;
use std::sync::atomic::AtomicU64;

use criterion::{BenchmarkId, Criterion, criterion_group, criterion_main};
use hipsan_abi::finding::Location;
use hipsan_abi::heap::Layout;
use hipsan_device_lib::heap::Heap;

const ARENA_BYTES: u64 = 256 << 20;
const RED_ZONE: u64 = 16;
const HERE: Location = Location(1);

fn allocate_and_free(criterion: &mut Criterion) {
    let mut group = criterion.benchmark_group("device malloc and free");
    for (size, live) in [(32, 0), (32, 1_000), (32, 1_000_000), (4096, 0)] {
        let words = 0..Layout::new(ARENA_BYTES).end;
        let words: Vec<_> = words.map(|_| AtomicU64::new(0)).collect();
        let heap = Heap::new(&words, ARENA_BYTES).expect("the words fit the layout");
        let allocate = |thread| {
            let block = heap.allocate(black_box(size), RED_ZONE, HERE, thread);
            block.expect("the heap has room")
        };
        for thread in 0..live {
            allocate(thread);
        }
        let id = BenchmarkId::new(format!("{size} bytes"), format!("{live} live"));
        group.bench_function(id, |bencher| {
            bencher.iter(|| heap.free(allocate(0), HERE, 0).expect("the block is live"));
        });
    }
}

criterion_group!(benches, allocate_and_free);
criterion_main!(benches);
