//! Holds the ledgers, and the short ways to them, to a model that keeps every lane's accesses.

use std::ops::Range;

use fastrand::Rng;
use hipsan_abi::checks::{Act, Selection};

use crate::checks::rig::{NO_CHECKS, Rig, WAVES, access, launch_among, load, store};
use crate::decode::{Atomic, BarrierStep, Control, Op, Transfer};
use crate::finding::Moment;
use crate::lanes::{Row, lanes_of, low_bits};
use crate::side_table::SideTable;
use crate::target::{SHARED_APERTURE, Vgpr};

/// What the accesses of one run have in common. Few kinds meet more often, and come from known sites.
struct Habits<'a> {
    acts: &'a [Act],
    sizes: [u32; 2],
    is_lds: bool,
    /// Of the rig's LDS, or of its buffer, around the end of a page.
    bytes: Range<u32>,
}

impl<'a> Habits<'a> {
    fn random(random: &mut Rng, acts: &'a [Act]) -> Self {
        let (is_lds, reach) = (random.bool(), [128, 512, 4096][random.usize(..3)]);
        Self {
            acts,
            sizes: [0; 2].map(|_| [4, 4, 4, 8, 12, 16, 1, 2][random.usize(..8)]),
            is_lds,
            bytes: if is_lds {
                0..256
            } else {
                4096 - reach..4096 + reach
            },
        }
    }
}

/// One instruction's.
struct Access {
    group: usize,
    wave: usize,
    barriers: u32,
    pc: u64,
    act: Act,
    is_lds: bool,
    size: u32,
    lanes: u64,
    offsets: Row,
}

impl Access {
    fn random(random: &mut Rng, barriers: [u32; 2], habits: &Habits<'_>) -> Self {
        let Habits {
            acts,
            sizes,
            is_lds,
            ref bytes,
        } = *habits;
        let (group, act) = (random.usize(..2), acts[random.usize(..acts.len())]);
        let size = if act == Act::Atomic {
            4
        } else {
            sizes[random.usize(..2)]
        };
        let unit = if act == Act::Atomic || random.u32(..8) > 0 {
            4
        } else {
            1
        };
        let place = |random: &mut Rng| random.u32(bytes.start..bytes.end - size) / unit * unit;
        let (first, period) = (place(random), [64, 64, 64, 4, 16][random.usize(..5)]);
        let step = [size, size, size, 0, 4, 16, 32, 72][random.usize(..8)];
        let offsets = match random.u32(..4) {
            0 => Row::from_fn(|_| place(random)),
            _ => Row::from_fn(|lane| first + step * (lane % period) as u32),
        };
        let lanes = [
            u64::MAX,
            random.u64(..),
            low_bits(random.u32(1..9)) << random.u32(..8),
        ];
        let outside = |lane: &usize| offsets[*lane] + size > bytes.end;
        let lanes = lanes[random.usize(..3)];
        Self {
            group,
            wave: random.usize(..WAVES),
            barriers: barriers[group],
            // An instruction always has one act and one size.
            pc: 8 * (u64::from(size) * 8 + act as u64),
            act,
            is_lds,
            size,
            lanes: lanes_of(lanes)
                .filter(outside)
                .fold(lanes, |rest, lane| rest & !(1 << lane)),
            offsets,
        }
    }

    /// A store of two lanes by anyone, to the first or last bytes that this has touched.
    fn probe(&self, random: &mut Rng, barriers: [u32; 2], end: u32) -> Self {
        let last = self.offsets[self.lanes.ilog2() as usize] + self.size - 1;
        let byte = [self.offsets[self.lanes.trailing_zeros() as usize], last][random.usize(..2)];
        let group = random.usize(..2);
        Self {
            group,
            wave: random.usize(..WAVES),
            barriers: barriers[group],
            pc: 8 * (4 * 8 + Act::Write as u64),
            act: Act::Write,
            is_lds: self.is_lds,
            size: 4,
            lanes: 0b11,
            offsets: Row::from_fn(|lane| (byte & !3).min(end - 8) + 4 * (lane as u32 % 2)),
        }
    }

    fn touches(&self, lane: usize, byte: u32) -> bool {
        self.lanes >> lane & 1 != 0 && byte.wrapping_sub(self.offsets[lane]) < self.size
    }

    fn races_with(&self, old: &Self) -> bool {
        let is_near = self.group == old.group;
        let is_ordered = is_near && (self.wave == old.wave || self.barriers != old.barriers);
        let meet =
            |a: usize, b: usize| self.touches(a, old.offsets[b]) || old.touches(b, self.offsets[a]);
        self.is_lds == old.is_lds
            && (is_near || !self.is_lds)
            && !is_ordered
            && (self.act != old.act || self.act == Act::Write)
            && lanes_of(self.lanes).any(|a| lanes_of(old.lanes).any(|b| meet(a, b)))
    }

    /// All bytes of a store have `value`.
    fn make(&self, rig: &mut Rig<'_>, value: u8) {
        let wave = &mut rig.waves[self.wave];
        *wave.vgpr_mut(Vgpr(0)) = self.offsets;
        let word = u32::from_le_bytes([value; 4]);
        (1..5).for_each(|it| *wave.vgpr_mut(Vgpr(it)) = Row([word; _]));
        let transfer = match self.act {
            Act::Read => load(self.size as usize, Vgpr(1)),
            Act::Write => store(self.size as usize, Vgpr(1)),
            _ => Transfer::Atomic {
                size: 4,
                atomic: Atomic::Swap,
                operands: [Vgpr(1); 2],
                old_to: None,
            },
        };
        let base = if self.is_lds {
            SHARED_APERTURE
        } else {
            rig.buffer
        };
        let op = access(transfer, base, Some(Vgpr(0)), false);
        rig.step(self.wave, self.pc, self.lanes, op);
    }

    /// Whether the thread that `moment` names has made this, and has bytes in common with `other`.
    fn is(&self, moment: &Moment, other: &Self) -> bool {
        let (wave, lane) = (
            moment.thread[0] as usize / 64,
            moment.thread[0] as usize % 64,
        );
        let mut bytes = self.offsets[lane]..self.offsets[lane] + self.size;
        (moment.block[0] as usize, wave, moment.stack[0]) == (self.group, self.wave, self.pc)
            && bytes
                .any(|byte| self.touches(lane, byte) && (0..64).any(|it| other.touches(it, byte)))
    }
}

/// Gives how many accesses came before the race.
fn run_until_race(seed: u64, rigs: &mut [Rig<'_>; 2], acts: &[Act]) -> usize {
    let (mut random, mut barriers) = (Rng::with_seed(seed), [0; 2]);
    let mut made = Vec::<Access>::new();
    // No store may have the value of another, or that of fresh memory.
    let mut values = 1..0xbe;
    let (habits, patience) = (Habits::random(&mut random, acts), random.u32(1..30));
    for _ in 0..600 {
        if values.is_empty() {
            break;
        }
        let new = match made.iter().rev().nth(random.usize(..8)) {
            Some(old) if random.u32(..4) == 0 => old.probe(&mut random, barriers, habits.bytes.end),
            _ => Access::random(&mut random, barriers, &habits),
        };
        let rig = &mut rigs[new.group];
        if random.u32(..12) == 0 {
            let barrier = Op::Control(Control::Barrier(BarrierStep::SignalAndWait));
            (0..WAVES).for_each(|wave| rig.step(wave, 4, u64::MAX, barrier.clone()));
            barriers[new.group] += 1;
            continue;
        }
        // A race with one access alone shows that this one was not forgotten.
        let rivals = made
            .iter()
            .filter(|old| new.races_with(old))
            .take(2)
            .count();
        let races = rivals > 0;
        if new.lanes == 0 || rivals > 1 || races && random.u32(..patience) != 0 {
            continue;
        }
        let value = if new.act == Act::Read {
            None
        } else {
            values.next()
        };
        new.make(rig, value.unwrap_or(0));
        let found = rig.take_findings();
        assert_eq!(
            !found.is_empty(),
            races,
            "seed {seed}, access {}",
            made.len()
        );
        for (finding, _) in &found {
            let [present, earlier] = &finding.moments[..] else {
                panic!("{finding:?}");
            };
            let is_told =
                |old: &Access| new.races_with(old) && new.is(present, old) && old.is(earlier, &new);
            assert!(made.iter().any(is_told), "seed {seed}: {finding:?}");
        }
        if races {
            break;
        }
        made.push(new);
    }
    made.len()
}

#[test]
fn a_race_between_waves_is_reported_when_it_happens_and_names_both_threads() {
    use Act::{Atomic, Read, Write};
    let selection = Selection {
        race: true,
        ..NO_CHECKS
    };
    let mixes = [
        &[Read, Write][..],
        &[Read],
        &[Read, Read, Write, Atomic],
        &[Atomic, Atomic, Atomic, Write],
    ];
    let mut without_race = 0;
    for seed in 0..1600 {
        // Without a side table, a race of a read with an atomic is held back.
        let acts = mixes[seed as usize % 4];
        let mut table = SideTable::default();
        table.is_exact = seed % 8 > 1;
        let run = |mut rigs: [Rig<'_>; 2]| run_until_race(seed, &mut rigs, acts);
        without_race += launch_among(&[], table, selection, run).0;
    }
    assert!(without_race > 20_000, "{without_race}");
}
