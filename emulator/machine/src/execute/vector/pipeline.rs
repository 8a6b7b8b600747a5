//! Runs a lane-by-lane instruction: fetches its sources, computes, and writes the enabled lanes.
//!
//! Each source is first built in a staging row, so that an operation's loop is the same whatever
//! the encoding and the modifiers.

use super::functions::operation;
use super::operation::{Inputs, LaneLoop};
use super::overflow::saturate_halves;
use crate::decode::{
    Adjustment, Destination, Dpp, Field, Function, Kind, LaneOp, Source, Surround, Uniform, Word,
};
use crate::execute::context::{Output, Staging};
use crate::execute::value::Value;
use crate::lanes::{Row, lanes_of, low_bits};
use crate::number::Half;
use crate::wave::{RowIndex, Wave};

#[inline(always)]
fn modify(source: &Source, [low, high]: &mut [Row; 2]) {
    if let Some(Field { shift, width }) = source.field {
        let (above, unused) = (32 - shift - width, 32 - width);
        if source.sign_extend {
            low.update(|value| ((value << above) as i32 >> unused) as u32);
        } else {
            low.update(|value| value << above >> unused);
        }
    }
    if source.widen {
        widen(low);
    }
    if source.sign.is_changed() {
        let sign: u32 = if source.kind.is_narrow() {
            1 << 15
        } else {
            1 << 31
        };
        let (cleared, flipped) = (
            sign * u32::from(source.sign.absolute),
            sign * u32::from(source.sign.negate),
        );
        let row = if source.kind.is_wide() { high } else { low };
        row.update(|value| value & !cleared ^ flipped);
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

/// Fills `gathered` from `source` and returns the lanes to write.
fn gather(dpp: &Dpp, source: [&Row; 2], exec: u64, gathered: &mut [Row; 2]) -> u64 {
    let lanes = dpp.written_lanes(exec);
    for lane in lanes_of(lanes) {
        let from = dpp.source_of(lane, exec);
        for (to, source) in gathered.iter_mut().zip(source) {
            to[lane] = from.map_or(0, |from| source[from]);
        }
    }
    lanes
}

fn scale_and_clamp(adjustment: Adjustment, kind: Kind, [low, high]: &mut [Row; 2]) {
    let adjust = |value: f64| {
        let value = value * f64::from(adjustment.scale.unwrap_or(1.0));
        match adjustment.clamp {
            true if value > 0.0 => value.min(1.0),
            true => 0.0,
            false => value,
        }
    };
    let half = |bits: u32| Half(adjust(Half::from_bits(bits).0)).to_bits();
    for (low, high) in low.iter_mut().zip(high.iter_mut()) {
        [*low, *high] = match kind {
            Kind::F16 => [half(*low), 0],
            Kind::F16Pair => [half(*low) | half(*low >> 16) << 16, 0],
            Kind::F32 => (adjust(f32::from_bits(*low).into()) as f32).to_words(),
            _ => adjust(f64::from_words(*low, *high, false)).to_words(),
        };
    }
}

#[inline(always)]
fn adjust(adjustment: Adjustment, wave: &Wave, kind: Kind, words: &mut [Row; 2]) {
    if adjustment.changes_value() {
        scale_and_clamp(adjustment, kind, words);
    }
    if kind == Kind::F32 && wave.mode.flushes_f32_results() {
        flush_denormals(&mut words[0]);
    }
}

#[inline(always)]
fn write(destination: &Destination, wave: &mut Wave, kind: Kind, words: &mut [Row; 2], lanes: u64) {
    adjust(destination.adjustment, wave, kind, words);
    let register = destination.register.plus(wave.register_offsets[3].into());
    if let Some((Field { shift, width }, surround)) = destination.field {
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

/// An operation that is ready to run.
pub(in crate::execute) struct Pipeline {
    op: LaneOp,
    result: Kind,
    pub(super) lane_loop: LaneLoop,
}

impl Pipeline {
    pub(super) fn new(op: LaneOp) -> Self {
        Self {
            result: op.function.signature().result,
            lane_loop: operation(op.function).lane_loop,
            op,
        }
    }

    pub(in crate::execute) fn for_scalars(function: Function, sources: Vec<Source>) -> Self {
        Self::new(LaneOp {
            function,
            sources,
            dpp: None,
            flags_from: Uniform::ZERO,
            destination: None,
            flags_to: Vec::new(),
        })
    }

    /// The value and the flag of one that was made [for scalars](Self::for_scalars).
    pub(in crate::execute) fn run_once(
        &self,
        adjustment: Adjustment,
        wave: &Wave,
        staging: &mut Staging,
    ) -> ([u32; 2], bool) {
        let output = &mut staging.outputs[0];
        self.compute(wave, 1, &mut staging.sources, output);
        adjust(adjustment, wave, self.result, &mut output.words);
        (
            [output.words[0][0], output.words[1][0]],
            output.flags & 1 != 0,
        )
    }

    /// Returns the lanes to write.
    #[inline(always)]
    fn compute(
        &self,
        wave: &Wave,
        mut lanes: u64,
        staged: &mut [[Row; 2]; 3],
        output: &mut Output,
    ) -> u64 {
        for (index, (source, rows)) in self.op.sources.iter().zip(&mut *staged).enumerate() {
            match source.word {
                Word::Vector(register) => {
                    let register = register.plus(wave.register_offsets[index].into());
                    let [low, high] = [wave.vgpr(register), wave.vgpr(register.plus(1))];
                    if let Some(dpp) = self.op.dpp.as_deref().filter(|_| index == 0) {
                        lanes = gather(dpp, [low, high], lanes, rows);
                    } else {
                        rows[0] = *low;
                        if source.kind.is_wide() {
                            rows[1] = *high;
                        }
                    }
                }
                uniform => {
                    rows[0].fill(wave.word(uniform, 0));
                    if source.kind.is_wide() {
                        rows[1].fill(wave.word(uniform.plus(1), 0));
                    }
                }
            }
            if source.is_modified() {
                modify(source, rows);
            }
            if source.kind == Kind::F32 && wave.mode.flushes_f32_inputs() {
                flush_denormals(&mut rows[0]);
            }
        }
        let (rows, flags) = (staged.as_flattened(), wave.uniform_pair(self.op.flags_from));
        (self.lane_loop)(
            &Inputs {
                rows,
                sources: &RowIndex::STAGED,
                flags,
                lanes,
            },
            output,
        );
        if wave.mode.saturates() {
            saturate_halves(&self.op, staged, &mut output.words[0]);
        }
        lanes
    }

    #[inline(always)]
    fn commit(&self, wave: &mut Wave, output: &mut Output, lanes: u64) {
        if let Some(destination) = &self.op.destination {
            write(destination, wave, self.result, &mut output.words, lanes);
        }
        for &register in &self.op.flags_to {
            wave.set_mask(register, output.flags & lanes);
        }
    }

    #[inline(always)]
    pub(super) fn run(pipelines: &[Self], wave: &mut Wave, staging: &mut Staging) {
        let mut lanes = [0; 2];
        for (index, pipeline) in pipelines.iter().enumerate() {
            lanes[index] = pipeline.compute(
                wave,
                wave.exec(),
                &mut staging.sources,
                &mut staging.outputs[index],
            );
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
}
