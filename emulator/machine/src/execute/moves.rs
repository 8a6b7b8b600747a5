//! Instructions that move values between lanes or registers, or depend on the lane's number.

use super::context::{Execute, on_wave};
use crate::decode::{IfDisabled, Move, Pattern, Uniform, Word};
use crate::lanes::{LANES, Row, has_lane, lanes_of, low_bits};
use crate::target::{Sgpr, Vgpr};
use crate::wave::Wave;

pub(super) fn compile(op: Move) -> Execute {
    match op {
        Move::ReadLane { to, from, lane } => on_wave(move |wave| {
            let lane = lane.map_or(wave.first_lane(), |lane| {
                wave.lane_number(wave.uniform(lane))
            });
            wave.set_sgpr(to, wave.vgpr(from)[lane]);
        }),
        Move::WriteLane { to, from, lane } => on_wave(move |wave| {
            let (lane, value) = (wave.lane_number(wave.uniform(lane)), wave.uniform(from));
            wave.vgpr_mut(to)[lane] = value;
        }),
        Move::CountLanes {
            to,
            mask,
            addend,
            first_lane,
        } => produce(to, move |wave| {
            let (mask, addend) = (read(wave, mask), read(wave, addend));
            let below = |lane: usize| (low_bits(lane as u32) >> first_lane) as u32;
            Row::from_fn(|lane| addend[lane].wrapping_add((mask[lane] & below(lane)).count_ones()))
        }),
        Move::Swap { sides, bits } => on_wave(move |wave| {
            for lane in lanes_of(wave.exec()) {
                let values =
                    sides.map(|(register, shift)| wave.vgpr(register)[lane] >> shift & bits);
                for ((register, shift), value) in sides.into_iter().zip(values.into_iter().rev()) {
                    let slot = &mut wave.vgpr_mut(register)[lane];
                    *slot = *slot & !(bits << shift) | value << shift;
                }
            }
        }),
        Move::SwapLanes {
            registers,
            distance,
            if_disabled,
        } => on_wave(move |wave| {
            let old = registers.map(|register| *wave.vgpr(register));
            for lane in lanes_of(wave.exec()) {
                if let Some((side, from)) = swapped_with(distance, if_disabled, wave, lane) {
                    wave.vgpr_mut(registers[side])[lane] =
                        from.map_or(0, |from| old[1 - side][from]);
                }
            }
        }),
        Move::Relative { to, from, moves } => on_wave(move |wave| {
            let [source, target] = wave.relative_offsets(moves);
            let (value, exec) = (read(wave, from.plus(source)), wave.exec());
            wave.vgpr_mut(to.plus(target)).blend(&value, exec);
        }),
        Move::RelativeScalar {
            to,
            from,
            count,
            moves,
        } => on_wave(move |wave| {
            let [source, target] = wave.relative_offsets(moves);
            let value = wave.uniform_pair(match from {
                Uniform::Register(first) => Uniform::Register(first.plus(source)),
                constant => constant,
            });
            set_scalars(wave, to.plus(target), count, value);
        }),
        Move::Gather { to, from, pattern } => gather(to, from, pattern),
    }
}

fn set_scalars(wave: &mut Wave, first: Sgpr, count: usize, value: u64) {
    match count {
        1 => wave.set_sgpr(first, value as u32),
        _ => wave.set_pair(first, value),
    }
}

fn read(wave: &Wave, word: Word) -> Row {
    match word {
        Word::Vector(register) => *wave.vgpr(register),
        uniform => Row([wave.word(uniform, 0); LANES]),
    }
}

fn produce(to: Vgpr, value: impl Fn(&Wave) -> Row + Send + Sync + 'static) -> Execute {
    on_wave(move |wave| {
        let (value, exec) = (value(wave), wave.exec());
        wave.vgpr_mut(to).blend(&value, exec);
    })
}

fn addressed_lane(wave: &Wave, address: u32, offset: u32) -> usize {
    wave.lane_number(address.wrapping_add(offset) / 4)
}

/// The lane whose value `lane` gets, if it gets any.
pub(crate) fn source_lane(pattern: &Pattern, wave: &Wave, lane: usize) -> Option<usize> {
    let enabled = |lane: usize| has_lane(wave.exec(), lane).then_some(lane);
    match *pattern {
        Pattern::Pull {
            address,
            offset,
            reads_disabled_lanes,
        } => {
            let source = addressed_lane(wave, wave.vgpr(address)[lane], offset);
            enabled(source).or(reads_disabled_lanes.then_some(source))
        }
        Pattern::Push { address, offset } => lanes_of(wave.exec())
            .filter(|&from| addressed_lane(wave, wave.vgpr(address)[from], offset) == lane)
            .last(),
        Pattern::Fixed(ref sources) => enabled(sources[lane].into()),
        Pattern::Rows {
            selectors,
            other_row,
            if_disabled,
        } => {
            let selector = match selectors[lane % 16 / 8] {
                Word::Vector(own) => wave.vgpr(own)[lane],
                shared => wave.word(shared, lane) >> (lane % 8 * 4),
            };
            let source = (lane & !15 ^ other_row) + (selector & 15) as usize;
            enabled(source).or((if_disabled == IfDisabled::Read).then_some(source))
        }
    }
}

/// Of [`Move::SwapLanes`]: which of the two registers `lane` writes, if any, and the lane of the other
/// from which. Without that, it writes zero.
pub(crate) fn swapped_with(
    distance: usize,
    if_disabled: IfDisabled,
    wave: &Wave,
    lane: usize,
) -> Option<(usize, Option<usize>)> {
    let (side, partner) = (usize::from(lane & distance == 0), lane ^ distance);
    match if_disabled {
        _ if has_lane(wave.exec(), partner) => Some((side, Some(partner))),
        IfDisabled::Read => Some((side, Some(partner))),
        IfDisabled::Zero => Some((side, None)),
        IfDisabled::Keep => None,
    }
}

/// The common patterns have loops of their own, which are faster than [`source_lane`].
fn gather(to: Vgpr, from: Vgpr, pattern: Pattern) -> Execute {
    let enabled = move |wave: &Wave| {
        let mut values = Row::ZERO;
        values.blend(wave.vgpr(from), wave.exec());
        values
    };
    match pattern {
        Pattern::Pull {
            address,
            offset,
            reads_disabled_lanes: false,
        } => produce(to, move |wave| {
            let (values, addresses) = (enabled(wave), wave.vgpr(address));
            Row::from_fn(|lane| values[addressed_lane(wave, addresses[lane], offset) % LANES])
        }),
        Pattern::Push { address, offset } => produce(to, move |wave| {
            let mut result = Row::ZERO;
            for lane in lanes_of(wave.exec()) {
                result[addressed_lane(wave, wave.vgpr(address)[lane], offset)] =
                    wave.vgpr(from)[lane];
            }
            result
        }),
        Pattern::Fixed(sources) => produce(to, move |wave| {
            let values = enabled(wave);
            Row::from_fn(|lane| values[usize::from(sources[lane]) % LANES])
        }),
        Pattern::Pull { .. } | Pattern::Rows { .. } => produce(to, move |wave| {
            Row::from_fn(|lane| match source_lane(&pattern, wave, lane) {
                Some(source) => wave.vgpr(from)[source],
                None if pattern.keeps_old_values() => wave.vgpr(to)[lane],
                None => 0,
            })
        }),
    }
}
