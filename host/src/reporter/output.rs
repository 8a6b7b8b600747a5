//! Where a process's text, records and outcome go.

use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};

use crate::sink::{Sink, Turn};
use crate::{Options, Outcome, PathTemplate, Record, Result, outcome, write_all};

/// Whether a process may empty its report files.
#[derive(Clone, Copy)]
pub(super) enum Start {
    Fresh,
    Forked,
}

pub(super) struct Output {
    log: Option<Sink>,
    json: Option<Sink>,
    run_dir: Option<PathBuf>,
    pub(super) transcript: Option<PathBuf>,
}

impl Output {
    pub(super) fn open(options: &Options, run_dir: Option<PathBuf>, start: Start) -> Result<Self> {
        let open = |template: &PathTemplate| match start {
            Start::Forked if !template.has_process_id() => Sink::reopen(&template.expand()?),
            _ => Sink::create(&template.expand()?, run_dir.as_deref()),
        };
        Ok(Self {
            log: options.log_file.as_ref().map(open).transpose()?,
            json: options.json.as_ref().map(open).transpose()?,
            run_dir,
            transcript: None,
        })
    }

    pub(super) fn has_log(&self) -> bool {
        self.log.is_some()
    }

    pub(super) fn run_dir(&self) -> Option<&Path> {
        self.run_dir.as_deref()
    }

    /// If the log file fails, this text and all later text go to stderr.
    pub(super) fn print(&mut self, text: &str) -> Result<()> {
        self.transcribe(text);
        let logged = append(&mut self.log, self.run_dir.as_deref(), text.as_bytes());
        if self.log.is_none() {
            self.print_to_stderr(text);
        }
        logged
    }

    /// The file is opened each time, since its reader takes it away. It is only a copy, so a failure
    /// is not told.
    fn transcribe(&self, text: &str) {
        if let Some(path) = &self.transcript
            && let Ok(file) = File::options().append(true).create(true).open(path)
        {
            let _ = write_all(&file, text.as_bytes());
        }
    }

    pub(super) fn print_to_stderr(&self, text: &str) {
        let _turn = Turn::take(self.run_dir());
        // With stderr closed there is nowhere to complain; JSON and the exit status still tell.
        let _ = write_all(io::stderr(), text.as_bytes());
    }

    pub(super) fn save(&mut self, record: &Record) -> Result<()> {
        if self.json.is_none() {
            return Ok(());
        }
        append(&mut self.json, self.run_dir.as_deref(), &record.line())
    }

    pub(super) fn record(&self, outcome: Outcome) {
        if let Some(dir) = self.run_dir() {
            outcome::record_in(dir, outcome);
        }
    }
}

/// Gives up a file that fails, so that the failure is told once.
fn append(slot: &mut Option<Sink>, run_dir: Option<&Path>, bytes: &[u8]) -> Result<()> {
    let Some(sink) = slot.take() else {
        return Ok(());
    };
    let _turn = Turn::take(run_dir);
    *slot = Some(sink.append(bytes)?);
    Ok(())
}
