//! `--check init`: values from memory that was never written, where they come to matter.
//!
//! Every bit of every register, and of LDS and the stacks, is defined or not. `rules` says what an
//! instruction makes of undefined bits. Copying them is no error. It is one when they decide which
//! lanes run or where a wave jumps, when they form an address, and when something that was computed
//! from them is stored in global memory.
//!
//! Libraries compute on the unused part of a tile, pass it through LDS and then drop it. So a
//! comparison, or a computed value stored in LDS or in a local array, is only noted. If the value
//! later comes to matter, that first use is what is reported.

mod accesses;
mod atomics;
mod flow;
mod memory;
mod operations;
mod registers;
mod rules;
mod sources;
#[cfg(test)]
mod tests;
mod unwritten;

use std::ops::Range;

use hipsan_abi::checks::{Act, Problem};

pub(super) use sources::Sources;
pub(crate) use unwritten::Unwritten;

use super::checker::{Checker, Hook, Position};
use super::cues::Cues;
use super::launch::CheckedLaunch;
use crate::decode::{Op, Word};
use crate::execute::Event;
use crate::lanes::Row;
use crate::memory::{Access, Data, Space};
use crate::side_table::OwnCode;
use crate::target::Sgpr;
use crate::wave::Wave;
use memory::{Shadow, is_of_words, partial_lanes, runs};
use operations::Pending;
use registers::Registers;
use sources::{Origin, Tracer};

pub(super) struct Init<'a> {
    launch: &'a CheckedLaunch<'a>,
    unwritten: &'a Unwritten,
    tracer: Tracer<'a>,
    shadow: Shadow<'a>,
    waves: Vec<Registers>,
    pending: [Pending; 2],
}

impl<'a> Init<'a> {
    pub(super) fn new(
        launch: &'a CheckedLaunch<'a>,
        unwritten: &'a Unwritten,
        sources: &'a Sources,
    ) -> Self {
        Self {
            launch,
            unwritten,
            tracer: Tracer::new(launch, sources),
            shadow: Shadow::new(
                unwritten,
                launch.kernel.memory,
                launch.kernel.dispatch.group_segment_size,
            ),
            waves: Vec::new(),
            pending: Default::default(),
        }
    }

    fn report(&self, origin: Origin, problem: Problem, at: &Position, lanes: u64) {
        let problem = match at.own {
            _ if lanes == 0 || self.launch.kernel.table.is_of_runtime => return,
            None => problem,
            // If the verdict is against it, the access itself is never made.
            Some(OwnCode::Verdict) => Problem::UninitializedAddress,
            Some(_) => return,
        };
        self.tracer.report(origin, problem, at, lanes);
    }
}

impl Checker for Init<'_> {
    fn start(&mut self, waves: &[Position]) {
        self.waves.resize_with(waves.len(), Registers::default);
        self.waves.iter_mut().for_each(Registers::reset);
        self.shadow.start(waves.len());
    }

    fn hooks(&self) -> &'static [Hook] {
        &[
            Hook::Instruction,
            Hook::Issued,
            Hook::Access,
            Hook::Accessed,
        ]
    }

    fn follows(&self, wave: usize) -> Cues {
        match self.waves[wave].is_clean() {
            true => Cues::NONE,
            false => Cues::ANY,
        }
    }

    fn instruction(&mut self, at: &Position, wave: &Wave, op: &Op) {
        if self.waves[at.wave].is_clean() {
            return;
        }
        self.follow(at, wave, op);
        let registers = &mut self.waves[at.wave];
        if registers.scalar(Sgpr::EXEC).bits | registers.scalar(Sgpr::EXEC.plus(1)).bits != 0 {
            let (exec, origin) = registers.mask(wave, Word::Scalar(Sgpr::EXEC));
            // The masks with which the lanes come back after the branch are the same mistake.
            registers.define_scalars_from(origin.source);
            registers.define_scalars(Sgpr::EXEC, 2);
            self.report(
                origin,
                Problem::UninitializedCondition,
                at,
                exec.undefined & at.exec,
            );
        }
    }

    fn issued(&mut self, at: &Position, wave: &Wave, op: &Op) {
        self.spoil_idle_sources(at, wave, op);
    }

    fn access(&mut self, _: &Position, event: &Event<'_>, _: &mut dyn FnMut(&mut Data)) {
        if event.space == Space::Global && event.act() == Act::Write && !is_of_words(event) {
            let lanes = partial_lanes(event.access);
            runs(Access {
                lanes,
                ..event.access
            })
            .for_each(|run| self.shadow.before_partial_store(run));
        }
    }

    fn accessed(&mut self, at: &Position, event: &Event<'_>, incoming: Option<&[Row]>) {
        let Some(incoming) = incoming else { return };
        self.follow_access(at, event, incoming);
    }

    fn returned(&mut self, at: &Position, stack_top: u32) {
        self.shadow.pop_frame(at, stack_top);
    }

    fn allocated(&mut self, block: Range<u64>) {
        self.unwritten.refill(self.launch.kernel.memory, block);
    }
}
