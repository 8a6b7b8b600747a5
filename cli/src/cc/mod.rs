//! `hipsan cc`: stands in for hipcc or clang++, and adds the checks.

mod amd;
mod archs;
mod checks;
mod flag_values;
mod host_flags;
mod invocation;
mod nvidia;
mod request;
mod response_file;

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

pub(crate) const HELP: &str = "\
Takes the arguments of hipcc and clang++ (`hipsan cc -help` lists them), and these:
  -fno-hipsan                  A plain build with the same compiler and SDK
  -fhipsan-passes=LIST         Any of trap, globals, lds, stack, bounds [default: all]
  -fhipsan-lds=native|heap     Check shared memory in place, or move it to the device heap
  -fhipsan-driver=hipcc|clang  Whether .cpp files may hold kernels, as for hipcc, or not

Examples:
  hipsan cc -O2 --offload-arch=gfx942 app.hip -o app
  make HIPCC='hipsan cc'";

const HEADER: &str = include_str!("../../../include/hipsan.h");

/// Runs clang, which prints its own diagnostics, and returns its status.
pub(crate) fn compile(args: Vec<OsString>) -> Result<ExitStatus> {
    let request = Request::parse(response_file::expand(args)?)?;
    let vendor = request.archs[0].vendor();
    ensure!(
        request.archs.iter().all(|arch| arch.vendor() == vendor),
        "one build cannot serve both AMD and NVIDIA ({}); build once for each",
        arch::list(&request.archs)
    );

    let driver = Llvm::find()?.clang()?;
    let mut clang = match vendor {
        Vendor::Amd => amd::plan(&request)?,
        Vendor::Nvidia => nvidia::plan(&request)?,
    };
    clang.add(
        request
            .archs
            .iter()
            .map(|arch| format!("--offload-arch={arch}")),
    );
    clang.add(["-isystem".into(), include_folder()?]);
    // As with hipcc and nvcc, kernels are optimised unless the user says otherwise.
    if !request.has_optimization_level {
        clang.for_device("-O3");
    }
    if request.checked {
        checks::add(&mut clang, &request, vendor, &Library::Plugin.find()?);
    }
    clang.run(&driver)
}

/// Holds `hipsan.h`, and is written into the cache on first use.
pub(crate) fn include_folder() -> Result<PathBuf> {
    cache::generated("include", &[GeneratedFile::text("hipsan.h", HEADER)])
}
