//! What the compiler tells the host about a module: its sites, objects and kernels.
//!
//! Findings carry site numbers rather than program counters, because the optimiser merges and
//! hoists reads of the program counter and PTX has none. It also lets stripped programs give lines.

use alloc::format;
use alloc::string::String;
use alloc::vec::Vec;
use core::ops::Range;

use serde::{Deserialize, Serialize};

use crate::answers::Questions;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ModuleInfo {
    pub strings: Vec<String>,
    pub positions: Vec<Position>,
    pub sites: Vec<Site>,
    pub objects: Vec<Object>,
    /// The variables whose addresses `ModuleState::globals` lists.
    pub globals: Vec<Global>,
    /// Those that were built with checks.
    pub kernels: Vec<Kernel>,
    pub uses_heap: bool,
    /// Its code may pass on a pointer that lies before the global or the heap block that it is for.
    pub biases_pointers: bool,
}

impl ModuleInfo {
    pub fn encode(&self) -> Vec<u8> {
        // Only a full buffer makes postcard fail, and a vector is never full.
        postcard::to_allocvec(self).unwrap_or_default()
    }

    pub fn decode(bytes: &[u8]) -> Option<Self> {
        postcard::from_bytes(bytes).ok()
    }

    pub fn kernel(&self, symbol: &str) -> Option<&Kernel> {
        self.kernels.iter().find(|kernel| kernel.symbol == symbol)
    }

    pub fn string(&self, id: StringId) -> Option<&str> {
        self.strings.get(id.0 as usize).map(String::as_str)
    }
}

macro_rules! index {
    ($($name:ident)*) => {$(
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
        pub struct $name(pub u32);
    )*};
}
index!(StringId PositionId SiteId ObjectId);

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Kernel {
    pub symbol: String,
    /// It can reach a function that was built without checks.
    pub is_partly_checked: bool,
    /// Where each lies in a launch's block of arguments, in bytes.
    pub parameters: Vec<Range<u32>>,
    pub arguments: Vec<Argument>,
    pub questions: Questions,
}

/// A kernel's parameter, or a member of one, as reports show it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Argument {
    /// Such as `n` or `graph.edges`.
    pub name: String,
    /// In a launch's block of arguments.
    pub offset: u32,
    pub size: u32,
    pub form: Form,
}

impl Argument {
    /// For the parameter at `index` that LLVM calls `symbol`, which may be empty or `y.coerce`.
    pub fn name_for(index: usize, symbol: &str) -> String {
        match symbol.split('.').next() {
            None | Some("") => format!("#{}", index + 1),
            Some(name) => name.into(),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Form {
    Pointer,
    Signed,
    Unsigned,
    Float,
    Bool,
    Unknown,
}

/// A source position, and the call that it was inlined into.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Position {
    /// The linkage name.
    pub function: Option<StringId>,
    pub file: Option<StringId>,
    /// Zero when unknown, as is `column`.
    pub line: u32,
    pub column: u32,
    /// Always an earlier position.
    pub inlined_at: Option<PositionId>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Site {
    pub position: PositionId,
    pub action: Action,
}

/// What the code at a site does.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Action {
    Read,
    Write,
    Atomic,
    Call,
    /// With a message, where there is more to say than that it trapped.
    Trap(Option<StringId>),
    /// With the expression that was false.
    Assert(Option<StringId>),
    /// Takes a block of the device heap for this variable.
    Declare(ObjectId),
    /// Tests an index. It reports an address in the array's object, or zero; and the index, above a [`MemberSpace`].
    Index(Member),
    /// One of `-fsanitize=undefined`'s checks, which reports its operands.
    Undefined(StringId),
}

/// A member array, or a row of a nested one, and an access to one of its elements.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Member {
    pub name: StringId,
    pub count: u64,
    pub element_bytes: u64,
    pub length: u32,
    pub access: MemberAccess,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum MemberAccess {
    Read,
    Write,
    Atomic,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum MemberSpace {
    /// An allocation, or a global that the address tells.
    ByAddress,
    Shared,
    Stack,
    Global,
}

impl MemberSpace {
    pub const ALL: [Self; 4] = [Self::ByAddress, Self::Shared, Self::Stack, Self::Global];
    pub const BITS: u32 = 2;
}

/// A variable that the source declares.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Object {
    pub space: Space,
    pub name: Option<StringId>,
    pub declared: Option<PositionId>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Space {
    Global,
    Shared,
    Stack,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Global {
    pub object: ObjectId,
    pub size: u64,
    pub red_zone: u64,
    /// The listed address is that of a pointer to the variable, which HIP fills in.
    pub is_managed: bool,
}
