//! Where undefined values come from. A value carries only a number, and its first address.

use std::sync::{Arc, Mutex};

use hipsan_abi::checks::{Act, Problem, Subject};
use rustc_hash::FxHashMap;

use crate::checks::checker::Position;
use crate::checks::launch::{CheckedLaunch, HeapBlocks};
use crate::execute::Event;
use crate::finding::{Finding, Moment};
use crate::lock;
use crate::memory::Space;
use crate::side_table::SharedLayout;

/// Zero stands for memory that was never written, and has not been read yet.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(super) struct SourceId(pub(super) u32);

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct Origin {
    pub(super) source: SourceId,
    /// The flat address that was read.
    pub(super) address: u64,
    /// It is no longer a mere copy.
    pub(super) computed: bool,
}

/// The undefined bits of one word.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct Taint {
    pub(super) bits: u32,
    pub(super) origin: Origin,
}

impl Taint {
    /// With the bits of `mask` taken from `new`.
    pub(super) fn with_part(self, mask: u32, new: Self) -> Self {
        let (kept, added) = (self.bits & !mask, new.bits & mask);
        // Of two origins, one that is an error to store matters more.
        let keeps_origin = added == 0 || kept != 0 && self.origin.computed;
        Self {
            bits: kept | added,
            origin: if keeps_origin {
                self.origin
            } else {
                new.origin
            },
        }
    }
}

/// All of a word, as the result of computing with `taint`.
pub(super) fn spoilt(taint: Taint) -> Taint {
    Taint {
        bits: if taint.bits == 0 { 0 } else { u32::MAX },
        origin: Origin {
            computed: true,
            ..taint.origin
        },
    }
}

pub(super) fn first_undefined(taints: impl IntoIterator<Item = Taint>) -> Taint {
    taints
        .into_iter()
        .find(|taint| taint.bits != 0)
        .unwrap_or_default()
}

/// A load of memory that was never written, or a shuffle from an idle lane, and what became of the value.
#[derive(Clone)]
struct Source {
    read: Moment,
    holder: Holder,
    /// The first use that is an error if the value ever matters.
    first_use: Option<(Problem, Moment)>,
}

#[derive(Clone)]
enum Holder {
    IdleLane,
    Global,
    Lds(Arc<SharedLayout>),
    /// Innermost first: an instruction of each running function, and its frame's bytes.
    Stack(Vec<(u64, [u32; 2])>),
}

/// An instruction, its callers, and either the source that it uses or what its launch reads.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Key {
    Read([u64; 2], Space, u64, u32),
    Shuffle([u64; 2]),
    Use([u64; 2], SourceId),
}

/// Those of the whole process, since global memory keeps values from one launch to the next.
#[derive(Default)]
pub(in crate::checks) struct Sources(Mutex<(Vec<Source>, FxHashMap<Key, SourceId>)>);

impl Sources {
    fn intern(&self, key: Key, make: impl FnOnce(&[Source]) -> Source) -> SourceId {
        let (sources, ids) = &mut *lock(&self.0);
        *ids.entry(key).or_insert_with(|| {
            sources.push(make(sources));
            SourceId(sources.len() as u32 * 2 + u32::from(matches!(key, Key::Use(..))))
        })
    }
}

impl SourceId {
    fn index(self) -> usize {
        self.0 as usize / 2 - 1
    }

    pub(super) fn has_first_use(self) -> bool {
        self.0 % 2 == 1
    }
}

/// One checker's way to the [`Sources`].
pub(super) struct Tracer<'a> {
    launch: &'a CheckedLaunch<'a>,
    sources: &'a Sources,
    known: FxHashMap<Key, SourceId>,
}

impl<'a> Tracer<'a> {
    pub(super) fn new(launch: &'a CheckedLaunch<'a>, sources: &'a Sources) -> Self {
        Self {
            launch,
            sources,
            known: FxHashMap::default(),
        }
    }

    fn intern(&mut self, key: Key, make: impl FnOnce(&[Source]) -> Source) -> SourceId {
        *self
            .known
            .entry(key)
            .or_insert_with(|| self.sources.intern(key, make))
    }

    pub(super) fn read(&mut self, at: &Position, event: &Event<'_>) -> SourceId {
        let (dispatch, layout) = (self.launch.kernel.dispatch, &self.launch.layout);
        let place = [at.pc, at.context()];
        let key = Key::Read(
            place,
            event.space,
            dispatch.kernel_object,
            dispatch.group_segment_size,
        );
        self.intern(key, |_| Source {
            read: Moment {
                size: event.access.size as u32,
                ..at.moment(event.act(), 0)
            },
            holder: match event.space {
                Space::Global => Holder::Global,
                Space::Lds => Holder::Lds(Arc::clone(layout)),
                Space::Scratch => Holder::Stack(frames(at, dispatch.private_segment_size)),
            },
            first_use: None,
        })
    }

    pub(super) fn shuffle(&mut self, at: &Position) -> SourceId {
        self.intern(Key::Shuffle([at.pc, at.context()]), |_| Source {
            read: at.moment(Act::Shuffle, 0),
            holder: Holder::IdleLane,
            first_use: None,
        })
    }

    /// Notes a use that is not reported yet, unless the value has had one.
    pub(super) fn note_use(
        &mut self,
        origin: &mut Origin,
        problem: Problem,
        at: &Position,
        lane: usize,
    ) {
        let source = origin.source;
        if !source.has_first_use() && at.own.is_none() {
            origin.source =
                self.intern(Key::Use([at.pc, at.context()], source), |sources| Source {
                    first_use: Some((problem, at.moment(Act::Use, lane))),
                    ..sources[source.index()].clone()
                });
        }
    }

    /// Reports that `lanes` use the value here, or else its first use. `origin` is the first lane's.
    pub(super) fn report(&self, origin: Origin, problem: Problem, at: &Position, lanes: u64) {
        let place = if origin.source.has_first_use() {
            0
        } else {
            at.pc ^ at.context().rotate_left(7)
        };
        let key = (problem, [origin.source.0.into(), place]);
        self.launch
            .findings
            .add(key, lanes.count_ones().into(), || {
                let source = lock(&self.sources.0).0[origin.source.index()].clone();
                let here = at.moment(Act::Use, lanes.trailing_zeros() as usize % 64);
                let (problem, used) = match source.first_use {
                    // A thread makes its own comparison before it branches.
                    Some((first, used))
                        if first == problem && problem == Problem::UninitializedCondition =>
                    {
                        (
                            problem,
                            Moment {
                                stack: used.stack,
                                ..here
                            },
                        )
                    }
                    Some(first_use) => first_use,
                    None => (problem, here),
                };
                let (subject, frame) = source.holder.subject_at(origin.address, self.launch.heap);
                let read = Moment {
                    address: origin.address,
                    ..source.read
                };
                Finding {
                    subject,
                    frame,
                    ..Finding::new(problem, vec![used, read])
                }
            });
    }
}

fn frames(at: &Position, stack_size: u32) -> Vec<(u64, [u32; 2])> {
    let (mut frames, mut pc, mut top) = (Vec::new(), at.pc, stack_size);
    for (call, _) in at.calls.iter().rev() {
        frames.push((pc, [call.stack_pointer, top]));
        (pc, top) = (call.pc, call.stack_pointer);
    }
    frames.push((pc, [0, top]));
    frames
}

impl Holder {
    fn subject_at(&self, address: u64, heap: &HeapBlocks) -> (Subject, Option<u64>) {
        let offset = address as u32;
        match self {
            Self::IdleLane => (Subject::None, None),
            Self::Global => (heap.subject_at(address), None),
            Self::Lds(layout) => (layout.subject_at(offset), None),
            Self::Stack(frames) => match frames.iter().find(|(_, [base, _])| *base <= offset) {
                Some(&(pc, [base, top])) => {
                    let (size, offset) = (top.saturating_sub(base), offset - base);
                    (Subject::Stack { size, offset }, Some(pc))
                }
                None => (Subject::None, None),
            },
        }
    }
}
