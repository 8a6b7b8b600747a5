//! Moves values between a wave's vector registers and memory, wherever its lanes point.

use crate::decode::{Part, Transfer, Transposition};
use crate::execute::atomic;
use crate::execute::elements::{element, set_element};
use crate::execute::watcher::{Event, Moved, Watch, Watcher};
use crate::fault::Step;
use crate::lanes::{LANES, Row, for_lanes_around, join, lanes_of};
use crate::memory::{Access, Data, Memory, Window, window};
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
    let event = |access, outgoing| Event {
        space: M::SPACE,
        access,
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
        _ if uses_windows && through_window(transfer, memory, access, outgoing, incoming) => Ok(()),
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
            outcome.is_ok().then_some(incoming),
        );
    }
    outcome
}

/// Says whether the access could be made that way.
#[inline(always)]
fn through_window<M: Memory>(
    transfer: &Transfer,
    memory: &mut M,
    access: Access<'_>,
    outgoing: &Data,
    incoming: &mut Data,
) -> bool {
    let Access {
        lanes,
        addresses,
        size,
    } = access;
    let is_store = matches!(transfer, Transfer::Store { .. });
    if matches!(transfer, Transfer::Atomic { .. }) {
        return false;
    }
    let first = addresses[lanes.trailing_zeros() as usize % LANES];
    let Some(through) = memory.window(first, is_store) else {
        return false;
    };
    let mut offsets = Row::ZERO;
    for_lanes_around(
        lanes,
        #[inline(always)]
        |lane| {
            offsets[lane] = addresses[lane]
                .wrapping_sub(through.start)
                .min(Window::OUTSIDE.into()) as u32
        },
    );
    match is_store {
        true => window::store(&through, &offsets, lanes, size, outgoing),
        false => window::load(&through, &offsets, lanes, size, incoming),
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
