//! Holds the short cuts to the reference, bit for bit, on random instructions and states.
//!
//! `HIPSAN_SEED` chooses others.

use std::ops::Range;
use std::sync::atomic::AtomicU64;

use fastrand::Rng;

use super::{Brief, Context, Event, Staging, Style, Watcher, compile};
use crate::barrier::Barrier;
use crate::decode::{Disassembler, Instruction, MemoryOp, Op, Route, Segment, Uniform};
use crate::lanes::{Row, lanes_of, split};
use crate::memory::{Access, AddressSpace, Data, Fill, GlobalView, Gpus, Lds, Shape, Space};
use crate::target::{Arch, RegisterCounts, SHARED_APERTURE, Sgpr, Vgpr};
use crate::wave::{Mode, Start, Wave};

const TRIES: usize = 30_000;
/// Of global memory, and of LDS.
const BYTES: u32 = 4096;
const REGISTERS: RegisterCounts = RegisterCounts {
    ordinary: 48,
    accumulation: 48,
};

/// The bits that name an encoding, the mask of its opcode, and that of the rest of its first word.
/// Registers are few, so that operands often overlap.
#[rustfmt::skip]
const ENCODINGS: [[u32; 3]; 13] = [
    [0x0000_0100, 0x7e00_0000, 0x0006_0703], // VOP2
    [0x0000_00f8, 0x7e00_0003, 0x0006_0600], // The same with SDWA or DPP
    [0x7e00_0100, 0x0001_fe00, 0x0006_0103], // VOP1
    [0x7c00_0100, 0x01fe_0000, 0x0000_0703], // VOPC
    [0xd000_0000, 0x07ff_0000, 0x0000_ff06], // VOP3
    [0xd380_0000, 0x007f_0000, 0x0000_ff10], // VOP3P
    [0xd3c0_0010, 0x003f_0000, 0x0000_9810], // MFMA
    [0xcc00_0000, 0x007f_0000, 0x0000_ff10], // The same on Radeon
    [0xcc40_4010, 0x000f_0000, 0x0000_8010], // WMMA
    [0xc800_0100, 0x03fe_0000, 0x0000_0703], // VOPD
    [0xd800_0000, 0x03fe_0000, 0x0000_0c1c], // LDS
    [0xdc00_0000, 0x00ff_c000, 0x0000_001c], // FLAT
    [0xc000_0000, 0x341e_0000, 0x0000_0103], // SMEM, and others
];

fn random_words(rng: &mut Rng) -> [[u8; 4]; 4] {
    let [name, opcode, rest] = ENCODINGS[rng.usize(..ENCODINGS.len())];
    let sparse = |rng: &mut Rng| rng.u32(..) & rng.u32(..) & rng.u32(..);
    let source =
        |rng: &mut Rng| [256, 256, 256, 257, 258, 264, 272, 0, 2, 129, 242][rng.usize(..11)];
    let second = match rng.u32(..4) {
        // LLVM's disassembler crashes if an SDWA field has all its bits set.
        _ if name & 0xff == 0xf8 => rng.u32(..) & [0xf636_2e03, 0xf535_3503][rng.usize(..2)],
        _ if name & 0xff == 0x10 => {
            256 | 264 << 9
                | [272, 272, 288, 280, 128, 242][rng.usize(..6)] << 18
                | [0, 3 << 27, sparse(rng) & 0xf800_0000][rng.usize(..3)]
        }
        0 => sparse(rng) & 0xff3f_3f07,
        1 => rng.u32(..) & 0x0606_0606 | [0, 0x7f_0000, 0x7c_0000][rng.usize(..3)],
        _ => {
            source(rng)
                | source(rng) << 9
                | (source(rng) * rng.u32(..2)) << 18
                | sparse(rng) & 0xf800_0000
        }
    };
    let first = name ^ rng.u32(..) & opcode ^ sparse(rng) & rest;
    [first, second, rng.u32(..), 0].map(u32::to_le_bytes)
}

fn random_word(rng: &mut Rng) -> u32 {
    let any = rng.u32(..);
    let edges = [
        0,
        u32::MAX,
        1 << 31,
        0x7f80_0000,
        any & 0x807f_ffff,
        any & 63,
    ];
    *edges
        .get(rng.usize(..16))
        .unwrap_or(&(any & 0xc1ff_c3ff | 0x3800_3800))
}

fn random_wave(arch: Arch, rng: &mut Rng) -> Wave {
    let mut wave = Wave::new(0, arch.wave_size(), REGISTERS, 64);
    let exec = [u64::MAX, u64::MAX, rng.u64(..), rng.u64(..) << 32, 0][rng.usize(..5)];
    let mode = Mode([0xf0, 0xf0, 0xc0][rng.usize(..3)]);
    wave.reset(&Start::new(0, mode, &[]), exec, &[]);
    (0..Sgpr::M0.0).for_each(|it| wave.set_sgpr(Sgpr(it), random_word(rng)));
    every_vgpr().for_each(|it| *wave.vgpr_mut(it) = Row::from_fn(|_| random_word(rng)));
    wave
}

fn every_vgpr() -> impl Iterator<Item = Vgpr> {
    (0..48).flat_map(|number| [Vgpr(number), Vgpr::A0.plus(number.into())])
}

/// Points the access at `memory` or LDS, in a shape that has a short cut or nearly one.
fn aim(route: &Route, wave: &mut Wave, memory: u64, rng: &mut Rng) {
    let first = [0, 512, 515, BYTES - 128, BYTES - 256, BYTES - 8][rng.usize(..6)];
    let stride = [0, 1, 2, 4, 4, 4, 8, 12, 16, 20][rng.usize(..10)];
    let mut offsets = Row::from_fn(|lane| first + stride * lane as u32);
    offsets[rng.usize(..64)] += [0, 0, 0, 4, BYTES][rng.usize(..5)];
    match *route {
        Route::Lds(ref access) => *wave.vgpr_mut(access.address) = offsets,
        Route::Scalar(load) => {
            if let Uniform::Register(offset) = load.offset
                && offset.0 < Sgpr::EXEC.0
            {
                wave.set_sgpr(offset, 0);
            }
            wave.set_pair(load.base, memory + u64::from(first));
        }
        Route::Flat(flat) => match (flat.vector, flat.base) {
            (Some(low), _) if flat.is_vector_wide => {
                let is_shared = flat.segment == Segment::Flat && rng.bool();
                let start = if is_shared { SHARED_APERTURE } else { memory };
                for word in 0..2 {
                    *wave.vgpr_mut(low.plus(word)) =
                        Row::from_fn(|lane| split(start + u64::from(offsets[lane]))[word]);
                }
                wave.vgpr_mut(low.plus(1))[rng.usize(..64)] ^= u32::from(rng.u32(..8) == 0);
            }
            (Some(low), Uniform::Register(base)) => {
                *wave.vgpr_mut(low) = offsets;
                wave.set_pair(base, memory);
            }
            _ => {}
        },
        _ => {}
    }
}

/// Notes the accesses that it hears of, by lane, and holds their shapes to them.
#[derive(Default)]
struct Witness {
    admits: bool,
    vetoed: u64,
    heard: Vec<(Space, usize, u64)>,
}

impl Witness {
    fn hear(
        &mut self,
        space: Space,
        lanes: u64,
        shape: Option<&Shape<'_>>,
        address_of: impl Fn(usize) -> u64,
    ) {
        self.heard
            .extend(lanes_of(lanes).map(|lane| (space, lane, space.flat(address_of(lane)))));
        let (Some(shape), first) = (shape, lanes.trailing_zeros() as usize) else {
            return;
        };
        for (lane, address) in lanes_of(lanes).map(|lane| (lane, address_of(lane))) {
            let on_ramp = |step: u32| address_of(first) + u64::from(step) * (lane - first) as u64;
            assert!(shape.within.contains(&address) && shape.address_of(lane) == address);
            assert!(shape.step.is_none_or(|step| on_ramp(step) == address));
            assert!(!shape.is_aligned || address.is_multiple_of(4));
        }
    }
}

impl Watcher for Witness {
    fn admits(&mut self, brief: &Brief<'_>) -> bool {
        if self.admits {
            self.hear(brief.space, brief.lanes, Some(brief.shape), |lane| {
                brief.shape.address_of(lane)
            });
        }
        self.admits
    }

    fn stored(&mut self) {}

    fn access(&mut self, event: &Event<'_>, _: &mut dyn FnMut(Access<'_>, &mut Data)) -> u64 {
        let Access {
            lanes, addresses, ..
        } = event.access;
        self.hear(event.space, lanes, event.shape, |lane| addresses[lane]);
        lanes & !self.vetoed
    }

    fn wrapped(&mut self, _: &Event<'_>) {}

    fn accessed(&mut self, _: &Event<'_>, _: Option<&[Row]>) {}

    fn ignores(&self, _: Range<u64>) -> bool {
        false
    }
}

/// All that `op` leaves behind, or `None` if it faults.
fn outcome(
    op: &Op,
    style: Style,
    mut wave: Wave,
    space: &AddressSpace,
    memory: u64,
    mut witness: Option<&mut Witness>,
) -> Option<(Vec<u32>, Vec<u8>, Lds)> {
    let mut bytes = Vec::from_iter((0..BYTES).map(|it| (it * 7 + it / 256) as u8));
    space.write(memory, &bytes).unwrap();
    let (mut lds, mut steps) = (Lds::holding(bytes.clone()), Vec::new());
    compile(op, style, &mut steps);
    let mut context = Context {
        global: &mut GlobalView::new(space),
        lds: &mut lds,
        barrier: &mut Barrier::default(),
        staging: &mut Staging::default(),
        host: &(),
        grid_arrivals: &AtomicU64::new(0),
        takes_short_cuts: style != Style::General,
        is_guarded: false,
    };
    steps
        .iter()
        .try_for_each(|step| {
            step(
                &mut wave,
                &mut context,
                witness.as_deref_mut().map(|it| it as _),
            )
        })
        .ok()?;
    let mut words = Vec::from_iter((0..=Sgpr::SCC.0).map(|it| wave.sgpr(Sgpr(it))));
    every_vgpr().for_each(|it| words.extend(&wave.vgpr(it)[..wave.size()]));
    space.read(memory, &mut bytes).unwrap();
    Some((words, bytes, lds))
}

#[test]
fn short_cuts_change_no_bit() {
    let seed = std::env::var("HIPSAN_SEED").map_or(0, |it| it.parse().unwrap());
    let (mut rng, space) = (Rng::with_seed(seed), AddressSpace::default());
    let memory = space
        .allocate(Gpus::ALL, None, BYTES.into(), Fill::Zero)
        .unwrap()
        .start;
    let mut completed = [0; 6];
    // The disassembler also crashes on some malformed matrix instructions of gfx950.
    for arch in [Arch::Gfx942, Arch::Gfx90a, Arch::Gfx1100, Arch::Gfx1201] {
        let disassembler = Disassembler::for_arch(arch).unwrap();
        for _ in 0..TRIES {
            let words = random_words(&mut rng);
            let Instruction { op, registers, .. } = Instruction::decode(disassembler, &words);
            let kind = match &op {
                _ if !REGISTERS.covers(registers) => continue,
                Op::Lanes(ops) => ops.len() - 1,
                Op::Matrix(_) => 2,
                Op::Memory(MemoryOp {
                    route: Route::Flat(_),
                    ..
                }) => 3,
                Op::Memory(MemoryOp {
                    route: Route::Lds(_),
                    ..
                }) => 4,
                Op::Memory(MemoryOp {
                    route: Route::Scalar(_),
                    ..
                }) => 5,
                _ => continue,
            };
            let mut wave = random_wave(arch, &mut rng);
            if let Op::Memory(access) = &op {
                aim(&access.route, &mut wave, memory, &mut rng);
            }
            let [quick, reference] = [Style::of(&wave), Style::General]
                .map(|style| outcome(&op, style, wave.clone(), &space, memory, None));
            let text = || disassembler.disassemble(words.as_flattened());
            assert!(quick == reference, "seed {seed}, {arch}: {:?}", text());
            if kind >= 3 {
                let admits = rng.bool();
                let vetoed = if admits { 0 } else { rng.u64(..) & rng.u64(..) };
                let [quick, reference] = [Style::of(&wave), Style::General].map(|style| {
                    let mut witness = Witness {
                        admits,
                        vetoed,
                        ..Witness::default()
                    };
                    let left =
                        outcome(&op, style, wave.clone(), &space, memory, Some(&mut witness));
                    (left, witness.heard)
                });
                assert!(
                    quick == reference,
                    "seed {seed}, {arch}, watched: {:?}",
                    text()
                );
            }
            completed[kind] += usize::from(quick.is_some());
        }
    }
    assert!(completed.iter().all(|&count| count > 100), "{completed:?}");
}

#[test]
fn nor_do_they_with_avx2() {
    let mut test = std::process::Command::new(std::env::current_exe().unwrap());
    let ran = test
        .arg("short_cuts_change")
        .env("HIPSAN_EMULATOR_SIMD", "avx2")
        .output()
        .unwrap();
    assert!(
        String::from_utf8_lossy(&ran.stdout).contains("ok. 1 passed"),
        "{ran:?}"
    );
}
