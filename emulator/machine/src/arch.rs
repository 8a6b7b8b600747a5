//! The architectures that the machine emulates, and how they differ.

use std::{fmt, str::FromStr};

/// The rate of the clocks that kernels read. It is low, as programs size their delay loops by it.
pub const CLOCK_MHZ: u32 = 100;

/// An emulated GPU architecture.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Arch {
    Gfx90a,
    Gfx942,
    Gfx1100,
}

impl Arch {
    pub const ALL: [Self; 3] = [Self::Gfx90a, Self::Gfx942, Self::Gfx1100];

    pub fn name(self) -> &'static str {
        match self {
            Self::Gfx90a => "gfx90a",
            Self::Gfx942 => "gfx942",
            Self::Gfx1100 => "gfx1100",
        }
    }

    /// Lanes in a wave.
    pub fn wave_size(self) -> usize {
        if self.is_rdna() { 32 } else { 64 }
    }

    /// Whether this is a Radeon (RDNA) architecture, as opposed to an Instinct (CDNA) one.
    pub fn is_rdna(self) -> bool {
        self == Self::Gfx1100
    }

    /// The `EF_AMDGPU_MACH` field in the ELF flags of code that it runs: its own, and that of its
    /// generic target.
    pub(crate) fn elf_machines(self) -> &'static [u32] {
        match self {
            Self::Gfx90a => &[0x3f],
            Self::Gfx942 => &[0x4c, 0x5f],
            Self::Gfx1100 => &[0x41, 0x54],
        }
    }
}

impl fmt::Display for Arch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

/// A name that is not one of [`Arch::ALL`].
#[derive(Debug, thiserror::Error)]
#[error("cannot emulate `{0}`; build the program for gfx90a, gfx942 or gfx1100")]
pub struct UnknownArch(String);

impl FromStr for Arch {
    type Err = UnknownArch;

    fn from_str(name: &str) -> Result<Self, UnknownArch> {
        let known = Self::ALL.into_iter().find(|arch| arch.name() == name);
        known.ok_or_else(|| UnknownArch(name.to_owned()))
    }
}
