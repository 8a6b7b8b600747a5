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
    let mut command = Command::new(own_executable()?);
    match (device, variant) {
        (Device::Gpu, Variant::Checked) => {
            _ = command.args(["run", "--device=gpu", "--"]).arg(program)
        }
        (Device::Gpu, _) => command = Command::new(program),
        (Device::Emulator, _) => {
            command.args(["run", "--device=emulator", "--stats"]);
            command.arg(&figures);
            if variant != Variant::Checked {
                command.arg("--skip-kernel=*");
            }
            command.arg("--").arg(program);
        }
    }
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
    command.env("HIPSAN_BENCH_TIMES", &figures);
    let timed_run = |_| {
        fs::write(&figures, "")?;
        finish(&mut command)?;
        Ok(fs::read_to_string(&figures)?)
    };
    let runs: Vec<_> = (0..TIMED_RUNS).map(timed_run).collect::<Result<_>>()?;
    Ok(medians(&runs))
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

/// Each line of a run is the nanoseconds of one launch, and a symbol.
fn medians(runs: &[String]) -> Executions {
    let mut kernels = HashMap::<&str, Vec<Vec<u64>>>::new();
    for (index, run) in runs.iter().enumerate() {
        for (time, symbol) in run.lines().filter_map(|line| line.split_once(' ')) {
            let times = kernels
                .entry(symbol)
                .or_insert_with(|| vec![Vec::new(); runs.len()]);
            times[index].extend(time.parse::<u64>());
        }
    }
    let summarise = |(symbol, runs): (&str, Vec<Vec<u64>>)| {
        let timed = Execution::Timed {
            launches: median(runs.iter().map(|run| run.len() as u64))? as usize,
            median_ms: median(runs.iter().flatten().copied())? / 1e6,
            total_ms: median(runs.iter().map(|run| run.iter().sum()))? / 1e6,
        };
        Some((symbol.to_owned(), timed))
    };
    kernels.into_iter().filter_map(summarise).collect()
}

fn median(values: impl Iterator<Item = u64>) -> Option<f64> {
    let mut values = Vec::from_iter(values);
    values.sort_unstable();
    let count = values.len();
    Some((*values.get(count / 2)? as f64 + values[(count - 1) / 2] as f64) / 2.0)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_kernel_gets_its_own_medians() {
        let runs = [
            "9000000 a\n2000000 b\n1000000 a\n",
            "5000000 b\n3000000 a\n2000000 a\n",
            "4000000 a\n4000000 a\n3000000 b\n",
        ];
        let found = medians(&runs.map(str::to_owned));
        let timed = |launches, median_ms, total_ms| Execution::Timed {
            launches,
            median_ms,
            total_ms,
        };
        assert_eq!(
            [found["a"], found["b"]],
            [timed(2, 3.5, 8.0), timed(1, 3.0, 3.0)]
        );
    }
}
