//! The checks that need to see every access: `race`, `init` and `sync`, and the search for deadlocks.
//!
//! Each is a [`Checker`](event::Checker), of which every workgroup has its own. An [`Observer`]
//! turns what the workgroup's waves execute into the events of `event`. A workgroup with no check
//! to make has no observer, and runs in a loop that has no hooks.

mod deadlock;
mod event;
mod finding;
mod init;
mod observer;
mod race;
mod sync;

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::{Arc, Mutex};

use hipsan_abi::checks::{Selection, Subject};

pub(crate) use deadlock::{Probe, deadlock};
pub(crate) use event::{Event, Moved};
pub use finding::{Finding, Moment};
pub(crate) use observer::{Note, Observer};

use crate::descriptor::KernelDescriptor;
use crate::dispatch::Dispatch;
use crate::lock;
use crate::memory::AddressSpace;
use crate::side_table::{Hidden, SharedLayout, SideTable};
use finding::Findings;

/// Is given a finding and how often it has occurred since it was last given.
pub type Listener = Box<dyn Fn(&Dispatch, &Finding, u64) + Send + Sync>;

/// What the checks keep from one launch to the next.
pub(crate) struct Checks {
    selection: Selection,
    listener: Listener,
    /// `None` unless `init` is on.
    pub(crate) unwritten: Option<init::Unwritten>,
    sources: init::Sources,
    /// The blocks of the device heap, by address.
    heap: Mutex<BTreeMap<u64, HeapBlock>>,
}

#[derive(Clone, Copy)]
struct HeapBlock {
    size: u64,
    location: u64,
}

impl Checks {
    pub(crate) fn new(selection: Selection, listener: Listener) -> Self {
        Self {
            selection,
            listener,
            unwritten: selection.init.then(init::Unwritten::default),
            sources: init::Sources::default(),
            heap: Mutex::default(),
        }
    }

    pub(crate) fn unmapped(&self, range: &Range<u64>) {
        lock(&self.heap).retain(|address, _| !range.contains(address));
        if let Some(unwritten) = &self.unwritten {
            unwritten.forget(range.start);
        }
    }

    fn global_subject(&self, address: u64) -> Subject {
        match lock(&self.heap).range(..=address).next_back() {
            Some((start, &HeapBlock { size, location })) if address - start < size => {
                let offset = address - start;
                Subject::HeapBlock {
                    size,
                    offset,
                    location,
                }
            }
            _ => Subject::Global { address },
        }
    }
}

/// What the checkers of one launch share.
pub(crate) struct LaunchChecks<'a> {
    checks: &'a Checks,
    dispatch: &'a Dispatch,
    memory: &'a AddressSpace,
    /// Of the kernel's code object.
    table: Arc<SideTable>,
    layout: Arc<SharedLayout>,
    findings: Findings<'a>,
    race: Option<race::Shared>,
}

impl<'a> LaunchChecks<'a> {
    /// `None` if there is nothing to check.
    pub(crate) fn new(
        dispatch: &'a Dispatch,
        descriptor: &KernelDescriptor,
        memory: &'a AddressSpace,
    ) -> Option<Self> {
        let checks = memory.checks()?;
        let table = Arc::clone(memory.code_at(descriptor.entry())?.side_table());
        // Values are followed through HIP's copy kernels, which have nothing else to show.
        if table.is_of_runtime && !checks.selection.init {
            return None;
        }
        if let Some(unwritten) = &checks.unwritten {
            // HIP writes arguments through a pointer, and they may be equal to the fill.
            unwritten.forget(memory.extent_of(dispatch.kernarg).unwrap_or_default().start);
        }
        let looks_for_races = checks.selection.race && !table.is_of_runtime;
        let unshared = || unshared_memory(dispatch, descriptor, memory);
        let dynamic = descriptor.group_segment_size..dispatch.group_segment_size;
        let layout = table.shared_layout(descriptor.entry(), dispatch.kernel_object, dynamic);
        Some(Self {
            checks,
            dispatch,
            memory,
            layout: Arc::new(layout),
            findings: Findings::new(dispatch, &checks.listener),
            race: looks_for_races.then(|| race::Shared::new(dispatch, unshared())),
            table,
        })
    }

    /// Returns how many bytes of shadow global memory has, for races and for undefined values.
    pub(crate) fn finish(&self) -> [u64; 2] {
        self.findings.report_recurrences();
        let race = self.race.as_ref().map(race::Shared::shadow_size);
        let init = self
            .checks
            .unwritten
            .as_ref()
            .map(init::Unwritten::shadow_size);
        [race, init].map(|size| size.unwrap_or(0) as u64)
    }
}

/// Memory in which the program cannot have a race: what the launch is described in, and the buffer
/// of `printf` and `malloc`, whose protocol involves the host.
fn unshared_memory(
    dispatch: &Dispatch,
    descriptor: &KernelDescriptor,
    memory: &AddressSpace,
) -> [Range<u64>; 3] {
    let [arguments, packet] = dispatch.description(descriptor);
    let buffer = hidden_argument(Hidden::HostcallBuffer, dispatch, descriptor, memory);
    let buffer = buffer.and_then(|address| memory.extent_of(address));
    [buffer.unwrap_or_default(), arguments, packet]
}

/// `None` if the kernel does not take it, and its place holds whatever was there before.
fn hidden_argument(
    argument: Hidden,
    dispatch: &Dispatch,
    descriptor: &KernelDescriptor,
    memory: &AddressSpace,
) -> Option<u64> {
    let code = memory.code_at(descriptor.entry())?;
    let offset = code
        .side_table()
        .hidden_argument(descriptor.entry(), argument)?;
    let (mut pointer, at) = ([0; 8], dispatch.kernarg.wrapping_add(offset.into()));
    memory.read(at, &mut pointer).ok()?;
    Some(u64::from_le_bytes(pointer))
}
