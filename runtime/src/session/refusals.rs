//! The refused launches whose errors the program has yet to read. `crate::refusals` has the rules.

use std::collections::BTreeMap;

use hipsan_host::{Finding, Kind, LaunchShape, demangle};

use super::Session;
use crate::launch_limits::Limits;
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

/// They outlive their threads.
#[derive(Default)]
pub(super) struct Refusals {
    unread: BTreeMap<Key, Unread>,
    last_key: Key,
}

#[derive(Default)]
struct Unread {
    /// Of the latest, which is what the thread's last error should be.
    status: Status,
    /// The first from each place, and how many there were.
    launches: Vec<(Stack, Finding, u64)>,
}

/// Names the refusals of one thread that came without a break.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Key(u64);

/// Whether a launch has no thread, so that no work is lost with it.
fn is_empty(shape: LaunchShape) -> bool {
    shape.grid.contains(&0) || shape.block.contains(&0)
}

impl Session {
    /// What the thread's last error is, unless something has replaced it.
    pub(crate) fn unread_status(&self, key: Key) -> Option<Status> {
        Some(self.refusals.unread.get(&key)?.status)
    }

    pub(crate) fn forgive_refusals(&mut self, key: Key) {
        self.refusals.unread.remove(&key);
    }

    /// `remark` ends each message.
    pub(crate) fn report_refusals_of(&mut self, key: Key, remark: &str) {
        if let Some(unread) = self.refusals.unread.remove(&key) {
            self.report_unread(unread, remark);
        }
    }

    /// `key` is that of the thread's earlier refusals, if it has any.
    pub(crate) fn note_refusal(&mut self, key: Option<Key>, refusal: Refusal) -> Key {
        let key = key.unwrap_or_else(|| {
            self.refusals.last_key.0 += 1;
            self.refusals.last_key
        });
        let mut unread = self.refusals.unread.remove(&key).unwrap_or_default();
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
        self.refusals.unread.insert(key, unread);
        key
    }

    /// For the end of the process.
    pub(super) fn report_refusals(&mut self) {
        for unread in std::mem::take(&mut self.refusals.unread).into_values() {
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
