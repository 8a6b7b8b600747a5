//! Runs one dispatch on the machine, and sees to all that surrounds it.

use std::ops::Range;
use std::sync::Arc;

use hipsan_abi::checks::{Listener, Selection};
use hipsan_abi::footprint;
use hipsan_machine::{Dispatch, Statistics};

use super::activity::Activity;
use super::failure::{Failures, FaultHandler};
use super::seniority::Seniority;
use super::statistics::StatisticsFile;
use super::supervision::Supervisor;
use super::{Resources, checks};
use crate::lock;
use crate::settings::Settings;
use crate::status::Status;
use crate::topology::Agent;

pub(crate) struct Kernels {
    resources: Resources,
    seniority: Arc<Seniority>,
    supervisor: Supervisor,
    failures: Failures,
    statistics: Option<StatisticsFile>,
}

impl Kernels {
    pub(super) fn new(
        resources: &Resources,
        seniority: &Arc<Seniority>,
        activity: &Arc<Activity>,
        settings: &Settings,
    ) -> Self {
        Self {
            resources: resources.clone(),
            seniority: Arc::clone(seniority),
            supervisor: Supervisor::new(resources, activity, settings.time_limit),
            failures: Failures::new(resources),
            statistics: settings.statistics.clone().map(StatisticsFile::new),
        }
    }

    /// Only the first call counts.
    pub(crate) fn start_checks(&self, selection: Selection, listener: Listener) {
        let listener = *self.failures.finding_listener.get_or_init(|| listener);
        let executables = Arc::clone(&self.resources.executables);
        self.resources.machine.start_checks(
            selection,
            Box::new(move |dispatch, finding, occurrences| {
                checks::report(listener, &executables, dispatch, finding, occurrences);
            }),
        );
    }

    pub(crate) fn follow_footprints(&self, listener: footprint::Listener) {
        let pass_on =
            move |dispatch: &_, footprint: &_| checks::pass_on(listener, dispatch, footprint);
        self.resources.machine.follow_footprints(Box::new(pass_on));
    }

    pub(crate) fn add_fault_handler(&self, handler: FaultHandler) {
        lock(&self.failures.fault_handlers).push(handler);
    }

    /// The doorbell is about to ring for the dispatch with this index.
    pub(super) fn announce(&self, queue: u64, index: u64) {
        self.seniority.submitted((queue, index));
    }

    /// Returns when the kernel ran, or `None` if it failed, which has then been reported.
    pub(super) fn run(
        &self,
        gpu: Agent,
        dispatch: &Dispatch,
        fail_queue: impl Fn(Status),
    ) -> Option<Range<u64>> {
        let Resources {
            machine,
            executables,
            client,
            clock,
            ..
        } = &self.resources;
        self.seniority
            .wait_before_kernel((dispatch.queue, dispatch.id));
        let (start_time, mut executed) = (clock.now(), Statistics::default());
        let result = self
            .supervisor
            .supervise(|host| machine.run(dispatch, gpu.as_gpus(), host, &mut executed));
        let end_time = clock.finish(start_time, executed.instructions());
        self.seniority.finished((dispatch.queue, dispatch.id));
        if let Some(file) = &self.statistics {
            file.record(
                executables.kernel_name(dispatch.kernel_object),
                executed,
                client,
            );
        }
        if let Err(fault) = &result {
            self.failures.report(gpu, dispatch, fault, fail_queue);
        }
        result.ok().map(|()| start_time..end_time)
    }
}
