//! ROCm's math libraries, with the HIP 7 that they need, from Debian's development releases.
//!
//! No frozen source has them for today's GPUs. The packages are made for a newer system than the one
//! that they are unpacked on, so their libraries are adapted until any program can load them.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};

use super::conda::{self, Dependencies};
use super::{Piece, debian, glibc};
use crate::process::{capture, temporary_folder};

pub(super) const REMEDY: &str = "hipsan setup --libraries";

pub(super) const PIECE: Piece = Piece {
    what: "ROCm 7 with its math libraries (1 GB)",
    folder: "rocm-7",
    witness: "usr/lib/x86_64-linux-gnu/librocblas.so",
    fetch,
};

/// A package moves from the last of these to the first.
const RELEASES: [&str; 3] = ["forky", "sid", "experimental"];
const VERSION: &str = "7.";
const LIB: &str = "usr/lib/x86_64-linux-gnu";

#[rustfmt::skip]
const PACKAGES: &[&str] = &[
    "libamdhip64-7", "libamdhip64-dev", "libhiprtc7", "libhiprtc-builtins7", "libamd-comgr3",
    "libhsa-runtime64-1", "libhsa-runtime-dev", "rocm-device-libs-22", "libroctx64-4", "libroctx-dev",
    "librocblas5", "librocblas-dev", "libhipblas3", "libhipblas-dev", "libhipblas-common-dev",
    // hipBLAS does not load without rocSOLVER.
    SOLVER, "librocsolver-dev",
    "librocrand1", "librocrand-dev", "libhiprand1", "libhiprand-dev",
    "librocfft0", "librocfft-dev", "libhipfft0", "libhipfftw0", "libhipfft-dev",
    "librocprim-dev", "libhipcub-dev", "librocthrust-dev",
];
const SOLVER: &str = "librocsolver0";

/// What those link beyond glibc and LLVM, in builds for old systems, and a tool.
const SUPPORT: &[&str] = &[
    "libstdcxx>=14",
    "elfutils",
    "libdrm",
    "libnuma",
    "libsqlite",
    "libzlib",
    "zstd",
    "patchelf=0.19",
];
const SEARCH_PATH: &str = "$ORIGIN:$ORIGIN/../../../support/lib:$ORIGIN/../../../llvm";

/// `clang` and `llvm_library` are those in use.
pub(super) fn install(clang: &Path, llvm_library: &Path) -> Result<()> {
    PIECE.install_and(|folder| {
        let lib = folder.join(LIB);
        // comgr, which is hiprtc's compiler, links it.
        symlink(llvm_library.with_file_name(""), folder.join("llvm"))?;
        write_tracer(clang, &lib)?;
        shared_libraries(&lib)?.iter().try_for_each(|it| verify(it))
    })
}

fn fetch(into: &Path) -> Result<()> {
    let debian = debian::Release::open_all(&RELEASES)?;
    let mut packages = PACKAGES
        .iter()
        .map(|package| debian.newest(package, VERSION))
        .collect::<Result<Vec<_>>>()?;
    // Its name changes with each release of fmt.
    let solver = debian.dependencies(&debian.newest(SOLVER, VERSION)?)?;
    packages.extend(solver.into_iter().filter(|name| name.starts_with("libfmt")));
    debian.unpack(&packages, into)?;

    let (lib, support) = (into.join(LIB), into.join("support"));
    conda::create(&support, SUPPORT, Dependencies::Install)?;
    // A program that rocFFT would start to compile kernels. Without it, rocFFT compiles them itself.
    fs::remove_dir_all(lib.join("rocfft")).ok();
    for library in &shared_libraries(&lib)? {
        glibc::ask_for_older(library)
            .with_context(|| format!("cannot adapt {}", library.display()))?;
        let mut patchelf = Command::new(support.join("bin/patchelf"));
        capture(patchelf.args(["--set-rpath", SEARCH_PATH]).arg(library))?;
    }
    // A program links and loads these before any of ROCm's libraries could ask for them.
    for (link, target) in [
        ("libstdc++.so", "libstdc++.so.6"),
        ("libstdc++.so.6", "libstdc++.so.6"),
        ("libgcc_s.so.1", "libgcc_s.so.1"),
    ] {
        symlink(format!("../../../support/lib/{target}"), lib.join(link))?;
    }
    Ok(())
}

/// CuPy links ROCTracer for two calls that switch a profiler on and off, and Debian does not have it.
/// With no profiler attached, there is nothing for them to do.
fn write_tracer(clang: &Path, lib: &Path) -> Result<()> {
    const NAME: &str = "libroctracer64.so.4";
    let folder = temporary_folder()?;
    let source = r#"extern "C" { void roctracer_start() {} void roctracer_stop() {} }"#;
    fs::write(folder.path().join("tracer.cpp"), source)?;
    fs::write(
        folder.path().join("versions"),
        "ROCTRACER_4.0 { roctracer_*; };",
    )?;
    capture(
        Command::new(clang)
            .args(["-shared", "-nostdlib", "-fuse-ld=lld", "tracer.cpp"])
            .arg(format!("-Wl,-soname,{NAME},--version-script=versions"))
            .arg("-o")
            .arg(lib.join(NAME))
            .current_dir(&folder),
    )
    .map(drop)
}

/// Debian's packages move, and may come to need what `fetch` does not supply.
fn verify(library: &Path) -> Result<()> {
    let mut ldd = Command::new("ldd");
    ldd.arg("-r").arg(library).env("LC_ALL", "C");
    let listing = capture(ldd.env_remove("LD_LIBRARY_PATH"))?;
    let missing: Vec<_> = listing
        .lines()
        .filter(|line| line.contains("not found") || line.contains("undefined symbol"))
        .take(5)
        .collect();
    ensure!(
        missing.is_empty(),
        "{} does not load on this system; install ROCm and set ROCM_PATH:\n{}",
        library.display(),
        missing.join("\n")
    );
    Ok(())
}

/// The files themselves, without the links to them.
fn shared_libraries(lib: &Path) -> Result<Vec<PathBuf>> {
    let mut libraries = Vec::new();
    for entry in fs::read_dir(lib)? {
        let entry = entry?;
        if entry.file_type()?.is_file() && entry.file_name().to_string_lossy().contains(".so.") {
            libraries.push(entry.path());
        }
    }
    Ok(libraries)
}
