//! The pages that are protected so that the host's accesses to them show, under `--check race`.
//!
//! The emulator uses the same addresses as the host. So pages are closed only while the device has
//! nothing to do, and opened before any call that gives it something.

use std::ops::Range;
use std::sync::Arc;
use std::thread::ThreadId;
use std::time::Duration;

use rustc_hash::FxHashMap;

use crate::objects::PAGE;
use crate::ordering::{Access, Work};
use crate::os::pages::{Allowed, protect, read_bytes};
use crate::stack::Stack;

/// An innocent access to a closed page costs two signals. So many are followed on one page between two
/// calls, and in all. Each call earns a few more.
const STEPS_FOR_PAGE: u32 = 1024;
const STEPS_IN_ALL: u32 = 32 * 1024;
const STEPS_FOR_CALL: u32 = 8;
/// How long a call waits for a device that gets nowhere, the first time and at the least.
const PATIENCE: [Duration; 2] = [Duration::from_secs(1), Duration::from_millis(10)];

/// A copy or fill of one word of the host's memory, which the host may be polling for.
pub(crate) struct Download {
    pub(crate) work: Arc<Work>,
    pub(crate) thread: ThreadId,
    pub(crate) bytes: Range<u64>,
    /// What they held before.
    pub(crate) old: Vec<u8>,
    /// The instruction and the address of each read so far.
    pub(crate) reads: Vec<[u64; 2]>,
    /// The first of them, which is a race unless the host keeps on reading.
    pub(crate) first_read: Option<HostRace>,
}

pub(crate) struct HostRace {
    pub(crate) access: Arc<Access>,
    pub(crate) address: u64,
    pub(crate) writes: bool,
    /// `None` if only a change of the bytes has shown it.
    pub(crate) stack: Option<Stack>,
}

#[derive(Default)]
pub(crate) struct WatchedPages {
    /// Those that allow less come later, and count where two overlap.
    closed: Vec<(Range<u64>, Allowed)>,
    /// The buffers of system calls that are under way, which would fail on a closed page.
    lent: Vec<Range<u64>>,
    /// What was in the bytes that share their pages with other memory, by address.
    copies: Vec<(u64, Vec<u8>)>,
    /// Grows whenever pages are opened.
    pub(crate) openings: u64,
    pub(crate) downloads: Vec<Download>,
    /// How many calls that queue work are under way.
    pub(crate) calls: u32,
    /// The device has been seen idle since the last of them.
    pub(crate) is_device_idle: bool,
    /// The last wait for that was given up.
    pub(crate) is_device_stuck: bool,
    /// How often that has happened at each call.
    waits_given_up: FxHashMap<Stack, u32>,
    steps: u32,
    steps_by_page: FxHashMap<u64, u32>,
}

pub(crate) fn pages_around(bytes: &Range<u64>) -> Range<u64> {
    bytes.start / PAGE * PAGE..bytes.end.saturating_add(PAGE - 1) / PAGE * PAGE
}

pub(crate) fn overlap(a: &Range<u64>, b: &Range<u64>) -> Option<Range<u64>> {
    Some(a.start.max(b.start)..a.end.min(b.end)).filter(|it| !it.is_empty())
}

/// What lies before `hole`, and what lies after it.
fn outside(range: &Range<u64>, hole: &Range<u64>) -> impl Iterator<Item = Range<u64>> + use<> {
    let parts = [
        range.start..range.end.min(hole.start),
        range.start.max(hole.end)..range.end,
    ];
    parts.into_iter().filter(|part| !part.is_empty())
}

impl WatchedPages {
    /// How long this call is to wait for the device.
    pub(crate) fn patience(&self, call: &Stack) -> Duration {
        let [first, least] = PATIENCE;
        let given_up = self.waits_given_up.get(call).copied().unwrap_or(0);
        match self.is_device_stuck {
            true => Duration::ZERO,
            false => least.max(first / (1 << (2 * given_up).min(16))),
        }
    }

    pub(crate) fn give_up_waiting(&mut self, call: Stack) {
        *self.waits_given_up.entry(call).or_default() += 1;
    }

    /// Each is some bytes, the pages that their memory has to itself, and what is to be allowed.
    pub(crate) fn close(&mut self, parts: Vec<(Range<u64>, Range<u64>, Allowed)>) {
        let mut wanted = Vec::new();
        for (bytes, own_pages, allowed) in parts {
            wanted.extend(overlap(&pages_around(&bytes), &own_pages).map(|pages| (pages, allowed)));
            let shared = outside(&bytes, &own_pages);
            self.copies
                .extend(shared.filter_map(|part| Some((part.start, read_bytes(part)?))));
        }
        wanted.sort_unstable_by_key(|(pages, allowed)| (*allowed, pages.start));
        wanted.dedup_by(|next, last| {
            let joins = next.1 == last.1 && next.0.start <= last.0.end;
            last.0.end = if joins {
                last.0.end.max(next.0.end)
            } else {
                last.0.end
            };
            joins
        });
        self.closed = wanted;
        for pages in self.lent.clone() {
            self.leave_out(&pages);
        }
        for (pages, allowed) in &self.closed {
            protect(pages.clone(), *allowed);
        }
    }

    fn leave_out(&mut self, hole: &Range<u64>) {
        let parts = self
            .closed
            .iter()
            .flat_map(|(pages, allowed)| outside(pages, hole).map(|it| (it, *allowed)));
        self.closed = parts.collect();
    }

    /// Gives the addresses of the bytes that were copied, and have changed since.
    pub(crate) fn open_all(&mut self) -> Vec<u64> {
        self.openings += 1;
        self.steps = self.steps.saturating_sub(STEPS_FOR_CALL);
        self.steps_by_page.clear();
        for (pages, _) in self.closed.drain(..) {
            protect(pages, Allowed::Everything);
        }
        let mut changed = Vec::new();
        for (start, old) in self.copies.drain(..) {
            let new = read_bytes(start..start + old.len() as u64).unwrap_or_default();
            let pairs = (start..).zip(old.into_iter().zip(new));
            changed.extend(pairs.filter(|(_, (old, new))| old != new).map(|it| it.0));
        }
        changed
    }

    /// Until all are closed anew.
    pub(crate) fn open(&mut self, pages: &Range<u64>) {
        self.openings += 1;
        for part in self
            .closed
            .iter()
            .filter_map(|(closed, _)| overlap(closed, pages))
        {
            protect(part, Allowed::Everything);
        }
        self.leave_out(pages);
    }

    pub(crate) fn allowed_at(&self, address: u64) -> Allowed {
        let closed = self
            .closed
            .iter()
            .rfind(|(pages, _)| pages.contains(&address));
        closed.map_or(Allowed::Everything, |&(_, allowed)| allowed)
    }

    /// Whether one more innocent access to the page is worth following.
    pub(crate) fn take_step(&mut self, page: u64) -> bool {
        let here = self.steps_by_page.entry(page).or_default();
        let is_affordable = *here < STEPS_FOR_PAGE && self.steps < STEPS_IN_ALL;
        *here += u32::from(is_affordable);
        self.steps += u32::from(is_affordable);
        is_affordable
    }

    pub(crate) fn lend(&mut self, pages: Range<u64>) {
        self.open(&pages);
        self.lent.push(pages);
    }

    pub(crate) fn take_back(&mut self, pages: &Range<u64>) {
        if let Some(index) = self.lent.iter().position(|it| it == pages) {
            self.lent.swap_remove(index);
        }
    }
}
