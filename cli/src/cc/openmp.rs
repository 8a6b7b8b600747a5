//! Decides whether a command builds OpenMP's `target` regions for the GPU, and adds what that takes.

use std::fs;
use std::path::Path;

use anyhow::{Result, ensure};
use hipsan_host::MappedFile;

use super::invocation::Invocation;
use super::request::{Driver, Language, Request};
use crate::arch::Vendor;
use crate::console::say;
use crate::llvm::Llvm;
use crate::offload::Offload;
use crate::process::joined;

const TARGETS: [&str; 2] = ["-fopenmp-targets=", "--offload-targets="];

/// As clang has it: `-fopenmp` with an architecture, where nothing is HIP. But a link of HIP objects
/// in hipcc's place names no language, so there the objects decide.
pub(super) fn is_offloading(request: &Request) -> Result<bool> {
    let names_target = TARGETS.iter().any(|it| request.has_flag_starting_with(it));
    if !request.uses_openmp || !(request.names_architecture || names_target) {
        return Ok(false);
    }
    let is_hip = request
        .inputs()
        .any(|(_, it)| request.host_language(it).is_none())
        || request.has_flag_starting_with("--hip-link")
        || request.relocatable_device_code;
    let is_amd = request.archs[0].vendor() == Vendor::Amd;
    ensure!(
        !names_target || is_amd && !is_hip,
        "OpenMP offload works for AMD GPUs, in a command that builds no HIP; \
         add -fhipsan-driver=clang, and compile HIP sources by themselves"
    );
    let has_regions = |(path, language): (&Path, &Language)| {
        request.host_language(language) != Some("none") || calls_offload_runtime(path)
    };
    let is_meant =
        || names_target || request.driver == Driver::Clang || request.inputs().any(has_regions);
    Ok(is_amd && !is_hip && is_meant())
}

fn calls_offload_runtime(object: &Path) -> bool {
    MappedFile::open(object).is_ok_and(|file| memchr::memmem::find(&file, b"__tgt_").is_some())
}

pub(super) fn link(clang: &mut Invocation, llvm: &Llvm) -> Result<()> {
    let Offload { host, device } = Offload::find(llvm)?;
    clang.link(&host)?;
    let folder = device.parent().unwrap_or(&device);
    clang.add(["-Xoffload-linker".into(), joined("-L", folder)]);
    Ok(())
}

/// For a command that does not offload. clang says nothing, or only that HIP has no such directive.
pub(super) fn warn_of_regions_on_host(request: &Request) {
    let has_region = |path: &Path| {
        let text = fs::read(path).unwrap_or_default();
        let starts = |line: &str| {
            let mut words = line.split(['#', ' ', '\t']).filter(|it| !it.is_empty());
            ["pragma", "omp", "target"].map(Some) == [(); 3].map(|()| words.next())
        };
        String::from_utf8_lossy(&text).lines().any(starts)
    };
    let sources = request.inputs().filter_map(|(path, language)| {
        (request.host_language(language) != Some("none") && path.is_file()).then_some(path)
    });
    for source in sources.filter(|it| request.uses_openmp && request.checked && has_region(it)) {
        say!(
            "warning: this command does not offload the `target` regions of {}, so nothing checks them; \
             compile it by itself with -fhipsan-driver=clang and an AMD GPU's --offload-arch",
            source.display()
        );
    }
}
