//! Tells the user and the program that a dispatch failed, in the ways that ROCr does.

use std::fmt::Display;
use std::io::Write;
use std::sync::{Arc, Mutex};

use hipsan_machine::{Cause, Dispatch, Fault};

use crate::device::Agent;
use crate::status::{Outcome, Status};
use crate::{executable, lock, os, supervision};

/// The exit status when hipsan cannot do its job.
const EXIT_UNABLE: i32 = 2;

/// Is given the agent and address of a memory fault, and returns whether it dealt with it.
pub(crate) type FaultHandler = Arc<dyn Fn(Agent, u64) -> bool + Send + Sync>;

static FAULT_HANDLERS: Mutex<Vec<FaultHandler>> = Mutex::new(Vec::new());

pub(crate) fn add_fault_handler(handler: FaultHandler) {
    lock(&FAULT_HANDLERS).push(handler);
}

pub(crate) fn say(level: &str, message: &dyn Display) {
    // One write, so that lines of different threads do not mix. A closed stderr is not our problem.
    let _ = std::io::stderr().write_all(format!("hipsan: {level}: {message}\n").as_bytes());
}

pub(crate) fn print_error(message: &dyn Display) {
    say("error", message);
}

/// Ends the process over something that leaves the emulator unable to run anything.
pub(crate) fn give_up(message: &dyn Display) -> ! {
    print_error(message);
    // Exit handlers would call back into a HIP runtime that is in the middle of a call.
    os::exit_at_once(EXIT_UNABLE)
}

pub(crate) fn internal_error() -> Status {
    print_error(&"the emulator failed; please report this, with the message above");
    Status::ILLEGAL_INSTRUCTION
}

/// Returns the error for the queue's callback, or `Ok` if a fault handler has dealt with it.
pub(crate) fn report(agent: Agent, dispatch: &Dispatch, fault: &Fault) -> Outcome {
    let kernel = executable::kernel_name(dispatch.kernel_object);
    let offset = executable::offset_in_code_object(fault.pc);
    let offset = offset
        .map(|offset| format!(" (code object offset {offset:#x})"))
        .unwrap_or_default();
    let place = format!("{fault} of kernel {kernel}{offset}");
    let (address, advice) = match fault.cause {
        Cause::Stopped { ref waves } => return Err(supervision::report_stop(&kernel, waves)),
        Cause::Trap { .. } => return Err(Status::EXCEPTION),
        Cause::Unsupported { .. } | Cause::UnallocatedRegister { .. } => {
            print_error(&format_args!(
                "{place}; run it on a GPU or build it for another architecture, and please report this"
            ));
            return Err(Status::ILLEGAL_INSTRUCTION);
        }
        Cause::PageFault { address }
        | Cause::MisalignedAtomic { address }
        | Cause::BadJump { address } => (address, ""),
        Cause::StackOverflow { offset, .. } => (
            hipsan_machine::PRIVATE_APERTURE + u64::from(offset),
            "; if it recurses, raise the limit with hipDeviceSetLimit(hipLimitStackSize, ...)",
        ),
    };
    say("emulator", &format_args!("{place}{advice}"));
    let handlers = lock(&FAULT_HANDLERS).clone();
    if handlers
        .iter()
        .filter(|handler| handler(agent, address))
        .count()
        == 0
    {
        std::process::abort();
    }
    Ok(())
}
