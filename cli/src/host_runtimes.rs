//! The libraries that clang links into host code: compiler-rt and OpenMP's. Distributions pack them
//! apart from clang, so `hipsan setup` fetches those that are missing.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use crate::llvm::Llvm;
use crate::sdk::{COMPILER_RT, OPENMP};

/// In the fetched compiler-rt: stands in for clang's resource folder, with the same headers.
const RESOURCES: &str = "resources";
const OPENMP_LIBRARY: &str = "lib/libomp.so";

pub(crate) struct CompilerRt {
    /// A resource folder of clang's.
    pub(crate) resources: PathBuf,
    pub(crate) is_fetched: bool,
    /// What the host's code calls for `__bf16`, among much else.
    pub(crate) builtins: PathBuf,
}

impl CompilerRt {
    pub(crate) fn find(llvm: &Llvm) -> Result<Self> {
        let fetched = || {
            let resources = COMPILER_RT
                .find("hipsan setup")
                .ok()?
                .path()
                .join(RESOURCES);
            Self::at(resources, true)
        };
        Self::at(llvm.resources(), false).or_else(fetched).context(
            "-fsanitize=address, --coverage and `__bf16` on the host need compiler-rt; \
             run `hipsan setup`, or apt-get install libclang-rt-22-dev",
        )
    }

    fn at(resources: PathBuf, is_fetched: bool) -> Option<Self> {
        let folders = fs::read_dir(resources.join("lib")).ok()?.flatten();
        let names = ["libclang_rt.builtins-x86_64.a", "libclang_rt.builtins.a"];
        let mut paths = folders.flat_map(|folder| names.map(|name| folder.path().join(name)));
        Some(Self {
            builtins: paths.find(|path| path.is_file())?,
            resources: Some(resources).filter(|it| it.join("include").is_dir())?,
            is_fetched,
        })
    }

    pub(crate) fn set_up(llvm: &Llvm) -> Result<()> {
        if Self::find(llvm).is_ok() {
            return Ok(());
        }
        COMPILER_RT.install()?;
        // Made anew, since the clang that it was made for may have gone.
        let resources = COMPILER_RT.find("hipsan setup")?.path().join(RESOURCES);
        if resources.exists() {
            fs::remove_dir_all(&resources)?;
        }
        fs::create_dir(&resources)?;
        symlink("../lib/clang/22/lib", resources.join("lib"))?;
        Ok(symlink(
            llvm.resources().join("include"),
            resources.join("include"),
        )?)
    }
}

pub(crate) struct OpenMp {
    /// Holds `lib/libomp.so`. If it is fetched, it also holds `include/omp.h`.
    pub(crate) prefix: PathBuf,
    pub(crate) is_fetched: bool,
}

impl OpenMp {
    pub(crate) fn find(llvm: &Llvm) -> Result<Self> {
        let at = |prefix: &Path, is_fetched| Self {
            prefix: prefix.to_owned(),
            is_fetched,
        };
        if llvm.prefix().join(OPENMP_LIBRARY).is_file()
            && llvm.resources().join("include/omp.h").is_file()
        {
            return Ok(at(llvm.prefix(), false));
        }
        let fetched = OPENMP.find("hipsan setup").ok().context(
            "-fopenmp needs LLVM's OpenMP runtime; run `hipsan setup`, or apt-get install libomp-22-dev",
        )?;
        Ok(at(fetched.path(), true))
    }

    pub(crate) fn library(&self) -> PathBuf {
        self.prefix.join(OPENMP_LIBRARY)
    }

    pub(crate) fn set_up(llvm: &Llvm) -> Result<()> {
        Self::find(llvm).map(drop).or_else(|_| OPENMP.install())
    }
}
