//! Groups findings by kind and source location, and sends each group out once, as text and JSON.

use std::collections::HashMap;
use std::io::{self, IsTerminal, Write};
use std::path::PathBuf;

use crate::json::JsonFile;
use crate::origin::first_user_frame;
use crate::text::Renderer;
use crate::{Finding, Frame, Kind, Launches, Options, Outcome, Record, Result, Summary, outcome};

/// Names a group of findings with the same kind and source location.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct FindingId(usize);

/// What the runtime knows at the end of a process.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct RunFacts {
    pub checked: u64,
    pub unchecked: u64,
    pub unchecked_kernels: Vec<String>,
    /// Errors that did not fit the findings buffer.
    pub lost: u64,
    pub device: String,
    pub arch: String,
}

/// Everything that a checked process says. It also records the process's [`Outcome`].
pub struct Reporter {
    renderer: Renderer,
    terminal: Box<dyn Write + Send>,
    json: Option<JsonFile>,
    run_dir: Option<PathBuf>,
    groups: HashMap<GroupKey, FindingId>,
    counts: Vec<u64>,
    has_failed: bool,
}

impl Reporter {
    pub fn new(options: &Options) -> Result<Self> {
        let no_color = std::env::var_os("NO_COLOR").is_some_and(|value| !value.is_empty());
        let renderer = Renderer {
            color: io::stderr().is_terminal() && !no_color,
            working_dir: std::env::current_dir().ok(),
        };
        Self::with_output(
            options,
            renderer,
            Box::new(io::stderr()),
            outcome::run_dir(),
        )
    }

    fn with_output(
        options: &Options,
        renderer: Renderer,
        terminal: Box<dyn Write + Send>,
        run_dir: Option<PathBuf>,
    ) -> Result<Self> {
        // `hipsan run` empties the file itself, since many processes may share it.
        let truncate = run_dir.is_none();
        let json = options
            .json
            .as_deref()
            .map(|path| JsonFile::open(path, truncate))
            .transpose()?;
        Ok(Self {
            renderer,
            terminal,
            json,
            run_dir,
            groups: HashMap::new(),
            counts: Vec::new(),
            has_failed: false,
        })
    }

    /// Reports the finding unless its group has been reported. Counting is [`Self::add_count`]'s job.
    pub fn report(&mut self, finding: Finding) -> FindingId {
        let next = FindingId(self.counts.len());
        let id = *self.groups.entry(GroupKey::of(&finding)).or_insert(next);
        if id == next {
            self.counts.push(0);
            self.record(Outcome::Finding);
            let text = self.renderer.finding(&finding);
            self.save(&Record::finding(finding));
            self.print(&text);
        }
        id
    }

    /// Adds to the number of times that a finding occurred.
    pub fn add_count(&mut self, id: FindingId, occurrences: u64) {
        if let Some(count) = self.counts.get_mut(id.0) {
            *count = count.saturating_add(occurrences);
        }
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
        self.has_failed = true;
        self.record(Outcome::Failure);
        self.print(&self.renderer.error(message));
    }

    /// Whether [`Self::error`] has been called.
    pub fn has_failed(&self) -> bool {
        self.has_failed
    }

    pub fn has_findings(&self) -> bool {
        !self.counts.is_empty()
    }

    /// Writes the summary.
    pub fn finish(&mut self, facts: RunFacts) {
        self.record(if facts.lost > 0 {
            Outcome::Finding
        } else {
            Outcome::Clean
        });
        let summary = Summary {
            findings: self.counts.len(),
            counts: self.counts.clone(),
            launches: Launches {
                checked: facts.checked,
                unchecked: facts.unchecked,
            },
            unchecked_kernels: facts.unchecked_kernels,
            lost: facts.lost,
            device: facts.device,
            arch: facts.arch,
        };
        let text = self.renderer.summary(&summary);
        self.save(&Record::summary(summary));
        self.print(&text);
    }

    fn print(&mut self, text: &str) {
        // With stderr closed there is nowhere to complain; JSON and the exit status still tell.
        let _ = self.terminal.write_all(text.as_bytes());
    }

    fn save(&mut self, record: &Record) {
        if let Some(Err(error)) = self.json.as_mut().map(|json| json.append(record)) {
            self.json = None;
            self.error(&error.to_string());
        }
    }

    fn record(&self, outcome: Outcome) {
        if let Some(dir) = &self.run_dir {
            outcome::record_in(dir, outcome);
        }
    }
}

#[derive(PartialEq, Eq, Hash)]
struct GroupKey {
    kind: Kind,
    /// Down to the user's line, so that two calls of `atomicAdd` stay apart.
    location: Vec<Frame>,
    /// Only where the stack does not reach the user's source.
    kernel: Option<String>,
}

impl GroupKey {
    fn of(finding: &Finding) -> Self {
        let user_frame = first_user_frame(&finding.stack);
        let depth = user_frame.map_or(finding.stack.len(), |index| index + 1);
        let place = |frame: &Frame| match frame.line {
            // All instances of a template share their source location.
            Some(_) => Frame {
                function: None,
                module: None,
                offset: None,
                ..frame.clone()
            },
            None => frame.clone(),
        };
        Self {
            kind: finding.kind,
            location: finding.stack.iter().take(depth).map(place).collect(),
            kernel: finding.kernel.clone().filter(|_| user_frame.is_none()),
        }
    }
}

#[cfg(test)]
mod tests;
