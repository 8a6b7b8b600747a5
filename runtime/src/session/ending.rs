//! Lets go of the devices, and ends the run with its summary.

use anyhow::Result;
use hipsan_host::RunFacts;

use super::Session;
use crate::memory::unless_stopped;

impl Session {
    /// Takes the last records and the counts, and lets go of the devices and all that was on them.
    /// Call it while the vendor's runtime still works.
    pub(crate) fn close_devices(&mut self) -> Result<()> {
        let drained = self.drain(true).and(self.unload_modules(0..u64::MAX));
        let drained = drained.and(self.note_leaks());
        let backend = self.backend;
        backend.report_held(self);
        backend.stop_sharing_tables();
        self.objects.clear();
        #[cfg(not(feature = "cuda"))]
        drop(std::mem::take(&mut self.answered));
        self.has_closed = true;
        for mut device in std::mem::take(&mut self.devices).into_values() {
            if unless_stopped(device.is_intact())? == Some(false) {
                self.report_damage("hipsan's tables");
                continue;
            }
            let counts = device.take_counts()?;
            counts
                .reported
                .into_iter()
                .for_each(|(id, count)| self.reporter.add_count(id, count));
            self.lost = self.lost.saturating_add(counts.lost);
        }
        drained
    }

    /// Writes the summary, once. Returns the exit status, unless it is to be the program's own.
    pub(crate) fn finish(&mut self) -> Option<u8> {
        if !std::mem::replace(&mut self.finished, true) {
            if let Err(error) = self.close_devices() {
                self.reporter
                    .error(&format!("cannot read the last findings: {error:#}"));
            }
            self.report_refusals();
            self.reporter.finish(RunFacts {
                lost: self.lost,
                unmarked_pool: self.pools.noticed,
                device: std::env::var("HIPSAN_DEVICE").unwrap_or_else(|_| "gpu".to_owned()),
                arch: self.arch.clone(),
            });
        }
        self.reporter.exit_status()
    }
}
