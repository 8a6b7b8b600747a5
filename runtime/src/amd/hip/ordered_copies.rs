//! Where copies and fills stand in the order of work, and which of them the host waits for.
//!
//! | Call | The host waits |
//! |---|---|
//! | Any copy to or from pageable memory | Yes |
//! | `hipMemcpyPeer`, and any other call with `Async` in its name | No |
//! | A linear copy within one device's allocations | No |
//! | A fill from the start of a coarse-grained device allocation | No |
//! | The rest | Yes |
//!
//! That is what `ihipMemcpy` and `ihipMemset` do in AMD's source. Where it depends on more, a call counts
//! as waiting.

use std::sync::Arc;

use hipsan_host::{AccessKind, Space};

use super::order::{self, queueing};
use super::real;
use crate::amd::races::host;
use crate::copies::Span;
use crate::objects::{Kind, Layer};
use crate::ordering::graphs::{Action, Graphs};
use crate::ordering::{CallId, Clock, Effect, Maker, StreamId, Task, Touch, Usage, WORD, Work};
use crate::process::{with_registry, with_session};
use crate::session::Session;
use crate::stack::{Stack, capture_stack};
use crate::vendor::{SUCCESS, Status, Stream, on_success};

/// One call of the program's.
pub(super) struct Transfer<'a> {
    pub(super) name: &'static str,
    pub(super) spans: &'a [Span],
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Memory {
    Pageable,
    /// Pinned, managed or registered.
    Host,
    Allocation {
        device: i32,
    },
    Other,
}

fn memory_at(session: &Session, address: u64) -> Memory {
    let object = session
        .objects
        .below_marks(address)
        .and_then(|id| session.objects.get(id));
    match object.map(|it| &it.kind) {
        _ if session
            .ordering
            .exposure
            .memory_at(&session.objects, address)
            .is_some() =>
        {
            Memory::Host
        }
        None | Some(Kind::Pinned) => Memory::Pageable,
        Some(Kind::Block(block)) if block.space == Space::Device => Memory::Allocation {
            device: block.device,
        },
        Some(_) => Memory::Other,
    }
}

impl Transfer<'_> {
    fn sides(&self) -> impl Iterator<Item = &Span> {
        self.spans.iter().filter(|span| span.rows.length() > 0)
    }

    fn usage(&self, span: &Span) -> Usage {
        let is_value = self.name.starts_with("hipStream");
        match (span.kind == AccessKind::Read, span.rows.length() <= WORD) {
            (true, _) if is_value => Usage::Poll,
            (false, _) if is_value => Usage::Raise,
            (true, true) => Usage::ReadWord,
            (true, false) => Usage::Read,
            (false, true) => Usage::WriteWord,
            (false, false) => Usage::Write,
        }
    }

    /// Pageable memory is left out, since nothing says when it is freed.
    fn task(&self, session: &Session, stack: Stack) -> Task {
        let known = self
            .sides()
            .filter(|it| memory_at(session, it.start()) != Memory::Pageable);
        let touches = known.map(|span| Touch {
            usage: self.usage(span),
            start: span.start(),
            rows: span.rows,
        });
        Task {
            maker: Maker::Call {
                name: self.name,
                stack,
            },
            effect: Effect::Touches(touches.collect()),
        }
    }

    fn is_asynchronous(&self) -> bool {
        self.name.contains("Async") || self.name.starts_with("hipStream")
    }

    fn is_waited_for(&self, session: &Session, memories: &[Memory]) -> bool {
        let sides = Vec::from_iter(self.sides());
        match (memories, &sides[..]) {
            _ if memories.contains(&Memory::Pageable) => true,
            _ if self.is_asynchronous() || self.name == "hipMemcpyPeer" => false,
            ([from @ Memory::Allocation { .. }, to], _) => {
                from != to || self.name.contains("2D") || self.name.contains("3D")
            }
            ([Memory::Allocation { .. }], [span]) if self.name.starts_with("hipMemset") => {
                let block = session.objects.at(Layer::Exact, span.start());
                block.is_none_or(|(_, it)| it.base != span.start())
                    || with_registry(|it| it.amd.fine_grained.contains(&span.start()))
            }
            _ => true,
        }
    }

    /// Makes a call that queues it.
    pub(super) fn queue(&self, stream: Stream, call: impl FnOnce() -> Status) -> Status {
        if !order::is_on() {
            return call();
        }
        let Some(stream) = order::running(stream) else {
            // An empty copy adds no node.
            let node = || self.sides().next().map_or(0, |_| captured_node(stream));
            return on_success(call(), || self.keep_for(node()));
        };
        let stack = capture_stack();
        let prepare = |session: &mut Session| {
            let memories = Vec::from_iter(self.sides().map(|it| memory_at(session, it.start())));
            let task = self.task(session, stack);
            (memories, host::old_words(session, task.words()), task)
        };
        queueing(prepare, call, |session, id, (memories, words, task)| {
            let work = self.enter(session, id, stream, &memories, task);
            if self.is_waited_for(session, &memories) {
                host::waited(session, &work.clock, false);
                return false;
            }
            for (start, old) in words {
                host::add_download(session, &work, start, old);
            }
            memories.contains(&Memory::Host)
        })
    }

    /// A call with no stream also takes its turn on the null stream of each device whose memory it uses.
    fn enter(
        &self,
        session: &mut Session,
        id: CallId,
        stream: StreamId,
        memories: &[Memory],
        task: Task,
    ) -> Arc<Work> {
        let own = session.ordering.streams.identity(stream).device;
        let others = memories.iter().filter_map(|memory| match *memory {
            Memory::Allocation { device } if device != own && !self.is_asynchronous() => {
                Some(StreamId::Null { device })
            }
            _ => None,
        });
        let (streams, mut before) = (&mut session.ordering.streams, Clock::default());
        others
            .clone()
            .for_each(|other| before.join(&streams.next_on(other)));
        streams.advance(stream, &before);
        let work = session.ordering.queue(id, stream, task);
        for other in others {
            session.ordering.streams.advance(other, &work.clock);
        }
        work
    }

    /// It is what this node of a graph does from now on.
    pub(super) fn keep_for(&self, node: u64) {
        self.with_task(|graphs, task| drop(graphs.copies.insert(node, task)));
    }

    /// The same in one executable graph. A call with no spans has changed another kind of node.
    pub(super) fn change_in(&self, runnable: u64, node: u64) {
        self.with_task(|graphs, task| {
            let Some(plan) = graphs.plans.get_mut(&runnable) else {
                return;
            };
            match plan.node(node).filter(|_| self.sides().next().is_some()) {
                Some(node) => node.action = Action::Task(task),
                None => plan.forget_parameters(),
            }
        });
    }

    fn with_task(&self, work: impl FnOnce(&mut Graphs, Task)) {
        if order::is_on() {
            let stack = capture_stack();
            with_session(|session| {
                let task = self.task(session, stack);
                work(&mut session.ordering.graphs, task);
                Ok(())
            });
        }
    }
}

/// The last that was captured on the stream, or zero.
#[allow(unsafe_code, reason = "calls HIP")]
fn captured_node(stream: Stream) -> u64 {
    let (mut state, mut id, mut graph, mut last, mut count) = (0, 0, 0, std::ptr::null(), 0);
    // SAFETY: each result has a place, and HIP keeps the array until the stream's next call.
    unsafe {
        let status = real::hipStreamGetCaptureInfo_v2(
            stream, &mut state, &mut id, &mut graph, &mut last, &mut count,
        );
        if status == SUCCESS && count == 1 {
            *last
        } else {
            0
        }
    }
}
