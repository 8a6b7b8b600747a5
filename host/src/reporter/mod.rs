//! Groups a process's findings, hides those that the options say to, and sends each group out
//! once, as text and JSON.

mod launches;
mod output;
mod test_context;

use std::io;
use std::path::PathBuf;

pub use self::launches::Checking;
use self::launches::LaunchCounts;
use self::output::{Output, Start};
pub use self::test_context::TestContext;
use crate::group::Groups;
use crate::suppressions::ends_the_program;
use crate::text::Renderer;
use crate::{
    Finding, Frame, Launches, Options, Outcome, Record, Result, Summary, Suppressions, demangle,
    outcome,
};

/// Names the count that a finding's occurrences add to.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct FindingId(Fate);

impl FindingId {
    /// For occurrences that add to no count.
    pub const UNCOUNTED: Self = Self(Fate::Skipped);

    /// Whether its occurrences fail the run.
    pub fn is_finding(self) -> bool {
        matches!(self.0, Fate::Group(_))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Fate {
    Group(usize),
    Suppressed,
    /// Its kernel was left out.
    Skipped,
}

/// What the runtime knows at the end of a process.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct RunFacts {
    /// Errors that did not fit the findings buffer.
    pub lost: u64,
    /// As in the [`Summary`].
    pub unmarked_pool: Option<u64>,
    pub device: String,
    pub arch: String,
}

/// Everything that a checked process says. It also records the process's [`Outcome`].
pub struct Reporter {
    options: Options,
    suppressions: Suppressions,
    renderer: Renderer,
    output: Output,
    label: Option<String>,
    /// Those since the label was set.
    groups: Groups,
    counts: Vec<u64>,
    /// The groups that were written out, in ascending order.
    shown: Vec<usize>,
    suppressed: u64,
    launches: LaunchCounts,
    lacks_required_check: bool,
    has_lost_errors: bool,
    obstacle: Option<String>,
    failures: Vec<String>,
    has_finished: bool,
}

impl Reporter {
    pub fn new(options: &Options) -> Result<Self> {
        Self::open(options, outcome::run_dir(), Start::Fresh)
    }

    /// Like [`Self::new`], but keeps what the parent has written.
    pub fn for_forked_child(options: &Options) -> Result<Self> {
        Self::open(options, outcome::run_dir(), Start::Forked)
    }

    fn open(options: &Options, run_dir: Option<PathBuf>, start: Start) -> Result<Self> {
        let suppressions = Suppressions::load(&options.suppressions)?;
        let output = Output::open(options, run_dir, start)?;
        Ok(Self {
            options: options.clone(),
            suppressions,
            renderer: Renderer {
                color: !output.has_log() && crate::wants_color(&io::stderr()),
                is_verbose: options.verbose,
                working_dir: std::env::current_dir().ok(),
                pid: Some(std::process::id()),
            },
            output,
            label: None,
            groups: Groups::default(),
            counts: Vec::new(),
            shown: Vec::new(),
            suppressed: 0,
            launches: LaunchCounts::default(),
            lacks_required_check: false,
            has_lost_errors: false,
            obstacle: None,
            failures: Vec::new(),
            has_finished: false,
        })
    }

    /// Reports the finding, unless the options hide it or its group has been reported. Counting is
    /// [`Self::add_count`]'s job.
    pub fn report(&mut self, mut finding: Finding) -> FindingId {
        finding.join_outlined_frames();
        // Libraries wrap and narrow numbers on purpose.
        let is_in_library = finding
            .stack
            .first()
            .is_some_and(crate::origin::is_in_library_source);
        if is_in_library
            && finding
                .check
                .as_deref()
                .is_some_and(crate::undefined::is_defined)
        {
            return FindingId::UNCOUNTED;
        }
        if !ends_the_program(finding.kind) {
            let kernel = finding.kernel.as_deref();
            if kernel.is_some_and(|kernel| !self.options.selects(kernel)) {
                return FindingId(Fate::Skipped);
            }
            if self.suppressions.covers(&finding) {
                return FindingId(Fate::Suppressed);
            }
        }
        let limit = self.options.max_reports;
        self.add_to_group(finding, limit == 0 || self.groups.count() < limit)
    }

    /// For a finding that ends the process, which no option hides.
    pub fn report_fatal(&mut self, mut finding: Finding) -> FindingId {
        finding.join_outlined_frames();
        self.add_to_group(finding, true)
    }

    /// Labels the findings that follow, and begins afresh: known bugs are reported again, and
    /// `--max-reports` counts from zero.
    pub fn set_label(&mut self, label: Option<String>) {
        self.label = label;
        self.groups = Groups::default();
    }

    /// See [`TestContext::transcript`].
    pub fn set_transcript(&mut self, path: Option<PathBuf>) {
        self.output.transcript = path;
    }

    /// The occurrences of all findings.
    pub fn error_count(&self) -> u64 {
        self.counts.iter().copied().fold(0, u64::saturating_add)
    }

    fn add_to_group(&mut self, mut finding: Finding, has_room: bool) -> FindingId {
        finding.label.clone_from(&self.label);
        let next = self.counts.len();
        let group = self.groups.number(&finding, next, |_| true);
        if group == next {
            self.counts.push(0);
            self.output.record(Outcome::Finding);
            if has_room || ends_the_program(finding.kind) {
                self.shown.push(group);
                let text = self.renderer.finding(&finding);
                self.save(&Record::finding(finding));
                self.print(&text);
            }
        }
        FindingId(Fate::Group(group))
    }

    /// Adds to the number of times that a finding occurred.
    pub fn add_count(&mut self, id: FindingId, occurrences: u64) {
        let count = match id.0 {
            Fate::Group(group) => self.counts.get_mut(group),
            Fate::Suppressed => Some(&mut self.suppressed),
            Fate::Skipped => None,
        };
        if let Some(count) = count {
            *count = count.saturating_add(occurrences);
        }
    }

    /// Counts one launch of the kernel with this symbol. HIP's own kernels do not count.
    pub fn count_launch(&mut self, symbol: &str, checking: Checking) {
        let before = self.launches.selected;
        let is_selected = self.launches.add(symbol, checking, &self.options);
        let after = self.launches.selected;
        // Neither waits for the summary, which a killed process never writes.
        if !before.has_any_checked() && after.has_any_checked() {
            self.output.record(Outcome::Checked);
        }
        if before.unchecked == 0 && after.unchecked > 0 {
            self.output.record(Outcome::Unchecked);
        }
        let shortfall = match checking {
            Checking::Instrumented | Checking::BinaryOfRocm => return,
            Checking::Binary => "were only checked as binaries",
            Checking::None => "ran unchecked",
        };
        if is_selected && self.options.require_checked && !self.lacks_required_check {
            self.lacks_required_check = true;
            self.error(&format!(
                "--require-checked: kernels {shortfall}, first {}; build them with `hipsan cc`, or \
                 name them in --skip-kernel",
                demangle(symbol)
            ));
        }
    }

    /// Notes what keeps kernels from running. It is a failure if the process ends and none has run.
    pub fn set_obstacle(&mut self, obstacle: String) {
        self.obstacle = Some(obstacle);
    }

    /// Counts a launch with no block. HIP refuses it, but there was no work to lose.
    pub fn count_empty_launch(&mut self) {
        self.launches.empty += 1;
    }

    /// Words a stack as one place, for a message.
    pub fn place(&self, stack: &[Frame]) -> String {
        self.renderer.place(stack)
    }

    pub fn warn(&mut self, message: &str) {
        self.print(&self.renderer.warning(message));
    }

    /// Says that hipsan could not do its job, which makes `hipsan run` exit with status 2.
    pub fn error(&mut self, message: &str) {
        if self.failures.iter().any(|told| told == message) {
            return;
        }
        self.failures.push(message.to_owned());
        self.output.record(Outcome::Failure);
        let text = self.renderer.error(message);
        if self.output.has_log() {
            self.output.print_to_stderr(&text);
        }
        self.print(&text);
    }

    /// Whether [`Self::error`] has been called.
    pub fn has_failed(&self) -> bool {
        !self.failures.is_empty()
    }

    pub fn has_findings(&self) -> bool {
        !self.counts.is_empty()
    }

    /// Whether `--halt-on-error` wants the process to finish and exit now.
    pub fn must_halt(&self) -> bool {
        self.options.halt_on_error && self.has_findings() && !self.has_finished
    }

    /// The status to exit with after [`Self::finish`], unless it is to be the program's own.
    pub fn exit_status(&self) -> Option<u8> {
        if self.has_failed() {
            return Some(outcome::FAILURE_STATUS);
        }
        let status = self.options.error_exitcode;
        ((self.has_findings() || self.has_lost_errors) && status != 0).then_some(status)
    }

    /// Writes the summary.
    pub fn finish(&mut self, facts: RunFacts) {
        self.has_finished = true;
        self.has_lost_errors = facts.lost > 0;
        let launches = std::mem::take(&mut self.launches);
        self.output
            .record(match launches.selected.has_any_checked() {
                _ if self.has_lost_errors => Outcome::Finding,
                false => Outcome::Clean,
                true => Outcome::Checked,
            });
        // In a suite, one test may launch nothing. `hipsan run` judges the whole.
        let is_alone = self.output.run_dir().is_none();
        if self.options.require_checked && is_alone && launches.selected == Launches::default() {
            self.error("--require-checked: no checked kernel ran");
        }
        if let Some(obstacle) = self.obstacle.take()
            && !self.has_failed()
            && (launches.selected, launches.skipped) == Default::default()
        {
            self.error(&obstacle);
        }
        let has_verdict = self.has_findings() || self.has_lost_errors || self.has_failed();
        if is_alone && launches.selected.are_all_unchecked() && !has_verdict {
            self.error(outcome::NOTHING_CHECKED);
        }
        let summary = Summary {
            findings: self.counts.len(),
            counts: self.counts_with_the_shown_first(),
            unreported: self.counts.len() - self.shown.len(),
            suppressed: self.suppressed,
            launches: launches.selected,
            skipped_launches: launches.skipped,
            empty_launches: launches.empty,
            unchecked_kernels: launches.unchecked_kernels.into_iter().collect(),
            lost: facts.lost,
            unmarked_pool: facts.unmarked_pool,
            failures: self.failures.clone(),
            device: facts.device,
            arch: facts.arch,
        };
        let text = self.renderer.summary(&summary);
        self.save(&Record::summary(summary));
        self.set_transcript(None);
        self.print(&text);
    }

    /// A summary's counts follow the order of the records.
    fn counts_with_the_shown_first(&self) -> Vec<u64> {
        let mut groups = Vec::from_iter(0..self.counts.len());
        groups.sort_by_key(|group| self.shown.binary_search(group).is_err());
        groups.iter().map(|&group| self.counts[group]).collect()
    }

    fn print(&mut self, text: &str) {
        if let Err(error) = self.output.print(text) {
            self.error(&error.to_string());
        }
    }

    fn save(&mut self, record: &Record) {
        if let Err(error) = self.output.save(record) {
            self.error(&error.to_string());
        }
    }
}

#[cfg(test)]
mod tests;
