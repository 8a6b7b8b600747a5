//! The flags that hipcc would give clang to build for AMD GPUs.

use std::path::Path;

use anyhow::Result;

use super::invocation::Invocation;
use super::request::Request;
use crate::libraries::Library;
use crate::process::joined;
use crate::sdk::Rocm;

pub(super) fn plan(request: &Request) -> Result<Invocation> {
    let mut rocm = match request.value_after("--rocm-path=") {
        Some(root) => Rocm::named("--rocm-path", root.as_ref())?,
        None => Rocm::find()?,
    };
    let own_bitcode = ["--rocm-device-lib-path=", "--hip-device-lib-path="];
    if let Some(folder) = own_bitcode
        .iter()
        .find_map(|flag| request.value_after(flag))
    {
        rocm.bitcode = folder.into();
    }
    request
        .archs
        .iter()
        .try_for_each(|arch| rocm.require(arch))?;
    let mut clang = Invocation::new(request, "hip");
    clang.add([
        joined("--rocm-path=", &rocm.root),
        joined("--rocm-device-lib-path=", &rocm.bitcode),
    ]);
    // Left alone, clang would prefer a HIP in /usr/include. That folder itself must stay last.
    if rocm.include() != Path::new("/usr/include") {
        clang.add(["-isystem".into(), rocm.include()]);
    }
    // For sources that use the runtime API without being compiled as HIP.
    clang.add(["-D__HIP_PLATFORM_AMD__=1"]);
    define_wavefront_size(&mut clang, request);
    if request.links() {
        clang.add(["--hip-link", "-no-hip-rt"]);
        if request.checked {
            clang.link(&Library::Runtime.find()?);
        }
        clang.link(&rocm.runtime());
    }
    // Such a library holds its device code already linked, so that any linker can take it.
    if request.has_flag_starting_with("--emit-static-lib") {
        clang.add(["--hip-link"]);
    }
    // HIP 6.3 cannot read the format that clang 22 writes by default.
    if request.has_flag_starting_with("--offload-compress") {
        clang.env("COMPRESSED_BUNDLE_FORMAT_VERSION", "2");
    }
    Ok(clang)
}

/// Headers before HIP 7 need macros that clang 22 no longer defines.
fn define_wavefront_size(clang: &mut Invocation, request: &Request) {
    if request.has_flag_starting_with("-D__AMDGCN_WAVEFRONT_SIZE") {
        return;
    }
    let forced = request
        .has_flag_starting_with("-mwavefrontsize64")
        .then_some(64);
    for name in ["__AMDGCN_WAVEFRONT_SIZE", "__AMDGCN_WAVEFRONT_SIZE__"] {
        clang.add(["-Xarch_host".into(), format!("-D{name}=64")]);
        for arch in &request.archs {
            let size = forced.unwrap_or(arch.wavefront_size());
            clang.add([format!("-Xarch_{arch}"), format!("-D{name}={size}")]);
        }
    }
}
