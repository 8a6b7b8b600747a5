//! Registers and LDS that are read before the load that fills them has been waited for.
//!
//! A GPU goes on after a load, and counts those that are under way. A wait holds the wave until at
//! most so many are. Vector loads return in order, and so do those from LDS. So in
//!
//! ```text
//! global_load_dword v1, ...
//! global_load_dword v2, ...
//! s_waitcnt vmcnt(1)
//! ```
//!
//! `v1` may be read, and `v2` not yet. Scalar loads return in any order, and only a wait for all of
//! them tells. Where the hardware may count an instruction or not, it is counted, which makes earlier
//! loads complete sooner. A load into half of a register is not followed.

use std::collections::VecDeque;
use std::ops::Range;

use hipsan_abi::checks::{Act, Problem};

use crate::checks::checker::{Checker, Hook, Position};
use crate::checks::cues::Cues;
use crate::checks::launch::CheckedLaunch;
use crate::decode::{
    Control, FlatAccess, IN_TRANSIT, Move, Op, Outstanding, Part, Pattern, Route, Segment,
    Transfer, Word,
};
use crate::execute::Event;
use crate::finding::Finding;
use crate::lanes::lanes_of;
use crate::memory::{Data, Space};
use crate::target::{SHARED_APERTURE, Sgpr};
use crate::wave::Wave;

/// No counter holds more, so the hardware itself waits for older loads.
const MOST_UNDER_WAY: u16 = 64;
/// Registers are numbered through: the vector ones, and then the scalar ones.
const FIRST_SCALAR: usize = IN_TRANSIT.0 as usize + 64;

fn number(word: Word) -> Option<usize> {
    match word {
        Word::Vector(register) => Some(register.0.into()),
        Word::Scalar(register) => Some(FIRST_SCALAR + usize::from(register.0)),
        Word::Constant(_) => None,
    }
}

struct Load {
    /// How many its counter had counted before.
    place: u64,
    pc: u64,
    lanes: u64,
    registers: Range<usize>,
    /// Of the instructions that read those.
    cues: Cues,
}

/// A load straight into LDS, which any wave of the workgroup may read.
struct Filling {
    wave: usize,
    place: u64,
    at: Position,
    bytes: Range<u32>,
}

#[derive(Default)]
struct Counter {
    counted: u64,
    loads: VecDeque<Load>,
}

#[derive(Clone, Copy)]
enum Kind {
    Vector,
    Lds,
    Scalar,
}

#[derive(Default)]
struct Board {
    /// By [`Kind`].
    counters: [Counter; 3],
    /// Those of all loads.
    cues: Cues,
    /// Some of them may have a cue in common.
    may_overlap: bool,
}

impl Board {
    fn expect(&mut self, kind: Kind, at: &Position, first: Word, count: usize) {
        let cues = Cues::of_reading(first, count);
        self.may_overlap |= cues.meets(&self.cues);
        self.cues = self.cues | cues;
        let first = number(first).unwrap_or_default();
        let (registers, counter) = (first..first + count, &mut self.counters[kind as usize]);
        counter.loads.push_back(Load {
            place: counter.counted,
            pc: at.pc,
            lanes: if matches!(kind, Kind::Scalar) {
                u64::MAX
            } else {
                at.exec
            },
            registers,
            cues,
        });
    }

    fn count(&mut self, kind: Kind) {
        self.counters[kind as usize].counted += 1;
        self.wait(kind, MOST_UNDER_WAY);
    }

    /// Completes all but the last `left`. Gives the place of the first that may be under way.
    fn wait(&mut self, kind: Kind, left: u16) -> u64 {
        let counter = &mut self.counters[kind as usize];
        let first = counter.counted.saturating_sub(left.into());
        let mut has_completed = false;
        while let Some(load) = counter.loads.pop_front_if(|it| it.place < first) {
            (self.cues, has_completed) = (self.cues.without(load.cues), true);
        }
        if has_completed && self.may_overlap {
            let add = |(all, overlap): (Cues, bool), load: &Load| {
                (all | load.cues, overlap || all.meets(&load.cues))
            };
            (self.cues, self.may_overlap) = self.loads().fold((Cues::NONE, false), add);
        }
        first
    }

    fn loads(&self) -> impl Iterator<Item = &Load> {
        self.counters.iter().flat_map(|counter| &counter.loads)
    }
}

pub(in crate::checks) struct Scoreboard<'a> {
    launch: &'a CheckedLaunch<'a>,
    waves: Vec<Board>,
    fillings: Vec<Filling>,
    /// Whether the instruction that is running is a load into LDS.
    is_filling: bool,
}

impl<'a> Scoreboard<'a> {
    pub(in crate::checks) fn new(launch: &'a CheckedLaunch<'a>) -> Self {
        Self {
            launch,
            waves: Vec::new(),
            fillings: Vec::new(),
            is_filling: false,
        }
    }

    fn wait(&mut self, wave: usize, left: Outstanding) {
        let board = &mut self.waves[wave];
        if let Some(left) = left.vector {
            let first = board.wait(Kind::Vector, left);
            self.fillings
                .retain(|it| it.wave != wave || it.place >= first);
        }
        if let Some(left) = left.lds {
            board.wait(Kind::Lds, left);
        }
        if left.scalar == Some(0) {
            board.wait(Kind::Scalar, 0);
        }
    }

    fn issue_access(&mut self, at: &Position, wave: &Wave, route: &Route) {
        let board = &mut self.waves[at.wave];
        let (kind, is_flat) = match route {
            Route::Scalar(load) => {
                board.expect(
                    Kind::Scalar,
                    at,
                    Word::Scalar(load.to),
                    load.size.div_ceil(4),
                );
                return board.count(Kind::Scalar);
            }
            Route::Flat(flat) if flat.segment == Segment::Flat => match is_in_lds(flat, wave) {
                true => (Kind::Lds, true),
                false => (Kind::Vector, true),
            },
            _ if route.may_reach_global_memory() => (Kind::Vector, false),
            Route::Flat(_) | Route::Block(_) | Route::IntoLds(..) => (Kind::Vector, false),
            _ => (Kind::Lds, false),
        };
        let mut returns = false;
        route.transfers(wave.sgpr(Sgpr::M0), &mut |transfer| {
            let (to, is_followed) = match transfer {
                Transfer::Load { to, format } => (
                    to,
                    to != IN_TRANSIT && !matches!(format.part, Part::Low | Part::High),
                ),
                Transfer::Atomic {
                    old_to: Some(to), ..
                } => (to, true),
                _ => return,
            };
            returns = true;
            if is_followed {
                board.expect(kind, at, Word::Vector(to), transfer.size().div_ceil(4));
            }
        });
        if is_flat || matches!(kind, Kind::Lds) {
            board.count(Kind::Lds);
        }
        let is_counted = returns || self.launch.kernel.arch.features().counts_stores_with_loads;
        if is_counted && (is_flat || matches!(kind, Kind::Vector)) {
            board.count(Kind::Vector);
        }
    }

    #[cold]
    fn check_read(&self, at: &Position, op: &Op, registers: Range<usize>) {
        // What a scalar instruction or another lane reads is not in the enabled lanes.
        let is_by_lane = registers.start < FIRST_SCALAR && !matches!(op, Op::Move(_));
        let lanes = if is_by_lane { at.exec } else { u64::MAX };
        let load = self.waves[at.wave].loads().find(|load| {
            load.lanes & lanes != 0
                && load.registers.start < registers.end
                && registers.start < load.registers.end
        });
        if let Some(&Load { pc, .. }) = load {
            self.report(at, at.first_lane(), &Position { pc, ..at.clone() });
        }
    }

    fn report(&self, at: &Position, lane: usize, load: &Position) {
        let problem = Problem::MissingWait;
        // All that is done with the value too soon is one mistake.
        self.launch.findings.add((problem, [load.pc, 0]), 1, || {
            let loaded = load.moment(Act::Read, load.first_lane());
            Finding {
                instruction: self.launch.kernel.instruction_at(at.pc),
                ..Finding::new(problem, vec![at.moment(Act::Use, lane), loaded])
            }
        });
    }

    fn note_filling(&mut self, at: &Position, bytes: Range<u32>) {
        let place = self.waves[at.wave].counters[Kind::Vector as usize].counted - 1;
        match self.fillings.last_mut() {
            Some(last)
                if (last.wave, last.place, last.bytes.end) == (at.wave, place, bytes.start) =>
            {
                last.bytes.end = bytes.end;
            }
            _ => self.fillings.push(Filling {
                wave: at.wave,
                place,
                at: at.clone(),
                bytes,
            }),
        }
    }
}

/// By its first lane.
fn is_in_lds(flat: &FlatAccess, wave: &Wave) -> bool {
    let high = flat.vector.filter(|_| flat.is_vector_wide);
    high.is_some_and(|it| {
        u64::from(wave.vgpr(it.plus(1))[wave.first_lane()]) << 32 == SHARED_APERTURE
    })
}

impl Checker for Scoreboard<'_> {
    fn start(&mut self, waves: &[Position]) {
        self.waves.resize_with(waves.len(), Board::default);
        for board in &mut self.waves {
            for kind in [Kind::Vector, Kind::Lds, Kind::Scalar] {
                board.wait(kind, 0);
            }
        }
        self.fillings.clear();
    }

    fn hooks(&self) -> &'static [Hook] {
        &[Hook::Instruction, Hook::Issued, Hook::Access]
    }

    fn follows(&self, wave: usize) -> Cues {
        let cues = self.waves[wave].cues;
        match cues == Cues::NONE && self.fillings.is_empty() {
            true => Cues::NONE,
            false => cues | Cues::WAIT,
        }
    }

    fn instruction(&mut self, at: &Position, wave: &Wave, op: &Op) {
        match op {
            Op::Control(Control::Wait(left)) => self.wait(at.wave, *left),
            Op::Control(Control::End) => self.fillings.retain(|it| it.wave != at.wave),
            _ if wave.register_offsets != [0; 4] => {}
            _ => op.for_each_read(wave.size() / 32, &mut |first, count| {
                if self.waves[at.wave]
                    .cues
                    .meets(&Cues::of_reading(first, count))
                    && let Some(first) = number(first)
                {
                    self.check_read(at, op, first..first + count);
                }
            }),
        }
    }

    fn issued(&mut self, at: &Position, wave: &Wave, op: &Op) {
        self.is_filling = false;
        match op {
            Op::Memory(access) => {
                self.issue_access(at, wave, &access.route);
                self.is_filling = matches!(access.route, Route::IntoLds(..));
                if self.is_filling {
                    let vector = Some(MOST_UNDER_WAY);
                    self.wait(
                        at.wave,
                        Outstanding {
                            vector,
                            ..Outstanding::default()
                        },
                    );
                }
            }
            Op::Move(Move::Gather { to, pattern, .. })
                if !matches!(pattern, Pattern::Rows { .. }) =>
            {
                let board = &mut self.waves[at.wave];
                board.expect(Kind::Lds, at, Word::Vector(*to), 1);
                board.count(Kind::Lds);
            }
            Op::Control(Control::Cache { .. }) => self.waves[at.wave].count(Kind::Vector),
            Op::Control(Control::GridBarrier(_)) => self.waves[at.wave].count(Kind::Lds),
            _ => {}
        }
    }

    fn access(&mut self, at: &Position, event: &Event<'_>, _: &mut dyn FnMut(&mut Data)) {
        if event.space != Space::Lds || !self.is_filling && self.fillings.is_empty() {
            return;
        }
        for lane in lanes_of(event.access.lanes) {
            let start = event.access.addresses[lane] as u32;
            let bytes = start..start.saturating_add(event.access.size as u32);
            let overlaps = |it: &&Filling| it.bytes.start < bytes.end && bytes.start < it.bytes.end;
            if self.is_filling {
                self.note_filling(at, bytes);
            } else if event.act() != Act::Write
                && let Some(filling) = self.fillings.iter().find(overlaps)
            {
                return self.report(at, lane, &filling.at);
            }
        }
    }
}
