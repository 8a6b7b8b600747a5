//! Finds hipsan's own shared libraries: embedded in an installed executable, else beside it.

use std::fs;
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};

use crate::{cache, process};

include!(concat!(env!("OUT_DIR"), "/embedded.rs"));

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Library {
    /// The passes, for clang, lld and opt.
    Plugin,
    /// What runs inside a checked process.
    Runtime,
    /// The same for NVIDIA GPUs. It is built only where the CUDA toolkit is.
    CudaRuntime,
    /// The HSA runtime with the emulated GPU behind it.
    Emulator,
}

impl Library {
    fn file_name(self) -> &'static str {
        match self {
            Self::Plugin => "libhipsan_plugin.so",
            Self::Runtime => "libhipsan_runtime.so",
            Self::CudaRuntime => "libhipsan_runtime_cuda.so",
            Self::Emulator => "libhipsan_hsa.so",
        }
    }

    fn remedy(self) -> &'static str {
        match (self, EMBEDDED.is_empty()) {
            (Self::CudaRuntime, true) => "run `./x setup --nvidia` in hipsan's checkout",
            (Self::CudaRuntime, false) => {
                "run `hipsan setup --nvidia`, then install hipsan again with `--features cuda` and \
                 CUDA_LIBRARY_PATH=$(hipsan setup --print-cuda-path)"
            }
            (_, true) => "run `./x build` in hipsan's checkout, or unpack its tarball again",
            (_, false) => "remove its folder, and hipsan will unpack it again",
        }
    }

    pub(crate) fn find(self) -> Result<PathBuf> {
        let path = folder()?.join(self.file_name());
        ensure!(
            path.is_file(),
            "{} is missing; {}",
            path.display(),
            self.remedy()
        );
        Ok(path)
    }
}

fn folder() -> Result<PathBuf> {
    if EMBEDDED.is_empty() {
        let mut path = process::own_executable()?;
        path.pop();
        return Ok(path);
    }
    let entry = cache::Entry::named(&format!("libraries-{EMBEDDED_HASH}"))?;
    entry.ensure(|folder| {
        fs::create_dir(folder)?;
        EMBEDDED
            .iter()
            .try_for_each(|(name, bytes)| fs::write(folder.join(name), bytes))
            .with_context(|| format!("cannot unpack hipsan's libraries in {}", folder.display()))
    })?;
    Ok(entry.path().to_owned())
}
