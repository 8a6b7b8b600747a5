//! Which GPUs this machine has, asked of the kernel's drivers so that no runtime has to start.

use std::fs;

use crate::arch::Arch;

const AMD_DEVICE: &str = "/dev/kfd";
const AMD_NODES: &str = "/sys/class/kfd/kfd/topology/nodes";

/// The architectures of the AMD GPUs, each once.
pub(crate) fn amd_architectures() -> Vec<Arch> {
    let nodes = fs::read_dir(AMD_NODES).into_iter().flatten().flatten();
    let mut archs: Vec<_> = nodes
        .filter_map(|node| fs::read_to_string(node.path().join("properties")).ok())
        .filter_map(|properties| node_architecture(&properties))
        .collect();
    archs.sort_by_key(Arch::to_string);
    archs.dedup();
    archs
}

/// A container may see the host's topology without being given the device.
pub(crate) fn amd_is_usable() -> bool {
    let device = fs::File::options().read(true).write(true).open(AMD_DEVICE);
    device.is_ok() && !amd_architectures().is_empty()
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

#[cfg(test)]
mod tests {
    use super::*;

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
