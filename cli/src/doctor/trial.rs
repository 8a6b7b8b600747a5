//! Builds and runs a kernel with one known bug, since parts that are all there may still not fit.

use std::fs;
use std::process::{Command, Stdio};

use anyhow::{Context, Result, bail, ensure};
use hipsan_host::{Kind, Options, Record, outcome};

use crate::process;

const SOURCE: &str = include_str!("trial.hip");

/// Returns the device that it ran on.
pub(super) fn run() -> Result<String> {
    let folder = process::temporary_folder()?;
    let [source, report] = ["trial.hip", "trial.jsonl"].map(|name| folder.path().join(name));
    fs::write(&source, SOURCE).with_context(|| format!("cannot write {}", source.display()))?;
    let ran = Command::new(process::own_executable()?)
        .args("run --require-checked --error-exitcode=0 --json=trial.jsonl trial.hip".split(' '))
        .current_dir(&folder)
        .env_remove(Options::VARIABLE)
        .env_remove(outcome::RUN_DIR_VARIABLE)
        .stdin(Stdio::null())
        .output()?;
    let said = String::from_utf8_lossy(&ran.stderr);
    let cause = said
        .lines()
        .find(|line| line.contains("error") || line.contains("FAILURE"));
    ensure!(
        ran.status.success(),
        "a small program cannot be built and run: {}",
        cause.map_or(ran.status.to_string(), str::to_owned)
    );
    let saved = fs::read_to_string(report)?;
    let records = saved.lines().map(serde_json::from_str);
    match &records.collect::<Result<Vec<Record>, _>>()?[..] {
        [
            Record::Finding { finding, .. },
            Record::Summary { summary, .. },
        ] if finding.kind == Kind::HeapBufferOverflow => {
            Ok(format!("{}, {}", summary.device, summary.arch))
        }
        _ => bail!("a small program's one overflow was not reported as such:\n{said}"),
    }
}
