//! `--check init`: values from memory that was never written, where they come to matter.
//!
//! Every bit of every register, and of LDS and the stacks, is defined or not. `rules` says what an
//! instruction makes of undefined bits. Copying them is no error. It is one when they decide which
//! lanes run or where a wave jumps, when they form an address, and when something that was computed
//! from them is stored in global memory.
//!
//! Libraries compute on the unused part of a tile, pass it through LDS and then drop it. So a
//! comparison, or a computed value stored in LDS or in a local array, is only noted. If the value
//! later comes to matter, that first use is what is reported.

mod accesses;
mod atomics;
mod memory;
mod operations;
mod registers;
mod rules;
mod sources;
mod unwritten;

use std::ops::Range;

use hipsan_abi::checks::{Act, Problem};
use hipsan_abi::side_table::Tag;

pub(super) use sources::Sources;
pub(crate) use unwritten::Unwritten;

use super::LaunchChecks;
use super::event::{Checker, Event, Position};
use crate::flow::{Flow, Word};
use crate::lanes::{LANES, lanes_of};
use crate::memory::{Access, Data, Space};
use crate::side_table::OwnCode;
use crate::wave::{Sgpr, Vgpr, Wave};
use memory::{Shadow, partial_lanes, runs};
use operations::Pending;
use registers::Registers;
use sources::{Origin, Taint, Tracer};

pub(super) struct Init<'a> {
    launch: &'a LaunchChecks<'a>,
    unwritten: &'a Unwritten,
    tracer: Tracer<'a>,
    shadow: Shadow<'a>,
    waves: Vec<Registers>,
    pending: [Pending; 2],
}

/// All of a word, as the result of computing with `taint`.
fn spoilt(taint: Taint) -> Taint {
    Taint {
        bits: if taint.bits == 0 { 0 } else { u32::MAX },
        origin: Origin {
            computed: true,
            ..taint.origin
        },
    }
}

fn first_undefined(taints: impl IntoIterator<Item = Taint>) -> Taint {
    taints
        .into_iter()
        .find(|taint| taint.bits != 0)
        .unwrap_or_default()
}

impl<'a> Init<'a> {
    pub(super) fn new(launch: &'a LaunchChecks<'a>, unwritten: &'a Unwritten) -> Self {
        Self {
            launch,
            unwritten,
            tracer: Tracer::new(launch),
            shadow: Shadow::new(unwritten, launch.memory, launch.dispatch.group_segment_size),
            waves: Vec::new(),
            pending: Default::default(),
        }
    }

    fn report(&self, origin: Origin, problem: Problem, at: &Position, lanes: u64) {
        let problem = match at.own {
            _ if lanes == 0 || self.launch.table.is_of_runtime => return,
            None => problem,
            // If the verdict is against it, the access itself is never made.
            Some(OwnCode::Verdict) => Problem::UninitializedAddress,
            Some(_) => return,
        };
        self.tracer.report(origin, problem, at, lanes);
    }

    fn use_as_address(&self, at: &Position, words: impl Iterator<Item = Word>) {
        let registers = &self.waves[at.wave];
        let mut tainted = words.map(|word| (word, registers.lanes(word) & at.exec));
        if let Some((word, lanes)) = tainted
            .find(|&(_, lanes)| lanes != 0)
            .filter(|_| at.tag != Some(Tag::Own))
        {
            let origin = registers.get(word, lanes.trailing_zeros() as usize).origin;
            self.report(origin, Problem::UninitializedAddress, at, lanes);
        }
    }

    /// Gives each enabled lane of `to` a taint that depends on the registers as they were before.
    fn produce(&mut self, at: &Position, to: Vgpr, taint: impl Fn(&Registers, usize) -> Taint) {
        let registers = &mut self.waves[at.wave];
        let mut row = [Taint::default(); LANES];
        lanes_of(at.exec).for_each(|lane| row[lane] = taint(registers, lane));
        lanes_of(at.exec).for_each(|lane| registers.set(to, lane, row[lane]));
    }

    fn follow(&mut self, at: &Position, wave: &Wave, flow: &Flow) {
        let registers = &mut self.waves[at.wave];
        let lane_number = |word: Word| word.value(wave, 0) as usize % wave.size();
        match *flow {
            Flow::None => {}
            Flow::Lanes(ref all) => {
                registers.run_lanes(all, wave, at, &mut self.tracer, &mut self.pending)
            }
            Flow::Scalar(ref operation) => {
                registers.run_scalar(operation, wave, at, &mut self.tracer)
            }
            Flow::Address(ref parts) => {
                self.use_as_address(at, parts.iter().flat_map(|part| part.words()))
            }
            Flow::Fresh(first, count) | Flow::Clock(first, count) => {
                (0..count)
                    .for_each(|index| registers.set_scalar(first.plus(index), Taint::default()));
            }
            Flow::Branch(register) => {
                let (bits, origin) = registers.mask(wave, Word::Scalar(register));
                if bits.may_or_may_not_be_zero() {
                    self.report(origin, Problem::UninitializedCondition, at, at.exec);
                }
            }
            Flow::Jump { target, link } => {
                self.use_as_address(at, [target, target.plus(1)].map(Word::Scalar).into_iter());
                self.follow(at, wave, &Flow::Fresh(link, 2));
            }
            Flow::Gather {
                to,
                from,
                steered_by,
                ref source,
            } => self.produce(at, to, |registers, lane| {
                let steering = steered_by.map(|by| spoilt(registers.get(Word::Vector(by), lane)));
                let is_tainted = registers.lanes(Word::Vector(from)) != 0;
                let source = is_tainted.then(|| source(wave, lane)).flatten();
                first_undefined(
                    steering
                        .into_iter()
                        .chain(source.map(|lane| registers.get(Word::Vector(from), lane))),
                )
            }),
            Flow::ReadLane { to, from, lane } => {
                let lane = lane.map_or(wave.first_lane(), lane_number);
                registers.set_scalar(to, registers.get(Word::Vector(from), lane));
            }
            Flow::WriteLane { to, from, lane } => {
                registers.set(to, lane_number(lane), registers.get(from, 0))
            }
            Flow::Swap(first, second) => {
                for lane in lanes_of(at.exec) {
                    let [a, b] =
                        [first, second].map(|register| registers.get(Word::Vector(register), lane));
                    registers.set(first, lane, b);
                    registers.set(second, lane, a);
                }
            }
            Flow::Relative { to, from, moves } => {
                self.use_as_address(at, [Word::Scalar(Sgpr::M0)].into_iter());
                let [source, target] =
                    moves.map(|moves| usize::from(moves) * wave.sgpr(Sgpr::M0).min(1024) as usize);
                self.produce(at, to.plus(target), |registers, lane| {
                    registers.get(from.plus(source), lane)
                });
            }
            Flow::Matrix {
                to,
                factors,
                addend,
            } => {
                // Rows of padding spoil only their own results, and which those are is not followed.
                let mut words = factors.iter().flat_map(|factor| factor.words());
                let word = words.find(|&word| registers.lanes(word) & at.exec == at.exec);
                let product = word.map(|word| registers.get(word, at.first_lane()));
                for (index, result) in to.words().enumerate() {
                    let Word::Vector(result) = result else { break };
                    self.produce(at, result, |registers, lane| {
                        spoilt(product.unwrap_or_else(|| registers.get(addend.plus(index), lane)))
                    });
                }
            }
        }
    }
}

impl Checker for Init<'_> {
    fn start(&mut self, waves: &[Position]) {
        self.waves.resize_with(waves.len(), Registers::default);
        self.waves.iter_mut().for_each(Registers::reset);
        self.shadow.start(waves.len());
    }

    fn follows_values(&self, wave: usize) -> bool {
        !self.waves[wave].is_clean()
    }

    fn instruction(&mut self, at: &Position, wave: &Wave, flow: &Flow) {
        if self.waves[at.wave].is_clean() {
            return;
        }
        self.follow(at, wave, flow);
        let registers = &mut self.waves[at.wave];
        if registers.scalar(Sgpr::EXEC).bits | registers.scalar(Sgpr::EXEC.plus(1)).bits != 0 {
            let (exec, origin) = registers.mask(wave, Word::Scalar(Sgpr::EXEC));
            // The masks with which the lanes come back after the branch are the same mistake.
            registers.define_scalars_from(origin.source);
            self.follow(at, wave, &Flow::Fresh(Sgpr::EXEC, 2));
            self.report(
                origin,
                Problem::UninitializedCondition,
                at,
                exec.undefined & at.exec,
            );
        }
    }

    fn access(&mut self, _: &Position, event: &Event<'_>, _: &mut dyn FnMut(&mut Data)) {
        if event.space == Space::Global && event.act() == Act::Write {
            let lanes = partial_lanes(event.access);
            runs(Access {
                lanes,
                ..event.access
            })
            .for_each(|run| self.shadow.before_partial_store(run));
        }
    }

    fn accessed(&mut self, at: &Position, event: &Event<'_>, incoming: Option<&Data>) {
        let Some(incoming) = incoming else { return };
        self.follow_access(at, event, incoming);
    }

    fn returned(&mut self, at: &Position, stack_top: u32) {
        self.shadow.pop_frame(at, stack_top);
    }

    fn allocated(&mut self, block: Range<u64>) {
        self.unwritten.refill(self.launch.memory, block);
    }
}
