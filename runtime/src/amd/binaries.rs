//! Has the emulator check the kernels that hipsan did not build, and makes findings of its verdicts.

use anyhow::Result;
use hipsan_abi::checks::Subject;
use hipsan_abi::finding::{Fault, Origin, Record};
use hipsan_host::{Checking, Finding, Options, checks, decode, demangle, is_rocm_library};

use super::{agent_memory, emulator};
use crate::device::DeviceId;
use crate::hsa::Agent;
use crate::os::loaded::LoadedFile;
use crate::session::Session;
use crate::stack::Stack;

/// Call it for each code object that has kernels of the program's, even a checked one: it may have
/// assembly. All devices' tables say the same, so the emulator is given one.
pub(super) fn share_table(session: &mut Session, agent: Agent) -> Result<()> {
    if emulator::is_present() {
        let root = session.any_table(DeviceId(agent.handle()), || agent_memory::open(agent))?;
        emulator::check_bounds(root);
    }
    Ok(())
}

/// Settles how a kernel is checked that is not wholly instrumented, when its code object is loaded.
/// `is_of_rocm` says whether a ROCm library loads it.
pub(super) fn checking(
    options: &Options,
    symbol: &str,
    kernel_object: u64,
    is_of_rocm: bool,
) -> Checking {
    let has_filter = !(options.kernel.is_empty() && options.skip_kernel.is_empty());
    if has_filter && !options.selects(&demangle(symbol)) {
        emulator::leave_out_kernel(kernel_object);
    }
    match emulator::covers_kernel(kernel_object) {
        true if is_of_rocm => Checking::BinaryOfRocm,
        true => Checking::Binary,
        false => Checking::None,
    }
}

/// Whether one of ROCm's libraries has a part in these calls.
pub(super) fn passes_through_rocm(stack: &Stack) -> bool {
    let calls = || stack.addresses.iter();
    rocm_library_with(|file| calls().any(|&address| file.holds(&(address..address)))).is_some()
}

/// The file name of a library of ROCm's that passes the test.
pub(super) fn rocm_library_with(test: impl Fn(&LoadedFile<'_>) -> bool) -> Option<String> {
    let mut found = None;
    LoadedFile::visit_all(|file| {
        let name = file.file_name().unwrap_or_default();
        if is_rocm_library(name) && test(file) {
            found = Some(name.to_owned());
        }
    });
    found
}

/// A bad access, as the emulator reports it.
pub(super) struct BadAccess<'a> {
    pub(super) event: checks::Event,
    pub(super) verdict: Subject,
    pub(super) packet: u64,
    pub(super) instruction: String,
    pub(super) arguments: &'a [u8],
}

impl BadAccess<'_> {
    /// `None` if the host knows that it is no error.
    pub(super) fn finding(self, session: &mut Session) -> Option<Finding> {
        let record = self.record(session)?;
        let mut finding = decode::finding(&record, session)?;
        if session.is_excused(&record, &finding, Some(self.arguments)) {
            return None;
        }
        let has_line = self.event.stack.first().is_some_and(|it| it.line.is_some());
        finding.instruction = (!has_line).then_some(self.instruction);
        finding.access = checks::access(&self.event);
        finding.stack = self.event.stack;
        session.name_launch(self.packet, &mut finding);
        // The symbols of kernels in assembly often have no size.
        if let Some(outermost) = finding.stack.last_mut() {
            outermost.function = outermost.function.take().or(finding.kernel.clone());
        }
        Some(finding)
    }

    /// As device-lib would have written it, but for its site.
    fn record(&self, session: &Session) -> Option<Record> {
        let Subject::Verdict {
            fault,
            has_object,
            object_base,
            object_size,
            distance,
        } = self.verdict
        else {
            return None;
        };
        let address = self.event.address;
        let strayed_from = match fault {
            Fault::Wild => session.objects.strayed_from(address, self.arguments),
            Fault::OutOfBounds => session
                .objects
                .underflowed(object_base, address, self.arguments),
            _ => None,
        };
        let (fault, object) = match strayed_from {
            Some(object) => (Fault::OutOfBounds, Some((object.base, object.size))),
            None => (fault, has_object.then_some((object_base, object_size))),
        };
        let (object_base, object_size) = object.unwrap_or_default();
        Some(Record {
            fault: fault as u32,
            address,
            length: self.event.size.into(),
            origin: object.map_or(Origin::None, |_| Origin::Table) as u32,
            object_base,
            object_size,
            distance,
            launch: self.packet,
            thread: self.event.thread,
            block: self.event.block,
            ..Record::EMPTY
        })
    }
}
