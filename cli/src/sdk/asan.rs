//! The device libraries for ROCm's ASan, which `hipsan bench` compares with.

use std::path::PathBuf;

use anyhow::Result;

use super::{Piece, debian};

const BITCODE: &str = "usr/lib/llvm-21/lib/clang/21/amdgcn/bitcode";

/// clang 22 cannot build with the ASan runtime of ROCm 6's device libraries.
const DEVICE_LIBRARIES: Piece = Piece {
    what: "the device libraries for ROCm's ASan",
    folder: "asan-device-libs-21",
    witness: "usr/lib/llvm-21/lib/clang/21/amdgcn/bitcode/asanrtl.bc",
    fetch: |into| debian::Release::open("forky")?.unpack(&["rocm-device-libs-21"], into),
};

/// Fetches them if need be.
pub(crate) fn asan_device_libraries() -> Result<PathBuf> {
    DEVICE_LIBRARIES.install()?;
    let entry = DEVICE_LIBRARIES.find("hipsan bench --vs asan")?;
    Ok(entry.path().join(BITCODE))
}
