//! `hipsan cc`: stands in for hipcc or clang++, and adds the checks.

mod amd;
mod checks;
mod invocation;
mod request;
mod response_file;

use std::ffi::OsString;
use std::process::ExitStatus;

use anyhow::Result;

use self::invocation::Invocation;
use self::request::Request;
pub(crate) use self::request::is_gpu_source;
use crate::arch::Arch;
use crate::gpu;
use crate::libraries::Library;
use crate::llvm::Llvm;
use crate::sdk::Rocm;

/// Runs clang, which prints its own diagnostics, and returns its status.
pub(crate) fn compile(args: Vec<OsString>) -> Result<ExitStatus> {
    let mut request = Request::parse(response_file::expand(args)?)?;
    if request.archs.is_empty() {
        request.archs = default_architectures();
    }
    let clang = Llvm::find()?.clang()?;
    plan(&request)?.run(&clang)
}

fn default_architectures() -> Vec<Arch> {
    if gpu::amd_is_usable() {
        gpu::amd_architectures()
    } else {
        vec![Arch::fallback()]
    }
}

fn plan(request: &Request) -> Result<Invocation> {
    let rocm = Rocm::find()?;
    request
        .archs
        .iter()
        .try_for_each(|arch| rocm.require(arch))?;

    let mut clang = Invocation::new(request, "hip");
    clang.add(
        request
            .archs
            .iter()
            .map(|arch| format!("--offload-arch={arch}")),
    );
    // As with hipcc, kernels are optimised unless the user says otherwise.
    if !request.has_optimization_level {
        clang.for_device("-O3");
    }
    amd::add(&mut clang, request, &rocm);
    if request.checked {
        checks::add(&mut clang, request, &Library::Plugin.find()?);
    }
    if request.links() {
        if request.checked {
            clang.link(&Library::Runtime.find()?);
        }
        clang.link(&rocm.runtime());
    }
    Ok(clang)
}
