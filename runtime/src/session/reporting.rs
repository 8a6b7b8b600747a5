//! Takes records from the devices to the reporter.

use anyhow::Result;
use hipsan_abi::finding::{Fault, Record, TALLIES};
use hipsan_host::decode::{self, Program};
use hipsan_host::{Finding, FindingId, Frame, Kind};

use super::Session;
use crate::device::DeviceId;

impl Session {
    /// Reports one occurrence of something that the host has found.
    pub(crate) fn report(&mut self, finding: Finding) {
        let id = self.reporter.report(finding);
        self.reporter.add_count(id, 1);
    }

    /// The same for an error that ends the process, which no option may hide.
    pub(crate) fn report_fatal(&mut self, finding: Finding) {
        let id = self.reporter.report_fatal(finding);
        self.reporter.add_count(id, 1);
    }

    /// Reports the records that have arrived. See `Device::new_records` for `thorough`.
    pub(crate) fn drain(&mut self, thorough: bool) -> Result<()> {
        self.take_records(thorough, false)
    }

    /// The same, where the program has not waited for its kernels.
    pub(crate) fn poll(&mut self) -> Result<()> {
        self.take_records(false, true)
    }

    fn take_records(&mut self, thorough: bool, may_wait: bool) -> Result<()> {
        let mut records = Vec::new();
        for (&id, device) in &mut self.devices {
            records.extend(
                device
                    .new_records(thorough)?
                    .into_iter()
                    .map(|record| (id, record)),
            );
        }
        for (device, record) in records {
            match decode::is_of_member(&record, self) {
                true => self.overlaps.hold(device, record),
                false => self.report_record(device, record),
            }
        }
        for (device, record) in self.overlaps.take_due(may_wait) {
            self.report_record(device, record);
        }
        let mut devices = self.devices.values().filter(|_| thorough);
        if let Some(location) = devices.find_map(|device| device.records.over_budget_at()) {
            self.explain_spent_budget(&decode::frames(location, self));
        }
        Ok(())
    }

    fn report_record(&mut self, device: DeviceId, mut record: Record) {
        self.blame_section(&mut record);
        let finding = self
            .is_genuine(&record)
            .then(|| decode::finding(&record, self));
        let Some(mut finding) = finding.flatten() else {
            return self.report_damage("the findings buffer");
        };
        // The occurrences of what is no error must not count as lost either.
        let id = if self.is_excused(&record, &finding, None) || self.overlaps.is_told(&finding) {
            FindingId::UNCOUNTED
        } else {
            self.backend.name_launch(self, &record, &mut finding);
            self.has_reported_trap |= matches!(finding.kind, Kind::Trap | Kind::AssertionFailure);
            let id = self.reporter.report(finding.clone());
            if id.is_finding() {
                self.overlaps.note(&finding);
            }
            id
        };
        self.devices
            .entry(device)
            .and_modify(|device| device.note_report(record.tally, id));
    }

    /// Whether the host knows that what the device took for an error is none. `arguments` are those
    /// of the launch, if the device has them.
    pub(crate) fn is_excused(
        &mut self,
        record: &Record,
        finding: &Finding,
        arguments: Option<&[u8]>,
    ) -> bool {
        let backend = self.backend;
        record.fault == Fault::Jump as u32 && self.is_meant(record, finding, arguments)
            || finding.kind == Kind::WildAccess && backend.excuses_wild_access(self, record.address)
    }

    /// The rest of the program is not run, so that is a failure unless there is a finding to blame.
    pub(crate) fn explain_spent_budget(&mut self, last_access: &[Frame]) {
        if std::mem::replace(&mut self.has_reported_trap, true) {
            return;
        }
        let message = format!(
            "the run was stopped because a kernel kept making bad accesses, the last in {}",
            self.reporter.place(last_access)
        );
        match self.reporter.has_findings() {
            true => self.reporter.warn(&message),
            false => self.reporter.error(&message),
        }
    }

    /// Whether device-lib can have written the record.
    fn is_genuine(&self, record: &Record) -> bool {
        let names_a_site = match record.location.as_site() {
            Some((module, site)) => {
                let sites = self.module(module).map(|info| info.sites.len());
                sites.is_some_and(|sites| (site as usize) < sites)
            }
            // Only these entry points take a program counter, from code that others built.
            None => matches!(
                Fault::from_wire(record.fault),
                Some(Fault::Trap | Fault::DoubleFree | Fault::BadFree)
            ),
        };
        record.ready == 1
            && u64::from(record.tally) < TALLIES
            && self.module(record.module).is_some()
            && names_a_site
    }

    pub(super) fn report_damage(&mut self, what: &str) {
        if !std::mem::replace(&mut self.is_damaged, true) {
            self.reporter.error(&format!(
                "code that is not checked wrote over {what}, so findings may be wrong or missing"
            ));
        }
    }
}
