//! What a whole program cannot show: how much is kept, and works that end in an unlucky order.

use hipsan_abi::footprint::TILE;

use super::*;
use crate::rows::Rows;
use crate::stack::Stack;

fn stream(ordering: &mut Ordering, handle: u64) -> StreamId {
    let id = StreamId::Created { handle, device: 0 };
    ordering.streams.create(id, false);
    id
}

/// Queues a call that touches 16 bytes. Gives the races that stand then.
fn touch(
    ordering: &mut Ordering,
    stream: StreamId,
    usage: Usage,
    start: u64,
) -> (Arc<Work>, usize) {
    let (call, rows) = (ordering.schedule.begin_call(), Rows::one(16));
    let task = Task {
        maker: Maker::Call {
            name: "",
            stack: Stack::default(),
        },
        effect: Effect::Touches(vec![Touch { usage, start, rows }]),
    };
    let work = ordering.queue(call, stream, task);
    ordering.schedule.end_call(call);
    (work, ordering.judge(&Objects::default(), false).len())
}

/// How many of the works that `round` gives are still held after 20,000 rounds.
fn kept(mut round: impl FnMut(&mut Ordering, u64) -> Arc<Work>) -> usize {
    let mut ordering = Ordering::default();
    let works =
        Vec::from_iter((0..20_000).map(|index| Arc::downgrade(&round(&mut ordering, index))));
    assert!(ordering.everything().ticks().count() <= 2);
    works.iter().filter(|work| work.strong_count() > 0).count()
}

#[test]
fn memory_follows_the_work_in_flight() {
    let null = StreamId::Null { device: 0 };
    let never_waiting =
        kept(|ordering, index| touch(ordering, null, Usage::Write, index % 5 * 16).0);
    assert_eq!(never_waiting, 5);
    let on_new_streams = kept(|ordering, index| {
        let own = stream(ordering, index);
        let (work, _) = touch(ordering, own, Usage::Write, index * TILE);
        ordering.streams.host.join(&work.clock);
        ordering.streams.destroy(own);
        work
    });
    assert!(on_new_streams <= 1025, "{on_new_streams}");
}

#[test]
fn a_flag_explains_a_conflict_that_was_found_before_it_was_raised() {
    for (raised, races) in [(Usage::Raise, 0), (Usage::Update, 1)] {
        let mut ordering = Ordering::default();
        let [producer, consumer] = [1, 2].map(|handle| stream(&mut ordering, handle));
        touch(&mut ordering, producer, Usage::Write, 0);
        let running = ordering.schedule.begin_call();
        touch(&mut ordering, consumer, Usage::Poll, 64);
        assert_eq!(touch(&mut ordering, consumer, Usage::Read, 8).1, 0);
        assert_eq!(touch(&mut ordering, producer, raised, 64).1, 0);
        ordering.schedule.end_call(running);
        assert_eq!(ordering.judge(&Objects::default(), false).len(), races);
    }
}
