//! The functions of a code object: where they lie, which are hipsan's, and what kernels ask HIP for.

use std::ops::Range;

use hipsan_abi::symbols;
use object::{Object, ObjectSymbol, SymbolKind};
use rustc_hash::FxHashMap;

use super::Elf;

/// A kind of function of device-lib.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum OwnCode {
    /// Judges an access of its caller's.
    Verdict,
    Allocator,
    Other,
}

impl OwnCode {
    fn named(name: &str) -> Option<Self> {
        match name {
            _ if name.starts_with(symbols::CHECK_POINTER)
                || name.starts_with(symbols::CHECK_OBJECT) =>
            {
                Some(Self::Verdict)
            }
            symbols::PLAIN_ALLOC | symbols::CHECKED_ALLOC => Some(Self::Allocator),
            symbols::PLAIN_FREE | symbols::CHECKED_FREE | symbols::TRAP_INFO => Some(Self::Other),
            _ => (name.starts_with(symbols::PREFIX) || name.contains("hipsan_device_lib"))
                .then_some(Self::Other),
        }
    }
}

/// A pointer that HIP passes after a kernel's own arguments, if the kernel asks for it.
#[derive(Clone, Copy, Debug)]
pub enum Hidden {
    HostcallBuffer,
    GridBarrier,
}

impl Hidden {
    const ALL: [Self; 2] = [Self::HostcallBuffer, Self::GridBarrier];

    fn kind(self) -> &'static str {
        match self {
            Self::HostcallBuffer => "hidden_hostcall_buffer",
            Self::GridBarrier => "hidden_multigrid_sync_arg",
        }
    }
}

pub(super) struct Function {
    pub(super) code: Range<u64>,
    pub(super) own: Option<OwnCode>,
    /// The offset of each [`Hidden`] argument that it takes.
    pub(super) hidden: [Option<u32>; Hidden::ALL.len()],
}

/// Sorted by address. Only a code object that hipsan has built has device-lib in it.
pub(super) fn read(elf: &Elf<'_>, base: u64, has_device_lib: bool) -> Vec<Function> {
    let offsets = |kernel: &hipsan_metadata::Kernel<'_>| {
        Hidden::ALL.map(|hidden| {
            let mut arguments = kernel.arguments.iter();
            Some(arguments.find(|one| one.kind == hidden.kind())?.offset)
        })
    };
    let kernels = hipsan_metadata::kernels(elf).unwrap_or_default();
    let hidden: FxHashMap<_, _> = kernels.iter().map(|k| (k.name(), offsets(k))).collect();
    let all = elf.symbols().chain(elf.dynamic_symbols());
    let mut functions: Vec<_> = all
        .filter(|symbol| symbol.kind() == SymbolKind::Text && symbol.size() > 0)
        .map(|symbol| {
            let start = base.wrapping_add(symbol.address());
            let name = symbol.name().unwrap_or("");
            Function {
                code: start..start.saturating_add(symbol.size()),
                own: has_device_lib.then(|| OwnCode::named(name)).flatten(),
                hidden: hidden.get(name).copied().unwrap_or_default(),
            }
        })
        .collect();
    functions.sort_by_key(|function| function.code.start);
    functions
}
