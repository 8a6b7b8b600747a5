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

/// What pytest finds its plug-ins by, as `pip install` would write it.
const METADATA: &str = concat!(
    "Metadata-Version: 2.1\nName: hipsan\nVersion: ",
    env!("CARGO_PKG_VERSION"),
    "\n"
);
const ENTRY_POINTS: &str = "[pytest11]\nhipsan.pytest_plugin = hipsan.pytest_plugin\n";

/// The package puts it on `PATH` for CuPy, unless there is one.
const HIPCC: &str = "#!/bin/sh\nexec \"$HIPSAN_COMMAND\" cc \"$@\"\n";

/// `spare` gives a folder for this run, where the cache will not do.
pub(super) fn activate(
    command: &mut Command,
    spare: impl FnOnce() -> Result<PathBuf>,
) -> Result<()> {
    let mut files = Vec::from_iter(
        FILES
            .iter()
            .map(|(name, text)| GeneratedFile::text(name, text)),
    );
    files.extend([
        GeneratedFile::text("hipsan.dist-info/METADATA", METADATA),
        GeneratedFile::text("hipsan.dist-info/entry_points.txt", ENTRY_POINTS),
        GeneratedFile::script("stand-in-rocm/bin/hipcc", HIPCC),
    ]);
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
    // The runtime puts it back in a process that has been given another `PYTHONPATH`.
    command.env("HIPSAN_PYTHON_PACKAGE", folder);
    Ok(())
}

/// Our folder, then the user's own. An empty entry would stand for the working folder.
fn search_path(folder: &Path) -> OsString {
    let mut list = vec![OsString::from(folder)];
    list.extend(env::var_os("PYTHONPATH").filter(|own| !own.is_empty()));
    list.join(":".as_ref())
}
