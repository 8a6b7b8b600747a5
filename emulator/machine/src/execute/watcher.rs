//! How the layer above hears of each access, and can stop it.

use std::ops::Range;

use hipsan_abi::checks::Act;

use super::atomic;
use crate::decode::Transfer;
use crate::lanes::{Row, join, low_bits, split};
use crate::memory::{Access, Data, Shape, Space};
use crate::target::Sgpr;

pub(crate) trait Watcher {
    /// May be asked first. If it says yes, the access is made, and it hears no more of it but [`Self::stored`].
    fn admits(&mut self, brief: &Brief<'_>) -> bool;

    /// After a store that it has admitted.
    fn stored(&mut self);

    /// Before an access. `peek` loads what the memory holds. Returns the lanes that go ahead: the
    /// others touch nothing, and read zero.
    fn access(&mut self, event: &Event<'_>, peek: &mut dyn FnMut(Access<'_>, &mut Data)) -> u64;

    /// A buffer's range has turned these lanes off, because their offsets are a little below zero. The
    /// addresses are those that signed offsets would give.
    fn wrapped(&mut self, event: &Event<'_>);

    /// After the lanes that went ahead, if there were any, with what they read. `None` if one faulted.
    fn accessed(&mut self, event: &Event<'_>, incoming: Option<&[Row]>);

    /// Whether it need not be told of the running instruction's scalar load from `bytes`.
    fn ignores(&self, bytes: Range<u64>) -> bool;
}

pub(super) type Watch<'a> = Option<&'a mut (dyn Watcher + 'a)>;

/// For an instruction that is made of several.
pub(super) fn reborrow<'a>(watch: &'a mut Watch<'_>) -> Watch<'a> {
    watch.as_mut().map(|watcher| &mut **watcher as _)
}

/// What is known of a load or store before an [`Event`] is made of it, which takes longer.
pub(crate) struct Brief<'a> {
    pub(crate) space: Space,
    pub(crate) shape: &'a Shape<'a>,
    pub(crate) lanes: u64,
    pub(crate) size: usize,
    pub(crate) is_store: bool,
}

impl Brief<'_> {
    /// The first lane's address.
    #[inline(always)]
    pub(crate) fn first(&self) -> u64 {
        self.shape.address_of(self.lanes.trailing_zeros() as usize)
    }
}

/// One instruction's accesses to one kind of memory.
#[derive(Clone, Copy)]
pub(crate) struct Event<'a> {
    pub(crate) space: Space,
    pub(crate) access: Access<'a>,
    /// A scalar load has none, nor has an access that leaves its window.
    pub(crate) shape: Option<&'a Shape<'a>>,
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
    #[inline(always)]
    pub(crate) fn brief(&self) -> Option<Brief<'_>> {
        Some(Brief {
            space: self.space,
            shape: self.shape.filter(|_| self.act() != Act::Atomic)?,
            lanes: self.access.lanes,
            size: self.access.size,
            is_store: self.act() == Act::Write,
        })
    }

    pub(crate) fn act(&self) -> Act {
        match self.moved {
            Moved::Vector(Transfer::Store { .. }) => Act::Write,
            Moved::Vector(Transfer::Atomic { .. }) => Act::Atomic,
            _ => Act::Read,
        }
    }

    /// What a lane leaves in the word of memory that held `old`, as its first 64 bits.
    pub(crate) fn new_value(&self, lane: usize, old: &[Row]) -> u64 {
        let pair = |rows: &[Row]| {
            let both = join(rows[0][lane], rows[1][lane]);
            both & low_bits(8 * self.access.size as u32)
        };
        match self.moved {
            Moved::Vector(&Transfer::Atomic { atomic, size, .. }) => {
                atomic::change(atomic, size)(
                    pair(old),
                    pair(self.outgoing),
                    pair(&self.outgoing[2..]),
                ) & low_bits(8 * self.access.size as u32)
            }
            Moved::Vector(Transfer::Store { .. }) => pair(self.outgoing),
            _ => pair(old),
        }
    }

    /// A bit for each of a lane's bytes that its store or atomic makes different from `old`.
    pub(crate) fn changed_bytes(&self, lane: usize, old: &[Row]) -> u64 {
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
