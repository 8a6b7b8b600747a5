//! Moves values between a wave's vector registers and memory, wherever its lanes point.

use super::watched::Windowed;
use crate::decode::{Atomic, Part, Transfer, Transposition};
use crate::execute::atomic;
use crate::execute::elements::{element, set_element};
use crate::execute::watcher::{Event, Moved, Watch, Watcher};
use crate::fault::Step;
use crate::lanes::{LANES, Row, for_lanes_around, join, lanes_of};
use crate::memory::{Access, Data, Memory, Space, Window, shape_of, window};
use crate::simd::vectorised;
use crate::wave::Wave;

/// First step: copies what goes to memory out of the registers.
#[inline(always)]
pub(super) fn prepare(transfer: &Transfer, wave: &Wave, outgoing: &mut Data) {
    match *transfer {
        Transfer::Load { .. } => {}
        Transfer::Store { from, format } => {
            for (index, row) in outgoing[..format.size.div_ceil(4)].iter_mut().enumerate() {
                *row = *wave.vgpr(from.plus(index));
            }
            if format.part == Part::High {
                outgoing[0].update(|value| value >> 16);
            }
        }
        Transfer::Atomic { size, operands, .. } => {
            for (pair, operand) in outgoing.chunks_mut(2).zip(operands) {
                pair[0] = *wave.vgpr(operand);
                pair[1].0 = if size == 8 {
                    wave.vgpr(operand.plus(1)).0
                } else {
                    [0; LANES]
                };
            }
        }
    }
}

/// Second step, once for each kind of memory that some lane points to.
#[inline(always)]
pub(super) fn access<M: Memory>(
    transfer: &Transfer,
    memory: &mut M,
    uses_windows: bool,
    watch: &mut Watch<'_>,
    lanes: u64,
    addresses: &[u64; LANES],
    [outgoing, incoming]: &mut [Data; 2],
) -> Step {
    if lanes == 0 {
        return Ok(());
    }
    let mut access = Access {
        lanes,
        addresses,
        size: transfer.size(),
    };
    let (mut offsets, mut shape) = (Row::ZERO, None);
    let first = addresses[lanes.trailing_zeros() as usize % LANES];
    let is_load = matches!(transfer, Transfer::Load { .. });
    let is_atomic = matches!(transfer, Transfer::Atomic { .. });
    // The commonest atomic. In LDS the host's lock would only cost time.
    let is_sum = M::SPACE == Space::Global
        && matches!(
            transfer,
            Transfer::Atomic {
                atomic: Atomic::Add,
                size: 4,
                ..
            }
        );
    if uses_windows
        && (watch.is_some() || !is_atomic || is_sum)
        && let Some(window) = &memory.window(first, !is_load)
    {
        for_lanes_around(
            lanes,
            #[inline(always)]
            |lane| {
                let offset = addresses[lane].wrapping_sub(window.start);
                offsets[lane] = offset.min(Window::OUTSIDE.into()) as u32;
            },
        );
        let (offsets, size) = (&offsets, access.size);
        let is_made = match watch {
            None if is_sum => {
                window::add_words(window, offsets, lanes, &outgoing[0], &mut incoming[0])
            }
            Some(watcher) => match shape_of(window, offsets, lanes, size) {
                Some(shape) if !is_atomic => {
                    let made = Windowed {
                        transfer,
                        space: M::SPACE,
                        window,
                        shape,
                        addresses,
                        lanes,
                    };
                    make_watched(&made, *watcher, outgoing, incoming);
                    true
                }
                found => {
                    shape = found;
                    false
                }
            },
            None if is_load => window::load(window, offsets, lanes, size, incoming),
            None => window::store(window, offsets, lanes, size, outgoing),
        };
        if is_made {
            return Ok(());
        }
    }
    let event = |access, outgoing| Event {
        space: M::SPACE,
        access,
        shape: shape.as_ref(),
        moved: Moved::Vector(transfer),
        outgoing,
    };
    if let Some(watcher) = watch {
        access.lanes = ask(*watcher, &event(access, outgoing), memory, incoming);
        if access.lanes == 0 {
            return Ok(());
        }
    }
    let outcome = match *transfer {
        Transfer::Load { .. } => memory.load(access, incoming),
        Transfer::Store { .. } => memory.store(access, outgoing),
        Transfer::Atomic { atomic, size, .. } => {
            let change = atomic::change(atomic, size);
            let operand =
                |first: usize, lane: usize| join(outgoing[first][lane], outgoing[first + 1][lane]);
            let change = |lane, old| change(old, operand(0, lane), operand(2, lane));
            memory.update(access, &change, incoming)
        }
    };
    if let Some(watcher) = watch {
        watcher.accessed(
            &event(access, outgoing),
            outcome.is_ok().then_some(&incoming[..]),
        );
    }
    outcome
}

vectorised! {
    fn make_watched(simd, made: &Windowed<'_>, watcher: &mut dyn Watcher, outgoing: &Data, incoming: &mut Data) -> () {
        made.make(simd, watcher, outgoing, incoming);
    }
}

/// Returns the lanes that go ahead, and gives the others zero.
#[inline(never)]
fn ask(
    watcher: &mut dyn Watcher,
    event: &Event<'_>,
    memory: &mut impl Memory,
    incoming: &mut Data,
) -> u64 {
    // If a peek faults, so does the access.
    let lanes = watcher.access(event, &mut |access, data| drop(memory.load(access, data)));
    for lane in lanes_of(event.access.lanes & !lanes) {
        incoming.iter_mut().for_each(|row| row[lane] = 0);
    }
    lanes
}

#[inline(never)]
fn transpose(transposition: Transposition, size: usize, lanes: usize, data: &mut Data) {
    let (loaded, width) = (*data, transposition.width.into());
    for lane in 0..lanes {
        for [bit, from_lane, from_bit] in transposition.sources(size, lane) {
            let value = element(|word| loaded[word][from_lane], from_bit, width);
            set_element(data, lane, bit, width, value);
        }
    }
}

/// Last step: copies what came from memory into the registers.
#[inline(always)]
pub(super) fn complete(transfer: &Transfer, wave: &mut Wave, incoming: &mut Data) {
    let to = match *transfer {
        Transfer::Load { to, format } => {
            if format.signed {
                let unused = 32 - 8 * format.size;
                incoming[0].update(|value| ((value as i32) << unused >> unused) as u32);
            }
            if let Part::Transposed(transposition) = format.part {
                transpose(transposition, format.size, wave.size(), incoming);
            } else if format.part != Part::Whole {
                let shift = if format.part == Part::High { 16 } else { 0 };
                let kept = if format.clears_other_half {
                    0
                } else {
                    !(0xffff << shift)
                };
                for (new, old) in incoming[0].iter_mut().zip(wave.vgpr(to).iter()) {
                    *new = (*new & 0xffff) << shift | old & kept;
                }
            }
            to
        }
        Transfer::Atomic {
            old_to: Some(to), ..
        } => to,
        _ => return,
    };
    let exec = wave.exec();
    for (index, row) in incoming[..transfer.size().div_ceil(4)].iter().enumerate() {
        wave.vgpr_mut(to.plus(index)).blend(row, exec);
    }
}
