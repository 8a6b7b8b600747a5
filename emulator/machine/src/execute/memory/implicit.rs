//! Accesses whose addresses come from no vector register.

use super::transfer::{access, complete, prepare};
use crate::decode::{Counter, StridedAccess};
use crate::execute::context::{Context, Execute, Staging};
use crate::execute::watcher::{Watch, reborrow};
use crate::fault::{Cause, Step};
use crate::lanes::{LANES, Row};
use crate::target::Sgpr;
use crate::wave::Wave;

pub(super) fn strided(op: StridedAccess) -> Execute {
    Box::new(move |wave, context, watch| {
        prepare(&op.transfer, wave, &mut context.staging.data[0]);
        access_strided(&op, wave, context, watch)?;
        complete(&op.transfer, wave, &mut context.staging.data[1]);
        Ok(())
    })
}

/// A lane that `load` leaves out, by a buffer's range or by a veto, stores zero.
pub(super) fn into_lds(load: Execute, store: StridedAccess) -> Execute {
    Box::new(move |wave, context, mut watch| {
        load(wave, context, reborrow(&mut watch))?;
        let [outgoing, incoming] = &mut context.staging.data;
        *outgoing = *incoming;
        access_strided(&store, wave, context, watch)
    })
}

fn access_strided(
    op: &StridedAccess,
    wave: &Wave,
    context: &mut Context<'_, '_>,
    mut watch: Watch<'_>,
) -> Step {
    let Staging {
        addresses, data, ..
    } = &mut *context.staging;
    let (exec, transfer) = (wave.exec(), &op.transfer);
    let base = (wave.uniform_pair(op.base) & op.mask).wrapping_add(op.immediate);
    *addresses = std::array::from_fn(|lane| base.wrapping_add(lane as u64 * op.stride));
    match op.is_lds {
        true => access(
            transfer,
            context.lds,
            context.takes_short_cuts,
            &mut watch,
            exec,
            addresses,
            data,
        ),
        false => access(
            transfer,
            context.global,
            context.takes_short_cuts,
            &mut watch,
            exec,
            addresses,
            data,
        ),
    }
}

/// The access counts as the first enabled lane's.
pub(super) fn counter(op: Counter) -> Execute {
    Box::new(move |wave, context, mut watch| {
        // LLVM has the counter's address there, and the manuals differ on whether it counts.
        if wave.sgpr(Sgpr::M0) != 0 {
            let what = "`ds_append` or `ds_consume` with an address in M0".to_owned();
            return Err(Cause::Unsupported { what }.into());
        }
        let Staging {
            addresses, data, ..
        } = &mut *context.staging;
        let (exec, lane) = (wave.exec(), wave.first_lane());
        addresses[lane] = op.address.into();
        data[0] = [Row::ZERO; 4];
        data[0][0][lane] = exec.count_ones();
        access(
            &op.transfer,
            context.lds,
            context.takes_short_cuts,
            &mut watch,
            exec & 1 << lane,
            addresses,
            data,
        )?;
        data[1][0] = Row([data[1][0][lane]; LANES]);
        complete(&op.transfer, wave, &mut data[1]);
        Ok(())
    })
}
