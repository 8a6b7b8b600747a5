//! Reads [what the compiler has left](hipsan_abi::marks) in a code object, and its function symbols.
//!
//! A damaged table is read as far as it goes. That makes the checks less exact, and no worse.

use std::ops::Range;

use gimli::{EndianSlice, LittleEndian};
use hipsan_abi::checks::Subject;
use hipsan_abi::marks::{self, Tag};
use hipsan_abi::symbols;
use object::read::elf::ElfFile64;
use object::{Object, ObjectSection, ObjectSymbol, SymbolKind};
use rustc_hash::FxHashSet;

use super::event::{OwnCode, Scope};
use crate::descriptor::KernelDescriptor;
use crate::dispatch::Dispatch;

type Elf<'a> = ElfFile64<'a, object::LittleEndian>;

/// Starts the names of the kernels with which HIP copies and fills memory.
const RUNTIME_KERNELS: &str = "__amd_rocclr_";
/// The blocks in which the back end gathers LDS variables: that of a module lies at 0, and that of
/// a kernel after it if it uses both.
const MODULE_BLOCK: &str = "llvm.amdgcn.module.lds";

/// All addresses are loaded ones.
#[derive(Default)]
pub(crate) struct SideTable {
    /// It was built by `hipsan cc`, so what the table does not list is not there.
    pub(super) is_exact: bool,
    pub(super) is_of_runtime: bool,
    /// Sorted. Each holds until the next.
    tags: Vec<(u64, Option<Tag>)>,
    /// Sorted.
    fences: Vec<(u64, Scope)>,
    variables: Vec<Variable>,
    /// Sorted.
    functions: Vec<Function>,
}

struct Function {
    code: Range<u64>,
    own: Option<OwnCode>,
    /// For each [`Hidden`] argument.
    takes: [bool; 2],
}

/// A pointer that HIP passes after a kernel's own arguments, if the kernel asks for it.
#[derive(Clone, Copy)]
pub(super) enum Hidden {
    HostcallBuffer,
    GridBarrier,
}

impl Hidden {
    const ALL: [Self; 2] = [Self::HostcallBuffer, Self::GridBarrier];

    fn name(self) -> &'static str {
        match self {
            Self::HostcallBuffer => "hidden_hostcall_buffer",
            Self::GridBarrier => "hidden_multigrid_sync_arg",
        }
    }

    /// From the first hidden argument.
    pub(super) fn offset(self) -> u64 {
        match self {
            Self::HostcallBuffer => 80,
            Self::GridBarrier => 88,
        }
    }
}

struct Variable {
    /// An address in its kernel.
    listed_at: u64,
    object: u32,
    size: u32,
    alignment: u32,
    is_in_module_block: bool,
    /// From the start of its block.
    offset: u32,
}

impl Variable {
    fn parse(listed_at: u64, text: &str) -> Option<Self> {
        let mut words = text
            .strip_prefix(marks::SHARED_VARIABLE)?
            .split_whitespace();
        let mut number = || words.next()?.parse().ok();
        let (object, size, alignment): (u32, u32, u32) = (number()?, number()?, number()?);
        let place = words.next()?;
        let (block, offset) = place.split_once('+').unwrap_or((place, "0"));
        Some(Self {
            listed_at,
            object,
            size: size.min(1 << 16),
            alignment: alignment.clamp(1, 1 << 16),
            is_in_module_block: block == MODULE_BLOCK,
            offset: offset.parse::<u16>().ok()?.into(),
        })
    }
}

impl SideTable {
    /// As much as the search for deadlocks needs. `base` is where the file is loaded.
    pub(crate) fn of_functions(elf: &Elf<'_>, base: u64) -> Self {
        Self {
            functions: functions(elf, base),
            ..Self::default()
        }
    }

    pub(crate) fn read(elf: &Elf<'_>, base: u64) -> Self {
        let has_symbol = |test: fn(&str) -> bool| {
            let mut names = elf
                .dynamic_symbols()
                .filter_map(|symbol| symbol.name().ok());
            names.any(test)
        };
        let mut table = Self {
            is_of_runtime: has_symbol(|name| name.starts_with(RUNTIME_KERNELS)),
            ..Self::of_functions(elf, base)
        };
        if has_symbol(|name| name == symbols::MODULE) {
            table.read_entries(section(elf, marks::SECTION), base);
            let _ = table.read_tags(elf, base);
            table.is_exact = table.tags.iter().any(|(_, tag)| tag.is_some());
        }
        // At one address, the end of a sequence must come before the start of the next.
        table
            .tags
            .sort_by_key(|&(address, tag)| (address, tag.is_some()));
        table.fences.sort_unstable();
        table
    }

    fn read_entries(&mut self, mut bytes: &[u8], base: u64) {
        while let Some((address, rest)) = bytes.split_first_chunk()
            && let Ok(text) = std::ffi::CStr::from_bytes_until_nul(rest)
        {
            let address = base.wrapping_add(u64::from_le_bytes(*address));
            bytes = &rest[text.count_bytes() + 1..];
            match text.to_str().unwrap_or_default() {
                marks::WAVE_FENCE => self.fences.push((address, Scope::Wave)),
                marks::WORKGROUP_FENCE => self.fences.push((address, Scope::Workgroup)),
                marks::DEVICE_FENCE => self.fences.push((address, Scope::Device)),
                other => self.variables.extend(Variable::parse(address, other)),
            }
        }
    }

    fn read_tags(&mut self, elf: &Elf<'_>, base: u64) -> gimli::Result<()> {
        let dwarf = gimli::Dwarf::load(|id| -> gimli::Result<_> {
            Ok(EndianSlice::new(section(elf, id.name()), LittleEndian))
        })?;
        let mut units = dwarf.units();
        while let Some(header) = units.next()? {
            let Some(program) = dwarf.unit(header)?.line_program else {
                continue;
            };
            let (mut rows, first) = (program.rows(), self.tags.len());
            while let Some((_, row)) = rows.next_row()? {
                let tag = Tag::from_discriminator(row.discriminator() as u32);
                let new = (
                    base.wrapping_add(row.address()),
                    tag.filter(|_| !row.end_sequence()),
                );
                match self.tags[first..].last_mut() {
                    Some(last) if last.0 == new.0 => *last = new,
                    Some((_, None)) if new.1.is_none() => {}
                    _ => self.tags.push(new),
                }
            }
        }
        Ok(())
    }

    pub(super) fn tag_at(&self, pc: u64) -> Option<Tag> {
        let after = self.tags.partition_point(|&(address, _)| address <= pc);
        self.tags.get(after.checked_sub(1)?)?.1
    }

    /// The widest that comes just before the instruction.
    pub(super) fn fence_at(&self, pc: u64) -> Option<Scope> {
        let after = self.fences.partition_point(|&(address, _)| address <= pc);
        let &(address, scope) = self.fences.get(after.checked_sub(1)?)?;
        (address == pc).then_some(scope)
    }

    /// Whether anything but a barrier may order the accesses of two waves.
    pub(super) fn may_release(&self) -> bool {
        !self.is_exact || self.fences.iter().any(|&(_, scope)| scope > Scope::Wave)
    }

    fn function_at(&self, pc: u64) -> Option<&Function> {
        let after = self
            .functions
            .partition_point(|function| function.code.start <= pc);
        Some(self.functions.get(after.checked_sub(1)?)?).filter(|found| found.code.contains(&pc))
    }

    pub(super) fn own_code_at(&self, pc: u64) -> Option<OwnCode> {
        self.function_at(pc)?.own
    }

    pub(super) fn takes(&self, kernel: u64, argument: Hidden) -> bool {
        self.function_at(kernel)
            .is_some_and(|function| function.takes[argument as usize])
    }

    pub(super) fn shared_layout(
        &self,
        dispatch: &Dispatch,
        descriptor: &KernelDescriptor,
    ) -> SharedLayout {
        let kernel = self.function_at(descriptor.entry());
        let is_listed = |v: &&Variable| kernel.is_some_and(|k| k.code.contains(&v.listed_at));
        let listed: Vec<_> = self.variables.iter().filter(is_listed).collect();
        let (fixed, total) = (descriptor.group_segment_size, dispatch.group_segment_size);

        let in_kernel_block = || {
            listed
                .iter()
                .filter(|v| !v.is_in_module_block && v.size > 0)
        };
        let end = in_kernel_block()
            .map(|v| v.offset + v.size)
            .max()
            .unwrap_or(0);
        let alignment = in_kernel_block().map(|v| v.alignment).max().unwrap_or(1);
        let kernel_block = match listed.iter().any(|v| v.is_in_module_block) {
            true => fixed.saturating_sub(end) / alignment * alignment,
            false => 0,
        };
        let place = |v: &&Variable| {
            let start = v.offset
                + if v.is_in_module_block {
                    0
                } else {
                    kernel_block
                };
            let bytes = if v.size == 0 {
                fixed..total
            } else {
                start..start + v.size
            };
            (bytes, v.object)
        };
        SharedLayout {
            kernel_object: dispatch.kernel_object,
            size: total,
            variables: listed.iter().map(place).collect(),
        }
    }
}

/// The LDS of one launch.
#[derive(PartialEq, Eq, Hash)]
pub(super) struct SharedLayout {
    kernel_object: u64,
    size: u32,
    variables: Vec<(Range<u32>, u32)>,
}

impl SharedLayout {
    pub(super) fn subject_at(&self, offset: u32) -> Subject {
        match self
            .variables
            .iter()
            .find(|(bytes, _)| bytes.contains(&offset))
        {
            Some((bytes, object)) => Subject::SharedVariable {
                kernel_object: self.kernel_object,
                object: *object,
                size: bytes.end - bytes.start,
                offset: offset - bytes.start,
            },
            None => Subject::Shared {
                size: self.size,
                offset,
            },
        }
    }
}

fn section<'a>(elf: &Elf<'a>, name: &str) -> &'a [u8] {
    let data = elf
        .section_by_name(name)
        .and_then(|section| section.data().ok());
    data.unwrap_or_default()
}

fn functions(elf: &Elf<'_>, base: u64) -> Vec<Function> {
    let has_own_heap = elf
        .dynamic_symbols()
        .any(|s| s.name() == Ok(symbols::MODULE));
    let own = |name: &str| match name {
        _ if !has_own_heap => None,
        _ if name.starts_with(symbols::CHECK_POINTER)
            || name.starts_with(symbols::CHECK_OBJECT) =>
        {
            Some(OwnCode::Verdict)
        }
        symbols::PLAIN_ALLOC | symbols::CHECKED_ALLOC => Some(OwnCode::Allocator),
        symbols::PLAIN_FREE | symbols::CHECKED_FREE | symbols::TRAP_INFO => Some(OwnCode::Other),
        _ => (name.starts_with(symbols::PREFIX) || name.contains("hipsan_device_lib"))
            .then_some(OwnCode::Other),
    };
    let takers = Hidden::ALL.map(|argument| kernels_with(argument, section(elf, ".note")));
    let all = elf.symbols().chain(elf.dynamic_symbols());
    let mut functions: Vec<_> = all
        .filter(|symbol| symbol.kind() == SymbolKind::Text && symbol.size() > 0)
        .map(|symbol| {
            let (start, name) = (
                base.wrapping_add(symbol.address()),
                symbol.name().unwrap_or(""),
            );
            Function {
                code: start..start.saturating_add(symbol.size()),
                own: own(name),
                takes: takers
                    .each_ref()
                    .map(|kernels| kernels.contains(name.as_bytes())),
            }
        })
        .collect();
    functions.sort_by_key(|function| function.code.start);
    functions
}

/// The metadata is MessagePack with sorted keys, so a kernel's `.symbol` follows its arguments.
fn kernels_with(argument: Hidden, metadata: &[u8]) -> FxHashSet<&[u8]> {
    const KEY: &[u8] = b"\xa7.symbol";
    let name_after = |argument: usize| {
        let rest = &metadata[argument..];
        let value = &rest[memchr::memmem::find(rest, KEY)? + KEY.len()..];
        let (length, text) = match value {
            [short @ 0xa0..=0xbf, text @ ..] => (usize::from(short - 0xa0), text),
            [0xd9, length, text @ ..] => (usize::from(*length), text),
            [0xda, high, low, text @ ..] => (u16::from_be_bytes([*high, *low]).into(), text),
            _ => return None,
        };
        text.get(..length)?.strip_suffix(b".kd")
    };
    let arguments = memchr::memmem::find_iter(metadata, argument.name());
    arguments.filter_map(name_after).collect()
}
