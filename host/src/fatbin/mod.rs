//! Finds the GPU code in a code object, a clang offload bundle, or a host ELF file.

mod bundle;
mod compressed;
mod offload;

use std::borrow::Cow;
use std::fs::File;
use std::ops::Range;
use std::path::Path;

use object::read::elf::{FileHeader, SectionHeader};
use object::{LittleEndian, Object, ObjectSection, ReadCache, elf};

pub use self::bundle::{Bundle, bundles, targets_of_bundles, write_bundle};
use crate::{Error, Result, Target};

/// Holds HIP's bundles.
pub const HIP_SECTION: &str = ".hip_fatbin";
/// Holds OpenMP's images.
pub const OPENMP_SECTION: &str = ".llvm.offloading";

type ElfHeader = elf::FileHeader64<LittleEndian>;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct CodeObject<'a> {
    /// The processor alone: `gfx942`, also for `gfx942:xnack+`.
    pub arch: String,
    pub bytes: Cow<'a, [u8]>,
}

impl<'a> CodeObject<'a> {
    fn new(target: &Target, bytes: Cow<'a, [u8]>) -> Self {
        let arch = target.processor().to_owned();
        Self { arch, bytes }
    }
}

/// The amdgcn code objects in a file, in order. A host file has one for each architecture and
/// translation unit, or none.
pub fn code_objects(file: &[u8]) -> Result<Vec<CodeObject<'_>>> {
    if bundle::starts(file) {
        return objects_of_bundles(file);
    }
    if !file.starts_with(&elf::ELFMAG) {
        return Err(Error::UnknownFormat);
    }
    let parsed = object::File::parse(file)?;
    let section = |name| {
        parsed
            .section_by_name(name)
            .map_or(Ok(&[][..]), |section| section.data())
    };
    if is_for_amdgcn(&parsed) {
        let target = target_of(&parsed).ok_or(Error::UnnamedArchitecture)?;
        return Ok(vec![CodeObject::new(&target, file.into())]);
    }
    let mut objects = objects_of_bundles(section(HIP_SECTION)?)?;
    let images = openmp_images(section(OPENMP_SECTION)?);
    objects.extend(images.map(|(target, image)| CodeObject::new(&target, image.into())));
    Ok(objects)
}

fn is_for_amdgcn(file: &object::File<'_>) -> bool {
    matches!(file, object::File::Elf64(elf) if elf.elf_header().e_machine.get(elf.endian()) == elf::EM_AMDGPU)
}

/// The metadata note spells it out, which saves a table of every GPU's number.
fn target_of(code_object: &object::File<'_>) -> Option<Target> {
    Target::named_in(code_object.section_by_name(".note")?.data().ok()?)
}

/// The amdgcn code objects in an [`OPENMP_SECTION`].
pub fn openmp_images(section: &[u8]) -> impl Iterator<Item = (Target, &[u8])> {
    offload::images(section).filter_map(|image| {
        let parsed = object::File::parse(image).ok().filter(is_for_amdgcn)?;
        Some((target_of(&parsed)?, image))
    })
}

fn objects_of_bundles(bytes: &[u8]) -> Result<Vec<CodeObject<'_>>> {
    let mut objects = Vec::new();
    for bundle in bundles(bytes) {
        let bundle = bundle?;
        let entries = bundle.entries();
        let machine_code = entries.filter(|(target, _)| !target.is_spirv());
        objects.extend(machine_code.map(|(target, bytes)| CodeObject::new(target, bytes)));
    }
    Ok(objects)
}

/// That of SPIR-V, if a host ELF file embeds any.
pub fn spirv_target(file: &[u8]) -> Option<Target> {
    let parsed = object::File::parse(file).ok()?;
    let section = parsed.section_by_name(HIP_SECTION)?.data().ok()?;
    targets_of_bundles(section).flatten().find(Target::is_spirv)
}

/// Whether a host ELF file embeds code for NVIDIA GPUs.
pub fn has_nvidia_code(file: &[u8]) -> bool {
    object::File::parse(file).is_ok_and(|parsed| {
        [".nv_fatbin", "__nv_relfatbin"]
            .iter()
            .any(|name| parsed.section_by_name(name).is_some())
    })
}

/// Where a program or library has a section, from its load address. Reads the headers alone.
pub fn addresses_of(path: &Path, section: &str) -> Option<Range<u64>> {
    let file = &ReadCache::new(File::open(path).ok()?);
    let sections = ElfHeader::parse(file).ok()?.sections(LittleEndian, file);
    let (_, section) = sections
        .ok()?
        .section_by_name(LittleEndian, section.as_bytes())?;
    let start = section.sh_addr(LittleEndian);
    Some(start..start.checked_add(section.sh_size(LittleEndian))?)
}

/// The bundle or code object at an address, where HIP is given one without its length. `first`
/// gives that many bytes from there, and is asked for no more than the headers claim.
pub fn image<'a>(first: impl Fn(usize) -> &'a [u8]) -> Option<&'a [u8]> {
    let magic = first(elf::ELFMAG.len());
    let length = if magic == elf::ELFMAG {
        // Linkers put the table of sections last.
        let header = first(size_of::<ElfHeader>()).to_vec();
        let header = ElfHeader::parse(&*header).ok()?;
        let sections = usize::from(header.e_shnum(LittleEndian));
        let table = sections * usize::from(header.e_shentsize(LittleEndian));
        usize::try_from(header.e_shoff(LittleEndian))
            .ok()?
            .checked_add(table)?
    } else if magic == compressed::MAGIC {
        compressed::Header::read(first(compressed::LONGEST_HEADER))?.total?
    } else {
        bundle::length(&first)?
    };
    Some(first(length))
}

/// Whether this is a compressed bundle in a format that came after HIP 6.
pub fn needs_hip_7(image: &[u8]) -> bool {
    compressed::Header::read(image).is_some_and(|header| header.version >= 3)
}
