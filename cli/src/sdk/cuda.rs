//! The parts of NVIDIA's toolkit that clang and the runtime's build need, and HIP's headers for it.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use anyhow::Result;

use super::conda::{self, Dependencies};
use super::{Piece, debian};

const TOOLKIT: Piece = Piece {
    what: "the CUDA toolkit",
    folder: "cuda-12.8",
    witness: "bin/ptxas",
    fetch: fetch_toolkit,
};

/// Debian's later releases of HIP leave the NVIDIA half out.
const HIP_HEADERS: Piece = Piece {
    what: "HIP's headers for NVIDIA",
    folder: "hip-nvidia-headers-5.7-r1",
    witness: HIP_RUNTIME_HEADER,
    fetch: fetch_hip_headers,
};
const HIP_RUNTIME_HEADER: &str = "usr/include/hip/nvidia_detail/nvidia_hip_runtime.h";

#[derive(Debug)]
pub(crate) struct Cuda {
    /// Laid out like `/usr/local/cuda`.
    pub(crate) root: PathBuf,
    pub(crate) hip_include: PathBuf,
}

impl Cuda {
    pub(crate) fn find() -> Result<Self> {
        let find = |piece: Piece| piece.find("hipsan setup --nvidia");
        Ok(Self {
            root: find(TOOLKIT)?.path().to_owned(),
            hip_include: find(HIP_HEADERS)?.path().join("usr/include"),
        })
    }

    /// Fetches what `find` lacks.
    pub(crate) fn set_up() -> Result<Self> {
        [TOOLKIT, HIP_HEADERS].iter().try_for_each(Piece::install)?;
        Self::find()
    }

    pub(crate) fn runtime(&self) -> PathBuf {
        self.root.join("lib64/libcudart.so")
    }

    /// Holds a stand-in for the driver's library, to link against where there is no driver.
    pub(crate) fn stubs(&self) -> PathBuf {
        self.root.join("lib64/stubs")
    }
}

fn fetch_hip_headers(into: &Path) -> Result<()> {
    debian::Release::open("trixie")?.unpack(&["libamdhip64-dev"], into)?;
    // This header's own `assert` tests `!COND` without parentheses, and traps without a message.
    let header = into.join(HIP_RUNTIME_HEADER);
    let text = fs::read_to_string(&header)?;
    let kept = format!(
        "#include <assert.h>\n#pragma push_macro(\"assert\")\n{text}\n#pragma pop_macro(\"assert\")\n"
    );
    Ok(fs::write(header, kept)?)
}

fn fetch_toolkit(into: &Path) -> Result<()> {
    // Their dependencies would add a host compiler and gigabytes of libraries.
    let packages = [
        "cuda-nvcc-tools=12.8",
        "cuda-nvvm-tools=12.8",
        "cuda-crt-dev_linux-64=12.8",
        "cuda-cudart_linux-64=12.8",
        "cuda-cudart-dev_linux-64=12.8",
        "cuda-driver-dev_linux-64=12.8",
        "cuda-cccl_linux-64=12.8",
        // HIP's headers include the first of these, and clang's own the second.
        "cuda-profiler-api=12.8",
        "libcurand-dev=10.3.9",
    ];
    conda::create(into, &packages, Dependencies::Skip)?;
    symlink("targets/x86_64-linux/include", into.join("include"))?;
    symlink("targets/x86_64-linux/lib", into.join("lib64"))?;
    // The linker looks for a library's own dependencies by their soname.
    Ok(symlink(
        "libcuda.so",
        into.join("lib64/stubs/libcuda.so.1"),
    )?)
}
