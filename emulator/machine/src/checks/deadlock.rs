//! Tells a workgroup that can never go on from one that takes long.
//!
//! A barrier alone never hangs, since it does not wait for waves that have ended. It takes a wave
//! that spins. So a workgroup that has run for long is run a loop iteration at a time, under a
//! [`Probe`]. If all its registers, stacks and LDS come back to an earlier state, and it has neither
//! changed global memory nor read a clock, it will repeat that until someone else writes what it
//! reads. If that is only LDS, nobody can.

use std::collections::BTreeSet;

use hipsan_abi::checks::{Act, Problem};

use super::{Event, Finding, Moment};
use crate::flow::Flow;
use crate::lanes::{Row, lanes_of};
use crate::memory::{Data, PAGE_SIZE, Space};
use crate::wave::Wave;
use crate::workgroup::Group;

#[derive(Default)]
pub(crate) struct Probe {
    /// It has changed global memory or read a clock.
    pub(crate) has_moved: bool,
    /// An address in each page of global memory that it has read.
    pub(crate) polled: BTreeSet<u64>,
    pub(crate) awaits_other_workgroups: bool,
}

impl Probe {
    pub(super) fn instruction(&mut self, flow: &Flow, is_grid_barrier: bool) {
        self.has_moved |= matches!(flow, Flow::Clock(..));
        self.awaits_other_workgroups |= is_grid_barrier;
    }

    pub(super) fn access(&mut self, event: &Event<'_>, peek: &mut dyn FnMut(&mut Data)) {
        if event.space != Space::Global {
            return;
        }
        let lanes = || lanes_of(event.access.lanes);
        if event.act() != Act::Read {
            let mut old = [Row::ZERO; 4];
            peek(&mut old);
            self.has_moved |= lanes().any(|lane| event.changed_bytes(lane, &old) != 0);
        }
        if event.act() != Act::Write {
            for address in lanes().map(|lane| event.access.addresses[lane]) {
                let page = address & !(PAGE_SIZE - 1);
                if self
                    .polled
                    .range(page..=page | (PAGE_SIZE - 1))
                    .next()
                    .is_none()
                {
                    self.polled.insert(address);
                }
            }
        }
    }
}

/// `waves` are those that have not ended: each one's number, and whether it is at a barrier.
pub(crate) fn deadlock<'a>(
    group: Group,
    waves: impl Iterator<Item = (usize, &'a Wave, bool)>,
) -> Finding {
    let moments = waves.map(|(index, wave, waits)| {
        // A wave that waits has already passed the instruction.
        let (act, pc) = if waits {
            (Act::Barrier, wave.pc - 4)
        } else {
            (Act::Spin, wave.pc)
        };
        let callers = wave.calls.iter().rev().map(|call| call.pc);
        let stack = [pc].into_iter().chain(callers).take(Moment::MAX_DEPTH);
        Moment::new(act, group, index, wave.first_lane(), stack.collect())
    });
    Finding::new(Problem::Deadlock, Moment::by_place(moments))
}
