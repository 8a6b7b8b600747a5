//! Hands what the machine's checks have found to hipsan's runtime.

use hipsan_abi::checks::{Listener, Report};
use hipsan_abi::footprint;
use hipsan_abi::stop::Array;
use hipsan_machine::{Dispatch, Finding, Footprint};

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

pub(super) fn pass_on(listener: footprint::Listener, dispatch: &Dispatch, footprint: &Footprint) {
    let sites = footprint.sites.iter();
    let sites = Vec::from_iter(sites.map(|site| site.with_stack(Array::of(&site.stack))));
    listener(&footprint::Footprint {
        packet: dispatch.packet,
        sites: Array::of(&sites),
        tiles: Array::of(&footprint.tiles),
    });
}
