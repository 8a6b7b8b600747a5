//! What a checker is told.

use std::ops::Range;

use hipsan_abi::checks::Act;
use hipsan_abi::side_table::Tag;

use super::Moment;
use crate::flow::Flow;
use crate::isa::Transfer;
use crate::lanes::{Row, join, low_bits, split};
use crate::memory::{Access, Data, Space};
use crate::side_table::{OwnCode, Scope};
use crate::wave::{Call, Sgpr, Wave};
use crate::workgroup::Group;

/// Follows one workgroup at a time.
pub(super) trait Checker {
    /// Forgets the last workgroup. `waves` are about to start.
    fn start(&mut self, waves: &[Position]);

    /// Before each instruction. Only for a checker that [asks for it](Self::follows_values).
    fn instruction(&mut self, _at: &Position, _wave: &Wave, _flow: &Flow) {}

    /// Is asked when the wave gets its turn, and after each of its accesses.
    fn follows_values(&self, _wave: usize) -> bool {
        false
    }

    /// Before an access. `peek` loads what the memory holds.
    fn access(&mut self, _at: &Position, _event: &Event<'_>, _peek: &mut dyn FnMut(&mut Data)) {}

    /// After each [`Self::access`], with what it has read. `None` if it faulted.
    fn accessed(&mut self, _at: &Position, _event: &Event<'_>, _incoming: Option<&Data>) {}

    /// The wave has released what it did so far.
    fn fence(&mut self, _at: &Position, _scope: Scope) {}

    /// All waves that have not ended are at a barrier, and will now go on.
    fn barrier(&mut self, _waves: &[&Position]) {}

    /// The wave has come to, or is leaving, the hardware's barrier between workgroups.
    fn grid_barrier(&mut self, _at: &Position) {}

    /// A function has returned, and the stack from this offset on is free.
    fn returned(&mut self, _at: &Position, _stack_top: u32) {}

    /// The device heap has handed this out.
    fn allocated(&mut self, _block: Range<u64>) {}
}

/// One instruction's accesses to one kind of memory.
pub(crate) struct Event<'a> {
    pub(crate) space: Space,
    pub(crate) access: Access<'a>,
    pub(crate) moved: Moved<'a>,
    /// What a store writes, or the two operands of an atomic.
    pub(crate) outgoing: &'a Data,
}

#[derive(Clone, Copy)]
pub(crate) enum Moved<'a> {
    Vector(&'a Transfer),
    /// A scalar load into the registers from this one on. It counts as the first enabled lane's.
    Scalar(Sgpr),
}

impl Event<'_> {
    pub(super) fn act(&self) -> Act {
        match self.moved {
            Moved::Vector(Transfer::Store { .. }) => Act::Write,
            Moved::Vector(Transfer::Atomic { .. }) => Act::Atomic,
            _ => Act::Read,
        }
    }

    /// What a lane leaves in the word of memory that held `old`, as its first 64 bits.
    pub(super) fn new_value(&self, lane: usize, old: &Data) -> u64 {
        let pair = |rows: &[Row]| {
            let both = join(rows[0][lane], rows[1][lane]);
            both & low_bits(8 * self.access.size as u32)
        };
        match self.moved {
            Moved::Vector(Transfer::Atomic { change, .. }) => {
                change(pair(old), pair(self.outgoing), pair(&self.outgoing[2..]))
                    & low_bits(8 * self.access.size as u32)
            }
            Moved::Vector(Transfer::Store { .. }) => pair(self.outgoing),
            _ => pair(old),
        }
    }

    /// A bit for each of a lane's bytes that its store or atomic makes different from `old`.
    pub(super) fn changed_bytes(&self, lane: usize, old: &Data) -> u64 {
        let new = split(self.new_value(lane, old));
        let mut changed = 0;
        for (word, old) in old[..self.access.size.div_ceil(4)].iter().enumerate() {
            let new = new.get(word).unwrap_or(&self.outgoing[word][lane]);
            for (byte, difference) in (new ^ old[lane]).to_le_bytes().into_iter().enumerate() {
                changed |= u64::from(difference != 0) << (4 * word + byte);
            }
        }
        changed & low_bits(self.access.size as u32)
    }
}

/// Where a wave is, and what is known of its instruction.
#[derive(Clone, Default)]
pub(super) struct Position {
    pub(super) group: Group,
    /// Its number in the workgroup.
    pub(super) wave: usize,
    pub(super) pc: u64,
    pub(super) exec: u64,
    pub(super) tag: Option<Tag>,
    pub(super) own: Option<OwnCode>,
    /// The instruction has cache policy bits that an atomic or volatile access would have.
    pub(super) is_coherent: bool,
    /// Outermost first, with the stack pointers in bytes of one lane. Each has a number that stands
    /// for its place in the source and those of its callers.
    pub(super) calls: Vec<(Call, u64)>,
}

impl Position {
    /// Stands for the calls that led here.
    pub(super) fn context(&self) -> u64 {
        self.calls.last().map_or(0, |&(_, number)| number)
    }

    /// Stands for the place of a call or a barrier in the source, and for the calls that led there.
    pub(super) fn site(&self) -> u64 {
        let own = match self.tag {
            Some(Tag::Site(number)) => number.into(),
            _ => self.pc,
        };
        (self.context().rotate_left(29) ^ own).wrapping_mul(0x9e37_79b9_7f4a_7c15)
    }

    /// Innermost first. hipsan's own function is left out.
    pub(super) fn stack(&self) -> Vec<u64> {
        let callers = self.calls.iter().rev().map(|(call, _)| call.pc);
        let own = self.own.is_none().then_some(self.pc);
        own.into_iter()
            .chain(callers)
            .take(Moment::MAX_DEPTH)
            .collect()
    }

    pub(super) fn moment(&self, act: Act, lane: usize) -> Moment {
        Moment::new(act, self.group, self.wave, lane, self.stack())
    }

    pub(super) fn first_lane(&self) -> usize {
        self.exec.trailing_zeros() as usize % 64
    }
}
