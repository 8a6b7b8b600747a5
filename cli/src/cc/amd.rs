//! The flags that hipcc would give clang to build for AMD GPUs.

use std::env;
use std::ffi::OsString;
use std::path::Path;

use anyhow::{Result, ensure};

use super::invocation::Invocation;
use super::request::Request;
use crate::arch::Arch;
use crate::libraries::Library;
use crate::process::joined;
use crate::sdk::Rocm;
use crate::spirv;

const BUNDLE_FORMAT: &str = "COMPRESSED_BUNDLE_FORMAT_VERSION";
const WAVEFRONT_MACROS: [&str; 2] = ["__AMDGCN_WAVEFRONT_SIZE", "__AMDGCN_WAVEFRONT_SIZE__"];
const IS_INVOCABLE: &str = "-D__builtin_amdgcn_is_invocable(x)=(__has_builtin(x))";
const HOST_IS_NO_PROCESSOR: &str = "-D__builtin_amdgcn_processor_is(x)=false";

pub(super) fn plan(request: &Request) -> Result<Invocation> {
    let own_bitcode = ["--rocm-device-lib-path=", "--hip-device-lib-path="];
    let own_bitcode = own_bitcode
        .iter()
        .find_map(|flag| request.value_after(flag));
    let root = request.value_after("--rocm-path=");
    let rocm = Rocm::with(root.map(Path::new), own_bitcode.map(Path::new))?;
    request
        .archs
        .iter()
        .try_for_each(|arch| rocm.require(arch))?;
    let mut clang = Invocation::new(request, "hip");
    clang.add(sdk_flags(&rocm));
    define_wavefront_size(&mut clang, request);
    define_predicates(&mut clang);
    if request.archs.iter().any(Arch::is_spirv) {
        ensure!(
            !request.is_offloading,
            "OpenMP offload needs the GPU's own architecture, such as gfx942"
        );
        let settings = request.checked.then(|| request.settings());
        let (tools, variables) = spirv::hand_over(settings.as_ref())?;
        clang.add([joined("-B", tools)]);
        variables
            .into_iter()
            .for_each(|(name, value)| clang.env(name, value));
        // LLVM cannot write SPIR-V that calls a hidden function of another library.
        clang.add(["-Xarch_amdgcnspirv", "-fvisibility=default"]);
    }
    if request.links() {
        if !request.is_offloading {
            clang.add(["--hip-link", "-no-hip-rt"]);
        }
        if request.checked {
            clang.link(&Library::Runtime.find()?)?;
        }
        // OpenMP's runtime then finds HSA's loaded.
        clang.link(&rocm.runtime())?;
    }
    // Such a library holds its device code already linked, so that any linker can take it.
    if request.has_flag_starting_with("--emit-static-lib") {
        clang.add(["--hip-link"]);
    }
    // HIP 6.3 cannot read the format that clang 22 writes by default. Nor can it find generic code in
    // an older one, while the runtime expands the newest for it.
    let has_generic = request
        .archs
        .iter()
        .any(|arch| arch.processor().ends_with("-generic"));
    if request.has_flag_starting_with("--offload-compress")
        && !has_generic
        && env::var_os(BUNDLE_FORMAT).is_none()
    {
        clang.env(BUNDLE_FORMAT, "2");
    }
    Ok(clang)
}

fn sdk_flags(rocm: &Rocm) -> Vec<OsString> {
    let mut flags = vec![
        joined("--rocm-path=", &rocm.root),
        joined("--rocm-device-lib-path=", &rocm.bitcode),
    ];
    // Left alone, clang would prefer a HIP in /usr/include. That folder itself must stay last.
    if rocm.include() != Path::new("/usr/include") {
        flags.extend(["-isystem".into(), rocm.include().into()]);
    }
    // For sources that use the runtime API without being compiled as HIP.
    flags.push("-D__HIP_PLATFORM_AMD__=1".into());
    flags
}

/// Such tools read the host's side alone.
pub(super) fn flags_for_readers(rocm: &Rocm) -> Vec<OsString> {
    let sizes = WAVEFRONT_MACROS.map(|name| format!("-D{name}=64").into());
    let predicates = [IS_INVOCABLE, HOST_IS_NO_PROCESSOR].map(OsString::from);
    [sdk_flags(rocm), sizes.into(), predicates.into()].concat()
}

/// HIP's newest headers use two builtins that came after clang 22. They let SPIR-V code ask about
/// its GPU late. Here the GPU is known, and clang emits nothing for a branch that a constant rules out.
fn define_predicates(clang: &mut Invocation) {
    clang.add([IS_INVOCABLE]);
    clang.add(["-Xarch_host", HOST_IS_NO_PROCESSOR]);
    clang.for_device(
        "-D__builtin_amdgcn_processor_is(x)=(__builtin_strcmp(x, __amdgcn_processor__) == 0)",
    );
}

/// Headers before HIP 7 need macros that clang 22 no longer defines.
fn define_wavefront_size(clang: &mut Invocation, request: &Request) {
    if request.has_flag_starting_with("-D__AMDGCN_WAVEFRONT_SIZE") {
        return;
    }
    let forced = request
        .has_flag_starting_with("-mwavefrontsize64")
        .then_some(64);
    for name in WAVEFRONT_MACROS {
        clang.add(["-Xarch_host".into(), format!("-D{name}=64")]);
        // SPIR-V asks the device.
        for arch in request.archs.iter().filter(|it| !it.is_spirv()) {
            let size = forced.unwrap_or(arch.wavefront_size());
            clang.add([format!("-Xarch_{arch}"), format!("-D{name}={size}")]);
        }
    }
}
