//! What the emulator cannot show of checked code, read from the compiler's output.

mod coherence;
mod every_gpu;
mod resources;
mod side_table;

use std::path::Path;
use std::process::Command;

use anyhow::Result;
use hipsan_tests::{hipsan, succeed};

/// The command that compiles the device's side of `source`.
fn compiler(source: &str, arch: &str) -> Result<Command> {
    let mut cc = hipsan()?;
    cc.args(["cc", "-O2", "--cuda-device-only"])
        .arg(format!("--offload-arch={arch}"))
        .arg(Path::new(env!("CARGO_MANIFEST_DIR")).join(source));
    Ok(cc)
}

fn output_of(cc: &mut Command) -> Result<Vec<u8>> {
    let folder = tempfile::tempdir()?;
    let output = folder.path().join("output");
    succeed(cc.arg("-o").arg(&output))?;
    Ok(std::fs::read(output)?)
}

/// What the device's compilation gives with the flags of `stage`, with any binary parts garbled.
fn compile(source: &str, arch: &str, stage: &[&str]) -> Result<String> {
    let output = output_of(compiler(source, arch)?.args(stage))?;
    Ok(String::from_utf8_lossy(&output).into_owned())
}
