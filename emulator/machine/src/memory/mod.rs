//! The three kinds of memory that a wave can reach: global memory, LDS and scratch.

mod global;
mod host;
mod lds;
mod pages;
mod permit;
mod placement;
mod scratch;
mod shape;
mod space;
pub(crate) mod window;

pub(crate) use global::GlobalView;
pub use global::copy_words;
pub(crate) use lds::Lds;
pub use pages::{Fill, memory_file};
pub use permit::{Gpus, Permit};
pub use placement::{FarRange, Layout, UnknownLayout};
pub(crate) use scratch::Scratch;
pub(crate) use shape::{Shape, shape_of};
pub use space::AddressSpace;
pub(crate) use window::Window;

use crate::fault::Step;
use crate::lanes::{LANES, Row};
use crate::target::{PRIVATE_APERTURE, SHARED_APERTURE};

pub const PAGE_SIZE: u64 = 4096;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Space {
    Global,
    Lds,
    Scratch,
}

impl Space {
    /// The flat address for a lane's address in an [`Access`].
    #[inline(always)]
    pub(crate) fn flat(self, address: u64) -> u64 {
        match self {
            Self::Global => address,
            Self::Lds => SHARED_APERTURE | u64::from(address as u32),
            Self::Scratch => PRIVATE_APERTURE | u64::from(address as u32),
        }
    }
}

/// One instruction's accesses to one kind of memory.
#[derive(Clone, Copy)]
pub(crate) struct Access<'a> {
    /// The lanes that take part. The others' addresses mean nothing.
    pub(crate) lanes: u64,
    /// LDS and scratch look at the low 32 bits only.
    pub(crate) addresses: &'a [u64; LANES],
    /// Bytes for each lane: 1, 2, 4, 8, 12 or 16.
    pub(crate) size: usize,
}

/// What the lanes load or store, a row for each 32 bits.
pub(crate) type Data = [Row; 4];

/// Every vector access of a wave goes through this interface.
pub(crate) trait Memory {
    const SPACE: Space;

    /// The memory around `address`, if it is all of a piece, and can be written if it `is_written`.
    fn window(&mut self, _address: u64, _is_written: bool) -> Option<Window<'_>> {
        None
    }

    /// Bytes and halves are zero-extended. Other lanes of `data` are left alone.
    fn load(&mut self, access: Access<'_>, data: &mut Data) -> Step;

    fn store(&mut self, access: Access<'_>, data: &Data) -> Step;

    /// Atomically replaces each lane's value with `change(lane, old)`, lowest lane first, and
    /// leaves the old values in `old`.
    fn update(
        &mut self,
        access: Access<'_>,
        change: &dyn Fn(usize, u64) -> u64,
        old: &mut Data,
    ) -> Step;
}

/// Calls `$function::<SIZE>` with an access size as a constant.
macro_rules! with_size {
    ($size:expr, $self:ident.$function:ident($($argument:expr),*)) => {
        match $size {
            1 => $self.$function::<1>($($argument),*),
            2 => $self.$function::<2>($($argument),*),
            4 => $self.$function::<4>($($argument),*),
            8 => $self.$function::<8>($($argument),*),
            12 => $self.$function::<12>($($argument),*),
            _ => $self.$function::<16>($($argument),*),
        }
    };
}
use with_size;

/// The first `SIZE` bytes of one lane's data.
#[inline(always)]
fn lane_bytes<const SIZE: usize>(data: &Data, lane: usize) -> [u8; SIZE] {
    let mut bytes = [0; SIZE];
    for word in 0..SIZE.div_ceil(4) {
        let width = SIZE.min(4);
        bytes[word * 4..][..width].copy_from_slice(&data[word][lane].to_le_bytes()[..width]);
    }
    bytes
}

#[inline(always)]
fn set_lane_bytes<const SIZE: usize>(data: &mut Data, lane: usize, bytes: [u8; SIZE]) {
    for word in 0..SIZE.div_ceil(4) {
        let (mut value, width) = ([0; 4], SIZE.min(4));
        value[..width].copy_from_slice(&bytes[word * 4..][..width]);
        data[word][lane] = u32::from_le_bytes(value);
    }
}

/// [`Memory::update`] for memory that no other thread can see.
fn update_unshared(
    memory: &mut impl Memory,
    access: Access<'_>,
    change: &dyn Fn(usize, u64) -> u64,
    old: &mut Data,
) -> Step {
    use crate::lanes::{join, lanes_of, split};
    let mut new = [Row::ZERO; 4];
    for lane in lanes_of(access.lanes) {
        let access = Access {
            lanes: 1 << lane,
            ..access
        };
        memory.load(access, old)?;
        let high = if access.size == 8 { old[1][lane] } else { 0 };
        [new[0][lane], new[1][lane]] = split(change(lane, join(old[0][lane], high)));
        memory.store(access, &new)?;
    }
    Ok(())
}
