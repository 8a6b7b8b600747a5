//! Reads the metadata of an AMD code object: what each kernel takes and needs.
//!
//! It is MessagePack in an ELF note. LLVM's *User Guide for AMDGPU Backend* defines the keys, and
//! requires all that are read here except `.args`, their names and the counts of spills.

use object::LittleEndian;
use object::read::elf::{ElfFile64, SectionHeader};
use serde::Deserialize;

const NOTE_OWNER: &[u8] = b"AMDGPU";
const NT_AMDGPU_METADATA: u32 = 32;
/// Real metadata nests five deep. Each level costs stack, on a thread that may have little.
const MAX_DEPTH: usize = 16;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("its notes are damaged: {0}")]
    Notes(#[from] object::Error),
    #[error("its metadata is damaged: {0}")]
    Metadata(#[from] rmp_serde::decode::Error),
}

#[derive(Deserialize)]
struct Metadata<'a> {
    #[serde(rename = "amdhsa.kernels", borrow)]
    kernels: Vec<Kernel<'a>>,
}

#[derive(Debug, Deserialize)]
pub struct Kernel<'a> {
    #[serde(rename = ".symbol")]
    descriptor: &'a str,
    /// With the accumulation registers, where they share the file.
    #[serde(rename = ".vgpr_count")]
    pub vgprs: u32,
    #[serde(rename = ".sgpr_count")]
    pub sgprs: u32,
    #[serde(rename = ".vgpr_spill_count", default)]
    pub spilled_vgprs: u32,
    #[serde(rename = ".sgpr_spill_count", default)]
    pub spilled_sgprs: u32,
    #[serde(rename = ".private_segment_fixed_size")]
    pub scratch_bytes: u32,
    #[serde(rename = ".uses_dynamic_stack", default)]
    pub has_dynamic_stack: bool,
    #[serde(rename = ".max_flat_workgroup_size")]
    pub max_threads: u32,
    #[serde(rename = ".wavefront_size")]
    pub lanes: u32,
    /// The kernel's own, and then the hidden ones that it asks HIP for.
    #[serde(rename = ".args", default, borrow)]
    pub arguments: Vec<Argument<'a>>,
}

#[derive(Debug, Deserialize)]
pub struct Argument<'a> {
    /// Such as `by_value`, `global_buffer` or `hidden_hostcall_buffer`.
    #[serde(rename = ".value_kind")]
    pub kind: &'a str,
    /// In the launch's block of arguments.
    #[serde(rename = ".offset")]
    pub offset: u32,
    #[serde(rename = ".size")]
    pub size: u32,
    #[serde(rename = ".name", default)]
    pub name: Option<&'a str>,
}

impl<'a> Kernel<'a> {
    /// The symbol of its code.
    pub fn name(&self) -> &'a str {
        let descriptor = self.descriptor;
        descriptor.strip_suffix(".kd").unwrap_or(descriptor)
    }
}

/// A code object that was linked from several has a note from each.
pub fn kernels<'a>(elf: &ElfFile64<'a, LittleEndian>) -> Result<Vec<Kernel<'a>>, Error> {
    let mut kernels = Vec::new();
    for section in elf.elf_section_table().iter() {
        let Some(mut notes) = section.notes(LittleEndian, elf.data())? else {
            continue;
        };
        while let Some(note) = notes.next()? {
            if (note.name(), note.n_type(LittleEndian)) == (NOTE_OWNER, NT_AMDGPU_METADATA) {
                let mut reader = rmp_serde::Deserializer::from_read_ref(note.desc());
                reader.set_max_depth(MAX_DEPTH);
                kernels.extend(Metadata::deserialize(&mut reader)?.kernels);
            }
        }
    }
    Ok(kernels)
}
