//! How an access forms its addresses.

use hipsan_abi::gpus::BufferLayout;

use super::transfer::Transfer;
use crate::decode::operand::{Uniform, Word};
use crate::lanes::lanes_of;
use crate::target::{Sgpr, Vgpr};

#[derive(Clone, Debug)]
pub(crate) enum Route {
    Scalar(ScalarLoad),
    Flat(FlatAccess),
    Lds(LdsAccess),
    Buffer(BufferAccess),
    Strided(StridedAccess),
    /// A load into [`IN_TRANSIT`](super::IN_TRANSIT), and the store from there to LDS.
    IntoLds(Box<Route>, StridedAccess),
    /// For each bit of M0, the [word](FlatAccess::word) that has its number.
    Block(FlatAccess),
    Counter(Counter),
}

/// At `stride` bytes for each lane, from the sum of `immediate` and the bits of `base` in `mask`.
#[derive(Clone, Copy, Debug)]
pub(crate) struct StridedAccess {
    pub(crate) transfer: Transfer,
    /// Or else to global memory.
    pub(crate) is_lds: bool,
    pub(crate) base: Uniform,
    pub(crate) mask: u64,
    pub(crate) immediate: u64,
    pub(crate) stride: u64,
}

/// One atomic on a word of LDS, whose operand is the number of enabled lanes. Each gets the old value.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Counter {
    pub(crate) transfer: Transfer,
    pub(crate) address: u32,
}

/// From the sum of `base`, `offset` and `immediate`.
#[derive(Clone, Copy, Debug)]
pub(crate) struct ScalarLoad {
    pub(crate) to: Sgpr,
    /// In bytes. One or two are extended to a register.
    pub(crate) size: usize,
    pub(crate) signed: bool,
    /// An address, or a buffer resource.
    pub(crate) base: Sgpr,
    pub(crate) is_buffer: bool,
    pub(crate) offset: Uniform,
    pub(crate) immediate: u64,
}

/// At the sum of a scalar base, an immediate, and none, one or two vector registers.
#[derive(Clone, Copy, Debug)]
pub(crate) struct FlatAccess {
    pub(crate) transfer: Transfer,
    pub(crate) segment: Segment,
    pub(crate) base: Uniform,
    pub(crate) immediate: u64,
    pub(crate) vector: Option<Vgpr>,
    pub(crate) is_vector_wide: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Segment {
    Global,
    Scratch,
    /// Each lane's address says where it points.
    Flat,
}

#[derive(Clone, Debug)]
pub(crate) struct LdsAccess {
    pub(crate) address: Vgpr,
    /// One or two, each with its offset from the address.
    pub(crate) transfers: Vec<(Transfer, u32)>,
}

/// Through the four scalar registers from `resource` on.
#[derive(Clone, Copy, Debug)]
pub(crate) struct BufferAccess {
    pub(crate) transfer: Transfer,
    pub(crate) resource: Sgpr,
    pub(crate) layout: BufferLayout,
    pub(crate) index: Option<Vgpr>,
    pub(crate) offset: Option<Vgpr>,
    pub(crate) scalar_offset: Uniform,
    pub(crate) immediate: u32,
}

impl FlatAccess {
    /// The same, of the register and the word in memory that lie `index` further on.
    pub(crate) fn word(self, index: usize) -> Self {
        Self {
            transfer: self.transfer.word(index),
            immediate: self.immediate.wrapping_add(4 * index as u64),
            ..self
        }
    }
}

impl Route {
    /// Calls `visit` with each vector transfer that it makes, given the value of M0.
    pub(crate) fn transfers(&self, m0: u32, visit: &mut impl FnMut(Transfer)) {
        match *self {
            Self::Scalar(_) => {}
            Self::Flat(FlatAccess { transfer, .. })
            | Self::Buffer(BufferAccess { transfer, .. })
            | Self::Strided(StridedAccess { transfer, .. })
            | Self::Counter(Counter { transfer, .. }) => visit(transfer),
            Self::Lds(ref lds) => lds.transfers.iter().for_each(|it| visit(it.0)),
            Self::IntoLds(ref load, store) => {
                load.transfers(m0, visit);
                visit(store.transfer);
            }
            Self::Block(flat) => lanes_of(m0.into()).for_each(|it| visit(flat.transfer.word(it))),
        }
    }

    pub(crate) fn may_reach_global_memory(&self) -> bool {
        match self {
            Self::Scalar(_) | Self::Buffer(_) => true,
            Self::Flat(flat) | Self::Block(flat) => flat.segment != Segment::Scratch,
            Self::Strided(strided) => !strided.is_lds,
            Self::IntoLds(load, _) => load.may_reach_global_memory(),
            Self::Lds(_) | Self::Counter(_) => false,
        }
    }

    /// The registers that say where the access goes.
    pub(crate) fn address_words(&self) -> impl Iterator<Item = Word> {
        let runs = self.address_runs().into_iter().flatten();
        let reads_m0 = matches!(self, Self::IntoLds(..) | Self::Block(_));
        runs.flat_map(|(first, count)| first.run(count))
            .chain(reads_m0.then_some(Word::Scalar(Sgpr::M0)))
    }

    /// Each is a first register and a count.
    fn address_runs(&self) -> [Option<(Word, usize)>; 4] {
        let vector = |register: Option<Vgpr>, count| register.map(|it| (Word::Vector(it), count));
        let scalar = |uniform: Uniform, count| Some((uniform.into(), count));
        let words = |is_wide: bool| 1 + usize::from(is_wide);
        match *self {
            Self::Scalar(load) => {
                let base = scalar(Uniform::Register(load.base), 2 * words(load.is_buffer));
                [base, scalar(load.offset, 1), None, None]
            }
            Self::Flat(flat) | Self::Block(flat) => {
                let base = scalar(flat.base, words(flat.segment != Segment::Scratch));
                [
                    vector(flat.vector, words(flat.is_vector_wide)),
                    base,
                    None,
                    None,
                ]
            }
            Self::Lds(ref lds) => [vector(Some(lds.address), 1), None, None, None],
            Self::Buffer(buffer) => [
                vector(buffer.index, 1),
                vector(buffer.offset, 1),
                scalar(Uniform::Register(buffer.resource), 4),
                scalar(buffer.scalar_offset, 1),
            ],
            Self::Strided(it) => [scalar(it.base, words(!it.is_lds)), None, None, None],
            Self::IntoLds(ref load, _) => load.address_runs(),
            Self::Counter(_) => [None; 4],
        }
    }
}
