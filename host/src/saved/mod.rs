//! Saved runs, merged so that each bug appears once. Needs neither the program nor a GPU.

mod read;
mod render;
mod sarif;

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::io::{BufRead, BufReader};
use std::path::Path;

use self::read::Damage;
use crate::group::Groups;
use crate::{Error, Finding, Outcome, Record, Result, Summary, outcome};

#[derive(Default)]
pub struct Report {
    /// Whether text is to have every frame, name and argument in full.
    pub is_verbose: bool,
    bugs: Vec<Bug>,
    groups: Groups,
    /// The sum of the summaries. Its counts are those of the findings that have no record.
    totals: Summary,
    unchecked_kernels: BTreeSet<String>,
    failures: BTreeSet<String>,
    devices: BTreeSet<String>,
    archs: BTreeSet<String>,
    warnings: Vec<String>,
    /// A record is missing or could not be read, and it may have been a finding.
    is_cut_off: bool,
}

struct Bug {
    /// As the first process to have it told it.
    finding: Finding,
    count: u64,
    ranks: BTreeSet<u32>,
    processes: u64,
}

/// A rank and a process id. Ids repeat across the machines of a job.
type Process = (Option<u32>, Option<u32>);

impl Report {
    pub fn add_file(&mut self, path: &Path) -> Result<()> {
        let file = File::open(path).map_err(|cause| Error::Read {
            path: path.to_owned(),
            cause,
        })?;
        self.add(BufReader::new(file), path)
    }

    /// `path` is for messages alone.
    pub fn add(&mut self, input: impl BufRead, path: &Path) -> Result<()> {
        // Each process's bugs, in the order of its records, until its summary counts them.
        let mut uncounted = BTreeMap::<Process, Vec<usize>>::new();
        let mut told = BTreeSet::<(Process, usize)>::new();
        let damage = read::records(input, path, |record| match record {
            Record::Finding {
                pid,
                rank,
                ranks,
                processes,
                finding,
                ..
            } => {
                let index = self.index_of(*finding, |bug| told.contains(&((rank, pid), bug)));
                told.insert(((rank, pid), index));
                let bug = &mut self.bugs[index];
                bug.ranks.extend(rank.into_iter().chain(ranks));
                bug.processes = bug.processes.saturating_add(processes.unwrap_or(1));
                uncounted.entry((rank, pid)).or_default().push(index);
            }
            Record::Summary {
                pid, rank, summary, ..
            } => {
                let bugs = uncounted.remove(&(rank, pid)).unwrap_or_default();
                for &bug in &bugs {
                    told.remove(&((rank, pid), bug));
                }
                self.add_summary(&bugs, summary);
            }
        })?;
        self.is_cut_off |= !uncounted.is_empty()
            || damage
                .iter()
                .any(|damage| matches!(damage, Damage::Empty | Damage::CutOff(_)));
        let path = path.display();
        self.warnings
            .extend(damage.iter().map(|damage| format!("{path} {damage}")));
        if !uncounted.is_empty() {
            self.warnings.push(format!(
                "{path} lacks the summary of a process that ended early, so counts are too low"
            ));
        }
        for bugs in uncounted.values() {
            self.add_counts(bugs, &[]);
        }
        Ok(())
    }

    /// What was wrong with the files.
    pub fn warnings(&self) -> &[String] {
        &self.warnings
    }

    /// Whether records may be missing.
    pub fn is_cut_off(&self) -> bool {
        self.is_cut_off
    }

    /// The worst that happened to any process.
    pub fn outcome(&self) -> Outcome {
        if !self.failures().is_empty() {
            Outcome::Failure
        } else if self.has_findings() {
            Outcome::Finding
        } else {
            Outcome::Clean
        }
    }

    fn has_findings(&self) -> bool {
        !self.bugs.is_empty() || self.totals.unreported > 0 || self.totals.lost > 0
    }

    /// Those of the runs, or else why the lack of findings is no pass.
    fn failures(&self) -> Vec<String> {
        if !self.failures.is_empty() || self.has_findings() {
            self.failures.iter().cloned().collect()
        } else if self.is_cut_off {
            vec!["a report is cut off or empty, so findings may be missing".into()]
        } else if self.totals.launches.are_all_unchecked() {
            vec![outcome::NOTHING_CHECKED.into()]
        } else {
            Vec::new()
        }
    }

    /// `has_told` says whether the finding's process has a record of that bug already. Places that one
    /// run has told apart stay apart, so that a report of an earlier release loses none.
    fn index_of(&mut self, finding: Finding, has_told: impl Fn(usize) -> bool) -> usize {
        let may_join = |bug: usize| !has_told(bug) || self.bugs[bug].finding.stack == finding.stack;
        let index = self.groups.number(&finding, self.bugs.len(), may_join);
        if index == self.bugs.len() {
            self.bugs.push(Bug {
                finding,
                count: 0,
                ranks: BTreeSet::new(),
                processes: 0,
            });
        }
        index
    }

    /// A finding that has a record happened at least once.
    fn add_counts(&mut self, bugs: &[usize], counts: &[u64]) {
        for (position, &index) in bugs.iter().enumerate() {
            let count = counts.get(position).map_or(1, |&count| count.max(1));
            self.bugs[index].count = self.bugs[index].count.saturating_add(count);
        }
    }

    fn add_summary(&mut self, bugs: &[usize], summary: Summary) {
        // If records were lost, it is not known which count is whose.
        let recorded = summary.counts.len().saturating_sub(summary.unreported);
        let (counts, unreported) = summary.counts.split_at(recorded);
        self.add_counts(bugs, if recorded == bugs.len() { counts } else { &[] });
        let totals = &mut self.totals;
        totals.counts.extend(unreported);
        totals
            .counts
            .extend(counts.iter().skip(bugs.len()).map(|_| 1));
        totals.unreported = totals.counts.len();
        for (total, part) in [
            (&mut totals.launches.checked, summary.launches.checked),
            (&mut totals.launches.binary, summary.launches.binary),
            (&mut totals.launches.unchecked, summary.launches.unchecked),
            (&mut totals.skipped_launches, summary.skipped_launches),
            (&mut totals.empty_launches, summary.empty_launches),
            (&mut totals.suppressed, summary.suppressed),
            (&mut totals.lost, summary.lost),
        ] {
            *total = total.saturating_add(part);
        }
        totals.unmarked_pool = totals.unmarked_pool.max(summary.unmarked_pool);
        self.unchecked_kernels.extend(summary.unchecked_kernels);
        self.failures.extend(summary.failures);
        for (all, names) in [
            (&mut self.devices, summary.device),
            (&mut self.archs, summary.arch),
        ] {
            let names = names.split('+').filter(|name| !name.is_empty());
            all.extend(names.map(str::to_owned));
        }
    }

    fn summary(&self) -> Summary {
        let joined = |names: &BTreeSet<String>| Vec::from_iter(names.clone()).join("+");
        let counts = self.bugs.iter().map(|bug| bug.count);
        Summary {
            findings: self.bugs.len() + self.totals.unreported,
            counts: counts.chain(self.totals.counts.clone()).collect(),
            unchecked_kernels: self.unchecked_kernels.iter().cloned().collect(),
            failures: self.failures(),
            device: joined(&self.devices),
            arch: joined(&self.archs),
            ..self.totals.clone()
        }
    }
}
