//! What `hipsan run` says once the program has ended, and the status that it exits with.

use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::{ExitCode, ExitStatus};

use hipsan_host::{Options, Outcome, PathTemplate, outcome};

use super::device::Code;
use crate::console::say;
use crate::process;

pub(super) struct Ending<'a> {
    /// The program, as the user named it.
    pub(super) name: &'a Path,
    pub(super) code: &'a Code,
    pub(super) options: &'a Options,
    pub(super) status: ExitStatus,
    /// The worst of all processes, or `None` if none used a GPU.
    pub(super) outcome: Option<Outcome>,
    /// The reports that a test framework had captured when its process ended.
    pub(super) unshown: String,
}

impl Ending<'_> {
    pub(super) fn explain(&self) {
        let name = self.name.display();
        // A shell is silent about these two as well.
        let is_news = |signal| ![libc::SIGINT, libc::SIGPIPE].contains(&signal);
        let was_killed = self.status.signal().is_some_and(is_news);
        if !self.unshown.is_empty() {
            let reports = self.unshown.trim_end();
            say!("the tests ended before they could show these reports:\n{reports}");
        }
        match self.outcome {
            Some(Outcome::Finding | Outcome::Failure) if !self.unshown.is_empty() => {}
            Some(Outcome::Finding) => self.point_to_reports("there were findings"),
            Some(Outcome::Failure) => self.point_to_reports("a process could not be checked"),
            Some(Outcome::Unchecked) => say!("error: {}", outcome::NOTHING_CHECKED),
            _ if self.status.signal().is_some() => {}
            None => say!("warning: nothing was checked: {name} and its children used no GPU"),
            Some(Outcome::Clean) => say!("warning: no checked kernel ran"),
            Some(Outcome::Checked) => {}
        }
        if was_killed {
            say!("{name} was ended by {}", self.status);
        }
        if self.status.signal() == Some(libc::SIGXFSZ) && self.outcome == Some(Outcome::Clean) {
            say!(
                "HIP writes temporary files of a few MiB before its first kernel; raise `ulimit -f`"
            );
        }
        if self.lacks_required_check() {
            say!("error: --require-checked: no checked kernel ran");
        }
    }

    /// A log file or a test driver takes the reports away, and would leave the status unexplained.
    fn point_to_reports(&self, what: &str) {
        let shown = |file: &PathTemplate| match file.expand() {
            Ok(path) if !file.has_process_id() => path.display().to_string(),
            _ => file.text().display().to_string(),
        };
        match (&self.options.log_file, &self.options.json) {
            (Some(log), _) => say!("{what}; see {}", shown(log)),
            _ if *self.code != Code::Unknown => {}
            (None, Some(json)) => say!("{what}; see `hipsan report {}`", shown(json)),
            (None, None) => say!("{what}; if a test driver hid the reports, add --log-file FILE"),
        }
    }

    fn lacks_required_check(&self) -> bool {
        self.options.require_checked && matches!(self.outcome, None | Some(Outcome::Clean))
    }

    /// The outcome of the run as a whole.
    pub(super) fn verdict(&self) -> Option<Outcome> {
        if self.lacks_required_check() || self.outcome == Some(Outcome::Unchecked) {
            return Some(Outcome::Failure);
        }
        self.outcome
    }

    pub(super) fn exit_code(&self) -> ExitCode {
        let for_findings = self.options.error_exitcode;
        match self.verdict() {
            Some(Outcome::Failure) => crate::FAILURE.into(),
            // A status of 0 for findings must not hide the program's own failure.
            Some(Outcome::Finding) if for_findings != 0 => for_findings.into(),
            _ => process::exit_code(self.status),
        }
    }
}
