//! Loads, stores and atomics.
//!
//! `transfer` moves values between registers and memory, and most other modules form its addresses.
//! `direct` and `plain` are the short way for the usual access. Either way leaves it to `watched` if
//! somebody wants an event.

mod buffer;
mod direct;
mod implicit;
mod plain;
mod scalar;
mod transfer;
mod watched;

use super::context::{Execute, Staging, Style, vectorised};
use crate::decode::{FlatAccess, LdsAccess, Part, Route, Segment, Transfer};
use crate::execute::watcher::reborrow;
use crate::fault::{Cause, Stop};
use crate::lanes::{LANES, for_lanes_around, join, lanes_of, lanes_where};
use crate::target::{PRIVATE_APERTURE, SHARED_APERTURE, Sgpr};
use crate::wave::Wave;
use transfer::{access, complete, prepare};

pub(super) fn compile(route: Route, style: Style) -> Execute {
    let mut transposes = false;
    route.transfers(0, &mut |transfer| {
        transposes |= matches!(transfer, Transfer::Load { format, .. } if matches!(format.part, Part::Transposed(_)));
    });
    let execute = match route {
        Route::Scalar(load) if style == Style::General => scalar::compile(load),
        Route::Scalar(load) => direct::scalar(load, scalar::compile(load)),
        Route::Flat(op) if style == Style::General => flat(op),
        Route::Lds(op) if style == Style::General => lds(op),
        Route::Flat(op) => direct::row_of_words(op, direct::flat(op, flat(op))),
        Route::Lds(op) => direct::lds(&op, lds(op.clone())),
        Route::Buffer(op) => buffer::compile(op),
        Route::Strided(op) => implicit::strided(op),
        Route::IntoLds(load, store) => implicit::into_lds(compile(*load, Style::General), store),
        Route::Block(op) => block(op),
        Route::Counter(op) => implicit::counter(op),
    };
    if transposes {
        on_whole_waves(execute)
    } else {
        execute
    }
}

/// Hardware leaves it undefined what a transposing load gives if only some lanes take part.
fn on_whole_waves(execute: Execute) -> Execute {
    Box::new(move |wave, context, watch| {
        if ![0, wave.size()].contains(&(wave.exec().count_ones() as usize)) {
            let what = "a transposing load that some lanes take no part in".to_owned();
            return Err(Cause::Unsupported { what }.into());
        }
        execute(wave, context, watch)
    })
}

fn block(op: FlatAccess) -> Execute {
    let words: [_; 32] = std::array::from_fn(|index| flat(op.word(index)));
    Box::new(move |wave, context, mut watch| {
        lanes_of(wave.sgpr(Sgpr::M0).into())
            .try_for_each(|index| words[index](wave, context, reborrow(&mut watch)))
    })
}

#[inline(always)]
fn flat_addresses(op: &FlatAccess, wave: &Wave, addresses: &mut [u64; LANES]) {
    let base = wave.uniform_pair(op.base).wrapping_add(op.immediate);
    let Some(vector) = op.vector else {
        return addresses.fill(base);
    };
    let (low, high) = (wave.vgpr(vector), wave.vgpr(vector.plus(1)));
    let high_mask = if op.is_vector_wide { u32::MAX } else { 0 };
    for_lanes_around(
        wave.exec(),
        #[inline(always)]
        |lane| addresses[lane] = base.wrapping_add(join(low[lane], high[lane] & high_mask)),
    );
}

fn flat(op: FlatAccess) -> Execute {
    vectorised(
        #[inline(always)]
        move |_, wave, context, mut watch| {
            if context.is_guarded {
                return Err(Stop::Declined);
            }
            let Staging {
                addresses, data, ..
            } = &mut *context.staging;
            let (exec, transfer) = (wave.exec(), &op.transfer);
            flat_addresses(&op, wave, addresses);
            let (shared, private) = match op.segment {
                Segment::Global => (0, 0),
                Segment::Scratch => (0, exec),
                Segment::Flat => (
                    lanes_where(exec, |lane| addresses[lane] >> 32 == SHARED_APERTURE >> 32),
                    lanes_where(exec, |lane| addresses[lane] >> 32 == PRIVATE_APERTURE >> 32),
                ),
            };
            let global = exec & !shared & !private;
            prepare(transfer, wave, &mut data[0]);
            access(
                transfer,
                context.global,
                context.takes_short_cuts,
                &mut watch,
                global,
                addresses,
                data,
            )?;
            access(
                transfer,
                context.lds,
                context.takes_short_cuts,
                &mut watch,
                shared,
                addresses,
                data,
            )?;
            access(
                transfer,
                &mut wave.scratch,
                context.takes_short_cuts,
                &mut watch,
                private,
                addresses,
                data,
            )?;
            complete(transfer, wave, &mut data[1]);
            Ok(())
        },
    )
}

fn lds(op: LdsAccess) -> Execute {
    vectorised(
        #[inline(always)]
        move |_, wave, context, mut watch| {
            let Staging {
                addresses, data, ..
            } = &mut *context.staging;
            // Copied, because the first of two loads may overwrite it.
            let (base, exec) = (*wave.vgpr(op.address), wave.exec());
            for (transfer, offset) in &op.transfers {
                for_lanes_around(
                    exec,
                    #[inline(always)]
                    |lane| addresses[lane] = base[lane].wrapping_add(*offset).into(),
                );
                prepare(transfer, wave, &mut data[0]);
                access(
                    transfer,
                    context.lds,
                    context.takes_short_cuts,
                    &mut watch,
                    exec,
                    addresses,
                    data,
                )?;
                complete(transfer, wave, &mut data[1]);
            }
            Ok(())
        },
    )
}
