//! What the checkers need to know of an instruction, worked out once.

use hipsan_abi::side_table::Tag;

use super::cues::Cues;
use crate::decode::{Control, Move, Op};
use crate::side_table::{OwnCode, Scope, SideTable};

/// Which checkers an instruction matters to. Each matters to those of the ones before it too.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Concern {
    /// It only computes or branches.
    Values,
    /// A shuffle, a marker, or an operation on a cache that orders nothing.
    Issues,
    /// An access, a fence or a barrier.
    Events,
    /// An access that no instrumented code has judged, or a call or return, for that one's stack.
    UncheckedAccesses,
}

pub(crate) struct Note {
    pub(crate) concern: Concern,
    pub(crate) cues: Cues,
    pub(super) is_coherent: bool,
    pub(super) scope: Option<Scope>,
    pub(super) tag: Option<Tag>,
    pub(super) own: Option<OwnCode>,
    /// One that comes just before it.
    pub(super) fence: Option<Scope>,
    pub(super) op: Op,
}

impl Note {
    pub(crate) fn new(pc: u64, op: Op, table: &SideTable) -> Self {
        // Without the compiler's word, a fence shows by what it does to the caches.
        let shows_fence = matches!(
            op,
            Op::Control(Control::Cache {
                reaches_device: true,
                ..
            })
        );
        let guessed = (shows_fence && !table.is_exact).then_some(Scope::Device);
        let fence = table.fence_at(pc).or(guessed);
        let tag = table.tag_at(pc);
        let concern = match &op {
            Op::Memory(access)
                if access.route.may_reach_global_memory() && table.is_unchecked_at(pc) =>
            {
                Concern::UncheckedAccesses
            }
            Op::Control(Control::Jump { .. }) => Concern::UncheckedAccesses,
            Op::Memory(_)
            | Op::Control(
                Control::Barrier(_)
                | Control::GridBarrier(_)
                | Control::Cache { acquires: true, .. },
            ) => Concern::Events,
            _ if fence.is_some() => Concern::Events,
            Op::Move(Move::Gather { .. }) | Op::Control(Control::Cache { .. }) => Concern::Issues,
            _ if matches!(tag, Some(Tag::NarrowBallot | Tag::MaskWithoutCaller)) => Concern::Issues,
            Op::Control(_)
            | Op::Scalar(_)
            | Op::Lanes(_)
            | Op::Conversion(_)
            | Op::Move(_)
            | Op::Matrix(_)
            | Op::Unsupported(_) => Concern::Values,
        };
        Self {
            concern,
            cues: Cues::of(&op),
            is_coherent: matches!(&op, Op::Memory(access) if access.is_coherent),
            scope: table.atomic_scope_at(pc),
            tag,
            own: table.own_code_at(pc),
            fence,
            op,
        }
    }
}
