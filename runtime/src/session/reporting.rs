//! Takes records from the devices to the reporter, and ends the run with its summary.

use anyhow::Result;
use hipsan_abi::info::ModuleInfo;
use hipsan_host::decode::{self, Program};
use hipsan_host::{Finding, Frame, Kind, Object, RunFacts, Space, demangle};

use super::Session;
use crate::objects::{self, ObjectId};

impl Program for Session {
    fn module(&self, number: u32) -> Option<&ModuleInfo> {
        self.modules.get(number as usize).map(|module| &module.info)
    }

    fn object_at(&self, base: u64) -> Option<Object> {
        self.report_of(self.objects.owner(base)?, base)
    }
}

impl Session {
    pub(crate) fn frames(&self, stack: &[u64]) -> Vec<Frame> {
        self.symbols.frames(stack)
    }

    /// What a finding at `address` says of an object.
    pub(crate) fn report_of(&self, id: ObjectId, address: u64) -> Option<Object> {
        let objects::Object {
            base,
            size,
            ref kind,
            ..
        } = *self.objects.get(id)?;
        let object = match kind {
            objects::Kind::Pinned => Object::new(Space::Pinned, size, 0),
            objects::Kind::Coarse | objects::Kind::Heap => Object::new(Space::Device, size, 0),
            objects::Kind::Variable { module, object } => {
                decode::variable(self.module(*module)?, *object, size)?
            }
            objects::Kind::Allocation {
                space,
                allocated,
                freed,
                ..
            } => Object {
                allocated: self.frames(allocated),
                freed: freed
                    .as_ref()
                    .map(|freed| self.frames(freed))
                    .unwrap_or_default(),
                ..Object::new(*space, size, 0)
            },
        };
        Some(Object {
            offset: address.wrapping_sub(base) as i64,
            ..object
        })
    }

    /// Adds the kernel and the launch that had this token.
    pub(crate) fn name_launch(&self, token: u64, finding: &mut Finding) {
        if let Some(launch) = self.launches.get(token) {
            finding.kernel = Some(demangle(&launch.kernel.symbol));
            finding.launch = Some(launch.shape);
            finding.launched = self.frames(&launch.stack);
        }
    }

    /// Reports one occurrence of something that the host has found.
    pub(crate) fn report(&mut self, finding: Finding) {
        let id = self.reporter.report(finding);
        self.reporter.add_count(id, 1);
    }

    /// Reports the records that have arrived. See `Device::new_records` for `thorough`.
    pub(crate) fn drain(&mut self, thorough: bool) -> Result<()> {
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
            let Some(mut finding) = decode::finding(&record, self) else {
                self.reporter
                    .error("something wrote over the findings buffer; findings may be missing");
                continue;
            };
            if let Some(identify) = self.identify_launch {
                identify(self, &record, &mut finding);
            } else {
                self.name_launch(record.launch, &mut finding);
            }
            self.has_reported_trap |= matches!(finding.kind, Kind::Trap | Kind::AssertionFailure);
            let id = self.reporter.report(finding);
            self.devices
                .entry(device)
                .and_modify(|device| device.reported.push((record.tally, id)));
        }
        Ok(())
    }

    /// Takes the last records and the counts, and lets go of the devices and all that was on them.
    /// Call it while the vendor's runtime still works.
    pub(crate) fn close_devices(&mut self) -> Result<()> {
        let drained = self.drain(true);
        self.objects.clear();
        for device in std::mem::take(&mut self.devices).into_values() {
            let counts = device.counts()?;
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
            self.reporter.finish(RunFacts {
                checked: self.launches.checked,
                unchecked: self.launches.unchecked,
                unchecked_kernels: self.launches.unchecked_kernels(),
                lost: self.lost,
                device: std::env::var("HIPSAN_DEVICE").unwrap_or_else(|_| "gpu".to_owned()),
                arch: self.arch.clone(),
            });
        }
        if self.reporter.has_failed() {
            return Some(crate::process::FAILURE_STATUS);
        }
        (self.reporter.has_findings() || self.lost > 0).then_some(self.options.error_exitcode)
    }
}
