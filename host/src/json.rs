//! The JSON Lines report: its records, and the file that they are appended to.

use std::fs::{File, OpenOptions};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::{Error, Finding, Result};

/// Raised when a field changes its meaning, not when one is added.
const SCHEMA: u32 = 1;

/// One line of the report.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "record", rename_all = "kebab-case")]
pub enum Record {
    Finding {
        schema: u32,
        pid: u32,
        #[serde(flatten)]
        finding: Box<Finding>,
    },
    Summary {
        schema: u32,
        pid: u32,
        #[serde(flatten)]
        summary: Summary,
    },
}

impl Record {
    pub(crate) fn finding(finding: Finding) -> Self {
        Self::Finding {
            schema: SCHEMA,
            pid: std::process::id(),
            finding: Box::new(finding),
        }
    }

    pub(crate) fn summary(summary: Summary) -> Self {
        Self::Summary {
            schema: SCHEMA,
            pid: std::process::id(),
            summary,
        }
    }
}

/// The last record of a process.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Summary {
    pub findings: usize,
    /// How often each finding occurred, in the order of their records.
    pub counts: Vec<u64>,
    pub launches: Launches,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub unchecked_kernels: Vec<String>,
    /// Errors that did not fit the findings buffer.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub lost: u64,
    pub device: String,
    pub arch: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Launches {
    pub checked: u64,
    pub unchecked: u64,
}

fn is_zero(count: &u64) -> bool {
    *count == 0
}

pub(crate) struct JsonFile {
    file: File,
    path: PathBuf,
}

impl JsonFile {
    pub(crate) fn open(path: &Path, truncate: bool) -> Result<Self> {
        let open = || -> io::Result<File> {
            let file = OpenOptions::new().append(true).create(true).open(path)?;
            // A pipe or a terminal cannot be truncated.
            if truncate && file.metadata()?.is_file() {
                file.set_len(0)?;
            }
            Ok(file)
        };
        let path = path.to_owned();
        match open() {
            Ok(file) => Ok(Self { file, path }),
            Err(cause) => Err(Error::Json { path, cause }),
        }
    }

    /// One write in append mode, so that the records of several processes never interleave.
    pub(crate) fn append(&mut self, record: &Record) -> Result<()> {
        let mut write = || -> io::Result<()> {
            let mut line = serde_json::to_vec(record)?;
            line.push(b'\n');
            self.file.write_all(&line)
        };
        write().map_err(|cause| Error::Json {
            path: self.path.clone(),
            cause,
        })
    }
}
