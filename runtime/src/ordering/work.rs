//! One launch, copy, fill, allocation or free that was queued, and how it uses memory.

use std::ops::Range;
use std::sync::Arc;

use hipsan_abi::footprint::{Manner, Site, Tile};

use super::clock::{Clock, Tick};
use super::streams::Identity;
use crate::launches::Launch;
use crate::rows::Rows;
use crate::stack::Stack;

/// Stands for one call of the program's. They count up.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct CallId(pub(super) u64);

pub(crate) struct Work {
    pub(crate) tick: Tick,
    /// Knows it, and all that it comes after.
    pub(crate) clock: Clock,
    pub(crate) stream: Arc<Identity>,
    pub(crate) call: CallId,
    pub(crate) maker: Maker,
}

#[derive(Clone)]
pub(crate) enum Maker {
    Kernel(Arc<Launch>),
    Call { name: &'static str, stack: Stack },
}

impl Maker {
    pub(crate) fn stack(&self) -> &Stack {
        match self {
            Self::Kernel(launch) => &launch.stack,
            Self::Call { stack, .. } => stack,
        }
    }
}

/// A work that has no place in the order yet.
#[derive(Clone)]
pub(crate) struct Task {
    pub(crate) maker: Maker,
    pub(crate) effect: Effect,
}

impl Task {
    /// The single words that it writes.
    pub(crate) fn words(&self) -> impl Iterator<Item = Range<u64>> {
        let touches = match &self.effect {
            Effect::Touches(touches) => &touches[..],
            _ => &[],
        };
        let words = touches.iter().filter(|it| it.usage == Usage::WriteWord);
        words.map(|it| it.start..it.start + it.rows.length())
    }
}

#[derive(Clone)]
pub(crate) enum Effect {
    /// That of the launch with this number, which is known once it has ended.
    Footprint(u64),
    Touches(Vec<Touch>),
    /// An allocation or a free.
    Whole(Usage, Range<u64>),
}

#[derive(Clone, Copy)]
pub(crate) struct Touch {
    pub(crate) usage: Usage,
    pub(crate) start: u64,
    pub(crate) rows: Rows,
}

pub(crate) struct Footprint {
    pub(crate) sites: Vec<Site<Vec<u64>>>,
    pub(crate) tiles: Vec<Tile>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Usage {
    Read,
    Write,
    /// See [`Manner`] for these three.
    Poll,
    Raise,
    Update,
    /// Of [one word](WORD) that may be a flag: by a copy, a fill or the host's own code, or as [`Manner`] says.
    ReadWord,
    WriteWord,
    Allocate,
    Free,
}

/// The most bytes that a flag has.
pub(crate) const WORD: u64 = 8;

impl From<Manner> for Usage {
    fn from(manner: Manner) -> Self {
        match manner {
            Manner::Read => Self::Read,
            Manner::Write => Self::Write,
            Manner::WriteWord => Self::WriteWord,
            Manner::Poll => Self::Poll,
            Manner::Raise => Self::Raise,
            Manner::Update => Self::Update,
        }
    }
}

impl Usage {
    pub(crate) fn only_reads(self) -> bool {
        matches!(self, Self::Read | Self::Poll | Self::ReadWord)
    }

    pub(super) fn is_atomic(self) -> bool {
        matches!(self, Self::Poll | Self::Raise | Self::Update)
    }

    /// Whether `other` may learn from it that its work has come so far.
    pub(super) fn signals(self, other: Self) -> bool {
        match self {
            Self::Raise => other.is_atomic() || other == Self::ReadWord,
            Self::WriteWord => other == Self::Poll,
            _ => false,
        }
    }

    /// Whether two works that use a byte so need an order.
    pub(super) fn conflicts(self, other: Self) -> bool {
        !(self.only_reads() && other.only_reads()
            || self.is_atomic() && other.is_atomic()
            || self.signals(other)
            || other.signals(self))
    }
}

/// One instruction of a launch, or one side of a call.
pub(crate) struct Access {
    pub(crate) work: Arc<Work>,
    pub(crate) usage: Usage,
    pub(crate) size: u64,
    /// Where a call's side begins.
    pub(crate) start: Option<u64>,
    /// See [`Site`] for these two.
    pub(crate) stays_on_device: bool,
    pub(crate) code: Vec<u64>,
}

impl Access {
    pub(super) fn of_call(work: &Arc<Work>, usage: Usage, bytes: Range<u64>) -> Arc<Self> {
        Arc::new(Self {
            work: Arc::clone(work),
            usage,
            size: bytes.end - bytes.start,
            start: Some(bytes.start),
            stays_on_device: false,
            code: Vec::new(),
        })
    }

    pub(super) fn of_site(work: &Arc<Work>, site: Site<Vec<u64>>) -> Arc<Self> {
        Arc::new(Self {
            work: Arc::clone(work),
            usage: site.manner.into(),
            size: site.size.into(),
            start: None,
            stays_on_device: site.stays_on_device,
            code: site.stack,
        })
    }

    /// Whether both are atomics, on two GPUs, and one is not atomic for the other.
    pub(crate) fn is_out_of_scope_for(&self, other: &Self) -> bool {
        (self.stays_on_device || other.stays_on_device)
            && self.work.stream.device != other.work.stream.device
            && self.usage.is_atomic()
            && other.usage.is_atomic()
            && !(self.usage.only_reads() && other.usage.only_reads())
    }
}
