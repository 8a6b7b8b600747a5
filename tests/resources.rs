//! What the checks add to a kernel's demands on the GPU, as the back end states them.

use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use hipsan_tests::hipsan_path;

/// Above this a gfx942 SIMD no longer holds eight waves.
const FULL_OCCUPANCY_VGPRS: u64 = 64;

fn assembly(kernel: &str, arch: &str) -> Result<String> {
    let source =
        Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("../benches/kernels/{kernel}.hip"));
    let mut command = Command::new(hipsan_path()?);
    command.args(["cc", "-O2", "--cuda-device-only", "-S", "-o", "-"]);
    let built = command
        .arg(format!("--offload-arch={arch}"))
        .arg(source)
        .output()?;
    ensure!(
        built.status.success(),
        "{}",
        String::from_utf8_lossy(&built.stderr)
    );
    Ok(String::from_utf8(built.stdout)?)
}

fn field(assembly: &str, name: &str) -> Result<u64> {
    let value = assembly
        .lines()
        .find_map(|line| line.trim().strip_prefix(name));
    Ok(value
        .with_context(|| format!("no {name}"))?
        .trim()
        .parse()?)
}

#[test]
fn a_simple_kernel_keeps_its_occupancy_and_needs_no_scratch() -> Result<()> {
    let saxpy = assembly("saxpy", "gfx942")?;
    assert!(saxpy.contains("__hipsan_check_pointer"));
    assert!(field(&saxpy, ".vgpr_count:")? <= FULL_OCCUPANCY_VGPRS);
    assert_eq!(field(&saxpy, ".private_segment_fixed_size:")?, 0);
    Ok(())
}

#[test]
fn checks_build_for_gpus_that_are_not_emulated() -> Result<()> {
    for arch in ["gfx906", "gfx950", "gfx1030", "gfx1201"] {
        assert!(
            assembly("reduction", arch)?.contains("__hipsan_check_pointer"),
            "{arch}"
        );
    }
    Ok(())
}
