//! Which GPUs this machine has, found without starting a vendor's runtime in this process.

use std::path::Path;
use std::process::Command;
use std::{env, fs};

use crate::arch::Arch;
use crate::libraries::Library;
use crate::{agents, process};

const AMD_DEVICE: &str = "/dev/kfd";
const AMD_NODES: &str = "/sys/class/kfd/kfd/topology/nodes";
/// It stands for the GPUs of any vendor, and there is no topology to read.
const WSL_DEVICE: &str = "/dev/dxg";
/// With these, HSA presents other GPUs than the driver lists. The first may end in a node's number.
const HSA_SETTINGS: [&str; 2] = ["HSA_OVERRIDE_GFX_VERSION", "ROCR_VISIBLE_DEVICES"];
const NVIDIA_DEVICE: &str = "/dev/nvidiactl";

/// The architectures to build for when none is named: at least one.
pub(crate) fn default_architectures() -> Vec<Arch> {
    let usable = usable_architectures();
    if usable.is_empty() {
        vec![Arch::fallback()]
    } else {
        usable
    }
}

/// AMD's if there are any. An NVIDIA GPU counts once hipsan is built for it.
pub(crate) fn usable_architectures() -> Vec<Arch> {
    let amd = usable_amd_architectures();
    if amd.is_empty() && nvidia_is_present() && Library::CudaRuntime.find().is_ok() {
        return nvidia_architectures();
    }
    amd
}

/// The architectures of the AMD GPUs that the kernel driver lists, each once.
pub(crate) fn amd_architectures() -> Vec<Arch> {
    let nodes = fs::read_dir(AMD_NODES).into_iter().flatten().flatten();
    let properties =
        nodes.filter_map(|node| fs::read_to_string(node.path().join("properties")).ok());
    distinct(properties.filter_map(|properties| node_architecture(&properties)))
}

/// As HIP will see them.
pub(crate) fn usable_amd_architectures() -> Vec<Arch> {
    let has_setting = env::vars_os().any(|(name, _)| {
        let name = name.as_encoded_bytes();
        HSA_SETTINGS
            .iter()
            .any(|setting| name.starts_with(setting.as_bytes()))
    });
    // Starting HSA is slow, and a build asks once for each file.
    if (has_setting || Path::new(WSL_DEVICE).exists())
        && let Some(archs) = agents::architectures()
    {
        return distinct(archs.into_iter());
    }
    if amd_device_opens() {
        amd_architectures()
    } else {
        Vec::new()
    }
}

/// A container may see the host's topology without being given the device.
pub(crate) fn amd_device_opens() -> bool {
    fs::File::options()
        .read(true)
        .write(true)
        .open(AMD_DEVICE)
        .is_ok()
}

/// The driver writes major, minor and stepping as two decimal digits each, and 0 for a CPU.
fn node_architecture(properties: &str) -> Option<Arch> {
    let mut lines = properties.lines();
    let version = lines.find_map(|line| line.strip_prefix("gfx_target_version "))?;
    let version: u32 = version
        .trim()
        .parse()
        .ok()
        .filter(|&version| version != 0)?;
    let (major, minor, stepping) = (version / 10000, version / 100 % 100, version % 100);
    format!("gfx{major}{minor:x}{stepping:x}").parse().ok()
}

pub(crate) fn nvidia_is_present() -> bool {
    Path::new(NVIDIA_DEVICE).exists()
}

/// The architectures of the NVIDIA GPUs, each once.
pub(crate) fn nvidia_architectures() -> Vec<Arch> {
    let query = ["--query-gpu=compute_cap", "--format=csv,noheader"];
    let answer = process::capture(Command::new("nvidia-smi").args(query)).unwrap_or_default();
    capability_architectures(&answer)
}

fn capability_architectures(lines: &str) -> Vec<Arch> {
    let capabilities = lines.lines().filter_map(|line| line.trim().split_once('.'));
    distinct(capabilities.filter_map(|(major, minor)| format!("sm_{major}{minor}").parse().ok()))
}

fn distinct(archs: impl Iterator<Item = Arch>) -> Vec<Arch> {
    let mut archs: Vec<_> = archs.collect();
    archs.sort_by_key(Arch::to_string);
    archs.dedup();
    archs
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn compute_capabilities_become_architecture_names() {
        let archs = capability_architectures("9.0\n8.6\n9.0\n[N/A]\n");
        assert_eq!(crate::arch::list(&archs), "sm_86, sm_90");
    }

    #[test]
    fn driver_versions_become_architecture_names() {
        let name = |version| {
            node_architecture(&format!("simd_count 4\ngfx_target_version {version}\n"))
                .map(|arch| arch.to_string())
        };
        assert_eq!(name(90402).as_deref(), Some("gfx942"));
        assert_eq!(name(90010).as_deref(), Some("gfx90a"));
        assert_eq!(name(110000).as_deref(), Some("gfx1100"));
        assert_eq!(name(0), None);
    }
}
