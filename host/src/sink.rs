//! A report file that many processes append to: emptied once a run, and never torn.

use std::fs::{File, Metadata, OpenOptions, TryLockError};
use std::io::{self, Read};
use std::os::fd::IntoRawFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{self, Path, PathBuf};

use crate::{Error, Result, write_all};

/// In a run's folder: the paths that its processes have opened, each ended by a NUL.
const REGISTER: &str = "files";
/// Above the numbers that programs and shells count on being free, and below the usual limit.
const LOWEST_DESCRIPTOR: i32 = 700;

pub struct Sink {
    /// The program may close this descriptor, and give its number to a file of its own.
    file: File,
    identity: Identity,
    path: PathBuf,
}

/// A device and an inode.
#[derive(Clone, Copy, PartialEq, Eq)]
struct Identity(u64, u64);

impl From<Metadata> for Identity {
    fn from(file: Metadata) -> Self {
        Self(file.dev(), file.ino())
    }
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
        let open = || -> io::Result<Self> {
            let file = OpenOptions::new().append(true).create(true).open(path)?;
            let metadata = file.metadata()?;
            // Pipes, terminals and whatever /dev/stdout leads to are not ours to empty.
            if metadata.is_file() && !names_a_descriptor(path) {
                // Some cluster file systems have no locks, and then give another error.
                if may_empty && !matches!(file.try_lock(), Err(TryLockError::WouldBlock)) {
                    file.set_len(0)?;
                }
                let _ = file.lock_shared();
            }
            // With stderr closed the file is number 2, and would get the text. Any copy is above it.
            let high = rustix::io::fcntl_dupfd_cloexec(&file, LOWEST_DESCRIPTOR);
            Ok(Self {
                file: high.map(File::from).or_else(|_| file.try_clone())?,
                identity: metadata.into(),
                path: path::absolute(path)?,
            })
        };
        open().map_err(|cause| Error::Write {
            path: path.to_owned(),
            cause,
        })
    }

    /// One write in append mode, which a local file system keeps in one piece. The sink is of no
    /// more use after a failure.
    pub(crate) fn append(self, bytes: &[u8]) -> Result<Self> {
        let sink = self.regained()?;
        match write_all(&sink.file, bytes) {
            Ok(()) => Ok(sink),
            Err(cause) => Err(Error::Write {
                path: sink.path,
                cause,
            }),
        }
    }

    /// Opens the file again if the program has taken the descriptor away.
    fn regained(self) -> Result<Self> {
        let Self { identity, .. } = self;
        let is_ours = |file: io::Result<Metadata>| file.is_ok_and(|file| identity == file.into());
        if is_ours(self.file.metadata()) {
            return Ok(self);
        }
        // The number is not ours to close any more.
        let (_, path) = (self.file.into_raw_fd(), self.path);
        if names_a_descriptor(&path) && !is_ours(path.metadata()) {
            let cause = io::Error::other("the program has closed it");
            return Err(Error::Write { path, cause });
        }
        Self::reopen(&path)
    }
}

fn names_a_descriptor(path: &Path) -> bool {
    ["/dev/fd", "/dev/stdout", "/dev/stderr", "/proc/self/fd"]
        .iter()
        .any(|start| path.starts_with(start))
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
            && write_all(&self.0, &[path, b"\0"].concat()).is_ok()
    }
}

impl Drop for Turn {
    fn drop(&mut self) {
        // Closing is not enough if another thread has forked meanwhile.
        let _ = self.0.unlock();
    }
}
