//! The side table: what the compiler tells the emulator's checkers that machine code does not show.
//!
//! It has two parts, and neither changes the code. A [`Tag`] is the discriminator of an
//! instruction's row in the DWARF line table, because a source location is the one thing that every
//! part of LLVM's back end hands on. What may leave no instruction at all is an *entry*: a line of
//! text in the section [`SECTION`], after the address that it applies to.

/// Not loaded. Each entry is a 64-bit address and then a string that ends in a NUL.
pub const SECTION: &str = ".hipsan.side_table";

/// A fence that orders only the lanes of a wave, or a barrier among them.
pub const WAVE_FENCE: &str = "wave";
/// A release to the other waves of the workgroup.
pub const WORKGROUP_FENCE: &str = "workgroup";
/// A release to all workgroups.
pub const DEVICE_FENCE: &str = "device";
/// Comes before one of the three names above, for an atomic on global memory that has this scope.
/// One that reaches the whole system has no entry.
pub const ATOMIC: &str = "atomic ";
/// `shared OBJECT SIZE ADDRESS`: an LDS variable of the kernel that starts here. A size of 0 means
/// dynamic LDS, whose address depends on the launch.
pub const SHARED_VARIABLE: &str = "shared";
/// `unchecked 0`: the function that starts here was built without checks, so the emulator judges all
/// its accesses. It may have no line table to say so in.
pub const UNCHECKED_FUNCTION: &str = "unchecked";
/// Starts each function that has tags. Without it, the back end ran without hipsan's plugin: fences
/// are then missing, and the tags in a memory clause are wrong.
pub const COMPLETE: &str = "complete";

/// The file of OpenMP's runtime, and of the helpers that clang writes for it. Tags need lines, and
/// that code has none of its own.
pub const OPENMP_FILE: &str = "<openmp>";

/// In IR, the attribute of a function that has tags.
pub const TAGGED: &str = "hipsan-tagged";
/// In IR, starts an assembly comment that asks for an entry, to be ended with its operand's address.
pub const REQUEST: &str = "; hipsan: ";

/// In a discriminator, beside any tag but a site.
const UNCHECKED: u32 = 1 << 8;
const NO_TAG: u32 = Tag::FIRST + UNCHECKED - 1;

/// The discriminator of an access that no check comes before, so that the emulator must judge it.
pub fn mark_unchecked(tag: Option<Tag>) -> u32 {
    let tag = tag.filter(|tag| !matches!(tag, Tag::Site(_)));
    tag.map_or(NO_TAG, Tag::to_discriminator) | UNCHECKED
}

pub fn is_unchecked(discriminator: u32) -> bool {
    (Tag::FIRST | UNCHECKED..=NO_TAG | UNCHECKED).contains(&discriminator)
}

/// What an instruction is in the source.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Tag {
    Plain,
    /// A plain store that the optimiser has made of those in several branches.
    Merged,
    /// A store to a local variable as a whole, which only unoptimised code keeps in memory.
    Local,
    Volatile,
    /// Also a volatile load that polls a flag, and the load that starts a compare-and-swap loop.
    Atomic,
    /// A comparison or a load that belongs to one of hipsan's checks.
    Own,
    /// An atomic update of less than a word, which the back end widens.
    NarrowAtomic,
    /// A plain store of what was loaded from there and then changed, as in `*p += 1`.
    Update,
    VolatileUpdate,
    /// An `s_nop` that upper lanes come to when they use a ballot that has lost its upper half.
    NarrowBallot,
    /// One that a lane comes to when it passes a mask that does not name it.
    MaskWithoutCaller,
    /// A call or a barrier. All copies that the optimiser makes of it have the same number.
    Site(u32),
}

impl Tag {
    /// Above any discriminator that LLVM assigns by itself.
    const FIRST: u32 = 0x4000_0000;
    const SIMPLE: [Self; 11] = [
        Self::Plain,
        Self::Merged,
        Self::Local,
        Self::Volatile,
        Self::Atomic,
        Self::Own,
        Self::NarrowAtomic,
        Self::Update,
        Self::VolatileUpdate,
        Self::NarrowBallot,
        Self::MaskWithoutCaller,
    ];
    const FIRST_SITE: u32 = 0x6000_0000;

    /// Whether a store with this tag is one that the source makes to an array or through a pointer.
    pub fn is_store_of_source(self) -> bool {
        use Tag::*;
        matches!(self, Plain | Volatile | Atomic | Update | VolatileUpdate)
    }

    /// Keeps only the low 29 bits of a site's number.
    pub fn to_discriminator(self) -> u32 {
        match self {
            Self::Site(number) => Self::FIRST_SITE | number & 0x1fff_ffff,
            _ => Self::FIRST + Self::SIMPLE.iter().take_while(|&&tag| tag != self).count() as u32,
        }
    }

    pub fn from_discriminator(discriminator: u32) -> Option<Self> {
        match discriminator.checked_sub(Self::FIRST_SITE) {
            Some(number) => Some(Self::Site(number)),
            None => Self::SIMPLE
                .get((discriminator & !UNCHECKED).checked_sub(Self::FIRST)? as usize)
                .copied(),
        }
    }
}
