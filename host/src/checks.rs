//! Turns what the emulator's race, init and sync checks report into findings.

use hipsan_abi::checks::{Act, Problem};

use crate::origin::first_user_frame;
use crate::{Access, AccessKind, Finding, Frame, Kind, Related, Role};

/// With its source lines.
pub type Event = hipsan_abi::checks::Event<Vec<Frame>>;

pub fn access(event: &Event) -> Option<Access> {
    let kind = match event.act {
        Act::Read => AccessKind::Read,
        Act::Write => AccessKind::Write,
        Act::Atomic => AccessKind::Atomic,
        Act::Use | Act::Shuffle | Act::Barrier | Act::Spin => return None,
    };
    let (size, address) = (event.size.into(), event.address);
    (size > 0).then_some(Access {
        kind,
        size,
        address,
    })
}

fn position(event: &Event) -> Option<(Option<u32>, Option<u32>)> {
    let frame = &event.stack[first_user_frame(&event.stack)?];
    Some((frame.line, frame.column))
}

/// Whether its events are two accesses that conflict.
fn is_race(problem: Problem) -> bool {
    use Problem::*;
    matches!(
        problem,
        Race | MissingAcquire | NarrowScope | VolatileUpdate | LostUpdate
    )
}

fn related(event: Event, problem: Problem) -> Related {
    let role = match (problem, event.act) {
        _ if is_race(problem) => Role::Conflict,
        (Problem::MissingWait, _) => Role::Load,
        (_, Act::Shuffle) => Role::Shuffle,
        (Problem::PartialBarrier, _) => Role::Bypass,
        (_, Act::Barrier) => Role::Barrier,
        (_, Act::Spin) => Role::Spin,
        _ => Role::Origin,
    };
    // The value may have been read by any thread, and in an earlier launch.
    let has_thread = !matches!(role, Role::Origin | Role::Shuffle);
    Related {
        block: has_thread.then_some(event.block),
        thread: has_thread.then_some(event.thread),
        waves: matches!(role, Role::Barrier | Role::Spin).then_some(event.waves),
        access: access(&event),
        ..Related::new(role, event.stack)
    }
}

/// The kernel, its launch and the object are left out. `None` if there is no event.
pub fn finding(problem: Problem, mut events: Vec<Event>) -> Option<Finding> {
    // Which event leads the report must not depend on which wave ran first.
    match problem {
        // The read is where the acquire is missing, and the lanes of one store come in order.
        Problem::Race | Problem::NarrowScope | Problem::VolatileUpdate => {
            events.sort_by_key(|event| {
                (
                    event.act != Act::Write,
                    event.act == Act::Read,
                    position(event),
                )
            })
        }
        Problem::DifferentBarriers | Problem::Deadlock => {
            events.sort_by_key(|event| (event.act != Act::Barrier, position(event)));
        }
        _ => {}
    }
    let mut events = events.into_iter();
    let first = events.next()?;
    let related: Vec<_> = events.map(|event| related(event, problem)).collect();
    let waves = |verb| match first.waves {
        1 => format!("1 wave {verb}s here"),
        count => format!("{count} waves {verb} here"),
    };
    let explained = |kind, message: &str| (kind, Some(message.to_owned()));
    let (kind, message) = match problem {
        // It has a verdict, which `decode` turns into a kind.
        Problem::BadAccess => return None,
        Problem::Race => (Kind::DataRace, None),
        Problem::MissingAcquire => explained(
            Kind::DataRace,
            "The write is released, but nothing acquires it, so this may read an old value from a \
             cache. Call __threadfence() after reading the flag",
        ),
        Problem::NarrowScope => explained(
            Kind::DataRace,
            "The scope of one of these atomics does not reach the other thread",
        ),
        Problem::VolatileUpdate => explained(
            Kind::DataRace,
            "A volatile update is a load and a store, and an atomic between them is lost",
        ),
        Problem::LostUpdate => explained(
            Kind::DataRace,
            "Lanes of one wave store here at once, and only one of them takes effect",
        ),
        Problem::MissingWait => (Kind::MissingWait, None),
        Problem::NarrowBallot => explained(
            Kind::LaneMask,
            "The ballot has 64 lanes, and is kept in 32 bits. This thread's own half is gone",
        ),
        Problem::MaskWithoutCaller => explained(
            Kind::LaneMask,
            "The mask leaves out the lane that passes it",
        ),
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
        access: access(&first).or(read.and_then(|read| read.access)),
        message,
        stack: first.stack,
        related,
        ..Finding::new(kind)
    })
}
