//! What can be tested of the NVIDIA back end without a GPU. It needs the CUDA toolkit, so it runs
//! only under `./x test --all`.

mod assembly;
mod interception;
mod on_cpu;
mod ptx;

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode, Output};

use anyhow::{Context, Result, ensure};
use hipsan_tests::trial;
use libtest_mimic::Arguments;

const TESTS_DIR: &str = env!("CARGO_MANIFEST_DIR");

fn main() -> Result<ExitCode> {
    let mut trials = Vec::new();
    if hipsan_tests::is_thorough() {
        trials.extend(interception::trials());
        trials.extend(ptx::trials());
        trials.extend(assembly::trials()?);
        trials.extend(on_cpu::trials()?);
    }
    Ok(libtest_mimic::run(&Arguments::from_args(), trials).exit_code())
}

/// A file that `./x` builds. They lie beside `gpu-check`.
fn built(name: &str) -> PathBuf {
    PathBuf::from(env!("CARGO_BIN_EXE_gpu-check")).with_file_name(name)
}

fn fresh_folder(name: &str) -> Result<PathBuf> {
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join(name);
    if folder.exists() {
        fs::remove_dir_all(&folder)?;
    }
    fs::create_dir_all(&folder)?;
    Ok(folder)
}

/// Compiles a C++ file of these tests in `folder`, against the toolkit's own headers.
fn compile_with_cuda(folder: &Path, source: &str, flags: &[&str]) -> Result<Output> {
    let toolkit = succeed(Command::new(built("hipsan")).args(["setup", "--print-cuda-path"]))?;
    let headers = Path::new(String::from_utf8(toolkit.stdout)?.trim_end()).join("include");
    let mut command = Command::new("c++");
    command.current_dir(folder);
    command.args(["-std=c++17", "-g", "-I.", "-I"]).arg(headers);
    command.arg(Path::new(TESTS_DIR).join("nvidia").join(source));
    succeed(command.args(flags))
}

fn succeed(command: &mut Command) -> Result<Output> {
    let output = command.output();
    let output = output.with_context(|| format!("cannot run {command:?}"))?;
    let stderr = String::from_utf8_lossy(&output.stderr);
    ensure!(output.status.success(), "{command:?} failed:\n{stderr}");
    Ok(output)
}
