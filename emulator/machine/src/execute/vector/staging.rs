//! The steps that bring a source into a staging row, and a result out of one, with their modifiers.

use crate::decode::{Adjustment, Destination, Dpp, Field, Kind, LaneOp, Source, Surround, Word};
use crate::execute::context::{Execute, vectorised};
use crate::execute::value::Value;
use crate::lanes::{Row, lanes_of, low_bits};
use crate::number::Half;
use crate::target::Sgpr;
use crate::wave::{RowIndex, Wave};

/// Where one of an instruction's two operations keeps what it has yet to write.
#[derive(Clone, Copy)]
pub(super) struct Slot {
    pub(super) rows: [RowIndex; 2],
    pub(super) flags: Sgpr,
    /// The lanes to write, where they are not those of EXEC.
    pub(super) lanes: Sgpr,
}

impl Slot {
    pub(super) const ALL: [Self; 2] = [Self::number(0), Self::number(1)];

    const fn number(index: usize) -> Self {
        let first = Sgpr::STAGED_FLAGS.0 + 2 + 4 * index as u8;
        Self {
            rows: RowIndex::RESULTS[index],
            flags: Sgpr(first),
            lanes: Sgpr(first + 2),
        }
    }
}

/// The first lane's value and flag.
pub(in crate::execute) fn scalar_result(wave: &Wave) -> ([u32; 2], bool) {
    let Slot { rows, flags, .. } = Slot::ALL[0];
    (rows.map(|row| wave.row(row)[0]), wave.sgpr(flags) & 1 != 0)
}

/// Stages source number `index`.
pub(super) fn fetch(source: Source, index: usize, dpp: Option<Box<Dpp>>, slot: Slot) -> Execute {
    let words = 1 + usize::from(source.kind.is_wide());
    vectorised(
        #[inline(always)]
        move |_, wave, _, _| {
            for (word, &to) in RowIndex::STAGED[index][..words].iter().enumerate() {
                let mut row = match source.word.plus(word) {
                    Word::Vector(first) => {
                        *wave.vgpr(first.plus(wave.register_offsets[index].into()))
                    }
                    uniform => Row([wave.word(uniform, 0); _]),
                };
                if let Some(dpp) = &dpp {
                    let lanes = gather(dpp, wave.exec(), &mut row);
                    wave.set_pair(slot.lanes, lanes);
                }
                // A wide source has only a sign, which is in its last word.
                if word + 1 == words {
                    modify(&source, &mut row);
                }
                if source.kind == Kind::F32 && wave.mode.flushes_f32_inputs() {
                    flush_denormals(&mut row);
                }
                *wave.row_mut(to) = row;
            }
            Ok(())
        },
    )
}

/// Returns the lanes to write.
#[inline(never)]
fn gather(dpp: &Dpp, exec: u64, row: &mut Row) -> u64 {
    let (source, lanes) = (*row, dpp.written_lanes(exec));
    for lane in lanes_of(lanes) {
        row[lane] = dpp.source_of(lane, exec).map_or(0, |from| source[from]);
    }
    lanes
}

#[inline(always)]
fn modify(source: &Source, row: &mut Row) {
    if let Some(Field { shift, width }) = source.field {
        let (above, unused) = (32 - shift - width, 32 - width);
        if source.sign_extend {
            row.update(|value| ((value << above) as i32 >> unused) as u32);
        } else {
            row.update(|value| value << above >> unused);
        }
    }
    if source.widen {
        row.update(|bits| Half::widen(bits).to_bits());
    }
    if source.sign.is_changed() {
        let sign: u32 = 1 << if source.kind.is_narrow() { 15 } else { 31 };
        let cleared = sign * u32::from(source.sign.absolute);
        let flipped = sign * u32::from(source.sign.negate);
        row.update(|value| value & !cleared ^ flipped);
    }
}

#[inline(always)]
fn flush_denormals(row: &mut Row) {
    row.update(|bits| match bits & 0x7f80_0000 {
        0 => bits & 0x8000_0000,
        _ => bits,
    });
}

#[inline(never)]
fn scale_and_clamp(adjustment: Adjustment, kind: Kind, slot: Slot, wave: &mut Wave) {
    let adjust = |value: f64| {
        let value = value * f64::from(adjustment.scale.unwrap_or(1.0));
        match adjustment.clamp {
            true if value > 0.0 => value.min(1.0),
            true => 0.0,
            false => value,
        }
    };
    let half = |bits: u32| Half(adjust(Half::from_bits(bits).0)).to_bits();
    let [mut low, mut high] = slot.rows.map(|row| *wave.row(row));
    for (low, high) in low.iter_mut().zip(high.iter_mut()) {
        [*low, *high] = match kind {
            Kind::F16 => [half(*low), 0],
            Kind::F16Pair => [half(*low) | half(*low >> 16) << 16, 0],
            Kind::F32 => (adjust(f32::from_bits(*low).into()) as f32).to_words(),
            _ => adjust(f64::from_words(*low, *high, false)).to_words(),
        };
    }
    *wave.row_mut(slot.rows[0]) = low;
    *wave.row_mut(slot.rows[1]) = high;
}

#[inline(always)]
pub(super) fn adjust(adjustment: Adjustment, kind: Kind, slot: Slot, wave: &mut Wave) {
    if adjustment.changes_value() {
        scale_and_clamp(adjustment, kind, slot, wave);
    }
    if kind == Kind::F32 && wave.mode.flushes_f32_results() {
        flush_denormals(wave.row_mut(slot.rows[0]));
    }
}

/// Puts `new` into its field of `old`.
#[inline(always)]
fn place(Field { shift, width }: Field, surround: Surround, new: &mut Row, old: &Row) {
    let bits = (low_bits(width) as u32) << shift;
    let (written, kept) = match surround {
        Surround::Zero => (bits, 0),
        Surround::SignExtend => (u32::MAX, 0),
        Surround::Preserve => (bits, !bits),
    };
    for (new, old) in new.iter_mut().zip(old.iter()) {
        let extended = ((*new << (32 - width)) as i32 >> (32 - width)) as u32;
        *new = extended << shift & written | old & kept;
    }
}

/// Writes what `op` has left in `slot`, to the lanes of the mask `lanes`.
pub(super) fn write(op: &LaneOp, slot: Slot, lanes: Sgpr) -> Execute {
    let (destination, flags_to) = (op.destination, op.flags_to.clone());
    let kind = op.function.signature().result;
    vectorised(
        #[inline(always)]
        move |_, wave, _, _| {
            let lanes = wave.mask(lanes);
            if let Some(Destination {
                register,
                field,
                adjustment,
            }) = destination
            {
                adjust(adjustment, kind, slot, wave);
                let register = register.plus(wave.register_offsets[3].into());
                let mut low = *wave.row(slot.rows[0]);
                if let Some((field, surround)) = field {
                    place(field, surround, &mut low, wave.vgpr(register));
                }
                wave.vgpr_mut(register).blend(&low, lanes);
                if kind.is_wide() {
                    let high = *wave.row(slot.rows[1]);
                    wave.vgpr_mut(register.plus(1)).blend(&high, lanes);
                }
            }
            for &register in &flags_to {
                wave.set_mask(register, wave.mask(slot.flags));
            }
            Ok(())
        },
    )
}
