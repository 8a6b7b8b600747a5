//! `hipsan cc`: stands in for hipcc or clang++, and adds the checks.

mod amd;
mod archs;
mod checks;
mod flag_values;
mod host_flags;
mod host_libraries;
mod invocation;
mod nvidia;
mod openmp;
mod request;
mod response_file;
mod stamp;
mod undefined;

use std::ffi::OsString;
use std::path::PathBuf;
use std::process::ExitStatus;

use anyhow::{Result, ensure};

pub(crate) use self::archs::take_architectures;
use self::request::Request;
pub(crate) use self::request::is_gpu_source;
pub(crate) use self::response_file::expand as expand_response_files;
use crate::arch::{self, Vendor};
use crate::cache::{self, GeneratedFile};
use crate::libraries::Library;
use crate::llvm::Llvm;
use crate::sdk::Rocm;

pub(crate) const HELP: &str = "\
Takes the arguments of hipcc and clang++ (`hipsan cc -help` lists them), and these:
  -fno-hipsan                  A plain build with the same compiler and SDK
  -fhipsan-passes=LIST         Any of trap, globals, lds, stack, bounds [default: all]
  -fhipsan-lds=native|heap     Check shared memory in place, or move it to the device heap
  -fhipsan-driver=hipcc|clang  Whether .cpp files may hold kernels, as for hipcc, or not

Examples:
  hipsan cc -O2 --offload-arch=gfx942 app.hip -o app
  hipsan cc -O2 --offload-arch=gfx942 -fhipsan-driver=clang -fopenmp regions.cpp -o app
  make HIPCC='hipsan cc'";

#[rustfmt::skip]
const HEADERS: [(&str, &str); 3] = [
    ("hipsan.h", include_str!("../../../include/hipsan.h")),
    ("hipsan/gtest.h", include_str!("../../../include/hipsan/gtest.h")),
    (stamp::NAME, stamp::TEXT),
];

/// Runs clang, which prints its own diagnostics, and returns its status.
pub(crate) fn compile(args: Vec<OsString>) -> Result<ExitStatus> {
    let mut request = Request::parse(response_file::expand(args)?)?;
    let vendor = request.archs[0].vendor();
    ensure!(
        request.archs.iter().all(|arch| arch.vendor() == vendor),
        "one build cannot serve both AMD and NVIDIA ({}); build once for each",
        arch::list(&request.archs)
    );

    request.is_offloading = openmp::is_offloading(&request)?;
    if !request.is_offloading {
        openmp::warn_of_regions_on_host(&request);
    }

    let llvm = Llvm::find()?;
    let driver = llvm.clang()?;
    let mut clang = match vendor {
        Vendor::Amd => amd::plan(&request)?,
        Vendor::Nvidia => nvidia::plan(&request)?,
    };
    // Beside `-fopenmp`, clang would take an architecture for a wish to offload `target` regions.
    if !(request.uses_openmp && request.is_for_the_host_alone()) {
        let archs = request.archs.iter();
        clang.add(archs.map(|arch| format!("--offload-arch={arch}")));
    }
    let include = include_folder()?;
    clang.add(["-isystem".as_ref(), include.as_os_str()]);
    if request.is_offloading && request.links() {
        openmp::link(&mut clang, &llvm)?;
    }
    host_libraries::add(&mut clang, &request, &llvm)?;
    // As with hipcc and nvcc, kernels are optimised unless the user says otherwise.
    if !request.has_optimization_level {
        clang.for_device("-O3");
    }
    if request.checked {
        checks::add(&mut clang, &request, vendor, &Library::Plugin.find()?);
        undefined::add(&mut clang, &request, &driver)?;
    }
    stamp::add(&mut clang, &request, &driver, &include)?;
    clang.run(&driver)
}

/// What clang needs, beyond a command of `hipsan cc`, to read its source. For tools such as clangd.
pub(crate) fn flags_for_readers(rocm: &Rocm) -> Result<Vec<OsString>> {
    let own = ["-isystem".into(), include_folder()?.into()];
    Ok([amd::flags_for_readers(rocm), own.into()].concat())
}

/// Holds `hipsan.h` and its companions, and is written into the cache on first use.
pub(crate) fn include_folder() -> Result<PathBuf> {
    cache::generated(
        "include",
        &HEADERS.map(|(name, text)| GeneratedFile::text(name, text)),
    )
}
