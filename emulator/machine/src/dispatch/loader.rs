//! Loads an amdgcn ELF shared object into device memory.

use std::ops::Range;
use std::sync::Arc;

use object::read::elf::{ElfFile64, FileHeader, ProgramHeader};
use object::{
    LittleEndian, Object, ObjectSymbol, ObjectSymbolTable, RelocationFlags, RelocationTarget,
    SymbolKind, elf,
};

use super::code::Code;
use crate::decode::{Disassembler, Instruction, Op};
use crate::memory::{AddressSpace, Fill, Gpus};
use crate::side_table::SideTable;
use crate::target::Arch;

const R_AMDGPU_ABS32_LO: u32 = 1;
const R_AMDGPU_ABS32_HI: u32 = 2;
const R_AMDGPU_ABS64: u32 = 3;
const R_AMDGPU_ABS32: u32 = 6;
const R_AMDGPU_RELATIVE64: u32 = 13;

// docs/checks.md has these limits for users.
/// A linker makes three or four.
const MAX_SEGMENTS: u64 = 64;
/// With its variables, which take no room in the file. It is four times a device's memory.
const MAX_LOADED_BYTES: u64 = 64 << 30;
/// Each instruction has a slot for its decoded form, which takes about ten times its size.
const MAX_CODE_BYTES: u64 = 512 << 20;
/// Names may overlap, so the file's size does not bound them.
const MAX_NAME_BYTES: u64 = 256 << 20;

type Elf<'a> = ElfFile64<'a, LittleEndian>;

#[derive(Debug, thiserror::Error)]
pub enum LoadError {
    #[error("not a valid amdgcn code object: {0}")]
    Malformed(String),
    #[error("the code object was not built for {0}")]
    WrongArch(Arch),
    #[error("the code object has more than {limit} {what}, which is the emulator's limit")]
    TooLarge { what: &'static str, limit: u64 },
    #[error("the code object needs `{0}`, which nothing defines")]
    UndefinedSymbol(String),
    #[error("no memory for the code object: {0}")]
    OutOfMemory(#[from] std::io::Error),
    #[error(
        "cannot use LLVM 22's disassembler ({0}); install libllvm22, or set HIPSAN_LIBLLVM to the library's path"
    )]
    NoDisassembler(String),
}

impl From<object::Error> for LoadError {
    fn from(error: object::Error) -> Self {
        Self::Malformed(error.to_string())
    }
}

fn malformed(problem: &str) -> LoadError {
    LoadError::Malformed(problem.to_owned())
}

/// An exported variable, or a kernel descriptor if its name ends in `.kd`.
#[derive(Clone, Debug)]
pub struct Symbol {
    pub name: String,
    pub address: u64,
    pub size: u64,
}

/// A loaded code object. It stays in memory until its base is passed to [`Machine::unmap`](crate::Machine::unmap).
#[derive(Debug)]
pub struct CodeObject {
    /// Where it lies. An address in the file plus `range.start` is the loaded address.
    pub range: Range<u64>,
    pub symbols: Vec<Symbol>,
}

/// Returns its executable segments too. Only for code that `is_checked` is the whole side table read.
pub(crate) fn load(
    memory: &AddressSpace,
    arch: Arch,
    file: &[u8],
    external: &dyn Fn(&str) -> Option<u64>,
    is_checked: bool,
) -> Result<(CodeObject, Vec<Code>), LoadError> {
    // The ELF reader wants its input aligned, which a slice of a fat binary need not be.
    let file = file.to_vec();
    let elf = Elf::parse(&*file)?;
    let header = elf.elf_header();
    if header.e_machine(LittleEndian) != elf::EM_AMDGPU {
        return Err(malformed("it is for another kind of processor"));
    }
    let machine = header.e_flags(LittleEndian) as u8;
    if !arch.processors().any(|it| it.elf_machine == machine) {
        return Err(LoadError::WrongArch(arch));
    }
    let disassembler = Disassembler::for_arch(arch).map_err(LoadError::NoDisassembler)?;
    let size = checked_size(&elf)?;
    let base = memory.allocate(Gpus::ALL, None, size, Fill::Zero)?.start;
    let table = match is_checked {
        true => SideTable::read(&elf, base),
        false => SideTable::of_functions(&elf, base),
    };
    let loader = Loader {
        memory,
        elf: &elf,
        range: base..base + size,
    };
    let code = (loader.copy_segments(disassembler, &Arc::new(table)))
        .and_then(|code| loader.relocate(external).map(|()| code))
        .inspect_err(|_| _ = memory.unmap(base, |_| {}))?;
    let object = CodeObject {
        symbols: loader.symbols(),
        range: loader.range,
    };
    Ok((object, code))
}

/// Describes each instruction in `code` that would stop a run, without running anything.
pub fn unsupported_instructions(arch: Arch, code: &[u8]) -> Result<Vec<String>, LoadError> {
    let disassembler = Disassembler::for_arch(arch).map_err(LoadError::NoDisassembler)?;
    let (mut words, mut found) = (code.as_chunks().0, Vec::new());
    while !words.is_empty() {
        let instruction = Instruction::decode(disassembler, words);
        if let Op::Unsupported(what) = instruction.op {
            found.push(what);
        }
        words = words
            .get(usize::from(instruction.size / 4)..)
            .unwrap_or_default();
    }
    Ok(found)
}

impl CodeObject {
    pub fn symbol(&self, name: &str) -> Option<&Symbol> {
        self.symbols.iter().find(|symbol| symbol.name == name)
    }
}

fn segments<'a>(elf: &Elf<'a>) -> impl Iterator<Item = &'a elf::ProgramHeader64<LittleEndian>> {
    elf.elf_program_headers()
        .iter()
        .filter(|segment| segment.p_type(LittleEndian) == elf::PT_LOAD)
}

/// The bytes that the file takes when it is loaded, if it is within the limits.
fn checked_size(elf: &Elf<'_>) -> Result<u64, LoadError> {
    let count = segments(elf).map(|_| 1);
    require_sum_within(MAX_SEGMENTS, "segments", count)?;
    let code = segments(elf).filter(|segment| segment.p_flags(LittleEndian) & elf::PF_X != 0);
    let code = code.map(|segment| segment.p_filesz(LittleEndian));
    require_sum_within(MAX_CODE_BYTES, "bytes of code", code)?;
    let symbols = elf.symbols().chain(elf.dynamic_symbols());
    let names = symbols.map(|symbol| symbol.name_bytes().map_or(0, <[u8]>::len) as u64);
    require_sum_within(MAX_NAME_BYTES, "bytes of symbol names", names)?;
    let ends = segments(elf).map(|segment| {
        let start = segment.p_vaddr(LittleEndian);
        start.saturating_add(segment.p_memsz(LittleEndian))
    });
    let size = ends.max().ok_or_else(|| malformed("it has no segments"))?;
    require_sum_within(MAX_LOADED_BYTES, "bytes when loaded", [size]).map(|()| size)
}

/// Takes no more of `parts` than it needs to refuse them.
fn require_sum_within(
    limit: u64,
    what: &'static str,
    parts: impl IntoIterator<Item = u64>,
) -> Result<(), LoadError> {
    let left = parts.into_iter().try_fold(limit, u64::checked_sub);
    left.map(drop).ok_or(LoadError::TooLarge { what, limit })
}

struct Loader<'a> {
    memory: &'a AddressSpace,
    elf: &'a Elf<'a>,
    range: Range<u64>,
}

impl Loader<'_> {
    fn write(&self, offset: u64, bytes: &[u8]) -> Result<(), LoadError> {
        let outside = || malformed("it writes outside its segments");
        if offset.saturating_add(bytes.len() as u64) > self.range.end - self.range.start {
            return Err(outside());
        }
        self.memory
            .write(self.range.start + offset, bytes)
            .map_err(|_| outside())
    }

    fn copy_segments(
        &self,
        disassembler: &'static Disassembler,
        table: &Arc<SideTable>,
    ) -> Result<Vec<Code>, LoadError> {
        let mut code = Vec::new();
        for segment in segments(self.elf) {
            let bytes = segment.data(LittleEndian, self.elf.data());
            let bytes = bytes.map_err(|()| malformed("it is cut short"))?;
            let offset = segment.p_vaddr(LittleEndian);
            self.write(offset, bytes)?;
            if segment.p_flags(LittleEndian) & elf::PF_X != 0 {
                let start = self.range.start + offset;
                code.push(Code::new(disassembler, start, bytes, Arc::clone(table)));
            }
        }
        Ok(code)
    }

    fn relocate(&self, external: &dyn Fn(&str) -> Option<u64>) -> Result<(), LoadError> {
        for (offset, relocation) in self.elf.dynamic_relocations().into_iter().flatten() {
            let target = match (relocation.target(), self.elf.dynamic_symbol_table()) {
                (RelocationTarget::Symbol(index), Some(table)) => {
                    let symbol = table.symbol_by_index(index)?;
                    if symbol.is_undefined() {
                        let name = symbol.name()?;
                        let address = external(name).or(symbol.is_weak().then_some(0));
                        address.ok_or_else(|| LoadError::UndefinedSymbol(name.to_owned()))?
                    } else {
                        self.range.start.wrapping_add(symbol.address())
                    }
                }
                _ => self.range.start,
            };
            let value = target
                .wrapping_add_signed(relocation.addend())
                .to_le_bytes();
            let bytes = match relocation.flags() {
                RelocationFlags::Elf {
                    r_type: R_AMDGPU_ABS64 | R_AMDGPU_RELATIVE64,
                } => &value[..],
                RelocationFlags::Elf {
                    r_type: R_AMDGPU_ABS32 | R_AMDGPU_ABS32_LO,
                } => &value[..4],
                RelocationFlags::Elf {
                    r_type: R_AMDGPU_ABS32_HI,
                } => &value[4..],
                other => {
                    return Err(LoadError::Malformed(format!(
                        "unknown relocation {other:?}"
                    )));
                }
            };
            self.write(offset, bytes)?;
        }
        Ok(())
    }

    fn symbols(&self) -> Vec<Symbol> {
        let data = self
            .elf
            .dynamic_symbols()
            .filter(|s| s.kind() == SymbolKind::Data && !s.is_undefined());
        data.filter_map(|symbol| {
            let address = self.range.start.wrapping_add(symbol.address());
            Some(Symbol {
                name: symbol.name().ok()?.to_owned(),
                address,
                size: symbol.size(),
            })
        })
        .collect()
    }
}
