//! Checked code that finds no runtime, and so no tables, runs unchecked.

use std::path::Path;
use std::process::Command;

use anyhow::{Result, ensure};
use hipsan_tests::hipsan_path;

#[test]
fn checked_kernels_compute_and_allocate_without_the_runtime() -> Result<()> {
    let folder = tempfile::tempdir()?;
    let hipsan = |arguments: &[&str]| {
        let ran = Command::new(hipsan_path()?)
            .args(arguments)
            .current_dir(&folder)
            .output()?;
        let [stdout, stderr] = [ran.stdout, ran.stderr].map(String::from_utf8);
        let (stdout, stderr) = (stdout?, stderr?);
        ensure!(ran.status.success(), "{stderr}");
        Ok((stdout, stderr))
    };
    let source = Path::new(env!("CARGO_MANIFEST_DIR")).join("pass/shared/layouts.hip");
    hipsan(&[
        "cc",
        "--offload-arch=gfx942",
        "-O2",
        "-fhipsan-lds=heap",
        "-c",
        &source.display().to_string(),
        "-o",
        "checked.o",
    ])?;
    hipsan(&[
        "cc",
        "--offload-arch=gfx942",
        "-fno-hipsan",
        "checked.o",
        "-o",
        "program",
    ])?;
    // The runtime comes first in the list, and the emulator after it.
    let script = "LD_PRELOAD=${LD_PRELOAD#*:} ./program";
    let (stdout, stderr) = hipsan(&["run", "--device", "emulator", "--", "sh", "-c", script])?;
    assert_eq!(stdout, "ok\n");
    assert!(
        !stderr.contains("SUMMARY"),
        "the runtime was there: {stderr}"
    );
    Ok(())
}
