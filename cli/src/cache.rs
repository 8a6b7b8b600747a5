//! The user's cache folder, whose entries are either complete or treated as absent.

use std::collections::BTreeSet;
use std::env;
use std::fs::{self, File, TryLockError};
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::io::{self, Write};
use std::os::unix::fs::{OpenOptionsExt, symlink};
use std::path::{self, Path, PathBuf};

use anyhow::{Context, Result};

use crate::console::say;

/// Written last. Entries are filled in place, since conda packages record their own path.
const COMPLETE: &str = ".complete";

/// One folder in the cache. Its name must change whenever its contents should.
pub(crate) struct Entry {
    path: PathBuf,
}

impl Entry {
    pub(crate) fn named(name: &str) -> Result<Self> {
        Ok(Self {
            path: root()?.join(name),
        })
    }

    pub(crate) fn path(&self) -> &Path {
        &self.path
    }

    pub(crate) fn is_complete(&self) -> bool {
        self.path.join(COMPLETE).exists()
    }

    /// Unless the entry is complete, removes what there is of it and has `fill` create the folder.
    pub(crate) fn ensure(&self, fill: impl FnOnce(&Path) -> Result<()>) -> Result<()> {
        if self.is_complete() {
            return Ok(());
        }
        let _lock = self.lock().with_context(|| {
            let path = self.path.display();
            format!("cannot create {path} (set HIPSAN_CACHE to a writable folder)")
        })?;
        if self.is_complete() {
            return Ok(());
        }
        if self.path.exists() {
            fs::remove_dir_all(&self.path)
                .with_context(|| format!("cannot remove {}", self.path.display()))?;
        }
        fill(&self.path)?;
        fs::write(self.path.join(COMPLETE), "")
            .with_context(|| format!("cannot write in {}", self.path.display()))
    }

    /// Makes the next `ensure` start afresh.
    pub(crate) fn invalidate(&self) -> Result<()> {
        if self.is_complete() {
            fs::remove_file(self.path.join(COMPLETE))
                .with_context(|| format!("cannot write in {}", self.path.display()))?;
        }
        Ok(())
    }

    fn lock(&self) -> Result<File> {
        if let Some(parent) = self.path.parent() {
            fs::create_dir_all(parent)?;
        }
        let file = File::create(self.path.with_added_extension("lock"))?;
        match file.try_lock() {
            Ok(()) => {}
            Err(TryLockError::WouldBlock) => {
                say!("waiting for another hipsan to fill {}", self.path.display());
                file.lock()?;
            }
            Err(TryLockError::Error(error)) => return Err(error.into()),
        }
        Ok(file)
    }
}

/// A small file that hipsan writes for other tools to read.
#[derive(Hash)]
pub(crate) struct GeneratedFile<'a> {
    name: &'a str,
    text: &'a str,
    mode: u32,
}

impl<'a> GeneratedFile<'a> {
    pub(crate) fn text(name: &'a str, text: &'a str) -> Self {
        Self {
            name,
            text,
            mode: 0o666,
        }
    }

    pub(crate) fn script(name: &'a str, text: &'a str) -> Self {
        Self {
            name,
            text,
            mode: 0o777,
        }
    }

    pub(crate) fn write_in(&self, folder: &Path) -> io::Result<()> {
        let path = folder.join(self.name);
        fs::create_dir_all(path.parent().unwrap_or(folder))?;
        let mut file = File::options()
            .write(true)
            .create_new(true)
            .mode(self.mode)
            .open(path)?;
        file.write_all(self.text.as_bytes())
    }
}

/// A folder that holds these files. It is named by their contents, so it never changes.
pub(crate) fn generated(purpose: &str, files: &[GeneratedFile<'_>]) -> Result<PathBuf> {
    let hash = BuildHasherDefault::<DefaultHasher>::new().hash_one(files);
    let entry = Entry::named(&format!("{purpose}-{hash:016x}"))?;
    entry.ensure(|folder| {
        let written = files.iter().try_for_each(|file| file.write_in(folder));
        written.with_context(|| format!("cannot write in {}", folder.display()))
    })?;
    Ok(entry.path)
}

/// A link that leads to `folder`.
pub(crate) fn link_to(folder: &Path) -> Result<PathBuf> {
    let hash = BuildHasherDefault::<DefaultHasher>::new().hash_one(folder);
    let entry = Entry::named(&format!("link-{hash:016x}"))?;
    let link = entry.path.join("folder");
    entry.ensure(|own| {
        let made = fs::create_dir(own).and_then(|()| symlink(folder, &link));
        made.with_context(|| format!("cannot create {}", link.display()))
    })?;
    Ok(link)
}

/// A folder with a link to each of these files in `folder`.
pub(crate) fn links_to_files(folder: &Path, names: &BTreeSet<String>) -> Result<PathBuf> {
    let hash = BuildHasherDefault::<DefaultHasher>::new().hash_one((folder, names));
    let entry = Entry::named(&format!("links-{hash:016x}"))?;
    entry.ensure(|own| {
        fs::create_dir(own)?;
        let link = |name| symlink(folder.join(name), own.join(name));
        Ok(names.iter().try_for_each(link)?)
    })?;
    Ok(entry.path)
}

/// The folder that an environment variable names, unless it is unset or empty.
pub(crate) fn folder_from_env(variable: &str) -> Option<PathBuf> {
    path::absolute(env::var_os(variable)?).ok()
}

fn root() -> Result<PathBuf> {
    folder_from_env("HIPSAN_CACHE")
        .or_else(|| Some(folder_from_env("XDG_CACHE_HOME")?.join("hipsan")))
        .or_else(|| Some(env::home_dir()?.join(".cache/hipsan")))
        .context("there is no home folder; set HIPSAN_CACHE to a writable folder")
}
