//! The records of the JSON Lines report. Old reports must stay readable: only ever add fields.

use serde::{Deserialize, Serialize};

use crate::{Finding, escape};

/// Where launchers put a process's rank. `mpirun` within a Slurm job inherits the last.
const RANK_VARIABLES: [&str; 7] = [
    "OMPI_COMM_WORLD_RANK",
    "MV2_COMM_WORLD_RANK",
    "PMI_RANK",
    "PMIX_RANK",
    "PALS_RANKID",
    "FLUX_TASK_RANK",
    "SLURM_PROCID",
];

/// Raised when a field changes its meaning, not when one is added.
pub(crate) const SCHEMA: u32 = 1;

/// One line of the report.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "record", rename_all = "kebab-case")]
pub enum Record {
    Finding {
        schema: u32,
        #[serde(skip_serializing_if = "Option::is_none")]
        pid: Option<u32>,
        #[serde(skip_serializing_if = "Option::is_none")]
        rank: Option<u32>,
        /// In a merged report, these two stand for `rank` and `pid`.
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        ranks: Vec<u32>,
        #[serde(skip_serializing_if = "Option::is_none")]
        processes: Option<u64>,
        #[serde(flatten)]
        finding: Box<Finding>,
    },
    Summary {
        schema: u32,
        #[serde(skip_serializing_if = "Option::is_none")]
        pid: Option<u32>,
        #[serde(skip_serializing_if = "Option::is_none")]
        rank: Option<u32>,
        #[serde(flatten)]
        summary: Summary,
    },
}

impl Record {
    pub(crate) fn finding(finding: Finding) -> Self {
        Self::Finding {
            schema: SCHEMA,
            pid: Some(std::process::id()),
            rank: rank(),
            ranks: Vec::new(),
            processes: None,
            finding: Box::new(finding),
        }
    }

    pub(crate) fn summary(summary: Summary) -> Self {
        Self::Summary {
            schema: SCHEMA,
            pid: Some(std::process::id()),
            rank: rank(),
            summary,
        }
    }

    pub(crate) fn line(&self) -> Vec<u8> {
        // Only a map with keys that are not strings could fail, and there is none.
        let json = serde_json::to_string(self).unwrap_or_default();
        (escape::json(&json) + "\n").into_bytes()
    }
}

fn rank() -> Option<u32> {
    let rank = |name| std::env::var(name).ok()?.parse().ok();
    RANK_VARIABLES.into_iter().find_map(rank)
}

/// The last record of a process.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Summary {
    pub findings: usize,
    /// How often each finding occurred, in the order of their records.
    pub counts: Vec<u64>,
    /// The findings beyond `--max-reports`. They have no record, and their counts come last.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub unreported: usize,
    /// The errors that a suppression hid.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub suppressed: u64,
    pub launches: Launches,
    /// Those that `--kernel` or `--skip-kernel` left out.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub skipped_launches: u64,
    /// Those with no block, which ran nothing.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub empty_launches: u64,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub unchecked_kernels: Vec<String>,
    /// Errors that did not fit the findings buffer.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub lost: u64,
    /// The size of an allocation into which kernels were given many pointers, none of them marked.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub unmarked_pool: Option<u64>,
    /// Why hipsan could not do its job.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub failures: Vec<String>,
    pub device: String,
    pub arch: String,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Launches {
    pub checked: u64,
    /// Of code that hipsan did not build, and the emulator checked.
    #[serde(default)]
    pub binary: u64,
    pub unchecked: u64,
}

impl Launches {
    /// Whether kernels ran, and none with checks.
    pub(crate) fn are_all_unchecked(self) -> bool {
        !self.has_any_checked() && self.unchecked > 0
    }

    /// In either way.
    pub(crate) fn has_any_checked(self) -> bool {
        self.checked > 0 || self.binary > 0
    }
}

fn is_zero<T: Default + PartialEq>(count: &T) -> bool {
    *count == T::default()
}
