//! Loads into scalar registers.

use super::buffer::Resource;
use crate::decode::ScalarLoad;
use crate::execute::context::{Context, Execute};
use crate::execute::watcher::{Event, Moved, Watcher};
use crate::fault::{Cause, Step, Stop};
use crate::memory::{Access, GlobalView, Space};
use crate::wave::Wave;

/// The bytes that a watcher is told of at once, which are those of the widest vector load.
const PIECE: usize = 16;

pub(super) fn compile(load: ScalarLoad) -> Execute {
    // Hardware ignores the bits that would misalign it.
    let alignment = !(load.size.min(4) as u64 - 1);
    Box::new(move |wave, context, watch| {
        if context.is_guarded {
            return Err(Stop::Declined);
        }
        let offset = u64::from(wave.uniform(load.offset)).wrapping_add(load.immediate);
        let (base, size) = if load.is_buffer {
            // What lies beyond the resource's size reads as zero.
            let resource = Resource::read(wave, load.base);
            let room = resource.size().saturating_sub(offset) & alignment;
            (resource.base, room.min(load.size as u64) as usize)
        } else {
            (wave.pair(load.base), load.size)
        };
        let (address, mut words) = (base.wrapping_add(offset) & alignment, [0; 16]);
        match watch {
            None => read(context.global, address, size, &mut words)?,
            Some(watcher) => {
                read_watched(&load, wave, context, watcher, (address, size), &mut words)?
            }
        }
        if load.signed {
            let unused = 32 - 8 * load.size;
            words[0] = ((words[0] as i32) << unused >> unused) as u32;
        }
        for (index, &word) in words[..load.size.div_ceil(4)].iter().enumerate() {
            wave.set_sgpr(load.to.plus(index), word);
        }
        Ok(())
    })
}

#[inline(always)]
fn read(
    global: &mut GlobalView<'_>,
    address: u64,
    size: usize,
    words: &mut [u32],
) -> Result<(), Cause> {
    if size >= 4 {
        return global.read_words(address, &mut words[..size / 4]);
    }
    let mut bytes = [0; 4];
    global.read(address, &mut bytes[..size])?;
    words[0] = u32::from_le_bytes(bytes);
    Ok(())
}

/// The load counts as the first enabled lane's.
#[inline(never)]
fn read_watched(
    load: &ScalarLoad,
    wave: &Wave,
    context: &mut Context<'_, '_>,
    watcher: &mut dyn Watcher,
    (address, size): (u64, usize),
    words: &mut [u32],
) -> Step {
    let (lane, [outgoing, incoming]) = (wave.first_lane(), &mut context.staging.data);
    for (done, words) in (0..size).step_by(PIECE).zip(words.chunks_mut(PIECE / 4)) {
        let (address, size) = (address.wrapping_add(done as u64), PIECE.min(size - done));
        context.staging.addresses[lane] = address;
        let event = Event {
            space: Space::Global,
            access: Access {
                lanes: 1 << lane,
                addresses: &context.staging.addresses,
                size,
            },
            shape: None,
            moved: Moved::Scalar(load.to.plus(done / 4)),
            outgoing,
        };
        // Only writes are worth a peek.
        if watcher.access(&event, &mut |_, _| {}) != 0 {
            let outcome = read(context.global, address, size, words);
            for (row, &word) in incoming.iter_mut().zip(&*words) {
                row[lane] = word;
            }
            watcher.accessed(&event, outcome.is_ok().then_some(&incoming[..]));
            outcome?;
        }
    }
    Ok(())
}
