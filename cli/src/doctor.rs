//! `hipsan doctor`: says what was found and what is missing.

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;

use crate::libraries::Library;
use crate::llvm::Llvm;
use crate::sdk::{Cuda, Rocm};
use crate::{arch, console, gpu};

pub(crate) fn run() -> ExitCode {
    let mut report = Report::default();
    match Llvm::find() {
        Ok(llvm) => {
            report.required("clang 22", llvm.clang());
            report.required("opt", llvm.opt());
            report.required("libLLVM", llvm.library());
        }
        Err(error) => report.required("clang 22", Err(error)),
    }
    match Rocm::find() {
        Ok(rocm) => {
            report.required("HIP headers", Ok(rocm.include()));
            report.required("HIP runtime", Ok(rocm.runtime()));
            report.required("device libraries", Ok(rocm.bitcode));
        }
        Err(error) => report.required("HIP SDK", Err(error)),
    }
    report.required("compiler plugin", Library::Plugin.find());
    report.required("hipsan runtime", Library::Runtime.find());
    report.required("emulator", Library::Emulator.find());
    amd_gpu();
    nvidia();

    if report.incomplete {
        ExitCode::from(crate::FAILURE)
    } else {
        ExitCode::SUCCESS
    }
}

#[derive(Default)]
struct Report {
    incomplete: bool,
}

impl Report {
    fn required(&mut self, what: &str, found: Result<PathBuf>) {
        match found {
            Ok(path) => line("ok", what, path.display()),
            Err(error) => {
                self.incomplete = true;
                line("MISSING", what, format_args!("{error:#}"));
            }
        }
    }
}

fn amd_gpu() {
    let archs = arch::list(&gpu::amd_architectures());
    if gpu::amd_is_usable() {
        line("ok", "AMD GPU", archs);
    } else if archs.is_empty() {
        let emulated = arch::EMULATED.join(", ");
        line(
            "none",
            "AMD GPU",
            format_args!("programs run on the emulator ({emulated})"),
        );
    } else {
        let advice = "/dev/kfd cannot be opened; join its group, or pass it to the container";
        line(
            "none",
            "AMD GPU",
            format_args!("{archs} is there, but {advice}"),
        );
    }
}

/// None of this is needed on a machine that checks only AMD code.
fn nvidia() {
    let toolkit = Cuda::find().map(|cuda| cuda.root);
    for (what, found) in [
        ("CUDA toolkit", toolkit),
        ("NVIDIA runtime", Library::CudaRuntime.find()),
    ] {
        match found {
            Ok(path) => line("ok", what, path.display()),
            Err(error) => line("optional", what, format_args!("{error:#}")),
        }
    }
    if gpu::nvidia_is_present() {
        line("ok", "NVIDIA GPU", arch::list(&gpu::nvidia_architectures()));
    } else {
        line(
            "none",
            "NVIDIA GPU",
            "programs can be built for one, but not run",
        );
    }
}

fn line(state: &str, what: &str, detail: impl std::fmt::Display) {
    // The exit status has the verdict, should stdout fail.
    let _ = console::print(format!("{state:<8} {what:<17} {detail}\n"));
}
