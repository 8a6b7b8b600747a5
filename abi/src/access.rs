//! What device-lib must know of an access to judge it.
//!
//! A module lists its accesses in [`ACCESSES`](crate::symbols::ACCESSES), so that a call passes one
//! number for all of this. Every argument of a call costs code at each place that makes it.

/// One row of the table, as it lies in memory: an [`AccessEntry`], an [`ArgumentEntry`] or a [`VariableEntry`].
pub type Row = [u32; 4];

/// Accesses in consecutive rows form a *group* of up to 32, which one call judges.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct AccessEntry {
    pub site: u32,
    /// From the address that is passed.
    pub offset: u32,
    /// Zero if the length is passed too.
    pub length: u32,
    pub alignment: Alignment,
}

impl AccessEntry {
    /// Beside the site: the next row belongs to the group too.
    const GOES_ON: u32 = 1 << 31;

    pub const fn row(self, ends_group: bool) -> Row {
        let site = self.site | if ends_group { 0 } else { Self::GOES_ON };
        [site, self.offset, self.length, self.alignment.0]
    }

    /// The entry, and whether it ends its group.
    pub const fn from_row([site, offset, length, alignment]: Row) -> (Self, bool) {
        let entry = Self {
            site: site & !Self::GOES_ON,
            offset,
            length,
            alignment: Alignment(alignment),
        };
        (entry, site & Self::GOES_ON == 0)
    }
}

/// What a call to [`CHECK_ARGUMENT`](crate::symbols::CHECK_ARGUMENT) asks about.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ArgumentEntry {
    /// The row of the group's first access.
    pub access: u32,
    /// Where the root lies in the launch's block of arguments.
    pub root: u32,
}

impl ArgumentEntry {
    pub const fn row(self) -> Row {
        [self.access, self.root, 0, 0]
    }

    pub const fn from_row([access, root, ..]: Row) -> Self {
        Self { access, root }
    }
}

/// What is constant among the arguments of a call to [`CHECK_OBJECT`](crate::symbols::CHECK_OBJECT).
/// The call leaves those undefined, which takes no instruction.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct VariableEntry {
    /// Each of these three is [`Self::PASSED`] or the argument's value.
    pub access: u32,
    pub size: u32,
    pub object: u32,
    /// The flags below.
    pub form: u32,
}

impl VariableEntry {
    pub const PASSED: u32 = u32::MAX;
    /// The offset's high half is the sign of its low half.
    pub const NARROW_OFFSET: u32 = 1;
    /// The base is zero.
    pub const NO_BASE: u32 = 2;
    /// The base's low half is an address in LDS, and its high half that of all such flat addresses.
    pub const BASE_IN_LDS: u32 = 4;

    pub const fn row(self) -> Row {
        [self.access, self.size, self.object, self.form]
    }

    pub const fn from_row([access, size, object, form]: Row) -> Self {
        Self {
            access,
            size,
            object,
            form,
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
