//! What all emulated GPUs have in common: their registers, apertures and clock. `hipsan_abi::gpus`
//! has what differs.

pub use hipsan_abi::gpus::Arch;

/// The rate of the clocks that kernels read. It is low, as programs size their delay loops by it.
pub const CLOCK_MHZ: u32 = 100;
/// Flat addresses in the 4 GiB from here on are offsets into LDS.
pub const SHARED_APERTURE: u64 = 1 << 48;
/// Flat addresses in the 4 GiB from here on are offsets into the lane's stack.
pub const PRIVATE_APERTURE: u64 = 2 << 48;

/// A scalar register, numbered as in the gfx9 encoding.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Sgpr(pub(crate) u8);

impl Sgpr {
    /// By the calling convention.
    pub(crate) const STACK_POINTER: Self = Self(32);
    pub(crate) const FLAT_SCRATCH: Self = Self(102);
    pub(crate) const VCC: Self = Self(106);
    pub(crate) const TTMP0: Self = Self(108);
    pub(crate) const M0: Self = Self(124);
    pub(crate) const EXEC: Self = Self(126);
    /// Holds 0 or 1. The register after it is always 0, so that it can be read as a pair.
    pub(crate) const SCC: Self = Self(128);
    /// Takes what is written to `null`.
    pub(crate) const SINK: Self = Self(130);
    /// A pair that is always 0.
    pub(crate) const ZERO: Self = Self(132);
    /// From here on, ten hold masks between the steps of one instruction.
    pub(crate) const STAGED_FLAGS: Self = Self(134);

    #[inline(always)]
    pub(crate) fn plus(self, count: usize) -> Self {
        Self(self.0.wrapping_add(count as u8))
    }
}

/// A vector register. Accumulation registers follow the 256 ordinary ones.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Vgpr(pub(crate) u16);

impl Vgpr {
    pub(crate) const A0: Self = Self(256);

    #[inline(always)]
    pub(crate) fn plus(self, count: usize) -> Self {
        Self(self.0.wrapping_add(count as u16))
    }
}

/// How many vector registers of each kind a wave has, or an instruction needs.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct RegisterCounts {
    pub(crate) ordinary: u16,
    pub(crate) accumulation: u16,
}

impl RegisterCounts {
    #[inline(always)]
    pub(crate) fn covers(self, needed: Self) -> bool {
        needed.ordinary <= self.ordinary && needed.accumulation <= self.accumulation
    }
}
