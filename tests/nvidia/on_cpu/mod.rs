//! Runs the test programs and benchmarks as they are built for NVIDIA, with their kernels on the CPU.
//!
//! All that hipsan adds is executed: the checks, device-lib and the runtime. LLVM's NVPTX back end,
//! ptxas, the driver, and the GPU's caches and warps are not.

mod retarget;

use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

use anyhow::{Context, Result, anyhow, ensure};
use hipsan_tests::{
    Benchmark, Program, Run, VERIFY_IR, Vendor, rotation, shortcuts, suits_shortcuts,
    with_time_limit,
};
use libtest_mimic::Trial;
use tempfile::TempDir;

use crate::{TESTS_DIR, built, compile_with_cuda, fresh_folder, succeed, trial};

const ARCH: &str = "sm_90";
/// Unoptimised code has the fewest passes of its own.
const LEVELS: [&str; 3] = ["-O2", "-O2", "-O0"];
const TIME_LIMIT: &str = "120s";

const LEFT_OUT: [&str; 6] = [
    // These need more of the driver. `interception.rs` tests the same.
    "fail/cuda/endless",
    "fail/cuda/launch-forms",
    "fail/cuda/refused-launches",
    // Their checks go in when they are linked.
    "fail/global/across-files",
    "pass/global/across-files",
    // It divides by zero, at which a CPU stops.
    "fail/undefined/arithmetic",
];

pub(crate) fn trials() -> Result<Vec<Trial>> {
    let mut trials = Vec::new();
    for program in Program::find_all(Path::new(TESTS_DIR))? {
        if !program.applies_to_hardware(ARCH) || LEFT_OUT.contains(&program.name.as_str()) {
            continue;
        }
        let Some(build) = program.builds(Vendor::Nvidia).pop() else {
            continue;
        };
        let level = rotation::one_of(&LEVELS, &program.name)?;
        let name = format!("on-cpu/{} {level}", program.name);
        trials.push(trial(name, move || {
            let executable = Executable::build(&program.source, level, build.flags)?;
            let run = executable.run(&[], &program.run_flags, &[])?;
            run.explain(program.verify(&run))
        }));
    }
    for benchmark in Benchmark::find_all()? {
        let name = format!("on-cpu/bench/{}", benchmark.name);
        trials.push(trial(name, move || computes_its_result(&benchmark)));
    }
    Ok(trials)
}

/// A kernel that is told no bounds calls device-lib at each access, and so saves and restores its values.
fn computes_its_result(benchmark: &Benchmark) -> Result<()> {
    let executable = Executable::build(&benchmark.source, "-O2", Vec::new())?;
    for layout in ["separate", "arena", "marked"] {
        let run = executable.run(&["small", "1", layout], &[], &[])?;
        run.explain(Benchmark::milliseconds(&benchmark.name, &run))?;
        run.explain(run.ensure_all_launches_checked())?;
    }
    let skip = ["--skip-kernel=*".to_owned()];
    let run = executable.run(&["small"], &skip, &["UNBOUND"])?;
    run.explain(Benchmark::milliseconds(&benchmark.name, &run))?;
    ensure!(run.summary()?.launches.checked == 0, "it was told bounds");
    Ok(())
}

/// A folder with a program and its kernels.
struct Executable(TempDir);

impl Executable {
    fn build(source: &Path, level: &str, mut flags: Vec<String>) -> Result<Self> {
        let folder = tempfile::tempdir()?;
        let path = |name| folder.path().join(name);
        if suits_shortcuts(&flags) {
            flags.extend(shortcuts(ARCH, level)?);
        }
        let compile = |more: &[&str], output| {
            let mut command = Command::new(built("hipsan"));
            command.current_dir(source.parent().context("a source has a folder")?);
            command.args(["cc", level, VERIFY_IR, &format!("--offload-arch={ARCH}")]);
            command.args(&flags).args(more).arg(source);
            succeed(command.arg("-o").arg(path(output)))
        };
        compile(&[], "program")?;
        compile(&["--cuda-device-only", "-S", "-emit-llvm"], "nvptx.ll")?;
        let code = fs::read_to_string(path("nvptx.ll"))?;
        fs::write(path("x86.ll"), retarget::to_x86(&code)?)?;

        let mut llc = Command::new("llc-22");
        llc.args(["-O0", "-mtriple=x86_64-linux-gnu", "-relocation-model=pic"]);
        succeed(llc.arg("-filetype=obj").arg(path("x86.ll")))?;
        let mut link = Command::new("c++");
        link.args(["-shared", "-Wl,-Bsymbolic,--no-undefined"]);
        link.arg(path("x86.o")).arg(support()?.join("threads.o"));
        succeed(link.arg("-o").arg(path("kernels.so")))?;
        Ok(Self(folder))
    }

    /// `flags` are those of `hipsan run`, and `switches` the variables of `cuda.cpp` to set.
    fn run(&self, arguments: &[&str], flags: &[String], switches: &[&str]) -> Result<Run> {
        let mut command = with_time_limit(TIME_LIMIT);
        command.arg(self.0.path().join("program")).args(arguments);
        command
            .env("LD_LIBRARY_PATH", support()?)
            .env("KERNELS", self.0.path().join("kernels.so"))
            .envs(switches.iter().map(|name| (name, "1")));
        Run::directly(&mut command, flags)
    }
}

/// A folder with `threads.o`, and with `cuda.cpp` under the names of CUDA's two libraries.
fn support() -> Result<&'static Path> {
    static FOLDER: LazyLock<Result<PathBuf>> = LazyLock::new(build_support);
    FOLDER.as_deref().map_err(|error| anyhow!("{error:#}"))
}

fn build_support() -> Result<PathBuf> {
    let folder = fresh_folder("cuda-on-cpu")?;
    let compile = |source: &str, flags: &[&str]| {
        let flags = [&["-O1", "-fPIC"], flags].concat();
        compile_with_cuda(&folder, &format!("on_cpu/{source}"), &flags)
    };
    compile("threads.cpp", &["-c"])?;
    // Programs ask for a version of each symbol, which is the library's name.
    let names = "-Wl,-soname=libcudart.so.12,--default-symver,-Bsymbolic";
    compile("cuda.cpp", &["-shared", names, "-o", "libcudart.so.12"])?;
    symlink("libcudart.so.12", folder.join("libcuda.so.1"))?;
    Ok(folder)
}
