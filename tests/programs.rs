//! Builds each test program and benchmark kernel with `hipsan cc`, and runs it on the emulator.

use std::path::Path;
use std::process::ExitCode;
use std::{env, fs};

use anyhow::{Context, Result, ensure};
use hipsan_tests::{Benchmark, Build, Program, Run, VERIFY_IR, Vendor};
use hipsan_tests::{finish, hipsan, masked_report, shortcuts, succeed, trial};
use libtest_mimic::{Arguments, Trial};

/// Golden reports are compared at this level only.
const OPTIMISED: &str = "-O2";

const ARCH: &str = "gfx942";
/// These run only the programs in `SAMPLE`, whose reports must be the same there.
const OTHER_ARCHS: [&str; 2] = ["gfx90a", "gfx1100"];
const SAMPLE: [&str; 11] = [
    "fail/calls/backtraces",
    "fail/devheap/use-after-free",
    "fail/heap/access-forms",
    "fail/init/uses",
    "fail/race/unordered",
    "fail/shared/static-arrays",
    "fail/trap/assert",
    "pass/features/launches",
    "pass/init/atomics",
    "pass/init/copies",
    "pass/race/synchronised",
];

#[derive(Clone, Copy, PartialEq, Eq)]
struct Target {
    arch: &'static str,
    level: &'static str,
}

const MAIN: Target = Target {
    arch: ARCH,
    level: OPTIMISED,
};

fn main() -> Result<ExitCode> {
    let mut trials = Vec::new();
    let programs = Program::find_all(Path::new(env!("CARGO_MANIFEST_DIR")))?;
    for name in SAMPLE {
        let program = programs.iter().find(|program| program.name == name);
        let program = program.with_context(|| format!("there is no program {name}"))?;
        let build = &program.builds(Vendor::Amd)[0];
        trials
            .extend(OTHER_ARCHS.map(|arch| program_trial(program, build, Target { arch, ..MAIN })));
    }
    for program in &programs {
        for build in &program.builds(Vendor::Amd) {
            let targets = [OPTIMISED, "-O0"].map(|level| Target { level, ..MAIN });
            trials.extend(targets.map(|target| program_trial(program, build, target)));
        }
    }
    for benchmark in Benchmark::find_all()? {
        let name = format!("bench/{} {OPTIMISED}", benchmark.name);
        trials.push(trial(name, move || test_benchmark(&benchmark)));
    }
    Ok(libtest_mimic::run(&Arguments::from_args(), trials).exit_code())
}

fn program_trial(program: &Program, build: &Build, target: Target) -> Trial {
    let mut name = vec![program.name.as_str(), target.level];
    name.extend(build.variant.as_deref());
    name.extend((target.arch != ARCH).then_some(target.arch));
    let name = name.join(" ");
    let (program, build) = (program.clone(), build.clone());
    trial(name, move || test_program(&program, &build, target))
}

fn test_program(program: &Program, build: &Build, target: Target) -> Result<()> {
    let Program {
        source, run_flags, ..
    } = program;
    let run = build_and_run(source, target, &build.flags, run_flags, &[])?;
    run.explain(program.verify(&run))?;
    if !program.has_bugs() || target.level != OPTIMISED {
        return Ok(());
    }
    let report = masked_report(program, &run.stderr).replace(target.arch, ARCH);
    let golden_path = source.with_extension("stderr");
    if env::var_os("HIPSAN_BLESS").is_some_and(|value| value == "1") {
        // Variants are compared with the main build's report in the next run.
        if build.variant.is_none() && target == MAIN {
            fs::write(&golden_path, report)?;
        }
        return Ok(());
    }
    let golden = fs::read_to_string(&golden_path);
    let golden = golden.context("no golden report; `./x bless` writes it")?;
    ensure!(
        report == golden,
        "the report has changed; `./x bless` accepts it\n--- expected\n{golden}--- actual\n{report}"
    );
    Ok(())
}

fn test_benchmark(Benchmark { name, source }: &Benchmark) -> Result<()> {
    let run = build_and_run(source, MAIN, &[], &[], &["small", "1"])?;
    run.explain(Benchmark::milliseconds(name, &run))?;
    run.explain(run.ensure_all_launches_checked())
}

fn build_and_run(
    source: &Path,
    Target { arch, level }: Target,
    build_flags: &[String],
    run_flags: &[String],
    arguments: &[&str],
) -> Result<Run> {
    let scratch = tempfile::tempdir()?;
    let [executable, json] = ["program", "report.jsonl"].map(|name| scratch.path().join(name));
    // Working in the source's folder keeps the paths in reports short and the same everywhere.
    let folder = source.parent().context("a source has a folder")?;

    let mut cc = hipsan()?;
    cc.args(["cc", &format!("--offload-arch={arch}"), level, VERIFY_IR]);
    // Any other flag may change what the headers mean.
    if build_flags.iter().all(|flag| flag.starts_with("-fhipsan")) {
        cc.args(shortcuts(arch, level)?);
    }
    cc.args(build_flags).arg(source).arg("-o").arg(&executable);
    succeed(cc.current_dir(folder))?;

    let mut run = hipsan()?;
    run.args(["run", "--device", "emulator", "--json"])
        .arg(&json);
    run.args(run_flags)
        .arg("--")
        .arg(&executable)
        .args(arguments);
    Run::collect(&finish(run.current_dir(folder))?, &json)
}
