//! Hands a finding of the machine's checks to hipsan's runtime.

use hipsan_abi::checks::{Listener, Report};
use hipsan_abi::stop::Array;
use hipsan_machine::{Dispatch, Finding};

use super::stop::Places;
use crate::executables::Executables;

pub(super) fn report(
    listener: Listener,
    executables: &Executables,
    dispatch: &Dispatch,
    finding: &Finding,
    occurrences: u64,
) {
    let locate = |addresses: &[u64]| Places::of(executables, addresses.iter().map(|&pc| (pc, 1)));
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
        instruction: Array::of(finding.instruction.as_bytes()),
        arguments: Array::of(&finding.arguments),
    });
}
