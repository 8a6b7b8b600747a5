//! An HSA extension by which a process chooses the model of its GPUs. The emulator has it, and
//! hardware does not. It is used before `hsa_init`, which settles the model. It also tells when the
//! model falls short of what the process needs.

use crate::array::Array;

/// For `hsa_system_get_major_extension_table`.
pub const EXTENSION: u16 = 0x3f1;
pub const MAJOR_VERSION: u16 = 1;

/// Is told, in UTF-8, what the emulator cannot do, and takes over telling the user. It is called from
/// within any HSA function, and the process may end right after it.
pub type Listener = extern "C" fn(Array);

#[repr(C)]
#[derive(Clone, Copy, Default)]
pub struct Table {
    /// Target ids with a space between them, in UTF-8 that lasts. The first is the default.
    pub offer: Option<extern "C" fn() -> Array>,
    /// Takes a position in that list.
    pub choose: Option<extern "C" fn(usize)>,
    /// Only the first call counts.
    pub listen: Option<extern "C" fn(Listener)>,
}
