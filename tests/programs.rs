//! Builds each test program and benchmark kernel with `hipsan cc`, and runs it on the emulator.

use std::path::Path;
use std::process::ExitCode;
use std::{env, fs};

use anyhow::{Context, Result, ensure};
use hipsan_tests::rotation::{MAIN, Rotation, Target};
use hipsan_tests::{Benchmark, Build, Program, Run, VERIFY_IR, Vendor};
use hipsan_tests::{finish, hipsan, masked_report, shortcuts, succeed, suits_shortcuts, trial};
use libtest_mimic::{Arguments, Trial};
use tempfile::TempDir;

const EXECUTABLE: &str = "program";
/// Among a build's flags it replaces the GPU, which is then chosen when the program runs.
const FOR_SPIRV: &str = "--offload-arch=amdgcnspirv";

fn main() -> Result<ExitCode> {
    let rotation = match is_blessing() {
        true => Rotation::Everything(vec![MAIN.arch]),
        false => Rotation::from_env()?,
    };
    let mut trials = Vec::new();
    for program in &Program::find_all(Path::new(env!("CARGO_MANIFEST_DIR")))? {
        for build in &program.builds(Vendor::Amd) {
            let name = program.name.clone() + build.variant.as_deref().unwrap_or("");
            for target in rotation.targets(&name, &program.excluded) {
                trials.push(program_trial(program, build, target));
            }
        }
    }
    for benchmark in Benchmark::with_openmp()? {
        for target in rotation.targets(&benchmark.name, &[]) {
            if target.level == MAIN.level {
                let name = format!("bench/{} {} {}", benchmark.name, target.level, target.arch);
                let benchmark = benchmark.clone();
                trials.push(trial(name, move || test_benchmark(&benchmark, target)));
            }
        }
    }
    Ok(libtest_mimic::run(&Arguments::from_args(), trials).exit_code())
}

fn is_blessing() -> bool {
    env::var_os("HIPSAN_BLESS").is_some_and(|value| value == "1")
}

fn program_trial(program: &Program, build: &Build, target: Target) -> Trial {
    let mut name = vec![program.name.as_str(), target.level];
    name.extend(build.variant.as_deref());
    name.push(target.arch.name());
    let name = name.join(" ");
    let (program, build) = (program.clone(), build.clone());
    trial(name, move || test_program(&program, &build, target))
}

fn test_program(program: &Program, build: &Build, target: Target) -> Result<()> {
    let Program {
        source, run_flags, ..
    } = program;
    let (mut build_flags, mut run_flags) = (build.flags.clone(), run_flags.clone());
    if env::var_os("HIPSAN_TEST_SPIRV").is_some() {
        build_flags.push(FOR_SPIRV.to_owned());
    }
    if build_flags.iter().any(|flag| flag == FOR_SPIRV) {
        run_flags.push(format!("--arch={}", target.arch));
    }
    let built = compile(source, target, &build_flags)?;
    run_flags.extend(
        scoreboard(target)
            .into_iter()
            .filter(|_| !program.has_bugs()),
    );
    let run = execute(source, &built, &run_flags, &[])?;
    run.explain(program.verify(&run))?;
    // Unoptimised code has other frames.
    if !program.has_bugs() || target.level != MAIN.level || program.excluded.contains(&MAIN) {
        return Ok(());
    }
    let report = masked_report(program, &run.stderr).replace(target.arch.name(), MAIN.arch.name());
    let golden_path = source.with_extension("stderr");
    if is_blessing() {
        // Variants are compared with the main build's report in the next run.
        if build.variant.is_none() && target == MAIN {
            fs::write(&golden_path, report)?;
        }
        return Ok(());
    }
    let golden = fs::read_to_string(&golden_path);
    let golden = golden.context("no golden report; `./x bless` writes it")?;
    // Such a report counts waves. The header's findings have been checked all the same.
    if target.arch.wave_size() != MAIN.arch.wave_size() && golden.contains(" wave") {
        return Ok(());
    }
    ensure!(
        report == golden,
        "the report has changed; `./x bless` accepts it\n--- expected\n{golden}--- actual\n{report}"
    );
    Ok(())
}

fn test_benchmark(
    Benchmark {
        name,
        source,
        flags,
    }: &Benchmark,
    target: Target,
) -> Result<()> {
    let built = compile(
        source,
        target,
        &Vec::from_iter(flags.iter().map(|&it| it.to_owned())),
    )?;
    // With a mark on each buffer, the bounds are as tight as they can be in either layout.
    for layout in ["separate", "marked"] {
        let run = execute(source, &built, &scoreboard(target), &["small", "1", layout])?;
        run.explain(Benchmark::milliseconds(name, &run))?;
        run.explain(run.ensure_all_launches_checked())?;
    }
    Ok(())
}

/// Compiled code never lacks a wait, so all of it tests the scoreboard. One run of each program goes without.
fn scoreboard(target: Target) -> Vec<String> {
    Vec::from_iter(
        (target.arch != MAIN.arch || target.level != MAIN.level).then(|| "--check=sync".to_owned()),
    )
}

/// Working there keeps the paths in reports short and the same everywhere.
fn folder_of(source: &Path) -> Result<&Path> {
    source.parent().context("a source has a folder")
}

/// Returns the folder that holds the `EXECUTABLE`.
fn compile(
    source: &Path,
    Target { arch, level }: Target,
    build_flags: &[String],
) -> Result<TempDir> {
    let built = tempfile::tempdir()?;
    let executable = built.path().join(EXECUTABLE);
    let mut cc = hipsan()?;
    cc.args(["cc", level, VERIFY_IR]);
    if !build_flags.iter().any(|flag| flag == FOR_SPIRV) {
        cc.arg(format!("--offload-arch={arch}"));
    }
    if suits_shortcuts(build_flags) {
        cc.args(shortcuts(arch.name(), level)?);
    }
    cc.args(build_flags).arg(source).arg("-o").arg(&executable);
    succeed(cc.current_dir(folder_of(source)?))?;
    Ok(built)
}

fn execute(
    source: &Path,
    built: &TempDir,
    run_flags: &[String],
    arguments: &[&str],
) -> Result<Run> {
    let executable = built.path().join(EXECUTABLE);
    let reports = tempfile::tempdir()?;
    let json = reports.path().join("report.jsonl");
    let mut run = hipsan()?;
    run.args(["run", "--device", "emulator", "--json"])
        .arg(&json);
    run.args(run_flags)
        .arg("--")
        .arg(&executable)
        .args(arguments);
    Run::collect(&finish(run.current_dir(folder_of(source)?))?, &json)
}
