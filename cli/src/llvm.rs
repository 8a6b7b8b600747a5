//! Finds LLVM 22, the only version that can load the plugin.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

use crate::{cache, process};

pub(crate) struct Llvm {
    prefix: PathBuf,
}

impl Llvm {
    pub(crate) fn find() -> Result<Self> {
        let has_clang_22 = |prefix: &Path| prefix.join("lib/clang/22").is_dir();
        if let Some(prefix) = cache::folder_from_env("HIPSAN_LLVM") {
            ensure!(
                has_clang_22(&prefix),
                "HIPSAN_LLVM is {}, which holds no clang 22; correct it or unset it",
                prefix.display()
            );
            return Ok(Self { prefix });
        }
        let on_path = ["clang-22", "clang"].into_iter().filter_map(|name| {
            let clang = process::which(name.as_ref())?.canonicalize().ok()?;
            Some(clang.parent()?.parent()?.to_owned())
        });
        let prefix = on_path
            .chain([PathBuf::from("/usr/lib/llvm-22")])
            .find(|prefix| has_clang_22(prefix))
            .context(
                "clang 22 was not found; install it (apt-get install clang-22 clang-tools-22 \
                 lld-22 llvm-22), or set HIPSAN_LLVM to the folder that holds bin/clang++",
            )?;
        Ok(Self { prefix })
    }

    /// The compiler driver, once the tools that it calls for device code are known to be there.
    pub(crate) fn clang(&self) -> Result<PathBuf> {
        self.part("bin/lld", "lld-22")?;
        self.part("bin/clang-offload-bundler", "clang-tools-22")?;
        self.part("bin/clang++", "clang-22")
    }

    pub(crate) fn opt(&self) -> Result<PathBuf> {
        self.part("bin/opt", "llvm-22")
    }

    /// The shared library, whose disassembler the emulator loads.
    pub(crate) fn library(&self) -> Result<PathBuf> {
        self.part("lib/libLLVM.so.22.1", "llvm-22")
    }

    fn part(&self, relative: &str, debian_package: &str) -> Result<PathBuf> {
        let path = self.prefix.join(relative);
        ensure!(
            path.is_file(),
            "{} is missing; install it (apt-get install {debian_package})",
            path.display()
        );
        Ok(path)
    }
}
