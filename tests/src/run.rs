//! What one run of a checked program left behind.

use std::path::Path;
use std::process::{Command, Output};
use std::{fs, io};

use anyhow::{Context, Result, anyhow, bail, ensure};
use hipsan_host::{Finding, Record, Summary};

#[derive(Clone, Debug)]
pub struct Run {
    /// `None` if a signal ended it.
    pub status: Option<i32>,
    pub stdout: String,
    pub stderr: String,
    pub findings: Vec<Finding>,
    pub summaries: Vec<Summary>,
}

impl Run {
    /// Runs a program that is linked with the runtime, with these flags of `hipsan run`.
    pub fn directly(command: &mut Command, flags: &[String]) -> Result<Self> {
        let scratch = tempfile::tempdir()?;
        let json = scratch.path().join("report.jsonl");
        let json_flag = format!("--json={}", json.display());
        let flags = flags.iter().chain([&json_flag]).map(String::as_str);
        command.env(hipsan_host::Options::VARIABLE, shlex::try_join(flags)?);
        Self::collect(&crate::finish(command)?, &json)
    }

    /// Takes a finished process and the file that `--json` named.
    pub fn collect(output: &Output, json: &Path) -> Result<Self> {
        let mut run = Self {
            status: output.status.code(),
            stdout: String::from_utf8_lossy(&output.stdout).into_owned(),
            stderr: String::from_utf8_lossy(&output.stderr).into_owned(),
            findings: Vec::new(),
            summaries: Vec::new(),
        };
        // A run that failed early has no file, and its stderr says why.
        let records = match fs::read_to_string(json) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => String::new(),
            other => other?,
        };
        for line in records.lines() {
            match serde_json::from_str(line).with_context(|| format!("bad JSON record: {line}"))? {
                Record::Finding { finding, .. } => run.findings.push(*finding),
                Record::Summary { summary, .. } => run.summaries.push(summary),
            }
        }
        Ok(run)
    }

    /// Adds all that the program printed to a complaint about it.
    pub fn explain<T>(&self, verdict: Result<T>) -> Result<T> {
        let Self { stdout, stderr, .. } = self;
        verdict.map_err(|error| anyhow!("{error:#}\n--- stdout\n{stdout}--- stderr\n{stderr}"))
    }

    pub fn summary(&self) -> Result<&Summary> {
        match self.summaries.as_slice() {
            [summary] => Ok(summary),
            all => bail!(
                "{} summary records, expected one (exit status {:?})",
                all.len(),
                self.status
            ),
        }
    }

    pub fn ensure_all_launches_checked(&self) -> Result<()> {
        let launches = self.summary()?.launches;
        ensure!(
            launches.checked > 0 && launches.binary + launches.unchecked == 0,
            "not all launches were checked by instrumented code: {launches:?}"
        );
        Ok(())
    }

    pub fn ensure_all_launches_binary(&self) -> Result<()> {
        let launches = self.summary()?.launches;
        ensure!(
            launches.binary > 0 && launches.checked + launches.unchecked == 0,
            "not all launches were checked as binaries: {launches:?}"
        );
        Ok(())
    }
}
