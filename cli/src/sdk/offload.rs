//! Where LLVM's runtimes for OpenMP offload are fetched from.

use super::{Piece, debian};

/// Frozen, with LLVM 22.
const RELEASE: &str = "trixie";

pub(crate) const HOST: Piece = Piece {
    what: "LLVM's offload runtime",
    folder: "offload-22.1",
    witness: "usr/lib/llvm-22/lib/libomptarget.so.22.1",
    fetch: |into| debian::Release::open(RELEASE)?.unpack(&["liboffload-22"], into),
};

pub(crate) const DEVICE: Piece = Piece {
    what: "OpenMP's runtime for AMD GPUs (LLVM's source, 200 MB)",
    folder: "offload-device-22.1",
    witness: "openmp/device/src/Kernel.cpp",
    fetch: |into| {
        let parts = ["openmp/device", "offload/include", "libc/shared"];
        let parts = [&parts[..], &["libc/src/__support"]].concat();
        debian::Release::open_sources(RELEASE)?.unpack_source("llvm-toolchain-22", &parts, into)
    },
};
