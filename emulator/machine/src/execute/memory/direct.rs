//! The short way for a plain load or store: finds its window, and its lanes' offsets there.

use super::plain::Plain;
use crate::decode::{FlatAccess, LdsAccess, ScalarLoad, Segment, Transfer};
use crate::execute::context::{Execute, vectorised};
use crate::lanes::{HALF, HalfRow, LANES, Row, join, split};
use crate::memory::{GlobalView, Memory, Space, Window};
use crate::simd::Simd;
use crate::target::SHARED_APERTURE;
use crate::wave::{RowIndex, Wave};

/// 4 or 0 if all of a wave's words in `low` are so far apart, and those in `high` are the same.
#[inline(always)]
fn step_of(simd: Simd, low: &Row, high: &Row, halves: usize) -> Option<u32> {
    static STEPS: [Row; 2] = {
        let (mut rows, mut lane) = ([Row::ZERO; 2], 0);
        while lane < LANES {
            rows[1].0[lane] = 4 * lane as u32;
            lane += 1;
        }
        rows
    };
    let step = low[1].wrapping_sub(low[0]);
    if step & !4 != 0 || low[0].checked_add(4 * LANES as u32).is_none() {
        return None;
    }
    let (steps, mut differences) = (&STEPS[step as usize / 4], [0; HALF]);
    for half in 0..halves {
        let (lows, highs, steps) = (low.half(half), high.half(half), steps.half(half));
        for lane in 0..HALF {
            differences[lane] |=
                lows[lane].wrapping_sub(steps[lane]) ^ low[0] | highs[lane] ^ high[0];
        }
    }
    if simd.any(differences) {
        None
    } else {
        Some(step)
    }
}

/// `base` is the address in scalar registers that the access starts from.
#[inline(always)]
fn global_window<'a>(
    global: &'a mut GlobalView<'_>,
    is_guarded: bool,
    address: u64,
    base: Option<u64>,
    is_store: bool,
) -> Option<Window<'a>> {
    match is_guarded {
        true => global.cleared_window(address, base),
        false => global.window(address, is_store),
    }
}

#[inline(always)]
fn base_of(op: &FlatAccess, wave: &Wave) -> Option<u64> {
    (!op.is_vector_wide).then(|| wave.uniform_pair(op.base))
}

/// Takes the commonest access of all before `other` does: every lane has a word, next to its neighbour's or
/// the same.
pub(super) fn row_of_words(op: FlatAccess, other: Execute) -> Execute {
    let plain = Plain::of(op.transfer).filter(|it| it.size == 4 && op.segment == Segment::Global);
    let rows = || {
        let low = op.vector?;
        let high = RowIndex::of(low.plus(op.is_vector_wide.into()))?;
        Some((
            plain?,
            RowIndex::of(plain?.first)?,
            RowIndex::of(low)?,
            high,
        ))
    };
    let Some((plain, data, low, high)) = rows() else {
        return other;
    };
    vectorised(
        #[inline(always)]
        move |simd, wave, context, mut watch| {
            let low = wave.row(low);
            let high = if op.is_vector_wide {
                wave.row(high)
            } else {
                &Row::ZERO
            };
            if wave.has_all_lanes()
                && let Some(step) = step_of(simd, low, high, wave.halves())
                && (step != 0 || !plain.is_store)
            {
                let base = wave.uniform_pair(op.base).wrapping_add(op.immediate);
                let first = base.wrapping_add(join(low[0], high[0]));
                if let Some(window) = global_window(
                    context.global,
                    context.is_guarded,
                    first,
                    base_of(&op, wave),
                    plain.is_store,
                ) && plain.make_row(
                    simd,
                    wave,
                    (Space::Global, &window),
                    (data, first, step),
                    context.staging,
                    &mut watch,
                ) {
                    return Ok(());
                }
            }
            other(wave, context, watch)
        },
    )
}

/// `general` does the same, in all cases.
pub(super) fn flat(op: FlatAccess, general: Execute) -> Execute {
    let is_near = op.segment != Segment::Scratch;
    let (Some(plain), Some(vector), true) = (Plain::of(op.transfer), op.vector, is_near) else {
        return general;
    };
    vectorised(
        #[inline(always)]
        move |_, wave, context, mut watch| {
            if wave.exec() != 0 {
                let base = wave.uniform_pair(op.base).wrapping_add(op.immediate);
                let (low, lane) = (wave.vgpr(vector), wave.first_lane());
                let high = match op.is_vector_wide {
                    true => wave.vgpr(vector.plus(1)),
                    false => &Row::ZERO,
                };
                let first = base.wrapping_add(join(low[lane], high[lane]));
                let space = match op.segment == Segment::Flat && first >= SHARED_APERTURE {
                    true => Space::Lds,
                    false => Space::Global,
                };
                let window = match space {
                    Space::Lds => context.lds.window(SHARED_APERTURE, plain.is_store),
                    _ => global_window(
                        context.global,
                        context.is_guarded,
                        first,
                        base_of(&op, wave),
                        plain.is_store,
                    ),
                };
                if let Some(window) = window {
                    let [start_low, start_high] = split(window.start.wrapping_sub(base));
                    let offsets = &mut context.staging.offsets;
                    for half in 0..wave.halves() {
                        let (low, high, mut own) = (low.half(half), high.half(half), [0; HALF]);
                        for lane in 0..HALF {
                            let borrow = u32::from(low[lane] < start_low);
                            let is_far = high[lane].wrapping_sub(borrow) != start_high;
                            own[lane] = low[lane].wrapping_sub(start_low)
                                | (u32::from(is_far) * Window::OUTSIDE);
                        }
                        *offsets.half_mut(half) = own;
                    }
                    if plain.make(wave, (space, &window), context.staging, &mut watch) {
                        return Ok(());
                    }
                }
            }
            general(wave, context, watch)
        },
    )
}

#[inline(always)]
fn moved(offsets: &HalfRow, distance: u32) -> HalfRow {
    let mut moved = *offsets;
    for offset in &mut moved {
        *offset = offset.wrapping_add(distance);
    }
    moved
}

/// Likewise.
pub(super) fn lds(op: &LdsAccess, general: Execute) -> Execute {
    let plain = |&(transfer, offset): &(Transfer, u32)| Some((Plain::of(transfer)?, offset));
    let transfers = op.transfers.iter().map(plain).collect::<Option<Vec<_>>>();
    let (first, offset, second) = match transfers.as_deref() {
        Some(&[(only, offset)]) => (only, offset, None),
        Some(&[(first, offset), (second, other)]) => {
            (first, offset, Some((second, other.wrapping_sub(offset))))
        }
        _ => return general,
    };
    let only_row = RowIndex::of(first.first).filter(|_| first.size == 4 && second.is_none());
    let address = op.address;
    vectorised(
        #[inline(always)]
        move |simd, wave, context, mut watch| {
            if let Some(window) = context.lds.window(0, true) {
                let (staging, place) = (&mut *context.staging, (Space::Lds, &window));
                if let Some(data) = only_row.filter(|_| wave.has_all_lanes())
                    && step_of(simd, wave.vgpr(address), &Row::ZERO, wave.halves()) == Some(4)
                    && let start = u64::from(wave.vgpr(address)[0]) + u64::from(offset)
                    && first.make_row(simd, wave, place, (data, start, 4), staging, &mut watch)
                {
                    return Ok(());
                }
                for half in 0..wave.halves() {
                    *staging.offsets.half_mut(half) = moved(wave.vgpr(address).half(half), offset);
                }
                // The first of two loads may overwrite the address, so the second must not fail.
                let second_fits = match &second {
                    Some((plain, distance)) => {
                        plain.fits(simd, wave, &window, &staging.offsets, *distance)
                    }
                    None => true,
                };
                if second_fits && first.make(wave, place, staging, &mut watch) {
                    if let Some((plain, distance)) = &second {
                        for half in 0..wave.halves() {
                            *staging.offsets.half_mut(half) =
                                moved(staging.offsets.half(half), *distance);
                        }
                        plain.make(wave, place, staging, &mut watch);
                    }
                    return Ok(());
                }
            }
            general(wave, context, watch)
        },
    )
}

/// Likewise.
pub(super) fn scalar(load: ScalarLoad, general: Execute) -> Execute {
    match load.size {
        _ if load.is_buffer => general,
        4 => scalar_of_size::<4, 1>(load, general),
        8 => scalar_of_size::<8, 2>(load, general),
        16 => scalar_of_size::<16, 4>(load, general),
        32 => scalar_of_size::<32, 8>(load, general),
        64 => scalar_of_size::<64, 16>(load, general),
        _ => general,
    }
}

fn scalar_of_size<const SIZE: usize, const WORDS: usize>(
    load: ScalarLoad,
    general: Execute,
) -> Execute {
    Box::new(move |wave, context, watch| {
        let offset = u64::from(wave.uniform(load.offset)).wrapping_add(load.immediate);
        let address = wave.pair(load.base).wrapping_add(offset) & !3;
        let bytes = address..address.wrapping_add(SIZE as u64);
        if watch.as_ref().is_none_or(|it| it.ignores(bytes))
            && let Some(window) = global_window(
                context.global,
                context.is_guarded,
                address,
                Some(wave.pair(load.base)),
                false,
            )
            && let Some(words) = window.read_words::<SIZE, WORDS>(address)
        {
            for (index, word) in words.into_iter().enumerate() {
                wave.set_sgpr(load.to.plus(index), word);
            }
            return Ok(());
        }
        general(wave, context, watch)
    })
}
