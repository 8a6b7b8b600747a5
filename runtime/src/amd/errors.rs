//! The errors with which a device stops a kernel. Each ends the process.
//!
//! HIP 6 would abort, and lose the program's buffered output. HIP 7 would go on with a dead queue,
//! whose launches would count as checked though they never run.

use anyhow::{Result, bail, ensure};
use hipsan_abi::stop::Reason;
use hipsan_host::{Finding, Kind};

use super::agent_memory::notice_if_stopped;
use super::stops::{NO_TEXTURES, Stop};
use crate::hsa::api::{self, MemoryFault};
use crate::hsa::{self, QueuePointer, Status};
use crate::process::{end_after_device_error, end_after_interrupt};
use crate::session::Session;

const MEMORY_FAULT_EVENT: u32 = 0;
/// The reasons for a memory fault that are not the kernel's: errors of DRAM or SRAM, and a hang.
const HARDWARE_FAILURES: u32 = 1 << 4 | 1 << 6 | 1 << 31;
/// The page is not present, or is read-only.
const ACCESS_DENIED: u32 = 1 | 1 << 1;
const NOT_HANDLED: Status = 0x1000;

/// The error callback of every queue.
pub(super) extern "C" fn queue_failed(status: Status, _: QueuePointer, _: u64) {
    notice_if_stopped();
    let stop = Stop::current();
    match stop.as_ref().map(|stop| (stop, stop.reason)) {
        Some((stop, Reason::TimeLimit)) => {
            end_after_device_error(|session| bail!(stop.waves(session, "ran past the time limit")))
        }
        Some((stop, Reason::Interrupt)) => {
            end_after_interrupt(|session| stop.waves(session, "was interrupted"))
        }
        Some((stop, Reason::OverBudget)) => end_after_device_error(|session| {
            session.explain_spent_budget(stop.frames());
            Ok(())
        }),
        Some((_, Reason::Fault)) | None => {}
    }
    end_after_device_error(|session| {
        let (kind, message) = match status {
            api::EXCEPTION if session.has_reported_trap => return Ok(()),
            api::EXCEPTION => (Kind::Trap, "code that has none of hipsan's checks trapped"),
            api::MEMORY_APERTURE_VIOLATION => (
                Kind::WildAccess,
                "code that is not checked used an address beyond all memory",
            ),
            api::INVALID_ALLOCATION => {
                session.report_fatal(too_much_lds(session, stop));
                return Ok(());
            }
            api::ILLEGAL_INSTRUCTION => {
                bail!("the device met an instruction that it cannot execute")
            }
            api::OUT_OF_RESOURCES => bail!(
                "the device has no room for a kernel's stacks, which checks make larger; \
                 free device memory, or lower hipLimitStackSize"
            ),
            _ => bail!("the device refused a launch (HSA status {status:#x})"),
        };
        session.report_fatal(fault(session, kind, message.to_owned(), stop));
        Ok(())
    })
}

/// A finding of the device's own, with as much as it can say of the place.
fn fault(session: &Session, kind: Kind, message: String, stop: Option<Stop>) -> Finding {
    let mut finding = Finding {
        message: Some(message),
        ..Finding::new(kind)
    };
    if let Some(stop) = stop {
        stop.locate(session, &mut finding);
    }
    finding
}

/// HIP 6 lets a launch through whose static and dynamic shared memory are too much only together.
fn too_much_lds(session: &Session, stop: Option<Stop>) -> Finding {
    let mut finding = Finding::new(Kind::LaunchFailure);
    let mut limit = "a block has more shared memory than the device allows";
    if let Some(stop) = &stop {
        stop.name_launch(session, &mut finding);
        limit = &stop.description;
    }
    Finding {
        message: Some(format!("{limit}; HIP left it to the device to refuse")),
        stack: std::mem::take(&mut finding.launched),
        ..finding
    }
}

/// HSA calls its handlers in order, so this one comes before HIP's.
pub(super) fn watch_for_page_faults() -> Result<()> {
    extern "C" fn handle(event: &MemoryFault, _: u64) -> Status {
        if event.kind != MEMORY_FAULT_EVENT {
            return NOT_HANDLED;
        }
        notice_if_stopped();
        let stop = Stop::current();
        end_after_device_error(|session| report_page_fault(session, event, stop))
    }
    #[allow(unsafe_code, reason = "calls HSA")]
    // SAFETY: the handler needs no data.
    let status = unsafe { api::hsa_amd_register_system_event_handler(handle, 0) };
    hsa::check(status, "take a handler for page faults")
}

fn report_page_fault(session: &mut Session, event: &MemoryFault, stop: Option<Stop>) -> Result<()> {
    let MemoryFault {
        address, reasons, ..
    } = *event;
    ensure!(
        reasons & HARDWARE_FAILURES == 0,
        "the GPU has hung, or its memory has failed (HSA fault reasons {reasons:#x})"
    );
    ensure!(
        !stop.as_ref().is_some_and(Stop::is_in_texture_access),
        NO_TEXTURES
    );
    let owner = session.objects.owner(address);
    let object = owner.and_then(|id| session.objects.get(id));
    let is_live = object.is_some_and(|object| !object.is_freed());
    let mut message = match &stop {
        Some(stop) => format!("the device stopped the kernel: {}", stop.description),
        None if is_live => format!("the device made a page fault at {address:#x}"),
        None => format!("code that is not checked made a page fault at {address:#x}"),
    };
    // The tables do not say which device may use an object, so checked code gets this far too.
    if is_live && reasons & ACCESS_DENIED != 0 {
        message += "; does it need hipDeviceEnablePeerAccess or hipMemSetAccess?";
    }
    session.report_fatal(Finding {
        object: owner.and_then(|id| session.report_of(id, address)),
        ..fault(session, Kind::WildAccess, message, stop)
    });
    Ok(())
}
