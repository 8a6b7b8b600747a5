//! Copies, which the host's processor does in place of a DMA engine.

use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::thread;
use std::time::Instant;

use hipsan_machine::copy_words;

use super::Resources;
use super::activity::Activity;
use super::seniority::Seniority;
use crate::client;
use crate::signals::Signal;
use crate::status::{Outcome, Status};
use crate::topology::Agent;

/// A run of bytes to copy.
#[derive(Clone, Copy)]
pub(crate) struct Transfer {
    to: u64,
    from: u64,
    size: u64,
}

#[allow(unsafe_code, reason = "copies between the program's addresses")]
impl Transfer {
    /// # Safety
    /// Both ranges stay valid until the copy is complete.
    pub(crate) unsafe fn new(to: u64, from: u64, size: u64) -> Outcome<Self> {
        let is_valid = |start: u64| start != 0 && start.checked_add(size).is_some();
        let transfer = (is_valid(to) && is_valid(from)).then_some(Self { to, from, size });
        transfer.ok_or(Status::INVALID_ARGUMENT)
    }

    fn run(self, resources: &Resources) {
        let Self { to, from, size } = self;
        let _in_place = resources.memory.ipc.keep_in_place();
        resources.machine.note_written(to..to + size, Some(from));
        // SAFETY: the promise made to `new`.
        unsafe { copy_words(to as *mut u8, from as *const u8, size as usize) };
    }
}

pub(crate) struct Copies {
    resources: Arc<Resources>,
    seniority: Arc<Seniority>,
    activity: Arc<Activity>,
}

impl Copies {
    pub(super) fn new(
        resources: &Resources,
        seniority: &Arc<Seniority>,
        activity: &Arc<Activity>,
    ) -> Self {
        Self {
            resources: Arc::new(resources.clone()),
            seniority: Arc::clone(seniority),
            activity: Arc::clone(activity),
        }
    }

    pub(crate) fn copy_now(&self, transfer: Transfer) -> Outcome {
        let owner = |address| Some(self.resources.memory.allocations.at(address)?.pool.owner);
        // ROCr itself locks other host memory, and goes through the host between two GPUs.
        if let [Some(to), Some(from)] = [transfer.to, transfer.from].map(owner)
            && to.is_gpu() != from.is_gpu()
        {
            self.require_access(transfer, [to, from])?;
        }
        transfer.run(&self.resources);
        Ok(())
    }

    /// One of the GPUs among `agents` does the work, so it needs access to both sides.
    pub(crate) fn require_access(&self, transfer: Transfer, agents: [Agent; 2]) -> Outcome {
        let fault = |gpu: Agent| {
            let memory = self.resources.machine.memory().seen_by(gpu.as_gpus());
            let sides = [transfer.from, transfer.to].map(|start| start..start + transfer.size);
            sides.into_iter().find_map(|side| memory.first_fault(side))
        };
        let gpus = agents.into_iter().filter(|agent| agent.is_gpu());
        let Some(address) = gpus
            .map(fault)
            .reduce(|first, second| second.and(first))
            .flatten()
        else {
            return Ok(());
        };
        client::print_error(&format_args!(
            "a copy would make a page fault at {address:#x}, to which its GPU has no access"
        ));
        Err(Status::ERROR)
    }

    /// Copies once every dependency is 0: at once if they already are, else on a new thread.
    pub(crate) fn copy_after(
        &self,
        mut dependencies: Vec<&'static Signal>,
        transfers: impl Iterator<Item = Transfer> + Send + 'static,
        completion: &'static Signal,
    ) -> Outcome {
        dependencies.retain(|signal| signal.load() != 0);
        let (is_ready, submitted) = (dependencies.is_empty(), Instant::now());
        let (resources, seniority) = (Arc::clone(&self.resources), Arc::clone(&self.seniority));
        let activity = Arc::clone(&self.activity);
        activity.copies_queued.fetch_add(1, SeqCst);
        let job = move || {
            seniority.wait_for_those_before(submitted);
            for signal in dependencies {
                resources
                    .signals
                    .changes
                    .wait_until(None, || signal.load() == 0);
            }
            let start_time = resources.clock.now();
            activity.copies_running.fetch_add(1, SeqCst);
            transfers.for_each(|transfer| transfer.run(&resources));
            activity.advance();
            activity.copies_running.fetch_sub(1, SeqCst);
            activity.copies_queued.fetch_sub(1, SeqCst);
            resources
                .signals
                .complete(completion, start_time..resources.clock.now());
        };
        if is_ready {
            job();
            return Ok(());
        }
        let spawned = thread::Builder::new().spawn(job);
        spawned.map(drop).map_err(|_| {
            self.activity.copies_queued.fetch_sub(1, SeqCst);
            Status::OUT_OF_RESOURCES
        })
    }
}
