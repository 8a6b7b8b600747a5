//! `hipsan doctor`: says what was found and what is missing, and tries it out.

mod trial;

use std::fmt::Display;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;

use crate::host_runtimes::{CompilerRt, OpenMp};
use crate::libraries::Library;
use crate::llvm::Llvm;
use crate::offload::Offload;
use crate::sdk::{Cuda, Rocm};
use crate::{arch, console, gpu};

pub(crate) fn run() -> Result<ExitCode> {
    let mut report = Report::default();
    match Llvm::find() {
        Ok(llvm) => {
            report.required("clang 22", llvm.clang());
            report.required("opt", llvm.opt());
            report.required("libLLVM", llvm.library());
            report.optional("compiler-rt", CompilerRt::find(&llvm).map(|it| it.builtins));
            report.optional("OpenMP", OpenMp::find(&llvm).map(|it| it.library()));
            report.optional("OpenMP offload", Offload::find(&llvm).map(|it| it.device));
        }
        Err(error) => report.required("clang 22", Err(error)),
    }
    match Rocm::find() {
        Ok(rocm) => {
            report.required("HIP headers", Ok(rocm.include()));
            report.required("HIP runtime", Ok(rocm.runtime()));
            report.required("device libraries", Ok(rocm.bitcode));
            if let Some(why) = rocm.why_other_bitcode {
                report.line("", "", format_args!("These stand in: {why}"));
            }
        }
        Err(error) => report.required("HIP SDK", Err(error)),
    }
    report.optional("math libraries", Rocm::find().and_then(|it| it.rocblas()));
    report.required("compiler plugin", Library::Plugin.find());
    report.required("hipsan runtime", Library::Runtime.find());
    report.required("emulator", Library::Emulator.find());
    report.amd_gpu();
    report.optional("CUDA toolkit", Cuda::find().map(|cuda| cuda.root));
    report.optional("NVIDIA runtime", Library::CudaRuntime.find());
    report.nvidia_gpu();
    if !report.incomplete {
        report.trial();
    }

    console::print(report.text)?;
    Ok(if report.incomplete {
        ExitCode::from(crate::FAILURE)
    } else {
        ExitCode::SUCCESS
    })
}

#[derive(Default)]
struct Report {
    text: String,
    incomplete: bool,
}

impl Report {
    fn required(&mut self, what: &str, found: Result<PathBuf>) {
        self.incomplete |= found.is_err();
        self.part(what, found, "MISSING");
    }

    /// Not needed by every build.
    fn optional(&mut self, what: &str, found: Result<PathBuf>) {
        self.part(what, found, "optional");
    }

    fn part(&mut self, what: &str, found: Result<PathBuf>, state_if_absent: &str) {
        match found {
            Ok(path) => self.line("ok", what, path.display()),
            Err(error) => self.line(state_if_absent, what, format_args!("{error:#}")),
        }
    }

    fn trial(&mut self) {
        let (state, detail) = match trial::run() {
            Ok(device) => ("ok", format!("built, run and its bug found ({device})")),
            Err(error) => {
                self.incomplete = true;
                ("FAILED", format!("{error:#}"))
            }
        };
        self.line(state, "trial kernel", detail);
    }

    fn amd_gpu(&mut self) {
        let [usable, present] = [gpu::usable_amd_architectures(), gpu::amd_architectures()]
            .map(|archs| arch::list(&archs));
        let (state, detail) = if !usable.is_empty() {
            ("ok", usable)
        } else if present.is_empty() {
            let emulated = arch::list_emulated(|_| true);
            ("none", format!("programs run on the emulator ({emulated})"))
        } else if gpu::amd_device_opens() {
            let advice = "check HSA_OVERRIDE_GFX_VERSION and ROCR_VISIBLE_DEVICES";
            (
                "none",
                format!("{present} is there, but HSA does not offer it; {advice}"),
            )
        } else {
            let advice = "/dev/kfd cannot be opened; join its group, or pass it to the container";
            ("none", format!("{present} is there, but {advice}"))
        };
        self.line(state, "AMD GPU", detail);
    }

    fn nvidia_gpu(&mut self) {
        let (state, detail) = if gpu::nvidia_is_present() {
            ("ok", arch::list(&gpu::nvidia_architectures()))
        } else {
            ("none", "programs can be built for one, but not run".into())
        };
        self.line(state, "NVIDIA GPU", detail);
    }

    fn line(&mut self, state: &str, what: &str, detail: impl Display) {
        self.text += &format!("{state:<8} {what:<17} {detail}\n");
    }
}
