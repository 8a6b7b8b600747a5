//! The launches that may still be running, and which of them a finding came from.
//!
//! A PTX kernel can only tell its launch's shape. The finding's own stack gives the kernel, and the
//! launch site is named only if every launch of that kernel and shape in flight came from there.

use hipsan_abi::finding::{Record, shape_token};
use hipsan_host::decode::Program;
use hipsan_host::{Finding, LaunchShape, demangle};

use super::errors::observe;
use crate::cuda::{Context, Stream};
use crate::directory::Reader;
use crate::process::{with_registry, with_session};
use crate::registry::nvidia::Flight;
use crate::session::Session;
use crate::vendor::{SUCCESS, Status};

/// Call it once for each launch, before its answers are filed.
pub(super) fn next_reader(context: Context, stream: Stream) -> Reader<'static> {
    Reader {
        turn: with_registry(|it| it.nvidia.flights.next_turn(context, stream)),
        may_be_running: &|turn| with_registry(|it| it.nvidia.flights.may_be_running(turn)),
    }
}

/// Has `launch` start these.
pub(super) fn start(flights: &[Flight], launch: impl FnOnce() -> Status) -> Status {
    with_registry(|it| it.nvidia.flights.starting(flights));
    let status = launch();
    with_registry(|it| it.nvidia.flights.started(flights));
    status
}

/// Has `wait` wait for a stream, or for the whole context, and forgets the launches that it ends.
pub(super) fn wait(stream: Option<Stream>, wait: impl FnOnce() -> Status) -> Status {
    let since = with_registry(|it| it.nvidia.flights.clock);
    let status = observe(wait());
    if status != SUCCESS
        || stream == Some(Stream::PER_THREAD)
        || with_registry(|it| it.nvidia.flights.iter().next().is_none())
    {
        return status;
    }
    with_session(|session| session.drain(false));
    let context = Context::current();
    let was_waited_for = |flight: &Flight| {
        Some(flight.context) == context && stream.is_none_or(|stream| stream == flight.stream)
    };
    with_registry(|it| it.nvidia.flights.land(since, was_waited_for));
    status
}

/// Adds what is certain about the launch to `finding`.
pub(super) fn identify(session: &Session, record: &Record, finding: &mut Finding) {
    // The outermost frame is not the kernel's if the calls went through unchecked code.
    let kernels = session.module(record.module).map(|info| &info.kernels);
    let mut symbols = kernels.into_iter().flatten().map(|kernel| &kernel.symbol);
    let is_outermost = |symbol: &&String| finding.kernel == Some(demangle(symbol));
    let Some(symbol) = symbols.find(is_outermost) else {
        finding.kernel = None;
        return;
    };
    let is_possible = |flight: &&Flight| {
        flight.kernel.as_ref().is_none_or(|(kernel, grid, block)| {
            **kernel == **symbol && shape_token(*grid, *block) == record.launch
        })
    };
    let possible: Vec<_> = with_registry(|it| {
        it.nvidia
            .flights
            .iter()
            .filter(is_possible)
            .cloned()
            .collect()
    });
    let certain = possible.iter().find_map(|flight| flight.kernel.as_ref());
    finding.launch = certain.map(|&(_, grid, block)| LaunchShape { grid, block });
    if let [first, rest @ ..] = possible.as_slice()
        && rest
            .iter()
            .all(|other| session.is_same_call(&other.stack, &first.stack))
    {
        session.name_call(&first.stack, finding);
    }
}
