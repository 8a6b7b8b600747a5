//! A report file that many processes append to: emptied once a run, and never torn.

use std::fs::{File, OpenOptions, TryLockError};
use std::io::{self, Read, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use crate::{Error, Result};

/// In a run's folder: the paths that its processes have opened, each ended by a NUL.
const REGISTER: &str = "files";

pub struct Sink {
    file: File,
    path: PathBuf,
}

impl Sink {
    /// Empties the file, unless this run has opened it before or another still has it open.
    pub fn create(path: &Path, run_dir: Option<&Path>) -> Result<Self> {
        let turn = Turn::take(run_dir);
        let is_first = turn.as_ref().is_none_or(|turn| turn.register(path));
        Self::open(path, is_first)
    }

    /// Keeps what is in the file.
    pub(crate) fn reopen(path: &Path) -> Result<Self> {
        Self::open(path, false)
    }

    fn open(path: &Path, may_empty: bool) -> Result<Self> {
        let open = || -> io::Result<File> {
            let file = OpenOptions::new().append(true).create(true).open(path)?;
            // Pipes, terminals and whatever /dev/stdout leads to are not ours to empty.
            if file.metadata()?.is_file() && !path.starts_with("/dev/fd") && !is_standard(path) {
                // Some cluster file systems have no locks, and then give another error.
                if may_empty && !matches!(file.try_lock(), Err(TryLockError::WouldBlock)) {
                    file.set_len(0)?;
                }
                let _ = file.lock_shared();
            }
            // With stderr closed the file is number 2, and would get the text. A copy is above it.
            file.try_clone()
        };
        let path = path.to_owned();
        match open() {
            Ok(file) => Ok(Self { file, path }),
            Err(cause) => Err(Error::Write { path, cause }),
        }
    }

    /// One write in append mode, which a local file system keeps in one piece.
    pub(crate) fn append(&mut self, bytes: &[u8]) -> Result<()> {
        self.file.write_all(bytes).map_err(|cause| Error::Write {
            path: self.path.clone(),
            cause,
        })
    }
}

fn is_standard(path: &Path) -> bool {
    path == Path::new("/dev/stdout") || path == Path::new("/dev/stderr")
}

/// While it lasts, no other process of the run writes. A pipe keeps only 4 KiB in one piece.
pub(crate) struct Turn(File);

impl Turn {
    /// `None` outside `hipsan run`, or on another machine than it.
    pub(crate) fn take(run_dir: Option<&Path>) -> Option<Self> {
        let mut options = OpenOptions::new();
        options.read(true).append(true).create(true);
        let file = options.open(run_dir?.join(REGISTER)).ok()?;
        // Like a report file, it must not stand in for a closed stderr.
        let file = file.try_clone().ok()?;
        file.lock().ok()?;
        Some(Self(file))
    }

    /// Whether the path is new to this run. In doubt it is not, so that no finding is erased.
    fn register(&self, path: &Path) -> bool {
        let (mut known, path) = (Vec::new(), path.as_os_str().as_bytes());
        (&self.0).read_to_end(&mut known).is_ok()
            && !known.split(|&byte| byte == 0).any(|entry| entry == path)
            && (&self.0).write_all(&[path, b"\0"].concat()).is_ok()
    }
}

impl Drop for Turn {
    fn drop(&mut self) {
        // Closing is not enough if another thread has forked meanwhile.
        let _ = self.0.unlock();
    }
}
