//! Starts the machine's checks for hipsan's runtime, and hands it their findings.

use std::fmt::Write;
use std::sync::OnceLock;

use hipsan_abi::checks::{Act, Listener, Report, Selection};
use hipsan_abi::stop::Array;
use hipsan_machine::{Dispatch, Finding};

use crate::address_space::MACHINE;
use crate::executable;
use crate::stop::Places;

static LISTENER: OnceLock<Listener> = OnceLock::new();

pub(crate) extern "C" fn start(selection: Selection, listener: Listener) {
    LISTENER.get_or_init(|| listener);
    MACHINE.start_checks(selection, Box::new(report));
}

pub(crate) fn report(dispatch: &Dispatch, finding: &Finding, occurrences: u64) {
    let Some(listener) = LISTENER.get() else {
        return;
    };
    let locate = |addresses: &[u64]| Places::of(addresses.iter().map(|&pc| (pc, 1)));
    let stacks: Vec<_> = finding
        .moments
        .iter()
        .map(|moment| locate(&moment.stack))
        .collect();
    let events = finding
        .moments
        .iter()
        .zip(&stacks)
        .map(|(moment, stack)| moment.with_stack(stack.array()));
    let (events, frame) = (Vec::from_iter(events), locate(finding.frame.as_slice()));
    listener(&Report {
        problem: finding.problem,
        packet: dispatch.packet,
        kernel_object: dispatch.kernel_object,
        occurrences,
        events: Array::of(&events),
        subject: finding.subject,
        frame: frame.array(),
    });
}

/// For when no runtime is listening.
pub(crate) fn describe_deadlock(kernel: &str, finding: &Finding) -> String {
    let [x, y, z] = finding
        .moments
        .first()
        .map_or([0; 3], |moment| moment.block);
    let mut text =
        format!("block ({x},{y},{z}) of kernel {kernel} can never go on; its waves are:");
    for moment in &finding.moments {
        let pc = moment.stack.first().copied().unwrap_or(0);
        let offset = executable::offset_in_code_object(pc).unwrap_or(pc);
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
