//! Holds the init check to models: of memory, byte by byte, and of each instruction, by running it.

use std::collections::HashSet;

use fastrand::Rng;
use hipsan_abi::checks::{Problem, Selection};

use super::rules::{Bits, apply};
use crate::checks::rig::{NO_CHECKS, Rig, access, load, store, with_launch};
use crate::decode::{
    Convert, Destination, Function, Integer, Kind, LaneOp, Op, Rule, Scalar, ScalarFunction,
    ScalarOp, Scc, Signature, Source, Uniform, Word,
};
use crate::lanes::{Row, join, low_bits, split};
use crate::target::{PRIVATE_APERTURE, SHARED_APERTURE, Sgpr, Vgpr};

/// Gives the result and the flag for these inputs and this flag.
type Run = Box<dyn Fn(&mut Rig<'_>, [u64; 3], bool) -> (u64, bool)>;

fn lane_op(function: Function) -> Op {
    let (signature, first) = (function.signature(), |index| {
        Word::Vector(Vgpr(2).plus(2 * index))
    });
    let sources = signature.source_kinds().enumerate();
    Op::Lanes(Box::new([LaneOp {
        function,
        sources: sources
            .map(|(index, kind)| Source::plain(first(index), kind))
            .collect(),
        dpp: None,
        flags_from: Uniform::Register(Sgpr::VCC),
        destination: Some(Destination::whole(Vgpr(0))),
        flags_to: vec![Sgpr::VCC],
    }]))
}

fn vector(function: Function) -> (String, Signature, Rule, bool, Run) {
    let run = move |rig: &mut Rig<'_>, inputs: [u64; 3], flag: bool| {
        for (index, word) in inputs.into_iter().flat_map(split).enumerate() {
            rig.waves[0].vgpr_mut(Vgpr(2).plus(index))[0] = word;
        }
        rig.waves[0].set_mask(Sgpr::VCC, flag.into());
        rig.step(0, 0, 1, lane_op(function));
        let wave = &rig.waves[0];
        (
            join(wave.vgpr(Vgpr(0))[0], wave.vgpr(Vgpr(1))[0]),
            wave.mask(Sgpr::VCC) != 0,
        )
    };
    let signature = function.signature();
    (
        format!("{function:?}"),
        signature,
        function.rule(),
        signature.gives_flag,
        Box::new(run),
    )
}

fn scalar(function: Scalar) -> (String, Signature, Rule, bool, Run) {
    let function = ScalarFunction::Plain(function);
    let run = move |rig: &mut Rig<'_>, inputs: [u64; 3], flag: bool| {
        let op = ScalarOp {
            function,
            sources: inputs.map(Uniform::Constant),
            to: Sgpr(0),
            saves_exec: None,
        };
        rig.waves[0].set_scc(flag);
        rig.step(0, 0, 1, Op::Scalar(op));
        (rig.waves[0].pair(Sgpr(0)), rig.waves[0].scc())
    };
    (
        format!("{function:?}"),
        function.signature(),
        function.rule(),
        function.scc() == Scc::Flag,
        Box::new(run),
    )
}

fn random_input(random: &mut Rng, kind: Kind) -> Bits {
    let value = match random.u32(..3) {
        0 => random.u64(..70),
        1 => random.u64(..40) | random.u64(..40) << 16,
        _ => random.u64(..),
    };
    let undefined = match random.u32(..4) {
        0 => 0xff << (8 * random.u32(..8)),
        1 => 1 << random.u32(..64),
        _ => 0,
    };
    let width = if kind == Kind::Absent {
        0
    } else {
        kind.width()
    };
    Bits { value, undefined }.extend(width, false)
}

#[test]
fn no_rule_calls_a_bit_defined_that_undefined_input_bits_can_change() {
    let mut all = Vec::from_iter(Scalar::EVERY.iter().copied().map(scalar));
    all.extend(
        Integer::EVERY
            .iter()
            .map(|&it| vector(Function::Integer(it))),
    );
    all.extend(
        Convert::EVERY
            .iter()
            .map(|&it| vector(Function::Convert(it))),
    );
    all.extend(
        (0..=255)
            .step_by(5)
            .map(|table| vector(Function::TruthTable(table, Kind::B32))),
    );
    let (mut random, mut unsound) = (Rng::with_seed(1), Vec::new());
    with_launch(NO_CHECKS, |[mut rig, _]| {
        for (name, signature, rule, has_flag, run) in all {
            let wrong = (0..300).find_map(|_| {
                let inputs = signature
                    .sources
                    .map(|kind| random_input(&mut random, kind));
                let flag = signature.takes_flag && random.bool();
                let known_flag = Bits {
                    value: flag.into(),
                    undefined: 0,
                };
                let outcome = apply(rule, signature.width(), inputs, known_flag);
                let other = inputs.map(|bits| bits.value ^ bits.undefined & random.u64(..));
                let [first, second] =
                    [inputs.map(|bits| bits.value), other].map(|it| run(&mut rig, it, flag));
                let defined = match signature.result {
                    Kind::Absent => 0,
                    kind => low_bits(kind.width()) & !outcome.result.undefined,
                };
                let flag_differs = has_flag && !outcome.flag_is_undefined && first.1 != second.1;
                ((first.0 ^ second.0) & defined != 0 || flag_differs).then_some(inputs)
            });
            unsound.extend(wrong.map(|inputs| format!("{name}: {inputs:x?}")));
        }
    });
    assert!(unsound.is_empty(), "{}", unsound.join("\n"));
}

#[test]
fn a_truth_table_that_only_picks_bits_copies_them() {
    let [padded, known] = [0xffff_ff00, 0].map(|undefined| Bits {
        value: 0x0f0f,
        undefined,
    });
    let outcome = |table, inputs| apply(Rule::Table(table), 32, inputs, Bits::default());
    let (and, xor) = (
        outcome(0xc0, [padded, known, known]),
        outcome(0x3c, [padded, known, known]),
    );
    assert_eq!((and.result.undefined, and.computes), (0x0f00, false));
    assert_eq!((xor.result.undefined, xor.computes), (0xffff_ff00, true));
}

#[test]
fn a_byte_is_undefined_until_a_defined_one_is_stored_or_copied_there() {
    let (selection, mut verdicts) = (
        Selection {
            init: true,
            ..NO_CHECKS
        },
        [0; 2],
    );
    for seed in 0..1500 {
        let (mut random, mut defined) = (Rng::with_seed(seed), HashSet::new());
        with_launch(selection, |[mut rig, _]| {
            let bases = [rig.buffer, SHARED_APERTURE, PRIVATE_APERTURE];
            let place =
                |random: &mut Rng, size| bases[random.usize(..3)] + random.u64(..8 / size) * size;
            for pc in 0..random.u64(..16) {
                let size = 1 << random.u32(..3);
                let [from, to] = [0; 2].map(|_| place(&mut random, size));
                let copies = random.bool();
                let source = if copies { Vgpr(0) } else { Vgpr(1) };
                *rig.waves[0].vgpr_mut(Vgpr(1)) = Row([random.u32(..) & 0x7f7f_7f7f; _]);
                if copies {
                    rig.step(
                        0,
                        8 * pc,
                        1,
                        access(load(size as usize, source), from, None, false),
                    );
                }
                rig.step(
                    0,
                    8 * pc + 4,
                    1,
                    access(store(size as usize, source), to, None, false),
                );
                for byte in 0..size {
                    match !copies || defined.contains(&(from + byte)) {
                        true => defined.insert(to + byte),
                        false => defined.remove(&(to + byte)),
                    };
                }
            }
            assert_eq!(rig.found(), [], "seed {seed}: copying is no use");
            let address = place(&mut random, 1);
            rig.step(0, 1000, 1, access(load(1, Vgpr(2)), address, None, false));
            rig.step(
                0,
                1004,
                1,
                access(load(1, Vgpr(3)), rig.buffer, Some(Vgpr(2)), false),
            );
            let is_defined = defined.contains(&address);
            let expected = Vec::from_iter((!is_defined).then_some(Problem::UninitializedAddress));
            assert_eq!(rig.found(), expected, "seed {seed}");
            verdicts[usize::from(is_defined)] += 1;
        });
    }
    assert!(verdicts.iter().all(|&count| count > 200), "{verdicts:?}");
}
