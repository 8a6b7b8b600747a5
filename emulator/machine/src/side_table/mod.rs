//! Reads [what the compiler has left](hipsan_abi::side_table) in a code object, and its functions.
//!
//! A damaged table is read as far as it goes. That makes the checks less exact, and no worse.

mod functions;
mod shared;

use std::collections::BTreeMap;
use std::ops::Range;

use gimli::{EndianSlice, LittleEndian};
use hipsan_abi::side_table::{self, Tag};
use hipsan_abi::symbols;
use object::read::elf::ElfFile64;
use object::{Object, ObjectSection, ObjectSymbol};

use functions::Function;
pub use functions::{Hidden, OwnCode};
pub use shared::SharedLayout;
use shared::Variable;

pub type Elf<'a> = ElfFile64<'a, object::LittleEndian>;

/// Starts the names of the kernels with which HIP copies and fills memory.
const RUNTIME_KERNELS: &str = "__amd_rocclr_";

/// Whom a fence releases to, or an atomic is atomic for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Scope {
    Wave,
    Workgroup,
    Device,
}

impl Scope {
    fn named(name: &str) -> Option<Self> {
        match name {
            side_table::WAVE_FENCE => Some(Self::Wave),
            side_table::WORKGROUP_FENCE => Some(Self::Workgroup),
            side_table::DEVICE_FENCE => Some(Self::Device),
            _ => None,
        }
    }
}

/// All addresses are loaded ones.
#[derive(Default)]
pub struct SideTable {
    /// It was built by `hipsan cc`, so what the table does not list is not there.
    pub is_exact: bool,
    pub is_of_runtime: bool,
    pub is_of_triton: bool,
    pub is_of_openmp: bool,
    /// It has hipsan's checks, even if it has lost its table.
    is_instrumented: bool,
    /// Sorted. Each holds until the next, and is the discriminator of a tag.
    tags: Vec<(u64, Option<u32>)>,
    /// The start of each function that has tags, and whether it has checks too.
    tagged: BTreeMap<u64, bool>,
    has_unchecked_part: bool,
    /// Sorted.
    fences: Vec<(u64, Scope)>,
    /// Of those that do not reach the whole system.
    atomic_scopes: BTreeMap<u64, Scope>,
    /// Some access that passes for an atomic is none to other workgroups.
    pub has_narrow_atomics: bool,
    variables: Vec<Variable>,
    /// Sorted.
    functions: Vec<Function>,
}

impl SideTable {
    /// As much as the search for deadlocks needs. `base` is where the file is loaded.
    pub fn of_functions(elf: &Elf<'_>, base: u64) -> Self {
        Self {
            functions: functions::read(elf, base, is_built_by_hipsan(elf)),
            ..Self::default()
        }
    }

    pub fn read(elf: &Elf<'_>, base: u64) -> Self {
        let mut table = Self {
            is_of_runtime: exports(elf, |name| name.starts_with(RUNTIME_KERNELS)),
            is_of_openmp: exports(elf, |name| name.starts_with("__omp_offloading_")),
            is_instrumented: is_built_by_hipsan(elf),
            is_of_triton: has_debug_string(elf, b"triton"),
            ..Self::of_functions(elf, base)
        };
        if table.is_instrumented {
            table.read_entries(section(elf, side_table::SECTION), base);
        }
        if !table.tagged.is_empty() {
            let _ = table.read_tags(elf, base);
            table.is_exact = table.tags.iter().any(|(_, tag)| tag.is_some());
        }
        // At one address, the end of a sequence must come before the start of the next.
        table
            .tags
            .sort_by_key(|&(address, tag)| (address, tag.is_some()));
        table.fences.sort_unstable();
        let mut tags = table.tags.iter().filter_map(|&(_, tag)| tag);
        table.has_narrow_atomics = table.atomic_scopes.values().any(|&it| it < Scope::Device)
            || (tags.clone()).any(|it| Tag::from_discriminator(it) == Some(Tag::VolatileUpdate));
        table.has_unchecked_part = table.is_exact
            && (tags.any(side_table::is_unchecked)
                || table.functions.iter().any(|it| table.is_foreign(it)));
        table
    }

    fn read_entries(&mut self, mut bytes: &[u8], base: u64) {
        while let Some((address, rest)) = bytes.split_first_chunk()
            && let Ok(text) = std::ffi::CStr::from_bytes_until_nul(rest)
        {
            let address = base.wrapping_add(u64::from_le_bytes(*address));
            bytes = &rest[text.count_bytes() + 1..];
            match text.to_str().unwrap_or_default() {
                side_table::COMPLETE => drop(self.tagged.entry(address).or_insert(true)),
                other if other.starts_with(side_table::UNCHECKED_FUNCTION) => {
                    self.tagged.insert(address, false);
                }
                other => {
                    let at = |name| Some((address, Scope::named(name)?));
                    self.fences.extend(at(other));
                    let atomic = other.strip_prefix(side_table::ATOMIC);
                    self.atomic_scopes.extend(atomic.and_then(at));
                    self.variables.extend(Variable::parse(address, other));
                }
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
                let tag = Some(row.discriminator() as u32);
                let tag = tag.filter(|&it| {
                    Tag::from_discriminator(it).is_some() || side_table::is_unchecked(it)
                });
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

    pub fn tag_at(&self, pc: u64) -> Option<Tag> {
        Tag::from_discriminator(self.discriminator_at(pc)?)
    }

    /// Whether an access there is left to the emulator to judge. HIP's own kernels are not: the
    /// runtime checks the calls that launch them.
    pub fn is_unchecked_at(&self, pc: u64) -> bool {
        if !self.is_instrumented {
            return !self.is_of_runtime;
        }
        self.has_unchecked_part
            && (self
                .discriminator_at(pc)
                .is_some_and(side_table::is_unchecked)
                || self.function_at(pc).is_some_and(|it| self.is_foreign(it)))
    }

    pub fn has_unchecked_code(&self) -> bool {
        self.has_unchecked_part || !(self.is_instrumented || self.is_of_runtime)
    }

    /// Instrumented code that has been stripped does not.
    pub fn tells_what_is_unchecked(&self) -> bool {
        self.is_exact || !self.is_instrumented
    }

    /// Whether it came from a plain object, as bitcode or as machine code.
    fn is_foreign(&self, function: &Function) -> bool {
        let entry = self.tagged.range(function.code.clone()).next();
        function.own.is_none() && !entry.is_some_and(|(_, &has_checks)| has_checks)
    }

    fn discriminator_at(&self, pc: u64) -> Option<u32> {
        let after = self.tags.partition_point(|&(address, _)| address <= pc);
        self.tags.get(after.checked_sub(1)?)?.1
    }

    /// The widest that comes just before the instruction.
    pub fn fence_at(&self, pc: u64) -> Option<Scope> {
        let after = self.fences.partition_point(|&(address, _)| address <= pc);
        let &(address, scope) = self.fences.get(after.checked_sub(1)?)?;
        (address == pc).then_some(scope)
    }

    /// `None` if the instruction is no atomic on global memory, or may reach the whole system.
    pub fn atomic_scope_at(&self, pc: u64) -> Option<Scope> {
        self.atomic_scopes.get(&pc).copied()
    }

    /// Whether anything but a barrier may order the accesses of two waves.
    pub fn may_release(&self) -> bool {
        !self.is_exact || self.fences.iter().any(|&(_, scope)| scope > Scope::Wave)
    }

    fn function_at(&self, pc: u64) -> Option<&Function> {
        let after = self
            .functions
            .partition_point(|function| function.code.start <= pc);
        Some(self.functions.get(after.checked_sub(1)?)?).filter(|found| found.code.contains(&pc))
    }

    pub fn own_code_at(&self, pc: u64) -> Option<OwnCode> {
        self.function_at(pc)?.own
    }

    /// Its offset among the arguments of the kernel that starts at `entry`, if that takes it.
    pub fn hidden_argument(&self, entry: u64, argument: Hidden) -> Option<u32> {
        self.function_at(entry)?.hidden[argument as usize]
    }

    /// Of a launch of the kernel that starts at `entry`, whose LDS ends in the bytes `dynamic`.
    pub fn shared_layout(
        &self,
        entry: u64,
        kernel_object: u64,
        dynamic: Range<u32>,
    ) -> SharedLayout {
        let kernel = self.function_at(entry);
        let is_listed = |v: &&Variable| kernel.is_some_and(|k| k.code.contains(&v.listed_at));
        let listed: Vec<_> = self.variables.iter().filter(is_listed).collect();
        SharedLayout::new(&listed, kernel_object, dynamic)
    }
}

fn exports(elf: &Elf<'_>, test: fn(&str) -> bool) -> bool {
    let mut symbols = elf.dynamic_symbols();
    symbols.any(|symbol| symbol.name().is_ok_and(test))
}

/// The compiler's name is one of them.
fn has_debug_string(elf: &Elf<'_>, wanted: &[u8]) -> bool {
    let mut strings = section(elf, ".debug_str").split(|&byte| byte == 0);
    strings.any(|string| string == wanted)
}

fn is_built_by_hipsan(elf: &Elf<'_>) -> bool {
    exports(elf, |name| name == symbols::MODULE)
}

fn section<'a>(elf: &Elf<'a>, name: &str) -> &'a [u8] {
    let data = elf
        .section_by_name(name)
        .and_then(|section| section.data().ok());
    data.unwrap_or_default()
}
