//! A merged report as text and as JSON Lines.

use std::collections::BTreeSet;
use std::path::Path;

use super::{Bug, Report};
use crate::Record;
use crate::json::SCHEMA;
use crate::text::Renderer;

impl Report {
    /// Files below `source_root` are shown by their relative path.
    pub fn text(&self, source_root: &Path, color: bool) -> String {
        let renderer = Renderer {
            is_verbose: self.is_verbose,
            ..renderer(source_root, color)
        };
        let bugs = self.bugs.iter().map(|bug| bug.text(&renderer) + "\n");
        let failures = self.failures();
        let failures = failures.iter().map(|failure| renderer.error(failure));
        bugs.chain(failures)
            .chain([renderer.summary(&self.summary())])
            .collect()
    }

    /// A report like those that were read, so that it can be merged further.
    pub fn json_lines(&self) -> Vec<u8> {
        let findings = self.bugs.iter().map(|bug| Record::Finding {
            schema: SCHEMA,
            pid: None,
            rank: None,
            ranks: bug.ranks.iter().copied().collect(),
            processes: Some(bug.processes),
            finding: Box::new(bug.finding.clone()),
        });
        let summary = Record::Summary {
            schema: SCHEMA,
            pid: None,
            rank: None,
            summary: self.summary(),
        };
        let records = findings.chain([summary]);
        records.flat_map(|record| record.line()).collect()
    }
}

pub(super) fn renderer(source_root: &Path, color: bool) -> Renderer {
    Renderer {
        color,
        is_verbose: false,
        working_dir: Some(source_root.to_owned()),
        pid: None,
    }
}

impl Bug {
    pub(super) fn text(&self, renderer: &Renderer) -> String {
        let times = match self.count {
            1 => "once".into(),
            count => format!("{count} times"),
        };
        let who = match (self.ranks.len(), self.processes) {
            (0, 1) => "in 1 process".into(),
            (0, processes) => format!("in {processes} processes"),
            (1, _) => format!("by rank {}", ranges(&self.ranks)),
            _ => format!("by ranks {}", ranges(&self.ranks)),
        };
        format!("{}Hit {times}, {who}\n", renderer.finding(&self.finding))
    }
}

/// As Slurm writes them: `0-3,8`.
fn ranges(ranks: &BTreeSet<u32>) -> String {
    let ranks = Vec::from_iter(ranks);
    let runs = ranks.chunk_by(|&&low, &&high| high - low == 1);
    let runs = runs.map(|run| match run {
        [first, .., last] => format!("{first}-{last}"),
        _ => run[0].to_string(),
    });
    runs.collect::<Vec<_>>().join(",")
}
