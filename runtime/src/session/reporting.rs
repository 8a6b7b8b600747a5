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
        // The start of an allocation may lie in a marked block.
        let ids = [self.objects.owner(base), self.objects.below_marks(base)];
        let mut objects = ids.into_iter().filter_map(|id| self.objects.get(id?));
        let object = objects.find(|object| object.base == base)?;
        let mut described = self.describe_object(object, base)?;
        // To a kernel, a block whose free is still queued is live.
        if object.is_freeing() {
            described.freed.clear();
        }
        Some(described)
    }
}

impl Session {
    pub(crate) fn frames(&self, stack: &[u64]) -> Vec<Frame> {
        if stack.is_empty() {
            return Vec::new();
        }
        self.symbols.frames(stack)
    }

    /// What a finding at `address` says of an object.
    pub(crate) fn report_of(&self, id: ObjectId, address: u64) -> Option<Object> {
        self.describe_object(self.objects.get(id)?, address)
    }

    pub(super) fn describe_object(&self, object: &objects::Object, address: u64) -> Option<Object> {
        let size = object.size;
        let described = match &object.kind {
            objects::Kind::Pinned => Object::new(Space::Pinned, size, 0),
            objects::Kind::Coarse | objects::Kind::Mapped | objects::Kind::Heap => {
                Object::new(Space::Device, size, 0)
            }
            objects::Kind::Variable { module, object } => {
                decode::variable(self.module(*module)?, *object, size)?
            }
            objects::Kind::Block(block) => Object {
                freed: block.freed().map_or(Vec::new(), |stack| self.frames(stack)),
                ..Object::new(block.space, size, 0)
            },
        };
        Some(Object {
            name: object.name.as_deref().map(str::to_owned).or(described.name),
            offset: address.wrapping_sub(object.base) as i64,
            allocated: self.frames(&object.allocated),
            ..described
        })
    }

    /// Adds the kernel and the launch that had this token.
    pub(crate) fn name_launch(&self, token: u64, finding: &mut Finding) {
        if let Some(launch) = self.launches.get(&token) {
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

    /// The same for an error that ends the process, which no option may hide.
    pub(crate) fn report_fatal(&mut self, finding: Finding) {
        let id = self.reporter.report_fatal(finding);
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
        self.note_leaks();
        self.objects.clear();
        self.has_closed = true;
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
                lost: self.lost,
                device: std::env::var("HIPSAN_DEVICE").unwrap_or_else(|_| "gpu".to_owned()),
                arch: self.arch.clone(),
                ..RunFacts::default()
            });
        }
        self.reporter.exit_status()
    }
}
