//! A clang command line under construction: the user's arguments, with ours before and after.

use std::ffi::OsString;
use std::hash::{Hash, Hasher};
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus};

use anyhow::{Context, Result, ensure};

use super::request::{Arg, Request};
use super::response_file;
use crate::process::joined;
use crate::{cache, child};

/// Longer command lines go through a response file, well before the kernel's limit.
const MAX_COMMAND_BYTES: usize = 64 * 1024;

#[derive(Default)]
pub(super) struct Invocation {
    /// Linked ahead of the user's libraries.
    libraries: Vec<OsString>,
    user: Vec<OsString>,
    /// After the user's arguments, so that their search paths come first and our `-g` last.
    added: Vec<OsString>,
    env: Vec<(&'static str, OsString)>,
}

impl Invocation {
    /// Starts from the user's arguments, with `gpu_language` for the sources that may hold kernels.
    pub(super) fn new(request: &Request, gpu_language: &str) -> Self {
        let mut user = Vec::new();
        for arg in &request.args {
            match arg {
                Arg::Flag(flag) | Arg::Value(flag) => user.push(flag.clone()),
                Arg::Input(path, language) => {
                    let language = request.host_language(language).unwrap_or(gpu_language);
                    user.extend([format!("-x{language}").into(), path.clone()]);
                }
            }
        }
        Self {
            user,
            ..Self::default()
        }
    }

    pub(super) fn add(&mut self, args: impl IntoIterator<Item = impl Into<OsString>>) {
        self.added.extend(args.into_iter().map(Into::into));
    }

    pub(super) fn for_device(&mut self, flag: impl Into<OsString>) {
        self.add(["-Xarch_device".into(), flag.into()]);
    }

    pub(super) fn env(&mut self, name: &'static str, value: impl Into<OsString>) {
        self.env.push((name, value.into()));
    }

    /// Links a shared library, in the order of these calls, and has the program find it there.
    pub(super) fn link(&mut self, library: &Path) -> Result<()> {
        let (Some(folder), Some(name)) = (library.parent(), library.file_name()) else {
            return Ok(());
        };
        // Our runtime defines the vendor's symbols, which makes the vendor's library look unneeded.
        self.libraries.extend([
            "-Wl,--push-state,--no-as-needed,-Bdynamic".into(),
            joined("-l:", name),
            "-Wl,--pop-state".into(),
        ]);
        self.search(folder)
    }

    /// Has the linker and the program look for libraries in `folder`.
    pub(super) fn search(&mut self, folder: &Path) -> Result<()> {
        self.add([
            joined("-L", folder),
            "-Xlinker".into(),
            joined("-rpath=", without_colon(folder)?),
        ]);
        Ok(())
    }

    pub(super) fn hash_additions(&self, hasher: &mut impl Hasher) {
        (&self.added, &self.env).hash(hasher);
    }

    fn arguments(&self) -> Vec<OsString> {
        let mut all = [self.libraries.as_slice(), &self.user].concat();
        // A compile step ignores our linker flags and a link step the rest; -Werror must not mind.
        all.push("--start-no-unused-arguments".into());
        all.extend_from_slice(&self.added);
        all.push("--end-no-unused-arguments".into());
        all
    }

    pub(super) fn run(self, clang: &Path) -> Result<ExitStatus> {
        let arguments = self.arguments();
        let bytes: usize = arguments.iter().map(|argument| argument.len()).sum();
        let file = (bytes > MAX_COMMAND_BYTES)
            .then(|| response_file::write(&arguments))
            .transpose()?;
        let mut command = Command::new(clang);
        match &file {
            Some(file) => command.arg(joined("@", file.path())),
            None => command.args(arguments),
        };
        child::run(command.envs(self.env))
            .with_context(|| format!("cannot run {}", clang.display()))
    }
}

/// A name for the folder that can stand in a list of search paths.
fn without_colon(folder: &Path) -> Result<PathBuf> {
    let has_colon = |path: &Path| path.as_os_str().as_encoded_bytes().contains(&b':');
    if !has_colon(folder) {
        return Ok(folder.to_owned());
    }
    let link = cache::link_to(folder)?;
    ensure!(
        !has_colon(&link),
        "no program can find libraries in {}; set HIPSAN_CACHE to a folder with no colon",
        folder.display()
    );
    Ok(link)
}
