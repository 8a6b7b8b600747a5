//! Turns what the emulator's race, init and sync checks report into findings.

use hipsan_abi::checks::{Act, Problem};

use crate::origin::first_user_frame;
use crate::{Access, AccessKind, Finding, Frame, Kind, Related, Role};

/// An [`Event`](hipsan_abi::checks::Event) with its source lines.
pub struct Event {
    pub act: Act,
    pub block: [u32; 3],
    pub thread: [u32; 3],
    pub waves: u32,
    pub size: u32,
    pub address: u64,
    pub stack: Vec<Frame>,
}

impl Event {
    fn access(&self) -> Option<Access> {
        let kind = match self.act {
            Act::Read => AccessKind::Read,
            Act::Write => AccessKind::Write,
            Act::Atomic => AccessKind::Atomic,
            Act::Use | Act::Barrier | Act::Spin => return None,
        };
        let (size, address) = (self.size.into(), self.address);
        (size > 0).then_some(Access {
            kind,
            size,
            address,
        })
    }

    fn position(&self) -> Option<(Option<u32>, Option<u32>)> {
        let frame = &self.stack[first_user_frame(&self.stack)?];
        Some((frame.line, frame.column))
    }

    fn into_related(self, problem: Problem) -> Related {
        let role = match (problem, self.act) {
            (Problem::Race, _) => Role::Conflict,
            (Problem::PartialBarrier, _) => Role::Bypass,
            (_, Act::Barrier) => Role::Barrier,
            (_, Act::Spin) => Role::Spin,
            _ => Role::Origin,
        };
        // The value may have been read by any thread, and in an earlier launch.
        let has_thread = role != Role::Origin;
        Related {
            role,
            block: has_thread.then_some(self.block),
            thread: has_thread.then_some(self.thread),
            waves: matches!(role, Role::Barrier | Role::Spin).then_some(self.waves),
            access: self.access(),
            stack: self.stack,
        }
    }
}

/// The kernel, its launch and the object are left out. `None` if there is no event.
pub fn finding(problem: Problem, mut events: Vec<Event>) -> Option<Finding> {
    // Which event leads the report must not depend on which wave ran first.
    match problem {
        Problem::Race => events.sort_by_key(|event| {
            (
                event.act != Act::Write,
                event.act == Act::Read,
                event.position(),
            )
        }),
        Problem::DifferentBarriers | Problem::Deadlock => {
            events.sort_by_key(|event| (event.act != Act::Barrier, event.position()));
        }
        _ => {}
    }
    let mut events = events.into_iter();
    let first = events.next()?;
    let related: Vec<_> = events.map(|event| event.into_related(problem)).collect();
    let waves = |verb| match first.waves {
        1 => format!("1 wave {verb}s here"),
        count => format!("{count} waves {verb} here"),
    };
    let (kind, message) = match problem {
        Problem::Race => (Kind::DataRace, None),
        Problem::UninitializedCondition => (
            Kind::UninitializedRead,
            Some("It decides a branch or a selection".into()),
        ),
        Problem::UninitializedAddress => {
            (Kind::UninitializedRead, Some("It forms an address".into()))
        }
        Problem::UninitializedResult => (
            Kind::UninitializedRead,
            Some("It is computed with, and the result is stored".into()),
        ),
        Problem::DifferentBarriers => (Kind::BarrierDivergence, Some(waves("wait"))),
        Problem::PartialBarrier => (Kind::BarrierDivergence, None),
        Problem::Deadlock if first.act == Act::Barrier => (
            Kind::BarrierDivergence,
            Some(format!("The block can never go on: {}", waves("wait"))),
        ),
        Problem::Deadlock => (
            Kind::Deadlock,
            Some(format!("The block can never go on: {}", waves("spin"))),
        ),
    };
    let read = related.iter().find(|related| related.role == Role::Origin);
    Some(Finding {
        block: Some(first.block),
        thread: Some(first.thread),
        access: first.access().or(read.and_then(|read| read.access)),
        message,
        stack: first.stack,
        related,
        ..Finding::new(kind)
    })
}
