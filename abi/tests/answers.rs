//! An answer admits an index exactly if its access lies in bounds, as plain arithmetic says.

use std::ops::Range;

use hipsan_abi::access::Alignment;
use hipsan_abi::answers::{Index, Question, Questions, SEAL, Topic, WHERE_IS_THE_CACHE};
use hipsan_abi::state::Binding;
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

const START: u64 = 0x7f00_0000_1000;

/// The answer's two numbers, as a kernel would read them from behind another's.
fn answer(topic: Topic, alignment: Alignment, pointer: u64, bounds: &Range<u64>) -> [u64; 2] {
    let mut questions = Questions::default();
    let about = |pointer, topic| Question {
        pointer,
        alignment,
        topic,
    };
    questions.ask(&[about(
        0,
        Topic::Addresses {
            constant: 0,
            length: 77,
        },
    )]);
    let offset = questions.ask(&[about(8, topic)]) as usize;
    let arguments = [0, pointer].map(u64::to_le_bytes).concat();
    let block = questions.answer(&arguments, &Binding::default(), |asked| {
        match asked == pointer {
            true => bounds.clone(),
            false => 0..0,
        }
    });
    assert_eq!(block[..4], SEAL.to_le_bytes());
    assert_eq!(block.len(), questions.bytes() as usize);
    let mut halves = block[offset..].chunks(topic.bits() as usize / 8);
    let number = |half: &[u8]| {
        half.iter()
            .rfold(0, |sum, &byte| sum << 8 | u64::from(byte))
    };
    [(); 2].map(|()| number(halves.next().unwrap()))
}

fn admits(topic: Topic, pointer: u64, bounds: &Range<u64>, value: i64) -> bool {
    let [shift, count] = answer(topic, Alignment::new(1, 1), pointer, bounds);
    (value as u64).wrapping_add(shift) & u64::MAX >> (64 - topic.bits()) < count
}

fn lies_in(bounds: &Range<u64>, address: i128, length: u32) -> bool {
    address >= bounds.start.into() && address + i128::from(length) <= bounds.end.into()
}

proptest! {
    #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::with_cases(20_000) })]

    #[test]
    fn an_index_is_admitted_exactly_if_its_bytes_are_in_bounds(
        index in prop::sample::select(&[Index::I32, Index::U32, Index::I64][..]),
        size in prop_oneof![0..200u64, Just(1 << 31)],
        // The pointer lies near its object, or as far as 32-bit indices reach.
        far in prop::sample::select(vec![0, 0, i64::from(i32::MIN), i32::MAX.into(), u32::MAX.into()]),
        (position, constant, near) in (-100..300i64, -40..40i64, -60..60i64),
        (scale, length) in (-13..=13i64, 1..20u32),
    ) {
        let bounds = START..START + size;
        let pointer = START.wrapping_add_signed(position - far * scale);
        let value = match index {
            Index::I32 => ((far + near) as i32).into(),
            Index::U32 => ((far + near) as u32).into(),
            Index::I64 => far + near,
        };
        let address = i128::from(pointer) + i128::from(constant) + i128::from(value * scale);
        let is_admitted = admits(Topic::Indices { index, scale, constant, length }, pointer, &bounds, value);
        // Without a scale the index means nothing, and the greatest may be left out.
        if scale != 0 || is_admitted || value == 0 {
            prop_assert_eq!(is_admitted, lies_in(&bounds, address, length));
        }
    }

    #[test]
    fn an_address_is_admitted_exactly_if_its_bytes_are_in_bounds(
        (size, distance, constant, length) in (0..100u64, -50..150i64, -40..40i64, 1..20u32),
    ) {
        let (bounds, address) = (START..START + size, START as i64 + distance);
        let is_admitted = admits(Topic::Addresses { constant, length }, 8, &bounds, address);
        prop_assert_eq!(is_admitted, lies_in(&bounds, (address + constant).into(), length));
    }

    #[test]
    fn a_shared_answer_admits_an_index_exactly_if_it_suits_every_pointer(
        // The size of each pointer's object, its position there, and its scale.
        pointers in prop::collection::vec((0..200u64, -20..100i64, prop_oneof![-8..0i64, 1..=8i64]), 1..4),
        value in -30..60i32,
    ) {
        let start = |at: usize| START + 0x1000 * at as u64;
        let question = |(at, &(_, _, scale)): (usize, &(u64, i64, i64))| Question {
            pointer: 8 * at as u32,
            alignment: Alignment::new(1, 1),
            topic: Topic::Indices { index: Index::I32, scale, constant: 0, length: 4 },
        };
        let mut questions = Questions::default();
        let offset = questions.ask(&Vec::from_iter(pointers.iter().enumerate().map(question))) as usize;
        let addresses = Vec::from_iter(pointers.iter().enumerate().map(|(at, it)| start(at).wrapping_add_signed(it.1)));
        let bounds = |at: usize| start(at)..start(at) + pointers[at].0;
        let arguments = Vec::from_iter(addresses.iter().flat_map(|it| it.to_le_bytes()));
        let block = questions.answer(&arguments, &Binding::default(), |asked| bounds(addresses.iter().position(|&it| it == asked).unwrap()));
        prop_assert_eq!(block.len(), offset + 8);
        let [shift, count] = [0, 4].map(|at| u32::from_le_bytes(*block[offset + at..].first_chunk().unwrap()));
        let suits = |at: usize| lies_in(&bounds(at), i128::from(addresses[at]) + i128::from(i64::from(value) * pointers[at].2), 4);
        prop_assert_eq!((value as u32).wrapping_add(shift) < count, (0..pointers.len()).all(suits));
    }
}

#[test]
fn a_pointer_reaches_its_object_from_inside_and_nothing_from_outside() {
    let reach = |pointer| {
        answer(
            Topic::Reach,
            Alignment::new(1, 1),
            pointer,
            &(START..START + 100),
        )
    };
    assert_eq!(
        [START, START + 30, START + 100].map(reach),
        [[0, 100], [30, 70], [100, 0]]
    );
    assert_eq!([START - 1, START + 101].map(reach), [[0, 0]; 2]);
}

#[test]
fn a_misaligned_pointer_reaches_nothing() {
    let topic = Topic::Addresses {
        constant: 0,
        length: 4,
    };
    let count = |pointer| answer(topic, Alignment::new(4, 16), pointer, &(START..START + 100))[1];
    assert_eq!([START, START + 2, START + 4].map(count), [97, 0, 97]);
}

#[test]
fn a_kernel_can_ask_where_the_cache_is() {
    let mut questions = Questions::default();
    let offset = questions.ask(WHERE_IS_THE_CACHE) as usize;
    let binding = Binding {
        cache: 0x7f12_3456_7000,
        cache_mask: 0xffe0,
        ..Binding::default()
    };
    let block = questions.answer(&[], &binding, |_| 0..0);
    let expected = [0x7f12_3456_7000u64, 0xffe0].map(u64::to_le_bytes);
    assert_eq!(block[offset..], expected.concat());
}
