//! Tells the user and the program that a dispatch failed, in the ways that ROCr does.

use std::collections::BTreeMap;
use std::fmt::Write;
use std::sync::{Arc, Mutex, OnceLock};

use hipsan_abi::checks::{Act, Listener};
use hipsan_abi::stop::Reason;
use hipsan_machine::{Cause, Dispatch, Fault, Finding};

use super::{Resources, checks, stop};
use crate::client::{Client, print_error, say};
use crate::executables::Executables;
use crate::status::Status;
use crate::topology::Agent;
use crate::{interrupt, lock, os};

/// `HSA_AMD_MEMORY_FAULT_PAGE_NOT_PRESENT`. HSA has no reasons for the other memory faults.
const PAGE_NOT_PRESENT: u32 = 1;
const PLACES_SHOWN: usize = 8;

/// Is given the agent, address and reasons of a memory fault, and returns whether it dealt with it.
pub(crate) type FaultHandler = Arc<dyn Fn(Agent, u64, u32) -> bool + Send + Sync>;

pub(super) struct Failures {
    client: Arc<Client>,
    executables: Arc<Executables>,
    pub(super) fault_handlers: Mutex<Vec<FaultHandler>>,
    /// Is told of deadlocks.
    pub(super) finding_listener: OnceLock<Listener>,
}

impl Failures {
    pub(super) fn new(resources: &Resources) -> Self {
        Self {
            client: Arc::clone(&resources.client),
            executables: Arc::clone(&resources.executables),
            fault_handlers: Mutex::default(),
            finding_listener: OnceLock::new(),
        }
    }

    /// Tells the handlers of memory faults, or else `fail_queue`.
    pub(super) fn report(
        &self,
        agent: Agent,
        dispatch: &Dispatch,
        fault: &Fault,
        fail_queue: impl Fn(Status),
    ) {
        let kernel = self.executables.kernel_name(dispatch.kernel_object);
        let offset = self.executables.offset_in_code_object(fault.pc);
        let offset = offset
            .map(|offset| format!(" (code object offset {offset:#x})"))
            .unwrap_or_default();
        let place = format!("{fault} of kernel {kernel}{offset}");
        let fail_for = |reason, status| {
            stop::publish(&self.executables, reason, dispatch, fault, "", || {
                fail_queue(status)
            })
        };
        let (address, advice) = match fault.cause {
            Cause::Stopped { ref waves } => {
                let reason = if interrupt::has_come() {
                    Reason::Interrupt
                } else {
                    Reason::TimeLimit
                };
                if !self.client.reads_stops() {
                    self.report_stop(reason, &kernel, waves);
                }
                return fail_for(reason, Status::ERROR);
            }
            Cause::Deadlock(ref finding) => {
                // A listener ends the process.
                if let Some(&listener) = self.finding_listener.get() {
                    checks::report(listener, &self.executables, dispatch, finding, 1);
                }
                print_error(&self.describe_deadlock(&kernel, finding));
                return fail_queue(Status::ERROR);
            }
            Cause::Trap { .. } => return fail_for(Reason::Fault, Status::EXCEPTION),
            Cause::OverBudget => return fail_for(Reason::OverBudget, Status::EXCEPTION),
            Cause::TooMuchLds { .. } => {
                let description = fault.cause.to_string();
                if !self.client.reads_stops() {
                    say("emulator", &format_args!("kernel {kernel}: {description}"));
                }
                let fail = || fail_queue(Status::INVALID_ALLOCATION);
                return stop::publish(
                    &self.executables,
                    Reason::Fault,
                    dispatch,
                    fault,
                    &description,
                    fail,
                );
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
        if !self.client.reads_stops() {
            say("emulator", &format_args!("{place}{advice}"));
        }
        let reasons = match fault.cause {
            Cause::PageFault { .. } => PAGE_NOT_PRESENT,
            _ => 0,
        };
        let handlers = lock(&self.fault_handlers).clone();
        let description = format!("{}{advice}", fault.cause);
        let dealt_with_it = stop::publish(
            &self.executables,
            Reason::Fault,
            dispatch,
            fault,
            &description,
            || {
                handlers
                    .iter()
                    .filter(|handler| handler(agent, address, reasons))
                    .count()
            },
        );
        if dealt_with_it == 0 {
            std::process::abort();
        }
    }

    /// For when no runtime is listening.
    fn describe_deadlock(&self, kernel: &str, finding: &Finding) -> String {
        let [x, y, z] = finding
            .moments
            .first()
            .map_or([0; 3], |moment| moment.block);
        let mut text =
            format!("block ({x},{y},{z}) of kernel {kernel} can never go on; its waves are:");
        for moment in &finding.moments {
            let pc = moment.stack.first().copied().unwrap_or(0);
            let offset = self.executables.offset_in_code_object(pc).unwrap_or(pc);
            let doing = if moment.act == Act::Barrier {
                "waiting"
            } else {
                "spinning"
            };
            let _ = write!(
                text,
                "\n    {} {doing} at code object offset {offset:#x}",
                moment.waves
            );
        }
        text
    }

    /// Says where the waves of a stopped kernel were. An interrupt then ends the process.
    fn report_stop(&self, reason: Reason, kernel: &str, waves: &BTreeMap<u64, usize>) {
        let mut places: Vec<_> = waves.iter().collect();
        places.sort_by_key(|&(_, count)| std::cmp::Reverse(count));
        let mut text = String::new();
        for &(&pc, count) in places.iter().take(PLACES_SHOWN) {
            let offset = self.executables.offset_in_code_object(pc).unwrap_or(pc);
            let _ = write!(text, "\n    {count} at code object offset {offset:#x}");
        }
        if places.len() > PLACES_SHOWN {
            let others = places.len() - PLACES_SHOWN;
            let _ = write!(text, "\n    and more at {others} other places");
        }
        if reason == Reason::Interrupt {
            say(
                "emulator",
                &format_args!("interrupted in kernel {kernel}; its waves were:{text}"),
            );
            os::die_of_interrupt();
        } else {
            print_error(&format_args!(
                "kernel {kernel} ran past the time limit; its waves were:{text}"
            ));
        }
    }
}
