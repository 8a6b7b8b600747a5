//! Moves undefined bits between registers and memory.

use hipsan_abi::checks::Problem;
use hipsan_abi::side_table::Tag;

use super::Init;
use super::atomics::{Update, Value};
use super::memory::{is_of_words, partial_lanes, runs};
use super::sources::{Origin, SourceId, Taint};
use crate::checks::checker::Position;
use crate::decode::{Atomic, Format, IN_TRANSIT, Part, Route, Transfer, Transposition, Word};
use crate::execute::{Event, Moved};
use crate::lanes::{Row, has_fill, lanes_of, lanes_where, split};
use crate::memory::{Access, Space};
use crate::target::{Sgpr, Vgpr};
use crate::wave::Wave;

impl Init<'_> {
    /// Before a load. What is out of a buffer's range or vetoed reads zero, with no access to tell of it.
    pub(super) fn define_destinations(&mut self, at: &Position, wave: &Wave, route: &Route) {
        let registers = &mut self.waves[at.wave];
        match *route {
            Route::Scalar(load) => (0..load.size.div_ceil(4))
                .for_each(|word| registers.set_scalar(load.to.plus(word), Taint::default())),
            _ => route.transfers(wave.sgpr(Sgpr::M0), &mut |transfer| match transfer {
                Transfer::Load { to, format } => match Placing::of(format).replaced {
                    u32::MAX => (0..format.size.div_ceil(4))
                        .for_each(|word| registers.define(to.plus(word), at.exec)),
                    half => lanes_of(at.exec & registers.lanes(Word::Vector(to)))
                        .for_each(|lane| registers.set_part(to, lane, half, Taint::default())),
                },
                // Only one lane of a counter makes an access.
                Transfer::Atomic {
                    operands: [IN_TRANSIT, _],
                    old_to: Some(to),
                    ..
                } => registers.define(to, at.exec),
                Transfer::Store { .. } | Transfer::Atomic { .. } => {}
            }),
        }
    }

    pub(super) fn follow_access(&mut self, at: &Position, event: &Event<'_>, incoming: &[Row]) {
        match event.moved {
            Moved::Scalar(first) => {
                let suspects = self.suspect_lanes(at, event, incoming);
                for word in 0..event.access.size.div_ceil(4) {
                    let lane = lanes_of(suspects).next();
                    let taint = lane.map(|lane| self.loaded(at, event, incoming, lane, word));
                    self.waves[at.wave].set_scalar(first.plus(word), taint.unwrap_or_default());
                }
            }
            Moved::Vector(&Transfer::Load { to, format }) => {
                self.load(at, event, incoming, to, Placing::of(format));
                if let Part::Transposed(transposition) = format.part {
                    self.transpose(at, to, format.size, transposition);
                }
            }
            Moved::Vector(&Transfer::Store { from, format }) => {
                self.store(
                    at,
                    event,
                    from,
                    if format.part == Part::High { 16 } else { 0 },
                );
                if from == IN_TRANSIT {
                    (0..4).for_each(|word| self.waves[at.wave].define(from.plus(word), u64::MAX));
                }
            }
            Moved::Vector(&Transfer::Atomic {
                operands,
                old_to,
                atomic,
                ..
            }) => {
                self.update(at, event, incoming, operands, old_to, atomic);
            }
        }
    }

    /// The lanes that may have loaded something undefined.
    fn suspect_lanes(&mut self, at: &Position, event: &Event<'_>, loaded: &[Row]) -> u64 {
        match event.space {
            _ if at.tag == Some(Tag::Own) => 0,
            Space::Global => self.shadow.lanes_like_fill(event, event.access, loaded),
            _ => self.shadow.suspect_lanes(at.wave, event, loaded),
        }
    }

    /// Of one register's worth of what a lane has loaded.
    fn loaded(
        &mut self,
        at: &Position,
        event: &Event<'_>,
        loaded: &[Row],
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
        incoming: &[Row],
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

    fn transpose(&mut self, at: &Position, first: Vgpr, size: usize, how: Transposition) {
        if self.tainted_lanes(at, first, size) == 0 {
            return;
        }
        let (registers, width) = (&mut self.waves[at.wave], how.width.into());
        let mut moved = Vec::new();
        for lane in lanes_of(at.exec) {
            moved.extend(how.sources(size, lane).map(|[bit, from_lane, from_bit]| {
                (
                    lane,
                    bit,
                    registers.element(Word::Vector(first), from_lane, from_bit, width),
                )
            }));
        }
        for (lane, bit, taint) in moved {
            registers.set_element(first, lane, bit, width, taint);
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
        let address = event.space.flat(event.access.addresses[lane]) + 4 * word as u64;
        let mut error = None;
        if taint.bits != 0 && taint.origin.computed {
            let is_to_array =
                (at.tag).is_some_and(|tag| tag.is_store_of_source() || tag == Tag::Merged);
            if event.space == Space::Global {
                // One mistake is reported once.
                error = Some(std::mem::take(&mut taint).origin);
            } else if event.space == Space::Lds || is_to_array || taint.origin.address == address {
                self.tracer
                    .note_use(&mut taint.origin, Problem::UninitializedResult, at, lane);
            }
        }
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
        mut taint: impl FnMut(&mut Self, usize, usize) -> Taint,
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
        let Access { lanes, size, .. } = event.access;
        let tainted = lanes & self.tainted_lanes(at, from, size);
        let defined = Access {
            lanes: lanes & !tainted,
            ..event.access
        };
        let rest = match event.space {
            Space::Global => {
                let mut lanes = self.shadow.lanes_like_fill(event, defined, event.outgoing);
                if !is_of_words(event) {
                    lanes |= partial_lanes(defined);
                }
                for run in runs(Access { lanes, ..defined }) {
                    if let Some(allocation) = self.shadow.allocation_at(run.start) {
                        allocation.mark(run, true);
                    }
                }
                0
            }
            _ => self.shadow.define_whole_words(at.wave, event, defined),
        };
        self.store_lanes(at, event, tainted | rest, |this, lane, word| {
            let taint = this.waves[at.wave].get(Word::Vector(from.plus(word)), lane);
            Taint {
                bits: taint.bits >> shift,
                ..taint
            }
        });
    }

    fn update(
        &mut self,
        at: &Position,
        event: &Event<'_>,
        old: &[Row],
        operands: [Vgpr; 2],
        old_to: Option<Vgpr>,
        atomic: Atomic,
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
        let mut returned = Vec::new();
        self.store_lanes(at, event, slow, |this, lane, word| {
            let before = this.loaded(at, event, old, lane, word);
            let operand = |index: usize| Value {
                value: event.outgoing[2 * index + word][lane],
                taint: this.waves[at.wave].get(Word::Vector(operands[index].plus(word)), lane),
            };
            let update = Update {
                atomic,
                address: event.space.flat(event.access.addresses[lane]) + 4 * word as u64,
                is_global: event.space == Space::Global,
                old: Value {
                    value: old[word][lane],
                    taint: before,
                },
                operands: [0, 1].map(operand),
                changes: event.changed_bytes(lane, old) != 0,
            };
            let [stored, result] = update.taints();
            if matches!(atomic, Atomic::CompareAndSwap | Atomic::FloatCompareAndSwap)
                && result.bits != 0
            {
                this.waves[at.wave].swapped[lane] = result.origin.address;
            }
            returned.push((lane, word, result));
            stored
        });
        if let Some(to) = old_to {
            let registers = &mut self.waves[at.wave];
            (0..size / 4).for_each(|word| registers.define(to.plus(word), lanes));
            for (lane, word, taint) in returned {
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

impl Placing {
    fn of(format: Format) -> Self {
        let (shift, filled) = match format.part {
            Part::Whole | Part::Transposed(_) => (0, u32::MAX),
            Part::Low => (0, 0xffff),
            Part::High => (16, 0xffff_0000),
        };
        Self {
            signed: format.signed,
            shift,
            filled,
            replaced: if format.clears_other_half {
                u32::MAX
            } else {
                filled
            },
        }
    }
}
