//! Tells the user and the program that a dispatch failed, in the ways that ROCr does.

use std::fmt::Display;
use std::sync::{Arc, Mutex, OnceLock};

use hipsan_abi::models::Listener;
use hipsan_abi::stop::{Array, Reason};
use hipsan_machine::{Cause, Dispatch, Fault};

use crate::device::Agent;
use crate::status::Status;
use crate::{checks, executable, lock, os, stop, supervision};

/// The exit status when hipsan cannot do its job.
const EXIT_UNABLE: i32 = 2;

/// `HSA_AMD_MEMORY_FAULT_PAGE_NOT_PRESENT`. HSA has no reasons for the other memory faults.
const PAGE_NOT_PRESENT: u32 = 1;

/// Is given the agent, address and reasons of a memory fault, and returns whether it dealt with it.
pub(crate) type FaultHandler = Arc<dyn Fn(Agent, u64, u32) -> bool + Send + Sync>;

static INABILITY_LISTENER: OnceLock<Listener> = OnceLock::new();
static FAULT_HANDLERS: Mutex<Vec<FaultHandler>> = Mutex::new(Vec::new());

pub(crate) fn add_fault_handler(handler: FaultHandler) {
    lock(&FAULT_HANDLERS).push(handler);
}

pub(crate) fn say(level: &str, message: &dyn Display) {
    // One write, so that lines of different threads do not mix. A closed stderr is not our problem.
    let _ = os::write_to_stderr(format!("hipsan: {level}: {message}\n").as_bytes());
}

pub(crate) fn print_error(message: &dyn Display) {
    say("error", message);
}

pub(crate) extern "C" fn listen_for_inability(listener: Listener) {
    INABILITY_LISTENER.get_or_init(|| listener);
}

/// For a request that a GPU would meet. The program goes on, but its run says nothing of a real one.
pub(crate) fn refuse(message: &dyn Display) {
    match INABILITY_LISTENER.get() {
        Some(listener) => listener(Array::of(message.to_string().as_bytes())),
        None => print_error(message),
    }
}

/// Ends the process over something that leaves the emulator unable to run anything.
pub(crate) fn give_up(message: &dyn Display) -> ! {
    refuse(message);
    // A listener gets no time to tell.
    if INABILITY_LISTENER.get().is_some() {
        print_error(message);
    }
    // Exit handlers would call back into a HIP runtime that is in the middle of a call.
    os::exit_at_once(EXIT_UNABLE)
}

pub(crate) fn internal_error() -> Status {
    print_error(&"the emulator failed; please report this, with the message above");
    Status::ILLEGAL_INSTRUCTION
}

/// Tells the handlers of memory faults, or else `fail_queue`.
pub(crate) fn report(
    agent: Agent,
    dispatch: &Dispatch,
    fault: &Fault,
    fail_queue: impl Fn(Status),
) {
    let kernel = executable::kernel_name(dispatch.kernel_object);
    let offset = executable::offset_in_code_object(fault.pc);
    let offset = offset
        .map(|offset| format!(" (code object offset {offset:#x})"))
        .unwrap_or_default();
    let place = format!("{fault} of kernel {kernel}{offset}");
    let fail_for =
        |reason, status| stop::publish(reason, dispatch, fault, "", || fail_queue(status));
    let (address, advice) = match fault.cause {
        Cause::Stopped { ref waves } => {
            let reason = supervision::reason_for_stop();
            if !stop::has_reader() {
                supervision::report_stop(reason, &kernel, waves);
            }
            return fail_for(reason, Status::ERROR);
        }
        Cause::Deadlock(ref finding) => {
            // A listener ends the process.
            checks::report(dispatch, finding, 1);
            print_error(&checks::describe_deadlock(&kernel, finding));
            return fail_queue(Status::ERROR);
        }
        Cause::Trap { .. } => return fail_for(Reason::Fault, Status::EXCEPTION),
        Cause::TooMuchLds { .. } => {
            let description = fault.cause.to_string();
            if !stop::has_reader() {
                say("emulator", &format_args!("kernel {kernel}: {description}"));
            }
            let fail = || fail_queue(Status::INVALID_ALLOCATION);
            return stop::publish(Reason::Fault, dispatch, fault, &description, fail);
        }
        Cause::Unsupported { .. } | Cause::UnallocatedRegister { .. } => {
            print_error(&format_args!(
                "{place}; run it on a GPU or build it for another architecture, and please report this"
            ));
            return fail_queue(Status::ILLEGAL_INSTRUCTION);
        }
        Cause::PageFault { address }
        | Cause::MisalignedAtomic { address }
        | Cause::BadJump { address } => (address, ""),
        Cause::StackOverflow { offset, .. } => (
            hipsan_machine::PRIVATE_APERTURE + u64::from(offset),
            "; if it recurses, raise the limit with hipDeviceSetLimit(hipLimitStackSize, ...)",
        ),
    };
    if !stop::has_reader() {
        say("emulator", &format_args!("{place}{advice}"));
    }
    let reasons = match fault.cause {
        Cause::PageFault { .. } => PAGE_NOT_PRESENT,
        _ => 0,
    };
    let handlers = lock(&FAULT_HANDLERS).clone();
    let description = format!("{}{advice}", fault.cause);
    let dealt_with_it = stop::publish(Reason::Fault, dispatch, fault, &description, || {
        handlers
            .iter()
            .filter(|handler| handler(agent, address, reasons))
            .count()
    });
    if dealt_with_it == 0 {
        std::process::abort();
    }
}
