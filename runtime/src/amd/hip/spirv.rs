//! Has the `hipsan` command compile a bundle's SPIR-V for the devices, before HIP sees it.

use std::io::{Seek, Write};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, bail};
use hipsan_host::{Target, fatbin};

use crate::amd::{binaries, targets};
use crate::os::loader::hipsan_command;

/// A bundle of machine code, or why there is none. `None` if the image is for HIP to load as it is.
pub(super) fn lower(image: &[u8]) -> Option<Result<Vec<u8>>> {
    let built_for = fatbin::targets_of_bundles(image).next()?;
    let (spirv, others): (Vec<_>, Vec<_>) = built_for.iter().partition(|it| it.is_spirv());
    let devices = spirv.first().map(|_| targets::expected_devices())?;
    let is_served = |device| others.iter().any(|it| it.runs_on(device));
    let start = image.as_ptr() as u64;
    let is_of_rocm = || binaries::rocm_library_with(|file| file.holds(&(start..start))).is_some();
    // Before HSA starts, only the command can tell a real GPU. That is too dear for the hundreds of
    // bundles of a library of ROCm's, which has code for each GPU that it supports.
    let has_code = match devices.is_empty() {
        true => is_of_rocm(),
        false => devices.iter().all(is_served),
    };
    (!has_code).then(|| compile(image, &devices))
}

fn compile(image: &[u8], devices: &[Target]) -> Result<Vec<u8>> {
    let mut input = tempfile::tempfile()?;
    input.write_all(image)?;
    input.rewind()?;
    let hipsan = hipsan_command();
    let mut command = Command::new(&hipsan);
    command
        .arg("lower-spirv")
        .args(devices.iter().map(Target::to_string));
    let output = command
        .env_remove("LD_PRELOAD")
        .stdin(Stdio::from(input))
        .output();
    let output =
        output.with_context(|| format!("cannot run {}; set HIPSAN_COMMAND", hipsan.display()))?;
    if !output.status.success() {
        let said = String::from_utf8_lossy(&output.stderr);
        bail!("{}", said.trim_start_matches("hipsan: error: ").trim_end());
    }
    Ok(output.stdout)
}
