//! Times the device's compilation with and without checks.
//!
//! One build after the other can be off by a half on a shared machine. Two that take turns on one core
//! are slowed alike, and agree within a few percent.

use std::fs;
use std::path::Path;
use std::process::Command;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::thread;

use anyhow::{Context, Result, anyhow};
use hipsan_tests::{Benchmark, hipsan_path, succeed};

/// Checked over plain. `None` for OpenMP, whose device code is only compiled when the program is linked.
pub(crate) fn ratio(benchmark: &Benchmark, arch: &str) -> Result<Option<f64>> {
    if benchmark.flags.contains(&"-fopenmp") {
        return Ok(None);
    }
    let folder = tempfile::tempdir()?;
    let core = first_core()?;
    let unfinished = AtomicUsize::new(2);
    let time = |flag| {
        let build = || microseconds(benchmark, arch, flag, &core, folder.path());
        let first = build();
        unfinished.fetch_sub(1, Relaxed);
        // The slower build would gain from having the core's caches to itself.
        while first.is_ok() && unfinished.load(Relaxed) > 0 {
            build()?;
        }
        first
    };
    thread::scope(|scope| {
        let plain = scope.spawn(|| time("-fno-hipsan"));
        let checked = time("-fhipsan")?;
        let plain = plain
            .join()
            .map_err(|_| anyhow!("the plain build panicked"))??;
        Ok(Some(checked / plain))
    })
}

/// Of those that this process may use.
fn first_core() -> Result<String> {
    let status = fs::read_to_string("/proc/self/status")?;
    let (_, list) = (status.split_once("Cpus_allowed_list:")).context("no cores are listed")?;
    Ok(list
        .trim_start()
        .chars()
        .take_while(char::is_ascii_digit)
        .collect())
}

/// The processor time of clang's jobs.
fn microseconds(
    benchmark: &Benchmark,
    arch: &str,
    flag: &str,
    core: &str,
    folder: &Path,
) -> Result<f64> {
    let report = folder.join(format!("jobs{flag}"));
    let mut build = Command::new("taskset");
    build.args(["--cpu-list", core]).arg(hipsan_path()?);
    build
        .args(["cc", "-O2", "-c", "--cuda-device-only", flag])
        .args(benchmark.flags);
    build.arg(format!("--offload-arch={arch}"));
    build.arg(format!("-fproc-stat-report={}", report.display()));
    succeed(
        build
            .arg("-o")
            .arg(report.with_extension("o"))
            .arg(&benchmark.source),
    )?;
    // Each line ends in a job's total time, its user time and its memory.
    let total = |job: &str| {
        Ok(job
            .rsplit(',')
            .nth(2)
            .context("a job has no time")?
            .parse::<f64>()?)
    };
    fs::read_to_string(report)?.lines().map(total).sum()
}
