//! The flags that have clang build CUDA and HIP sources for NVIDIA GPUs.

use std::env;
use std::path::Path;

use anyhow::{Result, bail};

use super::invocation::Invocation;
use super::request::Request;
use crate::libraries::Library;
use crate::process::joined;
use crate::sdk::Cuda;

/// What both clang 22 and the toolkit's ptxas know. The suffix `a` names one chip's own features.
#[rustfmt::skip]
const ARCHITECTURES: &[&str] = &[
    "sm_70", "sm_72", "sm_75", "sm_80", "sm_86", "sm_87", "sm_89", "sm_90", "sm_90a",
    "sm_100", "sm_100a", "sm_101", "sm_101a", "sm_120", "sm_120a",
];

pub(super) fn plan(request: &Request) -> Result<Invocation> {
    for arch in &request.archs {
        if !ARCHITECTURES.contains(&arch.processor()) {
            bail!(
                "unknown architecture `{arch}`; choose from {}",
                ARCHITECTURES.join(", ")
            );
        }
    }
    let cuda = Cuda::find()?;
    let mut clang = Invocation::new(request, "cuda");
    clang.add([joined("--cuda-path=", &cuda.root)]);
    for include in [cuda.hip_include.as_path(), &cuda.root.join("include")] {
        clang.add([Path::new("-isystem"), include]);
    }
    clang.add(["-D__HIP_PLATFORM_NVIDIA__=1"]);
    // With nvcc and on AMD, kernels can use `new` without this header.
    clang.for_device("--include=new");
    if request.links() {
        if request.checked {
            clang.link(&Library::CudaRuntime.find()?)?;
        }
        // The static cudart could not be intercepted.
        clang.link(&cuda.runtime())?;
        clang.add([joined("-L", cuda.stubs())]);
        clang.add(["-Xlinker".into(), joined("-rpath-link=", cuda.stubs())]);
        if request.relocatable_device_code {
            clang.add(["--offload-link"]);
            // The device link looks for nvlink on PATH, whatever --cuda-path says.
            let path = env::var_os("PATH").unwrap_or_default();
            clang.env(
                "PATH",
                [cuda.root.join("bin").into(), path].join(":".as_ref()),
            );
        }
    }
    Ok(clang)
}
