//! The calls that wait for the device, and what follows any call that has needed it.

use super::limits;
use super::real::LIBRARIES;
use crate::amd::emulator::waiting;
use crate::interpose::interpose;
use crate::process::{with_registry, with_session};
use crate::vendor::{SUCCESS, Status, Stream, on_success};

interpose! {
    from LIBRARIES, giving Status;

    fn [hipDeviceSynchronize]() |call| waited(waiting(call));

    fn [hipStreamSynchronize, hipStreamSynchronize_spt, hipEventSynchronize,
        hipStreamQuery, hipStreamQuery_spt, hipEventQuery](handle: u64) |call| waited(waiting(call));

    fn [hipStreamDestroy](stream: Stream) |call| waiting(call);
}

/// For a call that cannot succeed before HIP has started HSA. If HIP has got there without passing
/// us, no code object is bound, and the run would pass in silence.
pub(super) fn through_hsa(status: Status) -> Status {
    on_success(status, || {
        if !with_registry(|it| it.amd.has_started) {
            with_session::<()>(|_| {
                anyhow::bail!(
                    "HIP calls HSA without passing hipsan, so no kernel can be checked; load hipsan's \
                     runtime before libhsa-runtime64, and use a HIP that links that library dynamically"
                )
            });
        }
        limits::raise_stack_once();
    })
}

/// The program has waited for kernels, and should not get past their errors before the reports.
pub(super) fn waited(status: Status) -> Status {
    with_session(|session| session.drain(false));
    if status == SUCCESS {
        with_registry(|it| it.amd.pools.waited());
    }
    through_hsa(status)
}
