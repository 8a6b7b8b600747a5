//! What can go wrong in this crate, worded for the user.

use std::io;
use std::path::PathBuf;

use crate::limits::{MAX_BUNDLE_ENTRIES, MAX_EXPANDED_BUNDLE_BYTES, MAX_SYMBOL_NAME_BYTES};

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("--check {0} does not work on a real GPU; it needs `hipsan run --device emulator`")]
    NeedsEmulator(String),
    #[error("bad HIPSAN_OPTIONS: {0}")]
    Options(String),
    #[error("cannot write {}: {cause}", path.display())]
    Write { path: PathBuf, cause: io::Error },
    #[error("cannot read {}: {cause}", path.display())]
    Read { path: PathBuf, cause: io::Error },
    #[error("{}, line {number}: {problem}", path.display())]
    Line {
        path: PathBuf,
        number: usize,
        problem: String,
    },
    #[error("cannot name the file {}: the variable {name} is not set", template.display())]
    UnsetVariable { name: String, template: PathBuf },
    #[error("not a valid ELF file: {0}")]
    Elf(String),
    #[error("the file's symbols may have at most {} GiB of names", MAX_SYMBOL_NAME_BYTES >> 30)]
    LongSymbolNames,
    #[error(
        "an offload bundle may have at most {MAX_BUNDLE_ENTRIES} entries, and this one claims {0}"
    )]
    CrowdedBundle(usize),
    #[error("the offload bundle is cut off or damaged")]
    DamagedBundle,
    #[error("a compressed offload bundle may hold at most {} GiB", MAX_EXPANDED_BUNDLE_BYTES >> 30)]
    HugeBundle,
    #[error("the code object does not name its architecture; build it as version 4 or later")]
    UnnamedArchitecture,
    #[error("neither an ELF file nor an offload bundle")]
    UnknownFormat,
}

impl From<object::Error> for Error {
    fn from(error: object::Error) -> Self {
        Self::Elf(error.to_string())
    }
}
