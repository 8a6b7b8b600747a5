//! What device-lib must know of an access to judge it.
//!
//! A module lists its accesses in [`ACCESSES`](crate::symbols::ACCESSES), so that a call passes one
//! number for all of this. Every argument of a call costs code at each place that makes it.

#[repr(C)]
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Access {
    pub site: u32,
    /// From the address that is passed. Neighbouring accesses share one address, and one call.
    pub offset: u32,
    /// Zero if the length is passed too.
    pub length: u32,
    /// An [`Alignment`](crate::state::Alignment).
    pub alignment: u32,
}

impl Access {
    /// As it lies in memory.
    pub const fn words(self) -> [u32; 4] {
        [self.site, self.offset, self.length, self.alignment]
    }
}
