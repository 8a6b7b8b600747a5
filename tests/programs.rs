//! Builds each test program and benchmark kernel with `hipsan cc`, and runs it on the emulator.

use std::path::Path;
use std::process::{Command, ExitCode, Output, Stdio};
use std::{env, fs};

use anyhow::{Context, Result, ensure};
use hipsan_tests::{Build, Program, Run, Vendor, hipsan_path, masked_report};
use libtest_mimic::{Arguments, Trial};

const TESTS_DIR: &str = env!("CARGO_MANIFEST_DIR");
/// Golden reports are compared at this level only.
const OPTIMISED: &str = "-O2";
/// Turns a hang into a failure. It is no target for speed.
const TIME_LIMIT: &str = "300s";
/// What `timeout` exits with when the limit has passed.
const TIMED_OUT: i32 = 124;

const ARCH: &str = "gfx942";
/// These run only the programs in `SAMPLE`, whose reports must be the same there.
const OTHER_ARCHS: [&str; 2] = ["gfx90a", "gfx1100"];
const SAMPLE: [&str; 10] = [
    "fail/calls/backtraces",
    "fail/devheap/use-after-free",
    "fail/heap/access-forms",
    "fail/init/uses",
    "fail/race/unordered",
    "fail/shared/static-arrays",
    "fail/trap/assert",
    "pass/features/launches",
    "pass/init/copies",
    "pass/race/synchronised",
];

fn main() -> Result<ExitCode> {
    let mut trials = Vec::new();
    let programs = Program::find_all(Path::new(TESTS_DIR))?;
    for name in SAMPLE {
        let program = programs.iter().find(|program| program.name == name);
        let program = program.with_context(|| format!("there is no program {name}"))?;
        for arch in OTHER_ARCHS {
            let (program, build) = (program.clone(), program.builds(Vendor::Amd).remove(0));
            trials.push(trial(format!("{name} {OPTIMISED} {arch}"), move || {
                test_program(&program, &build, arch, OPTIMISED)
            }));
        }
    }
    for program in programs {
        for build in program.builds(Vendor::Amd) {
            for level in [OPTIMISED, "-O0"] {
                let variant = build
                    .variant
                    .as_ref()
                    .map(|flags| format!(" {flags}"))
                    .unwrap_or_default();
                let (program, build) = (program.clone(), build.clone());
                let name = format!("{} {level}{variant}", program.name);
                trials.push(trial(name, move || {
                    test_program(&program, &build, ARCH, level)
                }));
            }
        }
    }
    for entry in fs::read_dir(
        Path::new(TESTS_DIR)
            .with_file_name("benches")
            .join("kernels"),
    )? {
        let source = entry?.path();
        if let Some(name) = source
            .file_name()
            .and_then(|name| name.to_str()?.strip_suffix(".hip"))
        {
            let name = name.to_owned();
            trials.push(trial(format!("bench/{name} {OPTIMISED}"), move || {
                test_benchmark(&name, &source)
            }));
        }
    }
    Ok(libtest_mimic::run(&Arguments::from_args(), trials).exit_code())
}

fn trial(name: String, test: impl FnOnce() -> Result<()> + Send + 'static) -> Trial {
    Trial::test(name, move || {
        test().map_err(|error| format!("{error:#}").into())
    })
}

fn test_program(program: &Program, build: &Build, arch: &str, level: &str) -> Result<()> {
    let run = build_and_run(
        &program.source,
        arch,
        level,
        &build.flags,
        &program.run_flags,
        &[],
    )?;
    with_output(&run, program.verify(&run))?;
    if !program.has_bugs() || level != OPTIMISED {
        return Ok(());
    }
    let report = masked_report(program, &run.stderr).replace(arch, ARCH);
    let golden_path = program.source.with_extension("stderr");
    if env::var_os("HIPSAN_BLESS").is_some_and(|value| value == "1") {
        // Variants are compared with the main build's report in the next run.
        if build.variant.is_none() && arch == ARCH {
            fs::write(&golden_path, report)?;
        }
        return Ok(());
    }
    let golden =
        fs::read_to_string(&golden_path).context("no golden report; HIPSAN_BLESS=1 writes it")?;
    ensure!(
        report == golden,
        "the report has changed; HIPSAN_BLESS=1 accepts it\n--- expected\n{golden}--- actual\n{report}"
    );
    Ok(())
}

/// The kernels are correct programs, so they double as a test for false reports.
fn test_benchmark(name: &str, source: &Path) -> Result<()> {
    let run = build_and_run(source, ARCH, OPTIMISED, &[], &[], &["small", "1"])?;
    let verify = || {
        ensure!(run.status == Some(0), "exit status {:?}", run.status);
        let time = run
            .stdout
            .strip_prefix(name)
            .and_then(|rest| rest.trim().parse::<f64>().ok());
        ensure!(time.is_some(), "expected one line `{name} MILLISECONDS`");
        run.ensure_all_launches_checked()
    };
    with_output(&run, verify())
}

fn with_output(run: &Run, verdict: Result<()>) -> Result<()> {
    verdict.map_err(|error| {
        anyhow::anyhow!(
            "{error:#}\n--- stdout\n{}--- stderr\n{}",
            run.stdout,
            run.stderr
        )
    })
}

fn build_and_run(
    source: &Path,
    arch: &str,
    level: &str,
    build_flags: &[String],
    run_flags: &[String],
    arguments: &[&str],
) -> Result<Run> {
    let scratch = tempfile::tempdir()?;
    let (executable, json) = (
        scratch.path().join("program"),
        scratch.path().join("report.jsonl"),
    );
    // Working in the source's folder keeps the paths in reports short and the same everywhere.
    let folder = source.parent().context("a source has a folder")?;

    let mut build = hipsan(folder)?;
    build
        .args(["cc", &format!("--offload-arch={arch}"), level])
        .args(build_flags)
        .arg(source)
        .arg("-o")
        .arg(&executable);
    let built = finish(build)?;
    ensure!(
        built.status.success(),
        "the build failed:\n{}",
        String::from_utf8_lossy(&built.stderr)
    );

    let mut run = hipsan(folder)?;
    run.args(["run", "--device", "emulator", "--json"])
        .arg(&json)
        .args(run_flags);
    run.arg("--").arg(&executable).args(arguments);
    Run::collect(&finish(run)?, &json)
}

fn hipsan(folder: &Path) -> Result<Command> {
    let mut command = Command::new("timeout");
    command
        .args(["--kill-after=5s", TIME_LIMIT])
        .arg(hipsan_path()?);
    command
        .current_dir(folder)
        .stdin(Stdio::null())
        .env_remove("HIPSAN_OPTIONS");
    Ok(command)
}

fn finish(mut command: Command) -> Result<Output> {
    let output = command
        .output()
        .with_context(|| format!("cannot run {command:?}"))?;
    ensure!(
        output.status.code() != Some(TIMED_OUT),
        "no end after {TIME_LIMIT}: {command:?}"
    );
    Ok(output)
}
