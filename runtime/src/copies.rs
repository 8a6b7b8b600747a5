//! Checks the ranges of the program's copies and fills.
//!
//! The vendor's runtime refuses a range that overruns an allocation, but it takes our red zone for
//! part of the block, and a block in quarantine for a live one.

use std::cell::Cell;

use hipsan_host::{Access, AccessKind, Finding, Space};

use crate::objects::{Kind, Object, ObjectId, Source};
use crate::process::with_session;
use crate::rows::Rows;
use crate::session::Session;
use crate::stack::capture_stack;
use crate::vendor::{INVALID_VALUE, Status};

/// The bytes that one side of a call touches. They may be host memory that the runtime knows nothing of.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Span {
    pub(crate) kind: AccessKind,
    /// The program's pointer, whose object the span is held to.
    root: u64,
    offset: u64,
    pub(crate) rows: Rows,
}

impl Span {
    pub(crate) const NONE: Self = Self::read(0, 0);

    pub(crate) const fn read(root: u64, size: u64) -> Self {
        Self {
            kind: AccessKind::Read,
            root,
            offset: 0,
            rows: Rows::one(size),
        }
    }

    pub(crate) fn write(root: u64, size: u64) -> Self {
        Self {
            kind: AccessKind::Write,
            ..Self::read(root, size)
        }
    }

    /// Repeats the span `count` times, each `pitch` bytes after the last.
    pub(crate) fn repeated(self, count: u64, pitch: u64) -> Self {
        let rows = self.rows.repeated(count, pitch);
        Self { rows, ..self }
    }

    pub(crate) fn start(self) -> u64 {
        self.root.wrapping_add(self.offset)
    }

    /// Starts the span `count` times `pitch` bytes later.
    pub(crate) fn skip(self, count: u64, pitch: u64) -> Self {
        let offset = self.offset.saturating_add(count.saturating_mul(pitch));
        Self { offset, ..self }
    }
}

pub(crate) fn linear(to: u64, from: u64, size: u64) -> [Span; 2] {
    [Span::read(from, size), Span::write(to, size)]
}

/// Each side is an address and a pitch.
pub(crate) fn rows(to: [u64; 2], from: [u64; 2], width: u64, height: u64) -> [Span; 2] {
    [
        Span::read(from[0], width).repeated(height, from[1]),
        Span::write(to[0], width).repeated(height, to[1]),
    ]
}

/// Makes the program's `call` unless it is an error. `is_for_graph` says whether the call only
/// adds a node to a graph.
pub(crate) fn checked(
    spans: &[Span],
    is_for_graph: impl Fn() -> bool,
    call: impl FnOnce() -> Status,
) -> Status {
    let is_exact = |object: &Object| matches!(object.kind, Kind::Block(_) | Kind::Variable { .. });
    let mut errors = find_errors(spans, is_exact);
    // A graph's block is alive again by the time that a node uses it.
    if errors.iter().any(|&(id, _)| is_freed_graph_block(id)) && is_for_graph() {
        errors.retain(|&(id, _)| !is_freed_graph_block(id));
    }
    if errors.is_empty() {
        let status = call();
        if status != INVALID_VALUE {
            with_session(|session| {
                if let [from, _] = spans {
                    let end = from.start().saturating_add(from.rows.length());
                    session.uploads.note(&session.objects, from.start()..end);
                }
                for span in spans {
                    session.backend.note_copy(session, span.root)?;
                }
                // A copy waits for kernels, and the program should not get past their errors.
                session.drain(false)
            });
            return status;
        }
        // A coarse object may be part of something larger, so it counts only if the vendor agrees.
        errors = find_errors(spans, |object| !is_exact(object));
    }
    let stack = capture_stack();
    with_session(|session| {
        session.drain(false)?;
        for (id, span) in errors {
            if let Some(error) = judge(session, id, span) {
                let stack = session.frames(&stack);
                session.report(Finding { stack, ..error });
            }
        }
        Ok(INVALID_VALUE)
    })
}

thread_local! {
    static IGNORES_MARKS: Cell<bool> = const { Cell::new(false) };
}

/// The copies and fills that `call` makes are held to whole allocations.
pub(crate) fn ignoring_marks(call: impl FnOnce()) {
    let before = IGNORES_MARKS.replace(true);
    call();
    IGNORES_MARKS.set(before);
}

fn find_errors(spans: &[Span], counts: impl Fn(&Object) -> bool) -> Vec<(ObjectId, Span)> {
    with_session(|session| {
        let error = |&span: &Span| {
            let id = match IGNORES_MARKS.get() {
                true => session.objects.below_marks(span.root)?,
                false => session.objects.owner(span.root)?,
            };
            let object = session.objects.get(id)?;
            (counts(object) && is_error(object, span)).then_some((id, span))
        };
        Ok(spans.iter().filter_map(error).collect())
    })
}

fn is_freed_graph_block(id: ObjectId) -> bool {
    with_session(|session| {
        let object = session.objects.get(id);
        Ok(
            object
                .is_some_and(|object| object.source() == Some(Source::Graph) && object.is_freed()),
        )
    })
}

fn is_error(object: &Object, span: Span) -> bool {
    let start = (span.root - object.base).saturating_add(span.offset);
    span.rows.length() > 0
        && (object.is_freed() || start.saturating_add(span.rows.length()) > object.size)
}

/// The finding, without its stack, if the span is no legal use of the object that owns its root.
pub(crate) fn judge(session: &Session, id: ObjectId, span: Span) -> Option<Finding> {
    use hipsan_host::Kind::{GlobalBufferOverflow, HeapBufferOverflow, HeapUseAfterFree};
    let object = session.objects.get(id).filter(|o| is_error(o, span))?;
    let address = span.start();
    let described = session.report_of(id, address)?;
    let kind = match described.space {
        _ if object.is_freed() => HeapUseAfterFree,
        Space::Global => GlobalBufferOverflow,
        _ => HeapBufferOverflow,
    };
    let access = Access {
        kind: span.kind,
        size: span.rows.length(),
        address,
    };
    Some(Finding {
        access: Some(access),
        object: Some(described),
        ..Finding::new(kind)
    })
}
