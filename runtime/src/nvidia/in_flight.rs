//! The launches that may still be running, and which of them a finding came from.
//!
//! A PTX kernel can only tell its launch's shape. The finding's own stack gives the kernel, and the
//! launch site is named only if every launch of that kernel and shape in flight came from there.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use hipsan_abi::finding::{Record, shape_token};
use hipsan_host::decode::Program;
use hipsan_host::{Finding, LaunchShape, demangle};

use super::driver::Context;
use super::lifetime;
use crate::process::{lock, with_session};
use crate::session::Session;
use crate::stack::Stack;
use crate::vendor::{SUCCESS, Status};

/// A `cudaStream_t`, with the default stream spelt out.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Stream(pub(super) usize);

impl Stream {
    const LEGACY: Self = Self(1);
    /// Another stream on each thread.
    const PER_THREAD: Self = Self(2);

    /// As the plain entry points read a handle.
    pub(super) fn legacy(handle: usize) -> Self {
        if handle == 0 {
            Self::LEGACY
        } else {
            Self(handle)
        }
    }

    /// As the `_ptsz` entry points do.
    pub(super) fn per_thread(handle: usize) -> Self {
        if handle == 0 {
            Self::PER_THREAD
        } else {
            Self(handle)
        }
    }
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Flight {
    pub(super) context: Context,
    pub(super) stream: Stream,
    /// The symbol, grid and block. `None` stands for any, in a graph that we cannot see into.
    pub(super) kernel: Option<(Arc<str>, [u32; 3], [u32; 3])>,
    pub(super) stack: Stack,
}

#[derive(Default)]
struct Uses {
    /// How many threads are still handing such a launch to the driver.
    starting: usize,
    /// The clock when the last was handed over.
    started: u64,
}

struct Flights {
    clock: u64,
    /// A loop's launches are all one entry.
    all: BTreeMap<Flight, Uses>,
}

static FLIGHTS: Mutex<Flights> = Mutex::new(Flights {
    clock: 0,
    all: BTreeMap::new(),
});

/// Has `launch` start these.
pub(super) fn start(flights: &[Flight], launch: impl FnOnce() -> Status) -> Status {
    for flight in flights {
        let mut known = lock(&FLIGHTS);
        known.all.entry(flight.clone()).or_default().starting += 1;
    }
    let status = launch();
    let mut known = lock(&FLIGHTS);
    known.clock += 1;
    let now = known.clock;
    for flight in flights {
        if let Some(uses) = known.all.get_mut(flight) {
            uses.starting -= 1;
            uses.started = now;
        }
    }
    status
}

/// Has `wait` wait for a stream, or for the whole context, and forgets the launches that it ends.
pub(super) fn wait(stream: Option<Stream>, wait: impl FnOnce() -> Status) -> Status {
    let before = lock(&FLIGHTS).clock;
    let status = lifetime::observe(wait());
    if status != SUCCESS || stream == Some(Stream::PER_THREAD) || lock(&FLIGHTS).all.is_empty() {
        return status;
    }
    with_session(|session| session.drain(false));
    let context = Context::current();
    lock(&FLIGHTS).all.retain(|flight, uses| {
        let waited_for =
            Some(flight.context) == context && stream.is_none_or(|stream| stream == flight.stream);
        !waited_for || uses.starting > 0 || uses.started > before
    });
    status
}

pub(super) fn forget() {
    lock(&FLIGHTS).all.retain(|_, uses| uses.starting > 0);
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
    let known = lock(&FLIGHTS);
    let possible = known.all.keys().filter(|flight| {
        flight.kernel.as_ref().is_none_or(|(kernel, grid, block)| {
            **kernel == **symbol && shape_token(*grid, *block) == record.launch
        })
    });
    let possible: Vec<_> = possible.collect();
    let certain = possible.iter().find_map(|flight| flight.kernel.as_ref());
    finding.launch = certain.map(|&(_, grid, block)| LaunchShape { grid, block });
    if let [first, rest @ ..] = possible.as_slice()
        && rest.iter().all(|other| other.stack == first.stack)
    {
        finding.launched = session.frames(&first.stack);
    }
}
