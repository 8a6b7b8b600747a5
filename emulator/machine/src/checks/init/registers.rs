//! The undefined bits in one wave's registers.

use super::rules::Bits;
use super::sources::{Origin, SourceId, Taint, first_undefined};
use crate::decode::{IN_TRANSIT, Source, Word};
use crate::lanes::{LANES, has_lane, join, low_bits, split};
use crate::target::{Sgpr, Vgpr};
use crate::wave::Wave;

/// The bits from `shift` on of one register or a pair.
#[derive(Clone, Copy)]
pub(super) struct Input {
    pub(super) word: Word,
    shift: u32,
    width: u32,
    sign_extend: bool,
}

impl Input {
    pub(super) fn whole(word: Word, width: u32) -> Self {
        Self {
            word,
            shift: 0,
            width,
            sign_extend: false,
        }
    }

    pub(super) fn of(source: &Source) -> Self {
        let whole = if source.widen {
            16
        } else {
            source.kind.width()
        };
        Self {
            word: source.word,
            shift: source.field.map_or(0, |field| field.shift),
            width: source.field.map_or(whole, |field| field.width.min(whole)),
            sign_extend: source.sign_extend,
        }
    }
}

/// Ordinary and accumulation registers, and four for what is on its way to LDS.
const VECTOR_REGISTERS: usize = IN_TRANSIT.0 as usize + 4;

pub(super) struct Registers {
    /// How many registers have an undefined bit. While none has, instructions change nothing here.
    tainted: usize,
    scalars: Box<[Taint; 256]>,
    /// For each vector register, the lanes whose entry in `rows` counts.
    lanes: Box<[u64; VECTOR_REGISTERS]>,
    rows: Vec<Option<Box<[Taint; LANES]>>>,
    /// For each lane, the origin of the undefined bits that a compare-and-swap last returned.
    pub(super) swapped: Box<[u64; LANES]>,
}

impl Default for Registers {
    fn default() -> Self {
        Self {
            tainted: 0,
            scalars: Box::new([Taint::default(); _]),
            lanes: Box::new([0; _]),
            rows: Vec::new(),
            swapped: Box::new([0; _]),
        }
    }
}

fn index(register: Vgpr) -> usize {
    usize::from(register.0).min(VECTOR_REGISTERS - 1)
}

impl Registers {
    pub(super) fn is_clean(&self) -> bool {
        self.tainted == 0
    }

    pub(super) fn reset(&mut self) {
        if std::mem::take(&mut self.tainted) != 0 {
            self.scalars.fill(Taint::default());
            self.lanes.fill(0);
            self.swapped.fill(0);
        }
    }

    /// The lanes in which it has an undefined bit.
    pub(super) fn lanes(&self, word: Word) -> u64 {
        match word {
            Word::Vector(register) => self.lanes[index(register)],
            Word::Scalar(register) if self.scalar(register).bits != 0 => u64::MAX,
            _ => 0,
        }
    }

    pub(super) fn scalar(&self, register: Sgpr) -> Taint {
        self.scalars[usize::from(register.0)]
    }

    pub(super) fn get(&self, word: Word, lane: usize) -> Taint {
        match word {
            Word::Scalar(register) => self.scalar(register),
            Word::Vector(register) if has_lane(self.lanes(word), lane) => self.rows
                [index(register)]
            .as_ref()
            .map_or(Taint::default(), |row| row[lane]),
            _ => Taint::default(),
        }
    }

    pub(super) fn set_scalar(&mut self, register: Sgpr, taint: Taint) {
        if register != Sgpr::SINK && register != Sgpr::SINK.plus(1) {
            let old = std::mem::replace(&mut self.scalars[usize::from(register.0)], taint);
            self.tainted = self.tainted + usize::from(taint.bits != 0) - usize::from(old.bits != 0);
        }
    }

    pub(super) fn define_scalars(&mut self, first: Sgpr, count: usize) {
        self.set_scalars(first, count, 0, Origin::default());
    }

    pub(super) fn define_scalars_from(&mut self, source: SourceId) {
        for register in (0..=u8::MAX).map(Sgpr) {
            if self.scalar(register).origin.source == source {
                self.set_scalar(register, Taint::default());
            }
        }
    }

    fn set_lanes(&mut self, register: Vgpr, lanes: u64) {
        let old = std::mem::replace(&mut self.lanes[index(register)], lanes);
        self.tainted = self.tainted + usize::from(lanes != 0) - usize::from(old != 0);
    }

    pub(super) fn define(&mut self, register: Vgpr, lanes: u64) {
        self.set_lanes(register, self.lanes[index(register)] & !lanes);
    }

    pub(super) fn set(&mut self, register: Vgpr, lane: usize, taint: Taint) {
        if taint.bits == 0 {
            return self.define(register, 1 << lane);
        }
        self.set_lanes(register, self.lanes[index(register)] | 1 << lane);
        self.rows.resize(VECTOR_REGISTERS, None);
        self.rows[index(register)].get_or_insert_with(|| Box::new([Taint::default(); _]))[lane] =
            taint;
    }

    /// Replaces only the bits of `mask`.
    pub(super) fn set_part(&mut self, register: Vgpr, lane: usize, mask: u32, new: Taint) {
        let old = self.get(Word::Vector(register), lane);
        self.set(register, lane, old.with_part(mask, new));
    }

    /// Of `width` bits, from `bit` on, of the registers that start with `first`.
    pub(super) fn element(&self, first: Word, lane: usize, bit: usize, width: usize) -> Taint {
        let masks = split(low_bits(width as u32) << (bit % 32));
        let [low, high] = [0, 1].map(|word| {
            Taint::default().with_part(masks[word], self.get(first.plus(bit / 32 + word), lane))
        });
        Taint {
            bits: (join(low.bits, high.bits) >> (bit % 32)) as u32,
            ..first_undefined([low, high])
        }
    }

    pub(super) fn set_element(
        &mut self,
        first: Vgpr,
        lane: usize,
        bit: usize,
        width: usize,
        new: Taint,
    ) {
        let [masks, bits] =
            [low_bits(width as u32), new.bits.into()].map(|it| split(it << (bit % 32)));
        for word in (0..2).filter(|&word| masks[word] != 0) {
            let part = Taint {
                bits: bits[word],
                ..new
            };
            self.set_part(first.plus(bit / 32 + word), lane, masks[word], part);
        }
    }

    /// One bit for each lane, and the origin of the first that is undefined.
    pub(super) fn mask(&self, wave: &Wave, first: Word) -> (Bits, Origin) {
        self.input(wave, &Input::whole(first, wave.size() as u32), 0)
    }

    pub(super) fn set_scalars(
        &mut self,
        first: Sgpr,
        count: usize,
        undefined: u64,
        origin: Origin,
    ) {
        for (offset, bits) in split(undefined).into_iter().enumerate().take(count) {
            self.set_scalar(first.plus(offset), Taint { bits, origin });
        }
    }

    pub(super) fn input(&self, wave: &Wave, input: &Input, lane: usize) -> (Bits, Origin) {
        let words = [
            input.word,
            if input.width > 32 {
                input.word.plus(1)
            } else {
                Word::Constant(0)
            },
        ];
        let [low, high] = words.map(|word| self.get(word, lane));
        let whole = Bits {
            value: join(wave.word(words[0], lane), wave.word(words[1], lane)),
            undefined: join(low.bits, high.bits),
        };
        let bits = whole
            .map(|bits| bits >> input.shift)
            .extend(input.width, input.sign_extend);
        let bits = bits.extend(input.width.max(32), false);
        (
            bits,
            if low.bits != 0 {
                low.origin
            } else {
                high.origin
            },
        )
    }

    pub(super) fn input_lanes(&self, input: &Input) -> u64 {
        self.lanes(input.word)
            | if input.width > 32 {
                self.lanes(input.word.plus(1))
            } else {
                0
            }
    }
}
