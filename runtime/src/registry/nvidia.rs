//! The registry's part for CUDA.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::sync::Arc;
use std::thread::{self, ThreadId};

use rustc_hash::FxHashMap;

use crate::cuda::{Context, Dispatch, Function, Stream};
use crate::directory::Turn;
use crate::launches::Kernel;
use crate::stack::Stack;

/// The driver holds up a thread before a stream has so many launches waiting. It is four times the usual
/// limit, as `CUDA_SCALE_LAUNCH_QUEUES` can make it, and as much again to be safe.
const MOST_QUEUED: u64 = 8192;

#[derive(Default)]
pub(crate) struct Nvidia {
    /// The process in which our exit handler is waiting to run.
    pub(crate) exit_handler_in: Option<u32>,
    /// Those that kernels have been launched in.
    pub(crate) contexts: BTreeSet<Context>,
    pub(crate) with_grown_stack: BTreeSet<Context>,
    pub(crate) functions: BTreeMap<Function, Loaded>,
    /// The number of each bound module, by the address of its state.
    pub(crate) modules: BTreeMap<u64, u32>,
    /// The kernel nodes of each executable graph.
    pub(crate) graphs: BTreeMap<usize, Vec<GraphNode>>,
    pub(crate) flights: Flights,
    pub(crate) address_space: Option<AddressSpace>,
    /// Where the unseen allocations that the program has used ended. Some have been freed since.
    pub(crate) unseen_ends: BTreeSet<u64>,
}

#[derive(Clone)]
pub(crate) struct Loaded {
    pub(crate) kernel: Kernel,
    pub(crate) context: Context,
    /// It may recurse, and then the context's limit is the size of its stack.
    pub(crate) makes_calls: bool,
}

pub(crate) struct AddressSpace {
    pub(crate) statm: File,
    /// Its size when its mappings were last read.
    pub(crate) pages: Vec<u8>,
    /// Those that are objects.
    pub(crate) zones: BTreeSet<u64>,
}

/// A launch that may still be running.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Flight {
    pub(crate) context: Context,
    pub(crate) stream: Stream,
    /// The symbol, grid and block. `None` stands for any, in a graph that we cannot see into.
    pub(crate) kernel: Option<(Arc<str>, [u32; 3], [u32; 3])>,
    pub(crate) stack: Stack,
}

#[derive(Default)]
pub(crate) struct Flights {
    /// How many calls have handed launches to the driver.
    pub(crate) clock: u64,
    /// A loop's launches are all one entry.
    all: BTreeMap<Flight, Uses>,
    /// Each stream, and how many launches it has had.
    streams: Vec<(Context, Stream, u64)>,
    /// Their places in that list. The thread counts only for its own default stream.
    places: FxHashMap<(Context, Stream, Option<ThreadId>), usize>,
}

#[derive(Default)]
struct Uses {
    /// How many threads are still handing such a launch to the driver.
    starting: usize,
    /// The clock when the last was handed over.
    started: u64,
}

impl Flights {
    pub(crate) fn iter(&self) -> impl Iterator<Item = &Flight> {
        self.all.keys()
    }

    /// For a launch that is about to be made.
    pub(crate) fn next_turn(&mut self, context: Context, stream: Stream) -> Turn {
        let thread = (stream == Stream::PER_THREAD).then(|| thread::current().id());
        let place = *self
            .places
            .entry((context, stream, thread))
            .or_insert_with(|| {
                self.streams.push((context, stream, 0));
                self.streams.len() - 1
            });
        let (_, _, launches) = &mut self.streams[place];
        *launches += 1;
        Turn {
            stream: place,
            number: *launches,
        }
    }

    pub(crate) fn may_be_running(&self, turn: Turn) -> bool {
        self.streams
            .get(turn.stream)
            .is_some_and(|&(context, stream, launches)| {
                launches < turn.number + MOST_QUEUED
                    && self
                        .iter()
                        .any(|it| (it.context, it.stream) == (context, stream))
            })
    }

    pub(crate) fn starting(&mut self, flights: &[Flight]) {
        for flight in flights {
            self.all.entry(flight.clone()).or_default().starting += 1;
        }
    }

    pub(crate) fn started(&mut self, flights: &[Flight]) {
        self.clock += 1;
        for flight in flights {
            if let Some(uses) = self.all.get_mut(flight) {
                uses.starting -= 1;
                uses.started = self.clock;
            }
        }
    }

    /// Forgets those that were waited for, by a wait that began when the clock showed `since`.
    pub(crate) fn land(&mut self, since: u64, was_waited_for: impl Fn(&Flight) -> bool) {
        self.all.retain(|flight, uses| {
            !was_waited_for(flight) || uses.starting > 0 || uses.started > since
        });
    }
}

/// A kernel in an executable graph.
#[derive(Clone)]
pub(crate) struct GraphNode {
    pub(crate) handle: usize,
    pub(crate) dispatch: Dispatch,
    /// As the kernel's parameters lay them out, if they are known.
    pub(crate) arguments: Option<Arc<[u8]>>,
    pub(crate) is_enabled: bool,
}

impl GraphNode {
    /// In place of what has changed in a way that is not followed.
    pub(crate) const UNKNOWN: Self = Self {
        handle: 0,
        dispatch: Dispatch::UNKNOWN,
        arguments: None,
        is_enabled: true,
    };
}
