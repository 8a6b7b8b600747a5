//! Reads what a program's kernels need from its code objects.

use std::collections::{BTreeMap, HashMap};

use anyhow::{Context, Result};
use hipsan_host::{MappedFile, fatbin};
use hipsan_metadata::Argument;
use object::read::elf::ElfFile64;
use object::{LittleEndian, Object, ObjectSymbol, SymbolKind};

use super::build::Built;
use super::occupancy;
use super::results::Needs;
use crate::arch::Arch;

/// How the names of a sanitizer's own functions start.
const LIBRARY_PREFIXES: [&str; 3] = ["__hipsan_", "__asan_", "__offload_san_"];

#[derive(Default)]
pub(super) struct Resources {
    /// By symbol.
    pub(super) kernels: BTreeMap<String, Needs>,
    pub(super) function_text_bytes: u64,
    pub(super) library_text_bytes: u64,
}

impl Resources {
    pub(super) fn of(built: &Built, arch: &Arch) -> Result<Self> {
        let mut resources = Self::default();
        for file in [&built.program].into_iter().chain(&built.module) {
            let file = MappedFile::open(file)?;
            for object in fatbin::code_objects(&file)? {
                let added = resources.add(&object.bytes, arch);
                added.context("cannot read the program's code object")?;
            }
        }
        Ok(resources)
    }

    fn add(&mut self, code_object: &[u8], arch: &Arch) -> Result<()> {
        let elf = ElfFile64::<LittleEndian>::parse(code_object)?;
        let mut sizes: HashMap<_, _> = elf
            .symbols()
            .filter(|symbol| symbol.kind() == SymbolKind::Text)
            .filter_map(|symbol| Some((symbol.name().ok()?, symbol.size())))
            .collect();
        for kernel in hipsan_metadata::kernels(&elf)? {
            let is_pointer = |argument: &&Argument| argument.kind == "global_buffer";
            let needs = Needs {
                vgprs: kernel.vgprs,
                sgprs: kernel.sgprs,
                spilled_vgprs: kernel.spilled_vgprs,
                spilled_sgprs: kernel.spilled_sgprs,
                scratch_bytes: kernel.scratch_bytes,
                has_dynamic_stack: kernel.has_dynamic_stack,
                occupancy: occupancy::waves(arch, kernel.lanes, kernel.vgprs, kernel.sgprs),
                max_threads: kernel.max_threads,
                text_bytes: sizes.remove(kernel.name()).unwrap_or(0),
                pointer_arguments: kernel.arguments.iter().filter(is_pointer).count(),
            };
            self.kernels.insert(kernel.name().to_owned(), needs);
        }
        for (name, size) in sizes {
            if LIBRARY_PREFIXES.iter().any(|start| name.starts_with(start)) {
                self.library_text_bytes += size;
            } else {
                self.function_text_bytes += size;
            }
        }
        Ok(())
    }
}
