//! The calls that wait for the device, and what follows any call that has needed it.

use super::limits;
use super::order::{self, Wait, awaiting};
use super::real::LIBRARIES;
use crate::amd::emulator::waiting;
use crate::interpose::interpose;
use crate::ordering::StreamId;
use crate::process::{with_registry, with_session};
use crate::vendor::{SUCCESS, Status, Stream, on_success};

interpose! {
    from LIBRARIES, giving Status;

    fn [hipDeviceSynchronize]() |call| {
        waited(awaiting(Wait::Blocking, order::of_current_device, || waiting(call)))
    };

    fn [hipStreamSynchronize, hipStreamSynchronize_spt, hipStreamQuery, hipStreamQuery_spt](stream: Stream) |call| {
        let awaited = || order::of_stream(order::meant(CALLED, stream));
        waited(awaiting(wait_of(CALLED), awaited, || waiting(call)))
    };

    fn [hipEventSynchronize, hipEventQuery](event: u64) |call| {
        let awaited = || order::with_ordering(|it| it.streams.of_event(event));
        waited(awaiting(wait_of(CALLED), awaited, || waiting(call)))
    };

    /// It fails unless both events have come.
    fn [hipEventElapsedTime](time: u64, start: u64, stop: u64) |call| {
        let awaited = || order::with_ordering(|it| {
            let mut clock = it.streams.of_event(start);
            clock.join(&it.streams.of_event(stop));
            clock
        });
        awaiting(Wait::Query, awaited, call)
    };

    /// HIP's manual leaves it open whether this waits, and its source does.
    fn [hipStreamDestroy](stream: Stream) |call| {
        let awaited = || {
            let (clock, id) = (order::of_stream(stream), order::identify(stream));
            // Another thread may be given the handle as soon as it is free.
            if matches!(id, StreamId::Created { .. }) {
                order::with_ordering(|it| it.streams.destroy(id));
            }
            clock
        };
        awaiting(Wait::Blocking, awaited, || waiting(call))
    };
}

fn wait_of(function: &str) -> Wait {
    if function.contains("Query") {
        Wait::Query
    } else {
        Wait::Blocking
    }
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
