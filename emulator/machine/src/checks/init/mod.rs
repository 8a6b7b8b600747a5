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

mod memory;
mod registers;
mod rules;
mod sources;
mod unwritten;

use std::ops::Range;

use hipsan_abi::checks::Problem;
use hipsan_abi::marks::Tag;

pub(super) use sources::Sources;
pub(crate) use unwritten::Unwritten;

use super::LaunchChecks;
use super::event::{Checker, Event, Moved, OwnCode, Position};
use crate::flow::{Flow, Word};
use crate::isa::{Part, Transfer};
use crate::lanes::{LANES, has_fill, lanes_of, lanes_where, split};
use crate::memory::{Access, Data, Space};
use crate::simd::lanes_with_fill;
use crate::wave::{Sgpr, Vgpr, Wave};
use memory::Shadow;
use registers::{Pending, Registers};
use sources::{Origin, SourceId, Taint, Tracer};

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

    /// The lanes that may have loaded something undefined.
    fn suspect_lanes(&mut self, at: &Position, event: &Event<'_>, loaded: &Data) -> u64 {
        let Access { lanes, size, .. } = event.access;
        match event.space {
            _ if at.tag == Some(Tag::Own) => 0,
            Space::Global => lanes_with_fill(&loaded[..size.div_ceil(4)], lanes),
            space => self.shadow.suspect_lanes(space, at.wave, event.access),
        }
    }

    /// Of one register's worth of what a lane has loaded.
    fn loaded(
        &mut self,
        at: &Position,
        event: &Event<'_>,
        loaded: &Data,
        lane: usize,
        word: usize,
    ) -> Taint {
        let address = event.space.flat(event.access.addresses[lane]) + 4 * word as u64;
        let size = event.access.size.min(4);
        let mut taint = self.shadow.load(
            event.space,
            at.wave,
            lane,
            address,
            size,
            loaded[word][lane],
        );
        if taint.bits != 0 && taint.origin.source == SourceId::default() {
            taint.origin = Origin {
                source: self.tracer.read(at, event),
                address,
                computed: false,
            };
        }
        taint
    }

    fn load(
        &mut self,
        at: &Position,
        event: &Event<'_>,
        incoming: &Data,
        to: Vgpr,
        placing: Placing,
    ) {
        let Access { lanes, size, .. } = event.access;
        let suspects = self.suspect_lanes(at, event, incoming);
        if suspects == 0 && self.waves[at.wave].is_clean() {
            return;
        }
        for word in 0..size.div_ceil(4) {
            let (register, registers) = (to.plus(word), &mut self.waves[at.wave]);
            let kept = if placing.replaced == u32::MAX {
                0
            } else {
                registers.lanes(Word::Vector(register))
            };
            registers.define(register, lanes & !kept);
            for lane in lanes_of(suspects | lanes & kept) {
                let mut taint = self.loaded(at, event, incoming, lane, word);
                if placing.signed {
                    let unused = 32 - 8 * size;
                    taint.bits = ((taint.bits << unused) as i32 >> unused) as u32;
                }
                taint.bits = taint.bits << placing.shift & placing.filled;
                self.waves[at.wave].set_part(register, lane, placing.replaced, taint);
            }
        }
    }

    /// Stores one register's worth. Returns it if that is an error.
    fn store_word(
        &mut self,
        at: &Position,
        event: &Event<'_>,
        lane: usize,
        word: usize,
        mut taint: Taint,
    ) -> Option<Origin> {
        let size = event.access.size.min(4);
        taint.bits &= u32::MAX >> (32 - 8 * size);
        let mut error = None;
        if taint.bits != 0 && taint.origin.computed {
            let is_to_array = matches!(
                at.tag,
                Some(Tag::Plain | Tag::Merged | Tag::Volatile | Tag::Atomic)
            );
            if event.space == Space::Global {
                // One mistake is reported once.
                error = Some(std::mem::take(&mut taint).origin);
            } else if event.space == Space::Lds || is_to_array {
                self.tracer
                    .note_use(&mut taint.origin, Problem::UninitializedResult, at, lane);
            }
        }
        let address = event.space.flat(event.access.addresses[lane]) + 4 * word as u64;
        self.shadow
            .store(event.space, at.wave, lane, address, size, taint);
        error
    }

    /// Stores `taint(self, lane, word)` for these lanes.
    fn store_lanes(
        &mut self,
        at: &Position,
        event: &Event<'_>,
        lanes: u64,
        taint: impl Fn(&mut Self, usize, usize) -> Taint,
    ) {
        let (mut first_error, mut in_error) = (None, 0);
        for lane in lanes_of(lanes) {
            for word in 0..event.access.size.div_ceil(4) {
                let taint = taint(self, lane, word);
                let error = self.store_word(at, event, lane, word, taint);
                (first_error, in_error) = (
                    first_error.or(error),
                    in_error | u64::from(error.is_some()) << lane,
                );
            }
        }
        if let Some(origin) = first_error {
            self.report(origin, Problem::UninitializedResult, at, in_error);
        }
    }

    fn tainted_lanes(&self, at: &Position, first: Vgpr, size: usize) -> u64 {
        let words = (0..size.div_ceil(4)).map(|word| Word::Vector(first.plus(word)));
        words.fold(0, |lanes, word| lanes | self.waves[at.wave].lanes(word))
    }

    fn store(&mut self, at: &Position, event: &Event<'_>, from: Vgpr, shift: u32) {
        let Access {
            lanes,
            addresses,
            size,
        } = event.access;
        let tainted = lanes & self.tainted_lanes(at, from, size);
        let defined = Access {
            lanes: lanes & !tainted,
            ..event.access
        };
        let rest = match event.space {
            Space::Global => {
                let whole = lanes_where(defined.lanes, |lane| {
                    (addresses[lane] | size as u64) % 4 == 0
                });
                let marked = defined.lanes & !whole
                    | lanes_with_fill(&event.outgoing[..size.div_ceil(4)], whole);
                self.mark_written(Access {
                    lanes: marked,
                    ..defined
                });
                0
            }
            space => self.shadow.define_whole_words(space, at.wave, defined),
        };
        self.store_lanes(at, event, tainted | rest, |this, lane, word| {
            let taint = this.waves[at.wave].get(Word::Vector(from.plus(word)), lane);
            Taint {
                bits: taint.bits >> shift,
                ..taint
            }
        });
    }

    fn mark_written(&mut self, access: Access<'_>) {
        let mut addresses = lanes_of(access.lanes)
            .map(|lane| access.addresses[lane])
            .peekable();
        while let Some(start) = addresses.next() {
            let mut end = start + access.size as u64;
            while addresses.next_if_eq(&end).is_some() {
                end += access.size as u64;
            }
            if let Some(allocation) = self.shadow.allocation_at(start) {
                allocation.mark(start..end, true);
            }
        }
    }

    fn update(
        &mut self,
        at: &Position,
        event: &Event<'_>,
        old: &Data,
        operands: [Vgpr; 2],
        old_to: Option<Vgpr>,
        replaces: bool,
    ) {
        let Access { lanes, size, .. } = event.access;
        let tainted = operands
            .iter()
            .fold(0, |all, &first| all | self.tainted_lanes(at, first, size));
        let mut slow = lanes & tainted | self.suspect_lanes(at, event, old);
        if event.space == Space::Global {
            slow |= lanes_where(lanes, |lane| {
                split(event.new_value(lane, old)).into_iter().any(has_fill)
            });
        } else if tainted != 0 {
            // One lane may spoil the word of the next.
            slow = lanes;
        }
        let returned = std::cell::RefCell::new(Vec::new());
        self.store_lanes(at, event, slow, |this, lane, word| {
            let before = this.loaded(at, event, old, lane, word);
            returned.borrow_mut().push((lane, word, before));
            let [first, second] =
                operands.map(|first| this.waves[at.wave].get(Word::Vector(first.plus(word)), lane));
            if replaces {
                first
            } else {
                spoilt(first_undefined([before, first, second]))
            }
        });
        if let Some(to) = old_to {
            let registers = &mut self.waves[at.wave];
            (0..size / 4).for_each(|word| registers.define(to.plus(word), lanes));
            // In global memory, computing with the old value has just been reported.
            for (lane, word, taint) in returned
                .take()
                .into_iter()
                .filter(|_| replaces || event.space != Space::Global)
            {
                registers.set(to.plus(word), lane, taint);
            }
        }
    }
}

/// Where in its register a load puts its value.
#[derive(Clone, Copy)]
struct Placing {
    signed: bool,
    shift: u32,
    filled: u32,
    /// The bits that are filled or cleared.
    replaced: u32,
}

impl Checker for Init<'_> {
    fn start(&mut self, waves: &[Position]) {
        self.waves.resize_with(waves.len(), Registers::default);
        self.waves.iter_mut().for_each(Registers::reset);
        self.shadow.start(waves.len());
    }

    fn follows_values(&self) -> bool {
        true
    }

    fn instruction(&mut self, at: &Position, wave: &Wave, flow: &Flow) {
        if self.waves[at.wave].is_clean() {
            return;
        }
        self.follow(at, wave, flow);
        let registers = &mut self.waves[at.wave];
        if registers.scalar(Sgpr::EXEC).bits | registers.scalar(Sgpr::EXEC.plus(1)).bits != 0 {
            let (exec, origin) = registers.mask(wave, Word::Scalar(Sgpr::EXEC));
            self.follow(at, wave, &Flow::Fresh(Sgpr::EXEC, 2));
            // The lanes that come back after the branch are the same mistake.
            self.report(
                origin,
                Problem::UninitializedCondition,
                at,
                exec.undefined & at.exec,
            );
        }
    }

    fn accessed(&mut self, at: &Position, event: &Event<'_>, incoming: Option<&Data>) {
        let Some(incoming) = incoming else { return };
        match event.moved {
            Moved::Scalar(first) => {
                let suspects = self.suspect_lanes(at, event, incoming);
                for word in 0..event.access.size / 4 {
                    let lane = lanes_of(suspects).next();
                    let taint = lane.map(|lane| self.loaded(at, event, incoming, lane, word));
                    self.waves[at.wave].set_scalar(first.plus(word), taint.unwrap_or_default());
                }
            }
            Moved::Vector(&Transfer::Load { to, format }) => {
                let (shift, filled) = match format.part {
                    Part::Whole => (0, u32::MAX),
                    Part::Low => (0, 0xffff),
                    Part::High => (16, 0xffff_0000),
                };
                let replaced = if format.clears_other_half {
                    u32::MAX
                } else {
                    filled
                };
                self.load(
                    at,
                    event,
                    incoming,
                    to,
                    Placing {
                        signed: format.signed,
                        shift,
                        filled,
                        replaced,
                    },
                );
            }
            Moved::Vector(&Transfer::Store { from, format }) => {
                self.store(
                    at,
                    event,
                    from,
                    if format.part == Part::High { 16 } else { 0 },
                );
            }
            Moved::Vector(&Transfer::Atomic {
                operands,
                old_to,
                replaces,
                ..
            }) => {
                self.update(at, event, incoming, operands, old_to, replaces);
            }
        }
    }

    fn returned(&mut self, at: &Position, stack_top: u32) {
        self.shadow.pop_frame(at, stack_top);
    }

    fn allocated(&mut self, block: Range<u64>) {
        self.unwritten.refill(self.launch.memory, block);
    }
}
