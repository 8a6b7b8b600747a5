//! Brings the reporter's counts up to date with the devices' tallies, while the program runs.

use anyhow::Result;

use super::Session;

impl Session {
    /// The errors so far that no option hides.
    pub(crate) fn error_count(&mut self) -> Result<u64> {
        let lost = self.take_counts()?;
        Ok(self.reporter.error_count().saturating_add(lost))
    }

    /// What has happened so far keeps the old label.
    pub(crate) fn relabel(&mut self, label: Option<String>) -> Result<()> {
        self.take_counts()?;
        self.devices
            .values_mut()
            .try_for_each(|device| device.forget_findings())?;
        self.overlaps.forget();
        self.reporter.set_label(label);
        Ok(())
    }

    /// Returns the number of errors that have no record, and never will.
    fn take_counts(&mut self) -> Result<u64> {
        self.drain(true)?;
        let mut lost = self.lost;
        for device in self.devices.values_mut() {
            let counts = device.take_counts()?;
            for (id, count) in counts.reported {
                self.reporter.add_count(id, count);
            }
            lost = lost.saturating_add(counts.surely_lost);
        }
        Ok(lost)
    }
}
