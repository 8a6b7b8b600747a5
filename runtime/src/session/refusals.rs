//! `launch-failure`: launches that the vendor refused, and whose errors the program never read.
//!
//! A `<<<>>>` launch returns nothing, and leaves its error as its thread's last one. So a refusal
//! is only noted. It is forgotten if the program is given that error, and reported once something
//! else has taken the error's place, or when the process ends. One answer covers all the refusals
//! that came before it without a break, since a program may ask once for several launches.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use hipsan_host::{Finding, Kind, LaunchShape, demangle};

use super::Session;
use crate::launch_limits::Limits;
use crate::process::with_session;
use crate::stack::Stack;
use crate::vendor::Status;

/// A refused launch whose status the program was not handed.
pub(crate) struct Refusal {
    pub(crate) status: Status,
    /// The vendor's name for the status.
    pub(crate) error: String,
    pub(crate) symbol: Option<String>,
    pub(crate) shape: LaunchShape,
    pub(crate) dynamic_shared: u64,
    pub(crate) limits: Limits,
    pub(crate) stack: Stack,
}

thread_local! {
    /// The key of the thread's refusals, if it has any.
    static KEY: Cell<Option<u64>> = const { Cell::new(None) };
}

/// By thread. They outlive their threads.
#[derive(Default)]
pub(super) struct Refusals(BTreeMap<u64, Unread>);

#[derive(Default)]
struct Unread {
    /// Of the latest, which is what the thread's last error should be.
    status: Status,
    /// The first from each place, and how many there were.
    launches: Vec<(Stack, Finding, u64)>,
}

/// Whether a launch has no thread, so that no work is lost with it.
pub(crate) fn is_empty(shape: LaunchShape) -> bool {
    shape.grid.contains(&0) || shape.block.contains(&0)
}

/// Call it on the thread that made the launch.
pub(crate) fn note(refusal: Refusal) {
    static NEXT_KEY: AtomicU64 = AtomicU64::new(0);
    let key = KEY.get().unwrap_or_else(|| NEXT_KEY.fetch_add(1, Relaxed));
    KEY.set(Some(key));
    with_session(|session| {
        session.note_refusal(key, refusal);
        Ok(())
    });
}

/// The program has asked for its thread's last error, and is given `status`.
pub(crate) fn answered(status: Status) {
    if let Some(key) = KEY.get() {
        forgive_if(status);
        report_replaced(key);
    }
}

/// The same for a question whose other answers do not mean that the last error is gone.
pub(crate) fn forgive_if(status: Status) {
    if let Some(key) = KEY.get().filter(|&key| is_expected(key, status)) {
        KEY.set(None);
        with_session(|session| Ok(session.refusals.0.remove(&key)));
    }
}

/// Call it before a launch. `peek` gives the thread's last error, and leaves it in place.
pub(crate) fn report_if_replaced(peek: impl FnOnce() -> Status) {
    if let Some(key) = KEY.get().filter(|&key| !is_expected(key, peek())) {
        report_replaced(key);
    }
}

fn is_expected(key: u64, status: Status) -> bool {
    with_session(|session| {
        Ok(session
            .refusals
            .0
            .get(&key)
            .is_some_and(|it| it.status == status))
    })
}

fn report_replaced(key: u64) {
    KEY.set(None);
    with_session(|session| {
        if let Some(unread) = session.refusals.0.remove(&key) {
            session.report_unread(unread, "; a later call replaced the error");
        }
        Ok(())
    });
}

impl Session {
    /// Whether the function that called the vendor has `name` in its own.
    pub(crate) fn is_called_by(&self, stack: &Stack, name: &str) -> bool {
        let function = self.symbols.caller(stack).and_then(|frame| frame.function);
        function.is_some_and(|function| function.contains(name))
    }

    fn note_refusal(&mut self, key: u64, refusal: Refusal) {
        let mut unread = self.refusals.0.remove(&key).unwrap_or_default();
        unread.status = refusal.status;
        let kernel = refusal.symbol.as_deref().map(demangle);
        let mut earlier = unread.launches.iter_mut();
        let same =
            earlier.find(|(stack, first, _)| *stack == refusal.stack && first.kernel == kernel);
        if is_empty(refusal.shape) {
            self.reporter.count_empty_launch();
        } else if let Some((.., count)) = same {
            *count += 1;
        } else {
            let message = match refusal
                .limits
                .broken_by(refusal.shape, refusal.dynamic_shared)
            {
                Some(limit) => format!("{limit} ({})", refusal.error),
                None => format!("the launch failed with {}", refusal.error),
            };
            let finding = Finding {
                kernel,
                message: Some(message),
                // Now, since the library that made the launch may be unloaded.
                stack: self.frames(&refusal.stack),
                launch: Some(refusal.shape),
                ..Finding::new(Kind::LaunchFailure)
            };
            unread.launches.push((refusal.stack, finding, 1));
        }
        self.refusals.0.insert(key, unread);
    }

    /// For the end of the process.
    pub(super) fn report_refusals(&mut self) {
        for unread in std::mem::take(&mut self.refusals.0).into_values() {
            self.report_unread(unread, "");
        }
    }

    fn report_unread(&mut self, unread: Unread, remark: &str) {
        for (_, mut finding, count) in unread.launches {
            finding.message.get_or_insert_default().push_str(remark);
            let id = self.reporter.report(finding);
            self.reporter.add_count(id, count);
        }
    }
}
