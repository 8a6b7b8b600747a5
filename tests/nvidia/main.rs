//! What can be tested of the NVIDIA back end without a GPU. It needs the CUDA toolkit, so it runs
//! only under `./x test --all`.

mod assembly;
mod interception;
mod on_cpu;
mod ptx;

use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode, Output};

use anyhow::{Context, Result, ensure};
use libtest_mimic::{Arguments, Trial};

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

fn trial(name: String, test: impl FnOnce() -> Result<()> + Send + 'static) -> Trial {
    Trial::test(name, move || {
        test().map_err(|error| format!("{error:#}").into())
    })
}

/// A file that `./x` builds. They lie beside `gpu-check`.
fn built(name: &str) -> PathBuf {
    PathBuf::from(env!("CARGO_BIN_EXE_gpu-check")).with_file_name(name)
}

fn cuda_headers() -> Result<PathBuf> {
    let toolkit = succeed(Command::new(built("hipsan")).args(["setup", "--print-cuda-path"]))?;
    Ok(Path::new(String::from_utf8(toolkit.stdout)?.trim_end()).join("include"))
}

fn succeed(command: &mut Command) -> Result<Output> {
    let output = command.output();
    let output = output.with_context(|| format!("cannot run {command:?}"))?;
    let stderr = String::from_utf8_lossy(&output.stderr);
    ensure!(output.status.success(), "{command:?} failed:\n{stderr}");
    Ok(output)
}
