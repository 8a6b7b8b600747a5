//! Finds LLVM 22, the only version that can load the plugin: the system's, else conda-forge's.

use std::env;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

use crate::sdk::LLVM;
use crate::{cache, process};

const VARIABLE: &str = "HIPSAN_LLVM";

pub(crate) struct Llvm {
    prefix: PathBuf,
}

impl Llvm {
    pub(crate) fn find() -> Result<Self> {
        if let Some(installed) = Self::installed()? {
            return Ok(installed);
        }
        let prefix = LLVM.find("hipsan setup")?.path().to_owned();
        Ok(Self { prefix })
    }

    /// Fetches it unless the system has it.
    pub(crate) fn set_up() -> Result<Self> {
        if Self::installed()?.is_none() {
            LLVM.install().context(
                "clang 22 is missing; install it (apt-get install clang-22 clang-tools-22 lld-22 \
                 llvm-22), set HIPSAN_LLVM to the folder that holds its bin, or let setup fetch it",
            )?;
        }
        Self::find()
    }

    /// `HIPSAN_LLVM=none` passes over the system's.
    fn installed() -> Result<Option<Self>> {
        if env::var_os(VARIABLE).is_some_and(|value| value == "none") {
            return Ok(None);
        }
        let has_clang_22 = |prefix: &Path| prefix.join("lib/clang/22").is_dir();
        if let Some(prefix) = cache::folder_from_env(VARIABLE) {
            ensure!(
                has_clang_22(&prefix),
                "{VARIABLE} is {}, which holds no clang 22; correct it or unset it",
                prefix.display()
            );
            return Ok(Some(Self { prefix }));
        }
        let on_path = ["clang-22", "clang"].into_iter().filter_map(|name| {
            let clang = process::which(name.as_ref())?.canonicalize().ok()?;
            Some(clang.parent()?.parent()?.to_owned())
        });
        // AMD's own clang may be a 22 too, without the shared library that the plugin needs.
        Ok(on_path
            .chain([PathBuf::from("/usr/lib/llvm-22")])
            .filter(|prefix| has_clang_22(prefix))
            .map(|prefix| Self { prefix })
            .find(|llvm| llvm.clang().is_ok() && llvm.library().is_ok()))
    }

    /// The compiler driver, once the tools that it calls for device code are known to be there.
    pub(crate) fn clang(&self) -> Result<PathBuf> {
        self.part(&["bin/lld"], "lld-22")?;
        self.part(&["bin/clang-offload-bundler"], "clang-tools-22")?;
        self.part(&["bin/clang++", "bin/clang++-22"], "clang-22")
    }

    pub(crate) fn opt(&self) -> Result<PathBuf> {
        self.part(&["bin/opt"], "llvm-22")
    }

    pub(crate) fn archiver(&self) -> Result<PathBuf> {
        self.part(&["bin/llvm-ar"], "llvm-22")
    }

    /// The shared library, whose disassembler the emulator loads.
    pub(crate) fn library(&self) -> Result<PathBuf> {
        self.part(&["lib/libLLVM.so.22.1", "lib64/libLLVM.so.22.1"], "llvm-22")
    }

    pub(crate) fn prefix(&self) -> &Path {
        &self.prefix
    }

    /// Holds clang's own headers, and compiler-rt.
    pub(crate) fn resources(&self) -> PathBuf {
        self.prefix.join("lib/clang/22")
    }

    /// The first of these files that exists.
    fn part(&self, names: &[&str], debian_package: &str) -> Result<PathBuf> {
        let mut paths = names.iter().map(|name| self.prefix.join(name));
        paths.find(|path| path.is_file()).with_context(|| {
            let path = self.prefix.join(names[0]);
            format!(
                "{} is missing; install it (apt-get install {debian_package})",
                path.display()
            )
        })
    }
}
