//! Makes the Python package active in any interpreter of the run, with nothing installed.
//!
//! The package is part of this executable. It is written to a folder that goes first on
//! `PYTHONPATH`, beside a `sitecustomize` that starts it.

use std::env;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};

use crate::cache::{self, GeneratedFile};

/// Each file's name in the folder, and its text.
const FILES: &[(&str, &str)] = include!(concat!(env!("OUT_DIR"), "/python.rs"));

/// `spare` gives a folder for this run, where the cache will not do.
pub(super) fn activate(
    command: &mut Command,
    spare: impl FnOnce() -> Result<PathBuf>,
) -> Result<()> {
    let files = Vec::from_iter(
        FILES
            .iter()
            .map(|(name, text)| GeneratedFile::text(name, text)),
    );
    let folder = match cache::generated("python", &files) {
        Ok(folder) if !folder.to_string_lossy().contains(':') => folder,
        _ => {
            let folder = spare()?.join("python");
            let written = files.iter().try_for_each(|file| file.write_in(&folder));
            written.with_context(|| format!("cannot write in {}", folder.display()))?;
            folder
        }
    };
    command.env("PYTHONPATH", search_path(&folder));
    Ok(())
}

/// Our folder, then the user's own. An empty entry would stand for the working folder.
fn search_path(folder: &Path) -> OsString {
    let mut list = vec![OsString::from(folder)];
    list.extend(env::var_os("PYTHONPATH").filter(|own| !own.is_empty()));
    list.join(":".as_ref())
}
