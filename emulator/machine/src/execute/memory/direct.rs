//! The short way for a plain load or store that nobody watches: between a window and the registers.

use crate::decode::{FlatAccess, Format, LdsAccess, Part, ScalarLoad, Segment, Transfer};
use crate::execute::context::{Execute, vectorised};
use crate::lanes::{HALF, LANES, Row, join, split};
use crate::memory::{GlobalView, Memory, Window, window};
use crate::target::{SHARED_APERTURE, Vgpr};
use crate::wave::{RowIndex, Wave};

/// A transfer of whole registers, as they are.
#[derive(Clone, Copy)]
struct Plain {
    first: Vgpr,
    size: usize,
    is_store: bool,
}

impl Plain {
    fn of(transfer: Transfer) -> Option<Self> {
        let (first, format, is_store) = match transfer {
            Transfer::Load { to, format } => (to, format, false),
            Transfer::Store { from, format } => (from, format, true),
            Transfer::Atomic { .. } => return None,
        };
        let Format {
            size, signed, part, ..
        } = format;
        (!signed && part == Part::Whole).then_some(Self {
            first,
            size,
            is_store,
        })
    }

    /// Says whether it was made.
    #[inline(always)]
    fn make(self, wave: &mut Wave, through: &Window<'_>, offsets: &Row, lanes: u64) -> bool {
        match wave.vgprs_mut(self.first, self.size.div_ceil(4)) {
            Some(rows) if self.is_store => window::store(through, offsets, lanes, self.size, rows),
            Some(rows) => window::load(through, offsets, lanes, self.size, rows),
            None => false,
        }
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

/// Takes the commonest access of all before `other` does: every lane has a word, next to its neighbour's.
pub(super) fn row_of_words(op: FlatAccess, other: Execute) -> Execute {
    let plain = Plain::of(op.transfer).filter(|it| it.size == 4 && op.segment == Segment::Global);
    let rows = || {
        let low = op.vector?;
        let high = RowIndex::of(low.plus(op.is_vector_wide.into()))?;
        Some((
            RowIndex::of(plain?.first)?,
            RowIndex::of(low)?,
            high,
            plain?.is_store,
        ))
    };
    let Some((data, low, high, is_store)) = rows() else {
        return other;
    };
    let high_mask = if op.is_vector_wide { u32::MAX } else { 0 };
    let steps = Box::new(Row::from_fn(|lane| 4 * lane as u32));
    vectorised(
        #[inline(always)]
        move |simd, wave, context, watch| {
            if watch.is_none() && wave.has_all_lanes() {
                let (low, high) = (wave.row(low), wave.row(high));
                let mut differences = [0; HALF];
                for half in 0..wave.halves() {
                    let (lows, highs, steps) = (low.half(half), high.half(half), steps.half(half));
                    for lane in 0..HALF {
                        differences[lane] |= lows[lane].wrapping_sub(steps[lane]) ^ low[0]
                            | (highs[lane] ^ high[0]) & high_mask;
                    }
                }
                let base = wave.uniform_pair(op.base).wrapping_add(op.immediate);
                let first = base.wrapping_add(join(low[0], high[0] & high_mask));
                let halves = wave.halves();
                if simd.passing(|lane| differences[lane] != 0) == 0
                    && low[0].checked_add(4 * LANES as u32).is_some()
                    && let Some(window) = global_window(
                        context.global,
                        context.is_guarded,
                        first,
                        base_of(&op, wave),
                        is_store,
                    )
                    && window.move_words(first, wave.row_mut(data), halves, is_store)
                {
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
        move |_, wave, context, watch| {
            let lanes = wave.exec();
            if watch.is_none() && lanes != 0 {
                let base = wave.uniform_pair(op.base).wrapping_add(op.immediate);
                let (low, lane) = (wave.vgpr(vector), wave.first_lane());
                let high = match op.is_vector_wide {
                    true => wave.vgpr(vector.plus(1)),
                    false => &Row::ZERO,
                };
                let first = base.wrapping_add(join(low[lane], high[lane]));
                let window = match op.segment == Segment::Flat && first >= SHARED_APERTURE {
                    true => context.lds.window(SHARED_APERTURE, plain.is_store),
                    false => global_window(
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
                    if plain.make(wave, &window, offsets, lanes) {
                        return Ok(());
                    }
                }
            }
            general(wave, context, watch)
        },
    )
}

/// Likewise.
pub(super) fn lds(op: &LdsAccess, general: Execute) -> Execute {
    let plain = |&(transfer, offset): &(Transfer, u32)| Some((Plain::of(transfer)?, offset));
    let Some(transfers) = op.transfers.iter().map(plain).collect::<Option<Box<[_]>>>() else {
        return general;
    };
    let address = op.address;
    vectorised(
        #[inline(always)]
        move |_, wave, context, watch| {
            if let Some(window) = context.lds.window(0, true).filter(|_| watch.is_none()) {
                let (lanes, offsets) = (wave.exec(), &mut context.staging.offsets);
                let mut added = 0;
                for half in 0..wave.halves() {
                    *offsets.half_mut(half) = *wave.vgpr(address).half(half);
                }
                let mut made = 0;
                for &(plain, offset) in &transfers {
                    for half in 0..wave.halves() {
                        for own in offsets.half_mut(half) {
                            *own = own.wrapping_add(offset.wrapping_sub(added));
                        }
                    }
                    added = offset;
                    if !plain.make(wave, &window, offsets, lanes) {
                        break;
                    }
                    made += 1;
                }
                if made == transfers.len() {
                    return Ok(());
                }
                // The first of two loads may have overwritten the address. To make it again does no harm.
                offsets.update(|own| own.wrapping_sub(added));
                wave.vgpr_mut(address).blend(offsets, lanes);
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
        if watch.is_none()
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
