//! A finding and its parts. The serialized form is the `finding` record of docs/reports.md.

use std::fmt;

use hipsan_abi::side_table::OPENMP_FILE;
use serde::{Deserialize, Serialize};

use crate::demangle::TARGET_REGION;

/// One bug, with everything that a report says about it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Finding {
    pub kind: Kind,
    /// Demangled. Absent for a bad call on the host.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub kernel: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub block: Option<[u32; 3]>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub thread: Option<[u32; 3]>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub access: Option<Access>,
    /// For a bug in the order of queued work: what made the access, and on which stream.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub work: Option<Work>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub object: Option<Object>,
    /// What the other fields cannot say, such as the expression of a failed assertion.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub message: Option<String>,
    /// For undefined behaviour: the name that `-fsanitize=` has for its check.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub check: Option<String>,
    /// Innermost first, inlined frames included.
    #[serde(default)]
    pub stack: Vec<Frame>,
    /// In assembly, where the access has no source line.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub instruction: Option<String>,
    /// The other places that take part in the bug.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub related: Vec<Related>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub launch: Option<LaunchShape>,
    /// What a framework calls the launch, such as the label of a `Kokkos::parallel_for`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub launch_name: Option<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub arguments: Vec<Argument>,
    /// The host stack of the launch.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub launched: Vec<Frame>,
    /// What the program had said that it was doing, such as the name of a test.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub label: Option<String>,
}

impl Finding {
    /// clang cuts a target region into several functions, with calls of OpenMP's runtime between.
    pub(crate) fn join_outlined_frames(&mut self) {
        if !self.is_in_target_region() {
            return;
        }
        // A program that others built has no lines for the runtime.
        let is_of_runtime = |frame: &Frame| match (&frame.file, &frame.function) {
            (Some(file), _) => file.ends_with(OPENMP_FILE),
            (None, name) => name.as_ref().is_some_and(|it| it.starts_with("__kmpc_")),
        };
        let others = self.related.iter_mut().map(|it| &mut it.stack);
        let history = self
            .object
            .iter_mut()
            .flat_map(|it| [&mut it.allocated, &mut it.freed]);
        for stack in [&mut self.stack].into_iter().chain(others).chain(history) {
            stack.retain(|it| !is_of_runtime(it));
            stack.dedup_by(|outer, inner| {
                let is_region = inner
                    .function
                    .as_ref()
                    .is_some_and(|it| it.starts_with(TARGET_REGION));
                outer.function == inner.function && (is_region || outer.line == inner.line)
            });
        }
    }

    pub(crate) fn is_in_target_region(&self) -> bool {
        self.kernel
            .as_ref()
            .is_some_and(|name| name.starts_with(TARGET_REGION))
    }

    pub fn new(kind: Kind) -> Self {
        Self {
            kind,
            kernel: None,
            block: None,
            thread: None,
            access: None,
            work: None,
            object: None,
            message: None,
            check: None,
            stack: Vec::new(),
            instruction: None,
            related: Vec::new(),
            launch: None,
            launch_name: None,
            arguments: Vec::new(),
            launched: Vec::new(),
            label: None,
        }
    }
}

/// The class of a bug. Each overflow kind covers underflow too.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Kind {
    HeapBufferOverflow,
    GlobalBufferOverflow,
    SharedBufferOverflow,
    StackBufferOverflow,
    HeapUseAfterFree,
    StackUseAfterScope,
    StackUseAfterReturn,
    DoubleFree,
    BadFree,
    NullDereference,
    WildAccess,
    MisalignedAccess,
    Trap,
    AssertionFailure,
    Leak,
    DataRace,
    UninitializedRead,
    BarrierDivergence,
    /// All waves of a workgroup spin, and nothing can end that.
    Deadlock,
    /// The device heap had no room for a workgroup's lowered LDS.
    OutOfMemory,
    /// HIP refused a launch, and the program never read the error.
    LaunchFailure,
    /// A mask of lanes is too narrow, or leaves out the lane that passes it.
    LaneMask,
    /// What a load fills is read before the load has been waited for.
    MissingWait,
    UndefinedBehavior,
}

/// The same name as in JSON.
impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Access {
    #[serde(rename = "type")]
    pub kind: AccessKind,
    pub size: u64,
    #[serde(with = "hexadecimal")]
    pub address: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum AccessKind {
    Read,
    Write,
    Atomic,
}

/// Another place that takes part in a bug.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Related {
    pub role: Role,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub block: Option<[u32; 3]>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub thread: Option<[u32; 3]>,
    /// How many are there. `thread` is the first one's.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub waves: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub access: Option<Access>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub work: Option<Work>,
    #[serde(default)]
    pub stack: Vec<Frame>,
    /// The host stack of the launch, if the place is in another.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub launched: Vec<Frame>,
}

impl Related {
    pub fn new(role: Role, stack: Vec<Frame>) -> Self {
        Self {
            role,
            block: None,
            thread: None,
            waves: None,
            access: None,
            work: None,
            stack,
            launched: Vec::new(),
        }
    }
}

/// One side of a race between streams, or with the host.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Work {
    /// A kernel, a call such as `hipMemcpyAsync`, or `host code`.
    pub name: String,
    /// Such as `the default stream` or `non-blocking stream 2`. Host code has none.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub stream: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Role {
    /// The other access of a race.
    Conflict,
    /// The read of memory that was never written.
    Origin,
    /// The shuffle that read an idle lane.
    Shuffle,
    /// The load that was not waited for.
    Load,
    /// Where other waves of the block wait.
    Barrier,
    /// Where a thread that left out the barrier went on.
    Bypass,
    /// Where other waves of the block spin.
    Spin,
}

/// The allocation or variable that a bad pointer belongs to.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Object {
    pub space: Space,
    pub name: Option<String>,
    pub size: u64,
    /// The bad address minus the object's start.
    pub offset: i64,
    /// It is a member array or a row, and the rest is said of what holds it. The access has no address then.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub member: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub declared: Option<Frame>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub allocated: Vec<Frame>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub freed: Vec<Frame>,
}

impl Object {
    /// An object with no name and no history.
    pub fn new(space: Space, size: u64, offset: i64) -> Self {
        Self {
            space,
            name: None,
            size,
            offset,
            member: false,
            declared: None,
            allocated: Vec::new(),
            freed: Vec::new(),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Space {
    /// From `hipMalloc` and its relatives.
    Device,
    /// The device's copy of what one of OpenMP's `map` clauses names.
    Section,
    Pinned,
    Managed,
    /// From `malloc` or `new` in a kernel.
    DeviceHeap,
    Global,
    Shared,
    Stack,
}

/// A kernel's argument, or a member of one.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Argument {
    pub name: String,
    /// As text, since many JSON readers round integers above 2^53.
    pub value: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub object: Option<Pointee>,
}

/// The object that an argument points into.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Pointee {
    pub space: Space,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
    pub size: u64,
    /// The argument minus the object's start.
    pub offset: u64,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub freed: bool,
}

/// One entry of a call stack, or the place of a declaration.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Frame {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub function: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub file: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub line: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub column: Option<u32>,
    /// With `offset`, locates code that has no debug information.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub module: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub offset: Option<u64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct LaunchShape {
    /// In blocks.
    pub grid: [u32; 3],
    /// In threads.
    pub block: [u32; 3],
}

/// Addresses are strings, because many JSON readers round integers above 2^53.
mod hexadecimal {
    use serde::de::Error;
    use serde::{Deserialize, Deserializer, Serializer};

    pub(super) fn serialize<S: Serializer>(address: &u64, to: S) -> Result<S::Ok, S::Error> {
        to.collect_str(&format_args!("{address:#x}"))
    }

    pub(super) fn deserialize<'de, D: Deserializer<'de>>(from: D) -> Result<u64, D::Error> {
        let text = String::deserialize(from)?;
        text.strip_prefix("0x")
            .and_then(|digits| u64::from_str_radix(digits, 16).ok())
            .ok_or_else(|| D::Error::custom(format!("{text:?} is not a hexadecimal address")))
    }
}
