//! `hipsan cc`: stands in for hipcc or clang++, and adds the checks.

mod amd;
mod checks;
mod invocation;
mod nvidia;
mod request;
mod response_file;

use std::ffi::OsString;
use std::process::ExitStatus;

use anyhow::{Result, ensure};

use self::request::Request;
pub(crate) use self::request::is_gpu_source;
use crate::arch::{self, Arch, Vendor};
use crate::gpu;
use crate::libraries::Library;
use crate::llvm::Llvm;

/// Runs clang, which prints its own diagnostics, and returns its status.
pub(crate) fn compile(args: Vec<OsString>) -> Result<ExitStatus> {
    let mut request = Request::parse(response_file::expand(args)?)?;
    if request.archs.is_empty() {
        request.archs = gpu::usable_architectures();
    }
    if request.archs.is_empty() {
        request.archs.push(Arch::fallback());
    }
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
    // As with hipcc and nvcc, kernels are optimised unless the user says otherwise.
    if !request.has_optimization_level {
        clang.for_device("-O3");
    }
    if request.checked {
        checks::add(&mut clang, &request, vendor, &Library::Plugin.find()?);
    }
    clang.run(&driver)
}
