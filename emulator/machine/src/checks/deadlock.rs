//! Tells a workgroup that can never go on from one that takes long.
//!
//! A barrier that every wave signals never hangs, since it does not wait for waves that have ended.
//! It takes a wave that spins. So a workgroup that has run for long is run a loop iteration at a time, under a
//! [`SpinWatch`]. If all its registers, stacks and LDS come back to an earlier state, and it has neither
//! changed global memory nor read a clock, it will repeat that until someone else writes what it
//! reads. If that is only LDS, nobody can.

use std::collections::BTreeSet;
use std::ops::Range;

use hipsan_abi::checks::{Act, Problem};

use super::launch::Kernel;
use crate::decode::{Control, HardwareRegister, Op};
use crate::execute::Event;
use crate::finding::{Finding, MAX_DEPTH, by_place, moment};
use crate::grid::Group;
use crate::lanes::{Row, lanes_of};
use crate::memory::{Data, PAGE_SIZE, Space};
use crate::wave::Wave;

#[derive(Clone)]
pub(crate) struct SpinWatch {
    /// What nobody writes while the kernel runs.
    description: [Range<u64>; 2],
    /// What only the kernel writes, though HIP may keep it in the host's memory.
    grid_barrier: Range<u64>,
    /// It has changed global memory or read a clock.
    pub(crate) has_moved: bool,
    /// An address in each page of global memory that it has read, other than those above.
    pub(crate) polled: BTreeSet<u64>,
    pub(crate) awaits_other_workgroups: bool,
}

impl SpinWatch {
    pub(crate) fn new(kernel: &Kernel<'_>) -> Self {
        Self {
            description: kernel.description(),
            grid_barrier: kernel.grid_barrier(),
            has_moved: false,
            polled: BTreeSet::new(),
            awaits_other_workgroups: false,
        }
    }

    pub(super) fn instruction(&mut self, op: &Op) {
        match op {
            Op::Control(
                Control::ReadClock(_)
                | Control::ReadRegister {
                    register: HardwareRegister::Cycles { .. },
                    ..
                },
            ) => self.has_moved = true,
            Op::Control(Control::GridBarrier(_)) => self.awaits_other_workgroups = true,
            _ => {}
        }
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
                self.read(address);
            }
        }
    }

    fn read(&mut self, address: u64) {
        let page = address & !(PAGE_SIZE - 1)..=address | (PAGE_SIZE - 1);
        if self.grid_barrier.contains(&address) {
            self.awaits_other_workgroups = true;
        } else if !self.description.iter().any(|part| part.contains(&address))
            && self.polled.range(page).next().is_none()
        {
            self.polled.insert(address);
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
        let stack = [pc].into_iter().chain(callers).take(MAX_DEPTH);
        moment(act, group, index, wave.first_lane(), stack.collect())
    });
    Finding::new(Problem::Deadlock, by_place(moments))
}
