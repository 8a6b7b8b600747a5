//! Holds the race check to a model that keeps every access, with a full vector clock for each wave.

use std::ops::Range;

use fastrand::Rng;
use hipsan_abi::checks::Selection;

use crate::checks::rig::{
    FENCE, NO_CHECKS, Rig, WAVES, access, launch_of, load, store, with_launch,
};
use crate::decode::{Atomic, BarrierStep, Control, Op, Transfer};
use crate::side_table::SideTable;
use crate::target::{SHARED_APERTURE, Vgpr};

/// For each wave of both workgroups, how many of its steps are known.
type Clock = [u32; 2 * WAVES];

fn join(clock: &mut Clock, other: &Clock) {
    clock
        .iter_mut()
        .zip(other)
        .for_each(|(a, b)| *a = *b.max(a));
}

struct Access {
    wave: usize,
    time: u32,
    /// The workgroup whose LDS it is in.
    lds: Option<usize>,
    bytes: Range<u64>,
    writes: bool,
}

#[derive(Default)]
struct Model {
    clocks: [Clock; 2 * WAVES],
    flags: [Clock; 2],
    /// For each workgroup, what its waves knew at their fences.
    visible: [Clock; 2],
    accesses: Vec<Access>,
    /// For each wave, its clock at each barrier that it has signalled.
    signals: [Vec<Clock>; 2 * WAVES],
    /// For each wave, how many waits it has come to, and how many of them it knows the signals of.
    waits: [[usize; 2]; 2 * WAVES],
}

impl Model {
    /// Makes a random step in the model and on the machine. Says whether the model finds a race in it.
    fn step(&mut self, random: &mut Rng, rigs: &mut [Rig<'_>; 2], splits: bool) -> bool {
        let wave = random.usize(..2 * WAVES);
        let (group, index) = (wave / WAVES, wave % WAVES);
        let (rig, pc) = (&mut rigs[group], 4 * random.u64(..1000));
        if rig.is_waiting(index) {
            return false;
        }
        let [waits, known] = &mut self.waits[wave];
        if std::mem::replace(known, *waits) < *waits {
            for signals in &self.signals[group * WAVES..][..WAVES] {
                join(&mut self.clocks[wave], &signals[*waits - 1]);
            }
        }
        self.clocks[wave][wave] += 1;
        let flag = random.usize(..2);
        let flag_address = rig.buffer + 2048 + 64 * flag as u64;
        match random.u32(..20) {
            0..3 => {
                rig.step(index, pc, 1, FENCE);
                join(&mut self.visible[group], &self.clocks[wave]);
                rig.step(
                    index,
                    pc,
                    1,
                    access(store(4, Vgpr(0)), flag_address, None, true),
                );
                self.flags[flag] = self.clocks[wave];
            }
            3..8 => {
                rig.step(
                    index,
                    pc,
                    1,
                    access(load(4, Vgpr(1)), flag_address, None, true),
                );
                join(&mut self.clocks[wave], &self.flags[flag]);
            }
            8..16 => {
                let step = match self.signals[wave].len() > *waits {
                    true => BarrierStep::Wait,
                    false if splits => BarrierStep::Signal,
                    false => BarrierStep::SignalAndWait,
                };
                if step != BarrierStep::Wait {
                    self.signals[wave].push(self.clocks[wave]);
                }
                *waits += usize::from(step != BarrierStep::Signal);
                rig.step(index, 0, u64::MAX, Op::Control(Control::Barrier(step)));
            }
            _ => {
                let (size, offset) = (1 << random.u32(..4), 56 + random.u64(..16));
                let new = Access {
                    wave,
                    time: self.clocks[wave][wave],
                    lds: random.bool().then_some(group),
                    bytes: offset..offset + size as u64,
                    writes: random.u32(..3) == 0,
                };
                let base = new.lds.map_or(rig.buffer, |_| SHARED_APERTURE);
                let transfer = if new.writes { store } else { load }(size, Vgpr(2));
                rig.step(index, pc, 1, access(transfer, base + offset, None, false));
                let races = new.bytes.clone().any(|byte| {
                    let earlier = (self.accesses.iter())
                        .filter(|old| old.lds == new.lds && old.bytes.contains(&byte));
                    let is_stale = earlier.clone().rfind(|old| old.writes).is_some_and(|last| {
                        let is_cached = !new.writes && last.wave / WAVES != group;
                        is_cached && last.time > self.visible[group][last.wave]
                    });
                    let mut conflicts = earlier.filter(|old| old.writes || new.writes);
                    is_stale || conflicts.any(|old| old.time > self.clocks[wave][old.wave])
                });
                self.accesses.push(new);
                return races;
            }
        }
        false
    }
}

#[test]
fn the_first_race_is_reported_at_the_step_where_the_model_has_it() {
    let selection = Selection {
        race: true,
        strict: true,
        ..NO_CHECKS
    };
    let mut steps_without_race = 0;
    for seed in 0..3000 {
        let (mut random, mut model) = (Rng::with_seed(seed), Model::default());
        with_launch(selection, |mut rigs| {
            for step in 0.. {
                let races = model.step(&mut random, &mut rigs, seed % 2 == 0);
                assert_eq!(
                    !rigs[0].found().is_empty(),
                    races,
                    "seed {seed}, step {step}"
                );
                if races {
                    break;
                }
                steps_without_race += 1;
            }
        });
    }
    assert!(steps_without_race > 100_000, "{steps_without_race}");
}

/// Whether a race stands, once each of these waves has made its accesses to one word. They take turns
/// at random. An access is its instruction's address and what it does.
fn races(seed: u64, is_of_triton: bool, programs: &[(usize, &[(u64, Transfer)])]) -> bool {
    let mut table = SideTable::default();
    table.is_of_triton = is_of_triton;
    let selection = Selection {
        race: true,
        ..NO_CHECKS
    };
    let (mut random, mut pending) = (Rng::with_seed(seed), programs.to_vec());
    let ((), found) = launch_of(table, selection, |mut rigs| {
        while !pending.is_empty() {
            let turn = random.usize(..pending.len());
            let (wave, steps) = &mut pending[turn];
            let (rig, &(pc, transfer)) =
                (&mut rigs[*wave / WAVES], steps.split_off_first().unwrap());
            rig.step(
                *wave % WAVES,
                pc,
                1,
                access(transfer, rig.buffer, None, false),
            );
            pending.retain(|(_, steps)| !steps.is_empty());
        }
    });
    !found.is_empty()
}

fn atomic(atomic: Atomic) -> Transfer {
    Transfer::Atomic {
        size: 4,
        atomic,
        operands: [Vgpr(2), Vgpr(3)],
        old_to: Some(Vgpr(4)),
    }
}

#[test]
fn the_load_that_starts_a_loop_of_compare_and_swap_races_with_no_atomic() {
    let (read, add) = ((0, load(4, Vgpr(1))), (4, atomic(Atomic::Add)));
    let the_loop = [read, (8, atomic(Atomic::CompareAndSwap))];
    for seed in 0..200 {
        let beside = |other: &[_]| {
            let loops = [0, 1, 2, 3, 4].map(|wave| (wave, &the_loop[..]));
            races(seed, false, &[&loops[..], &[(5, other)]].concat())
        };
        assert!(!beside(&the_loop) && !beside(&[add]), "seed {seed}");
        assert!(beside(&[(12, store(4, Vgpr(1)))]), "seed {seed}");
        assert!(races(seed, false, &[(0, &the_loop), (1, &[(12, read.1)])]));
        assert!(races(seed, false, &[(0, &[read, add]), (1, &[read, add])]));
    }
}

#[test]
fn tritons_copies_of_a_load_race_with_no_later_store_of_their_workgroup() {
    let (read, write) = ((4, load(4, Vgpr(1))), (8, store(4, Vgpr(2))));
    for seed in 0..200 {
        let in_place = [(0, &[read, write][..]), (1, &[read]), (2, &[read])];
        assert!(!races(seed, true, &in_place), "seed {seed}");
        assert!(races(seed, false, &in_place));
        assert!(races(
            seed,
            true,
            &[in_place[0], in_place[1], (WAVES, &[read])]
        ));
        assert!(races(seed, true, &[(0, &[write]), (1, &[read])]));
        assert!(races(
            seed,
            true,
            &[(0, &[(0, write.1), read]), (1, &[read])]
        ));
    }
}
