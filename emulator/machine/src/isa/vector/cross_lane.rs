//! Instructions that move values between lanes or registers, or depend on the lane's number.

use super::pipeline::{Origin, Source};
use crate::decode::{Assembly, Decoded, Unsupported};
use crate::flow::Flow;
use crate::isa::describe::word;
use crate::isa::value::{Kind, Uniform};
use crate::isa::{Execute, on_wave};
use crate::lanes::{LANES, Row, has_lane, join, lanes_of, low_bits};
use crate::wave::{Sgpr, Vgpr, Wave};

pub(super) fn compile(name: &str, asm: &mut Assembly<'_>) -> Decoded<Execute> {
    match name {
        "v_readfirstlane_b32" => {
            let (to, from) = (asm.operand()?.sgpr()?, vgpr(asm)?);
            on_wave(move |wave| wave.set_sgpr(to, wave.vgpr(from)[wave.first_lane()]))
        }
        "v_readlane_b32" => {
            let (to, from, lane) = (asm.operand()?.sgpr()?, vgpr(asm)?, uniform(asm)?);
            on_wave(move |wave| {
                wave.set_sgpr(to, wave.vgpr(from)[lane_number(wave, lane.word(wave))])
            })
        }
        "v_writelane_b32" => {
            let (to, value, lane) = (vgpr(asm)?, uniform(asm)?, uniform(asm)?);
            on_wave(move |wave| {
                let (lane, value) = (lane_number(wave, lane.word(wave)), value.word(wave));
                wave.vgpr_mut(to)[lane] = value;
            })
        }
        "v_mbcnt_lo_u32_b32" | "v_mbcnt_hi_u32_b32" => {
            let first = if name.contains("_hi_") { 32 } else { 0 };
            let (to, mask, addend) = (vgpr(asm)?, any(asm)?, any(asm)?);
            produce(to, move |wave| {
                let (mask, addend) = (read(wave, mask), read(wave, addend));
                let below = |lane: usize| (low_bits(lane as u32) >> first) as u32;
                Row::from_fn(|lane| {
                    addend[lane].wrapping_add((mask[lane] & below(lane)).count_ones())
                })
            })
        }
        "v_swap_b32" | "v_swap_b16" => swap(name == "v_swap_b16", asm),
        "v_movrels_b32" | "v_movreld_b32" | "v_movrelsd_b32" => {
            let (moves_source, moves_destination) =
                (name != "v_movreld_b32", name != "v_movrels_b32");
            let (to, from) = (vgpr(asm)?, any(asm)?);
            on_wave(move |wave| {
                let offset = wave.sgpr(Sgpr::M0).min(1024) as usize;
                let value = match from {
                    Origin::Vector(first) if moves_source => *wave.vgpr(first.plus(offset)),
                    _ => read(wave, from),
                };
                write(
                    wave,
                    to.plus(if moves_destination { offset } else { 0 }),
                    &value,
                );
            })
        }
        "v_permlane16_b32" => permute_rows(0, asm),
        "v_permlanex16_b32" => permute_rows(16, asm),
        "v_permlane64_b32" => {
            // In a wave of 32, which is all that gfx11 runs here, this does nothing.
            asm.operands.clear();
            on_wave(|_| {})
        }
        "ds_bpermute_b32" => {
            let (to, address, from, offset) = permute_operands(asm)?;
            produce(to, move |wave| {
                let addresses = wave.vgpr(address);
                gather(wave, from, |lane| {
                    lane_number(wave, addresses[lane].wrapping_add(offset) / 4)
                })
            })
        }
        "ds_permute_b32" => {
            let (to, address, from, offset) = permute_operands(asm)?;
            produce(to, move |wave| {
                let mut result = Row::ZERO;
                for lane in lanes_of(wave.exec()) {
                    let target =
                        lane_number(wave, wave.vgpr(address)[lane].wrapping_add(offset) / 4);
                    result[target] = wave.vgpr(from)[lane];
                }
                result
            })
        }
        "ds_swizzle_b32" => {
            let (to, from) = (vgpr(asm)?, vgpr(asm)?);
            let pattern = usize::from(asm.immediate());
            let sources: Option<Vec<usize>> =
                (0..LANES).map(|lane| swizzle(pattern, lane)).collect();
            let sources = sources.ok_or(Unsupported::Operands)?;
            produce(to, move |wave| gather(wave, from, |lane| sources[lane]))
        }
        _ => Err(Unsupported::Mnemonic),
    }
}

fn vgpr(assembly: &mut Assembly<'_>) -> Decoded<Vgpr> {
    assembly.operand()?.vgpr()
}

fn uniform(assembly: &mut Assembly<'_>) -> Decoded<Uniform> {
    Uniform::new(assembly.operand()?, Kind::B32)
}

fn any(assembly: &mut Assembly<'_>) -> Decoded<Origin> {
    Ok(Source::new(assembly.operand()?, Kind::B32)?.origin)
}

fn lane_number(wave: &Wave, value: u32) -> usize {
    value as usize & (wave.size() - 1)
}

fn read(wave: &Wave, origin: Origin) -> Row {
    match origin {
        Origin::Vector(register) => *wave.vgpr(register),
        Origin::Uniform(value) => Row([value.word(wave); LANES]),
    }
}

fn write(wave: &mut Wave, to: Vgpr, value: &Row) {
    let exec = wave.exec();
    wave.vgpr_mut(to).blend(value, exec);
}

fn produce(to: Vgpr, value: impl Fn(&Wave) -> Row + Send + Sync + 'static) -> Decoded<Execute> {
    on_wave(move |wave| {
        let value = value(wave);
        write(wave, to, &value);
    })
}

/// Each lane reads the lane that `source` names, or zero if that one is disabled.
fn gather(wave: &Wave, from: Vgpr, source: impl Fn(usize) -> usize) -> Row {
    let mut enabled = Row::ZERO;
    enabled.blend(wave.vgpr(from), wave.exec());
    Row::from_fn(|lane| enabled[source(lane) % LANES])
}

fn permute_operands(asm: &mut Assembly<'_>) -> Decoded<(Vgpr, Vgpr, Vgpr, u32)> {
    Ok((
        vgpr(asm)?,
        vgpr(asm)?,
        vgpr(asm)?,
        asm.number("offset")?.unwrap_or(0) as u32,
    ))
}

/// The lane that `lane` reads under a `ds_swizzle` pattern. The FFT patterns give `None`.
fn swizzle(pattern: usize, lane: usize) -> Option<usize> {
    let (and, or, xor) = (pattern & 31, pattern >> 5 & 31, pattern >> 10 & 31);
    match pattern >> 12 {
        0..=7 => Some(lane & 32 | (lane & and | or) ^ xor),
        8..=11 => Some(lane & !3 | pattern >> (lane % 4 * 2) & 3),
        12 | 13 => {
            let rotated = if pattern & 0x400 == 0 {
                lane + or
            } else {
                lane + 32 - or
            };
            Some(lane & 32 | lane & and | rotated & !and & 31)
        }
        _ => None,
    }
}

fn swap(halves: bool, asm: &mut Assembly<'_>) -> Decoded<Execute> {
    let (first, second) = (asm.operand()?, asm.operand()?);
    let shift = |high: bool| if high { 16 } else { 0 };
    let sides = [
        (first.vgpr()?, shift(first.high_half)),
        (second.vgpr()?, shift(second.high_half)),
    ];
    let bits = if halves { 0xffff } else { u32::MAX };
    on_wave(move |wave| {
        for lane in lanes_of(wave.exec()) {
            let values = sides.map(|(register, shift)| wave.vgpr(register)[lane] >> shift & bits);
            for ((register, shift), value) in sides.into_iter().zip(values.into_iter().rev()) {
                let slot = &mut wave.vgpr_mut(register)[lane];
                *slot = *slot & !(bits << shift) | value << shift;
            }
        }
    })
}

fn row_source(selectors: u64, other_row: usize, lane: usize) -> usize {
    (lane & !15 ^ other_row) + (selectors >> (lane % 16 * 4) & 15) as usize
}

/// Any permutation within rows of 16 lanes. With `other_row` 16, each row reads its neighbour.
fn permute_rows(other_row: usize, asm: &mut Assembly<'_>) -> Decoded<Execute> {
    let (to, from, low, high) = (vgpr(asm)?, vgpr(asm)?, uniform(asm)?, uniform(asm)?);
    let [reads_disabled_lanes, zero_if_disabled, ..] = asm.bits("op_sel", false)?;
    produce(to, move |wave| {
        let selectors = join(low.word(wave), high.word(wave));
        Row::from_fn(|lane| {
            let source = row_source(selectors, other_row, lane);
            match reads_disabled_lanes || has_lane(wave.exec(), source) {
                true => wave.vgpr(from)[source],
                false if zero_if_disabled => 0,
                false => wave.vgpr(to)[lane],
            }
        })
    })
}

/// The [`Flow`] of what [`compile`] accepts.
pub(super) fn describe(name: &str, asm: &mut Assembly<'_>) -> Decoded<Flow> {
    let enabled = |wave: &Wave, lane: usize| has_lane(wave.exec(), lane).then_some(lane);
    Ok(match name {
        "v_readfirstlane_b32" | "v_readlane_b32" => Flow::ReadLane {
            to: asm.operand()?.sgpr()?,
            from: vgpr(asm)?,
            lane: asm.operands.pop_front().map(word),
        },
        "v_writelane_b32" => Flow::WriteLane {
            to: vgpr(asm)?,
            from: word(asm.operand()?),
            lane: word(asm.operand()?),
        },
        "v_mbcnt_lo_u32_b32" | "v_mbcnt_hi_u32_b32" => {
            // For what depends on what, this is a count of all the mask's bits.
            asm.mnemonic = "v_bcnt_u32_b32";
            return super::describe(asm.mnemonic, asm);
        }
        "v_swap_b32" | "v_swap_b16" => Flow::Swap(vgpr(asm)?, vgpr(asm)?),
        "v_movrels_b32" | "v_movreld_b32" | "v_movrelsd_b32" => Flow::Relative {
            to: vgpr(asm)?,
            from: word(asm.operand()?),
            moves: [name != "v_movreld_b32", name != "v_movrels_b32"],
        },
        "v_permlane16_b32" | "v_permlanex16_b32" => {
            let other_row = if name.contains("x16") { 16 } else { 0 };
            let (to, from, low, high) = (vgpr(asm)?, vgpr(asm)?, uniform(asm)?, uniform(asm)?);
            let source = Box::new(move |wave: &Wave, lane| {
                let selectors = join(low.word(wave), high.word(wave));
                enabled(wave, row_source(selectors, other_row, lane))
            });
            Flow::Gather {
                to,
                from,
                steered_by: None,
                source,
            }
        }
        "ds_bpermute_b32" | "ds_permute_b32" => {
            let (to, address, from, offset) = permute_operands(asm)?;
            let pulls = name == "ds_bpermute_b32";
            let source = Box::new(move |wave: &Wave, lane| {
                let named_by = |lane: usize| {
                    lane_number(wave, wave.vgpr(address)[lane].wrapping_add(offset) / 4)
                };
                match pulls {
                    true => enabled(wave, named_by(lane)),
                    false => lanes_of(wave.exec())
                        .filter(|&from| named_by(from) == lane)
                        .last(),
                }
            });
            Flow::Gather {
                to,
                from,
                steered_by: Some(address),
                source,
            }
        }
        "ds_swizzle_b32" => {
            let (to, from, pattern) = (vgpr(asm)?, vgpr(asm)?, usize::from(asm.immediate()));
            let source =
                Box::new(move |wave: &Wave, lane| enabled(wave, swizzle(pattern, lane)? % LANES));
            Flow::Gather {
                to,
                from,
                steered_by: None,
                source,
            }
        }
        "v_permlane64_b32" | "v_nop" => Flow::None,
        _ => return Err(Unsupported::Mnemonic),
    })
}
