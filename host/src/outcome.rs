//! How checked processes tell `hipsan run` what happened.
//!
//! An exit status is lost when a process aborts or is the child of a test driver, so each process
//! leaves a marker in a folder that `hipsan run` names in the environment.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

/// The environment variable that names the folder.
pub const RUN_DIR_VARIABLE: &str = "HIPSAN_RUN_DIR";

/// The exit status that says hipsan could not do its job.
pub const FAILURE_STATUS: u8 = 2;

/// Why a run whose worst outcome is [`Outcome::Unchecked`] fails.
pub const NOTHING_CHECKED: &str = "kernels ran, and none was checked; build them with `hipsan cc`, \
                                   or name them in --skip-kernel";

/// Each outweighs those before it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Outcome {
    /// A device was used.
    Clean,
    /// A kernel ran without checks. Unless another ran with them, that is no pass.
    Unchecked,
    /// A checked kernel ran.
    Checked,
    Finding,
    /// hipsan could not do its job.
    Failure,
}

impl Outcome {
    fn marker(self, dir: &Path) -> PathBuf {
        dir.join(match self {
            Self::Clean => "clean",
            Self::Unchecked => "unchecked",
            Self::Checked => "checked",
            Self::Finding => "finding",
            Self::Failure => "failure",
        })
    }
}

pub(crate) fn run_dir() -> Option<PathBuf> {
    let dir = std::env::var_os(RUN_DIR_VARIABLE)?;
    (!dir.is_empty()).then(|| dir.into())
}

/// Leaves a marker if this process runs under `hipsan run`.
pub fn record(outcome: Outcome) {
    if let Some(dir) = run_dir() {
        record_in(&dir, outcome);
    }
}

pub(crate) fn record_in(dir: &Path, outcome: Outcome) {
    // A link needs neither a free descriptor nor a free block. It may be there already, and the
    // folder is gone if this process has outlived `hipsan run`, but then nobody is listening.
    let _ = symlink(".", outcome.marker(dir));
}

/// The [transcripts](crate::TestContext::transcript) that their test framework has not lived to show.
pub fn unshown_transcripts(dir: &Path) -> String {
    let files = fs::read_dir(dir).into_iter().flatten().flatten();
    let mut paths = Vec::from_iter(files.map(|file| file.path()));
    paths.retain(|path| path.extension().is_some_and(|it| it == "transcript"));
    paths.sort();
    let texts = paths.iter().filter_map(|path| fs::read(path).ok());
    String::from_utf8_lossy(&Vec::from_iter(texts.flatten())).into_owned()
}

/// The worst outcome that any process recorded, or `None` if none recorded any.
pub fn collect(dir: &Path) -> Option<Outcome> {
    [
        Outcome::Failure,
        Outcome::Finding,
        Outcome::Checked,
        Outcome::Unchecked,
        Outcome::Clean,
    ]
    .into_iter()
    .find(|outcome| outcome.marker(dir).exists())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_worst_outcome_wins() {
        let dir = tempfile::tempdir().unwrap();
        assert_eq!(collect(dir.path()), None);
        for (recorded, worst) in [
            (Outcome::Clean, Outcome::Clean),
            (Outcome::Finding, Outcome::Finding),
            (Outcome::Clean, Outcome::Finding),
            (Outcome::Failure, Outcome::Failure),
        ] {
            record_in(dir.path(), recorded);
            assert_eq!(collect(dir.path()), Some(worst));
        }
    }
}
