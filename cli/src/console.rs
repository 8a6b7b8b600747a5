//! Writes to stdout and stderr. `println!` would panic on a closed pipe or a full disk.

use std::io;
use std::path::Path;

use anyhow::{Context, Result};

/// One line on stderr, in one write, since the ranks of a job share it. If that fails, the exit
/// status is all that is left to tell.
macro_rules! say {
    ($($text:tt)*) => {{
        let line = format!("hipsan: {}\n", format_args!($($text)*));
        let _ = hipsan_host::write_all(std::io::stderr(), line.as_bytes());
    }};
}
pub(crate) use say;

/// A reader that has seen enough, such as `head`, is no error.
pub(crate) fn print(output: impl AsRef<[u8]>) -> Result<()> {
    match hipsan_host::write_all(io::stdout(), output.as_ref()) {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        written => written.context("cannot write to stdout"),
    }
}

/// For a shell's `$(...)`.
pub(crate) fn print_path(path: &Path) -> Result<()> {
    print([path.as_os_str().as_encoded_bytes(), b"\n"].concat())
}
