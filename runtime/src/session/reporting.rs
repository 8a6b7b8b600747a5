//! Takes records from the devices to the reporter, and ends the run with its summary.

use anyhow::Result;
use hipsan_abi::finding::{Fault, Record, TALLIES};
use hipsan_abi::info::ModuleInfo;
use hipsan_host::decode::{self, Program};
use hipsan_host::{Finding, FindingId, Frame, Kind, Object, RunFacts, Space, demangle};

use super::Session;
use crate::memory::unless_stopped;
use crate::objects::{self, ObjectId};
use crate::stack::Stack;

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
    /// Symbolizing takes a millisecond, and thousands of findings may share a launch.
    pub(crate) fn frames(&self, stack: &Stack) -> Vec<Frame> {
        let mut known = self.symbolized.borrow_mut();
        let frames = known.entry(stack.clone());
        frames.or_insert_with(|| self.symbols.frames(stack)).clone()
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
            objects::Kind::Block(objects::Block {
                source: objects::Source::Kernel { allocated, freed },
                ..
            }) => {
                let offset = address.wrapping_sub(object.base) as i64;
                return Some(Object {
                    allocated: decode::frames(*allocated, self),
                    freed: decode::frames(*freed, self),
                    ..Object::new(Space::DeviceHeap, size, offset)
                });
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
            let finding = self
                .is_genuine(&record)
                .then(|| decode::finding(&record, self));
            let Some(mut finding) = finding.flatten() else {
                self.report_damage("the findings buffer");
                continue;
            };
            if record.fault == Fault::Jump as u32 && self.is_meant(&record) {
                // Its occurrences must not count as lost.
                self.devices.entry(device).and_modify(|device| {
                    device.reported.push((record.tally, FindingId::UNCOUNTED))
                });
                continue;
            }
            let excuse = self
                .excuse_wild_access
                .filter(|_| finding.kind == Kind::WildAccess);
            if excuse.is_some_and(|excuse| excuse(self, record.address)) {
                continue;
            }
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
        if thorough {
            self.explain_spent_budget();
        }
        Ok(())
    }

    /// The rest of the program is not run, so that is a failure unless there is a finding to blame.
    fn explain_spent_budget(&mut self) {
        let mut devices = self.devices.values();
        let Some(location) = devices.find_map(|device| device.records.over_budget_at()) else {
            return;
        };
        if std::mem::replace(&mut self.has_reported_trap, true) {
            return;
        }
        let message = format!(
            "the run was stopped because a kernel kept making bad accesses, the last in {}",
            self.reporter.place(&decode::frames(location, self))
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

    /// Takes the last records and the counts, and lets go of the devices and all that was on them.
    /// Call it while the vendor's runtime still works.
    pub(crate) fn close_devices(&mut self) -> Result<()> {
        let drained = self.drain(true).and(self.unload_modules(0..u64::MAX));
        let drained = drained.and(self.note_leaks());
        self.objects.clear();
        self.has_closed = true;
        for device in std::mem::take(&mut self.devices).into_values() {
            if unless_stopped(device.is_intact())? == Some(false) {
                self.report_damage("hipsan's tables");
                continue;
            }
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
            self.report_refusals();
            self.reporter.finish(RunFacts {
                lost: self.lost,
                device: std::env::var("HIPSAN_DEVICE").unwrap_or_else(|_| "gpu".to_owned()),
                arch: self.arch.clone(),
            });
        }
        self.reporter.exit_status()
    }
}
