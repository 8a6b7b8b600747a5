//! `hipsan cmake-toolchain`: the files that make CMake build with `hipsan cc`.
//!
//! HIP's own CMake packages expect AMD's compiler and a whole ROCm, so small ones stand in for
//! them, whichever SDK is in use.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use crate::cache::{self, GeneratedFile};
use crate::sdk::Rocm;
use crate::{cc, process};

pub(crate) const EXAMPLES: &str = "\
Example:
  cmake -B build --toolchain \"$(hipsan cmake-toolchain)\"
  cmake --build build
  hipsan run -- ctest --test-dir build";

const TOOLCHAIN: &str = "toolchain.cmake";
const LIBRARIES: [&str; 4] = ["amdhip64", "hiprtc", "hsa-runtime64", "amd_comgr"];
const VERSION_CHECK: &str = include_str!("config-version.cmake");

#[rustfmt::skip]
const FILES: [(&str, &str); 6] = [
    (TOOLCHAIN, include_str!("toolchain.cmake")),
    ("lib/cmake/hip/hip-config.cmake", include_str!("hip-config.cmake")),
    ("lib/cmake/hip/hip-config-version.cmake", VERSION_CHECK),
    ("lib/cmake/hip-lang/hip-lang-config.cmake", include_str!("hip-lang-config.cmake")),
    ("lib/cmake/hiprtc/hiprtc-config.cmake", include_str!("hiprtc-config.cmake")),
    ("lib/cmake/hiprtc/hiprtc-config-version.cmake", VERSION_CHECK),
];

/// Writes the files into the cache, and returns the toolchain file's path.
pub(crate) fn toolchain() -> Result<PathBuf> {
    let rocm = Rocm::find()?;
    let sdk = format!(
        "set(HIPSAN_ROCM [==[{}]==])\nset(HIPSAN_ROCM_LIB [==[{}]==])\nset(HIPSAN_HIP_VERSION {})\n",
        text(&rocm.root)?,
        text(&rocm.lib)?,
        rocm.version()?
    );
    let hipsan = process::own_executable()?;
    let hipsan = shlex::try_quote(text(&hipsan)?)?;
    // CMake wants one executable as its compiler, with no "hipcc" in its path.
    let script = |flag| format!("#!/bin/sh\nexec {hipsan} cc {flag} \"$@\"\n");
    let (like_clang, like_hipcc) = (script("-fhipsan-driver=clang"), script(""));
    let quote = |flag: &OsString| Ok(format!("{:?}\n", text(flag.as_ref())?));
    let flags = cc::flags_for_readers(&rocm)?;
    let for_readers: String = flags.iter().map(quote).collect::<Result<_>>()?;
    // A fetched HIP lies among a hundred other libraries, which `find_library` must not see.
    let mut libraries = Vec::new();
    for name in LIBRARIES {
        let (name, path) = (
            format!("lib/lib{name}.so"),
            rocm.lib.join(format!("lib{name}.so")),
        );
        if path.is_file() && !rocm.lib.starts_with(&rocm.root) {
            libraries.push((name, format!("INPUT(\"{}\")\n", text(&path)?)));
        }
    }
    let mut files = Vec::from(FILES.map(|(name, text)| GeneratedFile::text(name, text)));
    files.extend([
        GeneratedFile::text("sdk.cmake", &sdk),
        GeneratedFile::script("bin/hipsan-clang++", &like_clang),
        // Other tools tell C from C++ by the name.
        GeneratedFile::script("bin/hipsan-clang", &like_clang),
        GeneratedFile::script("bin/hipsan-cc", &like_hipcc),
        // clangd reads these beside the compiler that a command names.
        GeneratedFile::text("bin/clang++.cfg", &for_readers),
        GeneratedFile::text("bin/clang.cfg", &for_readers),
    ]);
    files.extend(
        libraries
            .iter()
            .map(|(name, script)| GeneratedFile::text(name, script)),
    );
    Ok(cache::generated("cmake", &files)?.join(TOOLCHAIN))
}

fn text(path: &Path) -> Result<&str> {
    path.to_str()
        .with_context(|| format!("CMake cannot use {}, which is not UTF-8", path.display()))
}
