//! Runs a built program, and says what each of its kernels executed or how long it took.

use std::collections::HashMap;
use std::ffi::OsString;
use std::fs;
use std::path::Path;
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use hipsan_host::Options;
use serde::Deserialize;

use super::results::{Counts, Device, Execution, Variant};
use crate::child;
use crate::process::own_executable;

/// On a GPU the program runs this often, after one run to warm up.
const TIMED_RUNS: usize = 3;
/// How much of a failed program's output is shown.
const LAST_LINES: usize = 20;

/// By the kernel's symbol.
pub(super) type Executions = HashMap<String, Execution>;

pub(super) fn run(
    program: &Path,
    args: &[OsString],
    variant: Variant,
    device: Device,
) -> Result<Executions> {
    let figures = program.with_extension("figures");
    let mut command = match device {
        Device::Gpu => Command::new(program),
        Device::Emulator => {
            let mut command = Command::new(own_executable()?);
            command.args(["run", "--device=emulator", "--stats"]);
            command.arg(&figures);
            if variant != Variant::Checked {
                command.arg("--skip-kernel=*");
            }
            command.arg("--").arg(program);
            command
        }
    };
    command.args(args).env_remove(Options::VARIABLE);
    if variant == Variant::Asan {
        command.env("HSA_XNACK", "1");
        // HIP never frees its own memory, and ASan is not the first library on the emulator.
        command.env("ASAN_OPTIONS", "detect_leaks=0:verify_asan_link_order=0");
    }
    finish(&mut command)?;
    if device == Device::Emulator {
        return counts(&fs::read_to_string(&figures)?);
    }
    fs::write(&figures, "")?;
    command.env("HIPSAN_BENCH_TIMES", &figures);
    (0..TIMED_RUNS).try_for_each(|_| finish(&mut command))?;
    Ok(medians(&fs::read_to_string(&figures)?))
}

/// The figures of a run that failed, or that had a finding, would mean nothing.
fn finish(command: &mut Command) -> Result<()> {
    let errors = tempfile::NamedTempFile::new()?;
    command
        .stdin(Stdio::null())
        .stdout(Stdio::null())
        .stderr(errors.reopen()?);
    let status = child::run(command).context("cannot run it")?;
    let said = fs::read(&errors)?;
    let said = String::from_utf8_lossy(&said);
    let lines: Vec<_> = said.lines().collect();
    ensure!(
        status.success(),
        "{status}\n{}",
        lines[lines.len().saturating_sub(LAST_LINES)..].join("\n")
    );
    Ok(())
}

fn counts(lines: &str) -> Result<Executions> {
    #[derive(Deserialize)]
    struct Line {
        kernel: String,
        #[serde(flatten)]
        counts: Counts,
    }
    let parse = |line| {
        let Line { kernel, counts } = serde_json::from_str(line)?;
        Ok((kernel, Execution::Counted(counts)))
    };
    lines.lines().map(parse).collect()
}

/// Each line is a symbol and the nanoseconds of one launch.
fn medians(lines: &str) -> Executions {
    let mut times = HashMap::<&str, Vec<u64>>::new();
    for (symbol, time) in lines.lines().filter_map(|line| line.split_once(' ')) {
        times.entry(symbol).or_default().extend(time.parse::<u64>());
    }
    let summarise = |(symbol, mut times): (&str, Vec<u64>)| {
        times.sort_unstable();
        let launches = times.len();
        let middle = times.get(launches / 2)? + times[(launches - 1) / 2];
        let median_ms = middle as f64 / 2e6;
        let timed = Execution::Timed {
            launches,
            median_ms,
        };
        Some((symbol.to_owned(), timed))
    };
    times.into_iter().filter_map(summarise).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_kernel_gets_its_own_median() {
        let found = medians("a 9000000\nb 2000000\na 1000000\nb 5000000\na 3000000\n");
        let timed = |launches, median_ms| Execution::Timed {
            launches,
            median_ms,
        };
        assert_eq!([found["a"], found["b"]], [timed(3, 3.0), timed(2, 3.5)]);
    }
}
