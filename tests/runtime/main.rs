//! The runtime in programs that the headers of `fail/` and `pass/` cannot describe: those with
//! several processes or devices, with code that is loaded or compiled late, under stress, and with
//! the quirks of real hardware.
//!
//! Each program in `programs/` is built once, and its first argument chooses a scenario.

mod answers;
mod binaries;
mod forks;
mod hardware;
mod labels;
mod loading;
mod memory;
mod order;
mod processes;
mod refusals;
mod stress;
mod waits;

use std::path::{Path, PathBuf};
use std::process::{Command, Output, Stdio};
use std::{env, fs};

use hipsan_host::{Finding, Frame, Kind};
use hipsan_tests::{Run, hipsan_path, is_thorough};

const PROGRAMS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/runtime/programs");

/// The time limit turns a hang into a failure. It is no target for speed.
fn hipsan() -> Command {
    let mut command = Command::new("timeout");
    command
        .args(["--kill-after=5s", "600s"])
        .arg(hipsan_path().unwrap())
        .current_dir(PROGRAMS)
        .stdin(Stdio::null())
        .env_remove("HIPSAN_OPTIONS");
    command
}

/// `arguments` are for `hipsan cc`, which runs in `programs/`.
fn build(output: &str, arguments: &[&str]) -> PathBuf {
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join("runtime");
    fs::create_dir_all(&folder).unwrap();
    let mut cc = hipsan();
    cc.args(["cc", "--offload-arch=gfx942", "-O2"])
        .args(arguments);
    let Output { status, stderr, .. } = cc.arg("-o").arg(folder.join(output)).output().unwrap();
    assert!(status.success(), "{}", String::from_utf8_lossy(&stderr));
    folder.join(output)
}

/// The program finds the path of its report in `REPORT`.
fn run(options: &[&str], program: &Path, arguments: &[&str]) -> Run {
    let folder = tempfile::tempdir().unwrap();
    let json = folder.path().join("report.jsonl");
    let mut command = hipsan();
    command
        .args(["run", "--device", "emulator", "--json"])
        .arg(&json);
    command.args(options).arg("--").arg(program).args(arguments);
    let run = Run::collect(&command.env("REPORT", &json).output().unwrap(), &json).unwrap();
    let start: Vec<_> = run.stderr.lines().take(100).collect();
    // Shown if the test fails.
    println!("{}--- stderr\n{}", run.stdout, start.join("\n"));
    run
}

/// Each finding's kind and the size of its object.
fn found(run: &Run) -> Vec<(Kind, u64)> {
    let size = |finding: &Finding| finding.object.as_ref().map_or(0, |object| object.size);
    let findings = run.findings.iter();
    findings.map(|it| (it.kind, size(it))).collect()
}

fn launches(run: &Run) -> (u64, u64) {
    let launches = run.summary().unwrap().launches;
    (launches.checked, launches.unchecked)
}

fn function(stack: &[Frame]) -> &str {
    stack[0].function.as_deref().unwrap()
}

fn assert_clean(run: &Run) {
    assert_eq!((run.status, run.stdout.as_str()), (Some(0), "ok\n"));
    assert_eq!(found(run), []);
}
