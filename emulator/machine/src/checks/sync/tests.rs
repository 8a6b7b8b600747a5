//! Holds the scoreboard to a model that tries the slowest order in which loads may return.

use fastrand::Rng;
use hipsan_abi::checks::{Problem, Selection};

use crate::checks::rig::{NO_CHECKS, Rig, with_launch};
use crate::decode::{Control, Op, Outstanding, op_of};
use crate::lanes::{Row, split};
use crate::target::{Arch, Sgpr, Vgpr};

const SYNC: Selection = Selection {
    sync: true,
    ..NO_CHECKS
};

fn run(rig: &mut Rig<'_>, wave: usize, pc: u64, text: &str) {
    let [low, high] = split(rig.buffer);
    rig.waves[wave].set_sgpr(Sgpr(0), low);
    rig.waves[wave].set_sgpr(Sgpr(1), high);
    rig.waves[wave].set_sgpr(Sgpr::M0, 0);
    *rig.waves[wave].vgpr_mut(Vgpr(0)) = Row::ZERO;
    rig.step(wave, pc, 1, op_of(Arch::Gfx942, text));
}

#[derive(Clone, Copy, PartialEq)]
enum Unit {
    Vector,
    Lds,
    Scalar,
}

/// Whether the access at `index` can be among at most `left` that its counter still has. Those after it
/// in its own unit are then there too, unless they are scalar.
fn may_stay(under_way: &[(Unit, Option<u32>)], index: usize, left: usize) -> bool {
    let unit = under_way[index].0;
    let behind = under_way[index + 1..].iter().filter(|it| it.0 == unit);
    left > if unit == Unit::Scalar {
        0
    } else {
        behind.count()
    }
}

#[test]
fn a_read_is_reported_exactly_when_its_load_may_be_under_way() {
    let mut silent_reads = 0;
    for seed in 0..2000 {
        let (mut random, mut under_way) = (Rng::with_seed(seed), Vec::new());
        with_launch(SYNC, |[mut rig, _]| {
            for pc in (0..).step_by(4) {
                let register = random.u32(2..10);
                let reads = |is_scalar, under_way: &[(Unit, Option<u32>)]| {
                    let mut loads = under_way.iter().filter(|it| it.1 == Some(register));
                    loads.any(|it| (it.0 == Unit::Scalar) == is_scalar)
                };
                let (text, is_early, new) = match random.u32(..12) {
                    0 | 1 => (
                        format!("global_load_dword v{register}, v0, s[0:1]"),
                        false,
                        Some((Unit::Vector, Some(register))),
                    ),
                    2 => (
                        format!("ds_read_b32 v{register}, v0"),
                        false,
                        Some((Unit::Lds, Some(register))),
                    ),
                    3 => (
                        format!("s_load_dword s{register}, s[0:1], 0x0"),
                        false,
                        Some((Unit::Scalar, Some(register))),
                    ),
                    4 => (
                        format!("global_store_dword v0, v{register}, s[0:1]"),
                        reads(false, &under_way),
                        Some((Unit::Vector, None)),
                    ),
                    5 => (
                        format!("v_add_u32 v1, s{register}, v0"),
                        reads(true, &under_way),
                        None,
                    ),
                    6 => (
                        format!("v_mul_f32 v1, 2.0, v{register}"),
                        reads(false, &under_way),
                        None,
                    ),
                    _ => {
                        let [vector, other] = [0; 2].map(|_| random.usize(..4));
                        let left = |unit| if unit == Unit::Vector { vector } else { other };
                        let stays = (0..under_way.len())
                            .filter(|&index| may_stay(&under_way, index, left(under_way[index].0)));
                        under_way = stays.map(|index| under_way[index]).collect();
                        (
                            format!("s_waitcnt vmcnt({vector}) lgkmcnt({other})"),
                            false,
                            None,
                        )
                    }
                };
                under_way.extend(new);
                run(&mut rig, 0, pc, &text);
                assert_eq!(!rig.found().is_empty(), is_early, "seed {seed}: {text}");
                if is_early {
                    break;
                }
                silent_reads += u32::from(text.starts_with("v_"));
            }
        });
    }
    assert!(silent_reads > 10_000, "{silent_reads}");
}

#[test]
fn lds_may_be_read_once_the_wave_that_fills_it_has_waited() {
    for (waiter, offset, is_early) in [(0, 0, false), (1, 0, true), (1, 4, false)] {
        let found = with_launch(SYNC, |[mut rig, _]| {
            run(&mut rig, 0, 0, "global_load_lds_dword v0, s[0:1]");
            run(&mut rig, waiter, 4, "s_waitcnt vmcnt(0)");
            run(
                &mut rig,
                1,
                8,
                &format!("ds_read_b32 v1, v0 offset:{offset}"),
            );
            rig.found()
        });
        assert_eq!(
            found,
            Vec::from_iter(is_early.then_some(Problem::MissingWait))
        );
    }
}

#[test]
fn a_wait_leaves_alone_the_counters_that_it_does_not_name() {
    let Op::Control(Control::Wait(left)) = op_of(Arch::Gfx1100, "s_waitcnt vmcnt(3)") else {
        panic!("it is no wait");
    };
    let vector = Some(3);
    assert_eq!(
        left,
        Outstanding {
            vector,
            ..Outstanding::default()
        }
    );
}
