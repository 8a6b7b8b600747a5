//! LLVM's two runtimes for OpenMP offload: libomptarget on the host, and `libompdevice.a` on the GPU.
//!
//! They are the ones beside clang, if it came with them. No distribution packs the second for LLVM 22,
//! so `setup` compiles it from Debian's source of LLVM.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};

use crate::host_runtimes::OpenMp;
use crate::llvm::Llvm;
use crate::process::{capture, joined};
use crate::sdk::glibc;
use crate::sdk::offload::{DEVICE, HOST};

const REMEDY: &str = "hipsan setup";
const HOST_LIBRARY: &str = "libomptarget.so";
const DEVICE_LIBRARY: &str = "libompdevice.a";
const DEVICE_TRIPLE: &str = "amdgcn-amd-amdhsa";
const FETCHED_HOST_FOLDER: &str = "usr/lib/llvm-22/lib";

/// Those of LLVM's own release build, in `openmp/device/CMakeLists.txt`.
#[rustfmt::skip]
const DEVICE_FLAGS: &[&str] = &[
    "-O3", "-DNDEBUG", "-std=c++17", "-flto", "-fvisibility=hidden", "-nogpulib", "-nostdlibinc",
    "-fno-rtti", "-fno-exceptions", "-fconvergent-functions", "-mllvm", "-vectorize-slp=false",
    "-Xclang", "-mcode-object-version=none", "-DSHARED_SCRATCHPAD_SIZE=512",
    "-Iopenmp/device/include", "-Ilibc", "-Ioffload/include",
    "-r", "-nostdlib", "-Wl,--lto-emit-llvm",
];

pub(crate) struct Offload {
    pub(crate) host: PathBuf,
    pub(crate) device: PathBuf,
}

impl Offload {
    pub(crate) fn find(llvm: &Llvm) -> Result<Self> {
        Ok(Self {
            host: host(llvm)?,
            device: device(llvm)?,
        })
    }

    /// Fetches what `find` lacks.
    pub(crate) fn set_up(llvm: &Llvm) -> Result<()> {
        if host(llvm).is_err() {
            HOST.install_and(|folder| adapt_host(&folder.join(FETCHED_HOST_FOLDER), llvm))?;
        }
        if device(llvm).is_err() {
            DEVICE.install_and(|folder| build_device(folder, llvm))?;
        }
        Ok(())
    }
}

fn host(llvm: &Llvm) -> Result<PathBuf> {
    let fetched = || Ok(HOST.find(REMEDY)?.path().join(FETCHED_HOST_FOLDER));
    let folders = ["lib", "lib64", "lib/x86_64-unknown-linux-gnu"];
    beside(llvm, &folders, HOST_LIBRARY, fetched)
}

fn device(llvm: &Llvm) -> Result<PathBuf> {
    let fetched = || Ok(DEVICE.find(REMEDY)?.path().to_owned());
    let folders = ["lib/amdgcn-amd-amdhsa", "lib64/amdgcn-amd-amdhsa"];
    beside(llvm, &folders, DEVICE_LIBRARY, fetched)
}

/// The file in one of these folders of clang's, or else in the fetched one.
fn beside(
    llvm: &Llvm,
    folders: &[&str],
    name: &str,
    fetched: impl FnOnce() -> Result<PathBuf>,
) -> Result<PathBuf> {
    let mut own = folders.iter().map(|it| llvm.prefix().join(it).join(name));
    own.find(|path| path.is_file())
        .map_or_else(|| Ok(fetched()?.join(name)), Ok)
}

/// The library looks for what it needs beside itself.
fn adapt_host(lib: &Path, llvm: &Llvm) -> Result<()> {
    let library = lib.join(HOST_LIBRARY).with_added_extension("22.1");
    glibc::ask_for_older(&library)?;
    symlink(llvm.library()?, lib.join("libLLVM.so.22.1"))?;
    symlink(OpenMp::find(llvm)?.library(), lib.join("libomp.so.5"))?;
    Ok(symlink("libomptarget.so.22.1", lib.join(HOST_LIBRARY))?)
}

fn build_device(folder: &Path, llvm: &Llvm) -> Result<()> {
    const BITCODE: &str = "ompdevice.bc";
    let sources = fs::read_dir(folder.join("openmp/device/src"))?;
    let mut sources = sources
        .map(|entry| Ok(entry?.path()))
        .collect::<Result<Vec<_>>>()?;
    sources.sort();
    let mut clang = Command::new(llvm.clang()?);
    clang.arg(joined("--target=", DEVICE_TRIPLE));
    clang.args(DEVICE_FLAGS).args(sources).args(["-o", BITCODE]);
    capture(clang.current_dir(folder)).context("cannot compile OpenMP's runtime for AMD GPUs")?;
    let mut archiver = Command::new(llvm.archiver()?);
    archiver.args(["rcs", DEVICE_LIBRARY, BITCODE]);
    capture(archiver.current_dir(folder)).map(drop)
}
