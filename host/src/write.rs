//! Writes to a descriptor that others have set up, without losing text or the process.

use std::io;
use std::os::fd::{AsFd, BorrowedFd};

use rustix::event::{PollFd, PollFlags, poll};
use rustix::fs::{FileType, OFlags, fcntl_getfl, fstat, tell};
use rustix::io::Errno;
use rustix::process::{Resource, getrlimit};

/// Waits where a non-blocking descriptor is full, and fails where `ulimit -f` would send SIGXFSZ.
pub fn write_all(to: impl AsFd, mut bytes: &[u8]) -> io::Result<()> {
    let to = to.as_fd();
    while !bytes.is_empty() {
        if is_at_size_limit(to)? {
            return Err(Errno::FBIG.into());
        }
        match rustix::io::write(to, bytes) {
            Ok(0) => return Err(io::ErrorKind::WriteZero.into()),
            Ok(written) => bytes = &bytes[written..],
            Err(Errno::INTR) => {}
            Err(Errno::AGAIN) => match poll(&mut [PollFd::new(&to, PollFlags::OUT)], None) {
                Ok(_) | Err(Errno::INTR) => {}
                Err(error) => return Err(error.into()),
            },
            Err(error) => return Err(error.into()),
        }
    }
    Ok(())
}

/// A write that crosses the limit is cut short. Only one that starts there brings the signal.
fn is_at_size_limit(file: BorrowedFd<'_>) -> io::Result<bool> {
    let Some(limit) = getrlimit(Resource::Fsize).current else {
        return Ok(false);
    };
    let status = fstat(file)?;
    if FileType::from_raw_mode(status.st_mode) != FileType::RegularFile {
        return Ok(false);
    }
    let position = if fcntl_getfl(file)?.contains(OFlags::APPEND) {
        status.st_size as u64
    } else {
        tell(file)?
    };
    Ok(position >= limit)
}

#[cfg(test)]
mod tests {
    use std::io::Read;

    use super::*;

    #[test]
    fn a_non_blocking_pipe_gets_more_than_it_holds() {
        let (mut reader, writer) = io::pipe().unwrap();
        rustix::fs::fcntl_setfl(&writer, OFlags::NONBLOCK).unwrap();
        let mut sent = Vec::new();
        while let Ok(written) = rustix::io::write(&writer, &[1; 4096]) {
            sent.resize(sent.len() + written, 1);
        }
        let text = Vec::from_iter((0..1 << 20).map(|index| (index % 251) as u8));
        sent.extend(&text);
        let writing = std::thread::spawn(move || write_all(writer, &text));
        let mut received = Vec::new();
        reader.read_to_end(&mut received).unwrap();
        writing.join().unwrap().unwrap();
        assert!(received == sent);
    }
}
