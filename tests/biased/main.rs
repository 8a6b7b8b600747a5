//! Biased pointers and strides between allocations give no report and change no result, wherever
//! the allocations lie. `HIPSAN_SEED` chooses other sizes and biases.

use std::process::Command;

use anyhow::{Result, ensure};
use hipsan_tests::{VERIFY_IR, hipsan_path};

fn check(arch: &str, level: &str) -> Result<()> {
    let seed = std::env::var("HIPSAN_SEED").unwrap_or("1".to_owned());
    let folder = tempfile::tempdir()?;
    let program = folder.path().join("idioms");
    let built = Command::new(hipsan_path()?)
        .args(["cc", &format!("--offload-arch={arch}"), level])
        .args(VERIFY_IR.split(' '))
        .args([
            concat!(env!("CARGO_MANIFEST_DIR"), "/biased/idioms.hip"),
            "-o",
        ])
        .arg(&program)
        .output()?;
    ensure!(
        built.status.success(),
        "{}",
        String::from_utf8_lossy(&built.stderr)
    );
    for layout in ["apart", "packed"] {
        let ran = Command::new(hipsan_path()?)
            .args(["run", "--device", "emulator", "--require-checked", "--"])
            .arg(&program)
            .arg(&seed)
            .env("HIPSAN_EMULATOR_LAYOUT", layout)
            .output()?;
        let said = String::from_utf8_lossy(&ran.stderr);
        assert_eq!(ran.status.code(), Some(0), "{layout}, seed {seed}: {said}");
        assert_eq!(ran.stdout, b"ok\n", "{layout}, seed {seed}");
    }
    Ok(())
}

#[test]
fn correct_kernels_are_left_alone_when_optimised() -> Result<()> {
    check("gfx942", "-O2")
}

#[test]
fn correct_kernels_are_left_alone_without_optimisation() -> Result<()> {
    check("gfx1100", "-O0")
}
