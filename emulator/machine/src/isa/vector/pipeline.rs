//! Runs a lane-by-lane instruction: fetches its sources, computes, and writes the enabled lanes.
//!
//! Each source is first built in a staging row, so that an operation's loop is the same whatever
//! the encoding and the modifiers.

use super::dpp::Dpp;
use super::operation::{Inputs, Operation, Output};
use super::plain::Plain;
use crate::decode::{Decoded, Operand, Place};
use crate::isa::Execute;
use crate::isa::value::{Half, Kind, Uniform, Value};
use crate::lanes::{LANES, Row, low_bits, split};
use crate::memory::Data;
use crate::simd;
use crate::wave::{RowIndex, Sgpr, Vgpr, Wave};

/// Working space for one instruction, kept between instructions so that it need not be cleared.
pub(crate) struct Staging {
    sources: [[Row; 2]; 3],
    pub(super) outputs: [Output; 2],
    /// What goes to memory, and what comes from it.
    pub(crate) data: [Data; 2],
    pub(crate) addresses: [u64; LANES],
}

impl Default for Staging {
    fn default() -> Self {
        Self {
            sources: [[Row::ZERO; 2]; 3],
            outputs: [Output {
                words: [Row::ZERO; 2],
                flags: 0,
            }; 2],
            data: [[Row::ZERO; 4]; 2],
            addresses: [0; LANES],
        }
    }
}

/// A byte or a half of a register.
#[derive(Clone, Copy)]
pub(super) struct Field {
    pub(super) shift: u32,
    pub(super) width: u32,
}

impl Field {
    pub(super) fn half(high: bool) -> Self {
        Self {
            shift: if high { 16 } else { 0 },
            width: 16,
        }
    }
}

#[derive(Clone, Copy)]
pub(super) enum Origin {
    Vector(Vgpr),
    Uniform(Uniform),
}

/// Where a source comes from, and what is done to it, in the order of these fields.
#[derive(Clone, Copy)]
pub(super) struct Source {
    pub(super) origin: Origin,
    pub(super) kind: Kind,
    pub(super) field: Option<Field>,
    pub(super) sign_extend: bool,
    /// The value is a half, and the operation wants a single.
    pub(super) widen: bool,
    pub(super) absolute: bool,
    pub(super) negate: bool,
}

impl Source {
    pub(super) fn new(operand: Operand, kind: Kind) -> Decoded<Self> {
        let origin = match operand.place {
            Place::Vector(register) => Origin::Vector(register),
            _ => Origin::Uniform(Uniform::new(operand, kind)?),
        };
        let Operand {
            sign_extend,
            absolute,
            negate,
            high_half,
            ..
        } = operand;
        let field = high_half.then(|| Field::half(true));
        Ok(Self {
            origin,
            kind,
            field,
            sign_extend,
            widen: false,
            absolute,
            negate,
        })
    }

    #[inline(always)]
    pub(super) fn is_modified(&self) -> bool {
        self.field.is_some() | self.widen | self.absolute | self.negate
    }

    #[inline(always)]
    fn modify(&self, [low, high]: &mut [Row; 2]) {
        if let Some(Field { shift, width }) = self.field {
            let (above, unused) = (32 - shift - width, 32 - width);
            if self.sign_extend {
                low.update(|value| ((value << above) as i32 >> unused) as u32);
            } else {
                low.update(|value| value << above >> unused);
            }
        }
        if self.widen {
            widen(low);
        }
        if self.absolute | self.negate {
            let sign: u32 = if self.kind.is_narrow() {
                1 << 15
            } else {
                1 << 31
            };
            let (cleared, flipped) = (
                sign * u32::from(self.absolute),
                sign * u32::from(self.negate),
            );
            let row = if self.kind.is_wide() { high } else { low };
            row.update(|value| value & !cleared ^ flipped);
        }
    }
}

fn widen(row: &mut Row) {
    row.update(|bits| (Half::from_bits(bits).0 as f32).to_bits());
}

#[inline(always)]
fn flush_denormals(row: &mut Row) {
    row.update(|bits| {
        if bits & 0x7f80_0000 == 0 {
            bits & 0x8000_0000
        } else {
            bits
        }
    });
}

/// What becomes of the bits around a result that fills only a [`Field`].
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Surround {
    Zero,
    SignExtend,
    Preserve,
}

#[derive(Clone, Copy)]
pub(super) struct Destination {
    pub(super) register: Vgpr,
    pub(super) field: Option<(Field, Surround)>,
    /// The output modifier of a float result.
    pub(super) scale: Option<f32>,
    /// Limits a float result to between 0 and 1.
    pub(super) clamp: bool,
}

impl Destination {
    pub(super) fn whole(register: Vgpr) -> Self {
        Self {
            register,
            field: None,
            scale: None,
            clamp: false,
        }
    }

    pub(super) fn is_modified(&self) -> bool {
        self.field.is_some() || self.scale.is_some() || self.clamp
    }

    fn scale_and_clamp(&self, kind: Kind, [low, high]: &mut [Row; 2]) {
        let adjust = |value: f64| {
            let value = value * f64::from(self.scale.unwrap_or(1.0));
            match self.clamp {
                true if value > 0.0 => value.min(1.0),
                true => 0.0,
                false => value,
            }
        };
        for (low, high) in low.iter_mut().zip(high.iter_mut()) {
            [*low, *high] = match kind {
                Kind::F16 => Half(adjust(Half::from_bits(*low).0)).to_words(),
                Kind::F32 => (adjust(f32::from_bits(*low).into()) as f32).to_words(),
                _ => adjust(f64::from_words(*low, *high, false)).to_words(),
            };
        }
    }

    #[inline(always)]
    fn write(&self, wave: &mut Wave, kind: Kind, words: &mut [Row; 2], lanes: u64) {
        if self.clamp | self.scale.is_some() {
            self.scale_and_clamp(kind, words);
        }
        if kind == Kind::F32 && wave.mode.flushes_f32_results() {
            flush_denormals(&mut words[0]);
        }
        let register = self.register.plus(wave.register_offsets[3].into());
        if let Some((Field { shift, width }, surround)) = self.field {
            let bits = (low_bits(width) as u32) << shift;
            let kept = if surround == Surround::Preserve {
                !bits
            } else {
                0
            };
            let written = if surround == Surround::SignExtend {
                u32::MAX
            } else {
                bits
            };
            for (new, old) in words[0].iter_mut().zip(wave.vgpr(register).iter()) {
                let extended = ((*new << (32 - width)) as i32 >> (32 - width)) as u32;
                *new = extended << shift & written | old & kept;
            }
        }
        wave.vgpr_mut(register).blend(&words[0], lanes);
        if kind.is_wide() {
            wave.vgpr_mut(register.plus(1)).blend(&words[1], lanes);
        }
    }
}

/// An operation with its operands.
pub(super) struct Pipeline {
    pub(super) operation: Operation,
    pub(super) sources: Vec<Source>,
    pub(super) dpp: Option<Box<Dpp>>,
    pub(super) flags_from: Uniform,
    pub(super) destination: Option<Destination>,
    pub(super) flags_to: Vec<Sgpr>,
}

impl Pipeline {
    pub(super) fn new(
        operation: Operation,
        sources: Vec<Source>,
        destination: Destination,
    ) -> Self {
        let (flags_from, destination) = (Uniform::ZERO, Some(destination));
        Self {
            operation,
            sources,
            dpp: None,
            flags_from,
            destination,
            flags_to: Vec::new(),
        }
    }

    /// Returns the lanes to write.
    #[inline(always)]
    fn compute(&self, wave: &Wave, staged: &mut [[Row; 2]; 3], output: &mut Output) -> u64 {
        let mut lanes = wave.exec();
        for (index, (source, rows)) in self.sources.iter().zip(&mut *staged).enumerate() {
            match source.origin {
                Origin::Vector(register) => {
                    let register = register.plus(wave.register_offsets[index].into());
                    let [low, high] = [wave.vgpr(register), wave.vgpr(register.plus(1))];
                    if let Some(dpp) = self.dpp.as_deref().filter(|_| index == 0) {
                        lanes = dpp.gather([low, high], lanes, rows);
                    } else {
                        rows[0] = *low;
                        if source.kind.is_wide() {
                            rows[1] = *high;
                        }
                    }
                }
                Origin::Uniform(value) => {
                    let [low, high] = split(value.pair(wave));
                    rows[0].fill(low);
                    if source.kind.is_wide() {
                        rows[1].fill(high);
                    }
                }
            }
            if source.is_modified() {
                source.modify(rows);
            }
            if source.kind == Kind::F32 && wave.mode.flushes_f32_inputs() {
                flush_denormals(&mut rows[0]);
            }
        }
        let (rows, flags) = (staged.as_flattened(), self.flags_from.pair(wave));
        (self.operation.lane_loop)(
            &Inputs {
                rows,
                sources: &RowIndex::STAGED,
                flags,
                lanes,
            },
            output,
        );
        lanes
    }

    #[inline(always)]
    fn commit(&self, wave: &mut Wave, output: &mut Output, lanes: u64) {
        if let Some(destination) = &self.destination {
            destination.write(wave, self.operation.result, &mut output.words, lanes);
        }
        for &register in &self.flags_to {
            wave.set_mask(register, output.flags & lanes);
        }
    }

    #[inline(always)]
    fn run(pipelines: &[Self], wave: &mut Wave, staging: &mut Staging) {
        let mut lanes = [0; 2];
        for (index, pipeline) in pipelines.iter().enumerate() {
            lanes[index] =
                pipeline.compute(wave, &mut staging.sources, &mut staging.outputs[index]);
        }
        for (index, pipeline) in pipelines.iter().enumerate() {
            pipeline.commit(wave, &mut staging.outputs[index], lanes[index]);
        }
    }

    #[cold]
    #[inline(never)]
    pub(super) fn run_rarely(pipelines: &[Self], wave: &mut Wave, staging: &mut Staging) {
        Self::run(pipelines, wave, staging);
    }

    fn in_full(pipelines: Vec<Self>) -> Execute {
        simd::instruction(
            #[inline(always)]
            move |wave, context| {
                Self::run(&pipelines, wave, context.staging);
                Ok(())
            },
        )
    }

    /// Runs one or two operations as one instruction: both read before either writes.
    pub(super) fn execute(pipelines: Vec<Self>) -> Execute {
        let plain: Option<Vec<_>> = pipelines.iter().map(Plain::of).collect();
        let Some(plain) = plain else {
            return Self::in_full(pipelines);
        };
        let mut all = plain.into_iter().zip(pipelines);
        match (all.next(), all.next()) {
            (Some(first), Some(second)) => Plain::execute([first.0, second.0], [first.1, second.1]),
            (Some((operands, only)), None) => Plain::execute([operands], [only]),
            (None, _) => Self::in_full(Vec::new()),
        }
    }
}
