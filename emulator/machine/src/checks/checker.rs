//! What a checker is told, and what it may answer.

use std::ops::Range;

use hipsan_abi::checks::Act;
use hipsan_abi::side_table::Tag;

use super::cues::Cues;
use crate::decode::{Op, Route};
use crate::execute::{Brief, Event};
use crate::finding::{self, MAX_DEPTH, Moment};
use crate::grid::Group;
use crate::lanes::{Row, low_bits};
use crate::memory::Data;
use crate::side_table::{OwnCode, Scope};
use crate::wave::{Call, Wave};

/// Calls that are too frequent to make of every checker.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Hook {
    /// With [`Checker::follows`].
    Instruction,
    Issued,
    Veto,
    Access,
    Accessed,
    /// The `signals` of [`Checker::barrier`], which are none if no checker wants them.
    Signals,
}

impl Hook {
    pub(super) const ALL: [Self; 6] = [
        Self::Instruction,
        Self::Issued,
        Self::Veto,
        Self::Access,
        Self::Accessed,
        Self::Signals,
    ];
}

/// Follows one workgroup at a time.
pub(super) trait Checker {
    /// Forgets the last workgroup. `waves` are about to start.
    fn start(&mut self, waves: &[Position]);

    /// Which of the frequent calls it wants. It is asked once.
    fn hooks(&self) -> &'static [Hook];

    /// Whether it needs to hear of nothing else. Most instructions then run as if nobody watched.
    fn minds_only_unchecked_accesses(&self) -> bool {
        false
    }

    /// Before each instruction that it [follows](Self::follows), and maybe before others.
    fn instruction(&mut self, _at: &Position, _wave: &Wave, _op: &Op) {}

    /// Before each access, shuffle, cache operation and marker of the compiler's, whatever lanes it
    /// has. It comes after [`Self::instruction`].
    fn issued(&mut self, _at: &Position, _wave: &Wave, _op: &Op) {}

    /// Is asked when the wave gets its turn, and after each of its accesses, shuffles and waits.
    fn follows(&self, _wave: usize) -> Cues {
        Cues::NONE
    }

    /// The lanes whose access must not be made. No checker is told of those, and they read zero.
    fn veto(&mut self, _at: &Position, _event: &Event<'_>) -> u64 {
        0
    }

    /// An address of the last access, and a range around it in which it would veto nothing. It need not be
    /// told of accesses there, unless their scalar base is elsewhere.
    fn take_cleared(&mut self) -> Option<(u64, Range<u64>)> {
        None
    }

    /// See [`Watcher::wrapped`](crate::execute::Watcher::wrapped). No such access is made.
    fn wrapped(&mut self, _at: &Position, _event: &Event<'_>) {}

    /// See [`Watcher::admits`](crate::execute::Watcher::admits). It is asked only where no other checker
    /// wants to hear of the access.
    fn admits(&mut self, _at: &Position, _brief: &Brief<'_>) -> bool {
        false
    }

    /// After a store that it has admitted.
    fn stored(&mut self) {}

    /// Before an access. `peek` loads what the memory holds.
    fn access(&mut self, _at: &Position, _event: &Event<'_>, _peek: &mut dyn FnMut(&mut Data)) {}

    /// After each [`Self::access`], with what it has read. `None` if it faulted.
    fn accessed(&mut self, _at: &Position, _event: &Event<'_>, _incoming: Option<&[Row]>) {}

    /// The wave has released what it did so far.
    fn fence(&mut self, _at: &Position, _scope: Scope) {}

    /// The wave has dropped what its caches held, so it sees all that it knows to be released.
    fn acquired(&mut self, _at: &Position) {}

    /// The wave has signalled the barrier, and runs on.
    fn signalled(&mut self, _at: &Position) {}

    /// The barrier has completed. `signals` are where the waves signalled it. Those of `running`
    /// have yet to wait at it, and the others now go on.
    fn barrier(&mut self, _signals: &[&Position], _running: u64) {}

    /// The wave has come to its wait after the barrier had completed.
    fn passed(&mut self, _at: &Position) {}

    /// The wave has come to, or is leaving, the hardware's barrier between workgroups.
    fn grid_barrier(&mut self, _at: &Position) {}

    /// A function has returned, and the stack from this offset on is free.
    fn returned(&mut self, _at: &Position, _stack_top: u32) {}

    /// The device heap has handed this out.
    fn allocated(&mut self, _block: Range<u64>) {}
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
    /// See [`SideTable::atomic_scope_at`](crate::side_table::SideTable::atomic_scope_at).
    pub(super) scope: Option<Scope>,
    /// Is there if the instruction may reach global memory, and no instrumented code has judged that.
    pub(super) unchecked: Option<Unchecked>,
    /// Outermost first, with the stack pointers in bytes of one lane. Each has a number that stands
    /// for its place in the source and those of its callers.
    pub(super) calls: Vec<(Call, u64)>,
}

/// What an [`Event`] does not say of its instruction.
#[derive(Clone, Copy)]
pub(super) struct Unchecked {
    /// The address in its buffer descriptor or its scalar registers, which all lanes start from.
    pub(super) base: Option<u64>,
    pub(super) is_scalar_of_four_words: bool,
}

impl Unchecked {
    #[inline(always)]
    pub(super) fn of(route: &Route, wave: &Wave) -> Self {
        let route = match route {
            Route::IntoLds(load, _) => load,
            other => other,
        };
        let of_descriptor = |first| wave.pair(first) & low_bits(48);
        let base = match *route {
            Route::Scalar(load) if load.is_buffer => Some(of_descriptor(load.base)),
            Route::Scalar(load) => Some(wave.pair(load.base)),
            Route::Buffer(buffer) => Some(of_descriptor(buffer.resource)),
            Route::Flat(flat) | Route::Block(flat) => {
                (!flat.is_vector_wide).then(|| wave.uniform_pair(flat.base))
            }
            Route::Strided(strided) => Some(wave.uniform_pair(strided.base)),
            Route::Lds(_) | Route::Counter(_) | Route::IntoLds(..) => None,
        };
        Self {
            base,
            is_scalar_of_four_words: matches!(route, Route::Scalar(load) if load.size == 16),
        }
    }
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
        own.into_iter().chain(callers).take(MAX_DEPTH).collect()
    }

    pub(super) fn moment(&self, act: Act, lane: usize) -> Moment {
        finding::moment(act, self.group, self.wave, lane, self.stack())
    }

    pub(super) fn first_lane(&self) -> usize {
        self.exec.trailing_zeros() as usize % 64
    }
}
