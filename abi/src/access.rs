//! What device-lib must know of an access to judge it.
//!
//! A module lists its accesses in [`ACCESSES`](crate::symbols::ACCESSES), so that a call passes one
//! number for all of this. Every argument of a call costs code at each place that makes it.

#[repr(C)]
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct AccessEntry {
    pub site: u32,
    /// From the address that is passed. Neighbouring accesses share one address, and one call.
    pub offset: u32,
    /// Zero if the length is passed too.
    pub length: u32,
    pub alignment: Alignment,
}

impl AccessEntry {
    /// As it lies in memory.
    pub const fn words(self) -> [u32; 4] {
        [self.site, self.offset, self.length, self.alignment.0]
    }

    pub const fn from_words([site, offset, length, alignment]: [u32; 4]) -> Self {
        Self {
            site,
            offset,
            length,
            alignment: Alignment(alignment),
        }
    }
}

/// The alignment that an access needs, packed into one word.
#[repr(transparent)]
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "info", derive(serde::Serialize, serde::Deserialize))]
pub struct Alignment(u32);

impl Alignment {
    /// Both are powers of two up to 65536. `required` is always checked, `declared` on request.
    pub const fn new(required: u32, declared: u32) -> Self {
        Self((required - 1) | (declared - 1) << 16)
    }

    pub const fn required_mask(self) -> u32 {
        self.0 & 0xffff
    }

    pub const fn declared_mask(self) -> u32 {
        self.0 >> 16
    }
}
