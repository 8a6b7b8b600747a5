//! Which bytes of global memory a launch has touched, and how. Under `--check race` the emulator
//! tells the runtime, which knows the order of launches. This is part of [its extension](crate::stop).

use crate::array::Array;

/// Memory is described in aligned pieces of this many bytes.
pub const TILE: u64 = 4096;

/// A bit for each byte of a tile.
pub type Bits = [u64; TILE as usize / 64];

/// Is called when a launch has ended and before anything hears of that. It may use the footprint
/// until it returns.
pub type Listener = extern "C" fn(&Footprint);

#[repr(C)]
pub struct Footprint {
    /// The address of the dispatch packet.
    pub packet: u64,
    /// Of [`Site`]s.
    pub sites: Array,
    /// Of [`Tile`]s, by address.
    pub tiles: Array,
}

/// An instruction, and the calls that led to it.
#[repr(C)]
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Site<Stack = Array> {
    pub manner: Manner,
    /// Of one thread's access.
    pub size: u32,
    /// It is an atomic whose scope is known to end at its own GPU.
    pub stays_on_device: bool,
    /// Loaded addresses, innermost first.
    pub stack: Stack,
}

impl<Stack> Site<Stack> {
    /// The same site, with its stack in another form.
    pub fn with_stack<Other>(&self, stack: Other) -> Site<Other> {
        Site {
            manner: self.manner,
            size: self.size,
            stays_on_device: self.stays_on_device,
            stack,
        }
    }
}

#[repr(u8)]
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Manner {
    #[default]
    Read,
    Write,
    /// A plain store of one word that may be a flag, since its launch has fences or would not show them.
    WriteWord,
    /// An atomic or volatile read.
    Poll,
    /// A write that may tell others to go on: an atomic or volatile store, an exchange, a word stored
    /// right after a fence, or any atomic of a launch that has fences.
    Raise,
    /// Any other atomic.
    Update,
}

/// What one site has touched of one tile.
#[repr(C)]
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Tile {
    pub address: u64,
    /// An index.
    pub site: u32,
    pub bits: Bits,
}
