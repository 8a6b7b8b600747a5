//! From code addresses to functions and source lines: in one ELF file, or in this process.

mod elf;
mod locals;
mod process;
mod python;

pub use elf::Symbolizer;
pub use process::Process;
pub use python::PythonStack;

type Reader = gimli::EndianArcSlice<gimli::LittleEndian>;
